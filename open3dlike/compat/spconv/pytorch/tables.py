"""Layers that take or give a list of sparse tensors."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from open3dlike.compat._arguments import assert_that
from open3dlike.compat._tracing import require
from open3dlike.compat.spconv.pytorch.core import SparseConvTensor, are_equal
from open3dlike.compat.spconv.pytorch.modules import SparseModule


def _aligned_features(caller: str, tensors: Sequence[SparseConvTensor]) -> list[Tensor]:
    first, rule = (
        tensors[0],
        f"{caller}: the tensors must have the same shape and indices; sparse_add takes any",
    )
    features = []
    for each in tensors:
        sizes = [[x.batch_size, *x.spatial_shape, *x.indices.shape] for x in (each, first)]
        assert_that(are_equal(*sizes), rule)
        if each.indices is first.indices:
            features.append(each.features)
        else:
            is_same = each.indices == first.indices
            features.append(require(each.features, is_same, rule, error=AssertionError))
    return features


class JoinTable(SparseModule):
    """Concatenates the channels of tensors that have the same sites."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return input[0].replace_feature(torch.cat(_aligned_features("JoinTable", input), dim=1))


class AddTable(SparseModule):
    """Adds the features of tensors that have the same sites."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        first, *rest = _aligned_features("AddTable", input)
        assert_that(
            all(are_equal(each.shape, first.shape) for each in rest),
            "AddTable: the tensors must have the same channels",
        )
        return input[0].replace_feature(sum(rest, first))


class ConcatTable(SparseModule):
    """Gives its input to each of its modules, and lists the results."""

    def add(self, module: nn.Module) -> Self:
        """Appends a module."""
        self.add_module(str(len(self._modules)), module)
        return self

    def forward(self, input: Any) -> list[Any]:
        modules: Any = self._modules.values()
        return [module(input) for module in modules]
