"""ResNet's two blocks, on sparse tensors."""

from torch import nn

from open3dlike.compat.MinkowskiEngine._convolution import MinkowskiConvolution
from open3dlike.compat.MinkowskiEngine._pointwise import ACTIVATIONS, MinkowskiBatchNorm
from open3dlike.compat.MinkowskiEngine._tensor import Rows


class _Block(nn.Module):
    #: The size of each convolution.
    _sizes: tuple[int, ...]
    expansion: int

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        bn_momentum: float = 0.1,
        dimension: int = -1,
    ) -> None:
        super().__init__()
        for place, size in enumerate(self._sizes):
            is_last = place == len(self._sizes) - 1
            channels = planes * self.expansion if is_last else planes
            convolution = MinkowskiConvolution(
                planes if place else inplanes,
                channels,
                size,
                stride if place == self._sizes.index(3) else 1,
                dilation if size == 3 else 1,
                dimension=dimension,
            )
            self.add_module(f"conv{place + 1}", convolution)
            self.add_module(f"norm{place + 1}", MinkowskiBatchNorm(channels, momentum=bn_momentum))
        self.relu = ACTIVATIONS["MinkowskiReLU"](inplace=True)
        self.downsample = downsample

    def forward(self, x: Rows) -> Rows:
        out = x
        for number in range(1, len(self._sizes) + 1):
            out = getattr(self, f"norm{number}")(getattr(self, f"conv{number}")(out))
            if number == len(self._sizes):
                out += x if self.downsample is None else self.downsample(x)
            out = self.relu(out)
        return out


class BasicBlock(_Block):
    """Two convolutions of size 3, and a shortcut."""

    _sizes, expansion = (3, 3), 1


class Bottleneck(_Block):
    """Convolutions of sizes 1, 3 and 1, and a shortcut."""

    _sizes, expansion = (1, 3, 1), 4
