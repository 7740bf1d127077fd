"""Builds the extension, the runtime for C programs, the op library, and ONNX Runtime's host.

CC, CFLAGS, LDFLAGS and ARCHFLAGS work as usual. The compiler is asked which machine it compiles
for, so a cross compiler needs nothing more. Objects are kept for the next build in build/objects,
or in the folder that OPEN3DLIKE_OBJECTS names. For testing, each of these may be set to 1:

OPEN3DLIKE_WERROR          warnings are errors
OPEN3DLIKE_SANITIZE        AddressSanitizer and UndefinedBehaviorSanitizer; to save time, only in
                           the kernels of the level that OPEN3DLIKE_SIMD names, if it is set
OPEN3DLIKE_EMULATE_AVX512  the AVX-512 kernels, on SIMDe's headers, stand in for the AVX2 ones
"""

import hashlib
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, PlatformError


def is_on(switch: str) -> bool:
    return os.environ.get(f"OPEN3DLIKE_{switch}") == "1"


def files(folder: str, pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path(folder).rglob(pattern))


def flags_in(*variables: str) -> list[str]:
    return [flag for name in variables for flag in SHARED["split_command"](os.getenv(name, ""))]


def run(command: list[str]) -> None:
    if subprocess.run(command, check=False).returncode:
        raise CompileError(f"failed: {subprocess.list2cmdline(command)}")


SHARED = runpy.run_path("open3dlike/_build/flags.py")
OBJECTS = runpy.run_path("open3dlike/_build/objects.py")["Objects"]
FLAGS = ["-std=c11", *SHARED["CODE"], "-Wall", "-Wextra", "-Iopen3dlike/include"]
FLAGS += [*SHARED["MATH"], "-fno-wrapv", "-DNDEBUG"]
FLAGS += ["-Werror"] * is_on("WERROR")
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] * is_on("SANITIZE")
CHECKED = [*SANITIZE, "-O0", "-g1", "-DARENA_SEPARATE_PIECES", "-DO3L_NO_UNROLLING"]
FLAGS += CHECKED if SANITIZE else ["-g0"]
os.environ.setdefault("MACOSX_DEPLOYMENT_TARGET", "11.0")  # Else it is the building machine's.
RUNTIME = files("src/runtime", "*.c")

Job = tuple[str, tuple[str, ...]]  # A source and its flags.


class Compiler:
    """GCC or Clang, on any system. setuptools would choose MSVC on Windows."""

    def __init__(self) -> None:
        self.command = SHARED["compiler_command"](sysconfig.get_config_var("CC") or "cc")
        if SHARED["is_msvc"](self.command):
            raise PlatformError(SHARED["NO_MSVC"])
        if not shutil.which(self.command[0]):
            raise PlatformError(f"found no C compiler '{self.command[0]}': install GCC or Clang")
        self.command += flags_in("ARCHFLAGS", "CFLAGS")
        probe = [*self.command, "-dM", "-E", "src/runtime/platform/platform.h"]
        macros = subprocess.run(probe, stdout=subprocess.PIPE, check=True).stdout.split()
        system = "win32" if b"_WIN32" in macros else "darwin" if b"__APPLE__" in macros else "linux"
        self.target = SHARED["Target"](system, b"__x86_64__" in macros)
        self.is_clang = b"__clang__" in macros
        self.flags = FLAGS + self.target.compile_flags(self.is_clang)
        if self.is_clang:  # Kernels join conditions with & to have no branch.
            self.flags += ["-Wno-unknown-warning-option", "-Wno-bitwise-instead-of-logical"]

    def variants(self) -> list[list[str]]:
        levels = self.target.levels()
        if is_on("EMULATE_AVX512") and "avx2" in levels:
            emulation = ["-DVEC_BYTES=64", "-DEMULATE_AVX512", "-Wno-psabi", "-O1"]
            levels["avx2"] = emulation + SHARED["AVX2"]
        for level in levels.keys() - {os.getenv("OPEN3DLIKE_SIMD")}:
            if SANITIZE and os.getenv("OPEN3DLIKE_SIMD"):
                levels[level] += ["-g0", "-fno-sanitize=all"]
        return SHARED["variants"](levels)


class Library(Extension):
    """A shared library that is no Python module, and is named accordingly."""


