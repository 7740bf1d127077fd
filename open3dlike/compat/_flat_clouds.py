"""What torch_cluster and pyg_lib share: their point ops, on flat clouds with row splits."""

import torch
from torch import Tensor

from open3dlike.compat._arguments import (
    ascending,
    check_count,
    check_radius,
    check_shape,
    check_splits,
    coordinates,
    random_starts,
)
from open3dlike.compat._torch import ops
from open3dlike.compat._tracing import (
    count_of_groups,
    is_empty,
    is_known,
    is_traced,
    may_hold,
    require,
)


def as_rows(name: str, points: Tensor) -> Tensor:
    if not isinstance(points, Tensor) or points.ndim != 1:
        check_shape(name, points, "N", "D")
    rows = points[:, None] if points.ndim == 1 else points
    if is_empty(rows.shape[1]) and not is_empty(rows.shape[0]):
        raise ValueError(f"{name} must have at least one column, got {tuple(rows.shape)}")
    return rows


def _counted_splits(name: str, batch: Tensor, batch_size: int | None) -> Tensor:
    """ONNX has no searchsorted."""
    items = count_of_groups(batch) if batch_size is None else batch_size
    batch = require(batch, batch < items, f"{name} has an item beyond batch_size")
    return batch.new_zeros(items + 1).scatter_add(0, batch + 1, torch.ones_like(batch)).cumsum(0)


def one_item(rows: int) -> Tensor:
    return torch.arange(2, device="cpu") * rows


def splits_of_batch(name: str, batch: Tensor, rows: int, batch_size: int | None = None) -> Tensor:
    check_shape(name, batch, rows)
    batch = ascending(name, batch)
    if is_traced():
        return _counted_splits(name, batch, batch_size)
    items = int(batch[-1]) + 1 if rows else 0
    if batch_size is not None and batch_size < items:
        raise ValueError(f"batch_size is {batch_size}, but {name} has the item {items - 1}")
    return torch.searchsorted(batch, torch.arange((batch_size or items) + 1, device=batch.device))


def _extended(splits: Tensor | None, rows: int, items: int) -> Tensor:
    """With empty items at the end. None is one item."""
    splits = one_item(rows) if splits is None else splits
    return torch.cat([splits, splits.new_full((items + 1 - splits.shape[0],), rows)])


class Clouds:
    """Two clouds, x and y, with row splits for the same number of items."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.x = coordinates(as_rows("x", x))
        self.y = self.x if y is x else coordinates(as_rows("y", y))
        self.is_empty = is_empty(self.x.shape[0], self.y.shape[0])
        if not self.is_empty:
            check_shape("y", self.y, "M", self.x.shape[1])
        self.x_splits: Tensor | None = None
        self.y_splits: Tensor | None = None
        self.names = "batch_x", "batch_y"

    def _of_one_item(self, splits: Tensor | None) -> Tensor | None:
        if splits is None or self.is_empty:
            return splits
        rule = f"there are several items, so give both {' and '.join(self.names)}"
        return require(splits, splits[1:] == splits[-1], rule)

    def _split(self, x_splits: Tensor | None, y_splits: Tensor | None) -> "Clouds":
        if x_splits is None and y_splits is None:
            return self
        if x_splits is None or y_splits is None:
            x_splits, y_splits = self._of_one_item(x_splits), self._of_one_item(y_splits)
        items = 1
        for each in x_splits, y_splits:
            if each is not None:
                items = torch.sym_max(items, each.shape[0] - 1)  # type: ignore[no-untyped-call]
        self.x_splits = _extended(x_splits, self.x.shape[0], items)
        same = y_splits is x_splits and self.y is self.x
        self.y_splits = self.x_splits if same else _extended(y_splits, self.y.shape[0], items)
        return self

    def with_batch(self, batch: Tensor | None, batch_size: int | None) -> "Clouds":
        """For a graph, where y is x."""
        splits = (
            None if batch is None else splits_of_batch("batch", batch, self.x.shape[0], batch_size)
        )
        return self._split(splits, splits)

    def with_batches(
        self, batch_x: Tensor | None, batch_y: Tensor | None, batch_size: int | None = None
    ) -> "Clouds":
        return self._split(
            *(
                None if batch is None else splits_of_batch(name, batch, points.shape[0], batch_size)
                for name, batch, points in [
                    ("batch_x", batch_x, self.x),
                    ("batch_y", batch_y, self.y),
                ]
            )
        )

    def with_splits(self, ptr_x: Tensor | None, ptr_y: Tensor | None) -> "Clouds":
        self.names = "ptr_x", "ptr_y"
        return self._split(
            None if ptr_x is None else check_splits("ptr_x", ptr_x, self.x.shape[0]),
            None if ptr_y is None else check_splits("ptr_y", ptr_y, self.y.shape[0]),
        )

    def _edges(self, k: int, radius: float | None, **options: str | bool) -> Tensor:
        if self.is_empty or is_empty(k) or radius == 0:
            return torch.empty((2, 0), dtype=torch.int64, device="cpu")
        splits = {"row_splits": self.x_splits, "queries_row_splits": self.y_splits}
        edges: Tensor = ops.search_edges(
            self.x, self.y, min(k, 2**31 - 1), radius, **splits, **options
        )
        return edges

    def knn(self, k: int, cosine: bool, *, loop: bool = True, query_first: bool = True) -> Tensor:
        """The k nearest of x around each of y. Without `loop`: k + 1, less the pair (i, i)."""
        return self._edges(
            check_count("k", k) + (not loop),
            None,
            metric="cosine" if cosine else "L2",
            same_index="keep" if loop else "drop",
            query_first=query_first,
        )

    def radius(self, r: float, limit: int, *, loop: bool, query_first: bool = True) -> Tensor:
        """The lowest indices of x in an open ball around each of y."""
        return self._edges(
            check_count("max_num_neighbors", limit),
            check_radius("r", r),
            keep="first",
            same_index="keep" if loop else "skip",
            query_first=query_first,
        )

    def nearest(self) -> Tensor:
        """For each of x, the closest of y."""
        if is_empty(self.x.shape[0]):
            return torch.empty(0, dtype=torch.int64, device="cpu")
        if is_empty(self.y.shape[0]):
            raise ValueError("y has no points, so none is nearest")
        x_splits, y_splits = self.x_splits, self.y_splits
        if x_splits is not None and y_splits is not None:
            agree = (x_splits.diff() > 0) == (y_splits.diff() > 0)
            x_splits = require(
                x_splits, agree, f"{' and '.join(self.names)} must name the same items"
            )
        splits = {"row_splits": y_splits, "queries_row_splits": x_splits}
        indices: Tensor = ops.search_padded(self.y, self.x, 1, **splits)[0][:, 0]
        return require(
            indices,
            indices >= 0,
            "x and y must be finite",
            lambda: f": x[{int(indices.argmin())}] has no nearest y",
        )


def ratio_like(src: Tensor, ratio: float) -> Tensor:
    """A ratio in the points' dtype. TorchScript compiles this."""
    return torch.tensor(
        ratio, dtype=src.dtype if src.is_floating_point() else torch.float32, device="cpu"
    )


