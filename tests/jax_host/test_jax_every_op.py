"""Every op under JAX gives NumPy's result and true gradients, or is refused with the reason."""

import itertools
import warnings
from random import Random

import numpy as np
import pytest
from support import ALL_OPS
from support.examples import example_arguments

from open3dlike import Handle, Op, OpError
from open3dlike._runtime.modules import python_name
from open3dlike.testing._draw import draw_call

jax = pytest.importorskip("jax")
from open3dlike.jax import wrap  # noqa: E402

each_op = pytest.mark.parametrize("op", ALL_OPS, ids=lambda op: op.__name__)
ROOM = 3


def listed(op, output):
    count = len(op.schema.returns)
    return list(output) if count > 1 or op.schema.list_result else [output] * count


class Case:
    """A call as a function of its arrays, in the dtypes that JAX has now."""

    def __init__(self, op, arguments, floats=None):
        self.op, self.arguments, self.arrays = op, arguments, {}
        for place, (name, each) in enumerate(zip(op.keywords, op.schema.arguments, strict=True)):
            if each.kind == "Tensor" and not each.is_list and arguments.get(name) is not None:
                array = op.convert_argument(place, arguments[name])
                if floats and each.role != "index" and floats in each.dtypes:
                    array = array.astype(floats)
                self.arrays[name] = array.astype(jax.dtypes.canonicalize_dtype(array.dtype))
        self.wanted = self.numpy(self.arrays)
        lengths = [n for each in self.wanted for n in getattr(each, "shape", ())]
        self.size = {"size_" if "size" in op.keywords else "size": max(lengths, default=0) + ROOM}

    def numpy(self, arrays):
        return listed(self.op, self.op(**self.arguments | arrays))

    def eager(self, arrays):
        return listed(self.op, wrap(self.op)(**self.arguments | arrays))

    def padded(self, arrays):
        return listed(self.op, wrap(self.op)(**self.arguments | arrays | self.size))

    def reason(self):
        """Why JAX cannot trace the call, if it cannot."""
        returns = self.op.schema.returns
        if any(isinstance(each, Handle) for each in self.arguments.values()):
            return "is a Handle"
        if not returns:
            return "it has no results"
        kinds = "Tensor", "int", "float", "bool"
        if any(each.is_list or each.optional or each.kind not in kinds for each in returns):
            return "and not one array"
        arrays = [each for each in returns if each.kind == "Tensor"]
        if not all(each.shapes and (each.dtype_from or len(each.dtypes) == 1) for each in arrays):
            return "does not fix the rank and the dtype"
        return None


def drawn_cases(op):
    for seed in range(200):
        if call := draw_call(op, Random(seed), 6):
            try:
                yield Case(op, call.arguments)
            except (OpError, MemoryError):
                continue


def assert_result(got, wanted, is_padded):
    if isinstance(wanted, list):
        for pair in zip(got, wanted, strict=True):
            assert_result(*pair, is_padded)
    elif isinstance(wanted, np.ndarray | int | float):
        assert isinstance(got, jax.Array)
        wanted = np.asarray(wanted)
        filled = np.asarray(got)[(*map(slice, wanted.shape), ...) if is_padded else ...]
        narrow = wanted.astype(jax.dtypes.canonicalize_dtype(wanted.dtype))
        np.testing.assert_array_equal(filled, narrow, strict=True)
    else:
        assert got == wanted or isinstance(got, Handle)


def check(case):
    """Returns whether the call could be traced."""
    assert_result(case.eager(jax.device_put(case.arrays)), case.wanted, is_padded=False)
    if reason := case.reason():
        with pytest.raises(NotImplementedError, match=reason):
            jax.jit(case.padded)(case.arrays)
        return False
    assert_result(jax.jit(case.padded)(case.arrays), case.wanted, is_padded=True)
    return True


@each_op
def test_numpys_result(op):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* rounded to single precision")
        assert check(Case(op, example_arguments(op), "float32")) or op.schema.internal
    with jax.enable_x64():
        for case in itertools.islice(drawn_cases(op), 1):
            check(case)


def test_every_type_of_argument(every_type):
    traced = set()
    with jax.enable_x64():
        for op in (each for each in vars(every_type).values() if isinstance(each, Op)):
            cases = list(itertools.islice(drawn_cases(op), 3))
            assert cases
            traced |= {op.__name__ for case in cases if check(case)}
    assert traced == {"zeros"}


@each_op
def test_each_gradient_is_true_or_refused(op):
    rng = np.random.default_rng(0)
    with jax.enable_x64():
        case = Case(op, example_arguments(op), "float64")
        if case.reason():
            return
        declared = {python_name(each.argument) for each in op.schema.gradients}
        for name, array in case.arrays.items():
            for place, result in enumerate(map(np.asarray, case.wanted)):
                if array.dtype.kind == result.dtype.kind == "f" and array.size and result.size:
                    check_gradient(case, name, place, name in declared, rng)


def check_gradient(case, name, place, is_declared, rng):
    wanted = np.asarray(case.wanted[place])
    weights = np.where(np.isfinite(wanted) & (abs(wanted) < 1e30), rng.normal(size=wanted.shape), 0)

    def loss(array, call, library=np):
        result = library.asarray(call(case.arrays | {name: array})[place])
        filled = result[(*map(slice, weights.shape), ...)]
        return (library.where(weights != 0, filled, 0) * weights).sum()

    array = case.arrays[name]
    try:
        gradient = jax.jit(jax.grad(lambda x: loss(x, case.padded, jax.numpy)))(array)
    except NotImplementedError as error:
        assert f"has no gradient for {name.rstrip('_')};" in str(error)
        return
    assert is_declared or not gradient.any()
    # An example may sit on an edge, where only one side has this derivative, or neither is allowed.
    slopes, direction = [], rng.normal(size=array.shape)
    for step in 1e-7, -1e-7:
        try:
            slopes.append(
                (loss(array + step * direction, case.numpy) - loss(array, case.numpy)) / step
            )
        except ValueError:  # It is refused, or has another length.
            continue
    if len(slopes) == 2 and np.isclose(*slopes, rtol=1e-4, atol=1e-4):
        np.testing.assert_allclose(np.vdot(gradient, direction), slopes[0], rtol=1e-4, atol=1e-4)
