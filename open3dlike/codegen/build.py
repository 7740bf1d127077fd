"""Compiling C files into an op library, and the cache of such builds."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import open3dlike
from open3dlike._open3dlike import LibraryError
from open3dlike.codegen import flags as usual
from open3dlike.codegen.files import read_bytes

# Older compilers only warn of these, and the op then crashes Python.
_FATAL = ["implicit-function-declaration", "incompatible-pointer-types", "int-conversion"]
_COMPILE = ["-std=gnu11", "-fPIC", *usual.CODE, *usual.MATH, "-Wall", "-Werror=return-type"]
_COMPILE += [f"-Werror={warning}" for warning in _FATAL]

Sources = Sequence[str | os.PathLike[str]]


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("OPEN3DLIKE_CACHE") or Path(caches, "open3dlike")).absolute()


def _compiler() -> list[str]:
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not shutil.which(command[0]):
        raise LibraryError(f"found no C compiler '{command[0]}': install GCC or Clang, or set CC")
    return command


def _run(command: list[str], failure: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    said = (done.stdout + done.stderr).strip()
    if done.returncode:
        raise LibraryError(f"{failure}:\n{said}")
    return said


def _check(sources: Sources, flags: Sequence[str]) -> list[Path]:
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
        elif not re.match(r"-[lL]|-Wl,|[^-].*\.(a|o|so[.0-9]*)$", flag):
            kept.append(flag)
    return kept


def _read_dependencies(rule: Path) -> list[str]:
    """The files in a Makefile rule, as the compiler's -MMD writes one."""
    text = os.fsdecode(rule.read_bytes()).replace("\\\n", " ").partition(":")[2]
    words = re.findall(r"(?:\\ |[^ \n])+", text)
    return [os.path.abspath(re.sub(r"\\([ #])|\$(\$)", r"\1\2", word)) for word in words]


def compile_library(sources: Sources, output: Path, flags: Sequence[str] = ()) -> list[str]:
    """Returns the files that went into it, but for the system's."""
    paths, compiler = _check(sources, flags), _compiler()
    # The vector layer lies beside the binaries, which a checkout may take from elsewhere.
    include = Path(open3dlike.get_library_dir(), "include")
    if any(path.name.endswith(".simd.c") for path in paths):
        paths.append(include / "open3dlike/simd/packing.c")
    jobs = [
        (path, variant)
        for path in paths
        for variant in (usual.variants(usual.LEVELS) if path.name.endswith(".simd.c") else [[]])
    ]
    common = [*compiler, *_COMPILE, f"-I{include}", f"-I{open3dlike.get_include()}"]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = [Path(folder, f"{number}.o") for number in range(len(jobs))]

        def compile_one(job: tuple[Path, list[str]], target: Path) -> str:
            rule = ["-MMD", "-MT", "object", "-MF", str(target.with_suffix(".d"))]
            files = ["-c", str(job[0]), "-o", str(target)]
            command = [*common, *job[1], *_split_flags(flags), *rule, *files]
            return _run(command, f"{job[0]}: does not compile")

        said = list(pool.map(compile_one, jobs, objects))
        link = [*compiler, "-shared", "-Wl,--no-undefined", *map(str, objects), *flags, "-lm"]
        said.append(_run([*link, "-o", str(output.absolute())], f"{paths[0]}: does not link"))
        used = {name for each in objects for name in _read_dependencies(each.with_suffix(".d"))}
    if any(said):
        warnings.warn("\n".join(dict.fromkeys(filter(None, said))), RuntimeWarning, stacklevel=4)
    return sorted(used | {os.path.abspath(flag) for flag in flags if os.path.isfile(flag)})


def install(library: Path, output: Path) -> None:
    """Never writes into the old file, which would crash a process that has loaded it."""
    if output.is_file() and not read_bytes(output).startswith(b"\x7fELF"):
        raise LibraryError(f"{output}: is not a compiled library, so it stays")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        os.replace(shutil.copy(library, scratch), output)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _contents(files: Iterable[str]) -> list[tuple[str, str]]:
    return sorted(
        (os.path.basename(file), hashlib.sha256(Path(file).read_bytes()).hexdigest())
        for file in files
    )


def build_cached(sources: Sources, flags: Sequence[str] = ()) -> Path:
    """The path of the library, which differs whenever its code may: a process loads a path once.

    Which headers a source reads is known only after compiling it, so the cache keeps that list.
    """
    paths, compiler, cache = _check(sources, flags), _compiler(), cache_folder()
    program = os.stat(shutil.which(compiler[0]) or "")
    settings = [compiler, program.st_size, program.st_mtime_ns, _COMPILE, usual.LEVELS, list(flags)]
    places = [list(map(str, paths)), os.getcwd() if flags else "", open3dlike.get_library_dir()]
    listing = cache / f"{digest(settings, places, _contents(map(str, paths)))}.json"
    name = (re.sub(r"\W", "_", paths[0].name.partition(".")[0]) or "ops") + ".so"
    try:
        library = cache / digest(settings, name, _contents(json.loads(listing.read_bytes()))) / name
        if library.exists():
            return library
    except (OSError, ValueError):
        pass  # Never built, or a header has gone.
    try:
        cache.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            built, start = Path(scratch, "built"), time.time()
            built.mkdir()
            used = compile_library(paths, built / name, flags)
            # A file saved during the build may not be what was compiled.
            edited = any(start < os.path.getmtime(file) <= time.time() for file in used)
            library = cache / digest(settings, name, scratch if edited else _contents(used)) / name
            try:
                built.rename(library.parent)
            except OSError:
                if not library.exists():  # Else another process was first, and may have loaded it.
                    raise
            Path(scratch, "listing").write_text(json.dumps(used))
            Path(scratch, "listing").replace(listing)
    except OSError as error:
        raise LibraryError(
            f"{cache}: cannot hold the build ({error.strerror}); set OPEN3DLIKE_CACHE to a folder"
        ) from None
    return library
