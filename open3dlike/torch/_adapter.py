"""One op as PyTorch sees it: an operator of `torch.library`, and an autograd function."""

import itertools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from open3dlike import Op, OpError
from open3dlike._library import OWN_LIBRARY
from open3dlike.schema import Parameter
from open3dlike.torch._autograd import Autograd
from open3dlike.torch._fake import fake_results, is_predictable
from open3dlike.torch._sizes import items_of
from open3dlike.torch._tensors import is_ordinary, is_tracked, torch_dtype, wrong_device

_adapters: dict[Op, "Adapter"] = {}
_registering = threading.RLock()


class Adapter:
    """Values go from method to method as one list, in the order of the signature."""

    def __init__(self, op: Op) -> None:
        schema = op.schema
        self.op = op
        self.name = op.__name__
        self.arguments = schema.arguments
        self.keywords = op._argument_names
        self.positional_count = sum(not each.keyword_only for each in schema.arguments)
        self.defaults = [each.default for each in schema.arguments]
        self.list_result = schema.list_result
        self.result_count = len(schema.returns)
        self.result_type = op._result_type if len(op._field_names) > 1 else None
        self.autograd = Autograd(op, _run_gradient_op)
        self.function = self._make_autograd_function()
        self.operator = self._register() if is_predictable(schema) else None

    def in_order(self, given: dict[str, Any]) -> list[Any]:
        return [given.get(name, self.defaults[place]) for place, name in enumerate(self.keywords)]

    def call(self, values: list[Any]) -> Any:
        """A call that the extension cannot make by itself."""
        tensors = [
            item
            for each, value in zip(self.arguments, values, strict=True)
            for item in items_of(each, value)
            if isinstance(item, torch.Tensor)
        ]
        records = self.autograd.backwards and any(map(is_tracked, tensors))
        if self.operator is not None and not (records and all(map(is_ordinary, tensors))):
            return self.call_operator(values)
        if not records:
            return self.op._call_directly(*values)
        return self._pack(self.function.apply(*values))

    def call_operator(self, values: Sequence[Any]) -> Any:
        """torch.compile traces this."""
        converted = [
            _for_operator(self.name, self.arguments[place], value)
            for place, value in enumerate(values)
        ]
        return self._pack(self.operator(*converted))  # type: ignore[misc]

    def _pack(self, output: Any) -> Any:
        if self.list_result:
            return list(output) if self.result_count > 1 else [output]
        return output if self.result_type is None else self.result_type(*output)

    def _compute(self, values: Sequence[Any]) -> Any:
        """The results as PyTorch wants them: one bare, and several in a plain tuple."""
        output = self.op._call_directly(*values)
        if self.result_count > 1:
            return tuple(output)
        return output[0] if self.list_result else output

    def _make_autograd_function(self) -> Any:
        methods = {
            "forward": staticmethod(lambda *values: self._compute(values)),
            "setup_context": staticmethod(self.autograd.setup_context),
            "backward": staticmethod(self.autograd.backward),
        }
        return type(self.name, (torch.autograd.Function,), methods)

    def _with_defaults(self, values: Sequence[Any]) -> list[Any]:
        """PyTorch leaves out the last arguments if they have their defaults."""
        given = [
            each.default if value is None and not each.optional else value
            for each, value in zip(self.arguments, values, strict=False)
        ]
        return given + self.defaults[len(given) :]

    def _register(self) -> Any:
        schema = self.op.schema
        namespace = schema.namespace or "open3dlike_library"
        if namespace == "open3dlike" and self.op._path != OWN_LIBRARY:
            namespace = "open3dlike_library"
        operators = getattr(torch.ops, namespace)
        names = itertools.chain([self.name], (f"{self.name}_{n}" for n in itertools.count(2)))
        name = next(each for each in names if not hasattr(operators, each))
        qualified = f"{namespace}::{name}"

        def kernel(*values: Any) -> Any:
            return self._compute(self._with_defaults(values))

        def fake_kernel(*values: Any) -> Any:
            results = fake_results(self.op, self._with_defaults(values))
            return results if self.result_count > 1 else results[0]

        def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
            self.autograd.setup_context(ctx, self._with_defaults(inputs), output)

        torch.library.define(
            qualified, self._operator_schema(), tags=(torch.Tag.pt2_compliant_tag,)
        )
        torch.library.impl(qualified, "default", kernel)
        torch.library.register_fake(qualified, fake_kernel)
        torch.library.register_autograd(
            qualified, self.autograd.backward, setup_context=setup_context
        )
        return getattr(operators, name).default

    def _operator_schema(self) -> str:
        """All arguments are positional, since PyTorch has no autograd for keyword-only tensors."""
        declared, may_default = [], True
        for keyword, each in reversed(list(zip(self.keywords, self.arguments, strict=True))):
            kind = {"int": "SymInt", "float": "Scalar"}.get(each.kind, each.kind)
            if each.is_list:
                kind += "?[]" if each.optional_items else "[]"
            literal = _literal(each)
            # Where PyTorch's syntax cannot spell a default, None stands for it.
            stands_in = each.has_default and literal is None and not each.optional
            may_default = may_default and each.has_default and (stands_in or literal is not None)
            default = f"={literal}" if may_default else ""
            declared.append(f"{kind}{'?' if each.optional or stands_in else ''} {keyword}{default}")
        results = ", ".join(["Tensor"] * self.result_count)
        return f"({', '.join(reversed(declared))}) -> ({results})"


