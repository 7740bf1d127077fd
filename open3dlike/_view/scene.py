"""The axes and the camera of a figure."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SQUARE = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
#: One stroke over all twelve edges of a box. A row of NaN ends it.
_STROKE = np.array([(*corner, z) for z in (-1, 1) for corner in _SQUARE] + [(np.nan,) * 3])[
    [0, 1, 2, 3, 0, 4, 5, 1, 5, 6, 2, 6, 7, 3, 7, 4, 8]
]
#: The camera is turned by this from the side of the longer axis.
_TURN = np.radians(16)
#: Plotly sees 45 degrees from top to bottom. The frame is taken to be a third wider than high,
#: and its margin is left to the ticks and titles.
_HALF_VIEW = np.tan(np.pi / 8) * np.array([1.33 * 0.8, 0.85])
#: Between two ticks, and from the last one to a corner, as parts of the frame's height.
_TICK_GAP, _CORNER_GAP = 0.09, 0.035


def box_outlines(boxes: NDArray[Any]) -> NDArray[np.float64]:
    """A line along the edges of all boxes, with rows of NaN between them."""
    along, across, up = np.moveaxis(_STROKE * boxes[:, None, 3:6] / 2, 2, 0)
    cos, sin = np.cos(boxes[:, 6:]), np.sin(boxes[:, 6:])
    offsets = np.stack([along * cos - across * sin, along * sin + across * cos, up], axis=2)
    return np.asarray(boxes[:, None, :3] + offsets, np.float64).reshape(-1, 3)


def local_origin(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """A round position near a cloud that lies far out, since WebGL computes in float32."""
    if not len(points):
        return np.zeros(3)
    low, middle, high = np.percentile(points, [10, 50, 90], axis=0)
    step = 10 ** np.ceil(np.log10((high - low).max() or 1))
    return np.where(np.abs(middle) > 10 * step, np.round(middle / step) * step, 0)


def is_stray(points: NDArray[np.float64]) -> NDArray[np.bool_]:
    """The few points, if any, so far out that framing them would leave the others a speck."""
    if len(points) < 200:
        return np.zeros(len(points), bool)
    low, high = np.percentile(points, [0.5, 99.5], axis=0)
    reach = (high - low).max() or np.inf
    return np.asarray(((points < low - reach) | (points > high + reach)).any(axis=1))


def _camera(
    ratios: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """The eye and its target from which the box just fits, and the length that each axis shows."""
    turn = _TURN if ratios[0] >= ratios[1] else np.pi / 2 - _TURN
    # A flat cloud is seen from higher up.
    rise = np.radians(np.interp(ratios[2] / ratios[:2].max(), [0.1, 0.8], [52, 24]))
    back = np.array([-np.sin(turn), -np.cos(turn), np.tan(rise)]) * np.cos(rise)
    right = np.array([np.cos(turn), -np.sin(turn), 0])
    screen = np.array([right, np.cross(back, right)])
    corners = np.array(list(itertools.product((-0.5, 0.5), repeat=3))) * ratios
    seen, nearer = corners @ screen.T, corners @ back
    # At a distance d, a corner is in view if it is within (d - nearer) * _HALF_VIEW of the target.
    highest = (seen + nearer[:, None] * _HALF_VIEW).max(axis=0)
    lowest = (seen - nearer[:, None] * _HALF_VIEW).min(axis=0)
    distance = ((highest - lowest) / (2 * _HALF_VIEW)).max()
    target = (highest + lowest) / 2 @ screen
    lengths = ratios * np.linalg.norm(screen, axis=0) / (2 * distance * np.tan(np.pi / 8))
    return target + distance * back, target, lengths


def _ticks(low: float, high: float, length: float) -> list[float]:
    """Round numbers that keep clear of each other, and of those of other axes at the corners."""
    gap, margin = (high - low) * _TICK_GAP / length, (high - low) * _CORNER_GAP / length
    power = 10 ** np.floor(np.log10(gap))
    step = next(each * power for each in (1, 2, 5, 10) if each * power >= gap * 0.999)
    numbers = np.arange(np.ceil((low + margin) / step), np.floor((high - margin) / step) + 1)
    return [float(f"{each * step + 0:.12g}") for each in numbers]


def notes(origin: NDArray[np.float64], stray_count: int) -> list[dict[str, Any]]:
    """In a corner of the figure. In the titles of the axes, they would run into the ticks."""
    lines = []
    if origin.any():
        lines.append(f"Relative to ({', '.join(f'{each:.15g}' for each in origin)})")
    if stray_count:
        lines.append(f"Far points outside the axes: {stray_count:,}")
    place = {"xref": "paper", "yref": "paper", "x": 0, "y": 1, "align": "left", "showarrow": False}
    return [{"text": "<br>".join(lines), **place}] if lines else []


def frame(shown: NDArray[np.float64]) -> dict[str, Any]:
    """Axes of one scale around the points. Plotly's own mode for that fails on a flat cloud."""
    shown = shown if len(shown) else np.zeros((1, 3))
    low, high = shown.min(axis=0), shown.max(axis=0)
    margin = (high - low).max() / 100 or 1
    low, high = low - margin, high + margin
    ratios = 2 * (high - low) / (high - low).max()
    eye, target, lengths = _camera(ratios)

    def vector(values: NDArray[np.float64]) -> dict[str, float]:
        return dict(zip("xyz", values.tolist(), strict=True))

    scene: dict[str, Any] = {
        "aspectmode": "manual",
        "aspectratio": vector(ratios),
        "camera": {"eye": vector(eye), "center": vector(target)},
    }
    for name, first, last, length in zip("xyz", low, high, lengths, strict=True):
        ticks = _ticks(first, last, length)
        scene[f"{name}axis"] = {
            "range": [first, last],
            "title": {"text": name if length > 2 * _CORNER_GAP else "", "font": {"size": 13}},
            "tickvals": ticks,
            "ticktext": [f"{each:.12g}" for each in ticks],
            "tickangle": 0,
            "ticks": "outside",
            "tickcolor": "#c8d4e3",
        }
    return scene
