"""Layers of PyTorch, applied to the features of a sparse tensor or a field."""

from typing import Any

import torch
from torch import nn

from open3dlike.compat.MinkowskiEngine._tensor import Rows


def _apply(caller: nn.Module, layer: nn.Module, x: Rows) -> Rows:
    if not isinstance(x, Rows):
        name = type(caller).__name__
        raise AssertionError(f"{name} takes a SparseTensor or a field, got {type(x).__name__}")
    return x._with(layer(x.F))


class MinkowskiNonlinearityBase(nn.Module):
    """Wraps the layer `MODULE`, and takes its arguments."""

    MODULE: type[nn.Module]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.module = self.MODULE(*args, **kwargs)

    def forward(self, input: Rows) -> Rows:
        return _apply(self, self.module, input)


_NOT_POINTWISE = {"MultiheadAttention", "Softmax2d"}
#: A class for each activation and dropout of torch.nn.
ACTIVATIONS = {
    f"Minkowski{name}": type(
        f"Minkowski{name}",
        (MinkowskiNonlinearityBase,),
        {"MODULE": getattr(nn, name), "__doc__": f"`torch.nn.{name}` on the features."},
    )
    for name in (*nn.modules.activation.__all__, "Dropout", "AlphaDropout")
    if name not in _NOT_POINTWISE
}


class MinkowskiLinear(nn.Module):
    """`torch.nn.Linear` on the features."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias)

    def forward(self, input: Rows) -> Rows:
        return _apply(self, self.linear, input)


class MinkowskiBatchNorm(nn.Module):
    """`torch.nn.BatchNorm1d` on the features, with its arguments."""

    _layer: type[nn.Module] = nn.BatchNorm1d

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.bn = self._layer(*args, **kwargs)

    def forward(self, input: Rows) -> Rows:
        return _apply(self, self.bn, input)


class MinkowskiSyncBatchNorm(MinkowskiBatchNorm):
    """`torch.nn.SyncBatchNorm` on the features, with its arguments."""

    _layer = nn.SyncBatchNorm

    @classmethod
    def convert_sync_batchnorm(cls, module: nn.Module, process_group: Any = None) -> nn.Module:
        """The module, with each `MinkowskiBatchNorm` in it replaced, statistics and all."""
        if isinstance(module, MinkowskiBatchNorm):
            synced = cls(module.bn.num_features)
            synced.bn = nn.SyncBatchNorm.convert_sync_batchnorm(module.bn, process_group)  # type: ignore[no-untyped-call]
            synced.training = module.training
            return synced
        for name, child in module.named_children():
            module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return module


class MinkowskiSinusoidal(nn.Module):
    """`sin(F @ kernel + bias) * coef`."""

    def __init__(self, in_channel: int, out_channel: int) -> None:
        super().__init__()
        self.in_channel, self.out_channel = in_channel, out_channel
        self.kernel = nn.Parameter(torch.rand(in_channel, out_channel))
        self.bias = nn.Parameter(torch.rand(1, out_channel))
        self.coef = nn.Parameter(torch.rand(1, out_channel))

    def forward(self, input: Rows) -> Rows:
        return input._with(torch.sin(input.F @ self.kernel + self.bias) * self.coef)
