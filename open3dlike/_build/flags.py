"""How op libraries are compiled: ours by setup.py, which runs this file alone, and users' too."""

import importlib.util
import os
import platform
import shlex
import shutil
import sys
import sysconfig
from typing import NamedTuple

# Without contraction, every level rounds alike and so finds the same neighbours.
CODE = ["-O3", "-ffp-contract=off", "-fvisibility=hidden"]
MATH = ["-fno-math-errno", "-fno-trapping-math"]

AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]

NO_MSVC = (
    "MSVC cannot compile open3dlike's vector code, which needs GCC's extensions. Use Clang: "
    "`pip install ziglang` supplies it when CC is not set. MinGW-w64's gcc works too"
)


class Target(NamedTuple):
    """The machine that the code is for."""

    system: str  #: As `sys.platform` names it.
    is_x86: bool

    @property
    def suffix(self) -> str:
        return {"win32": ".dll", "darwin": ".dylib"}.get(self.system, ".so")

    def levels(self) -> dict[str, list[str]]:
        wide = {"avx2": ["-DVEC_BYTES=32", *AVX2], "avx512": ["-DVEC_BYTES=64", *AVX512]}
        return {"baseline": ["-DVEC_BYTES=16"]} | (wide if self.is_x86 else {})

    def compile_flags(self, is_clang: bool) -> list[str]:
        if self.system != "win32":
            # On Arm, gcc schedules before it allocates registers, and so spills the matrix block.
            return ["-fPIC"] if is_clang or self.is_x86 else ["-fPIC", "-fno-schedule-insns"]
        # MinGW's gcc spills AVX registers with aligned moves, to a stack that it does not align.
        return [] if is_clang else ["-Wa,-muse-unaligned-vector-move"]

    def link_flags(self, name: str) -> list[str]:
        """For a shared library in a file of that name, which may leave no symbol undefined."""
        if self.system == "win32":
            return ["-shared", "-s"]
        if self.system == "darwin":
            return ["-shared", f"-Wl,-install_name,@rpath/{name}"]
        return ["-shared", "-Wl,--no-undefined", "-lm"]


# The kind of this process, which may be emulated. A Python for macOS can hold two kinds.
_MACHINE = platform.machine() if sys.platform == "darwin" else sysconfig.get_platform()
HOST = Target(sys.platform, _MACHINE.endswith(("x86_64", "amd64")))
LEVELS = HOST.levels()


def split_command(text: str) -> list[str]:
    """As a shell would, except that on Windows a backslash is part of a path."""
    return shlex.split(text.replace("\\", "\\\\") if sys.platform == "win32" else text)


def compiler_command(usual: str = "cc") -> list[str]:
    """CC, or else the usual compiler. Windows has none, so there it is the first that is found."""
    if command := split_command(os.environ.get("CC", "")):
        return command
    if sys.platform != "win32":
        return split_command(usual)
    if zig := importlib.util.find_spec("ziglang"):
        # Without a target, Zig would compile for this very processor.
        target = "x86_64-windows-gnu" if HOST.is_x86 else "aarch64-windows-gnu"
        return [os.path.join(os.path.dirname(zig.origin or ""), "zig.exe"), "cc", "-target", target]
    return [next(filter(shutil.which, ["clang", "gcc", "cl"]), "clang")]


def is_msvc(command: list[str]) -> bool:
    return os.path.basename(command[0]).lower().removesuffix(".exe") in ("cl", "clang-cl")


def variants(levels: dict[str, list[str]]) -> list[list[str]]:
    """The flags of each compilation of a *.simd.c file."""
    return [
        [*flags, f"-DREAL_BYTES={size}", f"-DVARIANT_SUFFIX=f{8 * size}_{level}"]
        for level, flags in levels.items()
        for size in (4, 8)
    ]
