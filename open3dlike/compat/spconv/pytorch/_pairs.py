"""What convolutions and pooling share: a kernel that moves over the grid, and its pairs."""

import functools
import operator
from typing import Any

import numpy as np
import torch
from torch import Tensor

import open3dlike
from open3dlike.compat._arguments import assert_that
from open3dlike.compat._torch import ops
from open3dlike.compat._tracing import is_traced, may_hold
from open3dlike.compat.spconv.core import ConvAlgo
from open3dlike.compat.spconv.pytorch.core import (
    IndiceData,
    Pairs,
    SparseConvTensor,
    as_size,
)
from open3dlike.compat.spconv.pytorch.modules import SparseModule
from open3dlike.compat.spconv.pytorch.ops import get_conv_output_size

#: An int, or one for each axis.
Size = Any


def sizes_of(name: str, value: Size, ndim: int, least: int) -> list[int]:
    sizes = [operator.index(each) for each in (value if np.ndim(value) else [value] * ndim)]
    assert_that(len(sizes) == ndim, f"{name} must be an int or {ndim} of them, got {value}")
    assert_that(min(sizes) >= least, f"{name} must be at least {least}, got {value}")
    return sizes


@functools.cache
def _grid_pairs_for(caller: str) -> Any:
    return vars(open3dlike.ops)["_internal"].grid_pairs.named(caller)


def find_pairs(
    caller: str, x: SparseConvTensor, kind: str, out_shape: list[int], *kernel: list[int]
) -> IndiceData:
    """`kernel` is the size, the stride, the padding and the dilation."""
    shape = [as_size(size) for size in x.spatial_shape]
    is_subm = kind == "submanifold"
    if not is_subm and not all(may_hold(size >= 1) for size in out_shape):
        raise ValueError(
            f"{caller}: spatial_shape {shape} gives the empty output shape {out_shape}"
        )
    indices = x._checked_indices(caller).cpu()
    settings = *torch.tensor([shape, out_shape, *kernel], device="cpu"), as_size(x.batch_size), kind
    if is_traced():
        out_indices, *pairs = ops.grid_pairs(indices, *settings)
    else:
        # A later layer may reuse the pairs and save them for its backward pass.
        with torch.inference_mode(False):
            out_indices, *pairs = _grid_pairs_for(caller)(indices, *settings)
    out_indices = x.indices if is_subm else out_indices.to(x.indices.device)
    size, stride, padding, dilation = kernel
    return IndiceData(
        x.indices,
        out_indices,
        shape,
        out_shape,
        size,
        stride,
        padding,
        dilation,
        is_subm,
        Pairs(*pairs),
    )


class KernelLayer(SparseModule):
    """A layer whose outputs each read the inputs under a kernel."""

    max_num_voxels_during_training: Tensor
    record_voxel_count = False  # Models that spconv 2.1 pickled lack it.

    def __init__(
        self,
        ndim: int,
        kernel_size: Size,
        stride: Size,
        padding: Size,
        dilation: Size,
        indice_key: str | None,
        algo: ConvAlgo | None,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        self.ndim = ndim
        self.kernel_size = sizes_of("kernel_size", kernel_size, ndim, 1)
        self.stride = sizes_of("stride", stride, ndim, 1)
        self.padding = sizes_of("padding", padding, ndim, 0)
        self.dilation = sizes_of("dilation", dilation, ndim, 1)
        self.indice_key = indice_key
        self.algo = ConvAlgo.Native if algo is None else algo
        self.record_voxel_count = record_voxel_count
        if record_voxel_count:
            self.register_buffer(
                "max_num_voxels_during_training", torch.zeros(1, dtype=torch.int32)
            )

    def extra_repr(self) -> str:
        names = "kernel_size", "stride", "padding", "dilation", "indice_key"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def _check_input(self, x: SparseConvTensor) -> None:
        caller = type(self).__name__
        assert_that(
            isinstance(x, SparseConvTensor),
            f"{caller} takes a SparseConvTensor, got {type(x).__name__}",
        )
        if len(x.spatial_shape) != self.ndim:
            raise AssertionError(
                f"{caller} takes {self.ndim} axes, got spatial_shape {x.spatial_shape}"
            )
        x._check_rows(caller)

    def _find_pairs(
        self, x: SparseConvTensor, kind: str = "strided", out_shape: list[int] | None = None
    ) -> IndiceData:
        kernel = self.kernel_size, self.stride, self.padding, self.dilation
        if out_shape is None:
            out_shape = get_conv_output_size(x.spatial_shape, *kernel)
        return find_pairs(
            type(self).__name__, x, kind, [as_size(size) for size in out_shape], *kernel
        )

    def _output(self, x: SparseConvTensor, features: Tensor, entry: IndiceData) -> SparseConvTensor:
        """The features at the entry's outputs. The input's `indice_dict` is left as it is."""
        out = x.replace_feature(features)
        out.indice_dict = dict(x.indice_dict)
        if not entry.is_subm:
            out.indices, out.spatial_shape = entry.out_indices, list(entry.out_spatial_shape)
        if self.indice_key is not None:
            out.indice_dict.setdefault(self.indice_key, entry)
        if self.record_voxel_count and self.training:
            self.max_num_voxels_during_training.clamp_(min=features.shape[0])
        return out
