"""`Cloud`, and other packages' clouds where ours belongs."""

import pickle
import tracemalloc

import numpy as np
import pytest
from support import assert_same, run_python
from support.clouds import assert_same_cloud, rich_cloud

import open3dlike
from open3dlike import Cloud, Index, ops


@pytest.mark.parametrize(
    ("given", "dtype"), [("f4", "f4"), (">f4", "f4"), ("f8", "f8"), ("i2", "f8")]
)
def test_points_are_floats_in_c_order(given, dtype):
    array = np.arange(20).reshape(5, 4).astype(given)[::-1, :3]
    cloud = Cloud(array)
    assert cloud.points.flags.c_contiguous
    assert_same(cloud.points, array.astype(dtype))
    assert Cloud([]).points.shape == (0, 3)


def test_ops_take_it_without_a_copy():
    cloud = Cloud(np.random.default_rng(0).random((30_000, 3)))
    assert np.asarray(cloud) is cloud.points and np.array(cloud) is not cloud.points
    wanted = ops.radius_inliers(cloud, 0.02, 2)
    tracemalloc.start()
    got = ops.radius_inliers(cloud, 0.02, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cloud.points.nbytes / 2
    assert_same([got, wanted], [ops.radius_inliers(cloud.points, 0.02, 2)] * 2)


def test_index_and_align_take_it():
    cloud = Cloud(open3dlike.simulate_sweep()[::20])
    assert_same(Index(cloud).knn(cloud[:9], 2), Index(cloud.points).knn(cloud.points[:9], 2))
    found = open3dlike.align(cloud, cloud, 1.0, initial=np.eye(4))
    np.testing.assert_allclose(found.transform, np.eye(4), atol=1e-4)


@pytest.mark.parametrize("rows", [slice(5, 50, 7), [3, 3, -1], np.arange(300) % 3 == 0, []])
def test_a_selection_has_those_rows_of_everything(rows):
    cloud = rich_cloud()
    cloud.metadata = {"crs": "EPSG:32633", "width": 30, "height": 10}
    wanted = Cloud(cloud.points[rows], **{k: v[rows] for k, v in cloud.attributes.items()})
    assert_same_cloud(cloud[rows], wanted)
    assert cloud[rows].metadata == {"crs": "EPSG:32633"}


def test_attributes_are_set_and_deleted():
    points = np.zeros((2, 3))
    cloud = Cloud(points, a=[1, 2])
    cloud["b"], cloud["z"] = 7.0, cloud["a"]
    del cloud["a"]
    assert_same_cloud(cloud, Cloud([[0, 0, 1], [0, 0, 2]], b=[7.0, 7.0]))
    assert "b" in cloud and "a" not in cloud and not points.any()


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda c: c["hieght"], KeyError, "did you mean 'height'"),
        (lambda c: c[0], TypeError, "index cloud.points"),
        (lambda c: c[:, :2], TypeError, "index cloud.points"),
        (lambda c: c[[0.5]], TypeError, "row numbers"),
        (lambda c: c[[True]], IndexError, "mask has 1 rows, for 300"),
        (lambda c: c.__setitem__("a", [1]), ValueError, "'a' has 1 rows, for 300"),
        (lambda c: c.__setitem__("a", [None] * 300), ValueError, "numbers or text"),
        (lambda c: setattr(c, "points", c.points[1:]), ValueError, "keep its 300 rows"),
        (lambda c: setattr(c, "height", c["z"]), AttributeError, "height"),
        (lambda c: Cloud(c.points[:, :2]), ValueError, "invalid shape"),
        (lambda c: Cloud(c.points, x=c["z"]), ValueError, "but x, y or z"),
        (lambda c: Cloud(np.ma.masked_greater(c.points, 500)), ValueError, "masked"),
    ],
)
def test_mistakes_are_named(action, error, message):
    with pytest.raises(error, match=message):
        action(rich_cloud())


def test_it_pickles_with_a_version():
    cloud = rich_cloud()
    cloud.metadata["crs"] = "EPSG:32633"
    data = pickle.dumps(cloud)
    assert b"_io" not in data and pickle.loads(data).metadata == cloud.metadata
    assert_same_cloud(pickle.loads(data), cloud)
    with pytest.raises(ValueError, match="upgrade open3dlike"):
        cloud.__setstate__((2,))


def test_how_it_prints():
    cloud = Cloud([[1, 2, 3], [np.nan] * 3, [4, 5, 6]], color=np.zeros((3, 3), "u1"))
    assert repr(cloud).split("\n  ") == [
        *["Cloud of 3 points, float64", "x: 1 to 4", "y: 2 to 5", "z: 3 to 6", "color: uint8 (3,)"]
    ]
    assert repr(Cloud([])) == "Cloud of 0 points, float64"
    cloud = rich_cloud()
    cloud["<script>"] = "<b>"
    table = cloud._repr_html_()
    assert table.count("<tr>") == 13 and "<th>&lt;script&gt;</th>" in table and "<b>" not in table


@pytest.mark.parametrize(
    "call", [Index, Cloud, ops.height_above_ground, lambda x: open3dlike.align(x, x, 1)]
)
def test_a_laspy_object_is_refused_before_its_rows_are_touched(call, monkeypatch):
    laspy = pytest.importorskip("laspy")
    las = laspy.create()
    las.x = np.zeros(9)
    for kind in laspy.LasData, laspy.ScaleAwarePointRecord:
        monkeypatch.setattr(kind, "__len__", lambda _: pytest.fail("taken for a list of rows"))
    with pytest.raises(TypeError, match=r"laspy's LasData; pass las\.xyz, or .* open3dlike\.read"):
        call(las)
    with pytest.raises(TypeError, match=r"points\.x, points\.y"):
        call(las.points)


@pytest.mark.parametrize(
    ("module", "advice"),
    [("geometry", r"np\.asarray\(cloud\.points\)"), ("t.geometry", r"positions\.numpy")],
)
def test_an_open3d_cloud_is_refused_with_advice(module, advice):
    cloud = type("PointCloud", (), {"__module__": f"open3d.cpu.pybind.{module}"})()
    with pytest.raises(TypeError, match=f"points .*{advice}"):
        ops.dbscan(cloud, 1)


def test_nothing_is_imported_until_a_format_needs_it(tmp_path):
    code = """
        import sys, open3dlike
        print("open3dlike._io" in sys.modules)
        sys.modules.update(laspy=None, trimesh=None, pypcd4=None, pyproj=None, lazrs=None)
        for suffix in "csv", "npz", "bin", "laz", "pcd":
            try:
                open3dlike.write(f"{sys.argv[1]}.{suffix}", [[1, 2, 3]])
                print(len(open3dlike.read(f"{sys.argv[1]}.{suffix}")))
            except ModuleNotFoundError as error:
                print(str(error).endswith("pip install 'open3dlike[io]'"))
    """
    assert run_python(code, tmp_path / "a").stdout.split() == ["False", *"111", "True", "True"]
