"""LAS and LAZ files stream into a Dask data frame."""

import numpy as np
import pytest
from support import assert_same
from support.clouds import rich_cloud, survey_points

import open3dlike
from open3dlike import Cloud, ops

pytest.importorskip("laspy"), pytest.importorskip("lazrs"), pytest.importorskip("pyproj")
dask = pytest.importorskip("dask")
tiled = pytest.importorskip("open3dlike.dask")


@pytest.fixture
def whole(tmp_path):
    """What the files in the folder hold together."""
    cloud = rich_cloud(900)
    cloud.metadata["crs"] = "EPSG:32633"
    for name, rows in ("a.laz", slice(500)), ("b.laz", slice(0)), ("c.LAS", slice(500, None)):
        open3dlike.write(tmp_path / name, cloud[rows])
    return cloud


def test_files_and_their_parts_follow_one_another(tmp_path, whole):
    frame = tiled.read(tmp_path, chunk_size=300)
    assert frame.divisions == (0, 300, 500, 800, 899) and list(frame.columns[:3]) == list("xyz")
    got = frame.compute()
    assert got.index.tolist() == list(range(900)) and (got.dtypes == frame.dtypes).all()
    np.testing.assert_allclose(got[list("xyz")], whole.points, rtol=0, atol=1e-9)
    assert_same(got["green"].to_numpy(), whole["color"][:, 1] * np.uint16(257))
    assert_same(frame["label"].compute().to_numpy(), whole["label"])
    assert len(tiled.read(str(tmp_path / "*.laz"))) == 500
    assert len(tiled.read([tmp_path / "b.laz"]).compute()) == 0


def test_a_part_that_begins_within_a_compressed_chunk(tmp_path):
    open3dlike.write(tmp_path / "a.laz", survey_points(60_000))
    got = tiled.read(tmp_path / "a.laz", chunk_size=27_000, columns=[]).compute()
    assert_same(got.to_numpy(), open3dlike.read(tmp_path / "a.laz").points)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_it_feeds_tiles_and_clusters_on_a_cluster(tmp_path, whole):
    distributed = pytest.importorskip("distributed")
    frame = tiled.read(tmp_path, chunk_size=300)
    dense = tiled.map_tiles(lambda rows: ops.radius_inliers(rows[:, :3], 20.01, 4), frame, 90, 21)
    clusters = tiled.dbscan(frame, 20.01, 4, tile_size=50)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster),
    ):
        got = dask.compute(dense, *clusters)
    assert_same(got, [ops.radius_inliers(whole, 20.01, 4), *ops.dbscan(whole, 20.01, 4)])


def test_files_that_do_not_belong_together(tmp_path, whole):
    other = Cloud(survey_points(9), label=np.zeros(9, "i4"))
    open3dlike.write(tmp_path / "d.laz", other)
    with pytest.raises(ValueError, match=r"d\.laz: it differs .*'blue'"):
        tiled.read(tmp_path)
    assert tiled.read(tmp_path, columns=["label"]).compute().shape == (909, 4)
    other.metadata["crs"] = "EPSG:32634"
    open3dlike.write(tmp_path / "d.laz", other)
    with pytest.raises(ValueError, match=r"d\.laz: it has another coordinate system"):
        tiled.read(tmp_path, columns=[])


def test_bad_files_are_refused_at_once(tmp_path, whole):
    (tmp_path / "a.laz").write_bytes((tmp_path / "a.laz").read_bytes()[:-900])
    with pytest.raises(ValueError, match=r"a\.laz: it is cut short"):
        tiled.read(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"x\*"):
        tiled.read(tmp_path / "x*")
    with pytest.raises(ValueError, match="did you mean 'label'"):
        tiled.read(tmp_path / "c.LAS", columns=["lable"])
    (tmp_path / "a.csv").write_text("1,2,3")
    with pytest.raises(ValueError, match="only LAS and LAZ"):
        tiled.read(tmp_path / "a.csv")