class BuildBinaries(build_ext):
    @cached_property
    def cc(self) -> Compiler:
        return Compiler()

    def get_ext_filename(self, fullname: str) -> str:
        if isinstance(self.ext_map.get(fullname), Library):
            return os.path.join(*fullname.split(".")) + self.cc.target.suffix
        return super().get_ext_filename(fullname)

    def precompiled_intrinsics(self, flags: tuple[str, ...]) -> list[str]:
        """Flags that spare each kernel the parsing of immintrin.h, which is most of its time."""
        if "-mavx2" not in flags:
            return []
        key = hashlib.sha256(repr(flags).encode()).hexdigest()[:12]
        header = Path(self.build_temp, key, "intrinsics.h")
        compiled = header.with_suffix(".h.pch" if self.cc.is_clang else ".h.gch")
        header.parent.mkdir(parents=True, exist_ok=True)
        emulation = "#define SIMDE_ENABLE_NATIVE_ALIASES\n#include <simde/x86/avx512.h>\n"
        header.write_text(emulation if "-DEMULATE_AVX512" in flags else "#include <immintrin.h>\n")
        run([*self.cc.command, *flags, "-x", "c-header", str(header), "-o", str(compiled)])
        return ["-include-pch", str(compiled)] if self.cc.is_clang else ["-include", str(header)]

    def compile_all(self, jobs: list[Job]) -> dict[Job, Path]:
        """The object of each job, from an earlier build where that is safe."""
        root = Path(os.getenv("OPEN3DLIKE_OBJECTS") or "build/objects")
        headers = files("src", "*.h") + files("open3dlike/include", "*.h")
        kept = OBJECTS(root, self.cc.command, headers)
        objects = {job: found for job in jobs if (found := kept.find(*job))}
        missing = [job for job in jobs if job not in objects]
        print(f"compiling {len(missing)} of {len(jobs)} objects", flush=True)

        def compile_one(job: Job) -> Path:
            source, flags = job
            command = [*self.cc.command, *flags, *intrinsics[flags], "-c", source, "-MD", "-MF"]
            return kept.add(
                *job, lambda target, rule: run([*command, str(rule), "-o", str(target)])
            )

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            # A header takes as long to precompile as to parse twice.
            uses = Counter(flags for _, flags in missing)
            shared = [flags for flags in uses if uses[flags] > 2]
            intrinsics = defaultdict(
                list, zip(shared, pool.map(self.precompiled_intrinsics, shared), strict=True)
            )
            objects.update(zip(missing, pool.map(compile_one, missing), strict=True))
        kept.drop_unused()
        return objects

    def flag_sets(self, source: str) -> list[list[str]]:
        """One for each time that the file is compiled."""
        part = Path(source).parts[1]
        flags = [*self.cc.flags, f"-Isrc/{part}"]
        if part in ("python", "onnx"):
            flags += ["-Isrc/runtime"]
        if part == "python":
            for folder in *self.include_dirs, numpy.get_include():
                flags += ["-isystem", folder]
            if sysconfig.get_config_var("Py_GIL_DISABLED"):  # Windows' pyconfig.h does not say.
                flags += ["-DPy_GIL_DISABLED=1"]
        if not source.endswith(".simd.c"):
            return [flags]
        return [flags + each for each in self.cc.variants()]

    def link_flags(self, ext: Extension, output: Path) -> list[str]:
        system, is_library = self.cc.target.system, isinstance(ext, Library)
        flags = self.cc.target.link_flags(output.name)
        if system == "linux":
            # The interpreter supplies the extension's symbols, and the program the sanitizers'.
            return ["-shared", "-lm", "-lpthread", "-ldl"]
        if system == "darwin":
            return flags if is_library else [*flags, "-undefined", "dynamic_lookup"]
        if is_library:
            return [*flags, f"-Wl,--out-implib,{output.with_suffix('.lib')}"]
        version = sysconfig.get_python_version().replace(".", "")
        threading = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
        return [*flags, f"-L{Path(sys.base_prefix, 'libs')}", f"-lpython{version}{threading}"]

    def run(self) -> None:
        jobs = {
            (source, tuple(flags))
            for ext in self.extensions
            for source in ext.sources
            for flags in self.flag_sets(source)
        }
        Path(self.build_temp).mkdir(parents=True, exist_ok=True)
        objects = sorted(self.compile_all(sorted(jobs)).items())
        for ext in self.extensions:
            self.link(ext, [target for (source, _), target in objects if source in ext.sources])

    def link(self, ext: Extension, objects: list[Path]) -> None:
        output = Path(self.get_ext_fullpath(ext.name))
        linked = Path(self.build_temp, output.name)
        inputs = [each.as_posix() for each in objects]
        if sys.platform == "win32":  # They are too many for one command there.
            listing = linked.with_suffix(".objects")
            listing.write_text("".join(f'"{each}"\n' for each in inputs), "utf-8")
            inputs = [f"@{listing}"]
        flags = [*flags_in("LDFLAGS"), *self.link_flags(ext, linked), *SANITIZE]
        run([*self.cc.command, *inputs, *flags, "-o", str(linked)])
        output.parent.mkdir(parents=True, exist_ok=True)
        output.unlink(missing_ok=True)  # To write into it would crash a process that has it loaded.
        shutil.copy(linked, output)
        if self.cc.target.system == "win32" and ext.name.endswith("_runtime"):
            shutil.copy(linked.with_suffix(".lib"), output.with_name("open3dlike_runtime.lib"))


setup(
    ext_modules=[
        Extension(
            "open3dlike._open3dlike", files("src/python", "*.c") + files("src/xla", "*.c") + RUNTIME
        ),
        Library("open3dlike.libopen3dlike_runtime", RUNTIME),
        Library("open3dlike.libopen3dlike_onnx", files("src/onnx", "*.c") + RUNTIME),
        Library("open3dlike.libopen3dlike_ops", files("src/ops", "*.c")),
    ],
    cmdclass={"build_ext": BuildBinaries},
)