def fps(src: Tensor, splits: Tensor, ratio: Tensor, random_start: bool) -> Tensor:
    points, lengths = as_rows("src", src.flatten(1) if src.ndim > 2 else src), splits.diff()
    if not is_known(ratio.numel() == 1):
        check_shape("ratio", ratio, lengths.shape[0])
    # The product has the ratio's dtype, as in the original: in float32, 50 points at 0.3 give 16.
    ratio = ratio.detach().flatten()
    product = lengths.to(ratio.dtype) * ratio if ratio.is_floating_point() else lengths * ratio
    # An item may have more points than float16 can count.
    counts = product.double().where(product.isfinite(), lengths * ratio.double()).ceil()
    rule, found = "ratio must be finite and >= 0", lambda: f", got {ratio.tolist()}"
    counts = require(counts.long(), torch.cat([ratio >= 0, counts < 2.0**62]), rule, found)
    if is_empty(points.shape[0]):
        return torch.empty(0, dtype=torch.int64, device="cpu")
    start = random_starts(lengths) if random_start else torch.zeros_like(lengths)
    picks: Tensor = ops.padded_furthest_points(coordinates(points), counts, start, splits)
    return picks


def _not_empty(rows: Tensor, filler: float) -> Tensor:
    """A traced model may get no rows, of which there is no extreme."""
    return torch.nn.functional.pad(rows, (0, 0, 0, 1), value=filler) if is_traced() else rows


def grid_cluster(pos: Tensor, size: Tensor, start: Tensor | None, end: Tensor | None) -> Tensor:
    pos = as_rows("pos", pos.flatten(1) if pos.ndim > 2 else pos).detach()
    for name, each in ("size", size), ("start", start), ("end", end):
        if each is not None and not may_hold(each.numel() == pos.shape[1]):
            check_shape(name, each, pos.shape[1])
    size = require(size, size > 0, "size must be > 0", lambda: f", got {size.tolist()}")
    if is_empty(pos.shape[0]):
        return torch.empty(0, dtype=torch.int64, device="cpu")
    if not pos.is_floating_point():
        pos = pos.double()  # Differences of narrow integers would wrap around.
    size = size.detach().flatten()
    start = _not_empty(pos, torch.inf).amin(0) if start is None else start.detach().flatten()
    end = _not_empty(pos, -torch.inf).amax(0) if end is None else end.detach().flatten()
    cells, last = (
        (pos - start) / size,
        (end.to(torch.promote_types(end.dtype, pos.dtype)) - start) / size,
    )
    rule = "pos, start and end must be finite, and so must (pos - start) / size"
    cells = require(cells.long(), (cells.abs().double() < 2.0**62) & last.isfinite(), rule)
    lengths = (last.double().trunc() + 1).unbind()
    numbers, total = cells[:, 0], lengths[0]
    stride = total.long()  # Exact, unlike the total, but it may wrap around.
    for axis in range(1, len(lengths)):
        numbers, stride = numbers + cells[:, axis] * stride, stride * lengths[axis].long()
        total = total * lengths[axis]
    fits = (total.abs() < 2.0**63).expand(pos.shape[0])
    rule = "size is too small: int64 cannot number the grid"
    return require(numbers, fits, rule, lambda: f" of {[int(each) for each in lengths]} cells")


def is_query_first(flow: str) -> bool:
    """Whether row 0 of a graph's edges holds the centres."""
    if flow not in ("source_to_target", "target_to_source"):
        raise ValueError(f"flow must be 'source_to_target' or 'target_to_source', got {flow!r}")
    return flow == "target_to_source"
