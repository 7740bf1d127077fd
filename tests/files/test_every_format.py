"""What holds for all formats, and the formats that need only NumPy."""

import io
import os
import re
import tracemalloc

import numpy as np
import pytest
from support import assert_same
from support.clouds import assert_same_cloud, rich_cloud, survey_points
from support.stand_ins import needs

from open3dlike import Cloud, read, write

NEEDS = {"las": ["laspy"], "laz": ["laspy", "lazrs"], "ply": ["trimesh"], "pcd": ["pypcd4"]}
WITH_ATTRIBUTES = "las laz ply pcd csv txt xyz asc npz"
ALL = f"{WITH_ATTRIBUTES} pts npy bin pcd.bin"


def each_of(suffixes):
    cases = [
        pytest.param(x, marks=needs(*NEEDS[x]) if x in NEEDS else ()) for x in suffixes.split()
    ]
    return pytest.mark.parametrize("suffix", cases)


@each_of(WITH_ATTRIBUTES)
def test_attributes_and_map_coordinates_survive(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("open3dlike._io.records.BLOCK_ROWS", 128)
    cloud = rich_cloud()
    write(tmp_path / f"a.{suffix.upper()}", cloud)
    back = read(tmp_path / f"a.{suffix.upper()}")
    np.testing.assert_allclose(back.points, cloud.points, rtol=0, atol=1e-9)
    for name, values in cloud.attributes.items():
        scale = np.uint16(257) if name == "color" and suffix in ("las", "laz") else 1
        np.testing.assert_array_equal(back[name], values * scale)


@each_of(ALL)
def test_bare_points_under_another_suffix(tmp_path, suffix):
    points = survey_points() % 64
    write(tmp_path / "a.dat", points, format=suffix)
    np.testing.assert_allclose(read(tmp_path / "a.dat", format=suffix).points, points, atol=1e-9)
    with pytest.raises(ValueError, match=r"a\.dat: its suffix names no format"):
        read(tmp_path / "a.dat")


@each_of("las laz ply pcd npy npz")
def test_no_points(tmp_path, suffix):
    write(tmp_path / f"a.{suffix}", np.zeros((0, 3)))
    assert read(tmp_path / f"a.{suffix}").points.shape == (0, 3)


@each_of("las laz ply pcd npy npz pts")
def test_a_file_cut_anywhere_is_an_error(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    write(path, survey_points(40))
    data = path.read_bytes()
    for size in range(0, len(data) - 12, 12):
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match=re.escape(f"{path}: ")):
            read(path)


@each_of("las laz ply pcd npy npz csv")
def test_a_mislabelled_file_is_an_error(tmp_path, suffix):
    for other in set(ALL.split()) - {suffix, *(["las", "laz"] if "la" in suffix else [])}:
        if suffix != "csv" or other not in ("txt", "xyz", "asc", "pts"):
            write(tmp_path / f"a.{other}", survey_points(), format=suffix)
            with pytest.raises(ValueError, match=f"a.{other}: it "):
                read(tmp_path / f"a.{other}")


@each_of(ALL)
@pytest.mark.parametrize("name", ["a b", "a\nend_header", 'a,"b";', "=1+1", "é", "../file"])
def test_a_name_comes_back_or_is_refused(tmp_path, suffix, name):
    cloud, path = Cloud(np.eye(3), **{name: np.arange(3.0)}), tmp_path / f"a.{suffix}"
    try:
        write(path, cloud)
    except ValueError as error:
        assert repr(name) in str(error) and suffix != "npz" and not os.listdir(tmp_path)
    else:
        assert_same(read(path)[name], cloud[name])


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fill_the_disk(file, array):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    path = tmp_path / "a.npy"
    path.write_text("old")
    monkeypatch.setattr(np, "save", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        write(path, np.eye(3))
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["a.npy"]
    with pytest.raises(FileNotFoundError, match=r"b\.csv"):
        write(tmp_path / "missing" / "b.csv", np.eye(3))


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_link_and_the_mode_stay(tmp_path):
    (tmp_path / "a.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("a.csv")
    write(tmp_path / "link.csv", np.eye(3))
    assert (
        len(read(tmp_path / "a.csv")) == 3 and (tmp_path / "a.csv").stat().st_mode & 0o777 == 0o600
    )


@each_of("las ply pcd bin xyz npy")
def test_reading_takes_less_than_twice_the_result(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    write(path, survey_points(100_000) % 64)
    read(path)
    tracemalloc.start()
    cloud = read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * sum(each.nbytes for each in [cloud.points, *cloud.attributes.values()])


def test_kitti_and_nuscenes(tmp_path):
    rows = np.random.default_rng(0).random((100, 5), np.float32)
    rows[:, 4] = np.arange(100) % 32
    kitti = Cloud(rows[:, :3], intensity=rows[:, 3])
    for name, table, cloud in [
        ("a.bin", rows[:, :4], kitti),
        ("a.pcd.bin", rows, Cloud(kitti, ring=rows[:, 4])),
    ]:
        table.tofile(tmp_path / name)
        assert_same_cloud(read(tmp_path / name), cloud)
        write(tmp_path / name, cloud)
        assert (tmp_path / name).read_bytes() == table.tobytes()
    rows.tofile(tmp_path / "b.bin")
    for columns in ["intensity", "t"], ["x", "y", "z", "intensity", "t"]:
        assert_same_cloud(read(tmp_path / "b.bin", columns=columns), Cloud(kitti, t=rows[:, 4]))
    with pytest.raises(ValueError, match="five columns"):
        read(tmp_path / "b.bin")
    rows[:3].tofile(tmp_path / "b.bin")
    with pytest.raises(ValueError, match="cut short, or has other columns"):
        read(tmp_path / "b.bin")


@pytest.mark.parametrize(
    ("suffix", "cloud", "message"),
    [
        ("bin", survey_points(), r"float32 would move by 0\.25; write \.laz"),
        ("bin", Cloud(np.eye(3), label=[1, 2, 3]), r"'label'; write \.ply"),
        ("bin", Cloud(np.eye(3), intensity=[2**30 + 1] * 3), "would round"),
        ("npy", Cloud(np.eye(3), label=[1, 2, 3]), r"'label'; write \.npz"),
        ("pts", Cloud(np.eye(3), label=[1, 2, 3]), r"'label'.*; write \.csv"),
        ("csv", Cloud(np.eye(3), c=np.zeros((3, 3, 3))), r"'c', of shape .*; write \.npz"),
        ("csv", Cloud(np.eye(3), note=["=A1"] * 3), "the text '=A1'"),
        ("csv", Cloud([]), "without points"),
    ],
)
def test_what_a_format_cannot_hold(tmp_path, suffix, cloud, message):
    with pytest.raises(ValueError, match=message):
        write(tmp_path / f"a.{suffix}", cloud)


def test_arrays_as_numpy_saves_them(tmp_path):
    points, label = survey_points(), np.arange(300)
    np.save(tmp_path / "a.npy", np.asfortranarray(np.column_stack([points, label]), ">f8"))
    assert_same_cloud(read(tmp_path / "a.npy"), Cloud(points, column_4=label * 1.0))
    write(tmp_path / "a.npy", read(tmp_path / "a.npy"))
    assert_same_cloud(read(tmp_path / "a.npy", columns=["t"]), Cloud(points, t=label * 1.0))
    np.save(tmp_path / "a.npy", np.rec.fromarrays([label, *points.T], names="label,X,Y,Z"))
    assert_same_cloud(read(tmp_path / "a.npy"), Cloud(points, label=label))
    for arrays in {"points": points}, {"scan": points}, dict(zip("xyz", points.T, strict=True)):
        np.savez_compressed(tmp_path / "a.npz", label=label, sensor=np.array(7), **arrays)
        write(tmp_path / "b.npz", read(tmp_path / "a.npz"))
        assert_same_cloud(read(tmp_path / "b.npz"), Cloud(points, label=label))
        with np.load(tmp_path / "b.npz") as file:
            assert file["sensor"] == 7
    np.savez(tmp_path / "a.npz", first=points, second=points[:9])
    with pytest.raises(ValueError, match="say with `columns`"):
        read(tmp_path / "a.npz")
    assert len(read(tmp_path / "a.npz", columns=["second"])) == 9


def with_header(text):
    file = io.BytesIO()
    np.save(file, np.ones((5, 3)))
    return file.getvalue()[:10] + text.encode().ljust(118) + bytes(120)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_header("{'descr': '<f8', 'fortran_order': False, 'shape': (5, 3"), ""),
        (with_header("{[]: 1}"), "damaged"),
        (with_header(str({"descr": "f8", "fortran_order": False, "shape": (10**30, 3)})), "room"),
        (np.array([[None] * 3]), "pickled"),
        (np.ones(5), r"shape \(5,\)"),
        (np.ones((3, 3000)), "save the transpose"),
        (np.ones((5, 3), complex), "got complex128"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_arrays(tmp_path, content, message):
    path = tmp_path / "bad.npy"
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(ValueError, match=rf"bad\.npy: .*{message}"):
        read(path)
