"""Every op, internal ones too, under every transform and mode of PyTorch: right, or refused.

The calls come from the ops' examples, the workload and the contracts, so a new op is covered too.
"""

import contextlib
import functools
from random import Random

import numpy as np
import pytest
from support import ALL_OPS
from support.examples import example_arguments

from open3dlike import OpError
from open3dlike._bridge.plan import plan_of
from open3dlike.testing._draw import draw_call

torch = pytest.importorskip("torch")
ml3d = pytest.importorskip("open3dlike.torch")
from torch import func  # noqa: E402
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.fx.experimental.symbolic_shapes import ShapeEnv  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")
OPS = {op.__name__: op for op in ALL_OPS}
DIFFERENTIABLE = [name for name, op in OPS.items() if op.schema.gradients]


def listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


class Case:
    """A call as a function from its tensors to its tensor results."""

    def __init__(self, op, arguments):
        self.op, self.arguments = op, arguments
        self.names = [
            name
            for name, each in zip(op.keywords, op.schema.arguments, strict=True)
            if each.kind == "Tensor" and not each.is_list and arguments.get(name) is not None
        ]
        self.tensors = [
            torch.from_numpy(op.convert_argument(op.keywords.index(name), arguments[name]))
            for name in self.names
        ]

    def results(self, *tensors):
        return listed(self.op(**self.arguments | dict(zip(self.names, tensors, strict=True))))

    def call(self, *tensors):
        """Without the numbers, which a tracer makes tensors too."""
        pairs = zip(self.results(*tensors), self.op.schema.returns, strict=False)
        return tuple(each for each, it in pairs if it.kind == "Tensor" and each is not None)

    def other_tensors(self):
        """Other valid values of the same shapes, which expose a result that was baked in."""
        tensors = list(self.tensors)
        for place, tensor in enumerate(self.tensors):
            changed = tensor.flip(0) if tensor.dim() else tensor
            changed = changed * 0.75 if changed.is_floating_point() else changed
            with contextlib.suppress(OpError):
                self.call(*tensors[:place], changed, *tensors[place + 1 :])
                tensors[place] = changed
        return tensors


@functools.cache
def case_of(name):
    case = Case(OPS[name], example_arguments(OPS[name]))
    if not case.tensors:
        pytest.skip("it takes no array")
    return case


def drawn_cases(op):
    """Calls with all sorts of options, and moderate numbers."""
    rng = np.random.default_rng(0)
    for seed in range(5000):
        call = draw_call(op, Random(seed), 6)
        arguments = dict(call.arguments) if call else {}
        for name, value in arguments.items():
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                arguments[name] = rng.uniform(0.1, 1, value.shape)
        if "return_distances" in arguments:
            arguments["return_distances"] = True
        sizes = [each if type(each) is int else np.size(each) for each in arguments.values()]
        if call and max(sizes) < 300:
            yield Case(op, arguments)


def assert_equal(got, wanted):
    torch.testing.assert_close(tuple(got), tuple(wanted), rtol=0, atol=0, equal_nan=True)


class Watching(TorchDispatchMode):
    namespaces = frozenset()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.namespaces |= {operator.namespace}
        return operator(*args, **kwargs or {})


class Tagged(torch.Tensor):
    pass


