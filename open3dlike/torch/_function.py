"""An op as a Python function, which is what torch.compile can look into."""

import inspect
from collections.abc import Callable
from typing import Any

from torch.compiler import is_dynamo_compiling

from open3dlike import Op
from open3dlike.torch._adapter import adapter_of
from open3dlike.torch._compiled import CompiledArguments
from open3dlike.torch._tensors import torch_dtype


def wrap(op: Op) -> Callable[..., Any]:
    """Register an op of any library with `torch.library`, and return it in a form that compiles.

    Outside `torch.compile` the function simply calls the op. It has the op's `register`,
    `unregister`, `native` and `schema`. Its `operator` is the one in `torch.ops`, or None if the
    contract is not enough for a fake kernel; such an op breaks the graph. So does one that returns
    numbers, which its operator gives as tensors without axes, for `torch.export`.
    """
    if not isinstance(op, Op):
        raise TypeError(f"wrap needs an op, got {type(op).__name__}")
    adapter = adapter_of(op)
    compiles = adapter.operator is not None and not adapter.gives_numbers
    arguments = CompiledArguments(op) if compiles else None

    def function(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling() and arguments is not None:
            values = arguments.bind(args, kwargs)
            if values is not None:
                return adapter.pack(adapter.operator(*values))
        return op(*args, **kwargs)

    # torch.compile limits the compilations of each code object, so ops must not share one.
    function.__code__ = function.__code__.replace(co_name=op.__name__)
    function.__name__ = function.__qualname__ = op.__name__
    function.__module__ = op.__module__.replace("open3dlike.ops", "open3dlike.torch.ops")
    function.__doc__ = op.__doc__
    vars(function).update(
        {name: getattr(op, name) for name in ("register", "unregister", "native", "schema")},
        operator=adapter.operator,
        __signature__=_signature(op),
    )
    return function


def _signature(op: Op) -> inspect.Signature:
    parameters = []
    for each, declared in zip(
        op.__signature__.parameters.values(), op.schema.arguments, strict=True
    ):
        is_dtype = declared.kind == "ScalarType" and isinstance(declared.default, str)
        default = torch_dtype(declared.default) if is_dtype else each.default
        parameters.append(each.replace(default=default, annotation=each.empty))
    return inspect.Signature(parameters)
