import re

import numpy as np
import pytest
from support.scan_reference import MAP

from open3dlike import Cloud, OpError, view

pytest.importorskip("plotly")
POINTS = np.random.default_rng(0).random((500, 3)) * [8, 4, 1]


def positions(trace):
    return np.column_stack([trace.x, trace.y, trace.z])


def legend(figure):
    return {each.name: len(each.x) for each in figure.data if each.showlegend}


def test_labels_get_a_legend_and_colours_that_differ():
    figure = view(POINTS[:6], [-1, 1, 14, 14, -7, 1])
    assert legend(figure) == {"-7": 1, "-1": 1, "1": 2, "14": 2}
    colors = [each.marker.color for each in figure.data]
    assert colors[0] == colors[1] == "#b8b8b8" and len(set(colors)) == 3
    np.testing.assert_allclose(positions(figure.data[3]), POINTS[2:4], rtol=1e-6)
    assert legend(view(POINTS[:3], ["a", "<b>", "a"])) == {"&lt;b&gt;": 1, "a": 2}
    assert legend(view(POINTS[:3], [True, False, True])) == {"False": 1, "True": 2}


def test_the_legend_of_many_labels_has_the_largest():
    labels = np.concatenate([np.arange(-1, 399), np.full(100, 200)])
    entries = legend(view(POINTS, labels))
    assert len(entries) == 15 and sum(entries.values()) == 500
    assert (entries["-1"], entries["200"], entries["386 more"]) == (1, 101, 386)


def test_measurements_get_a_scale():
    values = view(POINTS, 1e9 + POINTS[:, 0]).data[0].marker
    np.testing.assert_array_equal(values.color, 1e9 + POINTS[:, 0])
    assert 7 < values.cmax - values.cmin < 8
    intensity = np.random.default_rng(0).integers(0, 256, 500) * (POINTS[:, 0] > 5)
    blobs = np.repeat(np.arange(50), 10)
    cloud = Cloud(POINTS / 100 + blobs[:, None], intensity=intensity % 3, blob=blobs)
    for color, classes in (intensity, None), ("intensity", None), ("blob", False):
        [trace] = view(cloud, color, classes=classes).data
        assert trace.marker.colorbar.thickness and not trace.showlegend
    assert len(legend(view(cloud, "blob"))) == 14
    assert len(legend(view(cloud, intensity % 3 * 1.0, classes=True))) == 3


@pytest.mark.parametrize(
    "rgb", [[1.0, 0.2, 0], [255, 51, -3], [255.0, 51, np.nan], np.uint16([65535, 13107, 0])]
)
def test_red_green_and_blue(rgb):
    for figure in view(POINTS[:1], [rgb]), view(Cloud(POINTS[:1], color=[rgb])):
        np.testing.assert_allclose(figure.data[0].marker.color, [[1, 0.2, 0]], rtol=1e-6)


def test_several_clouds_are_overlaid_in_one_frame():
    figure = view([POINTS + MAP, Cloud(POINTS[:20] + MAP + 1)], max_points=120)
    assert legend(figure) == {"cloud 1": 100, "cloud 2": 20}
    assert figure.data[0].marker.color != figure.data[1].marker.color
    np.testing.assert_allclose(positions(figure.data[1]), POINTS[:20] + 1, atol=1e-6)
    assert legend(view({"<a>": POINTS, "$b$": []})) == {"&lt;a&gt;": 500, "&#36;b&#36;": 0}
    [trace] = view([POINTS, POINTS + 1], "z").data
    np.testing.assert_allclose(trace.marker.color, trace.z, atol=1e-6)
    assert legend(view([POINTS[:2], POINTS[:1]], [[0, 1], [1]])) == {"0": 1, "1": 2}


@pytest.mark.parametrize("scale", [[1, 1, 1], [1, 9, 0], [0.01, 0.01, 9]])
def test_the_cloud_fills_the_frame_in_spite_of_a_stray(scale):
    figure = view(np.vstack([POINTS * scale, [1e6, 0, 0]]))
    scene = figure.layout.scene
    assert figure.layout.annotations[0].text == "Far points outside the axes: 1"
    ranges = np.array([scene[f"{axis}axis"].range for axis in "xyz"])
    ratios, eye, target = (
        np.array([each[axis] for axis in "xyz"])
        for each in (scene.aspectratio, scene.camera.eye, scene.camera.center)
    )
    rays = (POINTS * scale - ranges.mean(axis=1)) / np.ptp(ranges, axis=1) * ratios - eye
    ahead = (target - eye) / np.linalg.norm(target - eye)
    right = np.cross(ahead, [0, 0, 1]) / np.hypot(*ahead[:2])
    seen = rays @ np.transpose([right, np.cross(right, ahead)]) / (rays @ ahead)[:, None]
    seen /= np.tan(np.pi / 8) * np.array([4 / 3, 1])
    assert np.abs(seen).max() < 1 and np.ptp(seen, axis=0).max() > 1.3
    ticks = [len(scene[f"{axis}axis"].tickvals) for axis in "xyz"]
    assert 3 <= max(ticks) <= 12 and min(ticks) <= 1


@pytest.mark.parametrize("scale", [[1, 1, 1], [1, 1, 0], [0, 0, 0]])
def test_axes_are_equal(scale):
    scene = view(POINTS * scale).layout.scene
    lengths = [np.ptp(scene[f"{axis}axis"].range) / scene.aspectratio[axis] for axis in "xyz"]
    np.testing.assert_allclose(lengths, lengths[0])


def test_map_coordinates_keep_their_detail_in_float32():
    box = [*(MAP + np.array([1, 2, 3])), 4, 2, 6, np.pi / 2]
    figure = view(POINTS + MAP, boxes=[box, [0] * 7])
    np.testing.assert_allclose(positions(figure.data[0]), POINTS, atol=1e-6)
    assert figure.layout.annotations[0].text == "Relative to (16000000, -4500000, 0)"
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
        ({"color": [1j] * 500}, "color must hold real numbers"),
        ({"color": "height"}, "color is an unknown attribute 'height'"),
        ({"points": [POINTS, POINTS], "color": POINTS[:, 0]}, "a list of 2 arrays"),
        ({"boxes": np.ones((2, 5))}, "boxes has invalid shape"),
        ({"boxes": [[np.nan] * 7]}, "boxes must be finite"),
        ({"max_points": 0}, "max_points must"),
    ],
)
def test_errors_name_the_argument(arguments, message):
    with pytest.raises(OpError, match=message):
        view(**{"points": POINTS} | arguments)
