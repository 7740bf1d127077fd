"""The `open3dlike` command. Each subcommand imports the toolchain only when it runs."""

import argparse
import io
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

import open3dlike
from open3dlike import LibraryError
from open3dlike._build.flags import split_command
from open3dlike._demo import command as demo
from open3dlike._io.files import FileError
from open3dlike._runtime.files import refuse_to_overwrite, require_extra
from open3dlike._runtime.modules import LIBRARY_SUFFIX, OWN_LIBRARY
from open3dlike._view import command as view

_USER_ERRORS = (
    demo.DemoError,
    FileError,
    LibraryError,
    open3dlike.OpError,
    MemoryError,
    ModuleNotFoundError,
    OSError,
)
_LIBRARY_HELP = "a compiled op library, or a C file to build (default: ours)"


def _load(library: str | None, overlay: list[str]) -> ModuleType:
    if library and library.lower().endswith(".c"):
        return open3dlike.build_library(library, overlay=overlay)
    return open3dlike.load_library(OWN_LIBRARY if library is None else library, overlay=overlay)


def _list(given: argparse.Namespace) -> None:
    schemas = [op.schema for op in _load(given.library, given.overlay)._ops]
    families: dict[str, list[str]] = {}
    for schema in sorted(schemas, key=lambda schema: (schema.family, schema.name)):
        if not schema.internal:
            lines = families.setdefault(
                schema.family, [f"# {schema.family}"] if schema.family else []
            )
            lines.append(str(schema).removeprefix(f"{schema.namespace}::"))
            if schema.doc:
                lines.append(f"    {schema.doc.splitlines()[0]}")
    if families:
        print("\n\n".join(map("\n".join, families.values())))


def _build(given: argparse.Namespace) -> None:
    from open3dlike._build.cache import build_cached
    from open3dlike._build.compiler import install, linked_files

    built = build_cached(given.sources, given.flags)
    output = given.output or Path(Path(given.sources[0]).name).with_suffix(LIBRARY_SUFFIX)
    refuse_to_overwrite(output, [*given.sources, *linked_files(given.flags)])
    open3dlike.load_library(built)  # A bad declaration should fail here, and not at first use.
    install(built, output)


def _flags(_: argparse.Namespace) -> None:
    folder = open3dlike.get_library_dir()
    flags = [f"-I{open3dlike.get_include()}", f"-L{folder}"]
    if sys.platform == "win32":  # A program finds the DLL beside itself, or through PATH.
        print(" ".join(f'"{flag}"' for flag in flags), "-lopen3dlike_runtime")
    else:
        print(shlex.join([*flags, f"-Wl,-rpath,{folder}", "-lopen3dlike_runtime", "-ldl"]))


def _gen(given: argparse.Namespace) -> int:
    if given.template and given.library is None:
        given.library = given.target
    elif bool(given.template) == bool(given.target):
        raise LibraryError("gen takes a TARGET (pyi, python, cpp or markdown) or --template FILE")
    require_extra("jinja2", "gen")
    from open3dlike.codegen import generate

    if given.template and given.library in generate.TARGETS and not os.path.exists(given.library):
        raise LibraryError("gen takes a TARGET or --template FILE, but not both")
    only = [name for names in given.only for name in names.replace(",", " ").split() or [""]]
    module = _load(given.library, given.overlay)
    context = generate.make_context(module, given.library, given.output, only, given.name)
    templates: set[str] = set()
    if given.template:
        files = generate.render_template(given.template, context, templates)
    else:
        files = generate.render_target(given.target, context)
    if given.header:
        files = generate.add_header(files, given.header)
    if not given.check:
        inputs = [given.library, module.__file__, given.header, *given.overlay, *templates]
        for name in files:
            refuse_to_overwrite(given.output / name, inputs)
        generate.write_files(files, given.output)
        return 0
    stale = generate.stale_files(files, given.output)
    for path in stale:
        print(f"{path}: is {'stale' if path.exists() else 'missing'}", file=sys.stderr)
    return 1 if stale else 0


def _describe(given: argparse.Namespace) -> int:
    from open3dlike._catalogue import format as catalogue
    from open3dlike._catalogue.describe import describe

    description = describe(given.sources or [OWN_LIBRARY], given.overlay)
    for line in description.disagreements:
        print(f"open3dlike: disagreement: {line}", file=sys.stderr)
    if given.strict and description.disagreements:
        return 1
    write = catalogue.to_pbtxt if given.format == "pbtxt" else catalogue.to_json
    content = write(description.ops).encode(errors="backslashreplace")
    if given.output:
        refuse_to_overwrite(given.output, [*description.files_read, *given.overlay])
        given.output.write_bytes(content)
    else:
        sys.stdout.buffer.write(content)
    return 0


