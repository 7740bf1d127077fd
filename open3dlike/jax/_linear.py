"""A linear map that is given by two functions: itself and its transpose.

JAX derives reverse mode by transposing forward mode. This primitive stands for the forward-mode
derivative until it is either run or transposed, so an op that has only one of the two works in
that mode, and raises only in the other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive, unmapped_aval
from jax.interpreters import ad, batching, mlir

#: From constant arrays and linear ones, to linear ones.
Function = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class _Map:
    forward: Function
    transpose: Function  #: It takes and may give None for zeros.
    constant_count: int
    result_types: list[Any]

    def __repr__(self) -> str:
        return "<linear map>"

    def apply(self, *operands: Any) -> list[Any]:
        return list(self.forward(operands[: self.constant_count], operands[self.constant_count :]))


_linear_p = Primitive("open3dlike_linear")
_linear_p.multiple_results = True


def linear(
    forward: Function,
    transpose: Function,
    constants: Sequence[Any],
    tangents: Sequence[Any],
    like: Sequence[Any],
) -> list[Any]:
    """`forward(constants, tangents)`, whose results have the types of the arrays in `like`."""
    mapping = _Map(forward, transpose, len(constants), [jax.typeof(each) for each in like])
    return list(_linear_p.bind(*constants, *tangents, mapping=mapping))


def _apply(*operands: Any, mapping: _Map) -> list[Any]:
    return mapping.apply(*operands)


def _transpose(cotangents: Sequence[Any], *operands: Any, mapping: _Map) -> list[Any]:
    constants, tangents = operands[: mapping.constant_count], operands[mapping.constant_count :]
    given = [None if type(each) is ad.Zero else each for each in cotangents]
    if all(each is None for each in given):
        return [None] * len(operands)
    found = zip(mapping.transpose(constants, given), tangents, strict=True)
    return [None] * len(constants) + [
        each if ad.is_undefined_primal(tangent) else None for each, tangent in found
    ]


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, mapping: _Map) -> Any:
    moving = [place for place, each in enumerate(tangents) if type(each) is not ad.Zero]

    def apply(*values: Any) -> list[Any]:
        changed = dict(zip(moving, values, strict=True))
        return mapping.apply(*(changed.get(*each) for each in enumerate(operands)))

    return jax.jvp(apply, [operands[at] for at in moving], [tangents[at] for at in moving])


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, mapping: _Map) -> Any:
    pairs, split = list(zip(operands, axes, strict=True)), mapping.constant_count
    count = next(each.shape[axis] for each, axis in pairs if axis is not None)
    tangents = [
        jnp.broadcast_to(each, (count, *each.shape))
        if axis is None
        else jnp.moveaxis(each, axis, 0)
        for each, axis in pairs[split:]
    ]

    def batched(function: Function) -> Function:
        mapped = jax.vmap(function, (list(axes[:split]), 0), axis_size=count)
        return lambda constants, arrays: mapped(list(constants), arrays)

    types = [unmapped_aval(count, 0, each) for each in mapping.result_types]
    outer = _Map(batched(mapping.forward), batched(mapping.transpose), split, types)
    return _linear_p.bind(*operands[:split], *tangents, mapping=outer), [0] * len(types)


_linear_p.def_impl(_apply)
_linear_p.def_abstract_eval(lambda *_, mapping: mapping.result_types)
mlir.register_lowering(_linear_p, mlir.lower_fun(_apply, multiple_results=True))
ad.primitive_transposes[_linear_p] = _transpose
ad.primitive_jvps[_linear_p] = _jvp
batching.primitive_batchers[_linear_p] = _batch
