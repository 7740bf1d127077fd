"""Fake kernels: the shapes and dtypes of an op's results, from its contract alone."""

from collections.abc import Sequence
from typing import Any

import torch

from open3dlike import Op
from open3dlike._bridge.binding import Binding
from open3dlike.schema import Schema
from open3dlike.torch._tensors import torch_dtype

#: An operator gives a number as a tensor without axes.
NUMBER_DTYPES = {"int": torch.int64, "float": torch.float64, "bool": torch.bool}


def why_unpredictable(schema: Schema) -> str | None:
    """None if the op maps tensors to numbers, and tensors whose ranks and dtypes it declares."""
    for each in schema.arguments:
        if each.kind == "Handle":
            return f"its argument {each.name} is a Handle"
    if not schema.returns or all(each.kind != "Tensor" for each in schema.arguments):
        return "it takes no tensor" if schema.returns else "it has no result"
    for each in schema.returns:
        if each.is_list or each.optional or each.kind not in ("Tensor", *NUMBER_DTYPES):
            return f"its result {each.name} is a {each.type}"
        has_dtype = each.dtype_from or len(each.dtypes) == 1
        if each.kind == "Tensor" and not (each.shapes and has_dtype):
            return f"its contract does not give the shape and the dtype of {each.name}"
    return None


def fake_results(op: Op, values: Sequence[Any], device: torch.device) -> tuple[torch.Tensor, ...]:
    types = Binding(op, values).result_types(lambda: torch.library.get_ctx().new_dynamic_size())
    results = []
    for declared, each in zip(op.schema.returns, types, strict=True):
        if declared.kind in NUMBER_DTYPES:
            results.append(torch.empty((), dtype=NUMBER_DTYPES[declared.kind], device=device))
            continue
        if each is None:
            raise NotImplementedError(
                f"{op.schema.name}: the rank of {declared.name} is not known before the run"
            )
        results.append(torch.empty(each.shape, dtype=torch_dtype(each.dtype), device=device))
    return tuple(results)
