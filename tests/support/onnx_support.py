"""What the tests of ONNX share: calls of any op, and models of one node that need no PyTorch."""

import itertools
from random import Random

import numpy as np
import pytest

import open3dlike.onnx
from open3dlike import OpError
from open3dlike.testing._draw import draw_call

ir = pytest.importorskip("onnx_ir")
onnxruntime = pytest.importorskip("onnxruntime")
from open3dlike.onnx._nodes import make_node  # noqa: E402

onnxruntime.set_default_logger_severity(4)  # It prints each error that it raises.
#: PyTorch's exporter warns of its own internals.
ignore_exporter_warnings = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::UserWarning", "ignore::DeprecationWarning"
)


def session_of(model, libraries=()):
    options = open3dlike.onnx.session_options(libraries=libraries)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(session, *arrays):
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, map(np.asarray, arrays), strict=True)))


def results_of(op, output):
    return list(output) if len(op.schema.returns) > 1 or op.schema.list_result else [output]


def _plain(parameter, value):
    if value is None:
        return None
    if parameter.is_list:
        items = value if isinstance(value, list | tuple) else [value] * parameter.list_length
        return [_plain_item(parameter.kind, item) for item in items]
    return _plain_item(parameter.kind, value)


def _plain_item(kind, value):
    if value is None or kind == "Handle":
        return value
    if kind == "Tensor":
        value = np.asarray(value)
        return np.array(value, value.dtype.newbyteorder("="), order="C")
    if kind == "ScalarType":
        return np.dtype(value).name
    return {"int": int, "float": float, "bool": bool, "str": str}[kind](value)


def arrays_in(values):
    items = itertools.chain(*(each if isinstance(each, list) else [each] for each in values))
    return [each for each in items if isinstance(each, np.ndarray)]


def with_arrays(values, arrays):
    """The values, with these in the places of their arrays."""
    rest = iter(arrays)

    def replaced(value):
        if isinstance(value, list):
            return [replaced(each) for each in value]
        return next(rest) if isinstance(value, np.ndarray) else value

    return replaced(list(values))


def call(op, values):
    return op(**dict(zip(op.__signature__.parameters, values, strict=True)))


def answered_calls(op):
    """Random calls that the op answers: all its arguments in order, and all its results."""
    for seed in range(400):
        if not (drawn := draw_call(op, Random(seed), 6)):
            continue
        pairs = zip(op.__signature__.parameters, op.schema.arguments, strict=True)
        values = [_plain(each, drawn.arguments.get(name, each.default)) for name, each in pairs]
        dtypes = [each.dtype.name for each in arrays_in(values)] + [
            str(each) for each in values if isinstance(each, str)
        ]
        if any(each.startswith("complex") for each in dtypes):
            continue  # ONNX Runtime has no complex tensors.
        try:
            yield values, results_of(op, call(op, values))
        except (OpError, MemoryError):
            continue


def one_node(op, values, dtypes):
    """A model that takes the arrays among the values, and gives results of these dtypes."""

    def tensor(name, dtype):
        return ir.Value(name=name, type=ir.TensorType(ir.DataType.from_numpy(np.dtype(dtype))))

    inputs = [tensor(f"in{at}", each.dtype) for at, each in enumerate(arrays_in(values))]
    outputs = [tensor(f"out{at}", each) for at, each in enumerate(dtypes)]
    node = make_node(op, with_arrays(values, inputs), outputs)
    graph = ir.Graph(
        inputs, outputs, nodes=[node], opset_imports={"": 18, "open3dlike": 1}, name="g"
    )
    return ir.Model(graph, ir_version=8)


def serialized(model):
    return ir.to_proto(model).SerializeToString()


def as_onnx(model, args, libraries=(), **options):
    """The exported model, as a function of tensors."""
    import torch

    program = open3dlike.onnx.export(model, args, None, libraries=libraries, **options)
    session = session_of(program.model_proto.SerializeToString(), libraries)

    def function(*tensors):
        results = tuple(map(torch.from_numpy, run(session, *tensors)))
        return results if len(results) > 1 else results[0]

    return function
