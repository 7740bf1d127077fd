"""Tables as people save them give the clean one's result, or an error that names the cause."""

import csv

import numpy as np
import pytest
from support import assert_same
from support.clouds import assert_same_cloud

from open3dlike import Cloud, read, write

ROWS = "1234.5,-2.25,3,7\n0.1,5,6e-3,8\n7,8.5,9.125,9\n"
CLEAN = f"x,y,z,label\n{ROWS}"
POINTS = [[1234.5, -2.25, 3], [0.1, 5, 6e-3], [7, 8.5, 9.125]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(params=[2, 200], ids=["in blocks", "at once"])
def table(request, tmp_path, monkeypatch):
    monkeypatch.setattr("open3dlike._io.records.BLOCK_LINES", request.param)

    def read_table(content, suffix="csv", **options):
        path = tmp_path / f"a.{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, **options)

    return read_table


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        GERMAN,
        GERMAN.replace(";", "\t"),
        GERMAN.replace(";", " "),
        GERMAN.replace("1234", "1.234"),
        GERMAN.replace("1234", "1\xa0234").replace("-2", "\u22122"),
        f"sep=;\n{GERMAN};;;\n;;;\n",
        '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
        CLEAN.replace("1234.5", '"1,234.5"'),
        *(CLEAN.replace(",", each) for each in [";", "\t", "\t\t", "   ", " , ", "|"]),
        *(CLEAN.replace("\n", each) for each in ["\r\n", "\r", "\n\n", ",\n", ",,\n", "\n,,,\n"]),
        *(CLEAN.encode(each) for each in ["utf-8-sig", "utf-16"]),
        *(f"{each}\n{CLEAN}" for each in ["Scan 12, of 2024", "3", "Title,,,\n,,,", "2024,12"]),
        "//X Y Z label\n3\n" + ROWS.replace(",", " "),
        "# x y z label\n" + ROWS,
        CLEAN.replace("x,y,z", "X (m),Y (m),Z (m)").replace(",", " "),
        CLEAN.replace("x,y,z", "Easting,Northing,Elevation"),
        CLEAN.replace("8\n", "8\n# a remark\nx,y,z,label\n"),
        "label,Z,y,X\n7,3,-2.25,1234.5\n8,.006,5,0.1\n9,9.125,+8.5,7\n",
    ],
    ids=repr,
)
def test_the_clean_result(table, content):
    assert_same_cloud(table(content), Cloud(POINTS, label=np.int64([7, 8, 9])))


@pytest.mark.parametrize("above", ["", "3\n", "My first scan of 2024\n\n", "# by me\n"])
def test_without_a_header(table, above):
    labels = np.int64([7, 8, 9])
    assert_same_cloud(table(above + ROWS), Cloud(POINTS, column_4=labels))
    assert_same_cloud(table(above + ROWS, "pts"), Cloud(POINTS, intensity=labels))
    assert_same_cloud(table(above + ROWS, columns=["t"]), Cloud(POINTS, t=labels))


def test_rows_above_a_header_are_no_title(table):
    with pytest.raises(ValueError, match="line 4: 'x' in 'x' is not a number"):
        table(ROWS + CLEAN)


@pytest.mark.parametrize("suffix", ["csv", "txt"])
def test_odd_names_and_a_first_row_of_nan_come_back(tmp_path, suffix):
    cloud = Cloud([[np.nan] * 3, [1, 2, 3]], **dict.fromkeys(["1", "2", "a (b)", "X"], np.ones(2)))
    write(tmp_path / f"a.{suffix}", cloud)
    assert_same_cloud(read(tmp_path / f"a.{suffix}"), cloud)


def test_columns_stand_in_for_a_header(table):
    cloud = table("a,b,c,d\n" + ROWS, columns=["y", "x", "z", "t"])
    assert_same(cloud.points, np.array(POINTS)[:, [1, 0, 2]])


@pytest.mark.parametrize("content", ["1.5 , 2\n3 , 4\n", "1,5;2\n3;4\n", "x y\n1.5 2\n3 4"])
def test_two_columns_are_a_flat_scan(table, content):
    assert_same_cloud(table(content), Cloud([[1.5, 2, 0], [3, 4, 0]]))


