"""A call of an op as a node of an ONNX graph. docs/methods/onnx.md has this stored format."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from open3dlike import Op
from open3dlike._library import is_ours

DOMAIN, VERSION = "open3dlike", 1


def _op_type(op: Op) -> str:
    schema = op.schema
    if is_ours(op):
        return schema.declared_name
    return f"{schema.namespace or 'library'}.{schema.declared_name}"


def _attribute(name: str, kind: str, value: Any) -> ir.Attr:
    if kind == "float":  # ONNX's own float attributes are float32.
        return ir.AttrTensor(name, ir.tensor(np.array(value, np.float64), name=name))
    if kind == "str":
        return ir.AttrString(name, value)
    if kind == "ScalarType" and isinstance(value, str):
        value = ir.DataType.from_numpy(np.dtype(value))
    return ir.AttrInt64(name, int(value))


def make_node(op: Op, values: Sequence[Any], outputs: Sequence[ir.Value]) -> ir.Node:
    """`values` has every argument, in the order of the signature. An array is an `ir.Value`, and so
    is a number that only the run knows. Names are as the library declares them, whatever an overlay
    says."""
    sources: list[str] = []
    inputs: list[ir.Value] = []
    attributes: list[ir.Attr] = []

    def add(name: str, kind: str, value: Any) -> None:
        if value is None:
            sources.append(f"{name}=none")
        elif isinstance(value, ir.Value):
            sources.append(f"{name}=input")
            inputs.append(value)
        elif isinstance(value, list | tuple):
            sources.append(f"{name}=list")
            for place, item in enumerate(value):
                add(f"{name}.{place}", kind, item)
        else:
            sources.append(f"{name}=attribute")
            attributes.append(_attribute(name, kind, value))

    for parameter, value in zip(op.schema.arguments, values, strict=True):
        add(parameter.declared_name, parameter.kind, value)
    results = [each.declared_name for each in op.schema.returns]
    attributes += [
        ir.AttrInt64("open3dlike.format", VERSION),
        ir.AttrString("open3dlike.arguments", " ".join(sources)),
        ir.AttrString("open3dlike.results", " ".join(results)),
    ]
    return ir.Node(DOMAIN, _op_type(op), inputs, attributes, outputs=outputs, version=VERSION)
