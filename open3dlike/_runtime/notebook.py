"""The `%%c_ops` cell of IPython and Jupyter."""

import argparse
import os
from typing import Any, NoReturn

from open3dlike._build.cache import digest, store
from open3dlike._build.flags import split_command
from open3dlike._library import build_library
from open3dlike._open3dlike import LibraryError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LibraryError(f"%%c_ops: {message}\n{self.format_usage()}")


def add_magic(shell: Any) -> None:
    parser = _Parser(prog="%%c_ops", add_help=False)
    parser.add_argument("name", nargs="?")
    parser.add_argument("--overlay", action="append", default=[], metavar="FILE")
    parser.add_argument("--source", action="append", default=[], metavar="FILE")
    parser.add_argument("--flags", default="")

    def c_ops(line: str, cell: str) -> None:
        """Compile the cell as an op library, and define its ops.

        %%c_ops [NAME] [--overlay FILE] [--source FILE] [--flags="-DFAST -lz"]

        With NAME, define only that: the library's module. --source adds a C file to the build.
        """
        given = parser.parse_args(split_command(line))
        if given.name and not given.name.isidentifier():
            parser.error(f"{given.name!r} is not a Python name")
        text = ("\n" + cell).encode()  # Lines count as in the cell.
        source = store(digest(text), f"{given.name or 'cell'}.c", text)
        flags = ["-iquote", os.getcwd(), *split_command(given.flags)]
        module = build_library(source, *given.source, flags=flags, overlay=given.overlay)
        ops = {name: op for name, op in vars(module).items() if hasattr(op, "_field_names")}
        shell.push({given.name: module} if given.name else ops)

    shell.register_magic_function(c_ops, "cell", "c_ops")
