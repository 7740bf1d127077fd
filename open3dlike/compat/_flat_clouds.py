"""What torch_cluster and pyg_lib share: their point ops, on flat clouds with row splits."""

import math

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


def as_rows(name: str, points: Tensor) -> Tensor:
    if not isinstance(points, Tensor) or points.ndim != 1:
        check_shape(name, points, "N", "D")
    rows = points[:, None] if points.ndim == 1 else points
    if len(rows) and not rows.shape[1]:
        raise ValueError(f"{name} must have at least one column, got {tuple(rows.shape)}")
    return rows


def splits_of_batch(name: str, batch: Tensor, rows: int, batch_size: int | None = None) -> Tensor:
    check_shape(name, batch, rows)
    batch = ascending(name, batch)
    items = int(batch[-1]) + 1 if rows else 0
    if batch_size is not None and batch_size < items:
        raise ValueError(f"batch_size is {batch_size}, but {name} has the item {items - 1}")
    return torch.searchsorted(batch, torch.arange((batch_size or items) + 1, device="cpu"))


def _extended(splits: Tensor | None, rows: int, items: int) -> Tensor:
    """With empty items at the end. None is one item."""
    splits = torch.tensor([0, rows], device="cpu") if splits is None else splits
    return torch.cat([splits, splits.new_full((items + 1 - len(splits),), rows)])