class Wrapper(torch.Tensor):
    """Has no memory of its own."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        self = cls._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype
        )
        self.wrapped = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return operator(*(getattr(each, "wrapped", each) for each in args), **kwargs or {})


def at_an_offset(tensor):
    return torch.stack([tensor, tensor])[1]


def inside(manager):
    def run(case, tensors):
        with manager():
            return case.call(*tensors)

    return run


def watched(case, tensors):
    with Watching() as mode:
        results = case.call(*tensors)
    assert "open3dlike" in mode.namespaces
    return results


def as_subclass(case, tensors):
    results = case.call(*(each.as_subclass(Tagged) for each in tensors))
    assert all(type(each) is Tagged for each in results)
    return [each.as_subclass(torch.Tensor) for each in results]


def inside_func(transform):
    def run(case, tensors):
        def function(x):
            return x.sum(), case.call(*map(at_an_offset, tensors))

        return transform(function, torch.ones(1))

    return run


def mapped(case, tensors):
    batches = [torch.stack(pair) for pair in zip(case.tensors, tensors, strict=True)]
    if [each.shape for each in case.call(*case.tensors)] != [e.shape for e in case.call(*tensors)]:
        with pytest.raises(RuntimeError, match=r"equal (shapes|size)|Batching rule"):
            func.vmap(case.call)(*batches)
        batches = [torch.stack([each, each]) for each in tensors]
    return [each[1] for each in func.vmap(case.call)(*batches)]


def traced(**options):
    def run(case, tensors):
        def function(given):
            return case.call(*given)

        return make_fx(function, **options)(case.tensors)(list(tensors))

    return run


ALWAYS_WORK = {
    "inference_mode": inside(torch.inference_mode),
    "autocast": inside(lambda: torch.autocast("cpu")),
    "default device": inside(lambda: torch.device("meta")),
    "dual level": inside(torch.autograd.forward_ad.dual_level),
    "dispatch mode": watched,
    "subclass": as_subclass,
    "functionalize": lambda case, tensors: func.functionalize(
        lambda *given: case.call(*map(at_an_offset, given))
    )(*tensors),
    "grad": inside_func(lambda f, x: func.grad(f, has_aux=True)(x)[1]),
    "jvp": inside_func(lambda f, x: func.jvp(f, (x,), (x,), has_aux=True)[2]),
}
NEED_AN_OPERATOR = {
    "vmap": mapped,
    "wrapper": lambda case, tensors: case.call(*(Wrapper(at_an_offset(e)) for e in tensors)),
    "make_fx": traced(),
    "make_fx before dispatch": traced(pre_dispatch=True),
    "jit.trace": lambda case, tensors: torch.jit.trace(
        lambda *given: case.call(*given),
        tuple(case.tensors),
        check_trace=False,
    )(*tensors),
}


@pytest.mark.parametrize("name", OPS)
def test_right_or_refused(name):
    case = case_of(name)
    tensors = case.other_tensors()
    wanted = case.call(*tensors)
    for label, run in (ALWAYS_WORK | NEED_AN_OPERATOR).items():
        try:
            if label in ALWAYS_WORK or ml3d_operator(name):
                assert_equal(run(case, tensors), wanted)
            else:
                with pytest.raises(RuntimeError, match=r"cannot be traced|Batching rule"):
                    run(case, tensors)
        except BaseException as error:
            error.add_note(f"under {label}, with {case.arguments}")
            raise


def ml3d_operator(name):
    return ml3d.wrap(OPS[name]).operator


@pytest.mark.parametrize("name", OPS)
def test_fake_tensors_predict_the_results(name):
    case = case_of(name)
    wanted = case.call(*case.tensors)
    with FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True) as mode:
        fakes = [at_an_offset(mode.from_tensor(each, static_shapes=True)) for each in case.tensors]
        if not ml3d_operator(name):
            with pytest.raises(NotImplementedError, match="cannot be traced"):
                case.call(*fakes)
            return
        results = case.call(*fakes)
    for fake, real in zip(results, wanted, strict=True):
        lengths = zip(fake.shape, real.shape, strict=True)
        assert fake.dtype == real.dtype
        assert all(guess == length for guess, length in lengths if isinstance(guess, int))


def differentiable_cases(name, count):
    """Functions from the differentiated arguments to one number, each with such arguments."""
    op, generator = OPS[name], torch.Generator().manual_seed(0)
    differentiated, found = {each.argument for each in op.schema.gradients}, []
    for case in drawn_cases(op):
        places = [place for place, each in enumerate(case.names) if each in differentiated]
        if not places or not all(1 < case.tensors[place].numel() < 100 for place in places):
            continue
        values = [
            0.1 + torch.rand(case.tensors[place].shape, dtype=torch.float64, generator=generator)
            for place in places
        ]

        def loss(*given, case=case, places=places):
            changed = dict(zip(places, given, strict=True))
            results = case.results(*(changed.get(*each) for each in enumerate(case.tensors)))
            return sum(
                result.where(result.isfinite(), 0).sin().sum()  # A missing neighbour is at inf.
                for result, declared in zip(results, op.schema.returns, strict=True)
                if declared.name in plan_of(op).differentiable_results and result is not None
            )

        # Some calls have no gradient, or only zeros.
        with contextlib.suppress(OpError, MemoryError):
            first = func.grad(loss, tuple(range(len(values))))(*values)
            if 1e-3 < max(each.abs().max() for each in first) < 1e2:
                found.append((loss, values))
        if len(found) == count:
            return found
    pytest.fail("too few calls with a gradient were drawn")


def differences(function, values, directions):
    """The derivative of each result along the directions."""
    ends = [
        listed(function(*(x + step * d for x, d in zip(values, directions, strict=True))))
        for step in (1e-6, -1e-6)
    ]
    return tuple((high - low) / 2e-6 for high, low in zip(*ends, strict=True))


def eager_gradient(loss, *values, **options):
    leaves = [each if each.requires_grad else each.clone().requires_grad_() for each in values]
    return torch.autograd.grad(loss(*leaves), leaves, **options)


def dual(function, values, directions):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        results = listed(function(*map(forward_ad.make_dual, values, directions)))
        return tuple(forward_ad.unpack_dual(each).tangent for each in results)


def check_derivatives(name, loss, values):
    close = functools.partial(torch.testing.assert_close, rtol=1e-4, atol=1e-5)
    schema = OPS[name].schema
    is_declared = {each.argument for each in schema.gradients} <= {*schema.linear, *schema.reduces}
    values, every = tuple(values), tuple(range(len(values)))
    along = tuple(each.flip(0).cos() for each in values)
    gradient, functional = functools.partial(eager_gradient, loss), func.grad(loss, every)

    def dot(parts):
        return sum((part * each).sum() for part, each in zip(parts, along, strict=True))

    def slope(*given):
        return func.jvp(loss, given, along)[1]

    first, [first_along] = gradient(*values), differences(loss, values, along)
    close(dot(first), first_along)
    close(functional(*values), first)
    if ml3d_operator(name):
        # Other values may give other lengths, which vmap refuses and make_fx takes for fixed.
        others = values if any("*" in each.rule for each in schema.returns) else along
        batches = [torch.stack(pair) for pair in zip(others, values, strict=True)]
        close([each[1] for each in func.vmap(functional)(*batches)], first)
        close(make_fx(lambda given: gradient(*given))(others)(values), first)

    second = differences(gradient, values, along)
    hvp = torch.autograd.functional.hvp
    routes = [
        (lambda: slope(*values), first_along),
        (lambda: dual(loss, values, along)[0], first_along),
        (lambda: hvp(loss, values, along)[1], second),
        (lambda: dual(gradient, values, along), second),
        (lambda: func.grad(lambda *x: dot(functional(*x)), every)(*values), second),
        (lambda: func.jvp(functional, values, along)[1], second),
        (lambda: func.grad(slope, every)(*values), second),
        (lambda: func.jvp(slope, values, along)[1], dot(second)),
    ]
    for route, wanted in routes:
        with contextlib.suppress(*[] if is_declared else [NotImplementedError]):
            close(route(), wanted)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives_on_every_route(name):
    for loss, values in differentiable_cases(name, 4):
        check_derivatives(name, loss, values)


@pytest.mark.parametrize("name", OPS)
def test_each_gradient_is_true_or_refused(name):
    case = case_of(name)
    tensors = [each.double() if each.is_floating_point() else each for each in case.tensors]
    for place, argument in enumerate(case.names):
        declared = OPS[name].schema.arguments[OPS[name].keywords.index(argument)]
        if "float64" not in declared.dtypes:
            tensors[place] = case.tensors[place]
        elif declared.role != "index":
            tensors[place] = tensors[place].double()
    for place, argument in enumerate(case.names):
        if not tensors[place].is_floating_point():
            continue

        def call(value, place=place):
            results = case.call(*tensors[:place], value, *tensors[place + 1 :])
            return [each for each in results if each.is_floating_point() and each.numel()]

        leaf = tensors[place].clone().requires_grad_()
        has_clause = argument in {each.argument for each in OPS[name].schema.gradients}
        for number, (result, plain) in enumerate(
            zip(call(leaf), call(tensors[place]), strict=True)
        ):
            assert_equal([result], [plain])
            if not result.requires_grad:  # Then it must not depend on the argument.
                assert has_clause or OPS[name].schema.constants, (
                    f"result {number} ignores the gradient of {argument}"
                )
                assert_equal([call(tensors[place] * (1 + 1e-9))[number]], [plain])
                continue
            try:
                torch.autograd.grad(result.sum(), leaf, retain_graph=True)
            except NotImplementedError as error:
                assert f"for {argument}; " in str(error) and f"{argument}.detach()" in str(error)
            else:
                assert has_clause  # test_derivatives_on_every_route checks the values.
