"""An op as a node of autograd's graph: what it saves, and how it hands that to `Gradients`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from open3dlike import Op
from open3dlike.contract import parse_shape
from open3dlike.shapes import Sizes
from open3dlike.torch._gradients import Gradients, Record
from open3dlike.torch._internals import (
    SingleLevelFunction,
    forward_mode_enabled,
    in_forward_mode,
    is_transformed,
    without_tangent,
)
from open3dlike.torch._tensors import is_tracked

#: Gives the results as PyTorch wants them: one bare, and several in a plain tuple.
Compute = Callable[..., Any]


def _find_axis(op: Op, size: str) -> tuple[int, int, int] | None:
    """An argument that always shows the size: its place, the axis and its declared rank.

    Reading that is far quicker than binding all shapes, which a tiny call would notice.
    """
    for place, each in enumerate(op.schema.arguments):
        is_plain = each.kind == "Tensor" and not (each.optional or each.is_list)
        axes = parse_shape(each.shapes[0]) if is_plain and len(each.shapes) == 1 else ()
        fixed = list(itertools.takewhile(lambda axis: not axis.is_group, axes))
        for position, axis in enumerate(fixed):
            if axis.size == size and not axis.offset and not each.may_be_absent:
                return place, position, len(fixed)
    return None


class Autograd:
    def __init__(self, op: Op) -> None:
        schema = op.schema
        self._name = schema.name
        self.gradients = gradients = Gradients(op)
        self._size_axes = [_find_axis(op, name) for name in gradients.sizes]
        self._result_count = len(schema.returns)
        self._blank_record: Record = [None] * (gradients.first_gradient + self._result_count)
        self._needs_link = not (gradients.is_linear or gradients.is_reduction)
        parameters = [*schema.arguments, *schema.returns]
        followed = [*gradients.places, *(gradients.first_result + at for at in gradients.outputs)]
        self._lists = [parameters[slot].name for slot in followed if parameters[slot].is_list]

        kept = sorted(slot for slot in gradients.read if slot < len(parameters))
        is_tensor = [each.kind == "Tensor" and not each.is_list for each in parameters]
        self._saved = [slot for slot in kept if is_tensor[slot]]
        self._unsaved = [slot for slot in kept if not is_tensor[slot]]
        methods = {"forward": self._forward, "backward": self._backward, "jvp": self._jvp}
        namespace = {name: staticmethod(method) for name, method in methods.items()}
        function: Any = type(SingleLevelFunction)(op.__name__, (SingleLevelFunction,), namespace)
        self._apply = function.apply

    def apply(self, compute: Compute, values: Sequence[Any]) -> Any:
        if self._lists:
            items = [item for each in values for item in (each if type(each) is list else [each])]
            if any(is_tracked(item) for item in items if isinstance(item, Tensor)):
                raise NotImplementedError(
                    f"{self._name}: {self._lists[0]} is a list, which autograd cannot follow"
                )
            return compute(*values)
        return self._apply(*values, self._link(values) if self._needs_link else None, compute)

    def _link(self, values: Sequence[Any]) -> Tensor | None:
        """An empty tensor that depends on the differentiated arguments.

        A gradient op may depend on them without reading them. Given this tensor it lies on the
        path of any second derivative, which then fails instead of lacking our part.
        """
        tensors = [values[at] for at in self.gradients.places if values[at] is not None]
        empties = [each[None][:0].reshape(0) for each in tensors if each.requires_grad]
        return torch.cat(empties) if empties and torch.is_grad_enabled() else None

    def _forward(self, ctx: Any, *inputs: Any) -> Any:
        *values, link, compute = inputs
        output = compute(*values)
        results = output if self._result_count > 1 else (output,)
        known, gradients = (*values, *results), self.gradients
        # Plain loops, since a comprehension is a call and a tiny op would notice.
        record, saved, shapes, layouts, constants = self._blank_record.copy(), [], {}, {}, []
        for slot in self._unsaved:
            record[slot] = known[slot]
        for slot in self._saved:
            saved.append(known[slot])
        for place in gradients.places:
            if values[place] is not None:
                shapes[place] = values[place].shape
        for place, result in enumerate(results):
            if isinstance(result, Tensor) and place in gradients.outputs:
                layouts[place] = result.shape, result.dtype
            elif isinstance(result, Tensor) and (
                result.dtype.is_floating_point or result.dtype.is_complex
            ):
                constants.append(result)
        record += self._sizes(known) if self._size_axes else ()
        record += shapes, layouts, None
        ctx.record = record
        ctx.save_for_backward(*saved, link)
        if in_forward_mode() or is_transformed():
            ctx.save_for_forward(*saved, link)
        if constants:
            ctx.mark_non_differentiable(*constants)
        ctx.set_materialize_grads(False)
        return output

    def _sizes(self, known: Sequence[Any]) -> list[Any]:
        """The sizes that gradient ops ask for, from the arguments and the results."""
        gradients, found = self.gradients, []
        for each in self._size_axes:
            if each is None or known[each[0]].dim() <= 1 < each[2]:  # [] is an array of no rows.
                break
            found.append(known[each[0]].shape[each[1]])
        else:
            return found
        sizes = Sizes(gradients.op, known[: gradients.first_result])
        results = known[gradients.first_result :]
        for declared, value in zip(gradients.op.schema.returns, results, strict=True):
            if isinstance(value, Tensor) and declared.shapes:
                sizes.bind(declared, tuple(value.shape))
        return [sizes.lengths.get(name) for name in gradients.sizes]

    def _record(self, ctx: Any) -> Record:
        record: Record = ctx.record.copy()
        *saved, record[self.gradients.link_slot] = ctx.saved_tensors
        for place, slot in enumerate(self._saved):
            record[slot] = saved[place]
        return record

    def _backward(self, ctx: Any, *incoming: Tensor | None) -> tuple[Tensor | None, ...]:
        gradients, record = self.gradients, self._record(ctx)
        for place, (shape, dtype) in record[gradients.layouts_slot].items():
            given = incoming[place]
            record[gradients.first_gradient + place] = (
                torch.zeros(shape, dtype=dtype, device="cpu") if given is None else given
            )
        wanted = ctx.needs_input_grad
        return tuple(map(gradients.backward(record, wanted).get, range(len(wanted))))

    def _jvp(self, ctx: Any, *tangents: Tensor | None) -> Any:
        gradients = self.gradients
        given = {at: tangent for at in gradients.places if (tangent := tangents[at]) is not None}
        with forward_mode_enabled():
            record: Record = [
                without_tangent(each) if isinstance(each, Tensor) else each
                for each in self._record(ctx)
            ]
            found = gradients.forward(record, given)
        for place, (shape, dtype) in record[gradients.layouts_slot].items():
            if place not in found:
                found[place] = torch.zeros(shape, dtype=dtype, device="cpu")
        return tuple(map(found.get, range(self._result_count)))
