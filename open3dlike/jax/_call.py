"""An op as one foreign call of XLA, with no derivatives."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive, concrete_or_error
from jax.interpreters import batching, mlir

from open3dlike import Handle, Op, OpError
from open3dlike._bridge.binding import NUMBER_KINDS, UNKNOWN, ArrayType, Binding
from open3dlike.jax._handler import TARGET, key_of
from open3dlike.jax._padding import PADDED_INDEX, padding_of
from open3dlike.jax._plan import OpenLength, Writer

#: One length for all that the run decides, or one for each by its name in the contract.
Size = Any
_NUMBER_DTYPES = {"int": "int64", "float": "float64", "bool": "bool"}


class Call:
    """All that is fixed when an op is traced. Arrays may later be replaced by ones like them."""

    def __init__(
        self,
        op: Op,
        values: Sequence[Any],
        size: Size = None,
        known: Mapping[str, Any] | None = None,
    ) -> None:
        """`values` are converted, and in the order of the signature. `size` is the user's, and
        `known` has the sizes of an earlier call that this one repeats."""
        self.op = op
        _refuse_untraceable(op, values)
        binding = Binding(op, list(map(_static_part, op.schema.arguments, values)))
        self.lengths = _open_lengths(op, binding)
        if known:
            size = {each.name: known[each.name] for each in self.lengths}
        self.sizes = _choose_sizes(op, binding, self.lengths, size, values)
        #: As the op gives them, which may be wider than JAX allows.
        self.types = _result_types(op, binding, self.lengths, self.sizes)

    def run(
        self, values: Sequence[Any], filled: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The results, and how much of each open length they fill."""
        writer = Writer(self.op, values, filled)
        # A symbolic size is checked by the shape of its buffer alone.
        rooms = {
            each: self.sizes[each.name] if isinstance(self.sizes[each.name], int) else PADDED_INDEX
            for each in self.lengths
        }
        plan = writer.finish(rooms, map(padding_of, self.op.schema.returns))
        types = [(each.shape, _canonical(each.dtype)) for each in self.types]
        *results, lengths = _compiled(key_of(self.op), plan, tuple(types), len(rooms))(
            *writer.operands
        )
        return results, {each.name: lengths[place] for place, each in enumerate(self.lengths)}


def _canonical(dtype: str | None) -> Any:
    return jax.dtypes.canonicalize_dtype(jnp.dtype(dtype))


def _refuse(op: Op, reason: str) -> NotImplementedError:
    return NotImplementedError(f"{op.caller}: JAX cannot trace this call, since {reason}")


def _refuse_untraceable(op: Op, values: Sequence[Any]) -> None:
    for parameter, value in zip(op.schema.arguments, values, strict=True):
        if any(isinstance(each, Handle) for each in jax.tree.leaves(value)):
            raise _refuse(
                op,
                f"{parameter.name} is a Handle, which a compiled program cannot hold; "
                "use an op that takes the arrays themselves, as nearest_neighbors does",
            )
    if not op.schema.returns:
        raise _refuse(op, "it has no results, and the compiler would drop it")
    for result in op.schema.returns:
        if result.is_list or result.optional or result.kind not in ("Tensor", *NUMBER_KINDS):
            raise _refuse(op, f"its result {result.name} is a {result.type}, and not one array")


def _static_part(parameter: Any, value: Any) -> Any:
    if parameter.kind not in NUMBER_KINDS:
        return value
    return jax.tree.map(lambda each: UNKNOWN if isinstance(each, jax.Array) else each, value)


def _open_lengths(op: Op, binding: Binding) -> list[OpenLength]:
    """An axis that the contract leaves as `_` goes by the name of its result."""
    found: dict[str, OpenLength] = {}
    for place, (result, type_) in enumerate(
        zip(op.schema.returns, binding.result_types(), strict=True)
    ):
        for number, axis in enumerate(binding.axes_of(place) or () if type_ else ()):
            assert type_
            if type_.shape[number] is not None:
                continue
            if axis and axis.size in binding.open_sizes:
                found.setdefault(axis.size, OpenLength(axis.size, place, number, axis.offset))
            elif not axis and not result.condition:
                name = f"{result.name}[{number}]" if number else result.name
                found[name] = OpenLength(name, place, number, 0)
    return list(found.values())


def _checked_size(op: Op, size: Any) -> Any:
    if jax.export.is_symbolic_dim(size):
        return size
    if isinstance(size, bool | jax.core.Tracer) or not hasattr(size, "__index__"):
        raise TypeError(f"{op.caller}: size must be an int that is not traced, got {size!r}")
    if not 0 <= operator.index(size) < PADDED_INDEX:
        raise OpError(f"{op.caller}: size must be in [0, {PADDED_INDEX}), got {size}")
    return operator.index(size)


