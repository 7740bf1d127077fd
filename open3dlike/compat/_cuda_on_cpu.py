"""Makes a program that assumes a GPU keep its tensors on the CPU.

PyTorch's functions are wrapped, not intercepted by a mode: a mode holds for one thread, slows every
operation and turns PyTorch's fast paths off. `is_cuda` and `torch.cuda.is_available()` stay false.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

# Those with a `device` argument that torch.utils._device does not list as constructors.
_FUNCTIONS = [
    *(f"{name}_like" for name in ("empty", "full", "ones", "rand", "randint", "randn", "zeros")),
    *("from_file", "normal", "range", "sparse_coo_tensor", "tril_indices", "triu_indices"),
]
_METHODS = [
    "new",
    "new_empty",
    "new_empty_strided",
    "new_full",
    "new_ones",
    "new_tensor",
    "new_zeros",
]
_TENSOR_TYPES = [
    "BFloat16",
    "Bool",
    "Byte",
    "Char",
    "Double",
    "Float",
    "Half",
    "Int",
    "Long",
    "Short",
]


def _off_gpu(device: Any) -> Any:
    """The CPU for any way to name a GPU, and anything else as it is."""
    name = device if isinstance(device, str) else getattr(device, "type", None)
    is_gpu = type(device) is int or (isinstance(name, str) and name.partition(":")[0] == "cuda")
    return "cpu" if is_gpu else device


def _wrapped(function: Callable[..., Any], place: int | None = None) -> Callable[..., Any]:
    """Redirects the argument `device`, which may also be given at `place`."""

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = _off_gpu(kwargs["device"])
        elif place is not None and place < len(args):
            args = (*args[:place], _off_gpu(args[place]), *args[place + 1 :])
        return function(*args, **kwargs)

    return wrapper


def _itself(self: Any, *args: Any, **kwargs: Any) -> Any:
    return self


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _patch_functions(torch: Any) -> None:
    devices = importlib.import_module("torch.utils._device")
    builtins = importlib.import_module("torch.jit._builtins")
    # This also fixes PyTorch's cached set on the originals, which are what its modes are shown.
    constructors = {function.__name__ for function in devices._device_constructors()}
    for name in sorted(constructors.union(_FUNCTIONS).intersection(vars(torch))):
        original = getattr(torch, name)
        wrapper = _wrapped(original)
        wrapper.__qualname__ = name  # for pickle
        if operator := builtins._find_builtin(original):
            builtins._register_builtin(wrapper, operator)  # for TorchScript
        setattr(torch, name, wrapper)
    devices.DeviceContext.__init__ = _wrapped(devices.DeviceContext.__init__, 1)


def _patch_tensors(torch: Any) -> None:
    for name in _METHODS:
        setattr(torch.Tensor, name, _wrapped(getattr(torch.Tensor, name)))
    torch.Tensor.to = _wrapped(torch.Tensor.to, 1)
    torch.nn.Module.to = _wrapped(torch.nn.Module.to, 1)
    torch.Tensor.cuda = torch.Tensor.pin_memory = torch.nn.Module.cuda = _itself
    for name in _TENSOR_TYPES:
        setattr(torch.cuda, f"{name}Tensor", getattr(torch, f"{name}Tensor"))


def _keep_storage(storage: Any, location: str) -> Any:
    return storage if location.startswith("cuda") else None


def patch(torch: Any) -> None:
    """Does nothing where there is a GPU, or the second time."""
    if torch.Tensor.cuda is _itself or torch.cuda.is_available():
        return
    _patch_functions(torch)
    _patch_tensors(torch)
    # torch._dynamo, which every optimizer imports, refuses one function under both names.
    torch.cuda.set_device, torch.cuda.synchronize = _nothing, lambda device=None: None
    torch.cuda.current_device = lambda: 0
    torch.serialization.register_package(19, _nothing, _keep_storage)  # PyTorch's own has 20
