"""Autograd from the `gradient` clauses of a contract."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from open3dlike import Op
from open3dlike._library import sibling
from open3dlike.schema import Gradient, Schema
from open3dlike.torch._sizes import Sizes

#: A value of the forward call: "argument", "result", "size" or "gradient", and a name.
Source = tuple[str, str]


class Backward:
    """How one argument gets its gradient."""

    def __init__(self, forward: Op, gradient: Gradient) -> None:
        arguments = [each.name for each in forward.schema.arguments]
        self.place = arguments.index(gradient.argument)
        self.op = sibling(forward, gradient.op)
        sources: dict[str, Source] = {
            each.name: ("result", each.name) for each in forward.schema.returns
        }
        sources |= {name: ("argument", name) for name in arguments}
        sources |= {each.parameter: (each.source, each.name) for each in gradient.inputs}
        self.sources = {
            keyword: sources[each.name]
            for keyword, each in zip(self.op._argument_names, self.op.schema.arguments, strict=True)
            if each.name in sources
        }


class Autograd:
    """The two halves that both `torch.autograd.Function` and `torch.library` ask for."""

    def __init__(self, op: Op, run: Callable[[Op, dict[str, Any]], Any]) -> None:
        self._schema: Schema = op.schema
        self._run = run
        self.backwards = [Backward(op, gradient) for gradient in op.schema.gradients]
        self._needed = sorted({each for way in self.backwards for each in way.sources.values()})
        differentiated = [op.schema.arguments[way.place] for way in self.backwards]
        differentiated += [r for r in op.schema.returns if ("gradient", r.name) in self._needed]
        self._lists = [each.name for each in differentiated if each.is_list]

    def setup_context(self, ctx: Any, values: Sequence[Any], output: Any) -> None:
        schema = self._schema
        if self._lists:
            raise NotImplementedError(
                f"{schema.name}: {self._lists[0]} is a list, which autograd cannot follow"
            )
        results = output if len(schema.returns) > 1 else (output,)
        known: dict[Source, Any] = {}
        for each, value in zip(schema.arguments, values, strict=True):
            known["argument", each.name] = value
        constant, ctx.layouts = [], {}
        for each, value in zip(schema.returns, results, strict=True):
            known["result", each.name] = value
            if not isinstance(value, torch.Tensor):
                continue
            if ("gradient", each.name) in self._needed:
                ctx.layouts[each.name] = value.shape, value.dtype
            else:
                constant.append(value)
        if any(kind == "size" for kind, _ in self._needed):
            known |= self._sizes(values, results)

        kept = {source: known.get(source) for source in self._needed}
        tensors = {key: value for key, value in kept.items() if isinstance(value, torch.Tensor)}
        ctx.save_for_backward(*tensors.values())
        ctx.saved_sources = list(tensors)
        ctx.others = {key: value for key, value in kept.items() if key not in tensors}
        ctx.shapes = [getattr(values[way.place], "shape", None) for way in self.backwards]
        ctx.mark_non_differentiable(*constant)
        ctx.set_materialize_grads(False)

    def _sizes(self, values: Sequence[Any], results: Sequence[Any]) -> dict[Source, Any]:
        sizes = Sizes(self._schema, values)
        for each, value in zip(self._schema.returns, results, strict=True):
            if isinstance(value, torch.Tensor) and each.shapes:
                sizes.bind(each, tuple(value.shape))
        return {("size", name): length for name, length in sizes.lengths.items()}

    def backward(self, ctx: Any, *incoming: torch.Tensor | None) -> tuple[Any, ...]:
        # Without this, a second derivative would silently lack our part.
        return once_differentiable(self._backward)(ctx, *incoming)

    def _backward(self, ctx: Any, *incoming: torch.Tensor | None) -> tuple[Any, ...]:
        known = ctx.others | dict(zip(ctx.saved_sources, ctx.saved_tensors, strict=True))
        for each, gradient in zip(self._schema.returns, incoming, strict=True):
            if gradient is None and each.name in ctx.layouts:
                shape, dtype = ctx.layouts[each.name]
                gradient = torch.zeros(shape, dtype=dtype, device="cpu")
            known["gradient", each.name] = gradient
        outgoing: list[Any] = [None] * len(self._schema.arguments)
        for way, shape in zip(self.backwards, ctx.shapes, strict=True):
            if shape is not None and ctx.needs_input_grad[way.place]:
                given = {keyword: known[source] for keyword, source in way.sources.items()}
                outgoing[way.place] = self._run(way.op, given).reshape(shape)
        return tuple(outgoing)
