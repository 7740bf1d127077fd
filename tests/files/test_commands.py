"""`open3dlike demo` and `open3dlike view`."""

import re
import webbrowser

import numpy as np
import pytest
from support import assert_same, run_python
from support.scan_reference import MAP
from support.stand_ins import needs

import open3dlike
from open3dlike import Cloud, read, write
from open3dlike.cli import main


def yard():
    """A sloping floor of 6,400 points, and above it blocks of 1,000 and 500."""
    floor = np.indices((80, 80, 1)).reshape(3, -1).T * 0.1
    block = np.indices((10, 10, 10)).reshape(3, -1).T * 0.1
    points = np.vstack([floor, block + np.array([1, 1, 0.5]), block[:500] + np.array([5, 4, 0.5])])
    return points + 0.1 * points[:, :1] * [0, 0, 1]


def forest():
    """Nine crowns that touch, 8 m apart, over sparse ground; and the tree of each point, or -1."""
    rng = np.random.default_rng(0)
    places = rng.uniform(0, 60, (9000, 2))
    cells = np.floor((places - 18) / 8)
    is_tree = ((cells >= 0) & (cells < 3)).all(axis=1) & (rng.random(9000) < 0.8)
    off_top = np.linalg.norm(places - 22 - 8 * cells, axis=1)
    z = 0.05 * places[:, 0] + is_tree * (20 - off_top - rng.uniform(0, 0.5, 9000) * off_top)
    return np.column_stack([places, z]), np.where(is_tree, cells @ [3, 1], -1)


@pytest.fixture
def demo(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*clouds, options=(), suffix="npz", status=0):
        paths = [f"{number}.{suffix}" for number in range(len(clouds))]
        for path, cloud in zip(paths, clouds, strict=True):
            write(path, cloud)
        assert main(["demo", *paths, *options]) == status
        return capsys.readouterr()[status]

    return run


def pose_in(output):
    return [*map(float, re.search(r"moved (\S+) m and turned (\S+) degrees", output).groups())]


def test_the_demo_without_a_file():
    code = "import runpy; runpy.run_module('open3dlike', run_name='__main__')"
    output = run_python(code, "demo", OPEN3DLIKE_NUM_THREADS="2").stdout
    assert f"SIMD level: {open3dlike.simd_level()}, threads: 2" in output
    assert output.count(" ms ") == 5
    np.testing.assert_allclose(pose_in(output), [0.7, 0.573], atol=0.02)


@pytest.mark.parametrize(
    ("cloud", "options"),
    [
        (np.vstack([yard(), [np.nan] * 3], dtype="f4"), []),
        (np.vstack([yard() + MAP, np.full((3000, 3), -9999)]), []),
        (np.tile(yard(), (3, 1)), []),
        (np.vstack([yard(), np.full((20, 3), -3e38) - np.eye(20, 3) * 1e37]), []),
        (yard() * 1000, ["--scale", "1000"]),
        (yard()[:, [0, 2, 1]] * [1, -1, 1], ["--up", "-y"]),
        (yard()[:, [2, 0, 1]], ["--up", "x"]),
    ],
)
def test_the_demo_saves_the_floor_and_the_objects_for_all_rows(demo, cloud, options):
    output = demo(Cloud(cloud, row=np.arange(len(cloud))), options=["-o", "out.npz", *options])
    assert "2 objects, the largest of 1,000 points" in output
    saved = read("out.npz")
    assert_same([saved.points, saved["row"]], [cloud, np.arange(len(cloud))])
    copies, strays = divmod(len(cloud), 7900)
    wanted = np.append(
        np.tile(np.repeat([-1, 0, 1], [6400, 1000, 500]), copies), np.full(strays, -1)
    )
    assert saved["object"].tolist() == wanted.tolist()
    assert saved["classification"][:7900].tolist() == [2] * 6400 + [1] * 1500
    top = 1400 if "--scale" in options else 1.4
    assert saved["height"][:7900].max() == pytest.approx(top, rel=0.01)


@needs("laspy", "lazrs", "pyproj")
@pytest.mark.parametrize(("crs", "unit"), [("EPSG:32633", 1), ("EPSG:2903", 1200 / 3937)])
def test_a_forest_has_its_trees_in_the_files_unit(demo, crs, unit):
    points, trees = forest()
    cloud = Cloud(points / unit + [6e5, 1e6, 0], classification=np.where(trees == 0, 5, 2))
    cloud.metadata["crs"] = crs
    assert " 9 objects" in demo(cloud, suffix="laz", options=["-o", "out.las"])
    saved = read("out.las")
    assert saved["height"].max() * unit == pytest.approx(20, abs=0.5)
    assert_same(saved["classification"], np.select([trees == 0, trees > 0], [5, 1], 2).astype("u1"))
    for tree in range(9):
        assert np.unique(saved["object"][trees == tree], return_counts=True)[
            1
        ].max() > 0.75 * np.sum(trees == tree)


