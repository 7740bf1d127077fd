"""How results are padded to fixed shapes, and how an op finds that padding in its arguments."""

import enum
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from open3dlike import Op
from open3dlike.contract import Tree, parse, parse_shape
from open3dlike.schema import Parameter

#: Beyond any array that an op takes. JAX would read -1 as the last row.
PADDED_INDEX = 2**31 - 1


class Padding(enum.IntEnum):
    ZERO = 0
    LAST = 1
    INDEX = 2


class Source(enum.IntEnum):
    SPLITS = 0
    INDICES = 1
    COUNT = 2


class Target(NamedTuple):
    argument: int
    axis: int  #: -1 for an int argument.
    offset: int


class Cut(NamedTuple):
    """src/xla/request.h explains it."""

    source: Source
    place: int
    targets: tuple[Target, ...]


def padding_of(result: Parameter) -> Padding:
    if result.splits:
        return Padding.LAST
    has_one_axis = all(len(parse_shape(each)) == 1 for each in result.shapes)
    are_counts = has_one_axis and (result.total or (result.low and not result.high))
    return Padding.INDEX if result.role == "index" and not are_counts else Padding.ZERO


def _axes_with(parameter: Parameter, rank: int, size: str) -> set[tuple[int, int]]:
    """The axes and offsets at which every shape of that rank has the size."""
    found = []
    for axes in map(parse_shape, parameter.shapes):
        group = next((place for place, each in enumerate(axes) if each.is_group), None)
        if len(axes) == rank or (group is not None and len(axes) <= rank + 1):
            found.append(
                {
                    (
                        place if group is None or place < group else place + rank - len(axes),
                        each.offset,
                    )
                    for place, each in enumerate(axes)
                    if each.size == size and not each.is_group
                }
            )
    return set.intersection(*found) if found else set()


def _equated(tree: Tree, size: str) -> Iterator[str]:
    """The sizes that a requirement such as `F == E or F == 0` ties to this one."""
    if tree[0] in ("and", "or"):
        for side in tree[1:]:
            yield from _equated(side, size)
    elif tree[0] == "==" and ("name", size) in tree[1:]:
        yield from (side[1] for side in tree[1:] if side[0] == "name")


@functools.cache
def _targets(op: Op, ranks: tuple[int | None, ...], size: str) -> tuple[Target, ...]:
    schema, targets = op.schema, []
    sizes = {size, *(name for each in schema.requirements for name in _equated(parse(each), size))}
    for place, (parameter, rank) in enumerate(zip(schema.arguments, ranks, strict=True)):
        if parameter.name == size and parameter.kind == "int":
            targets.append(Target(place, -1, 0))
        elif rank is not None:
            axes = {axis for name in sizes for axis in _axes_with(parameter, rank, name)}
            targets += [Target(place, *axis) for axis in sorted(axes)]
    return tuple(targets)


def targets_of(op: Op, values: Sequence[Any], size: str) -> tuple[Target, ...]:
    """All that must be shortened if only a part of the size is filled."""
    ranks = [
        getattr(value, "ndim", None) if each.kind == "Tensor" else None
        for each, value in zip(op.schema.arguments, values, strict=True)
    ]
    return _targets(op, tuple(ranks), size)


def cuts_of(op: Op, values: Sequence[Any]) -> list[Cut]:
    """One for each argument that can show padding. Only JAX's arrays can have any."""
    cuts = []
    for place, (parameter, value) in enumerate(zip(op.schema.arguments, values, strict=True)):
        if parameter.role != "index" or not isinstance(value, jax.Array) or value.ndim != 1:
            continue
        if parameter.splits == "of" and parameter.total:
            cuts.append(Cut(Source.SPLITS, place, targets_of(op, values, parameter.total)))
        elif parameter.high and not parameter.splits and len(parameter.shapes) == 1:
            [axis, *others] = parse_shape(parameter.shapes[0])
            if axis.size and not (others or axis.is_group or axis.offset):
                cuts.append(Cut(Source.INDICES, place, targets_of(op, values, axis.size)))
    return [cut for cut in cuts if cut.targets]


def has_padding(op: Op, values: Sequence[Any]) -> bool:
    """For a call with no tracer."""
    for source, place, targets in cuts_of(op, values):
        for last in np.asarray(values[place])[-1:]:
            argument, axis, offset = targets[0]
            length = values[argument] if axis < 0 else values[argument].shape[axis] - offset
            if last == PADDED_INDEX if source is Source.INDICES else 0 <= last < length:
                return True
    return False
