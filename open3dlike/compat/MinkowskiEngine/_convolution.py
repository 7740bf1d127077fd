"""Layers that move a kernel over a sparse tensor, and the three convolutions among them."""

import math
from contextlib import nullcontext
from typing import cast

import torch
from torch import Tensor, nn

from open3dlike.compat._torch import autocast_dtype, on_cpu, ops
from open3dlike.compat._tracing import is_traced
from open3dlike.compat.MinkowskiEngine._kernel import KernelGenerator, Size
from open3dlike.compat.MinkowskiEngine._manager import CoordinateMapKey
from open3dlike.compat.MinkowskiEngine._sites import Pairs
from open3dlike.compat.MinkowskiEngine._sparse_tensor import SparseTensor, check_sparse, on_key

#: What may give a layer its output map.
Where = CoordinateMapKey | SparseTensor | Tensor | None


class MinkowskiModuleBase(nn.Module):
    """The base of the layers that look at coordinates."""


class KernelLayer(MinkowskiModuleBase):
    is_transpose = False

    def __init__(
        self,
        kernel_size: Size,
        stride: Size,
        dilation: Size,
        kernel_generator: KernelGenerator | None,
        expand_coordinates: bool,
        dimension: int | None,
    ) -> None:
        super().__init__()
        self.kernel_generator = kernel_generator or KernelGenerator(
            kernel_size, stride, dilation, self.is_transpose, dimension=dimension
        )
        self.expand_coordinates = expand_coordinates or self.kernel_generator.expand_coordinates
        self.dimension = self.kernel_generator.dimension

    def extra_repr(self) -> str:
        return repr(self.kernel_generator)

    def _check_input(self, x: SparseTensor) -> None:
        if self.dimension != check_sparse(self, x).D:
            raise AssertionError(
                f"{type(self).__name__} has dimension {self.dimension}, but its input has {x.D}"
            )

    def _pairs(self, x: SparseTensor, where: Where, pools: bool) -> tuple[CoordinateMapKey, Pairs]:
        manager, kernel = x.coordinate_manager, self.kernel_generator
        if where is None:
            key = manager._output_key(x._key, kernel, self.is_transpose, self.expand_coordinates)
        elif isinstance(where, SparseTensor):
            x._require_same_manager(where)
            key = where._key
        elif isinstance(where, Tensor):
            key, _ = manager.insert_and_map(where)
        else:
            key = where
        # The manager keeps the pairs, and a later layer may save them for its backward pass.
        with nullcontext() if is_traced() else torch.inference_mode(False):
            return key, manager._pairs_of(x._key, key, kernel, self.is_transpose, pools)


@on_cpu
def _convolve(kernel: Tensor, features: Tensor, pairs: Pairs | None) -> Tensor:
    if pairs is None:
        return cast(Tensor, ops.pointwise_conv(kernel, features))
    inputs, cells, row_splits = pairs
    return cast(Tensor, ops.sparse_conv(kernel, features, None, inputs, cells, None, row_splits))


class MinkowskiConvolutionBase(KernelLayer):
    """`kernel` is `[cells, in, out]`, or `[in, out]` for one cell with stride 1."""

    bias: Tensor | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = -1,
        stride: Size = 1,
        dilation: Size = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        convolution_mode: object = None,
        dimension: int | None = None,
    ) -> None:
        super().__init__(
            kernel_size, stride, dilation, kernel_generator, expand_coordinates, dimension
        )
        self.in_channels, self.out_channels = in_channels, out_channels
        cells = self.kernel_generator.kernel_volume
        self.use_mm = cells == 1 and max(self.kernel_generator.kernel_stride) == 1
        shape = (in_channels, out_channels) if self.use_mm else (cells, in_channels, out_channels)
        self.kernel = nn.Parameter(torch.empty(shape))
        self.register_parameter(
            "bias", nn.Parameter(torch.empty(1, out_channels)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self, is_transpose: bool = False) -> None:
        channels = self.out_channels if is_transpose or self.is_transpose else self.in_channels
        bound = 1 / math.sqrt(max(channels * self.kernel_generator.kernel_volume, 1))
        nn.init.uniform_(self.kernel, -bound, bound)
        if self.bias is not None:
            nn.init.uniform_(self.bias, -bound, bound)

    def extra_repr(self) -> str:
        return f"in={self.in_channels}, out={self.out_channels}, {super().extra_repr()}"

    def forward(self, input: SparseTensor, coordinates: Where = None) -> SparseTensor:
        self._check_input(input)
        features, caller = input.F, type(self).__name__
        if features.shape[1] != self.in_channels:
            raise RuntimeError(
                f"{caller} takes {self.in_channels} channels, but its input has {features.shape[1]}"
            )
        is_cast = torch.is_autocast_enabled(features.device.type) and features.is_floating_point()
        if features.dtype != self.kernel.dtype and not is_cast:
            raise RuntimeError(
                f"{caller} has a kernel of {self.kernel.dtype}, but its input is {features.dtype}"
            )
        if self.use_mm and coordinates is None:
            key, out = input._key, _convolve(self.kernel, features, None)
        else:
            key, pairs = self._pairs(input, coordinates, pools=False)
            out = _convolve(self.kernel[None] if self.use_mm else self.kernel, features, pairs)
        if self.bias is not None:
            out += self.bias
        return on_key(input, key, out.to(autocast_dtype(features)))


class MinkowskiConvolution(MinkowskiConvolutionBase):
    """A convolution whose outputs are the input's sites, snapped to the new stride."""


class MinkowskiConvolutionTranspose(MinkowskiConvolutionBase):
    """A convolution back to the finer map, or to every site that it reaches if there is none."""

    is_transpose = True


class MinkowskiGenerativeConvolutionTranspose(MinkowskiConvolutionBase):
    """A transposed convolution onto a new map of every site that it reaches."""

    is_transpose = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = -1,
        stride: Size = 1,
        dilation: Size = 1,
        bias: bool = False,
        kernel_generator: KernelGenerator | None = None,
        convolution_mode: object = None,
        dimension: int | None = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            stride,
            dilation,
            bias,
            kernel_generator,
            expand_coordinates=True,
            dimension=dimension,
        )
