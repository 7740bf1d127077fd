"""Runs the compiler and the linker for an op library."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from open3dlike._build import flags as usual
from open3dlike._open3dlike import LibraryError
from open3dlike._runtime.files import read_bytes
from open3dlike._runtime.modules import INCLUDE_DIR, LIBRARY_DIR

# Older compilers only warn of these, and the op then crashes Python.
_FATAL = ["implicit-function-declaration", "incompatible-pointer-types", "int-conversion"]
COMPILE_FLAGS = ["-std=gnu11", *usual.CODE, *usual.MATH, "-Wall", "-Werror=return-type"]
COMPILE_FLAGS += [f"-Werror={warning}" for warning in _FATAL]
# Linking with fast math adds start-up code that flushes denormals in the whole process. These come
# last, so they undo it wherever it was asked for: in CC, among the flags or in a response file.
_NO_FAST_MATH = ["-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations"]
# The vector layer lies beside the binaries, which a checkout may take from elsewhere.
_INCLUDE_FLAGS = [f"-I{Path(LIBRARY_DIR, 'include')}", f"-I{INCLUDE_DIR}"]
_LIBRARY_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"MZ")  # Linux, macOS, Windows

Sources = Sequence[str | os.PathLike[str]]


def find_compiler() -> list[str]:
    command = usual.compiler_command()
    if usual.is_msvc(command):
        raise LibraryError(f"{usual.NO_MSVC}. For plain C, `cl /LD` needs only op.h")
    if not shutil.which(command[0]):
        advice = "`pip install ziglang`" if sys.platform == "win32" else "install GCC or Clang"
        raise LibraryError(f"found no C compiler '{command[0]}': {advice}, or set CC")
    if sys.platform == "darwin":  # Under Rosetta, Python is not of the compiler's own kind.
        command += ["-arch", platform.machine()]
    return command


def run_tool(command: list[str]) -> tuple[int, bytes, bytes]:
    """The exit status, the output and the error output."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        output, errors = process.communicate()
    return process.returncode, output, errors


def _run(command: list[str], failure: str) -> str:
    status, output, errors = run_tool(command)
    said = (output + errors).decode(errors="replace").strip()
    if status:
        raise LibraryError(f"{failure}:\n{said}")
    return said


def _system_flags(compiler: list[str]) -> tuple[list[str], list[str]]:
    """What compiling and linking need on this system."""
    is_gcc = sys.platform == "win32" and b"clang" not in run_tool([*compiler, "--version"])[1]
    # The cache files a library under its contents, which must hold neither time nor path.
    repeatable = ["-Wl,--no-insert-timestamp,--disable-auto-image-base"] * is_gcc
    return usual.HOST.compile_flags(not is_gcc), repeatable


def check_sources(sources: Sources, flags: Sequence[str]) -> list[Path]:
    if isinstance(flags, str):
        raise TypeError(f"flags must be a list of str, such as {shlex.split(flags)}")
    if not sources:
        raise TypeError("an op library needs at least one C file")
    paths = [Path(source).absolute() for source in sources]
    for path in paths:
        if path.suffix != ".c":
            raise LibraryError(f"{path}: expected a C file, named *.c")
        read_bytes(path)
    return paths


def _split_flags(flags: Sequence[str]) -> list[str]:
    """Those for compiling: Clang warns of the linker's."""
    kept: list[str] = []
    given = iter(flags)
    for flag in given:
        if flag in ("-L", "-l", "-Xlinker"):
            next(given, None)
        elif not re.match(r"-[lL]|-Wl,|[^-].*\.(a|o|so[.0-9]*|dylib|lib|dll)$", flag):
            kept.append(flag)
    return kept


def linked_files(flags: Sequence[str]) -> list[str]:
    """What the flags may name, outright or through -L and -l. Not all of it exists."""
    joined = re.findall(r"(?:^|\0)-([lL])\0?([^\0]+)", "\0".join(flags))
    folders = [value for letter, value in joined if letter == "L"]
    names = [f"lib{value}{usual.HOST.suffix}" for letter, value in joined if letter == "l"]
    return [*flags, *(os.path.join(folder, name) for folder in folders for name in names)]


def _variants_of(path: Path) -> list[list[str]]:
    return usual.variants(usual.LEVELS) if path.name.endswith(".simd.c") else [[]]


def preprocess(source: str) -> bytes:
    """With no -I flags to go by, the folders above the file stand for the search path."""
    read_bytes(source)
    path = Path(source).absolute()
    folders = [word for folder in path.resolve().parents for word in ("-iquote", str(folder))]
    flags = ["-std=gnu11", *_INCLUDE_FLAGS, *folders, *_variants_of(path)[0]]
    status, code, errors = run_tool([*find_compiler(), *flags, "-E", "-x", "c", str(path)])
    if status:
        said = errors.decode(errors="replace").strip()
        raise LibraryError(f"{source}: does not compile:\n{said}")
    return code


def compile_object(command: list[str], source: Path, target: Path) -> str:
    """Returns the compiler's warnings."""
    return _run([*command, "-c", str(source), "-o", str(target)], f"{source}: does not compile")


def compile_library(
    sources: Sources,
    output: Path,
    flags: Sequence[str] = (),
    make_object: Callable[[list[str], Path, Path], str] = compile_object,
) -> None:
    paths, compiler = check_sources(sources, flags), find_compiler()
    jobs = [(path, variant) for path in paths for variant in _variants_of(path)]
    for_compiling, for_linking = _system_flags(compiler)
    common = [*compiler, *COMPILE_FLAGS, *for_compiling, *_INCLUDE_FLAGS]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = [Path(folder, f"{number}.o") for number in range(len(jobs))]

        def compile_one(job: tuple[Path, list[str]], target: Path) -> str:
            return make_object([*common, *job[1], *_split_flags(flags)], job[0], target)

        said = list(pool.map(compile_one, jobs, objects))
        link = [*compiler, *map(str, objects), *flags, *usual.HOST.link_flags(output.name)]
        link += [*for_linking, *_NO_FAST_MATH, "-o", str(output.absolute())]
        said.append(_run(link, f"{paths[0]}: does not link"))
    if any(said):
        warnings.warn("\n".join(dict.fromkeys(filter(None, said))), RuntimeWarning, stacklevel=4)


def install(library: Path, output: Path) -> None:
    """Never writes into the old file, which would crash a process that has loaded it."""
    if output.is_file() and not read_bytes(output).startswith(_LIBRARY_MAGIC):
        raise LibraryError(f"{output}: is not a compiled library, so it stays")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, ignore_cleanup_errors=True) as scratch:
        copy = shutil.copy(library, Path(scratch, "new"))
        if sys.platform == "win32" and output.is_file():  # A DLL in use can only be moved away.
            output.rename(Path(scratch, "old"))
        os.replace(copy, output)
