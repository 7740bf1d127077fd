"""Random values that keep the rule of one parameter."""

from collections.abc import Mapping
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from open3dlike.contract import evaluate
from open3dlike.schema import Parameter

_EDGE_BITS = (7, 8, 15, 16, 24, 31, 32, 53, 63)
_HUGE_INTEGERS = [2**40, 2**62, 2**63 - 1, -(2**63), -1]


def limits(parameter: Parameter, dtype: np.dtype[Any], names: Mapping[str, Any]) -> tuple[Any, Any]:
    """The lowest and the highest value of that dtype that the rule admits."""
    if dtype.kind in "iu":
        ends: list[Any] = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        largest = np.finfo(dtype).max if parameter.finite else dtype.type(np.inf)
        ends = [-largest, largest]
    for side, (bound, inward) in enumerate([(parameter.low, 1), (parameter.high, -1)]):
        value = None if bound is None else evaluate(bound.value, names)
        if bound is None or value is None or (dtype.kind in "iu" and not abs(value) < np.inf):
            continue
        if dtype.kind in "iu":
            floor = int(value * inward // 1)
            value = inward * (floor + (not bound.included or floor != value * inward))
        elif not bound.included:
            value = np.nextafter(dtype.type(value), dtype.type(inward * np.inf))
        ends[side] = (max, min)[side](
            ends[side], value if dtype.kind in "iu" else dtype.type(value)
        )
    return ends[0], ends[1]


def forbids_nan(parameter: Parameter) -> bool:
    return bool(parameter.finite or parameter.low or parameter.high)


def draw_size(random: Random, most: int) -> int:
    """Mostly small, and often next to the width of a vector."""
    ceiling = random.choice([4, 4, 4, 9, 18, 35, 70, most])
    count = min(ceiling, most) + 1
    return (random.randrange(count) + 1) % count  # Hypothesis shrinks it toward 1.


def draw_integer(parameter: Parameter, random: Random, most: int, wild: bool) -> int:
    """Limits that depend on sizes are checked later, once those are known."""
    low, high = limits(parameter, np.dtype(np.int64), {})
    if wild and random.randrange(6) == 5:
        return int(min(max(random.choice(_HUGE_INTEGERS), low), high))
    return int(min(max(low, min(high, 0)) + draw_size(random, most), high))


def _integers(
    rng: np.random.Generator, shape: tuple[int, ...], style: int, dtype: Any, low: int, high: int
) -> NDArray[Any]:
    def between(first: int, last: int) -> NDArray[Any]:
        return np.asarray(rng.integers(max(first, low), min(last, high), shape, dtype, True))

    match style:
        case 2:
            return between(low, high)
        case 3:
            return np.asarray(rng.choice(np.array([low, high], dtype), shape), dtype)
        case 4:  # All near one end, so that sums leave the dtype.
            return between(high - 3, high) if rng.random() < 0.5 else between(low, low + 3)
        case 5:  # Beside the powers of two at which narrower integers and floats give out.
            powers = [sign * 2**bits for bits in _EDGE_BITS for sign in (1, -1)]
            edges = [min(max(each + step, low), high) for each in powers for step in (-1, 0, 1)]
            return np.asarray(rng.choice(np.array(edges, dtype), shape), dtype)
    reach, middle = int(rng.choice([1, 5, 1000])), min(max(low, 0), high)
    return between(middle - reach, middle + reach)


def _floats(rng: np.random.Generator, shape: tuple[int, ...], style: int, dtype: Any) -> Any:
    info = np.finfo(dtype)
    match style:
        case 0:
            return rng.uniform(0.1, 4, shape)
        case 1:
            return rng.integers(-3, 4, shape)
        case 2:
            return rng.normal(0, 3, shape)
        case 3:
            return np.full(shape, rng.choice([0.0, 1.0, -0.0, 0.3]))
        case 4:
            return rng.normal(0, 3, shape) + rng.choice([1e3, 1e6, 1e9])
        case 5:
            exponents = rng.integers(info.minexp - info.nmant, info.maxexp, shape)
            return np.ldexp(rng.uniform(-1, 1, shape), exponents.astype(np.int32))
        case 6:  # Map coordinates: millions of metres, known to the millimetre.
            return np.round(rng.uniform(0, 30, shape), 3) + rng.uniform(3e5, 6e6, shape[-1:])
        case 7:  # On the edges of cells, and one step to either side.
            edges = (rng.integers(-50, 50, shape) * rng.choice([0.1, 0.16, 0.3, 49])).astype(dtype)
            return np.nextafter(edges, edges + rng.integers(-1, 2, shape).astype(dtype))
        case 8:  # A pile of equal rows among the others, as drivers write for missing returns.
            in_pile = rng.random(shape[:1] + (1,) * (len(shape) - 1)) < 0.6
            return np.where(in_pile, rng.choice([0.0, 2.5]), rng.normal(0, 3, shape))
    special = [0, info.max, -info.max, info.smallest_subnormal, info.tiny, np.inf, -np.inf, np.nan]
    is_special = rng.random(shape) < rng.choice([0.02, 0.5, 1])
    return np.where(
        is_special, rng.choice(np.array(special, float), shape), rng.normal(0, 3, shape)
    )


def draw_array(
    parameter: Parameter,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    names: Mapping[str, Any],
    random: Random,
    wild: bool,
) -> NDArray[Any] | None:
    """None if no array of that shape keeps the rule."""
    rng = np.random.default_rng(random.randrange(2**16))
    if parameter.total is not None and (total := evaluate(parameter.total, names)) is not None:
        return _divide(parameter, shape, dtype, total, rng)
    if dtype.kind not in "iuf":
        return rng.integers(0, 2, shape).astype(dtype)
    low, high = limits(parameter, dtype, names)
    if low > high:
        return None if np.prod(shape) else np.empty(shape, dtype)
    if dtype.kind in "iu":
        return _integers(rng, shape, random.randrange(6) if wild else 0, dtype, int(low), int(high))
    with np.errstate(all="ignore"):
        tame_styles = 1 if parameter.role == "setting" or not shape else 4
        style = random.randrange(11 if wild else tame_styles)
        values = np.asarray(_floats(rng, shape, style, dtype)).astype(dtype)
        if forbids_nan(parameter):
            values = np.clip(np.where(np.isnan(values), low, values), low, high)
        return np.asarray(values, dtype)


def _divide(
    parameter: Parameter,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    total: int,
    rng: np.random.Generator,
) -> NDArray[Any] | None:
    """Row splits, or lengths that sum to the total."""
    count = int(np.prod(shape)) + (parameter.splits is None)
    whole = parameter.splits != "within"
    if count < 1 or not 0 <= total <= np.iinfo(dtype).max or (whole and count == 1 and total):
        return None
    splits = np.sort(
        rng.choice(rng.integers(0, total, rng.choice([1, count, 4 * count]), endpoint=True), count)
    )
    if whole:
        splits[0], splits[-1] = 0, total
    return (splits if parameter.splits else np.diff(splits)).astype(dtype).reshape(shape)


def in_any_layout(array: NDArray[Any], random: Random) -> NDArray[Any]:
    match random.randrange(12):
        case 7:
            return array.copy(order="F")
        case 8:
            return np.stack([array, array], axis=-1)[..., 1]
        case 9:
            return np.flip(np.flip(array).copy()) if array.ndim else array
        case 10:
            return array.astype(array.dtype.newbyteorder())
        case 11:
            return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(
                array.shape
            )
    return array
