"""`open3dlike view`: files as one page."""

import argparse
import tempfile
import webbrowser
from pathlib import Path

from open3dlike._io import files
from open3dlike._runtime.files import refuse_to_overwrite
from open3dlike._view.figure import view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="several are overlaid")
    parser.add_argument("--color", metavar="NAME", help="an attribute, or x, y or z")
    parser.add_argument("--max-points", type=int, default=200_000, metavar="COUNT")
    parser.add_argument(
        "-o", "--output", metavar="PAGE.html", help="save the page (default: open it in a browser)"
    )


def run(given: argparse.Namespace) -> None:
    if given.output is not None:
        refuse_to_overwrite(given.output, given.files)
        # With a pattern after -o, the shell makes the first scan the output.
        if not given.output.lower().endswith((".html", ".htm")):
            raise files.FileError(f"{given.output}: the page's name must end in .html")
    clouds = {
        path: files.read(path, format=given.format, columns=given.columns) for path in given.files
    }
    shown = clouds if len(clouds) > 1 else clouds[given.files[0]]
    page = view(shown, given.color, max_points=given.max_points).to_html().encode()
    path = given.output or Path(tempfile.mkdtemp(prefix="open3dlike-"), "view.html")
    with files.replacing(path) as file:
        file.write(page)
    print(f"Saved {path}")
    if given.output is None:
        webbrowser.open(Path(path).as_uri())
