"""What makes an op pass for a function. The extension calls each of these on first need."""

import inspect
from collections import namedtuple
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from open3dlike._library import OWN_LIBRARY, restore_op, restore_overlaid_op, restore_result
from open3dlike._open3dlike import Handle, Op

if TYPE_CHECKING:
    from open3dlike.schema import Parameter, Schema

# Every first call comes here for its result type, so the rest is imported only where it is used.


def schema(op: Op) -> "Schema":
    from open3dlike.schema import _from_json

    declared = _from_json(op._description)
    amend = vars(op).get("_amend")  # Adds what an overlay says and no declaration can.
    return amend(declared) if amend else declared


def docstring(op: Op) -> str:
    from open3dlike._runtime.docstring import compose

    return compose(op.schema)


def result_type(op: Op) -> type:
    own = op.__module__ == "open3dlike.ops" and op._path == OWN_LIBRARY
    module = "open3dlike.return_types" if own else f"{op.__module__}.return_types"
    make: Any = namedtuple  # Type checkers take a direct call for a class statement.
    made = make(op.__name__, op._field_names, module=module)
    if not own:  # No import leads to it, so its pickles go through the op.
        made.__reduce__ = lambda result: (restore_result, (op, tuple(result)))
    return cast(type, made)


def reduce_op(op: Op) -> str | tuple[Any, ...]:
    if overlay := vars(op).get("_overlay"):
        path = None if op._path == OWN_LIBRARY else op._path
        return restore_overlaid_op, (path, overlay, op.__name__)
    if op._path != OWN_LIBRARY:
        return restore_op, (op._path, op.__name__)
    return op.__name__ if op.__module__ == "open3dlike.ops" else (restore_op, (None, op.__name__))


def _annotation(parameter: "Parameter") -> Any:
    plain = {"Tensor": np.ndarray, "int": int, "float": float, "bool": bool, "str": str}
    hint: Any = {**plain, "ScalarType": np.dtype, "Handle": Handle}[parameter.kind]
    if parameter.choices:
        hint = Literal[parameter.choices]
    if parameter.is_list:
        hint = list[hint | None if parameter.optional_items else hint]  # type: ignore[misc]
    return hint | None if parameter.optional else hint


def annotations(op: Op) -> dict[str, Any]:
    returns = op.schema.returns
    hints = dict(zip(op.keywords, map(_annotation, op.schema.arguments), strict=True))
    if op.schema.list_result:
        hints["return"] = list
    elif len(returns) > 1:
        hints["return"] = op.result_type
    else:
        hints["return"] = _annotation(returns[0]) if returns else None
    return hints


def _default(argument: "Parameter") -> Any:
    def item(value: Any) -> Any:
        return np.dtype(value).type if argument.kind == "ScalarType" and value else value

    if not argument.has_default:
        return inspect.Parameter.empty
    value = argument.default
    return tuple(map(item, value)) if isinstance(value, tuple) else item(value)


def signature(op: Op) -> inspect.Signature:
    kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    hints = op.__annotations__
    parameters = [
        inspect.Parameter(
            name, kinds[argument.keyword_only], default=_default(argument), annotation=hints[name]
        )
        for name, argument in zip(op.keywords, op.schema.arguments, strict=True)
    ]
    return inspect.Signature(parameters, return_annotation=hints["return"])
