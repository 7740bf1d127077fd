"""LAS and LAZ, against files that laspy writes and reads."""

import pickle
import struct

import numpy as np
import pytest
from support import assert_same
from support.clouds import SURVEY_CORNER, rich_cloud, survey_points

from open3dlike import Cloud, read, write

laspy = pytest.importorskip("laspy")
pyproj = pytest.importorskip("pyproj")
pytest.importorskip("lazrs")
VLRList = laspy.vlrs.vlrlist.VLRList


def random_las(point_format=3, version="1.2", count=200):
    """Every bit of every record is random, but for floats."""
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.scales, header.offsets = np.array([0.01, 0.002, 0.25]), SURVEY_CORNER * 1.0
    header.file_source_id = 77
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams("echo width", "i2", "in ns", offsets=[5], scales=[0.1]),
            laspy.ExtraBytesParams("pair", "2u8", no_data=[7, 7]),
            laspy.ExtraBytesParams("blob", "7u1"),
        ]
    )
    header.add_crs(pyproj.CRS("EPSG:32633"))
    header.vlrs.append(laspy.VLR("someone", 9, "a note", b"\x00\xffdata"))
    rng = np.random.default_rng(0)
    array = np.frombuffer(
        bytearray(rng.bytes(count * header.point_format.size)), header.point_format.dtype()
    )
    for name in array.dtype.names:
        if array.dtype[name].kind == "f":
            array[name] = rng.random(count)
    if point_format > 8:  # lazrs garbles the waveform fields of several channels.
        array["classification_flags"] &= 0xCF
    las = laspy.LasData(header, laspy.PackedPointRecord(array, header.point_format))
    if version == "1.4":
        las.evlrs = VLRList([laspy.VLR("someone", 10, "a long note", bytes(range(256)) * 300)])
    return las


def records_of(las):
    vlrs = [*las.vlrs, *(las.evlrs or ())]
    return [(v.user_id, v.record_id, v.description, v.record_data_bytes()) for v in vlrs]


@pytest.mark.parametrize("suffix", ["las", "LAZ"])
@pytest.mark.parametrize(
    ("version", "point_format"),
    [("1.1", 0), ("1.1", 1), ("1.2", 2), ("1.2", 3), ("1.3", 4), ("1.3", 5), ("1.4", 1)]
    + [("1.4", each) for each in range(6, 11)],
)
def test_every_field_and_record_comes_back(tmp_path, version, point_format, suffix):
    random_las(point_format, version).write(tmp_path / f"a.{suffix}")
    theirs, cloud = laspy.read(tmp_path / f"a.{suffix}"), read(tmp_path / f"a.{suffix}")
    assert_same(cloud.points, theirs.xyz)
    for name in list(theirs.point_format.dimension_names)[3:]:
        place = {"red": 0, "green": 1, "blue": 2}.get(name)
        got = cloud[name] if place is None else cloud["color"][:, place]
        assert_same(got, np.array(theirs[name]))
    assert pyproj.CRS(cloud.metadata["crs"]).to_epsg() == 32633

    write(tmp_path / f"b.{suffix}", pickle.loads(pickle.dumps(cloud)))
    back = laspy.read(tmp_path / f"b.{suffix}")
    assert back.points.array.tobytes() == theirs.points.array.tobytes()
    assert back.header.are_points_compressed == (suffix == "LAZ")
    assert records_of(back) == records_of(theirs)
    assert (str(back.header.version), back.header.file_source_id) == (version, 77)
    assert_same(back.xyz, theirs.xyz)


def patch(path, position, layout, *values):
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, position, *values)
    path.write_bytes(data)


def test_version_1_0_and_a_header_that_is_not_ascii(tmp_path):
    random_las(1, "1.1").write(tmp_path / "a.las")
    patch(tmp_path / "a.las", 25, "B4s", 0, "Köln".encode("latin-1"))
    write(tmp_path / "b.las", read(tmp_path / "a.las"))
    assert (tmp_path / "b.las").read_bytes() == (tmp_path / "a.las").read_bytes()


def test_the_waveforms_of_version_1_3_stay(tmp_path):
    path = tmp_path / "a.las"
    random_las(4, "1.3").write(path)
    patch(path, 227, "<Q", path.stat().st_size)
    patch(path, 6, "<H", 2)
    with path.open("ab") as file:
        VLRList([laspy.VLR("LASF_Spec", 65535, "", b"waves")]).write_to(file, as_extended=True)
    write(path, read(path)[:50])
    start = laspy.read(path).header.start_of_waveform_data_packet_record
    assert path.read_bytes()[start + 60 :] == b"waves"


def test_a_selection_with_new_and_changed_attributes(tmp_path):
    random_las(1).write(tmp_path / "a.las")
    cloud = read(tmp_path / "a.las")[::2]
    cloud["height"], cloud["is_tree"], cloud["classification"] = cloud["z"] - 3, cloud["z"] > 0, 2
    cloud["echo width"] = cloud["echo width"] / 7
    cloud["color"] = np.tile([255, 1, 0], (100, 1))
    del cloud["pair"]
    write(tmp_path / "b.laz", cloud)
    las = laspy.read(tmp_path / "b.laz")
    assert las.header.parse_crs().to_epsg() == 32633 and las.point_format.id == 3
    assert [*las.point_format.extra_dimension_names] == ["echo width", "blob", "height", "is_tree"]
    assert_same([las.xyz, las["echo width"]], [cloud.points, cloud["echo width"]])
    assert_same([las.height, las.is_tree], [cloud["height"], cloud["is_tree"].astype("u1")])
    assert {*las.red, *las.green, *las.blue, *np.array(las.classification)} == {65535, 257, 0, 2}
    assert_same([las.header.mins, las.header.maxs], [cloud.points.min(0), cloud.points.max(0)])


