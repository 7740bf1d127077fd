"""The sizes of a layer's output."""

from collections.abc import Sequence

from open3dlike.compat._left_out import RestLeftOut
from open3dlike.compat.spconv.core import ConvAlgo as ConvAlgo

__getattr__ = RestLeftOut(__name__)
_Sizes = Sequence[int]


def get_conv_output_size(
    input_size: _Sizes, kernel_size: _Sizes, stride: _Sizes, padding: _Sizes, dilation: _Sizes
) -> list[int]:
    """As for a dense convolution."""
    axes = zip(input_size, kernel_size, stride, padding, dilation, strict=True)
    return [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]


def get_deconv_output_size(
    input_size: _Sizes,
    kernel_size: _Sizes,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    output_padding: _Sizes,
) -> list[int]:
    """As for a dense transposed convolution, but as in the original the dilation does not count."""
    axes = zip(input_size, kernel_size, stride, padding, output_padding, strict=True)
    return [(n - 1) * s - 2 * p + k + extra for n, k, s, p, extra in axes]