class Clouds:
    """Two clouds, x and y, with row splits for the same number of items."""

    def __init__(self, x: Tensor, y: Tensor) -> None:
        self.x = coordinates(as_rows("x", x))
        self.y = self.x if y is x else coordinates(as_rows("y", y))
        self.is_empty = not len(self.x) or not len(self.y)
        if not self.is_empty:
            check_shape("y", self.y, "M", self.x.shape[1])
        self.x_splits: Tensor | None = None
        self.y_splits: Tensor | None = None
        self.names = "batch_x", "batch_y"

    def _split(self, x_splits: Tensor | None, y_splits: Tensor | None) -> "Clouds":
        given = [each for each in (x_splits, y_splits) if each is not None]
        if not given:
            return self
        if len(given) == 1 and not self.is_empty and given[0][1] != given[0][-1]:
            raise ValueError(f"there are several items, so give both {' and '.join(self.names)}")
        items = max(1, *(len(each) - 1 for each in given))
        self.x_splits = _extended(x_splits, len(self.x), items)
        same = y_splits is x_splits and self.y is self.x
        self.y_splits = self.x_splits if same else _extended(y_splits, len(self.y), items)
        return self

    def with_batch(self, batch: Tensor | None, batch_size: int | None) -> "Clouds":
        """For a graph, where y is x."""
        splits = None if batch is None else splits_of_batch("batch", batch, len(self.x), batch_size)
        return self._split(splits, splits)

    def with_batches(
        self, batch_x: Tensor | None, batch_y: Tensor | None, batch_size: int | None = None
    ) -> "Clouds":
        return self._split(
            *(
                None if batch is None else splits_of_batch(name, batch, len(points), batch_size)
                for name, batch, points in [
                    ("batch_x", batch_x, self.x),
                    ("batch_y", batch_y, self.y),
                ]
            )
        )

    def with_splits(self, ptr_x: Tensor | None, ptr_y: Tensor | None) -> "Clouds":
        self.names = "ptr_x", "ptr_y"
        return self._split(
            None if ptr_x is None else check_splits("ptr_x", ptr_x, len(self.x)),
            None if ptr_y is None else check_splits("ptr_y", ptr_y, len(self.y)),
        )

    def _edges(self, k: int, radius: float | None, **options: str | bool) -> Tensor:
        if self.is_empty or not k or radius == 0:
            return torch.empty((2, 0), dtype=torch.int64, device="cpu")
        splits = {"row_splits": self.x_splits, "queries_row_splits": self.y_splits}
        edges: Tensor = ops.search_edges(
            self.x, self.y, min(k, len(self.x)), radius, **splits, **options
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
        if not len(self.x):
            return torch.empty(0, dtype=torch.int64, device="cpu")
        if not len(self.y):
            raise ValueError("y has no points, so none is nearest")
        if self.x_splits is not None and self.y_splits is not None:
            has_x, has_y = self.x_splits.diff() > 0, self.y_splits.diff() > 0
            if not torch.equal(has_x, has_y):
                raise ValueError(f"{' and '.join(self.names)} must name the same items")
        splits = {"row_splits": self.y_splits, "queries_row_splits": self.x_splits}
        indices: Tensor = ops.search_padded(self.y, self.x, 1, **splits)[0][:, 0]
        if indices.min() < 0:
            raise ValueError(f"x[{int(indices.argmin())}] has no nearest y: x and y must be finite")
        return indices


def ratio_like(src: Tensor, ratio: float) -> Tensor:
    """A ratio in the points' dtype. TorchScript compiles this."""
    return torch.tensor(
        ratio, dtype=src.dtype if src.is_floating_point() else torch.float32, device="cpu"
    )


def fps(src: Tensor, splits: Tensor, ratio: Tensor, random_start: bool) -> Tensor:
    points, lengths = as_rows("src", src.flatten(1) if src.ndim > 2 else src), splits.diff()
    if ratio.numel() != 1:
        check_shape("ratio", ratio, len(lengths))
    # The product has the ratio's dtype, as in the original: in float32, 50 points at 0.3 give 16.
    ratio = ratio.detach().flatten()
    product = lengths.to(ratio.dtype) * ratio if ratio.is_floating_point() else lengths * ratio
    # An item may have more points than float16 can count.
    counts = product.double().where(product.isfinite(), lengths * ratio.double()).ceil()
    if not ((ratio >= 0).all() and (counts < 2**62).all()):
        raise ValueError(f"ratio must be finite and >= 0, got {ratio.tolist()}")
    if not len(points):
        return torch.empty(0, dtype=torch.int64, device="cpu")
    start = random_starts(lengths) if random_start else torch.zeros_like(lengths)
    picks: Tensor = ops.padded_furthest_points(coordinates(points), counts.long(), start, splits)
    return picks


def grid_cluster(pos: Tensor, size: Tensor, start: Tensor | None, end: Tensor | None) -> Tensor:
    pos = as_rows("pos", pos.flatten(1) if pos.ndim > 2 else pos).detach()
    for name, each in ("size", size), ("start", start), ("end", end):
        if each is not None and each.numel() != pos.shape[1]:
            check_shape(name, each, pos.shape[1])
    if not (size > 0).all():
        raise ValueError(f"size must be > 0, got {size.tolist()}")
    if not len(pos):
        return torch.empty(0, dtype=torch.int64, device="cpu")
    if not pos.is_floating_point():
        pos = pos.double()  # Differences of narrow integers would wrap around.
    size = size.detach().flatten()
    start = pos.amin(0) if start is None else start.detach().flatten()
    end = pos.amax(0) if end is None else end.detach().flatten()
    cells, last = (pos - start) / size, (end.to(torch.result_type(end, pos)) - start) / size
    if not (cells.abs().max().double() < 2**62 and last.isfinite().all()):
        raise ValueError("pos, start and end must be finite, and so must (pos - start) / size")
    lengths = [int(each) + 1 for each in last.tolist()]
    if abs(math.prod(lengths)) >= 2**63:
        raise ValueError(f"size is too small: int64 cannot number a grid of {lengths} cells")
    strides = [math.prod(lengths[:axis]) for axis in range(len(lengths))]
    return (cells.long() * torch.tensor(strides, device="cpu")).sum(1)


def is_query_first(flow: str) -> bool:
    """Whether row 0 of a graph's edges holds the centres."""
    if flow not in ("source_to_target", "target_to_source"):
        raise ValueError(f"flow must be 'source_to_target' or 'target_to_source', got {flow!r}")
    return flow == "target_to_source"
