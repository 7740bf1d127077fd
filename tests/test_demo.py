import numpy as np
import pytest
from support import run_python

import open3dlike
from open3dlike.cli import main


def test_the_demo_without_a_file():
    code = "import runpy; runpy.run_module('open3dlike', run_name='__main__')"
    output = run_python(code, "demo", OPEN3DLIKE_NUM_THREADS="2").stdout
    assert f"SIMD level: {open3dlike.simd_level()}, threads: 2" in output
    assert output.count(" ms ") == 4


def test_the_demo_reports_what_it_found(tmp_path, capsys):
    line = np.arange(100)[:, None] * [1.0, 0, 0, 7]
    np.save(tmp_path / "line.npy", np.asfortranarray([*line, [np.nan] * 4], ">f4"))
    assert main(["demo", str(tmp_path / "line.npy")]) == 0
    output = capsys.readouterr().out
    assert "Left out 1 points" in output and "100 points" in output
    assert "the 16 nearest of a typical point lie within 8" in output


@pytest.mark.parametrize("cloud", [np.ones((1, 3), "f2"), np.ones((50, 3), "i2"), np.eye(3) * 1e6])
def test_the_demo_on_degenerate_clouds(tmp_path, cloud):
    np.save(tmp_path / "cloud.npy", cloud)
    assert main(["demo", str(tmp_path / "cloud.npy")]) == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "not a .npy array"),
        (b"1,2,3\n4,5,6\n", "not a .npy array"),
        (np.array([[None] * 3]), "not a .npy array"),
        (np.ones((5, 2)), "shape (5, 2)"),
        (np.ones((5, 3), complex), "got complex128"),
        (np.ones((0, 3)), "has no points"),
    ],
)
def test_the_demo_on_bad_files(tmp_path, capsys, content, message):
    path = tmp_path / "bad.npy"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        np.save(path, content)
    assert main(["demo", str(path)]) == 1
    assert message in capsys.readouterr().err
