"""PLY against plyfile, and PCD against pypcd4."""

import numpy as np
import pytest
from support import assert_same
from support.clouds import assert_same_cloud, rich_cloud

from open3dlike import Cloud, read, write

plyfile = pytest.importorskip("plyfile")
pypcd4 = pytest.importorskip("pypcd4")
pytest.importorskip("trimesh")
ENCODINGS = [{"text": True}, {"byte_order": "<"}, {"byte_order": ">"}]


def small_cloud(dtype):
    cloud = rich_cloud(50)
    del cloud["features"], cloud["height"]
    cloud["normals"] = np.round(cloud["normals"] * 64) / 64
    cloud.points = cloud.points.astype(dtype)
    cloud.points[7] = np.nan
    return cloud


def vertices_of(cloud):
    arrays = [cloud["label"], *cloud.points.T, *cloud["color"].T, *cloud["normals"].T]
    names = "label,x,y,z,red,green,blue,nx,ny,nz,scalar_Intensity"
    table = np.rec.fromarrays([*arrays, cloud["intensity"]], names=names)
    return plyfile.PlyElement.describe(table, "vertex")


def faces(*corners):
    table = np.empty(len(corners), [("vertex_indices", object)])
    table["vertex_indices"] = [np.arange(count, dtype="i4") for count in corners] + []
    return plyfile.PlyElement.describe(table, "face")


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_mesh_gives_its_vertices(tmp_path, encoding, dtype):
    cloud, path = small_cloud(dtype), tmp_path / "a.PLY"
    camera = plyfile.PlyElement.describe(np.zeros(1, [("focal", "f4")]), "camera")
    plyfile.PlyData([vertices_of(cloud), faces(3, 4), camera], comments=["hi"], **encoding).write(
        path
    )
    assert_same_cloud(read(path), cloud)
    assert read(path).metadata["comments"] == ["hi"]
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ValueError, match="cut short"):
        read(path)
    plyfile.PlyData([camera, vertices_of(cloud)], **encoding).write(path)
    assert_same_cloud(read(path), cloud)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_vertices_with_lists(tmp_path, encoding):
    table = np.zeros(2, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("pair", "i4", 2)])
    table["pair"] = [[1, 2], [3, 4]]
    plyfile.PlyData([plyfile.PlyElement.describe(table, "vertex")], **encoding).write(
        tmp_path / "a.ply"
    )
    assert_same(read(tmp_path / "a.ply")["pair"], table["pair"])


def test_plyfile_reads_ours(tmp_path):
    cloud = Cloud(rich_cloud(), count=np.arange(300), time=np.arange(300) + 2**40)
    cloud.metadata = {"comments": ["one\nelement two"], "crs": "A[\n" + "end_header é" * 99 + "]"}
    write(tmp_path / "a.ply", cloud)
    ply = plyfile.PlyData.read(tmp_path / "a.ply")
    assert ply.comments[0] == "one element two" and max(map(len, ply.comments)) < 256
    assert read(tmp_path / "a.ply").metadata["crs"] == cloud.metadata["crs"]
    got = [ply["vertex"][name] for name in ("y", "green", "nz", "features[4]", "count", "time")]
    wanted = [cloud["y"], cloud["color"][:, 1], cloud["normals"][:, 2], cloud["features"][:, 4]]
    assert_same(got, [*wanted, cloud["count"].astype("i4"), cloud["time"].astype("f8")])
    with pytest.raises(ValueError, match=r"64-bit integers of 'time'.*\.pcd"):
        write(tmp_path / "a.ply", Cloud(cloud, time=np.arange(300) + 2**60))


@pytest.mark.parametrize(("source", "dtype"), [("ply", "u2"), (None, "u2"), ("laz", "u1")])
def test_colours_are_scaled_only_when_the_format_changes(tmp_path, source, dtype):
    cloud = Cloud([[0, 0, 0]], color=np.uint16([[65535, 257, 0]]))
    cloud.metadata["format"] = source
    write(tmp_path / "a.ply", cloud)
    assert_same(read(tmp_path / "a.ply")["color"], cloud["color"].astype(dtype))


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_we_read_pypcd4s(tmp_path, encoding, dtype):
    cloud = small_cloud(dtype)
    packed = pypcd4.PointCloud.encode_rgb(cloud["color"])
    arrays = [*cloud.points.T, packed.view("u4") if encoding == "ascii" else packed]
    arrays += [*cloud["normals"].T, cloud["intensity"], cloud["label"], np.zeros(50, "u8")]
    names = ["x", "y", "z", "rgb", "normal_x", "normal_y", "normal_z", "intensity", "label", "_"]
    theirs = pypcd4.PointCloud.from_points(arrays, names, [each.dtype for each in arrays])
    theirs.metadata.width, theirs.metadata.height = 10, 5
    theirs.save(tmp_path / "a.pcd", pypcd4.Encoding(encoding))
    data = (tmp_path / "a.pcd").read_bytes()
    assert f"DATA {encoding}\n".encode() in data
    ours = read(tmp_path / "a.pcd")
    assert_same_cloud(ours, cloud)
    assert (ours.metadata["width"], ours.metadata["height"]) == (10, 5)

    last_row = data.rindex(b"\n", 0, -1) + 1 if encoding == "ascii" else -theirs.pc_data.itemsize
    huge = data.replace(b"WIDTH 10", b"WIDTH 10000000000").replace(b"TS 50", b"TS 50000000000")
    for damaged in data[:last_row], huge:
        (tmp_path / "a.pcd").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"a\.pcd: it is cut short"):
            read(tmp_path / "a.pcd")


def test_pypcd4_reads_ours(tmp_path):
    cloud = Cloud(rich_cloud(), alpha=np.full(300, 9, "u1"))
    cloud.metadata = {"width": 30, "height": 10, "viewpoint": (1, 2, 3, 0, 1, 0, 0), "crs": "A[]"}
    write(tmp_path / "a.pcd", cloud)
    theirs = pypcd4.PointCloud.from_path(tmp_path / "a.pcd")
    assert_same(theirs.numpy("xyz"), cloud.points)
    assert_same(theirs.decode_rgb(theirs.pc_data["rgba"]), cloud["color"])
    assert_same(theirs.pc_data["features__0004"], cloud["features"][:, 4])
    assert_same_cloud(read(tmp_path / "a.pcd"), cloud)
    assert read(tmp_path / "a.pcd").metadata == cloud.metadata | {"format": "pcd"}


def test_an_old_pcd_typed_on_windows(tmp_path):
    header = "VERSION .5,FIELDS x y z,SIZE 4 4 4,TYPE F F F,WIDTH 2,HEIGHT 1,POINTS 2,DATA ascii"
    (tmp_path / "a.pcd").write_bytes(f"{header},1  2\t3 ,,nan 5 6".replace(",", "\r\n").encode())
    assert_same(read(tmp_path / "a.pcd").points, np.float32([[1, 2, 3], [np.nan, 5, 6]]))
