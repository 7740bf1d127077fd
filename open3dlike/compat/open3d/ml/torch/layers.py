"""Our layers, which here also take tensors from other devices."""

from typing import Any

import torch
from torch.func import functional_call

from open3dlike.compat._torch import on_cpu, other_device
from open3dlike.compat.open3d._missing import missing_from
from open3dlike.torch import layers

__all__ = list(layers.__all__)
__getattr__ = missing_from(__name__)


class _OnCpu(torch.nn.Module):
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

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"sort": True}


class KNNSearch(_OnCpu, layers.KNNSearch):
    pass


class RadiusSearch(_OnCpu, layers.RadiusSearch):
    pass


class VoxelPooling(_OnCpu, layers.VoxelPooling):
    pass


class ContinuousConv(_OnCpu, layers.ContinuousConv):
    pass


class SparseConv(_OnCpu, layers.SparseConv):
    pass


class SparseConvTranspose(_OnCpu, layers.SparseConvTranspose):
    pass
