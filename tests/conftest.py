import ctypes
import doctest
import itertools
import re
import shutil

import numpy as np
import pytest
from support import ROOT, TESTS, compile_library

import open3dlike


class AnyDefaultInteger(doctest.OutputChecker):
    """NumPy prints no dtype for its default integer, which in 1.26 on Windows is int32."""

    def check_output(self, want, got, optionflags):
        want, got = (re.sub(r",\s+dtype=int(32|64)|\s", "", each) for each in (want, got))
        return super().check_output(want, got, optionflags)


if np.dtype(int) == np.int32:
    doctest.OutputChecker = AnyDefaultInteger


def pytest_report_header():
    return f"open3dlike: {open3dlike.get_library_dir()}, SIMD level {open3dlike.simd_level()}"


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return tmp_path_factory.mktemp("built")


@pytest.fixture(scope="session")
def every_type_path(built):
    return compile_library(built / "every_type.so", ROOT / "examples/every_type.c")


@pytest.fixture(scope="session")
def every_type(every_type_path):
    return open3dlike.load_library(every_type_path)


@pytest.fixture(scope="session")
def probes_path(built):
    return compile_library(built / "probes.so", TESTS / "native/probes.c")


@pytest.fixture(scope="session")
def probes(probes_path):
    return open3dlike.load_library(probes_path)


@pytest.fixture(scope="session")
def released_library(built):
    """As its author compiled it against 0.2.0."""
    source = TESTS / "released/library_0_2.c"
    return open3dlike.load_library(compile_library(built / "released.so", source))


@pytest.fixture(scope="session")
def declare(built):
    """Loads a library of (signature, contract, doc) whose ops return their first arguments."""
    template = compile_library(built / "declared.so", TESTS / "native/declared.c")
    numbers, texts = itertools.count(), []

    def load(*declarations, echoed=0, abi_version=None, names=()):
        path = shutil.copy(template, built / f"declared{next(numbers)}.so")
        library = ctypes.CDLL(str(path))
        for declaration in declarations:
            parts = (declaration,) if isinstance(declaration, str) else declaration
            texts.append([part.encode() if part else None for part in (*parts, None, None)[:3]])
            library.declare(*texts[-1])
        if names:  # What O3L_NAMES and O3L_CHOICES would give the last op.
            texts.append([each and each.encode() for each in (*names, None, None)[:3]])
            library.name(*texts[-1])
        ctypes.c_int32.in_dll(library, "echoed").value = echoed
        if abi_version is not None:
            ctypes.c_int32.in_dll(library, "abi_version").value = abi_version
        return open3dlike.load_library(path)

    return load


@pytest.fixture
def threads():
    """set_num_threads, undone after the test."""
    before = open3dlike.get_num_threads()
    yield open3dlike.set_num_threads
    open3dlike.set_num_threads(before)
