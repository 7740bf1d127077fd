"""Neighbours and samples, as indices."""

import math
from typing import Any

import torch
from torch import Tensor

from open3dlike.compat._arguments import (
    ascending,
    check_count,
    check_radius,
    check_shape,
    check_splits,
    coordinates,
)
from open3dlike.compat._flat_clouds import splits_of_batch
from open3dlike.compat._torch import on_cpu, ops
from open3dlike.compat._tracing import is_empty, may_hold, require

_SPARE_DISTANCE = 1e5
# A point this close to the query counts as the query itself, which is in every ball.
_SAME_POINT = math.sqrt(1e-5)


def _splits(name: str, offset: Tensor, items: int | str = "B") -> Tensor:
    check_shape(name, offset, items)
    return torch.nn.functional.pad(ascending(name, offset), (1, 0))


def _cloud(
    name: str, xyz: Tensor, offset_name: str, offset: Tensor, items: int | str
) -> tuple[Tensor, Tensor]:
    check_shape(name, xyz, "N", 3)
    return coordinates(xyz), check_splits(
        offset_name, _splits(offset_name, offset, items), xyz.shape[0]
    )


def _search_arguments(
    nsample: int, xyz: Tensor, offset: Tensor, new_xyz: Tensor | None, new_offset: Tensor | None
) -> dict[str, Any]:
    points, splits = _cloud("xyz", xyz, "offset", offset, "B")
    if new_offset is None and new_xyz is not None and new_xyz is not xyz:
        rule = "new_xyz needs new_offset"
        if new_xyz.shape[1:] != xyz.shape[1:] or not may_hold(new_xyz.shape[0] == xyz.shape[0]):
            raise ValueError(rule)
        splits = require(splits, new_xyz == xyz, rule)
    if new_xyz is None or new_offset is None or (new_xyz is xyz and new_offset is offset):
        queries, query_splits = points, splits
    else:
        queries, query_splits = _cloud(
            "new_xyz", new_xyz, "new_offset", new_offset, offset.shape[0]
        )
    k = check_count("nsample", nsample)
    return {
        "points": points,
        "queries": queries,
        "k": k,
        "row_splits": splits,
        "queries_row_splits": query_splits,
    }


def _padded(op: Any, given: dict[str, Any], **options: Any) -> tuple[Tensor, Tensor]:
    shape = given["queries"].shape[0], given["k"]
    if is_empty(*shape):
        return given["points"].new_empty(shape, dtype=torch.int32), given["points"].new_empty(shape)
    indices, squared = op(**given, **options)
    return indices.int(), torch.where(indices < 0, _SPARE_DISTANCE, squared.sqrt())


@on_cpu
def knn_query(
    nsample: int,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Indices and distances, `(M, nsample)`, nearest first, padded with -1 and 1e5."""
    return _padded(ops.search_padded, _search_arguments(nsample, xyz, offset, new_xyz, new_offset))


def _shell(max_radius: float, min_radius: float) -> dict[str, float]:
    inner, outer = check_radius("min_radius", min_radius), check_radius("max_radius", max_radius)
    if inner >= outer:
        raise ValueError(f"min_radius must be under max_radius, got {inner} and {outer}")
    return {"min_radius": inner, "max_radius": outer, "core_radius": _SAME_POINT}


@on_cpu
def ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """As `knn_query`, among the points between the radii. Rows have the original's order."""
    given = _search_arguments(nsample, xyz, offset, new_xyz, new_offset)
    return _padded(ops.search_shell, given, **_shell(max_radius, min_radius))


@on_cpu
def random_ball_query(
    nsample: int,
    max_radius: float,
    min_radius: float,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The first points between the radii, in one random order of the item."""
    given = _search_arguments(nsample, xyz, offset, new_xyz, new_offset)
    seed = torch.randint(2**62, (), device="cpu")
    return _padded(ops.search_shell, given, **_shell(max_radius, min_radius), seed=seed)


@on_cpu
def farthest_point_sampling(xyz: Tensor, offset: Tensor, new_offset: Tensor) -> Tensor:
    """The picks of all items, each from its first point on. `new_offset` splits them."""
    points, splits = _cloud("xyz", xyz, "offset", offset, "B")
    counts = _splits("new_offset", new_offset, offset.shape[0]).diff()
    rule = "new_offset asks for points of an item that has none in offset"
    counts = require(counts, (counts == 0) | (splits.diff() > 0), rule)
    if is_empty(points.shape[0]):
        return counts.new_empty(0, dtype=torch.int32)
    picks: Tensor = ops.padded_furthest_points(points, counts, torch.zeros_like(counts), splits)
    return picks.int()


def offset2batch(offset: Tensor) -> Tensor:
    """The item of each point, as int64."""
    return torch.repeat_interleave(_splits("offset", offset).diff())


def batch2offset(batch: Tensor) -> Tensor:
    """The end of each item, as int32."""
    check_shape("batch", batch, "N")
    return splits_of_batch("batch", batch, batch.shape[0])[1:].int()
