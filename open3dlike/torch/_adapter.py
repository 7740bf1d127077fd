"""Chooses the route of a call that the extension cannot make by itself."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from open3dlike import Handle, Op
from open3dlike._bridge.plan import plan_of
from open3dlike.torch._arguments import Arguments
from open3dlike.torch._autograd import Autograd
from open3dlike.torch._fake import NUMBER_DTYPES, why_unpredictable
from open3dlike.torch._internals import (
    has_one_value,
    is_jit_tracing,
    is_observed,
    register_named_tuple,
)
from open3dlike.torch._operator import call_while_jit_tracing, register
from open3dlike.torch._refusal import OutsideOperator, is_real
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
        self.result_type = op.result_type
        self.makes_handles = any(each.kind == "Handle" for each in schema.returns)
        self.gives_numbers = any(each.kind in NUMBER_DTYPES for each in schema.returns)
        self._obstacle = why_unpredictable(schema)
        self.arguments = Arguments(op)
        plan = plan_of(op)
        self.autograd = Autograd(op) if plan.rules or plan.missing else None
        self.operator: Any = None
        if op.original is not op:
            self.operator = adapter_of(op.original).operator
        elif self._obstacle is None:
            compute = self._compute_tensors if self.gives_numbers else self._compute
            self.operator = register(op, self.arguments, self.autograd, compute)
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
        if self._obstacle is not None:
            caller = self.op.caller
            return call_untraceable(caller, self._obstacle, self._compute, self.autograd, values)
        if is_jit_tracing():
            return call_while_jit_tracing(self.op, self.operator, values)
        output = self.operator(*values)
        return self._with_numbers(output) if self.gives_numbers else output

    def _with_numbers(self, output: Any) -> Any:
        """Numbers are Python's again wherever they can be read."""
        pairs = zip(self.op.schema.returns, self._listed(output), strict=True)
        results = tuple(
            value.item() if each.kind != "Tensor" and has_one_value(value) else value
            for each, value in pairs
        )
        return results if self.result_count > 1 else results[0]

    def _listed(self, output: Any) -> Any:
        return output if self.result_count > 1 else [output]

    def pack(self, output: Any) -> Any:
        """The results as the op gives them. torch.compile traces this."""
        if self.list_result:
            return list(output) if self.result_count > 1 else [output]
        return output if self.result_type is None else self.result_type(*output)

    def _compute(self, *values: Any) -> Any:
        output = self.op.call_directly(*values)
        if self.result_count > 1:
            return tuple(output)
        return output[0] if self.list_result else output

    def _compute_tensors(self, *values: Any) -> Any:
        output = self._compute(*values)
        results = tuple(
            value
            if each.kind == "Tensor"
            else torch.tensor(value, dtype=NUMBER_DTYPES[each.kind], device="cpu")
            for each, value in zip(self.op.schema.returns, self._listed(output), strict=True)
        )
        return results if self.result_count > 1 else results[0]


def adapter_of(op: Op) -> Adapter:
    """Registers the op, and those that give its gradients, on first use."""
    if op not in _adapters:
        with _registering:
            if op not in _adapters:
                _adapters[op] = Adapter(op)
                for rule in plan_of(op).rules:
                    adapter_of(rule.op)
    return _adapters[op]


def call_through_torch(op: Op, *given: Any) -> Any:
    if is_dynamo_compiling():
        # A bare op has broken the graph. Keep the compiler from going on to trace this module.
        return torch.compiler.disable(call_through_torch)(op, *given)  # type: ignore[no-untyped-call]
    adapter = _adapters.get(op) or adapter_of(op)
    tensors = adapter.arguments.tensors_in(given)
    sources = adapter.arguments.sources_in(given)
    if not tensors and not any(isinstance(each, Handle) and each.sources for each in _items(given)):
        return op.native(**adapter.arguments.with_plain_numbers(given))
    output = adapter.call(given, tensors)
    if sources and adapter.autograd:
        off = adapter.autograd.plan.switched_off(given)
        output = adapter.autograd.refuse(OutsideOperator, output, sources, off)
    if adapter.makes_handles:
        _remember_sources(op, given, sources, output)
    # The named tuple's own constructor is a Python function.
    return (
        tuple.__new__(adapter.result_type, output) if adapter.result_type else adapter.pack(output)
    )


def _items(value: Any) -> list[Any]:
    return (
        [item for each in value for item in _items(each)]
        if isinstance(value, list | tuple)
        else [value]
    )


def _remember_sources(
    op: Op, given: Sequence[Any], hidden: list[tuple[str, torch.Tensor]], output: Any
) -> None:
    """Lets what is later computed from a handle depend on the tensors that it was made from."""
    sources = {}
    for each, value in zip(op.schema.arguments, given, strict=True):
        items = value if each.is_list and isinstance(value, list | tuple) else [value]
        items = [*items, *(tensor for name, tensor in hidden if name == each.name)]
        tracked = [e for e in items if isinstance(e, torch.Tensor) and is_real(e) and is_tracked(e)]
        for number, tensor in enumerate(tracked):
            # The handle keeps the values of this moment, whatever becomes of the tensor.
            sources[f"{each.name}[{number}]" if number else each.name] = tensor.clone()
    for item in _items(output):
        if isinstance(item, Handle) and sources:
            item.sources = sources