def _choose_sizes(
    op: Op, binding: Binding, lengths: list[OpenLength], size: Size, values: Sequence[Any]
) -> dict[str, Any]:
    """Each is what the user gave, or else exact if the values are known, or else its bound."""
    names = [each.name for each in lengths]
    given = dict(size) if isinstance(size, Mapping) else dict.fromkeys(names, size)
    if unknown := [name for name in given if name not in names]:
        raise OpError(f"{op.caller}: size names {unknown[0]!r}, but the run decides only {names}")
    sizes = {name: _checked_size(op, each) for name, each in given.items() if each is not None}
    if len(sizes) < len(names) and (concrete := _concrete(values)) is not None:
        return _measure(op, concrete, lengths) | sizes
    for each in lengths:
        if each.name not in sizes:
            bound = binding.at_most(each.name) if each.name in binding.open_sizes else None
            if bound is None or (isinstance(bound, int) and bound >= PADDED_INDEX):
                raise TypeError(
                    f"{op.caller}: only the run decides the length {each.name} of "
                    f"{op.schema.returns[each.result].name}, so a traced call needs `size`, "
                    "which the functions of open3dlike.jax take"
                )
            sizes[each.name] = bound
    return sizes


def _concrete(values: Sequence[Any]) -> list[Any] | None:
    """Outside `jit` and `vmap`, a tracer knows its value."""

    def value_of(each: Any) -> Any:
        return concrete_or_error(None, each) if isinstance(each, jax.core.Tracer) else each

    if any(map(jax.export.is_symbolic_dim, jax.tree.leaves(list(values)))):
        return None
    try:
        return list(jax.tree.map(value_of, list(values)))
    except jax.errors.ConcretizationTypeError:
        return None


def _measure(op: Op, values: Sequence[Any], lengths: list[OpenLength]) -> dict[str, int]:
    with jax.ensure_compile_time_eval():
        writer = Writer(op, values, {})
        plan = writer.finish(dict.fromkeys(lengths, PADDED_INDEX), [])
        [found] = _compiled(key_of(op), plan, (), len(lengths))(*writer.operands)
    return {each.name: length for each, length in zip(lengths, found.tolist(), strict=True)}


def _result_types(
    op: Op, binding: Binding, lengths: list[OpenLength], sizes: Mapping[str, Any]
) -> list[ArrayType]:
    binding.lengths |= {name: size for name, size in sizes.items() if name in binding.open_sizes}
    unnamed = {(each.result, each.axis): sizes[each.name] for each in lengths}
    types = []
    for place, (result, found) in enumerate(
        zip(op.schema.returns, binding.result_types(), strict=True)
    ):
        if result.kind in NUMBER_KINDS:
            found = ArrayType((), _NUMBER_DTYPES[result.kind])
        if found is None or found.dtype is None:
            raise _refuse(op, f"its contract does not fix the rank and the dtype of {result.name}")
        shape = [unnamed.get((place, at)) if n is None else n for at, n in enumerate(found.shape)]
        if any(length is None for length in shape):
            raise _refuse(
                op,
                f"the shape of {result.name}, {' or '.join(result.shapes)}, depends on a traced "
                "number; make that a static argument",
            )
        types.append(ArrayType(tuple(shape), found.dtype))
    return types


@functools.lru_cache(maxsize=1024)
def _compiled(key: str, plan: bytes, types: tuple[Any, ...], length_count: int) -> Any:
    """The same function for the same call, so that JAX compiles it once."""

    def call(*operands: Any) -> Any:
        shapes = [jax.ShapeDtypeStruct(*each) for each in [*types, ((length_count,), np.int32)]]
        foreign = jax.ffi.ffi_call(TARGET, shapes, vmap_method="sequential")
        *results, lengths = foreign(*operands, op=key, plan=np.frombuffer(plan, np.int64))
        return *map(_on_cpu_p.bind, results), lengths

    call.__name__ = key.partition("::")[2].partition("#")[0]
    return jax.jit(call)


def _refuse_backend(context: Any, *_: Any) -> Any:
    raise NotImplementedError(
        f"open3dlike's ops run only on the CPU, and this program is compiled for "
        f"{' and '.join(context.module_context.platforms)}; call them outside jit, or put their "
        "arguments on the CPU with jax.device_put(x, jax.devices('cpu')[0])"
    )


# Does nothing on the CPU. Elsewhere XLA would only say that it knows no such target.
_on_cpu_p = Primitive("open3dlike_on_cpu")
_on_cpu_p.def_impl(lambda array: array)
_on_cpu_p.def_abstract_eval(lambda array: array)
batching.defvectorized(_on_cpu_p)
mlir.register_lowering(_on_cpu_p, lambda _, array: [array], platform="cpu")
mlir.register_lowering(_on_cpu_p, _refuse_backend)
