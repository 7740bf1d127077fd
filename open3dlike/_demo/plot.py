"""The demo's picture: a scan, and beside it its ground and objects."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from open3dlike._demo.steps import Scene
from open3dlike._view.colors import CLASS_COLORS, class_numbers
from open3dlike._view.scene import box_outlines

_GROUND_COLOR = "#cfc6b0"
#: The camera: turned about z, and then raised, in radians.
_TURN, _RAISE = np.radians([-20, 36])


def _project(points: NDArray[Any]) -> NDArray[np.float64]:
    """Right, up, and towards the camera."""
    cos, sin = np.cos(_TURN), np.sin(_TURN)
    right, away, up = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    cos, sin = np.cos(_RAISE), np.sin(_RAISE)
    return np.asarray(points @ np.transpose([right, sin * away + cos * up, sin * up - cos * away]))


def draw_scene(scene: Scene, path: str) -> None:
    """An oblique view of the part that holds most of the points."""
    from matplotlib.colors import to_rgba_array
    from matplotlib.figure import Figure

    origin = np.median(scene.points, axis=0).astype(np.float64)
    seen = _project(scene.points - origin)
    order = np.argsort(seen[:, 2])
    low, high = np.percentile(seen[:, :2], [2, 98], axis=0)
    margin = (high - low).max() / 20 or 1
    (left, bottom), (right, top) = low - margin, high + margin
    shape = float(np.clip((top - bottom) / (right - left), 0.3, 1.2))
    figure = Figure(figsize=(14, 0.5 + 7 * shape), dpi=130, layout="constrained")
    before, after = figure.subplots(1, 2)
    dots = {"s": float(np.clip(6e4 / len(seen), 0.6, 12)), "linewidths": 0}
    x, y = seen[order, :2].T

    z = scene.points[order, 2]
    lowest, highest = np.percentile(z, [1, 99])
    before.scatter(x, y, c=z, vmin=lowest, vmax=highest, **dots)
    before.set_title(f"{len(seen):,} points, coloured by z")

    palette = to_rgba_array([*CLASS_COLORS, _GROUND_COLOR])
    places = np.where(scene.is_ground, len(CLASS_COLORS), class_numbers(scene.labels))
    after.scatter(x, y, c=palette[places[order]], **dots)
    edges = _project(box_outlines(scene.boxes) - origin)
    after.plot(edges[:, 0], edges[:, 1], color="0.15", linewidth=0.45)
    after.set_title(f"The ground and {scene.labels.max() + 1:,} objects, the smaller ones in boxes")
    for axes in before, after:
        axes.set(xlim=(left, right), ylim=(bottom, top), aspect="equal", xticks=[], yticks=[])
        axes.spines[:].set_color("0.85")
    figure.savefig(path)
