"""The words that tell the handler how to make a call. src/xla/request.h has their layout."""

import enum
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from open3dlike import Op
from open3dlike.jax._padding import Cut, Padding, Source, cuts_of, targets_of
from open3dlike.schema import Parameter

_VERSION = 1
_XLA_DTYPES = {"bool": 1, "int8": 2, "int16": 3, "int32": 4, "int64": 5, "uint8": 6, "uint16": 7}
_XLA_DTYPES |= {"uint32": 8, "uint64": 9, "float16": 10, "float32": 11, "float64": 12}
_XLA_DTYPES |= {"complex64": 15, "bfloat16": 16, "complex128": 18}


class _Tag(enum.IntEnum):
    NONE = 0
    INT = 1
    FLOAT = 2
    BOOL = 3
    STR = 4
    DTYPE = 5
    ARRAY = 6
    CONSTANT = 7
    NUMBER = 8
    LIST = 9


_NUMBER_TAGS = {"int": _Tag.INT, "float": _Tag.FLOAT, "bool": _Tag.BOOL}


class OpenLength(NamedTuple):
    """A length that only the run decides, and an axis of a result that shows it."""

    name: str
    result: int
    axis: int
    offset: int


def narrowed_exactly(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any] | None:
    """In a dtype that JAX has now, or None if that could change what the op computes."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype == array.dtype:
        return array
    narrow = array.astype(dtype) if dtype.kind in "iu" else None
    return narrow if narrow is not None and np.array_equal(narrow, array) else None


class Writer:
    """Writes the arguments at once, and the rest in `finish`."""

    def __init__(self, op: Op, values: Sequence[Any], filled: Mapping[str, Any]) -> None:
        self.operands: list[Any] = []
        self._words = bytearray()
        self._add(_VERSION, len(values))
        for parameter, value in zip(op.schema.arguments, values, strict=True):
            is_list = isinstance(value, list | tuple)
            if is_list:
                self._add(_Tag.LIST, len(value))
            for item in value if is_list else [value]:
                self._add_item(parameter, item)
        cuts = cuts_of(op, values)
        for size, count in filled.items():
            if targets := targets_of(op, values, size):
                cuts.append(Cut(Source.COUNT, self._operand(count), targets))
        self._add(len(cuts))
        for source, place, targets in cuts:
            self._add(source, place, len(targets), *(word for each in targets for word in each))

    def finish(self, rooms: Mapping[OpenLength, int], paddings: Iterable[Padding]) -> bytes:
        self._add(len(rooms))
        for length, room in rooms.items():
            self._add(length.result, length.axis, length.offset, room)
            self._add_text(length.name.encode())
        codes = list(paddings)
        self._add(len(codes), *codes)
        return bytes(self._words)

    def _add(self, *words: int) -> None:
        self._words += struct.pack(f"={len(words)}q", *words)

    def _add_text(self, text: bytes) -> None:
        self._add(len(text))
        self._words += text + bytes(8 - len(text) % 8)

    def _operand(self, array: Any) -> int:
        self.operands.append(array)
        return len(self.operands) - 1

    def _add_item(self, parameter: Parameter, value: Any) -> None:
        kind = parameter.kind
        if value is None:
            self._add(_Tag.NONE)
        elif kind == "Tensor":
            self._add_array(value)
        elif kind == "str":
            self._add(_Tag.STR)
            self._add_text(value.encode())
        elif kind == "ScalarType":
            self._add(_Tag.DTYPE, _XLA_DTYPES[value])
        elif not isinstance(value, int | float):  # A tracer, or a symbolic length.
            number = jnp.asarray(value)
            least = jnp.float32 if jnp.issubdtype(number.dtype, jnp.floating) else jnp.int32
            if number.dtype.itemsize < 4 or number.dtype.kind == "u":
                number = number.astype(least if number.dtype.itemsize < 4 else int)
            self._add(_Tag.NUMBER, _NUMBER_TAGS[kind], self._operand(number))
        elif kind == "float":
            self._add(_Tag.FLOAT)
            self._words += struct.pack("=d", value)
        else:
            self._add(_NUMBER_TAGS[kind], int(value))

    def _add_array(self, array: Any) -> None:
        operand = narrowed_exactly(array) if isinstance(array, np.ndarray) else array
        if operand is not None:
            self._add(_Tag.ARRAY, self._operand(operand))
        else:
            self._add(_Tag.CONSTANT, _XLA_DTYPES[array.dtype.name], array.ndim, *array.shape)
            self._add_text(array.tobytes())
