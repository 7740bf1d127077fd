import re

import numpy as np
import pytest
from support.scan_reference import MAP

from open3dlike import OpError, view

pytest.importorskip("plotly")
POINTS = np.random.default_rng(0).random((500, 3)) * [8, 4, 1]


def positions(trace):
    return np.column_stack([trace.x, trace.y, trace.z])


def test_the_three_kinds_of_colour():
    classes = view(POINTS[:4], [-1, 0, 1, -7]).data[0].marker
    colors = [classes.colorscale[place][1] for place in classes.color]
    assert colors[0] == colors[3] == "#b8b8b8" and len(set(colors)) == 3
    assert (classes.cmin, classes.cmax) == (0, len(classes.colorscale) - 1)
    values = view(POINTS, 1e9 + POINTS[:, 0]).data[0].marker
    np.testing.assert_array_equal(values.color, 1e9 + POINTS[:, 0])
    assert 7 < values.cmax - values.cmin < 8
    for rgb in [1.0, 0.2, 0], [255, 51, 0], [255.0, 51, 0], np.uint16([65535, 13107, 0]):
        assert view(POINTS[:1], [rgb]).data[0].marker.color == ("#ff3300",)


@pytest.mark.parametrize("scale", [[1, 1, 1], [1, 1, 0], [0, 0, 0]])
def test_axes_are_equal(scale):
    scene = view(POINTS * scale).layout.scene
    lengths = [np.ptp(scene[f"{axis}axis"].range) / scene.aspectratio[axis] for axis in "xyz"]
    np.testing.assert_allclose(lengths, lengths[0])


def test_map_coordinates_keep_their_detail_in_float32():
    box = [*(MAP + np.array([1, 2, 3])), 4, 2, 6, np.pi / 2]
    figure = view(POINTS + MAP, boxes=[box, [0] * 7])
    np.testing.assert_allclose(positions(figure.data[0]), POINTS, atol=1e-6)
    assert figure.layout.scene.xaxis.title.text == "x - 16000000"
    assert figure.layout.scene.yaxis.title.text == "y + 4500000"
    outline = positions(figure.data[1])[:-1].round(5)
    assert [set(column) for column in outline.T] == [{0, 2}, {0, 4}, {0, 6}]
    assert len(np.unique(outline[1:] + outline[:-1], axis=0)) == 12


def test_a_large_cloud_is_thinned_evenly_and_keeps_its_colours():
    points = np.random.default_rng(0).random((20000, 3)) * [1, 1, 0]
    points[:2000, 0] += 1
    points[-5:] = np.nan
    trace = view(points, points[:, 1], max_points=600).data[0]
    assert len(trace.x) == 600 and 0.4 < np.mean(trace.x > 1) < 0.6
    np.testing.assert_allclose(trace.marker.color, trace.y, atol=1e-6)


@pytest.mark.parametrize(("points", "count"), [([], 0), (np.ones((99, 3)), 1), ([[np.inf] * 3], 0)])
def test_nothing_or_a_pile(points, count):
    assert len(view(points, max_points=9).data[0].x) == count


def test_a_saved_page_loads_nothing(tmp_path):
    view(POINTS).write_html(tmp_path / "scan.html")
    page = (tmp_path / "scan.html").read_text("utf-8")
    assert "scatter3d" in page and len(page) > 10**6 and not re.search(r"<script[^>]* src=", page)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"points": POINTS[:, :2]}, "points has invalid shape"),
        ({"points": np.ma.masked_less(POINTS, 1)}, "points has masked"),
        ({"color": [1, 2]}, "color has invalid shape"),
        ({"color": ["</script>"] * 500}, "color must hold real numbers"),
        ({"boxes": np.ones((2, 5))}, "boxes has invalid shape"),
        ({"boxes": [[np.nan] * 7]}, "boxes must be finite"),
        ({"max_points": 0}, "max_points must"),
    ],
)
def test_errors_name_the_argument(arguments, message):
    with pytest.raises(OpError, match=message):
        view(**{"points": POINTS} | arguments)
