"""What PyTorch's exporter makes of our operators, and of three of its own that it gets wrong."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import evaluator, opset18
from onnxscript.function_libs.torch_lib.ops.core import aten_add, aten_index, aten_index_put
from torch.onnx._internal.exporter._tensors import SymbolicTensor

from open3dlike import Op
from open3dlike.onnx._nodes import make_node
from open3dlike.schema import Parameter
from open3dlike.torch import wrap

_onnx: Any = opset18  # Its annotations are for compiled functions, and these are traced.


def _or_default(parameter: Parameter, given: Sequence[Any], place: int) -> Any:
    """PyTorch leaves out the last arguments, and passes None for a default that it cannot spell."""
    if place < len(given) and (given[place] is not None or parameter.optional):
        return given[place]
    if parameter.kind == "Tensor" and isinstance(parameter.default, int | float):
        return _onnx.Constant(value=ir.tensor(np.array(parameter.default)))
    return parameter.default


def _translation(op: Op) -> Callable[..., Any]:
    def translate(*given: Any) -> Any:
        recorder: Any = evaluator.default()
        values = [_or_default(each, given, at) for at, each in enumerate(op.schema.arguments)]
        # The exporter gives each output the dtype and the shape that the fake kernel found.
        outputs = [SymbolicTensor(recorder.opset) for _ in op.schema.returns]
        recorder.nodes.append(make_node(op, values, outputs))
        return outputs if len(outputs) > 1 else outputs[0]

    translate.__name__ = translate.__qualname__ = op.__name__
    return translate


def _widened(indices: Sequence[Any]) -> list[Any]:
    """GatherND and ScatterND take only int64, and our searches give int32 by default."""
    widened = list(indices)
    for place, index in enumerate(indices):
        if index is not None and index.dtype == ir.DataType.INT32:
            widened[place] = _onnx.Cast(index, to=ir.DataType.INT64)
            widened[place].dtype, widened[place].shape = ir.DataType.INT64, index.shape
    return widened


def _index(tensor: Any, indices: Any) -> Any:
    axes = [axis for axis, each in enumerate(indices) if each is not None]
    if len(axes) == 1 and indices[axes[0]].dtype in (ir.DataType.INT32, ir.DataType.INT64):
        return _onnx.Gather(tensor, indices[axes[0]], axis=axes[0])
    return aten_index(tensor, _widened(indices))


def _index_put(tensor: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    return aten_index_put(tensor, _widened(indices), values, accumulate)


def _add(tensor: Any, other: Any, alpha: float = 1.0) -> Any:
    """The exporter's optimizer takes an Add of 1e-8 or less for one of 0, and removes it. That
    makes NaN of the inverse distances by which point networks interpolate."""
    if isinstance(other, float) and 0 < abs(other * alpha) <= 1e-8:
        tiny = _onnx.Constant(value=ir.tensor(other * alpha, dtype=tensor.dtype))
        return _onnx.Sum(tensor, tiny)
    # Beside float64, a number has become a tensor by now.
    is_number = isinstance(other, ir.Value) and other.shape is not None and not other.shape.rank()
    if is_number and other.dtype == ir.DataType.DOUBLE and alpha == 1:
        return _onnx.Sum(tensor, other)
    return aten_add(tensor, other, alpha)


def make_table(ops: Iterable[Op]) -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Callable[..., Any]] = {
        torch.ops.aten.add.Tensor: _add,
        torch.ops.aten.index.Tensor: _index,
        torch.ops.aten.index_put.default: _index_put,
    }
    for op in ops:
        if (operator := vars(wrap(op))["operator"]) is not None:
            table[operator] = _translation(op)
    return table
