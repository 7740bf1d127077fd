"""Builds three binaries: the extension, the runtime for C programs, and the op library.

CC and CFLAGS work as usual. For testing, each of these variables may be set to 1:

OPEN3DLIKE_WERROR          warnings are errors
OPEN3DLIKE_SANITIZE        AddressSanitizer and UndefinedBehaviorSanitizer
OPEN3DLIKE_EMULATE_AVX512  the AVX-512 kernels, on SIMDe's headers, stand in for the AVX2 ones
"""

import hashlib
import os
import runpy
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


def is_on(switch: str) -> bool:
    return os.environ.get(f"OPEN3DLIKE_{switch}") == "1"


def files(folder: str, pattern: str) -> list[str]:
    return sorted(map(str, Path(folder).rglob(pattern)))


SHARED = runpy.run_path("open3dlike/_build/flags.py")
FLAGS = ["-std=c11", *SHARED["CODE"], "-Wall", "-Wextra", "-Iopen3dlike/include"]
FLAGS += [*SHARED["MATH"], "-fno-wrapv"]
FLAGS += ["-Werror"] * is_on("WERROR")
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] * is_on("SANITIZE")
FLAGS += [*SANITIZE, "-O1", "-g1", "-DARENA_SEPARATE_PIECES"] if SANITIZE else ["-g0"]

LEVELS = SHARED["LEVELS"]
if is_on("EMULATE_AVX512") and "avx2" in LEVELS:
    LEVELS["avx2"] = ["-DVEC_BYTES=64", "-DEMULATE_AVX512", "-Wno-psabi", "-O1", *SHARED["AVX2"]]
    LEVELS["avx512"] += ["-O0", "-fno-sanitize=all"]  # It cannot run, so spend no time on it.
VARIANTS = SHARED["variants"](LEVELS)
RUNTIME = files("src/runtime", "*.c")


def is_current(target: Path, rule: Path) -> bool:
    """Whether an object is newer than all the files in the Makefile rule written with it."""
    try:
        inputs = rule.read_text().partition(": ")[2].replace("\\\n", " ").split()
        return bool(inputs) and max(map(os.path.getmtime, inputs)) < target.stat().st_mtime
    except FileNotFoundError:
        return False


class Library(Extension):
    """A shared library that is no Python module, and is named accordingly."""


class BuildBinaries(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        if isinstance(self.ext_map.get(fullname), Library):
            return os.path.join(*fullname.split(".")) + ".so"
        return super().get_ext_filename(fullname)

    def folder_for(self, flags: list[str]) -> str:
        """Objects are kept by their flags, so the runtime is compiled once for two binaries."""
        key = hashlib.sha256(repr((self.compiler.compiler_so, flags)).encode()).hexdigest()[:12]
        return os.path.join(self.build_temp, key)

    def precompile_intrinsics(self, flags: list[str]) -> list[str]:
        """Flags that spare each kernel the parsing of immintrin.h, which is most of its time."""
        if "-mavx2" not in flags or "-DEMULATE_AVX512" in flags:
            return []
        header = Path(self.folder_for(flags), "intrinsics.h")
        compiled = header.with_suffix(".h.gch")
        if not compiled.exists():
            header.parent.mkdir(parents=True, exist_ok=True)
            header.write_text("#include <immintrin.h>\n")
            command = [*self.compiler.compiler_so, *flags, "-x", "c-header", str(header)]
            subprocess.run([*command, "-o", str(compiled)], check=True)
        return ["-include", str(header)]

    def compile_once(self, source: str, flags: list[str]) -> str:
        folder = self.folder_for(flags)
        [target] = self.compiler.object_filenames([source], output_dir=folder)
        rule = Path(target).with_suffix(".d")
        if not is_current(Path(target), rule):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            self.compiler.compile([source], output_dir=folder, extra_postargs=[*flags, "-MMD"])
        return target

    def build_extension(self, ext: Extension) -> None:
        def variants(source: str) -> list[list[str]]:
            part = Path(source).parts[1]
            search = [f"-Isrc/{part}"]
            if part == "python":
                search += ["-Isrc/runtime", "-isystem", numpy.get_include()]
            if not source.endswith(".simd.c"):
                return [search]
            return [search + each + self.precompile_intrinsics(FLAGS + each) for each in VARIANTS]

        jobs = [(source, FLAGS + flags) for source in ext.sources for flags in variants(source)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(lambda job: self.compile_once(*job), jobs))
        self.compiler.link_shared_object(
            objects,
            self.get_ext_fullpath(ext.name),
            libraries=ext.libraries,
            extra_postargs=SANITIZE,
        )


SYSTEM = ["m", "pthread", "dl"]
setup(
    ext_modules=[
        Extension("open3dlike._open3dlike", files("src/python", "*.c") + RUNTIME, libraries=SYSTEM),
        Library("open3dlike.libopen3dlike_runtime", RUNTIME, libraries=SYSTEM),
        Library("open3dlike.libopen3dlike_ops", files("src/ops", "*.c"), libraries=["m"]),
    ],
    cmdclass={"build_ext": BuildBinaries},
    options={"build_ext": {"force": True}},
)
