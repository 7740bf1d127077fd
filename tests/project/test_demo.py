import numpy as np
import pytest
from support import run_python

import open3dlike
from open3dlike.cli import main


def test_the_demo_without_a_file():
    code = "import runpy; runpy.run_module('open3dlike', run_name='__main__')"
    output = run_python(code, "demo", OPEN3DLIKE_NUM_THREADS="2").stdout
    assert f"SIMD level: {open3dlike.simd_level()}, threads: 2" in output
    assert output.count(" ms ") == 6


def test_the_demo_reports_what_it_found(tmp_path, capsys):
    line = np.arange(100)[:, None] * [1.0, 0, 0, 7]
    np.save(tmp_path / "line.npy", np.asfortranarray([*line, [np.nan] * 4], ">f4"))
    assert main(["demo", str(tmp_path / "line.npy")]) == 0
    output = capsys.readouterr().out
    assert "Left out 1 points" in output and "100 points" in output
    assert "the 16 nearest of a typical point lie within 8" in output
    assert "13 points, one for each cell of 8" in output
    assert "4 voxels of 32, the fullest with 32 points" in output


def test_the_plot(tmp_path, capsys):
    image = pytest.importorskip("matplotlib.image")
    np.save(tmp_path / "cloud.npy", np.random.default_rng(0).random((3000, 3)))
    command = ["demo", str(tmp_path / "cloud.npy"), "--plot"]
    assert main([*command, str(tmp_path / "stages.png")]) == 0
    is_coloured = np.ptp(image.imread(tmp_path / "stages.png")[..., :3], axis=2) > 0.2
    for half in np.array_split(is_coloured, 2):
        assert all(panel.mean() > 0.002 for panel in np.array_split(half, 3, axis=1))
    assert main([*command, str(tmp_path / "missing" / "stages.png")]) == 1
    assert "No such file" in capsys.readouterr().err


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
