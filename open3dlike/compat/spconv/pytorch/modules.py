"""Containers, and the mark of the modules that take sparse tensors."""

from collections import OrderedDict
from typing import Any

from torch import Tensor, nn

from open3dlike.compat._tracing import is_empty, may_hold
from open3dlike.compat.spconv.pytorch.core import SparseConvTensor


class SparseModule(nn.Module):
    """Marks its subclasses as taking sparse tensors whole."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name
        self._sparse_unique_name = ""


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    """Gives each `SparseModule` in the module its path, as `_sparse_unique_name`."""
    for name, each in module.named_modules():
        if isinstance(each, SparseModule):
            each._sparse_unique_name = name


class _OnFeatures(nn.Module):
    """Lets the layer that follows it among the base classes take a sparse tensor too."""

    def forward(self, input: Any) -> Any:
        if isinstance(input, SparseConvTensor):
            return input.replace_feature(super().forward(input.features))
        return super().forward(input)


class SparseBatchNorm(_OnFeatures, nn.BatchNorm1d):
    """`BatchNorm1d` for a sparse or a plain tensor."""


class SparseSyncBatchNorm(_OnFeatures, nn.SyncBatchNorm):
    """`SyncBatchNorm` for a sparse or a plain tensor."""


class SparseReLU(_OnFeatures, nn.ReLU):
    """`ReLU` for a sparse or a plain tensor."""


class SparseIdentity(_OnFeatures, nn.Identity):
    """`Identity` for a sparse or a plain tensor."""


def is_spconv_module(module: object) -> bool:
    """Whether the module takes a sparse tensor whole, and not only its features."""
    return isinstance(module, SparseModule | SparseBatchNorm | SparseReLU)


class SparseSequential(SparseModule):
    """`nn.Sequential` that gives ordinary modules the features of a sparse tensor."""

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in (*(args[0].items() if is_named else enumerate(args)), *kwargs.items()):
            self.add(module, str(name))

    def __len__(self) -> int:
        return len(self._modules)

    def __getitem__(self, idx: int) -> Any:
        return list(self._modules.values())[idx]

    def add(self, module: nn.Module, name: str | None = None) -> None:
        """Appends a module, by default under its number."""
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise KeyError(f"SparseSequential already has a module named {name!r}")
        self.add_module(name, module)

    def forward(self, input: Any) -> Any:
        modules: Any = self._modules.values()
        for module in modules:
            if is_spconv_module(module) or not isinstance(input, SparseConvTensor):
                input = module(input)
            elif not is_empty(input.indices.shape[0]):
                if module.training and isinstance(module, nn.BatchNorm1d):
                    may_hold(input.features.shape[0] != 1)  # It asks, which a tracer cannot answer.
                input = input.replace_feature(module(input.features))
        return input


class ToDense(SparseModule):
    """Calls `dense()`."""

    def forward(self, x: SparseConvTensor) -> Tensor:
        return x.dense()


class RemoveGrid(SparseModule):
    """Drops the tensor's `grid`, which no layer reads."""

    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        x.grid = None
        return x
