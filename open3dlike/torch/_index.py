"""The gradients of an `Index`'s distances.

Autograd cannot see the points inside the index's handle. So the search runs on constants, and the
pairs that it finds are measured again by an op that takes the points as a tensor.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

import open3dlike
from open3dlike import Handle, Op
from open3dlike.torch._adapter import adapter_of
from open3dlike.torch._host import HOST
from open3dlike.torch._tensors import is_tracked as is_tracked

_neighbor_distances: Op = vars(open3dlike.ops)["_internal"].neighbor_distances


def search_with_gradients(
    op: Op, get_points: Callable[[], Any], handle: Handle, queries: Any, *options: Any
) -> Any:
    """Calls `op`. `get_points` gives the index's points as an ndarray, if they need no gradient."""
    if is_dynamo_compiling():
        uncompiled = torch.compiler.disable(search_with_gradients)  # type: ignore[no-untyped-call]
        return uncompiled(op, get_points, handle, queries, *options)
    adapter = adapter_of(op)
    given = op.bind(handle, *map(HOST.constant, (queries, *options)))
    found = adapter.pack(adapter.call(given, adapter.arguments.tensors_in(given)))
    points = handle.sources["points"] if handle.sources else torch.from_numpy(get_points())
    if not isinstance(queries, Tensor):
        queries = np.array(op.convert_argument(op.keywords.index("queries"), queries))
    metric = dict(zip(op.keywords, given, strict=True)).get("metric", "euclidean")
    if not len(points) and len(found.indices):  # An empty VoxelMap has no dimension yet.
        points = points.reshape(0, queries.reshape(len(found.indices), -1).shape[1])
    again = _neighbor_distances(
        points,
        queries.reshape(-1, points.shape[1]),
        found.indices,
        getattr(found, "row_splits", None),
        metric,
    )
    # The search's own bits, with the derivatives of the second measurement.
    zeros = (again - again.detach()).to(found.distances.dtype)
    return found._replace(distances=found.distances + zeros)
