"""Our layers with Open3D's constants, which here also take tensors from other devices."""

import inspect
from typing import Any

import torch
from torch.func import functional_call

from open3dlike.compat._torch import on_cpu, other_device
from open3dlike.compat.open3d._missing import missing_from
from open3dlike.compat.open3d.ml.torch._constants import differentiating_only
from open3dlike.torch import layers

__all__ = list(layers.__all__)
__getattr__ = missing_from(__name__)


class _OnCpu(torch.nn.Module):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Open3D ignores unknown keywords, and programs pass some, such as `name`."""
        known = inspect.signature(super().__init__).parameters
        super().__init__(*args, **{key: each for key, each in kwargs.items() if key in known})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = super().__call__
        if other_device([*args, *kwargs.values()]) is None:
            return call(*args, **kwargs)

        @on_cpu
        def with_copied_weights(*args: Any, **kwargs: Any) -> Any:
            weights = dict(self.named_parameters()) | dict(self.named_buffers())
            return functional_call(self, {k: v.cpu() for k, v in weights.items()}, args, kwargs)

        return with_copied_weights(*args, **kwargs)


class FixedRadiusSearch(_OnCpu, layers.FixedRadiusSearch):
    """Its rows come nearest first, since KPFCNN takes the first of each for the nearest."""

    forward = differentiating_only(layers.FixedRadiusSearch.forward)

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"sort": True}


class KNNSearch(_OnCpu, layers.KNNSearch):
    forward = differentiating_only(layers.KNNSearch.forward)


class RadiusSearch(_OnCpu, layers.RadiusSearch):
    forward = differentiating_only(layers.RadiusSearch.forward)


class VoxelPooling(_OnCpu, layers.VoxelPooling):
    forward = differentiating_only(layers.VoxelPooling.forward, "features")


class ContinuousConv(_OnCpu, layers.ContinuousConv):
    forward = differentiating_only(layers.ContinuousConv.forward, "inp_features")

    def _search(self, *args: Any, **kwargs: Any) -> torch.Tensor | None:
        with torch.no_grad():  # No gradient reaches the window function.
            return super()._search(*args, **kwargs)


class SparseConv(_OnCpu, layers.SparseConv):
    forward = differentiating_only(layers.SparseConv.forward, "inp_features")


class SparseConvTranspose(_OnCpu, layers.SparseConvTranspose):
    forward = differentiating_only(layers.SparseConvTranspose.forward, "inp_features")
