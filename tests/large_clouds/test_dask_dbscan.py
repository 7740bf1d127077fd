"""The clusters of a tiled cloud are those of the whole."""

import numpy as np
import pytest
from support import assert_same, make_cloud

from open3dlike import OpError, ops

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
dbscan = pytest.importorskip("open3dlike.dask").dbscan


def compute(result):
    return da.compute(*result, scheduler="synchronous")


@pytest.fixture(autouse=True)
def several_partitions(monkeypatch):
    monkeypatch.setattr("open3dlike.dask._tiles._BLOCK_ROWS", 700)


@pytest.mark.parametrize(
    ("kind", "dtype", "radius", "min_points", "tile_size"),
    [
        ("uniform", np.float32, 0.8, 1, 1.6),
        ("uniform", np.float64, 1.0, 5, 2),
        ("uniform", np.float64, 1.5, 17, (3, 4, 5)),
        ("lattice", np.int16, 1, 8, 2),
        ("far", np.float64, 0.9, 4, 3.3),
        ("clusters", ">f4", 0.5, 6, None),
        ("duplicates", np.float32, 0, 9, None),
        ("uniform", np.float32, 0.01, 2, None),
    ],
)
def test_labels_and_sizes(kind, dtype, radius, min_points, tile_size):
    cloud = make_cloud(np.random.default_rng(0), kind, 3000, dtype)
    points = da.from_array(cloud, ((900, 0, 100, 2000), 2))
    result = dbscan(points, radius, min_points, tile_size=tile_size)
    assert_same(compute(result), ops.dbscan(cloud, radius, min_points))


@pytest.mark.parametrize("columns", [1, 2, 3, 5])
def test_distances_that_round_to_either_side_of_the_radius(columns):
    side = round(3000 ** (1 / columns))
    cloud = np.float32(0.1) * np.random.default_rng(0).integers(0, side, (2000, columns)).astype(
        "f4"
    )
    wanted = ops.dbscan(cloud, 0.1, 3)
    assert len(wanted.sizes) > 5
    assert_same(compute(dbscan(da.from_array(cloud, (700, -1)), 0.1, 3, tile_size=0.3)), wanted)


def test_a_spiral_through_many_tiles_is_one_cluster_and_a_far_copy_another():
    turn = np.random.default_rng(0).permutation(np.linspace(1, 900, 1500) ** 0.5)
    spiral = np.column_stack([turn * np.cos(turn), turn * np.sin(turn)])
    points = da.from_array(np.vstack([spiral, spiral + 500]), (700, 2))
    labels, sizes = compute(dbscan(points, 0.5, tile_size=1))
    assert labels.tolist() == [0] * 1500 + [1] * 1500 and sizes.tolist() == [1500, 1500]


def test_a_data_frame_with_attributes_and_gaps():
    cloud = make_cloud(np.random.default_rng(0), "uniform", 1500, np.float64)
    cloud[::7, 2] = np.nan
    frame = pd.DataFrame(cloud, columns=list("xyz")).assign(name="a", t=2**60 + 1)
    frame = dd.from_pandas(frame, npartitions=3)
    labels = dbscan(frame, 1.0, 4, tile_size=4, nan_policy="omit").labels
    got = frame.assign(label=labels)["label"].compute(scheduler="synchronous")
    assert_same(got.to_numpy(), ops.dbscan(cloud, 1.0, 4, nan_policy="omit").labels)
    with pytest.raises(OpError, match="dbscan: points must be finite"):
        compute(dbscan(frame, 1.0))


def test_no_points():
    assert [each.shape for each in compute(dbscan(da.zeros((0, 3)), 1))] == [(0,), (0,)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": -1}, "radius must be"),
        ({"radius": np.inf}, "radius must be"),
        ({"radius": 1, "min_points": 0}, "min_points must be"),
        ({"radius": 1, "tile_size": 1.9}, "at least twice the radius"),
        ({"radius": 1, "nan_policy": "skip"}, "nan_policy must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(OpError, match=f"dbscan: .*{message}"):
        dbscan(da.ones((8, 3)), **options)
