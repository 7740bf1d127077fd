"""Chooses the route of a call that the extension cannot make by itself."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from open3dlike import Op
from open3dlike.torch._arguments import Arguments
from open3dlike.torch._autograd import Autograd
from open3dlike.torch._fake import is_predictable
from open3dlike.torch._internals import is_jit_tracing, is_observed, register_named_tuple
from open3dlike.torch._operator import call_while_jit_tracing, register
from open3dlike.torch._tensors import is_ordinary, is_tracked
from open3dlike.torch._untraceable import call_untraceable

_adapters: dict[Op, "Adapter"] = {}
_registering = threading.RLock()


class Adapter:
    """One op as PyTorch sees it."""

    def __init__(self, op: Op) -> None:
        schema = op.schema
        self.op = op
        self.list_result = schema.list_result
        self.result_count = len(schema.returns)
        self.result_type: Any = op._result_type if len(op._field_names) > 1 else None
        self.arguments = Arguments(op)
        self.autograd = Autograd(op) if schema.gradients else None
        self.operator: Any = None
        if is_predictable(schema):
            self.operator = register(op, self.arguments, self.autograd, self._compute)
            if self.result_type is not None:
                register_named_tuple(self.result_type, self.operator.name())

    def call(self, given: Sequence[Any], tensors: list[torch.Tensor]) -> Any:
        """Gives one result bare, and several in a plain tuple."""
        values = self.arguments.convert(given)
        if all(map(is_ordinary, tensors)) and not is_observed():
            if self.autograd is not None and any(map(is_tracked, tensors)):
                return self.autograd.apply(self._compute, values)
            return self._compute(*values)
        self.arguments.refuse_other_devices(values)
        if self.operator is None:
            return call_untraceable(self.op.schema.name, self._compute, self.autograd, values)
        if is_jit_tracing():
            return call_while_jit_tracing(self.op, self.operator, values)
        return self.operator(*values)

    def pack(self, output: Any) -> Any:
        """The results as the op gives them. torch.compile traces this."""
        if self.list_result:
            return list(output) if self.result_count > 1 else [output]
        return output if self.result_type is None else self.result_type(*output)

    def _compute(self, *values: Any) -> Any:
        output = self.op._call_directly(*values)
        if self.result_count > 1:
            return tuple(output)
        return output[0] if self.list_result else output


def adapter_of(op: Op) -> Adapter:
    """Registers the op, and those that give its gradients, on first use."""
    if op not in _adapters:
        with _registering:
            if op not in _adapters:
                adapter = _adapters[op] = Adapter(op)
                for each in adapter.autograd.gradients.gradient_ops if adapter.autograd else ():
                    adapter_of(each.op)
    return _adapters[op]


def call_through_torch(op: Op, *given: Any) -> Any:
    if is_dynamo_compiling():
        # A bare op has broken the graph. Keep the compiler from going on to trace this module.
        return torch.compiler.disable(call_through_torch)(op, *given)  # type: ignore[no-untyped-call]
    adapter = _adapters.get(op) or adapter_of(op)
    tensors = adapter.arguments.tensors_in(given)
    if not tensors:
        return op.native(**adapter.arguments.with_plain_numbers(given))
    output = adapter.call(given, tensors)
    # The named tuple's own constructor is a Python function.
    return (
        tuple.__new__(adapter.result_type, output) if adapter.result_type else adapter.pack(output)
    )