def test_a_wall_is_no_ground(demo):
    """As a depth camera sees it, z is the distance, and things hang in front of the wall."""
    assert "give --up" in demo(yard() * [0.3, 0.3, -0.3] + [0, 0, 2], options=["-o", "out.csv"])
    saved = read("out.csv")
    assert np.isnan(saved["height"]).all() and (saved["classification"] == 1).all()


def test_the_demo_asks_what_it_cannot_know(demo):
    assert "--scale 1000 for millimetres" in demo(yard() * 1000, status=1)
    assert "give --up y, --up -y or --up z" in demo(forest()[0][:, [0, 2, 1]], status=1)
    assert "no points with finite" in demo(np.full((5, 3), np.nan), status=1)


def test_a_pose_is_reported_only_if_it_is_confirmed(demo):
    first, second = (open3dlike.simulate_sweep(distance=each)[::3] for each in (0, 1.5))
    np.testing.assert_allclose(pose_in(demo(first, second)), [1.5, 0], atol=0.05)
    plain = forest()[0] * [1, 1, 0] + np.random.default_rng(0).normal(0, 0.01, (9000, 3))
    assert "no pose was found" in demo(plain[:4500], plain[4500:])


def test_flat_scans(demo):
    side = np.linspace(0, 1, 200)[:, None]
    corners = np.array([[-2, -1, 0], [3, -1, 0], [2, 2, 0], [-2, 1, 0], [-2, -1, 0]])
    room = np.vstack([corners[i] * (1 - side) + corners[i + 1] * side for i in range(4)])
    output = demo(room, room - [0.06, 0.08, 0], suffix="csv")
    assert "no ground" in output
    np.testing.assert_allclose(pose_in(output), [0.1, 0], atol=0.01)


def test_the_plot(demo, tmp_path, capsys):
    image = pytest.importorskip("matplotlib.image")
    demo(yard(), options=["--plot", str(tmp_path / "scan.png")])
    is_colored = np.ptp(image.imread(tmp_path / "scan.png")[..., :3], axis=2) > 0.2
    assert all(panel.mean() > 0.002 for panel in np.array_split(is_colored, 2, axis=1))
    assert main(["demo", str(tmp_path / "0.npz"), "--plot", str(tmp_path / "no" / "a.png")]) == 1
    assert "No such file" in capsys.readouterr().err


@pytest.mark.parametrize(
    "cloud",
    [np.ones((1, 3), "f2"), np.ones((50, 3), "i2"), *(np.eye(3) * x for x in (1e6, 1e300, 1e-300))],
)
def test_the_demo_on_degenerate_clouds(demo, cloud):
    assert " 0 objects" in demo(cloud, cloud, options=["-o", "out.npz"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["demo", "none.csv"], "No such file"),
        (["demo", "a.csv", "--format", "ply"], "a.csv: it is not a .ply file"),
        (["demo", "a.csv", "-o", "a.e57"], "its suffix names no format"),
        (["demo", "a.csv", "-o", "./a.csv"], "would overwrite"),
        (["view", "a.csv", "-o", "a.csv"], "would overwrite"),
        (["view", "-o", "b.csv", "a.csv"], "must end in .html"),
        (["view", "a.csv", "--columns", "x,y"], "`columns` gives 2"),
    ],
)
def test_bad_files_and_outputs(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("1,2,3\n")
    assert main(words) == 1 and message in capsys.readouterr().err
    assert [each.read_text() for each in tmp_path.iterdir()] == ["1,2,3\n"]


@needs("plotly")
def test_the_view_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("a.csv", Cloud(np.eye(3), kind=["oak", "</script>", "ash"]))
    write("b&c.npy", np.eye(3))
    assert main(["view", "a.csv", "b&c.npy", "-o", "both.html"]) == 0
    assert '"name":"b&amp;c.npy"' in (tmp_path / "both.html").read_text("utf-8").replace(
        "\\u0026", "&"
    )
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert main(["view", "a.csv", "--color", "kind"]) == 0
    [page] = tmp_path.glob("*/view.html")
    text = page.read_text("utf-8")
    assert opened == [page.as_uri()] and '"name":"oak"' in text and '"</script>"' not in text