def _literal(parameter: Parameter) -> str | None:
    default = parameter.default
    if default is None or (parameter.kind in ("int", "bool") and not parameter.is_list):
        return str(default)
    if parameter.kind == "str" and isinstance(default, str) and default.isascii():
        return f'"{default}"' if default.isidentifier() else None
    return None


def _for_operator(op_name: str, parameter: Parameter, value: Any) -> Any:
    """Traced too, and PyTorch 2.4 cannot trace `isinstance` with a union."""
    if not parameter.is_list or value is None:
        return _item_for_operator(op_name, parameter, value)
    if parameter.kind != "Tensor" and isinstance(value, (torch.Tensor, np.ndarray)):
        value = value.tolist()
    if not isinstance(value, (list, tuple)):
        value = [value] * max(parameter.list_length, 1)
    return [_item_for_operator(op_name, parameter, item) for item in value]


def _item_for_operator(op_name: str, parameter: Parameter, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, torch.Tensor) and value.device.type != "cpu":
        raise OpError(f"{op_name}: {parameter.name} cannot be read: {wrong_device(value)}")
    if parameter.kind == "ScalarType":
        return torch_dtype(value)
    if parameter.kind != "Tensor":
        return value.item() if isinstance(value, (torch.Tensor, np.ndarray, np.generic)) else value
    if isinstance(value, torch.Tensor):
        return value
    tensor = torch.as_tensor(value, device="cpu")
    if isinstance(value, (np.ndarray, np.generic)) or not tensor.is_floating_point():
        return tensor
    # Python's floats are float64, unless the op has only float32.
    narrow = "float32" in parameter.dtypes and "float64" not in parameter.dtypes
    return torch.as_tensor(value, dtype=torch.float32 if narrow else torch.float64, device="cpu")


def adapter_of(op: Op) -> Adapter:
    """Registers the op, and those that give its gradients, on first use."""
    if op not in _adapters:
        with _registering:
            if op not in _adapters:
                _adapters[op] = Adapter(op)
                for way in _adapters[op].autograd.backwards:
                    adapter_of(way.op)
    return _adapters[op]


def call_through_torch(op: Op, given: dict[str, Any]) -> Any:
    if torch.compiler.is_dynamo_compiling():
        # A bare op has broken the graph. Keep the compiler from going on to trace this module.
        return torch.compiler.disable(call_through_torch)(op, given)  # type: ignore[no-untyped-call]
    adapter = adapter_of(op)
    return adapter.call(adapter.in_order(given))


def _run_gradient_op(op: Op, given: dict[str, Any]) -> Any:
    # The extension would make plain numbers of symbolic sizes before it met the first tensor.
    if all(is_ordinary(each) for each in given.values() if isinstance(each, torch.Tensor)):
        return op.native(**given)
    return call_through_torch(op, given)
