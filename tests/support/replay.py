"""Checks another build against this one: replay.py COMMAND..., where that runs native/replay.c.

The calls are those of the workload. Integers must be equal, and floats close.
"""

import inspect
import io
import struct
import subprocess
import sys
from functools import partial

import numpy as np

from open3dlike import Handle, ops
from support import ALL_OPS, FLOATS, workload

KINDS = [None, "Tensor", "int", "float", "bool", "str", "ScalarType", "Handle", "list"]


def numbers(*values):
    return struct.pack(f"{len(values)}q", *values)


def dtype_code(dtype):
    return {"i": 0, "u": 1, "f": 2, "b": 6}[dtype.kind] | dtype.itemsize << 11 | 1 << 16


def encode(kind, value, handles):
    head = numbers(KINDS.index(kind))
    if value is None:
        return numbers(0, 0)
    if kind == "Tensor":
        array = np.asarray(value)
        sizes = numbers(dtype_code(array.dtype), array.ndim, *array.shape, array.nbytes)
        return head + sizes + array.tobytes()
    if kind == "str":
        return head + numbers(len(value.encode())) + value.encode()
    if kind == "ScalarType":
        return head + numbers(dtype_code(np.dtype(value)))
    if kind == "Handle":
        return head + numbers(handles[value])
    return head + struct.pack("d" if kind == "float" else "q", value)


def encode_argument(parameter, value, handles):
    if not parameter.is_list or value is None:
        return encode(parameter.kind, value, handles)
    items = [value] * parameter.list_length if np.isscalar(value) else value
    encoded = (encode(parameter.kind, item, handles) for item in items)
    return numbers(KINDS.index("list"), len(items)) + b"".join(encoded)


def record():
    """The encoded calls, and the name and value of each array that they gave."""
    calls, wanted, handles, called = [], [], {}, set()

    def recording(op, *args, **options):
        given = inspect.signature(op).bind(*args, **options).arguments
        parts = [numbers(len(op.__name__)), op.__name__.encode(), numbers(len(op.schema.arguments))]
        for each in op.schema.arguments:
            is_given = each.name in given
            parts.append(
                encode_argument(each, given[each.name], handles) if is_given else numbers(-1)
            )
        result = op(*args, **options)
        values = result if isinstance(result, tuple | list) else [result]
        called.add(op.__name__)
        if isinstance(values[0], Handle):
            handles[values[0]] = len(calls)
        calls.append(b"".join(parts))
        wanted.extend((op.__name__, each.copy()) for each in values if isinstance(each, np.ndarray))
        return result

    for op in ALL_OPS:
        setattr(ops._internal if op.schema.internal else ops, op.__name__, partial(recording, op))
    for family in workload.FAMILIES:
        for dtype in FLOATS:
            list(family.results(dtype))
    missed = {op.__name__ for op in ALL_OPS} - called
    assert not missed, f"the workload never calls {sorted(missed)}"
    return calls, wanted


def main(command):
    calls, wanted = record()
    done = subprocess.run(command, input=b"".join(calls), stdout=subprocess.PIPE, check=True)
    output = io.BytesIO(done.stdout)
    level = ["baseline", "avx2", "avx512"][output.read(1)[0]]
    for name, array in wanted:
        got = np.frombuffer(output.read(*struct.unpack("q", output.read(8))), array.dtype)
        if array.dtype.kind == "f":
            tolerance = 1e-4 if array.itemsize == 4 else 1e-10
            scale = abs(array[np.isfinite(array)]).max(initial=0)
            np.testing.assert_allclose(
                got, array.ravel(), tolerance, tolerance * scale, err_msg=name
            )
        else:
            np.testing.assert_array_equal(got, array.ravel(), name)
    print(f"{len(calls)} calls agree at the level {level}")


if __name__ == "__main__":
    main(sys.argv[1:])
