"""The `open3dlike` command."""

import argparse
import sys
from collections.abc import Sequence

import open3dlike
from open3dlike import _demo


def list_ops(library: str | None) -> None:
    module = open3dlike.ops if library is None else open3dlike.load_library(library)
    for name in module.__all__:
        schema = getattr(module, name).schema
        print(str(schema).removeprefix(f"{schema.namespace}::"))
        if schema.doc:
            print(f"    {schema.doc.splitlines()[0]}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="open3dlike", description="Fast 3D ops on NumPy arrays.")
    parser.add_argument("--version", action="version", version=open3dlike.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="run the ops on a point cloud, and time them")
    _demo.add_arguments(demo)
    demo.set_defaults(run=_demo.run)

    listing = commands.add_parser("list", help="print the ops of a library")
    listing.add_argument("library", nargs="?", help="a compiled op library (default: ours)")
    listing.set_defaults(run=lambda given: list_ops(given.library))

    given = parser.parse_args(argv)
    try:
        given.run(given)
    except (_demo.DemoError, open3dlike.LibraryError, open3dlike.OpError, MemoryError) as error:
        print(f"open3dlike: {error}", file=sys.stderr)
        return 1
    return 0
