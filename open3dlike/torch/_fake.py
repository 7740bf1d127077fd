"""Fake kernels: the shapes and dtypes of an op's results, from its contract alone."""

from collections.abc import Sequence
from typing import Any

import torch

from open3dlike import Op
from open3dlike.schema import Parameter, Schema
from open3dlike.torch._sizes import Sizes, items_of
from open3dlike.torch._tensors import numpy_name, torch_dtype


def is_predictable(schema: Schema) -> bool:
    """Whether the op maps tensors to tensors whose ranks and dtypes the contract gives."""
    kinds = {each.kind for each in schema.arguments}
    return (
        "Tensor" in kinds
        and "Handle" not in kinds
        and bool(schema.returns)
        and all(
            each.kind == "Tensor"
            and not (each.is_list or each.optional)
            and each.shapes
            and (each.dtype_from or len(each.dtypes) == 1)
            for each in schema.returns
        )
    )


def fake_results(op: Op, values: Sequence[Any]) -> tuple[torch.Tensor, ...]:
    schema = op.schema
    sizes = Sizes(schema, values)
    tensors = [
        item
        for each, value in zip(schema.arguments, values, strict=True)
        if each.kind == "Tensor"
        for item in items_of(each, value)
        if isinstance(item, torch.Tensor)
    ]
    device = tensors[0].device if tensors else "cpu"
    shapes = sizes.result_shapes(lambda: torch.library.get_ctx().new_dynamic_size())
    return tuple(
        torch.empty(shape, dtype=_result_dtype(op, result, values, sizes), device=device)
        for result, shape in zip(schema.returns, shapes, strict=True)
    )


def _result_dtype(op: Op, result: Parameter, values: Sequence[Any], sizes: Sizes) -> torch.dtype:
    data = []
    for place, (each, value) in enumerate(zip(op.schema.arguments, values, strict=True)):
        if each.kind == "ScalarType" and each.name == result.dtype_from:
            return torch_dtype(value)
        shares_variable = result.dtype_from and each.dtype_from == result.dtype_from
        if (
            shares_variable
            and each.role in ("data", "index")
            and sizes.given[each.name] is not False
        ):
            data += [(place, _dtype_name(item)) for item in items_of(each, value)]
    # The allowed dtypes come narrowest first, and with no data the widest is taken.
    return torch_dtype(op._common_dtype(data) or result.dtypes[-1])


def _dtype_name(value: Any) -> str:
    if not isinstance(value, torch.Tensor):  # a default
        return "float64" if isinstance(value, float) else "int64"
    return "float32" if value.dtype is torch.bfloat16 else numpy_name(value.dtype)
