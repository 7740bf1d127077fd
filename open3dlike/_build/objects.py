"""The objects of open3dlike's own build, kept between installs. setup.py runs this file alone.

An object is reused only if the compiler, its flags and the contents of every file that it read
are the same, and no header of the project could now be found in place of one of those files.
"""

import hashlib
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

_SECONDS_KEPT = 30 * 24 * 3600


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def _contents(name: str) -> str | None:
    try:
        return hashlib.sha256(Path(name).read_bytes()).hexdigest()
    except OSError:
        return None


def _prerequisites(rule: Path) -> list[str]:
    """The files in a Makefile rule, where a backslash escapes a space or ends a line."""
    words = re.findall(r"(?:\\ |\S)+", os.fsdecode(rule.read_bytes()).partition(": ")[2])
    return [word.replace("\\ ", " ") for word in words if word != "\\"]


def _report(compiler: list[str]) -> list[bytes]:
    """What the real compiler, behind any launcher, says of its version, options and search path."""
    probe = [*compiler, "-E", "-v", "-x", "c", "-"]
    first, second = (
        subprocess.run(probe, input=b"", capture_output=True).stderr.split() for _ in range(2)
    )
    return [word for word in first if word in second]  # Without the names of temporary files.


class Objects:
    """A folder for each source and set of flags, with an object and its inputs for each state."""

    def __init__(self, root: Path, compiler: list[str], headers: Iterable[str]) -> None:
        self.root, self.started = root, time.time()
        self.compiler = compiler, _report(compiler)
        self.namesakes: dict[str, list[str]] = {}
        for header in headers:
            self.namesakes.setdefault(os.path.basename(header), []).append(header)

    def _state(self, inputs: list[str]) -> str:
        return _digest(
            [(name, _contents(name), self.namesakes.get(os.path.basename(name))) for name in inputs]
        )

    def _folder(self, source: str, flags: Iterable[str]) -> Path:
        return self.root / _digest(self.compiler, list(flags), source, _contents(source))

    def find(self, source: str, flags: Iterable[str]) -> Path | None:
        for rule in self._folder(source, flags).glob("*.d"):
            target = rule.with_suffix(".o")
            if rule.stem == self._state(_prerequisites(rule)) and target.exists():
                os.utime(rule)
                return target
        return None

    def add(
        self, source: str, flags: Iterable[str], compile_to: Callable[[Path, Path], None]
    ) -> Path:
        """`compile_to` writes the object, and a Makefile rule of all that it read."""
        folder = self._folder(source, flags)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            target, rule = Path(scratch, "new.o"), Path(scratch, "new.d")
            compile_to(target, rule)
            inputs = _prerequisites(rule)
            # A file that was saved during the build may not be what was compiled.
            settled = all(
                _contents(name) and os.path.getmtime(name) < self.started for name in inputs
            )
            name = self._state(inputs) if settled else Path(scratch).name
            kept = target.replace(folder / f"{name}.o")
            rule.replace(folder / f"{name}.d")
        return kept

    def drop_unused(self) -> None:
        for rule in self.root.glob("*/*.d"):
            if rule.stat().st_mtime < self.started - _SECONDS_KEPT:
                rule.unlink(missing_ok=True)
                rule.with_suffix(".o").unlink(missing_ok=True)
