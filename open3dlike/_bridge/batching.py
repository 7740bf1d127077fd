"""One call for each item of a batch, for a framework that has no loop of its own."""

from collections.abc import Callable, Sequence
from typing import Any


def map_items(
    name: str,
    call: Callable[..., Sequence[Any]],
    values: Sequence[Any],
    axes: Sequence[Any],
    count: int,
    stack: Callable[[list[Any]], Any],
) -> tuple[Any, ...]:
    """The results, each with the batch as its first axis.

    `axes` has the batch's axis for each value, or None. For a list, it may have a list of those.
    """

    def item_of(value: Any, axis: Any, item: int) -> Any:
        if isinstance(axis, list | tuple):
            return [item_of(*each, item) for each in zip(value, axis, strict=True)]
        return value if axis is None else value[(slice(None),) * axis + (item,)]

    calls = [call(*item_of(values, axes, item)) for item in range(count)]
    columns = list(zip(*calls, strict=True))
    if not calls or any(each.shape != column[0].shape for column in columns for each in column):
        raise RuntimeError(f"{name}: vmap needs one or more items with results of equal shapes")
    return tuple(stack(list(column)) for column in columns)
