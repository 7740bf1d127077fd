"""The arguments of `view`, and the figure that it puts together."""

import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from open3dlike import OpError, ops
from open3dlike._io.cloud import Cloud, as_array
from open3dlike._io.columns import has_color
from open3dlike._runtime.containers import advice_for_cloud
from open3dlike._runtime.files import unknown
from open3dlike._view import colors, scene

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def _array(name: str, given: Any, kinds: str = "biuf") -> NDArray[Any]:
    try:
        array = as_array(f"view: {name}", given)
    except ValueError as error:
        raise OpError(str(error)) from None
    if array.dtype.kind not in kinds:
        raise OpError(f"view: {name} must hold real numbers, got {array.dtype}")
    return array


def _rows(name: str, given: ArrayLike, width: int) -> NDArray[np.float64]:
    array = _array(name, given)
    if array.shape != (0,) and (array.ndim != 2 or array.shape[1] != width):
        raise OpError(f"view: {name} has invalid shape {array.shape}, expected (N, {width})")
    return array.astype(np.float64, copy=False).reshape(-1, width)


def _several(points: Any) -> dict[str, Any] | None:
    """The clouds by name, if there are several."""
    if isinstance(points, Mapping) and points:
        return {str(name): each for name, each in points.items()}
    if not isinstance(points, list | tuple) or not points:
        return None
    if advice_for_cloud(points[0]) or _array("points", points[0]).ndim == 2:
        return {f"cloud {i + 1}": each for i, each in enumerate(points)}
    return None


def _values(given: Any, color: Any, points: NDArray[np.float64]) -> NDArray[Any]:
    """One for each point, or a row of red, green and blue."""
    if isinstance(color, str):
        cloud = given if isinstance(given, Cloud) else Cloud(points)
        if color not in cloud:
            raise OpError(f"view: color is an {unknown('attribute', color, cloud.attributes)}")
        values = _array("color", cloud[color], "biufU")
    else:
        values = _array("color", color, "biufU")
    if values.shape == points.shape and values.dtype.kind != "U":
        is_direction = isinstance(color, str) and color == "normals"
        return colors.as_rgb(np.clip(values / 2 + 0.5, 0, 1) if is_direction else values)
    if values.shape != (len(points),):
        raise OpError(
            f"view: color has invalid shape {values.shape}, "
            f"expected ({len(points)},) or ({len(points)}, 3)"
        )
    return values


def _thin(points: NDArray[np.float64], limit: int) -> NDArray[np.int64]:
    """Rows of at most `limit` points, one for each cell of about the finest grid that allows it."""
    centered = points - np.median(points, axis=0)
    reach = np.abs(centered).max(axis=1)
    extent = float(np.percentile(reach[reach > 0], 90)) if reach.any() else 1.0
    centered = np.clip(centered / extent, -1e3, 1e3)  # Strays must not overflow the cell numbers.
    fine, coarse, rows = 1e-6, 4.0, None
    for _ in range(10):
        size = (fine * coarse) ** 0.5
        picked = ops.voxel_sample(centered, size).indices
        if len(picked) >= limit or rows is None or len(rows) < len(picked) < limit:
            rows = picked
        fine, coarse = (size, coarse) if len(picked) >= limit else (fine, size)
    assert rows is not None
    return np.sort(np.random.default_rng(0).permutation(rows)[:limit])


def _gather(
    clouds: list[Any], color_of_each: Sequence[Any], max_points: int
) -> tuple[NDArray[np.float64], NDArray[Any]]:
    """The points to draw and their values. Without a colour, that is the cloud's number."""
    arrays = [_rows("points", each, 3) for each in clouds]
    finite = [np.flatnonzero(np.isfinite(each).all(axis=1)) for each in arrays]
    # A small cloud beside a large one is kept whole, and leaves the rest of its share.
    room, rows_of = max_points, {}
    for done, i in enumerate(sorted(range(len(clouds)), key=lambda i: len(finite[i]))):
        rows, share = finite[i], room // (len(clouds) - done)
        rows_of[i] = rows if len(rows) <= share else rows[_thin(arrays[i][rows], share)]
        room -= len(rows_of[i])
    values = [
        np.full(len(rows_of[i]), i)
        if color is None
        else _values(clouds[i], color, arrays[i])[rows_of[i]]
        for i, color in enumerate(color_of_each)
    ]
    if len({(each.ndim, each.dtype.kind == "U") for each in values}) > 1:
        raise OpError("view: color must be of one kind for all clouds")
    shown = [each[rows_of[i]] for i, each in enumerate(arrays)]
    return np.concatenate(shown), np.concatenate(values)


