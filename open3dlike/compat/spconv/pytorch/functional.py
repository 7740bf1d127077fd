"""Functions of sparse tensors."""

import torch

from open3dlike.compat._arguments import assert_that
from open3dlike.compat._left_out import RestLeftOut
from open3dlike.compat._torch import on_cpu, ops
from open3dlike.compat._tracing import is_traced
from open3dlike.compat.spconv.pytorch._pairs import find_pairs
from open3dlike.compat.spconv.pytorch.core import Pairs, SparseConvTensor, are_equal

__getattr__ = RestLeftOut(__name__)


@on_cpu
def _reduce_inputs(features: torch.Tensor, pairs: Pairs, reduce: str) -> torch.Tensor:
    inputs = features.index_select(0, pairs.inputs)
    values: torch.Tensor = ops.segment_reduce(inputs, pairs.row_splits, reduce).values
    return values.to(features.dtype)


def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum of the tensors over the union of their sites, which come sorted."""
    assert_that(tens, "sparse_add needs at least one tensor")
    shape, batch_size, channels = (
        tens[0].spatial_shape,
        tens[0].batch_size,
        tens[0].features.shape[1],
    )
    for each in tens:
        assert_that(
            are_equal(
                [*each.spatial_shape, each.batch_size, each.features.shape[1]],
                [*shape, batch_size, channels],
            ),
            "sparse_add: the tensors must have the same spatial_shape, batch_size and channels",
        )
        each._check_rows("sparse_add")
    features = torch.cat([each.features for each in tens])
    joined = SparseConvTensor(
        features, torch.cat([each.indices for each in tens]), shape, batch_size
    )
    ones, zeros = [1] * len(shape), [0] * len(shape)
    unbounded = [torch.iinfo(torch.int32).max] * len(shape)  # Sites may lie beyond the shape.
    union = find_pairs("sparse_add", joined, "strided", unbounded, ones, ones, zeros, ones)
    # Stored pairs hold only for the rows that they were found for, which a tracer cannot compare.
    candidates = () if is_traced() else tens
    kept = [each.indice_dict for each in candidates if torch.equal(each.indices, union.out_indices)]
    total = _reduce_inputs(features, union.pairs, "sum")
    return SparseConvTensor(
        total, union.out_indices, shape, batch_size, indice_dict=kept[0] if kept else None
    )
