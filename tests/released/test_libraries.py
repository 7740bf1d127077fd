"""Op libraries and C programs of version 0.1.0: as compiled then, and compiled again today.

include/ holds that version's headers, and libraries/ source written against them. Neither changes.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import QEMU, compile_c

import open3dlike
from open3dlike import ops

HERE = Path(__file__).parent
SOURCES = HERE / "libraries"
FROZEN = HERE / "include"
F32 = 0x12002


@pytest.fixture(scope="module", params=["frozen", "current"])
def headers(request):
    return FROZEN if request.param == "frozen" else None


def load(built, name, headers):
    path = built / f"released_{name}{headers is FROZEN:d}.so"
    if not path.exists():
        compile_c(path, "-shared", "-fPIC", SOURCES / f"{name}.c", include=headers)
    return open3dlike.load_library(path)


def test_every_service(built, headers):
    assert load(built, "scale", headers).scale(np.ones(200_000), by=3).sum() == 600_000
    library = load(built, "services", headers)
    assert library.keep([1, -2, 3]).tolist() == [1, 3]
    assert library.keep([1, -2, 3], "minus").tolist() == [-2]
    with pytest.raises(open3dlike.OpError, match="keep: x has none"):
        library.keep([0])
    assert library.recall(library.remember([1, 2, 4])) == 7


def test_version_1_never_receives_bfloat16(built, headers):
    torch = pytest.importorskip("torch")
    x = torch.ones(2, dtype=torch.bfloat16)
    assert load(built, "services", headers).dtypes_seen(x, x) == (F32, F32)


def check_clip(library):
    for dtype in np.float32, np.float64:
        x = np.linspace(-3, 3, 37, dtype=dtype)
        np.testing.assert_array_equal(library.clip(x, 2), x.clip(-2, 2), strict=True)


@pytest.mark.skipif(sys.platform == "win32", reason="0.1.0 compiled nothing on Windows")
def test_vector_code_compiled_then(built, tmp_path):
    from open3dlike._build import flags

    objects = []
    for number, variant in enumerate(flags.variants(flags.LEVELS)):
        source = SOURCES / "clip_values.simd.c"
        objects.append(compile_frozen(tmp_path / f"{number}.o", "-c", *variant, source))
    sources = SOURCES / "clip.c", FROZEN / "open3dlike/simd/packing.c"
    path = compile_frozen(built / "released_clip.so", "-shared", *sources, *objects)
    check_clip(open3dlike.load_library(path))


def compile_frozen(output, *arguments):
    return compile_c(output, "-fPIC", *arguments, include=FROZEN)


def test_vector_code_compiled_today(tmp_path, monkeypatch):
    monkeypatch.setenv("OPEN3DLIKE_CACHE", str(tmp_path))
    names = "clip.c", "clip_values.simd.c", "documented_names.simd.c"
    check_clip(open3dlike.build_library(*(SOURCES / name for name in names), flags=["-Werror"]))


@pytest.mark.skipif(sys.platform == "win32", reason="The program finds the runtime by its rpath.")
def test_a_c_program(tmp_path):
    folder = open3dlike.get_library_dir()
    link = f"-L{folder}", f"-Wl,-rpath,{folder}", "-lopen3dlike_runtime"
    program = compile_frozen(tmp_path / "caller", SOURCES / "call_from_c.c", *link)
    assert subprocess.check_output([*QEMU, program, ops.__file__], text=True) == "0 1\n1 0\n2 1\n"