def _diff(given: argparse.Namespace) -> int:
    from open3dlike._catalogue.describe import describe
    from open3dlike._catalogue.diff import compare

    new = describe([OWN_LIBRARY if given.new is None else given.new], given.overlay)
    changes = list(compare(describe([given.old]).ops, new.ops))
    for change in changes:
        print(f"{'BREAKS' if change.breaks else 'ok':<7}{change.text}")
    breaking = sum(change.breaks for change in changes)
    print(f"{breaking} breaking, {len(changes) - breaking} compatible")
    return 1 if breaking else 0


def _make_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser(prog="open3dlike", description="Fast 3D ops on NumPy arrays.")
    parser.add_argument("--version", action="version", version=open3dlike.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def add(
        name: str, run: Callable[[argparse.Namespace], int | None], does: str, overlay: str = ""
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=does, description=f"{does[0].upper()}{does[1:]}.")
        command.set_defaults(run=run)
        if overlay:
            text = f"a YAML overlay for {overlay}; several merge in order"
            command.add_argument(
                "--overlay", action="append", default=[], metavar="FILE", help=text
            )
        return command

    for name, module, does in [
        ("demo", demo, "find the ground and objects in a scan, timed"),
        ("view", view, "show scans in a browser"),
    ]:
        command = add(name, module.run, does)
        module.add_arguments(command)
        command.add_argument("--format", help="such as las or csv (default: from the suffix)")
        command.add_argument(
            "--columns",
            type=lambda names: names.split(","),
            metavar="NAMES",
            help="of a table or a .bin file, as in x,y,z,intensity; or a .npz file's arrays",
        )

    commands.add_parser("run", help="run a program with stand-ins for other point-cloud packages")

    command = add("list", _list, "print the ops of a library, by family", "the library")
    command.add_argument("library", nargs="?", help=_LIBRARY_HELP)

    command = add("build", _build, "compile C files into an op library")
    command.add_argument("sources", nargs="+", metavar="FILE.c")
    command.add_argument(
        "-o", "--output", type=Path, help=f"default: the first file's name, as {LIBRARY_SUFFIX}"
    )
    command.add_argument(
        "--flags",
        type=split_command,
        default=[],
        help="for the compiler, as in --flags='-DFAST -lz'",
    )

    add("flags", _flags, "print the compiler's flags for a C or C++ program that calls ops")

    command = add("gen", _gen, "generate stubs, Python, C++ or a reference page", "the library")
    command.add_argument("target", nargs="?", help="pyi, python, cpp or markdown")
    command.add_argument("library", nargs="?", help=_LIBRARY_HELP)
    command.add_argument("--template", type=Path, metavar="FILE.j2", help="in place of a target")
    command.add_argument("--only", action="append", default=[], metavar="NAMES", help="ops: a,b,c")
    command.add_argument("--header", metavar="FILE", help="text for the top of each file")
    command.add_argument("--name", help="the C++ namespace and the page's title")
    command.add_argument(
        "-o", "--output", type=Path, default=Path(), metavar="DIR", help="default: ."
    )
    command.add_argument(
        "--check", action="store_true", help="write nothing; fail if files are stale"
    )

    command = add("describe", _describe, "write the op catalogue", "each built library")
    command.add_argument(
        "sources", nargs="*", help="libraries, C files, Python stubs or catalogues (default: ours)"
    )
    command.add_argument("--format", choices=["json", "pbtxt"], default="json")
    command.add_argument("--strict", action="store_true", help="fail if the sources disagree")
    command.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: print it")

    command = add("diff", _diff, "compare two sets of ops, and fail if callers would break", "NEW")
    command.add_argument("old", help="a catalogue, or any other source of `describe`")
    command.add_argument("new", nargs="?", help="likewise (default: ours)")
    return parser, commands.choices


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["run"]:  # The program's arguments, warnings and errors are its own.
        from open3dlike.compat import _run

        return _run.main(words[1:])
    for place, word in enumerate(words[:-1]):  # argparse would take the -y for an option.
        if word == "--up" and words[place + 1] in demo.UP_AXES:
            words[place : place + 2] = [f"--up={words[place + 1]}"]
            break
    parser, commands = _make_parsers()
    # Only a subcommand's own parser can take options between its positional arguments.
    command = commands.get(words[0]) if words else None
    given = command.parse_intermixed_args(words[1:]) if command else parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Docs may hold what the locale lacks.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
            status: int = given.run(given) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        return 1
    except _USER_ERRORS as error:
        print(f"open3dlike: {error}", file=sys.stderr)
        # As with diff(1), 1 says that the two differ.
        return 2 if given.run is _diff else 1
    return status