@pytest.mark.parametrize(("size", "step"), [(4e6, 1e-3), (200, 1e-4), (0.2, 1e-7), (0, 1e-6)])
def test_a_new_file_keeps_a_millimetre_or_better(tmp_path, size, step):
    points = np.random.default_rng(0).random((100, 3)) * size + SURVEY_CORNER + 0.123456
    write(tmp_path / "a.las", points)
    assert np.abs(laspy.read(tmp_path / "a.las").xyz - points).max() < 0.51 * step


def test_points_that_left_the_files_grid_get_a_new_one(tmp_path):
    write(tmp_path / "a.las", survey_points())
    cloud = read(tmp_path / "a.las")
    cloud.metadata["scales"] = 0.125
    write(tmp_path / "a.las", cloud)
    cloud = read(tmp_path / "a.las")
    assert cloud.metadata["scales"] == (0.125,) * 3
    for shift in 0.01, 1e9:
        cloud.points = survey_points() + shift
        write(tmp_path / "b.las", cloud)
        assert np.abs(laspy.read(tmp_path / "b.las").xyz - cloud.points).max() < 1e-4


def test_a_cloud_of_another_format(tmp_path):
    cloud = rich_cloud()
    cloud["intensity"] = cloud["intensity"] / np.float32(65536)
    cloud.metadata["crs"] = "EPSG:32633"
    write(tmp_path / "a.laz", cloud)
    las, back = laspy.read(tmp_path / "a.laz"), read(tmp_path / "a.laz")
    assert las.header.parse_crs().to_epsg() == 32633 and las.point_format.id == 7
    assert_same([las.NormalY, las.exact_intensity], [cloud["normals"][:, 1], cloud["intensity"]])
    assert_same(back["color"], cloud["color"] * np.uint16(257))
    for name in cloud.attributes.keys() - {"color"}:
        assert_same(back[name], cloud[name])


@pytest.mark.parametrize("suffix", ["ply", "pcd", "npz"])
@pytest.mark.parametrize("point_format", [3, 7])
def test_through_another_format_and_back(tmp_path, suffix, point_format):
    pytest.importorskip("trimesh"), pytest.importorskip("pypcd4")
    las = random_las(point_format, "1.4")
    las.remove_extra_dims(["echo width", "pair"])
    las.xyz = survey_points(200)
    las.red, las.green, las.blue = (las[name] // 257 * 257 for name in ("red", "green", "blue"))
    las.write(tmp_path / "a.las")
    write(tmp_path / f"b.{suffix}", read(tmp_path / "a.las"))
    write(tmp_path / "c.las", read(tmp_path / f"b.{suffix}"))
    back = laspy.read(tmp_path / "c.las")
    assert back.header.parse_crs().to_epsg() == 32633 and back.point_format.id == point_format
    np.testing.assert_allclose(back.xyz, las.xyz, rtol=0, atol=1e-6)
    for name in list(las.point_format.dimension_names)[3:]:
        assert_same(np.array(back[name]), np.array(las[name]))


def test_the_coordinate_system_can_be_changed_or_taken_away(tmp_path):
    random_las().write(tmp_path / "a.las")
    cloud = read(tmp_path / "a.las")
    with pytest.raises(ValueError, match=r"coordinate system.*\.laz"):
        write(tmp_path / "b.csv", cloud)
    for crs in "EPSG:25833", None:
        cloud.metadata["crs"] = crs
        write(tmp_path / "b.las", cloud)
        assert laspy.read(tmp_path / "b.las").header.parse_crs() == (crs and pyproj.CRS(crs))


@pytest.mark.parametrize(
    ("cloud", "message"),
    [
        (Cloud([[0, 0, np.nan]]), r"NaN.*\.ply"),
        (Cloud([[0, 0, 0], [5e6, 0, 0]]), "millimetre"),
        (Cloud([[0, 0, 0]], classification=[-1]), "'classification'.*0 to 255"),
        (Cloud([[0, 0, 0]], classification=[2.5]), "'classification'"),
        (Cloud([[0, 0, 0]], return_number=[16]), "'return_number'.*0 to 15"),
        (Cloud([[0, 0, 0]], **{"a" * 33: [1]}), "the name 'aaa"),
        (Cloud([[0, 0, 0]], X=[1]), "the name 'X'"),
        (Cloud([[0, 0, 0]], kind=["tree"]), r"'kind'.*\.csv"),
    ],
)
def test_what_it_cannot_hold(tmp_path, cloud, message):
    with pytest.raises(ValueError, match=message):
        write(tmp_path / "a.las", cloud)


@pytest.mark.parametrize("suffix", ["las", "laz"])
@pytest.mark.parametrize(
    ("position", "layout", "value"),
    [
        (107, "<I", 0),
        (107, "<I", 201),
        (107, "<I", 2**32 - 1),
        (100, "<I", 2**32 - 1),
        (96, "<I", 2**32 - 1),
        (104, "B", 33),
        (105, "<H", 2),
        (131, "<d", np.nan),
    ],
)
def test_a_header_that_lies(tmp_path, suffix, position, layout, value):
    path = tmp_path / f"a.{suffix}"
    random_las().write(path)
    patch(path, position, layout, value)
    with pytest.raises(ValueError, match=f"a.{suffix}: "):
        read(path)


def test_a_cut_between_records_or_in_the_extended_ones(tmp_path):
    for version, missing in ("1.2", 34 + 25), ("1.4", 1), ("1.4", 256 * 300 + 60):
        random_las(3, version).write(tmp_path / "a.las")
        (tmp_path / "a.las").write_bytes((tmp_path / "a.las").read_bytes()[:-missing])
        with pytest.raises(ValueError, match="cut short"):
            read(tmp_path / "a.las")
