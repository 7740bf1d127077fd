"""Points with named attributes."""

import html
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from open3dlike._runtime.containers import unwrap
from open3dlike._runtime.files import unknown

AXES = ("x", "y", "z")
_PICKLE_FORMAT = 1
_ROWS_SHOWN = 5
#: What a depth frame says of its rows, and a selection of them cannot.
_GRID = ("width", "height")


def as_array(name: str, given: Any) -> NDArray[Any]:
    """Whatever an op takes for an array. `name` begins the message of an error."""
    if hasattr(given, "detach"):  # A tensor, which may record gradients or have no NumPy dtype.
        given = given.detach().cpu()
        if given.is_floating_point() and given.element_size() < 4:
            given = given.float()
    try:
        given = unwrap(given)
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} is not an array: {error}") from None
    if np.ma.is_masked(given):
        raise ValueError(f"{name} has masked entries; fill them or leave their rows out")
    return array


def coordinate_dtype(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    return np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64


def _as_points(given: ArrayLike) -> NDArray[Any]:
    points = as_array("Cloud: points", given)
    if points.dtype.kind not in "fiu":
        raise ValueError(f"Cloud: points must hold real numbers, got {points.dtype}")
    if points.shape != (0,) and (points.ndim != 2 or points.shape[1] != 3):
        raise ValueError(f"Cloud: points has invalid shape {points.shape}, expected (N, 3)")
    points = np.ascontiguousarray(points, coordinate_dtype(points.dtype))
    return points if points.ndim == 2 else points.reshape(0, 3)


def as_attribute(name: str, given: Any, count: int) -> NDArray[Any]:
    """An array with `count` rows. One value stands for all of them."""
    if not isinstance(name, str) or not name or name in AXES:
        raise ValueError(f"Cloud: an attribute's name must be text but x, y or z, got {name!r}")
    values = as_array(f"Cloud: {name!r}", given)
    if values.dtype == object and all(isinstance(each, str) for each in values.flat):
        values = values.astype(str)
    if values.dtype.hasobject or values.dtype.names:
        raise ValueError(f"Cloud: {name!r} must hold numbers or text, got {values.dtype}")
    if values.ndim == 0:
        return np.full(count, values)
    if len(values) != count:
        raise ValueError(f"Cloud: {name!r} has {len(values):,} rows, for {count:,} points")
    return values


class Cloud:
    """Points, their attributes, and what their file says of itself.

    Every op takes a cloud for its points, without a copy. `cloud["height"]` reads, sets or deletes
    an attribute, and "x", "y" and "z" are the columns of the points. A mask, a slice or an array
    of row numbers gives a cloud of those rows.

    Parameters
    ----------
    points : (N, 3) array
        float32 stays float32, and other numbers become float64.
    **attributes : arrays with N rows
        The common names are `color` (N, 3), `normals` (N, 3) and `intensity`.

    Attributes
    ----------
    points : (N, 3) array, in C order
    attributes : dict of arrays
    metadata : dict
        Such as "crs", the coordinate system, or a depth frame's "width" and "height".

    See Also
    --------
    open3dlike.read, open3dlike.write

    Examples
    --------
    >>> cloud = Cloud([[0, 0, 0], [1, 0, 5]], intensity=[0.5, 0.25])
    >>> cloud[cloud["z"] > 2]["intensity"]
    array([0.25])
    """

    __module__ = "open3dlike"  # Pickles name the class by this.
    __iter__ = None  # Python would otherwise walk through it by row numbers.
    __slots__ = ("_points", "attributes", "metadata")  # So `cloud.height = ...` is an error.

    def __init__(self, points: ArrayLike, **attributes: ArrayLike) -> None:
        self._points = _as_points(points)
        self.attributes: dict[str, NDArray[Any]] = {}
        self.metadata: dict[str, Any] = {}
        if isinstance(points, Cloud):
            self.attributes.update(points.attributes)
            self.metadata.update(points.metadata)
        for name, values in attributes.items():
            self.attributes[name] = as_attribute(name, values, len(self))

    @property
    def points(self) -> NDArray[Any]:
        return self._points

    @points.setter
    def points(self, given: ArrayLike) -> None:
        points = _as_points(given)
        if len(points) != len(self):
            raise ValueError(f"Cloud: points must keep its {len(self):,} rows, got {len(points):,}")
        self._points = points

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        points = np.array(self._points, dtype) if copy else np.asarray(self._points, dtype)
        if copy is False and points is not self._points:
            raise ValueError(f"Cloud: points of {self._points.dtype} need a copy to be {dtype}")
        return points

    def __len__(self) -> int:
        return len(self._points)

    def __contains__(self, name: object) -> bool:
        return name in AXES or name in self.attributes

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: slice | ArrayLike) -> Self: ...
    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self._select(key)
        if key not in self:
            raise KeyError(unknown("attribute", key, self.attributes))
        return self._points[:, AXES.index(key)] if key in AXES else self.attributes[key]

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        if isinstance(name, str) and name in AXES:
            points = self._points.copy()  # The caller, or a slice of this cloud, may share them.
            points[:, AXES.index(name)] = as_array(f"Cloud: {name!r}", values)
            self._points = points
        else:
            self.attributes[name] = as_attribute(name, values, len(self))

    def __delitem__(self, name: str) -> None:
        del self.attributes[name]

    def _select(self, rows: Any) -> Self:
        if not isinstance(rows, slice):
            is_tuple = isinstance(rows, tuple)
            rows = np.zeros(()) if is_tuple else as_array("Cloud: the index", rows)
            if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "biu"):
                raise TypeError(
                    "Cloud: the index must be a name, a mask, a slice or an array of row numbers; "
                    "for anything else, index cloud.points"
                )
            if rows.dtype != bool:
                rows = rows.astype(np.intp, copy=False)
            elif len(rows) == len(self):
                rows = np.flatnonzero(rows)
            else:
                raise IndexError(
                    f"Cloud: the mask has {len(rows):,} rows, for {len(self):,} points"
                )
        part = type(self)(self._points[rows])
        part.attributes = {name: values[rows] for name, values in self.attributes.items()}
        part.metadata = {key: each for key, each in self.metadata.items() if key not in _GRID}
        return part

    def __getstate__(self) -> tuple[Any, ...]:
        return _PICKLE_FORMAT, self._points, dict(self.attributes), dict(self.metadata)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] != _PICKLE_FORMAT:
            raise ValueError(
                f"this Cloud was pickled in format {state[0]!r}, and this open3dlike reads only "
                f"format {_PICKLE_FORMAT}: upgrade open3dlike"
            )
        _, self._points, self.attributes, self.metadata = state

    def _summary(self) -> list[str]:
        lines = [f"Cloud of {len(self):,} points, {self._points.dtype}"]
        digits = 7 if self._points.dtype == np.float32 else 11
        for axis, values in zip(AXES, self._points.T, strict=True):
            if len(values):
                low, high = np.fmin.reduce(values), np.fmax.reduce(values)
                lines.append(f"{axis}: {low:.{digits}g} to {high:.{digits}g}")
        if crs := self.metadata.get("crs"):
            text = str(crs)
            lines.append(f"crs: {text if len(text) < 70 else text[:67] + '...'}")
        return lines

    def __repr__(self) -> str:
        lines = self._summary()
        for name, values in self.attributes.items():
            shape = f" {values.shape[1:]}" if values.ndim > 1 else ""
            lines.append(f"{name if name.isprintable() else repr(name)}: {values.dtype}{shape}")
        return "\n  ".join(lines)

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[Any]) -> str:
            texts = (f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells)
            return f"<tr>{''.join(texts)}</tr>"

        names = [*AXES, *self.attributes]
        columns = [self[name] for name in names]
        rows = [row("th", ["", *names]), row("td", ["", *(each.dtype for each in columns)])]
        first = range(min(_ROWS_SHOWN, len(self)))
        last = range(max(len(first), len(self) - _ROWS_SHOWN), len(self))
        rows += [row("td", [i, *(each[i] for each in columns)]) for i in first]
        if last.start > first.stop:
            rows.append(row("td", ["..."] * (1 + len(names))))
        rows += [row("td", [i, *(each[i] for each in columns)]) for i in last]
        return f"<p>{html.escape('; '.join(self._summary()))}</p><table>{''.join(rows)}</table>"
