"""An interactive figure of a point cloud, on Plotly."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from open3dlike import OpError, ops

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

#: Label -1 first. The other labels take the rest in turn.
CLASS_COLORS = [
    *("#b8b8b8", "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b"),
    *("#e377c2", "#bcbd22", "#17becf", "#393b79", "#e7ba52", "#006d2c", "#a50f7c"),
]
_SQUARE = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
#: One stroke over all twelve edges of a box. A row of NaN ends it.
_STROKE = np.array([(*corner, z) for z in (-1, 1) for corner in _SQUARE] + [(np.nan,) * 3])[
    [0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4, 8]
]


def box_outlines(boxes: NDArray[Any]) -> NDArray[np.float64]:
    """A line along the edges of all boxes, with rows of NaN between them."""
    along, across, up = np.moveaxis(_STROKE * boxes[:, None, 3:6] / 2, 2, 0)
    cos, sin = np.cos(boxes[:, 6:]), np.sin(boxes[:, 6:])
    offsets = np.stack([along * cos - across * sin, along * sin + across * cos, up], axis=2)
    return np.asarray(boxes[:, None, :3] + offsets, np.float64).reshape(-1, 3)


def class_numbers(labels: NDArray[Any]) -> NDArray[np.uint8]:
    """Places in CLASS_COLORS."""
    return np.where(labels < 0, 0, labels % (len(CLASS_COLORS) - 1) + 1).astype(np.uint8)


def _numbers(name: str, given: Any) -> NDArray[Any]:
    if np.ma.is_masked(given):
        raise OpError(f"view: {name} has masked entries; fill them or leave their rows out")
    if hasattr(given, "detach"):  # A tensor, which may record gradients or have no NumPy dtype.
        given = given.detach().cpu()
        given = given.double() if given.is_floating_point() else given
    array = np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise OpError(f"view: {name} must hold real numbers, got {array.dtype}")
    return array


def _rows(name: str, given: ArrayLike, width: int) -> NDArray[np.float64]:
    array = _numbers(name, given)
    if array.shape != (0,) and (array.ndim != 2 or array.shape[1] != width):
        raise OpError(f"view: {name} has invalid shape {array.shape}, expected (N, {width})")
    return array.astype(np.float64).reshape(-1, width)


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


def _marker(color: NDArray[Any], title: str | None) -> dict[str, Any]:
    if color.ndim == 2:
        is_fraction = color.dtype.kind in "bf" and not (color > 1).any()
        scaled = np.nan_to_num(color.astype(np.float64)) * (255 if is_fraction else 1)
        packed = np.rint(scaled.clip(0, 255)).astype(np.int64) @ [1 << 16, 1 << 8, 1]
        return {"color": [f"#{each:06x}" for each in packed.tolist()]}
    if color.dtype.kind != "f":
        last = len(CLASS_COLORS) - 1
        scale = [(place / last, each) for place, each in enumerate(CLASS_COLORS)]
        return {"color": class_numbers(color), "colorscale": scale, "cmin": 0, "cmax": last}
    finite = color[np.isfinite(color)].astype(np.float64)
    low, high = np.percentile(finite, [1, 99]) if len(finite) else (0, 1)
    return {
        "color": color.astype(np.float64),
        "colorscale": "Viridis",
        "colorbar": {"title": {"text": title}, "thickness": 12, "len": 0.6},
        **({"cmin": low, "cmax": high} if low < high else {}),
    }


def _scene(shown: NDArray[np.float64], origin: NDArray[np.float64]) -> dict[str, Any]:
    """Axes of one scale. Plotly's own mode for that fails on a flat cloud."""
    shown = shown if len(shown) else np.zeros((1, 3))
    low, high = np.nanmin(shown, axis=0), np.nanmax(shown, axis=0)
    margin = (high - low).max() / 50 or 1
    low, high = low - margin, high + margin
    ratios = 2 * (high - low) / np.linalg.norm(high - low)
    scene: dict[str, Any] = {
        "aspectmode": "manual",
        "aspectratio": dict(zip("xyz", ratios.tolist(), strict=True)),
        "camera": {"eye": {"x": -0.8, "y": -1.15, "z": 1.0}},
    }
    for name, start, first, last in zip("xyz", origin, low, high, strict=True):
        title = f"{name} {'-' if start > 0 else '+'} {abs(start):.15g}" if start else name
        scene[f"{name}axis"] = {"range": [first, last], "title": {"text": title}}
    return scene


