"""What the stand-ins for PyTorch extensions share: ops on tensors, devices and TorchScript."""

import functools
import inspect
import json
import types
import typing
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

import open3dlike
import open3dlike.torch
from open3dlike.torch._script import function_from_source
from open3dlike.torch.classes import RaggedTensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: Every op, public or internal, as a function that has autograd and can be compiled.
ops: Any = types.SimpleNamespace(
    **{
        op.__name__: getattr(open3dlike.torch.ops, op.__name__, None) or open3dlike.torch.wrap(op)
        for op in vars(open3dlike.ops)["_ops"]
    }
)


def other_device(values: Any) -> torch.device | None:
    """The first device among the values that is not the CPU, and that holds data."""
    for value in values:
        if isinstance(value, Tensor):
            if not value.is_cpu and not value.is_meta:
                return value.device
        elif (isinstance(value, (list, tuple)) and (device := other_device(value))) or (
            isinstance(value, RaggedTensor) and (device := other_device([value.values]))
        ):
            return device
    return None


def _moved(value: Any, device: torch.device | str, copies: dict[int, Tensor]) -> Any:
    """A tensor that occurs twice gets one copy, since callees ask whether two are the same."""
    if isinstance(value, Tensor):
        if id(value) not in copies:
            copies[id(value)] = value.to(device)
        return copies[id(value)]
    if isinstance(value, RaggedTensor):
        parts = value.values.to(device), value.row_splits.to(device)
        return value.from_row_splits(*parts, validate=False, copy=False)
    if isinstance(value, dict):
        return {key: _moved(each, device, copies) for key, each in value.items()}
    if not isinstance(value, list | tuple):
        return value
    items = [_moved(each, device, copies) for each in value]
    return getattr(type(value), "_make", type(value))(items)


@functools.cache
def _warn_once() -> None:
    warnings.warn(
        "open3dlike computes on the CPU, so tensors on another device are copied there and back",
        stacklevel=4,
    )


def _call_with_copies(
    function: Callable[..., Any], device: torch.device, args: Any, kwargs: dict[str, Any]
) -> Any:
    _warn_once()
    bound = inspect.signature(function).bind(*args, **kwargs)
    out = bound.arguments.get("out")
    bound.arguments.update(_moved(bound.arguments, "cpu", {}))
    result = function(*bound.args, **bound.kwargs)
    if not isinstance(out, Tensor):
        return _moved(result, device, {})
    out.copy_(bound.arguments["out"])
    return (out, *_moved(result[1:], device, {})) if isinstance(result, tuple) else out


def on_cpu(function: _Function) -> _Function:
    """Copies tensors from another device to the CPU, and the results back, with gradients.

    An argument named `out` is written to, and is the first result.
    """

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        device = other_device(args) or other_device(kwargs.values())
        if device is None:
            return function(*args, **kwargs)
        return _call_with_copies(function, device, args, kwargs)

    # torch.compile limits the compilations of each code object, so functions must not share one.
    wrapper.__code__ = wrapper.__code__.replace(co_name=function.__name__)  # type: ignore[attr-defined]
    return typing.cast(_Function, wrapper)


def autocast_dtype(features: Tensor) -> torch.dtype:
    """The dtype of a convolution's result, as for PyTorch's own."""
    device = features.device.type
    if torch.is_autocast_enabled(device) and features.dtype != torch.float64:
        return torch.get_autocast_dtype(device)
    return features.dtype


def _spell(annotation: Any) -> tuple[str, str]:
    """A type as TorchScript writes it, and as an operator's schema does."""
    origin = typing.get_origin(annotation)
    if origin is None:
        name = "None" if annotation is type(None) else annotation.__name__
        return name, "()" if name == "None" else name
    parts = [_spell(each) for each in typing.get_args(annotation) if each is not type(None)]
    script, schema = (", ".join(each) for each in zip(*parts, strict=True))
    if origin is tuple:
        return f"Tuple[{script}]", f"({schema})"
    if origin is list:
        return f"List[{script}]", f"{schema}[]"
    return f"Optional[{script}]", f"{schema}?"


def scriptable(
    package: str, *, exact: bool = False, copies: bool = True
) -> Callable[[_Function], _Function]:
    """Lets TorchScript call an annotated function whose body it could not compile.

    The body becomes the kernel of an operator, above autograd, and TorchScript is given a function
    that only calls the operator. The operator is `torch.ops.PACKAGE.NAME` if `exact`, and else in a
    namespace of ours. This includes `on_cpu` if it `copies`.
    """
    namespace = package if exact else f"open3dlike_{package}"

    def decorate(body: _Function) -> _Function:
        function, name = on_cpu(body) if copies else body, body.__name__
        parameters = inspect.signature(body).parameters
        spelled = {key: _spell(each) for key, each in typing.get_type_hints(body).items()}
        in_script, in_schema = [], []
        for key, parameter in parameters.items():
            script, schema = spelled[key]
            default = parameter.default
            literal = json.dumps(default) if isinstance(default, str) else repr(default)
            suffix = "" if default is parameter.empty else f"={literal}"
            in_script.append(f"{key}: {script}{suffix}")
            in_schema.append(f"{_mutable(schema) if key == 'out' else schema} {key}{suffix}")
        script, schema = spelled["return"]
        results = _mutable(schema) if "out" in parameters else schema
        torch.library.define(f"{namespace}::{name}", f"({', '.join(in_schema)}) -> {results}")
        torch.library.impl(f"{namespace}::{name}", "CompositeImplicitAutograd", function)
        source = (
            f"def {name}({', '.join(in_script)}) -> {script}:\n"
            f"    return torch.ops.{namespace}.{name}({', '.join(parameters)})\n"
        )
        prepare = functools.cache(lambda: function_from_source(source, namespace, name))
        vars(function)["__prepare_scriptable__"] = prepare
        return function

    return decorate


def _mutable(schema_type: str) -> str:
    return schema_type.replace("Tensor", "Tensor(a!)", 1)
