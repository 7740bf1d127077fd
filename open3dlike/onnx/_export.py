"""`torch.onnx.export`, with the defaults that a model of point clouds needs."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from open3dlike import OpError


def free_lengths(model: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    shapes = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for each in tree_leaves((args, kwargs)):
        if isinstance(each, torch.Tensor):
            shapes[each] = dict.fromkeys(range(each.ndim), torch.export.Dim.AUTO)
    return shapes.dynamic_shapes(model, args, kwargs)  # type: ignore[no-untyped-call]


def _plainest(error: BaseException) -> BaseException:
    """The exporter buries an op's refusal under a page of advice that does not apply to it."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OpError) or "cannot be traced" in str(cause).partition("\n")[0]:
            return type(cause)(*cause.args)
        if "No ONNX function found" in str(cause):
            error.add_note("If that is an op of an open3dlike library, pass it in `libraries`.")
            break
        cause = cause.__cause__
    return error


def export_model(
    model: torch.nn.Module,
    args: Any,
    path: str | os.PathLike[str] | None,
    table: dict[Any, Callable[..., Any]],
    options: dict[str, Any],
) -> torch.onnx.ONNXProgram:
    options = {"external_data": False, "verbose": False} | options
    options["custom_translation_table"] = table | (options.get("custom_translation_table") or {})
    # A tensor that is given twice would become one input.
    args, options["kwargs"] = tree_map_only(
        torch.Tensor,
        lambda tensor: tensor.detach().clone(),
        (tuple(args) if isinstance(args, list | tuple) else (args,), options.get("kwargs") or {}),
    )
    has_shapes = options.get("dynamic_shapes") or options.get("dynamic_axes")
    if isinstance(model, torch.nn.Module) and not has_shapes:
        options["dynamic_shapes"] = free_lengths(model, args, options["kwargs"])
    try:
        program = torch.onnx.export(model, args, path, dynamo=True, **options)
    except torch.onnx.OnnxExporterError as error:
        raise _plainest(error) from error.__cause__
    assert program is not None
    return program
