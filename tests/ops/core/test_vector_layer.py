"""Each back end of <open3dlike/vector.h> that this machine can run, against plain C."""

import subprocess

import pytest
from support import QEMU, TESTS, compile_c

import open3dlike
from open3dlike._build.flags import CODE, LEVELS

RUNNABLE = list(LEVELS)[: list(LEVELS).index(open3dlike.simd_level()) + 1]
BACK_ENDS = {level: LEVELS[level] for level in RUNNABLE}
BACK_ENDS["portable"] = [*LEVELS["baseline"], "-DO3L_PORTABLE_VECTORS"]


@pytest.mark.parametrize("real_bytes", [4, 8])
@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_every_function(tmp_path, back_end, real_bytes):
    flags = *CODE, *BACK_ENDS[back_end], f"-DREAL_BYTES={real_bytes}"
    probe = compile_c(tmp_path / "probe.exe", *flags, TESTS / "native/vector_probe.c", "-lm")
    done = subprocess.run([*QEMU, probe], capture_output=True, text=True, check=False)
    assert (done.stdout[:500], done.returncode) == ("", 0)
