"""map_tiles gives what the function gives on the whole cloud."""

import os
import signal
from collections import namedtuple
from functools import partial

import numpy as np
import pytest
from support import ROOT, assert_same, make_cloud

from open3dlike import OpError, ops

da = pytest.importorskip("dask.array")
map_tiles = pytest.importorskip("open3dlike.dask").map_tiles
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
address = pytest.importorskip("open3dlike.dask._shuffle")._address
FAN_OUTS = []
Local = namedtuple("Local", "counts fingerprint")


def local_shape(rows, radius=2):
    """For each point, its neighbours' count, and the last column of the first and the last."""
    index, splits, _ = ops.fixed_radius_search(rows[:, :3], rows[:, :3], radius)
    ends = [each.reduceat(index, splits[:-1]) for each in (np.minimum, np.maximum)]
    return Local(np.diff(splits), rows[np.stack(ends, axis=1), -1])


def labelled_cloud(kind, count, dtype):
    rng = np.random.default_rng(0)
    return np.column_stack([make_cloud(rng, kind, count, dtype), rng.random(count).astype(dtype)])


def address_and_count(parcels, width, count, partition_info=None):
    addressed = address(parcels, width, count, partition_info)
    FAN_OUTS.append(addressed["via"].nunique())
    return addressed


def compute(arrays):
    return da.compute(*arrays, scheduler="synchronous")


@pytest.mark.parametrize(
    ("kind", "dtype", "tile_size", "chunks"),
    [
        ("lattice", np.float32, 4, (700, 2)),
        ("lattice", np.int16, (2, 3, 5), ((1000, 0, 2000), 4)),
        ("far", np.float64, 3.3, 1100),
        ("clusters", ">f4", (5,), -1),
        ("duplicates", np.float32, 1000, 900),
    ],
)
def test_the_result_is_that_of_the_whole_cloud(kind, dtype, tile_size, chunks, monkeypatch):
    monkeypatch.setattr("open3dlike.dask._tiles._BLOCK_ROWS", 450)
    cloud = labelled_cloud(kind, 3000, dtype)
    points = da.from_array(cloud, chunks)
    result = map_tiles(local_shape, points, tile_size, halo=2)
    assert type(result) is Local
    assert [n for n in result.counts.chunks[0] if n] == [n for n in points.chunks[0] if n]
    assert_same(compute(result), local_shape(cloud))


def test_it_is_lazy_and_func_sees_only_a_tile_with_its_halo():
    def width(rows):
        return np.full(len(rows), np.ptp(rows[:, 0]))

    def fail(block):
        raise RuntimeError("computed")

    line = da.arange(100.0, chunks=30)[:, None]
    widths = map_tiles(width, line, 10, 1).compute(scheduler="synchronous")
    assert_same(widths, np.repeat([11.0, *[12] * 8, 10], 10))
    lazy = map_tiles(fail, line.map_blocks(fail, meta=np.empty((0, 1))), 10, 1, meta=np.empty(0))
    with pytest.raises(RuntimeError, match="computed"):
        compute([lazy])


def test_the_example_in_the_docs():
    page, names = (ROOT / "docs/large-clouds.md").read_text("utf-8"), {}
    exec(page.split("```python")[1].split("print(")[0], names)
    assert np.nanmedian(names["result"][:, 2].compute()) > 0.99


def test_no_points():
    result = map_tiles(local_shape, da.zeros((0, 3)), 4, 2)
    assert [each.shape for each in compute(result)] == [(0,), (0, 2)]


def test_a_partition_sends_to_few_others_however_many_there_are(monkeypatch):
    monkeypatch.setattr("open3dlike.dask._tiles._BLOCK_ROWS", 100)
    monkeypatch.setattr("open3dlike.dask._shuffle._MAX_FAN_OUT", 3)
    monkeypatch.setattr("open3dlike.dask._shuffle._address", address_and_count)
    cloud = labelled_cloud("uniform", 1100, np.float32)
    result = map_tiles(local_shape, da.from_array(cloud, (100, 4)), 2, halo=2)
    assert_same(compute(result), local_shape(cloud))
    assert max(FAN_OUTS) == 3


def test_small_chunks_cost_no_shuffle():
    cloud = labelled_cloud("uniform", 2000, np.float32)
    result = map_tiles(local_shape, da.from_array(cloud, (10, 4)), 5, halo=2)
    assert len(result.counts.dask) < 3 * 200
    assert_same(compute(result), local_shape(cloud))


def test_unknown_chunk_sizes():
    cloud = labelled_cloud("uniform", 900, np.float32)
    cloud[300:600, -1] = 0
    points = da.from_array(cloud, (300, 2))
    result = map_tiles(local_shape, points[points[:, -1] > 0.5], 4, halo=2)
    assert_same(compute(result), local_shape(cloud[cloud[:, -1] > 0.5]))


