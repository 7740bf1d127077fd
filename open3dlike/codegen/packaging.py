"""For the setup.py of a package that ships an op library. examples/op_package is one."""

import os
from collections.abc import Sequence
from pathlib import Path

from setuptools import Extension
from setuptools.command.build_ext import build_ext

from open3dlike._build.compiler import compile_library

__all__ = ["BuildOps", "OpLibrary"]


class OpLibrary(Extension):  # type: ignore[misc, unused-ignore]
    """`OpLibrary("package.name", sources)` installs as `package/name.so`, on every system."""

    def __init__(
        self,
        name: str,
        sources: Sequence[str],
        *,
        flags: Sequence[str] = (),
        depends: Sequence[str] = (),
    ) -> None:
        super().__init__(name, list(sources), depends=list(depends))
        self.flags = flags


class BuildOps(build_ext):  # type: ignore[misc, unused-ignore]
    """The `build_ext` command. It builds ordinary extensions as usual."""

    def get_ext_filename(self, fullname: str) -> str:
        if isinstance(self.ext_map.get(fullname), OpLibrary):
            return os.path.join(*fullname.split(".")) + ".so"
        return str(super().get_ext_filename(fullname))

    def build_extension(self, ext: Extension) -> None:
        if not isinstance(ext, OpLibrary):
            super().build_extension(ext)
            return
        output = Path(self.get_ext_fullpath(ext.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        compile_library(ext.sources, output, ext.flags)