def _local_origin(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """A round position near a cloud that lies far out, since WebGL computes in float32."""
    if not len(points):
        return np.zeros(3)
    low, middle, high = np.percentile(points, [10, 50, 90], axis=0)
    step = 10 ** np.ceil(np.log10((high - low).max() or 1))
    return np.where(np.abs(middle) > 10 * step, np.round(middle / step) * step, 0)


def view(
    points: ArrayLike,
    color: ArrayLike | None = None,
    *,
    boxes: ArrayLike | None = None,
    max_points: int = 200_000,
) -> "Figure":
    """Show a point cloud in 3-D, to turn and zoom. Needs the `view` extra.

    A notebook displays the figure. Elsewhere, `figure.show()` opens it in a browser, and
    `figure.write_html("scan.html")` saves one file that works offline.

    Parameters
    ----------
    points : (N, 3) array
        Rows that are not finite are left out. Map coordinates are drawn relative to a round
        position, which the titles of the axes give.
    color : (N,) or (N, 3) array, optional
        Integers and booleans are classes, with negative ones grey. Floats lie on a scale from their
        1st to their 99th percentile. Three columns are red, green and blue: floats up to 1, or
        numbers up to 255, or up to 65535 as in LAS files. None colours by z.
    boxes : (K, 7) array, optional
        Rows of x, y, z, length, width, height and yaw, as `ops.fit_boxes` gives them. Rows of
        zeros are left out.
    max_points : int
        A larger cloud is thinned evenly in space to this many points.

    Returns
    -------
    plotly.graph_objects.Figure
    """
    try:
        from plotly import graph_objects
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "open3dlike.view needs Plotly: install it, or the `view` extra", name="plotly"
        ) from error

    cloud = _rows("points", points, 3)
    values = cloud[:, 2] if color is None else _numbers("color", color)
    if values.shape not in ((len(cloud),), cloud.shape):
        raise OpError(
            f"view: color has invalid shape {values.shape}, "
            f"expected ({len(cloud)},) or ({len(cloud)}, 3)"
        )
    if values.ndim == 2 and (values > 255).any():
        values = values // 256
    frames = _rows("boxes", [] if boxes is None else boxes, 7)
    if not np.isfinite(frames).all():
        raise OpError("view: boxes must be finite")
    if operator.index(max_points) < 1:
        raise OpError(f"view: max_points must be >= 1, got {max_points}")

    rows = np.flatnonzero(np.isfinite(cloud).all(axis=1))
    if len(rows) > max_points:
        rows = rows[_thin(cloud[rows], max_points)]
    cloud, outlines = cloud[rows], box_outlines(frames[frames.any(axis=1)])
    origin = _local_origin(cloud if len(cloud) else outlines[:: len(_STROKE)])
    cloud, outlines = cloud - origin, outlines - origin

    def trace(positions: NDArray[np.float64], **style: Any) -> Any:
        x, y, z = np.ascontiguousarray(positions.T, np.float32)
        return graph_objects.Scatter3d(x=x, y=y, z=z, showlegend=False, **style)

    marker = _marker(values[rows], "z" if color is None else None)
    marker["size"] = float(np.clip(150 / (len(cloud) + 1) ** 0.5, 0.7, 4))
    marker["symbol"] = "square"  # Plotly draws each marker as a mesh, and this is the smallest.
    traces = [trace(cloud, name="points", mode="markers", marker=marker)]
    if len(outlines):
        line = {"color": "black", "width": 2}
        traces.append(trace(outlines, name="boxes", mode="lines", line=line, hoverinfo="skip"))
    layout = {
        "scene": _scene(np.concatenate([cloud, outlines]), origin),
        "margin": {"l": 0, "r": 0, "t": 0, "b": 0},
        "template": "plotly_white",
    }
    return graph_objects.Figure(traces, layout)