def test_a_pts_file_of_two_scans(table):
    cloud = table("1\n1 2 3 -9 255 0 1\n1\n4 5 6 -8 0 2 3\n", "pts")
    colors = np.uint8([[255, 0, 1], [0, 2, 3]])
    assert_same_cloud(
        cloud, Cloud([[1, 2, 3], [4, 5, 6]], intensity=np.int64([-9, -8]), color=colors)
    )


def test_gaps_text_and_long_integers(table):
    stamp = 1_700_000_000_000_000_001
    cloud = table(f'x,y,z,t,kind,w\n1,2,3,{stamp},"oak, old",\n4,NA,6,{stamp + 1},ash,1\n')
    wanted = Cloud([[1, 2, 3], [4, np.nan, 6]], t=np.int64([stamp, stamp + 1]), w=[np.nan, 1])
    assert_same_cloud(cloud, Cloud(wanted, kind=["oak, old", "ash"]))


def test_a_spreadsheets_error_is_a_gap_and_no_comment(table):
    cloud = table("x;y;z;n\n#DIV/0!;2;3;1.200\n1.234,5;#N/A;6;34\n7;8;9;5\n")
    points = [[np.nan, 2, 3], [1234.5, np.nan, 6], [7, 8, 9]]
    assert_same_cloud(cloud, Cloud(points, n=np.int64([1200, 34, 5])))


def test_what_shows_only_after_the_first_rows(table):
    head = "x;y;z;w\n" + "1;2;3;4\n" * 300
    cloud = table(head + "1,5;2;3;4,5\n")
    assert_same([cloud["x"][-2:], cloud["w"][-2:]], [[1.0, 1.5], [4.0, 4.5]])
    with pytest.raises(ValueError, match="line 302: 'four' in 'w' is not a number"):
        table(head + "1;2;3;four\n")
    with pytest.raises(ValueError, match="'t' has long integers"):
        table("x,y,z,t\n" + f"1,2,3,{2**60 + 1}\n" * 200 + "1,2,3,0\n" * 200 + "1,2,3,\n")
    with pytest.raises(ValueError, match="column 4 has no name"):
        table("1,2,3,\n" * 300 + "1,2,3,4\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y,z\n", "no rows"),
        ("1\n2\n3\n", "no rows"),
        (CLEAN + "1,2", "line 5 has 2 cells"),
        (CLEAN + "1,2,3,", "cut short"),
        ("1,2\n" + ROWS, "line 1 has 2 cells"),
        ("1,two,3,4\n" + ROWS, "line 1: 'two' in 'y' is not a number"),
        ("x,y,z,w\n1,2,3,(0.5)\n1,2,3,0.5\n", r"line 2: '\(0.5\)' in 'w' is not a number"),
        ("ncols 3\nnrows 1\ncellsize 1\n1 2 3\n", "raster"),
        ("4\n" + ROWS, "announces 4 points, but holds 3"),
        ("a,b,c,d\n" + ROWS, "has no x and y; name the columns"),
        ("x,y,h,i\n" + ROWS, "no z"),
        ("x,y,z,x\n" + ROWS, "several columns that could be x"),
        ("x,y,z\n1,5,2,5,3,5\n", "3 names, but its rows have 6 cells"),
        ("x;y;z\n1,5;2.5;3\n", "line 2: '2.5' in 'y' is ambiguous"),
        ("x\ty\tz\n1,234\t2,345\t3\n", "'1,234' is ambiguous"),
        (CLEAN.replace("label", "Höhe").encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16-le"), "not UTF-8"),
    ],
    ids=repr,
)
def test_an_ambiguous_or_damaged_table(table, content, message):
    with pytest.raises(ValueError, match=rf"a\.csv: .*{message}"):
        table(content)


def test_others_read_ours(tmp_path):
    points = np.random.default_rng(0).normal(size=(9, 3)) * [1e7, 1, 1e-9]
    write(tmp_path / "a.xyz", points)
    assert_same([np.loadtxt(tmp_path / "a.xyz"), read(tmp_path / "a.xyz").points], [points] * 2)
    write(tmp_path / "a.csv", Cloud(points[:1], **{'a, "b"': ["c, d"]}))
    header, row = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert header == ["x", "y", "z", 'a, "b"'] and row == [*map(repr, points[0].tolist()), "c, d"]
