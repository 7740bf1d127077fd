import io
import re

import numpy as np
import pytest
from support import run_python
from support.scan_reference import MAP, hills

import open3dlike
from open3dlike.cli import main


def yard():
    """A sloping floor of 6,400 points, and above it blocks of 1,000 and 500."""
    floor = np.indices((80, 80, 1)).reshape(3, -1).T * 0.1
    block = np.indices((10, 10, 10)).reshape(3, -1).T * 0.1
    points = np.vstack([floor, block + np.array([1, 1, 0.5]), block[:500] + np.array([5, 4, 0.5])])
    return points + 0.1 * points[:, :1] * [0, 0, 1]


@pytest.fixture
def demo(tmp_path, capsys):
    def run(*clouds, options=()):
        paths = [str(tmp_path / f"{number}.npy") for number in range(len(clouds))]
        for path, cloud in zip(paths, clouds, strict=True):
            np.save(path, cloud)
        assert main(["demo", *paths, *options]) == 0
        return capsys.readouterr().out

    return run


def test_the_demo_without_a_file():
    code = "import runpy; runpy.run_module('open3dlike', run_name='__main__')"
    output = run_python(code, "demo", OPEN3DLIKE_NUM_THREADS="2").stdout
    assert f"SIMD level: {open3dlike.simd_level()}, threads: 2" in output
    assert output.count(" ms ") == 6
    pose = re.search(r"moved (\S+) and turned (\S+) degrees", output)
    np.testing.assert_allclose([float(pose[1]), float(pose[2])], [0.7, 0.573], atol=0.02)


@pytest.mark.parametrize(
    ("cloud", "remark"),
    [
        (np.asfortranarray([*np.tile(yard(), 2), [np.nan] * 6], ">f4"), "1 points with NaN"),
        (np.vstack([yard(), np.zeros((30000, 3))]), "30,000 points that repeat"),
        (np.vstack([yard() + MAP, np.full((30000, 3), -9999)]), "1 stray points"),
        (np.repeat(yard(), 20, axis=0), "7,900 points of float64"),
        (
            np.vstack([yard(), np.full((20, 3), 3e38) - np.eye(20, 3) * 1e37]),
            "4 points that lie far",
        ),
        ((yard() * 1000).round().astype("i2"), "Scale: 1.02e+03"),
    ],
)
def test_the_demo_finds_the_ground_and_the_objects(demo, cloud, remark):
    output = demo(cloud)
    assert remark in output and "6,400 points of ground" in output
    assert "2 objects, the largest of 1,000 points" in output


def test_a_second_scan_and_a_scale(demo):
    land = hills(np.random.default_rng(0), 20000)[0]
    output = demo(land, land - [0.1, 0, 0], options=["--scale", "0.5"])
    assert "one for each cell of 0.125" in output and re.search(r"moved 0\.(09|1)", output)
    assert "no pose was found" in demo(yard(), yard() + 99)


def test_the_plot(demo, tmp_path, capsys):
    image = pytest.importorskip("matplotlib.image")
    demo(yard(), options=["--plot", str(tmp_path / "scan.png")])
    is_colored = np.ptp(image.imread(tmp_path / "scan.png")[..., :3], axis=2) > 0.2
    assert all(panel.mean() > 0.002 for panel in np.array_split(is_colored, 2, axis=1))
    assert main(["demo", str(tmp_path / "0.npy"), "--plot", str(tmp_path / "no" / "a.png")]) == 1
    assert "No such file" in capsys.readouterr().err


@pytest.mark.parametrize(
    "cloud",
    [np.ones((1, 3), "f2"), np.ones((50, 3), "i2"), *(np.eye(3) * x for x in (1e6, 1e300, 1e-300))],
)
def test_the_demo_on_degenerate_clouds(demo, cloud):
    assert " 0 objects" in demo(cloud, cloud)


def with_header(text):
    file = io.BytesIO()
    np.save(file, np.ones((5, 3)))
    return file.getvalue()[:10] + text.encode().ljust(118) + bytes(120)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "not a .npy array"),
        (b"1,2,3\n4,5,6\n", "not a .npy array"),
        (with_header("{'descr': '<f8', 'fortran_order': False, 'shape': (5, 3"), "not a .npy"),
        (with_header("{[]: 1}"), "not a .npy"),
        (with_header(str({"descr": "f8", "fortran_order": False, "shape": (10**30, 3)})), "not a"),
        (with_header(str({"descr": "f8", "fortran_order": False, "shape": (50, 3)})), "not a"),
        (np.array([[None] * 3]), "not a .npy array"),
        (np.ones((5, 2)), "shape (5, 2)"),
        (np.ones((3, 3000)), "save the transpose"),
        (np.ones((4, 30)), "save the transpose"),
        (np.ones((5, 3), complex), "got complex128"),
        (np.ones((0, 3)), "has no points"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_demo_on_bad_files(tmp_path, capsys, content, message):
    path = tmp_path / "bad.npy"
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif content is not None:
        np.save(path, content)
    assert main(["demo", str(path)]) == 1
    assert message in capsys.readouterr().err
