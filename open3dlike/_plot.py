"""The picture of the demo's stages."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Stage(NamedTuple):
    title: str
    points: NDArray[Any]
    values: NDArray[Any]
    #: What the values measure, or None if they only number groups.
    meaning: str | None
    background: NDArray[Any] | None = None


def draw_stages(stages: list[Stage], path: str) -> None:
    """Six stages from above, without the stray points far out."""
    from matplotlib.figure import Figure

    low, high = np.percentile(stages[0].points[:, :2].astype(np.float64), [0.5, 99.5], axis=0)
    margin = (high - low).max() / 25 or 1
    (left, bottom), (right, top) = low - margin, high + margin
    height = 1.5 + 8.5 * np.clip((top - bottom) / (right - left), 0.4, 1.2)
    figure = Figure(figsize=(16, height), dpi=110, layout="constrained")
    for place, stage in enumerate(stages):
        axes = figure.add_subplot(2, 3, place + 1, xlim=(left, right), ylim=(bottom, top))
        axes.set(title=stage.title, aspect="equal")
        if stage.background is not None:
            x, y = stage.background[:, :2].T
            axes.scatter(x, y, 0.5, color="0.85", linewidths=0)
        size = np.clip(3e4 / len(stage.points), 0.5, 12)
        order = np.argsort(stage.values, kind="stable")
        (x, y), values = stage.points[order, :2].T, stage.values[order]
        if stage.meaning is None:
            axes.scatter(x, y, 2 * size, values % 10, cmap="tab10", linewidths=0)
        else:
            least, most = np.percentile(values, [2, 98])
            dots = axes.scatter(x, y, size, values, vmin=least, vmax=most, linewidths=0)
            figure.colorbar(dots, label=stage.meaning, shrink=0.7)
    figure.savefig(path)
