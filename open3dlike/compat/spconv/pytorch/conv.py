"""The four kinds of sparse convolution, in 1 to 4 dimensions."""

import dataclasses
import math
from typing import Any

import torch
from torch import Tensor, nn

from open3dlike.compat._arguments import assert_that, check_shape
from open3dlike.compat._torch import autocast_dtype, on_cpu, ops
from open3dlike.compat._tracing import may_hold
from open3dlike.compat.cumm.core_cc.tensorview_bind import Activation
from open3dlike.compat.spconv import constants
from open3dlike.compat.spconv.core import ConvAlgo
from open3dlike.compat.spconv.pytorch._pairs import KernelLayer, Size, sizes_of
from open3dlike.compat.spconv.pytorch.core import (
    IndiceData,
    Pairs,
    SparseConvTensor,
    are_equal,
)
from open3dlike.compat.spconv.pytorch.ops import get_deconv_output_size


@on_cpu
def _convolve(weight: Tensor, features: Tensor, pairs: Pairs | None) -> Tensor:
    if pairs is None:
        product: Tensor = ops.pointwise_conv(weight, features)
        return product
    index, cells, splits = pairs
    out: Tensor = ops.sparse_conv(
        weight, features, None, index, cells, None, splits, outputs_first=True
    )
    return out