def _points_and_parts(
    points: Any, color: Any, classes: bool | None, max_points: int
) -> tuple[NDArray[np.float64], list[colors.Part]]:
    named = _several(points)
    if named is None and color is None:
        color = (
            "color"
            if isinstance(points, Cloud) and has_color(points) and points["color"].any()
            else "z"
        )
    clouds = [points] if named is None else list(named.values())
    if named is None or color is None or isinstance(color, str):
        color_of_each = [color] * len(clouds)
    elif isinstance(color, list | tuple) and len(color) == len(clouds):
        color_of_each = [_array("color", each, "biufU") for each in color]
    else:
        raise OpError(f"view: color must be a name, or a list of {len(clouds)} arrays")
    shown, values = _gather(clouds, color_of_each, max_points)
    name = color if isinstance(color, str) else None
    if named and color is None:
        return shown, colors.by_cloud(values, list(named))
    if values.ndim == 2:
        return shown, colors.by_rgb(values)
    if classes is None:
        classes = name != "intensity" and colors.looks_like_labels(values, shown)
    if len(values) and (classes or values.dtype.kind == "U"):
        return shown, colors.by_label(values)
    return shown, colors.by_scale(values, name and colors.as_text(name))


def view(
    points: ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike],
    color: ArrayLike | str | None = None,
    *,
    boxes: ArrayLike | None = None,
    max_points: int = 200_000,
    classes: bool | None = None,
) -> "Figure":
    """Show point clouds in 3-D, to turn and zoom. Needs the `view` extra.

    A notebook displays the figure. Elsewhere, `figure.show()` opens it in a browser, and
    `figure.write_html("scan.html")` saves one file that works offline.

    Parameters
    ----------
    points : Cloud or (N, 3) array, or a list or a dict of them
        Several clouds are overlaid, each in one colour. A dict names them in the legend. Rows
        that are not finite are left out. Map coordinates are drawn relative to a round position,
        which a note in the corner gives.
    color : str, (N,) or (N, 3) array, optional
        An attribute's name or the values, and for several clouds a list of arrays. Labels get a
        legend, with negative ones grey. Measurements lie on a scale from their 1st to their 99th
        percentile. Three columns are red, green and blue: floats up to 1, or numbers up to 255, or
        up to 65535 as in LAS files. None takes a cloud's own colours, or else z.
    boxes : (K, 7) array, optional
        Rows of x, y, z, length, width, height and yaw, as `ops.fit_boxes` gives them. Rows of
        zeros are left out.
    max_points : int
        More points are thinned evenly in space to this many.
    classes : bool, optional
        Whether the values are labels. By default text and booleans are, and floats are not.
        Integers are if they are few, or begin at -1, or are the same for most neighbours.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    try:
        from plotly import graph_objects
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "open3dlike.view needs Plotly: pip install 'open3dlike[view]'", name="plotly"
        ) from error

    frames = _rows("boxes", [] if boxes is None else boxes, 7)
    if not np.isfinite(frames).all():
        raise OpError("view: boxes must be finite")
    if operator.index(max_points) < 1:
        raise OpError(f"view: max_points must be >= 1, got {max_points}")
    shown, parts = _points_and_parts(points, color, classes, max_points)
    outlines = scene.box_outlines(frames[frames.any(axis=1)])
    corners = outlines[~np.isnan(outlines[:, 0])]
    origin = scene.local_origin(shown if len(shown) else corners)
    is_stray = scene.is_stray(shown)

    def trace(positions: NDArray[np.float64], **style: Any) -> Any:
        x, y, z = np.ascontiguousarray((positions - origin).clip(-1e38, 1e38).T, np.float32)
        return graph_objects.Scatter3d(x=x, y=y, z=z, **style)

    # Plotly draws each marker as a mesh, and a square is the smallest.
    dot = {"size": float(np.clip(130 / (len(shown) + 1) ** 0.5, 0.7, 3)), "symbol": "square"}
    traces = [
        trace(
            shown[part.rows],
            name=part.name or "points",
            showlegend=part.name is not None,
            mode="markers",
            marker=dot | part.marker,
            hovertext=part.values,
        )
        for part in parts
    ]
    if len(outlines):
        style = {"line": {"color": "black", "width": 2}, "hoverinfo": "skip", "showlegend": False}
        traces.append(trace(outlines, name="boxes", mode="lines", **style))
    layout = {
        "scene": scene.frame(np.concatenate([shown[~is_stray], corners]) - origin),
        "annotations": scene.notes(origin, int(is_stray.sum())),
        "legend": {
            "title": {"text": colors.as_text(color) if isinstance(color, str) else None},
            "itemsizing": "constant",
            "y": 0.5,
            "yanchor": "middle",
        },
        "margin": {"l": 0, "r": 0, "t": 0, "b": 0},
        "template": "plotly_white",
    }
    return graph_objects.Figure(traces, layout)