@pytest.mark.parametrize("dtype", ["float64", "Float64", "float64[pyarrow]", "Int32"])
def test_a_data_frame_gets_its_results_as_columns(dtype):
    cloud = np.round(labelled_cloud("uniform", 600, np.float64))
    frame = pd.DataFrame(cloud, columns=list("xyzw"), index=np.arange(600) * 2).astype(dtype)
    frame.iloc[7, 2] = None
    frame = dd.from_pandas(frame, npartitions=2)
    counts = map_tiles(local_shape, frame, 4, halo=2, nan_policy="omit").counts
    got = frame.assign(counts=counts).compute(scheduler="synchronous")["counts"].to_numpy()
    assert_same(got, np.insert(local_shape(np.delete(cloud, 7, 0)).counts, 7, 0))


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", "int64[pyarrow]"])
@pytest.mark.parametrize("beside", ["float32", "float64", "uint64"])
def test_integers_beside_other_columns_are_exact_or_an_error(dtype, beside):
    def last_column(stamps):
        frame = pd.DataFrame({"x": np.ones(2, beside), "t": pd.array(stamps, dtype)})
        result = map_tiles(lambda rows: rows[:, 1], dd.from_pandas(frame, npartitions=2), [4], 0)
        return [int(each) for each in result.compute(scheduler="synchronous")]

    assert last_column([2**53 - 1, 2**60]) == [2**53 - 1, 2**60]
    if dtype == beside:
        assert last_column([2**60, 2**60 + 1]) == [2**60, 2**60 + 1]
    else:
        with pytest.raises(OpError, match="rounds the integers of column 't'"):
            last_column([2**60, 2**60 + 1])


def test_a_data_frame_with_text_is_refused():
    with pytest.raises(OpError, match="in column 'name'"):
        map_tiles(local_shape, dd.from_pandas(pd.DataFrame({"x": [1], "name": ["a"]})), 4, 2)


@pytest.mark.parametrize(("fill_value", "filled"), [(None, (0, np.nan)), ((-1, 9), (-1, 9))])
def test_rows_that_are_not_finite_are_omitted(fill_value, filled, monkeypatch):
    monkeypatch.setattr("open3dlike.dask._tiles._BLOCK_ROWS", 200)
    cloud = labelled_cloud("uniform", 600, np.float32)
    cloud[:200, 0], cloud[300, 2], cloud[599, 1] = np.nan, np.nan, np.inf
    finite = np.isfinite(cloud).all(axis=1)
    points = da.from_array(cloud, (200, 4))
    result = map_tiles(local_shape, points, 4, 2, nan_policy="omit", fill_value=fill_value)
    for got, wanted, fill in zip(compute(result), local_shape(cloud[finite]), filled, strict=True):
        assert_same(got[finite], wanted)
        assert_same(got[~finite], np.full_like(got[~finite], fill))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nan_policy": "skip"}, "nan_policy must be"),
        ({"nan_policy": "omit", "fill_value": np.nan}, "fill_value nan does not fit"),
        ({"nan_policy": "omit", "fill_value": (1, 2, 3)}, "fill_value must be one number or 2"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(OpError, match=message):
        map_tiles(local_shape, POINTS, 4, 2, **options)


POINTS = da.ones((8, 3), chunks=4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((local_shape, POINTS[0], 4, 2), "points has invalid shape"),
        ((local_shape, POINTS[:, POINTS[0] > 0], 4, 2), "points has invalid shape"),
        ((lambda rows: (np.ma.masked_equal(rows, 1),), POINTS, 4, 2), "func returned masked"),
        ((lambda rows: (list(np.ma.masked_equal(rows, 1)),), POINTS, 4, 2), "func returned masked"),
        ((local_shape, POINTS * 1j, 4, 2), "points must be real numbers"),
        ((local_shape, POINTS * np.nan, 4, 2), "points must be finite unless nan_policy == 'omit'"),
        ((local_shape, da.ma.masked_equal(POINTS, 1), 4, 2), "masked entries"),
        ((local_shape, POINTS, 0, 0), "tile_size must be finite and > 0"),
        ((local_shape, POINTS, [1] * 4, 0), "tile_size has invalid shape"),
        ((local_shape, POINTS, 4, 5), "halo must be in"),
        ((local_shape, POINTS, 4, np.nan), "halo must be in"),
        ((lambda rows: ops.dbscan(rows, 1), POINTS, 4, 2), "use open3dlike.dask.dbscan"),
        ((lambda rows: pd.DataFrame(rows).assign(t=2**60 + 1), POINTS, 4, 2), "of column 't'"),
        ((len, POINTS, 4, 2), "func must return arrays"),
        ((lambda rows: (rows[:1],), POINTS, 4, 2), "func must return dtypes and shapes"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(OpError, match=message):
        compute(map_tiles(*arguments))


def die_once(flag, rows):
    try:
        flag.unlink()
    except FileNotFoundError:
        return local_shape(rows)
    return os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_cluster_survives_a_killed_worker(tmp_path, monkeypatch):
    monkeypatch.setattr("open3dlike.dask._tiles._BLOCK_ROWS", 4000)
    monkeypatch.setattr("open3dlike.dask._shuffle._MAX_FAN_OUT", 3)
    distributed = pytest.importorskip("distributed")
    cloud, flag = labelled_cloud("far", 20_000, np.float64), tmp_path / "kill"
    wanted = local_shape(cloud)
    flag.touch()
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster),
    ):
        points = da.from_array(cloud, (4000, 4))
        result = map_tiles(partial(die_once, flag), points, 8, 2, meta=wanted)
        assert_same(da.compute(*result), wanted)
    assert not flag.exists()