def _convert_saved_weight(layer: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    layout, key = constants.SAVED_WEIGHT_LAYOUT, prefix + "weight"
    if layout not in ("", "KRSC", "RSKC", "RSCK"):
        raise ValueError(f"SPCONV_SAVED_WEIGHT_LAYOUT must be KRSC, RSKC or RSCK, got {layout!r}")
    if key not in state or not layout.startswith("RS"):
        return
    moved = state[key].movedim(-2 if layout == "RSKC" else -1, 0)
    # Every version has read the memory of a one-cell layer as [in, out], so that must not move.
    state[key] = state[key].reshape(moved.shape) if layer.conv1x1 else moved


def _activate(features: Tensor, act_type: Activation, slope: float) -> Tensor:
    kind = int(act_type)
    if kind == int(Activation.ReLU):
        return features.relu()
    if kind == int(Activation.Sigmoid):
        return features.sigmoid()
    if kind == int(Activation.LeakyReLU):
        return nn.functional.leaky_relu(features, slope)
    return features


class SparseConvolution(KernelLayer):
    """The base of all convolutions. `weight` is `[out_channels, *kernel_size, in_channels]`."""

    # Also for pickled layers that lack them.
    act_type = Activation.None_
    act_alpha = 0.0

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = 3,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: Size = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        act_type: Activation = Activation.None_,
        act_alpha: float = 0,
        act_beta: float = 0,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        counts = record_voxel_count and not (subm or inverse)
        super().__init__(
            ndim, kernel_size, stride, padding, dilation, indice_key, algo, counts, name
        )
        assert_that(groups == 1, f"groups must be 1, got {groups}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.subm, self.transposed, self.inverse = subm, transposed, inverse
        self.output_padding = sizes_of("output_padding", output_padding, ndim, 0)
        self.fp32_accum = fp32_accum
        self.act_type, self.act_alpha, self.act_beta = act_type, act_alpha, act_beta
        self.conv1x1 = max(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        assert_that(
            subm or not (self.conv1x1 and any(self.padding)),
            f"padding must be 0 with one kernel cell and stride 1, got {padding}",
        )
        self.weight_shape = [out_channels, *self.kernel_size, in_channels]
        self.weight = nn.Parameter(torch.empty(self.weight_shape, device=device, dtype=dtype))
        self.register_parameter(
            "bias", nn.Parameter(self.weight.new_empty(out_channels)) if bias else None
        )
        self.reset_parameters()
        # A hook, since mmdetection3d replaces SparseModule._load_from_state_dict for us to inherit.
        if constants.SAVED_WEIGHT_LAYOUT:
            self._register_load_state_dict_pre_hook(_convert_saved_weight, with_module=True)  # type: ignore[no-untyped-call]

    bias: Tensor | None

    def _load_weight_different_layout(self, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        """The hook that layers pickled under the original name."""
        _convert_saved_weight(self, state, prefix)

    def reset_parameters(self) -> None:
        """Draws the weight, and then the bias, as PyTorch's own convolutions do."""
        bound = 1 / math.sqrt(max(self.in_channels * math.prod(self.kernel_size), 1))
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.uniform_(self.bias, -bound, bound)

    def extra_repr(self) -> str:
        channels = f"{self.in_channels}, {self.out_channels}"
        return f"{channels}, {super().extra_repr()}, bias={self.bias is not None}"

    def _check_stored(self, **facts: tuple[Any, Any]) -> None:
        """Each fact is the stored value and this call's."""
        for name, (stored, own) in facts.items():
            if not (are_equal(stored, own) if isinstance(own, list) else may_hold(stored == own)):
                raise ValueError(
                    f"{type(self).__name__}: the pairs under indice_key {self.indice_key!r} "
                    f"are for {name} {stored}, got {own}"
                )

    def _submanifold_pairs(self, x: SparseConvTensor, stored: IndiceData | None) -> IndiceData:
        caller = type(self).__name__
        if stored is None:
            if not all(size % 2 for size in self.kernel_size):
                raise RuntimeError(f"{caller}: kernel_size must be odd, got {self.kernel_size}")
            return self._find_pairs(x, "submanifold", x.spatial_shape)
        assert_that(
            stored.is_subm,
            f"{caller}: indice_key {self.indice_key!r} is taken by a layer that is not submanifold",
        )
        self._check_stored(
            kernel_size=(stored.ksize, self.kernel_size),
            dilation=(stored.dilation, self.dilation),
            spatial_shape=(stored.spatial_shape, list(x.spatial_shape)),
            rows=(stored.indices.shape[0], x.indices.shape[0]),
        )
        return stored

    def _inverse_pairs(self, x: SparseConvTensor, stored: IndiceData | None) -> IndiceData:
        if stored is None or stored.is_subm:
            raise AssertionError(
                f"{type(self).__name__}: indice_key {self.indice_key!r} must be that of an earlier "
                "strided, transposed or pooling layer"
            )
        self._check_stored(
            kernel_size=(stored.ksize, self.kernel_size),
            spatial_shape=(stored.out_spatial_shape, list(x.spatial_shape)),
            rows=(stored.out_indices.shape[0], x.indices.shape[0]),
        )
        inputs, cells, row_splits = stored.pairs
        inputs, row_splits, cells = ops.invert_neighbors_list(
            stored.indices.shape[0], inputs, row_splits, cells
        )
        return dataclasses.replace(
            stored,
            out_indices=stored.indices,
            out_spatial_shape=stored.spatial_shape,
            pairs=Pairs(inputs, cells, row_splits),
        )

    def _pairs(self, x: SparseConvTensor) -> IndiceData:
        stored = x.find_indice_pair(self.indice_key)
        if self.subm:
            return self._submanifold_pairs(x, stored)
        if self.inverse:
            return self._inverse_pairs(x, stored)
        assert_that(
            stored is None,
            f"{type(self).__name__}: indice_key {self.indice_key!r} is already taken",
        )
        if not self.transposed:
            return self._find_pairs(x)
        kernel = self.kernel_size, self.stride, self.padding, self.dilation, self.output_padding
        return self._find_pairs(x, "transposed", get_deconv_output_size(x.spatial_shape, *kernel))

    def forward(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None = None
    ) -> SparseConvTensor:
        """The features of `add_input` are added to the result's, row by row."""
        self._check_input(input)
        features, caller = input.features, type(self).__name__
        if not may_hold(features.shape[1] == self.in_channels):
            raise AssertionError(
                f"{caller} takes {self.in_channels} channels, but features has {features.shape[1]}"
            )
        if not features.is_floating_point():
            raise TypeError(f"{caller}: features must be floats, got {features.dtype}")
        if self.conv1x1:
            # The weight's memory is read in another shape, and not transposed. Trained checkpoints
            # depend on that.
            entry, weight = None, self.weight.reshape(self.in_channels, self.out_channels)
            out = _convolve(weight, features, None)
        else:
            entry = self._pairs(input)
            out = _convolve(self.weight.flatten(1, -2), features, entry.pairs)
        if self.bias is not None:
            out += self.bias
        if add_input is not None:
            check_shape(f"{caller}: add_input.features", add_input.features, *out.shape)
            out = out + add_input.features
        out = _activate(out, self.act_type, self.act_alpha).to(autocast_dtype(features))
        return input.replace_feature(out) if entry is None else self._output(input, out, entry)


class _Strided(SparseConvolution):
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self.ndim,
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            transposed=self.transposed,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            record_voxel_count=record_voxel_count,
            name=name,
        )


class _Submanifold(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self.ndim,
            in_channels,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            subm=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
        )


class _Inverse(SparseConvolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        indice_key: str | None,
        bias: bool = True,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            self.ndim,
            in_channels,
            out_channels,
            kernel_size,
            bias=bias,
            inverse=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
        )


class SubMConv1d(_Submanifold):
    """A 1-D convolution whose outputs are its inputs. It ignores stride and padding."""

    ndim = 1


class SubMConv2d(_Submanifold):
    """A 2-D convolution whose outputs are its inputs. It ignores stride and padding."""

    ndim = 2


class SubMConv3d(_Submanifold):
    """A 3-D convolution whose outputs are its inputs. It ignores stride and padding."""

    ndim = 3


class SubMConv4d(_Submanifold):
    """A 4-D convolution whose outputs are its inputs. It ignores stride and padding."""

    ndim = 4


class SparseConv1d(_Strided):
    """A 1-D convolution with an output wherever the kernel covers an input."""

    ndim = 1


class SparseConv2d(_Strided):
    """A 2-D convolution with an output wherever the kernel covers an input."""

    ndim = 2


class SparseConv3d(_Strided):
    """A 3-D convolution with an output wherever the kernel covers an input."""

    ndim = 3


class SparseConv4d(_Strided):
    """A 4-D convolution with an output wherever the kernel covers an input."""

    ndim = 4


class SparseConvTranspose1d(_Strided):
    """A 1-D transposed convolution, with an output wherever an input reaches."""

    ndim = 1
    transposed = True


class SparseConvTranspose2d(_Strided):
    """A 2-D transposed convolution, with an output wherever an input reaches."""

    ndim = 2
    transposed = True


class SparseConvTranspose3d(_Strided):
    """A 3-D transposed convolution, with an output wherever an input reaches."""

    ndim = 3
    transposed = True


class SparseConvTranspose4d(_Strided):
    """A 4-D transposed convolution, with an output wherever an input reaches."""

    ndim = 4
    transposed = True


class SparseInverseConv1d(_Inverse):
    """A 1-D convolution back to the inputs of the layer that has the same `indice_key`."""

    ndim = 1


class SparseInverseConv2d(_Inverse):
    """A 2-D convolution back to the inputs of the layer that has the same `indice_key`."""

    ndim = 2


class SparseInverseConv3d(_Inverse):
    """A 3-D convolution back to the inputs of the layer that has the same `indice_key`."""

    ndim = 3


class SparseInverseConv4d(_Inverse):
    """A 4-D convolution back to the inputs of the layer that has the same `indice_key`."""

    ndim = 4
