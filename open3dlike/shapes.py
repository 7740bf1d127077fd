"""The shapes and dtypes of an op's results, from those of its arguments, without running it.

>>> from open3dlike import ops
>>> boxes = ArrayType((5, 7), "float32")
>>> result_types(ops.box_iou, boxes, boxes)
(ArrayType(shape=(5, 5), dtype='float32'),)
"""

from typing import Any

from open3dlike._bridge.binding import NUMBER_KINDS, ArrayType, Binding
from open3dlike._open3dlike import Op

__all__ = ["ArrayType", "result_types"]


def result_types(op: Op, /, *args: Any, **keywords: Any) -> tuple[ArrayType | None, ...]:
    """One for each result of `op(*args, **keywords)`; None for one that has no declared shape.

    An array argument may be an `ArrayType`, or anything with a shape and a dtype. This raises what
    the call would raise, except for the checks of an array's contents.
    """
    values = [
        value.tolist() if each.kind in NUMBER_KINDS and hasattr(value, "tolist") else value
        for each, value in zip(op.schema.arguments, op.bind(*args, **keywords), strict=True)
    ]
    return Binding(op, values).result_types()
