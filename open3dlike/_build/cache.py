"""The cache of built op libraries.

No list of files can tell that a build is stale, since a new file or a variable may change what the
compiler finds. So every call asks the tools. It preprocesses each source, and compiles it only if
that text or the compiler is new. It always links, and files the library under its own contents.
"""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from open3dlike._build.compiler import (
    Sources,
    check_sources,
    compile_library,
    compile_object,
    run_tool,
)
from open3dlike._open3dlike import LibraryError
from open3dlike._runtime.modules import LIBRARY_SUFFIX

# The assembler reads these files after the preprocessor has run.
_ASSEMBLER_INPUT = re.compile(rb"\.(incbin|include)\b")


def cache_folder() -> Path:
    variable = "LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME"
    caches = os.environ.get(variable) or os.path.expanduser("~/.cache")
    return Path(os.environ.get("OPEN3DLIKE_CACHE") or Path(caches, "open3dlike")).absolute()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


@contextmanager
def _draft_folder() -> Iterator[Path]:
    """A new folder in the cache, from which finished files move to their places in one step."""
    cache = cache_folder()
    try:
        cache.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            Path(scratch, "draft").mkdir()
            yield Path(scratch, "draft")
    except OSError as error:
        raise LibraryError(
            f"{cache}: cannot hold the build ({error.strerror}); set OPEN3DLIKE_CACHE to a folder"
        ) from None


def store(key: str, name: str, content: bytes) -> Path:
    """The path of a file with this content. A damaged one is replaced.

    A sound one never is, even by a process that comes at the same time, since it may be loaded.
    """
    path = cache_folder() / key / name
    if _read(path) != content:
        with _draft_folder() as draft:
            (draft / name).write_bytes(content)
            try:
                draft.rename(path.parent)
            except OSError:
                if _read(path) != content:
                    (draft / name).replace(path)
    return path


def _named_files(command: Sequence[str]) -> Iterator[tuple[str, int, int, int]]:
    """The state of each program or file that a command names, such as a plugin or a profile."""
    for word in command:
        for name in shutil.which(word), re.split("[=@,]", word)[-1]:
            if name and os.path.isfile(name):
                status = os.stat(name)
                yield name, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _object_key(command: list[str], source: Path) -> str | None:
    """A digest of all that decides the object file, or None if that cannot be known.

    With -v the real compiler, behind any launcher, reports its version and its whole command.
    """
    status, text, report = run_tool([*command, "-E", "-v", str(source)])
    if status or _ASSEMBLER_INPUT.search(text):
        return None
    return digest(repr((command, list(_named_files(command)), report)).encode() + text)


def _cached_object(command: list[str], source: Path, target: Path) -> str:
    """An entry is the digest of an object file, a line break and the file."""
    key = _object_key(command, source)
    entry = _read(cache_folder() / key / "object") if key else None
    checksum, _, content = (entry or b"").partition(b"\n")
    if checksum == digest(content).encode():
        target.write_bytes(content)
        return ""
    said = compile_object(command, source, target)
    # A file that was saved meanwhile may not be what was compiled.
    if key and key == _object_key(command, source):
        content = target.read_bytes()
        store(key, "object", digest(content).encode() + b"\n" + content)
    return said


def build_cached(sources: Sources, flags: Sequence[str] = ()) -> Path:
    """The library's path, which differs whenever its code does: a process loads a path once."""
    stem = check_sources(sources, flags)[0].name.partition(".")[0]
    name = (re.sub(r"\W", "_", stem) or "ops") + LIBRARY_SUFFIX
    with tempfile.TemporaryDirectory() as folder:
        compile_library(sources, Path(folder, name), flags, _cached_object)
        content = Path(folder, name).read_bytes()
    return store(digest(content), name, content)
