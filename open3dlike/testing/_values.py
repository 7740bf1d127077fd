"""Random values that keep the rule of one parameter."""

from collections.abc import Mapping
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from open3dlike._expressions import evaluate
from open3dlike.schema import Bound, Parameter

_HUGE_INTEGERS = [2**40, 2**62, 2**63 - 1, -(2**63), -1]


def _bound_value(bound: Bound | None, names: Mapping[str, Any]) -> Any:
    if bound is None:
        return None
    try:
        return (
            evaluate(bound.value, names)
            if bound.value.lstrip("-").isdigit()
            else float(bound.value)
        )
    except ValueError:
        return evaluate(bound.value, names)


def limits(parameter: Parameter, dtype: np.dtype[Any], names: Mapping[str, Any]) -> tuple[Any, Any]:
    """The lowest and the highest value of that dtype that the rule admits."""
    if dtype.kind in "iu":
        ends: list[Any] = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        largest = np.finfo(dtype).max if parameter.finite else dtype.type(np.inf)
        ends = [-largest, largest]
    for side, (bound, inward) in enumerate([(parameter.low, 1), (parameter.high, -1)]):
        value = _bound_value(bound, names)
        if bound is None or value is None or (dtype.kind in "iu" and abs(value) == np.inf):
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
            return np.ldexp(rng.uniform(-1, 1, shape), exponents)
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
        if not wild or random.randrange(2):
            reach = random.choice([1, 5, 1000])
            middle = min(max(low, 0), high)
            low, high = max(low, middle - reach), min(high, middle + reach)
        values = rng.integers(low, high, shape, dtype, endpoint=True)
        at_ends = wild and random.randrange(3) == 2
        return (
            np.where(values % 2, *np.array([low, high], dtype)) if at_ends else np.asarray(values)
        )
    with np.errstate(all="ignore"):
        tame_styles = 1 if parameter.role == "setting" or not shape else 4
        style = random.randrange(7 if wild else tame_styles)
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
