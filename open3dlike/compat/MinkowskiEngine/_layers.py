"""Layers that look at sites or batch items, but have no kernel."""

from typing import Any

import torch
from torch import Tensor, nn

from open3dlike.compat._arguments import assert_that, check_shape
from open3dlike.compat.MinkowskiEngine import _sites
from open3dlike.compat.MinkowskiEngine._convolution import MinkowskiModuleBase
from open3dlike.compat.MinkowskiEngine._sparse_tensor import (
    SparseTensor,
    check_sparse,
    on_key,
    unite,
)
from open3dlike.compat.MinkowskiEngine._tensor import Rows, check_rows


class MinkowskiNetwork(nn.Module):
    """A module that knows its number of dimensions."""

    def __init__(self, D: int) -> None:
        super().__init__()
        self.D = D


class MinkowskiBroadcast(MinkowskiModuleBase):
    """Gives each site its batch item's row of a globally pooled tensor."""

    def _join(self, own: Tensor, spread: Tensor) -> Tensor:
        return spread

    def forward(self, input: Rows, input_glob: SparseTensor) -> Rows:
        input._require_same_manager(check_sparse(self, input_glob))
        count = input_glob.F.shape[0]
        first, rows = _sites.group(torch.cat([input_glob._items(), input._items()])[:, None])
        check_rows("input_glob", input_glob.F, first, "the list of all batch items")
        spread = input_glob.F.index_select(
            0, rows.narrow(0, count, input.F.shape[0]).to(input.device)
        )
        return input._with(self._join(input.F, spread))


class MinkowskiBroadcastAddition(MinkowskiBroadcast):
    """Adds each batch item's pooled row to its sites."""

    def _join(self, own: Tensor, spread: Tensor) -> Tensor:
        return own + spread


class MinkowskiBroadcastMultiplication(MinkowskiBroadcast):
    """Multiplies each site by its batch item's pooled row."""

    def _join(self, own: Tensor, spread: Tensor) -> Tensor:
        return own * spread


class MinkowskiBroadcastConcatenation(MinkowskiBroadcast):
    """Appends each batch item's pooled row to its sites' features."""

    def _join(self, own: Tensor, spread: Tensor) -> Tensor:
        return torch.cat([own, spread], 1)


class MinkowskiPruning(MinkowskiModuleBase):
    """Keeps the sites where a mask is true, on a new map."""

    def forward(self, input: SparseTensor, mask: Tensor) -> SparseTensor:
        x = check_sparse(self, input)
        if mask.ndim == 0:  # Programs squeeze it, also when one site is left.
            mask = mask[None]
        check_shape("mask", mask, "N")
        check_rows("mask", mask, x.F, "the input")
        assert_that(mask.dtype in (torch.bool, torch.uint8), f"mask must be bool, got {mask.dtype}")
        kept = mask.nonzero()[:, 0]
        key = x._manager._add(x._coordinates.index_select(0, kept.cpu()), x._key._id[0], "pruned")
        return on_key(x, key, x.F.index_select(0, kept.to(x.device)))


class MinkowskiUnion(MinkowskiModuleBase):
    """The sum of several tensors, on a new map of all their sites."""

    def forward(self, *inputs: SparseTensor) -> SparseTensor:
        assert_that(inputs, "MinkowskiUnion needs at least one tensor")
        key, rows = unite([check_sparse(self, each) for each in inputs])
        features, count = torch.cat([each.F for each in inputs]), inputs[0]._manager.size(key)
        return on_key(inputs[0], key, _sites.reduce_rows(features, torch.cat(rows), count, "sum"))


class MinkowskiInterpolation(MinkowskiModuleBase):
    """A tensor's features at any positions. Its input and output rows, and weights, may follow."""

    def __init__(self, return_kernel_map: bool = False, return_weights: bool = False) -> None:
        super().__init__()
        self.return_kernel_map, self.return_weights = return_kernel_map, return_weights

    def forward(self, input: SparseTensor, tfield: Tensor) -> Any:
        results: list[Any] = [check_sparse(self, input).features_at_coordinates(tfield)]
        if not self.return_kernel_map and not self.return_weights:
            return results[0]
        pairs, weights = input._corners(tfield)
        if self.return_kernel_map:
            results.append((pairs.inputs.to(input.device), pairs.outputs().int().to(input.device)))
        if self.return_weights:
            results.append(weights[:, 0].to(input.F))
        return tuple(results)


class MinkowskiInstanceNorm(MinkowskiModuleBase):
    """Normalises each channel within each batch item, in evaluation too."""

    def __init__(self, num_features: int, dimension: int | None = None) -> None:
        super().__init__()
        self.num_features = num_features
        self.weight = nn.Parameter(torch.ones(1, num_features))
        self.bias = nn.Parameter(torch.zeros(1, num_features))

    def reset_parameters(self) -> None:
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: Rows) -> Rows:
        if input.F.shape[1] != self.num_features:
            raise RuntimeError(
                f"MinkowskiInstanceNorm takes {self.num_features} channels, "
                f"but its input has {input.F.shape[1]}"
            )
        first, rows = _sites.group(input._items()[:, None])

        def item_mean(values: Tensor) -> Tensor:
            means = _sites.reduce_rows(values, rows, first.shape[0], "mean")
            return means.index_select(0, rows.to(means.device))

        centred = input.F - item_mean(input.F)
        normalised = centred * (item_mean(centred.square()) + 1e-8).rsqrt()
        return input._with(normalised * self.weight + self.bias)
