"""From a value for each point to the traces that show it."""

import html
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from open3dlike._io.columns import color_in_bits
from open3dlike._scans.index import Index

#: Negative labels first. The other labels take the rest in turn.
CLASS_COLORS = [
    *("#b8b8b8", "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b"),
    *("#e377c2", "#bcbd22", "#17becf", "#393b79", "#e7ba52", "#006d2c", "#a50f7c"),
]
_FEW_VALUES = 20


class Part(NamedTuple):
    """Some of the points, as one trace."""

    rows: NDArray[Any] | slice
    marker: dict[str, Any]
    #: For the legend, if it is listed there.
    name: str | None = None
    #: For each row, what the pointer shows beside its position.
    values: NDArray[Any] | None = None


def as_text(name: object) -> str:
    """Plotly reads some HTML in its labels, and LaTeX between dollars."""
    return html.escape(str(name), quote=False).replace("$", "&#36;")


def class_numbers(labels: NDArray[Any]) -> NDArray[np.uint8]:
    """Places in CLASS_COLORS."""
    return np.where(labels < 0, 0, labels % (len(CLASS_COLORS) - 1) + 1).astype(np.uint8)


def looks_like_labels(values: NDArray[Any], points: NDArray[np.float64]) -> bool:
    """Labels are few, or mark noise by -1, or are the same for most neighbours."""
    if values.dtype.kind not in "iu":
        return values.dtype.kind != "f"
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= _FEW_VALUES or distinct[0] == -1:
        return True
    rows = np.flatnonzero(values != distinct[counts.argmax()])  # That may mean "no return".
    sample = rows[:: len(rows) // 500 + 1]
    neighbors = rows[Index(points[rows]).knn(points[sample], 2).indices]
    return bool(np.mean(values[neighbors[:, 0]] == values[neighbors[:, 1]]) > 0.7)


def as_rgb(color: NDArray[Any]) -> NDArray[np.uint8]:
    """What lies out of range is clipped, and NaN is black."""
    if color.dtype.kind in "bf":
        color = np.nan_to_num(color.astype(np.float64)).clip(0, 65535)
    else:
        color = color.astype(np.int64).clip(0, 65535)
    return color_in_bits(color, 8)


def by_rgb(color: NDArray[np.uint8]) -> list[Part]:
    """As numbers, since Plotly takes 60 microseconds to check each colour that is given as text."""
    return [Part(slice(None), {"color": color / np.float32(255)})]


def by_scale(values: NDArray[Any], title: str | None) -> list[Part]:
    values = values.astype(np.float64)
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [1, 99]) if len(finite) else (0, 1)
    marker = {
        "color": values,
        "colorscale": "Viridis",
        "colorbar": {"title": {"text": title}, "thickness": 12, "len": 0.6},
        **({"cmin": low, "cmax": high} if low < high else {}),
    }
    return [Part(slice(None), marker)]


def by_label(values: NDArray[Any]) -> list[Part]:
    """A trace for each label. If the colours run out, the smaller classes share one trace."""
    labels, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_text = labels.dtype.kind == "U"
    is_grey = np.zeros(len(labels), bool) if is_text else ~(labels >= 0)
    by_size = np.lexsort([-counts, ~is_grey])[: len(CLASS_COLORS) - 1 + is_grey.any()]
    listed = np.sort(by_size)
    # A label keeps its colour from figure to figure, unless two in the legend would share one.
    numbers = np.where(
        is_grey, 0, class_numbers(labels if labels.dtype.kind in "biu" else np.arange(len(labels)))
    )
    colored = listed[~is_grey[listed]]
    if len(set(numbers[colored].tolist())) < len(colored):
        numbers[colored] = np.arange(len(colored)) + 1
    parts = [
        Part(np.flatnonzero(places == i), {"color": CLASS_COLORS[numbers[i]]}, as_text(labels[i]))
        for i in listed
    ]
    if len(listed) < len(labels):
        rows, last = np.flatnonzero(~np.isin(places, listed)), len(CLASS_COLORS) - 1
        scale = [(place / last, each) for place, each in enumerate(CLASS_COLORS)]
        marker = {"color": numbers[places[rows]], "colorscale": scale, "cmin": 0, "cmax": last}
        name = f"{len(labels) - len(listed):,} more"
        parts.append(Part(rows, marker, name, None if is_text else values[rows]))
    return parts


def by_cloud(owners: NDArray[np.intp], names: list[str]) -> list[Part]:
    return [
        Part(np.flatnonzero(owners == i), {"color": CLASS_COLORS[place]}, as_text(name))
        for i, (name, place) in enumerate(
            zip(names, class_numbers(np.arange(len(names))), strict=True)
        )
    ]
