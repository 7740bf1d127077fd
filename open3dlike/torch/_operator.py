"""An op as an operator of `torch.library`, which every mode, transform and tracer can see."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from open3dlike import Op
from open3dlike._bridge.batching import map_items
from open3dlike._library import is_ours
from open3dlike._open3dlike import LEFT_OUT
from open3dlike.schema import Parameter
from open3dlike.torch._arguments import Arguments
from open3dlike.torch._autograd import Autograd, Compute
from open3dlike.torch._fake import NUMBER_DTYPES, fake_results
from open3dlike.torch._internals import below_autograd
from open3dlike.torch._script import function_from_source

# Registrations last as long as the object that made them.
_libraries: list[torch.library.Library] = []


def register(op: Op, arguments: Arguments, autograd: Autograd | None, compute: Compute) -> Any:
    """Defines the operator with its kernels, under the op's name or the next free one."""
    parameters = op.schema.arguments
    namespace = op.schema.namespace or "open3dlike_library"
    if namespace == "open3dlike" and not is_ours(op):
        namespace = "open3dlike_library"
    operators = getattr(torch.ops, namespace)
    names = itertools.chain([op.__name__], (f"{op.__name__}_{n}" for n in itertools.count(2)))
    name = next(each for each in names if not hasattr(operators, each))
    library: Any = torch.library.Library(namespace, "FRAGMENT")  # type: ignore[no-untyped-call]
    _libraries.append(library)
    library.define(name + _schema_text(op), tags=(torch.Tag.pt2_compliant_tag,))
    operator = getattr(operators, name).default

    def complete(values: Sequence[Any]) -> list[Any]:
        """PyTorch leaves out the last arguments if they have their defaults."""
        given = [
            LEFT_OUT if value is None and not each.optional else value
            for each, value in zip(parameters, values, strict=False)
        ]
        return arguments.convert(given + [LEFT_OUT] * (len(parameters) - len(given)))

    def fake_kernel(*given: Any) -> Any:
        padded = [*given, *[None] * (len(parameters) - len(given))]
        devices = [each.device for each in arguments.tensors_in(padded)] or [torch.device("cpu")]
        if any(each.type == "cpu" for each in devices):  # One meta tensor leads a real call here.
            arguments.refuse_other_devices(padded)
        results = fake_results(op, complete(given), devices[0])
        return results if len(results) > 1 else results[0]

    def autograd_kernel(keys: Any, *values: Any) -> Any:
        assert autograd is not None
        with below_autograd(operator, keys) as next_kernel:
            return autograd.apply(next_kernel, complete(values))

    library.impl(name, lambda *values: compute(*complete(values)), "CompositeExplicitAutograd")
    if autograd is None:
        library.impl(name, torch.library.fallthrough_kernel, "Autograd")
    else:
        library.impl(name, autograd_kernel, "Autograd", with_keyset=True)
    torch.library.register_fake(operator, fake_kernel, lib=library)
    if hasattr(torch.library, "register_vmap"):  # Before 2.5, PyTorch loops by itself.
        torch.library.register_vmap(operator, functools.partial(_map, operator), lib=library)
    return operator


def _map(operator: Any, info: Any, axes: Sequence[Any], *values: Any) -> tuple[Any, Any]:
    """The rule for `vmap`."""

    def call(*items: Any) -> Any:
        output = operator(*items)
        return (output,) if isinstance(output, Tensor) else output

    results = map_items(str(operator), call, values, axes, info.batch_size, torch.stack)
    return (results[0], 0) if len(results) == 1 else (results, (0,) * len(results))


def _schema_text(op: Op) -> str:
    """All arguments are positional, since PyTorch has no autograd for keyword-only tensors."""
    declared, may_default = [], True
    for keyword, each in reversed(list(zip(op.keywords, op.schema.arguments, strict=True))):
        kind = {"int": "SymInt", "float": "Scalar"}.get(each.kind, each.kind)
        if each.is_list:
            kind += "?[]" if each.optional_items else "[]"
        literal = _literal(each)
        # Where PyTorch's syntax cannot spell a default, None stands for it.
        stands_in = each.has_default and literal is None and not each.optional
        may_default = may_default and each.has_default and (stands_in or literal is not None)
        default = f"={literal}" if may_default else ""
        declared.append(f"{kind}{'?' if each.optional or stands_in else ''} {keyword}{default}")
    results = ", ".join(["Tensor"] * len(op.schema.returns))
    return f"({', '.join(reversed(declared))}) -> ({results})"


def _literal(parameter: Parameter) -> str | None:
    default = parameter.default
    if default is None or (parameter.kind in ("int", "bool") and not parameter.is_list):
        return str(default)
    if parameter.kind == "str" and isinstance(default, str) and default.isascii():
        return f'"{default}"' if default.isidentifier() else None
    return None


def call_while_jit_tracing(op: Op, operator: Any, values: Sequence[Any]) -> Any:
    """Calls the operator from TorchScript if a tensor stands for numbers, since the tracer would
    record those as constants."""
    pairs = list(zip(op.schema.arguments, values, strict=True))
    if not any(each.kind != "Tensor" and isinstance(value, Tensor) for each, value in pairs):
        return operator(*values)
    tensors: list[Tensor] = []

    def spell(value: Any) -> str:
        if isinstance(value, Tensor):
            tensors.append(value)
            return f"tensor{len(tensors) - 1}"
        if isinstance(value, list):
            return f"[{', '.join(map(spell, value))}]"
        if isinstance(value, str):
            return '"' + "".join(f"\\{byte:03o}" for byte in value.encode()) + '"'
        return f"float('{value!r}')" if isinstance(value, float) else str(value)

    def argument(parameter: Parameter, value: Any) -> str:
        text, kind = spell(value), parameter.kind
        if kind == "Tensor" or not isinstance(value, Tensor):
            return text
        if not parameter.is_list:
            return f"{kind}({text})"
        return f"torch.jit.annotate(List[{kind}], {text}.to({NUMBER_DTYPES[kind]}).tolist())"

    passed = ", ".join(argument(*pair) for pair in pairs)
    declared = ", ".join(f"tensor{place}" for place in range(len(tensors)))
    name = operator.name().replace("::", ".")
    source = f"def call({declared}):\n    return torch.ops.{name}({passed})\n"
    return _compile_script(source)(*tensors)


@functools.cache
def _compile_script(source: str) -> Any:
    return torch.jit.script(function_from_source(source, "open3dlike", "call"))
