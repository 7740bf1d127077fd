"""All that we use of PyTorch beyond its documented interface, in one place."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import _C
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.utils import _pytree

_native: Any = _C

#: An autograd function that acts on one level of `torch.func`, as built-in operators do.
SingleLevelFunction: Any = _SingleLevelFunction

has_storage: Callable[[torch.Tensor], bool] = _native._has_storage
#: Autograd makes tensors of zeros that have no memory.
is_zero_tensor: Callable[[torch.Tensor], bool] = torch.Tensor._is_zerotensor
is_jit_tracing: Callable[[], bool] = _native._is_tracing
is_transformed: Callable[[], bool] = _native._are_functorch_transforms_active
_dispatch_mode_count: Callable[[], int] = _native._len_torch_dispatch_stack
_has_function_mode: Callable[[], bool] = _native._is_torch_function_mode_enabled
flatten: Any = _pytree.tree_flatten
unflatten: Any = _pytree.tree_unflatten


def is_observed() -> bool:
    """Whether a mode, a transform or a tracer must see each operator that runs."""
    return bool(
        is_transformed() or _dispatch_mode_count() or _has_function_mode() or is_jit_tracing()
    )


def is_recording_graph() -> bool:
    """Whether operators are being written down, to be run again on other tensors."""
    proxy = _native._TorchDispatchModeKey.PROXY
    return bool(
        is_jit_tracing()
        or _native._get_dispatch_mode(proxy) is not None
        or torch._ops._get_dispatch_mode_pre_dispatch(proxy) is not None  # type: ignore[no-untyped-call]
    )


def has_own_dispatch(tensor: torch.Tensor) -> bool:
    """Whether it is a fake tensor, a wrapper subclass or the like."""
    return bool(_native._dispatch_keys(tensor).has(_native.DispatchKey.Python))


def has_one_value(tensor: torch.Tensor) -> bool:
    """False if it stands for others: in a recorded graph, under `vmap`, or as a fake."""
    stack = _native._functorch.get_interpreter_stack() or ()
    is_mapped = any(each.key() == _native._functorch.TransformType.Vmap for each in stack)
    return not (is_mapped or is_recording_graph() or has_own_dispatch(tensor))


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def forward_mode_depth() -> int:
    stack = _native._functorch.get_interpreter_stack() or ()
    return sum(each.key() == _native._functorch.TransformType.Jvp for each in stack)


def without_tangent(tensor: torch.Tensor) -> torch.Tensor:
    return torch._unpack_dual(tensor, 0)[0] if tensor.is_floating_point() else tensor


def forward_mode_enabled() -> Any:
    """PyTorch turns it off around a `jvp` method, which would hide that from an outer `jvp`."""
    return forward_ad._set_fwd_grad_enabled(True)


@contextmanager
def below_autograd(operator: Any, keys: Any) -> Iterator[Callable[..., Any]]:
    """For an autograd kernel: the operator's next kernel, to be called by a SingleLevelFunction."""
    reverse, forward = torch.is_grad_enabled(), _native._is_fwd_grad_enabled()

    def call(*values: Any) -> Any:
        # A function's forward runs with both modes off, but outer levels of torch.func need them.
        with (
            torch.set_grad_enabled(reverse),
            forward_ad._set_fwd_grad_enabled(forward),
            _native._AutoDispatchBelowAutograd(),
        ):
            return operator.redispatch(keys & _native._after_autograd_keyset, *values)

    with enable_single_level_autograd_function():
        yield call


def register_named_tuple(kind: type, name: str) -> None:
    """Lets `torch.export.save` write results of this type."""
    if kind not in _pytree.SUPPORTED_SERIALIZED_TYPES:
        _pytree._register_namedtuple(kind, serialized_type_name=name)
