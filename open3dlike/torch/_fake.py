"""Fake kernels: the shapes and dtypes of an op's results, from its contract alone."""

from collections.abc import Sequence
from typing import Any

import torch

from open3dlike import Op
from open3dlike._bridge.binding import Binding
from open3dlike.schema import Schema
from open3dlike.torch._tensors import torch_dtype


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


def fake_results(op: Op, values: Sequence[Any], device: torch.device) -> tuple[torch.Tensor, ...]:
    types = Binding(op, values).result_types(lambda: torch.library.get_ctx().new_dynamic_size())
    results = []
    for declared, each in zip(op.schema.returns, types, strict=True):
        if each is None:
            raise NotImplementedError(
                f"{op.schema.name}: the rank of {declared.name} is not known before the run"
            )
        results.append(torch.empty(each.shape, dtype=torch_dtype(each.dtype), device=device))
    return tuple(results)
