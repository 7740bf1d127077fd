"""The cache of built op libraries."""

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

from open3dlike._modules import INCLUDE_DIR, LIBRARY_DIR
from open3dlike._open3dlike import LibraryError
from open3dlike._build import flags as usual
from open3dlike._files import read_bytes

from open3dlike._build.compiler import COMPILE_FLAGS, Sources, check_sources, compile_library, find_compiler


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("OPEN3DLIKE_CACHE") or Path(caches, "open3dlike")).absolute()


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
    paths, compiler, cache = check_sources(sources, flags), find_compiler(), cache_folder()
    program = os.stat(shutil.which(compiler[0]) or "")
    settings = [compiler, program.st_size, program.st_mtime_ns, COMPILE_FLAGS, usual.LEVELS, list(flags)]
    places = [list(map(str, paths)), os.getcwd() if flags else "", LIBRARY_DIR]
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
