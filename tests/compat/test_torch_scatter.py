"""The stand-in for torch_scatter, against a loop over the elements."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
from support.stand_ins import run_installed, stand_in

torch = pytest.importorskip("torch")
ts = stand_in("torch_scatter")
_rows = pytest.importorskip("open3dlike.compat.torch_scatter._rows")
REDUCERS = ["sum", "mean", "min", "max"]
each_reducer = pytest.mark.parametrize("reduce", REDUCERS)
DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES += [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
T = torch.tensor
#: The shapes of the values and of the index, and the axis.
LAYOUTS = [
    ((9,), (9,), -1),
    ((9, 3), (9,), 0),
    ((9, 3), (9, 1), 0),
    ((9, 3), (9, 3), 0),
    ((2, 9), (9,), 1),
    ((2, 9, 3), (2, 9), 1),
    ((2, 3, 9), (2, 1, 9), -1),
    ((2, 3, 5, 2), (2, 1, 5, 2), 2),
    ((2, 9, 0), (2, 9), 1),
    ((0, 9), (9,), 1),
    ((2, 0, 3), (2, 0), 1),
]


def whole_numbers(shape, dtype=torch.float64):
    return torch.randint(-4 if dtype.is_signed else 0, 5, shape).to(dtype)


@pytest.fixture(autouse=True, params=["our ops", "PyTorch's ops"])
def _route(request, monkeypatch):
    """The route for other devices must give the same, so it is run on the CPU too."""
    torch.manual_seed(0)
    if request.param == "PyTorch's ops":
        monkeypatch.setattr(_rows, "suits_our_ops", lambda _: False)
        monkeypatch.setattr(_rows, "ops", None)


def members(src, index, dim, size):
    """For each element of the result, the places along `dim` and the values of its group."""
    dim %= src.ndim
    index = ts.utils.broadcast(index, src, dim).numpy()
    shape = (*src.shape[:dim], size, *src.shape[dim + 1 :])
    groups = {at: [] for at in np.ndindex(shape)}
    for at, value in np.ndenumerate(src.double().numpy()):
        groups.get((*at[:dim], index[at], *at[dim + 1 :]), []).append((at[dim], value))
    return shape, groups


def plain(src, index, dim, size, reduce, out=None, rounding=math.floor):
    shape, groups = members(src, index, dim, size)
    values, arg = np.zeros(shape), np.full(shape, src.shape[dim])
    for at, group in groups.items():
        start = [] if out is None else [out[at].item()]
        terms = start + [value for _, value in group]
        if reduce in ("min", "max"):
            values[at] = {"min": min, "max": max}[reduce](terms, default=0)
            if group and values[at] not in start:
                arg[at] = next(place for place, value in group if value == values[at])
        elif reduce == "mean":
            mean = sum(terms) / max(len(group), 1)
            values[at] = mean if src.is_floating_point() else rounding(mean)
        else:
            values[at] = math.prod(terms) if reduce == "mul" else sum(terms)
    values = T(values) if src.is_floating_point() else T(values).long()
    return (values.to(src.dtype), T(arg)) if reduce in ("min", "max") else values.to(src.dtype)


def check(named, general, reduce, wanted, *args, out=None):
    for function in named, partial(general, reduce=reduce):
        given = None if out is None else out.clone()
        got = function(*args, out=given)
        first = got[0] if isinstance(got, tuple) else got
        assert first.is_contiguous() and (out is None or first is given)
        if function is not named and isinstance(wanted, tuple):
            wanted = wanted[0]
        torch.testing.assert_close(got, wanted)


@pytest.mark.parametrize("reduce", [*REDUCERS, "mul"])
def test_scatter(reduce):
    cases = [*itertools.product(LAYOUTS, [torch.float32, torch.int64])]
    for (shape, index_shape, dim), dtype in [*cases, *itertools.product(LAYOUTS[:2], DTYPES)]:
        src, index = whole_numbers(shape, dtype), torch.randint(0, 3, index_shape) * 2
        named = getattr(ts, f"scatter_{reduce}")
        size = int(index.max()) + 1 if index.numel() else 0
        check(named, ts.scatter, reduce, plain(src, index, dim, size, reduce), src, index, dim)
        out = whole_numbers(members(src, index, dim, 6)[0], dtype)
        wanted = plain(src, index, dim, 6, reduce, out)
        check(named, ts.scatter, reduce, wanted, src, index, dim, out=out)
        torch.testing.assert_close(
            named(src, index, dim, None, 7), plain(src, index, dim, 7, reduce)
        )


SEGMENTS = [
    ((6,), [0, 2, 5, 5, 6]),
    ((8, 2), [1, 3, 7]),
    ((2, 6), [[0, 2, 5, 5, 6], [0, 3, 5, 6, 6]]),
    ((2, 6, 3), [[0, 2, 6]]),
    ((2, 6, 3), [[1, 2, 4], [0, 0, 3]]),
    ((0, 3), [0, 0]),
    ((4, 3), [2]),
]


def index_of(indptr, length):
    """-1 or the number of segments, outside all."""
    places = torch.arange(length).expand(*indptr.shape[:-1], length).contiguous()
    return torch.searchsorted(indptr, places, right=True) - 1


@each_reducer
def test_segments(reduce):
    for (shape, pointers), dtype in itertools.product(SEGMENTS, DTYPES):
        src, indptr = whole_numbers(shape, dtype), T(pointers)
        dim, size = indptr.ndim - 1, indptr.shape[-1] - 1
        index, out = index_of(indptr, shape[dim]), None
        wanted = plain(src, index, dim, size, reduce, rounding=math.trunc)
        for out in None, whole_numbers(members(src, index, dim, size)[0], dtype):
            named = getattr(ts, f"segment_{reduce}_csr")
            check(named, ts.segment_csr, reduce, wanted, src, indptr, out=out)
        if size:
            index, named = index.clamp(0, size - 1), getattr(ts, f"segment_{reduce}_coo")
            wanted = plain(src, index, dim, size, reduce, out, math.trunc)
            check(named, ts.segment_coo, reduce, wanted, src, index, out=out)
            wanted = plain(src, index, dim, size, reduce, rounding=math.trunc)
            torch.testing.assert_close(named(src, index, dim_size=size), wanted)


def test_gathers():
    src, indptr = T([[1, 3, 5, 7], [2, 4, 6, 8]]), T([[0, 2, 5, 5, 6], [0, 3, 5, 6, 6]])
    wanted = [[1, 1, 3, 3, 3, 7], [2, 2, 2, 4, 4, 6]]
    for gather, where in (ts.gather_csr, indptr), (ts.gather_coo, index_of(indptr, 6)):
        out = torch.full((2, 6), -2)
        assert gather(src, where, out) is out
        assert gather(src, where).tolist() == out.tolist() == wanted
        assert gather(src.T, where[0]).T.tolist() == [wanted[0], [2, 2, 4, 4, 4, 8]]
        assert torch.autograd.gradcheck(gather, (src.double().requires_grad_(), where))
    assert ts.gather_csr(T([5, 6]), T([1, 2, 4])).tolist() == [0, 5, 6, 6]
    assert ts.gather_csr(T([5, 6]), T([1, 2, 3]), T([9, 9, 9, 9])).tolist() == [9, 5, 6, 9]


def test_what_never_wins():
    src, index = T([math.nan, 1, math.nan, -math.inf, math.inf]), T([0, 0, 1, 3, 4])
    assert [each.tolist() for each in ts.scatter_max(src, index)] == [
        [1, 0, 0, 0, math.inf],
        [1, 5, 5, 5, 4],
    ]
    assert ts.scatter_min(src, index)[1].tolist() == [1, 5, 5, 3, 5]
    assert ts.scatter_sum(T([2**62] * 2), T([0, 0])).tolist() == [-(2**63)]
    assert ts.segment_sum_csr(T([2**30] * 2).int(), T([0, 2])).tolist() == [-(2**31)]


@pytest.mark.parametrize(("shape", "index_shape", "dim"), LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_composites(shape, index_shape, dim, dtype):
    src, index = (torch.randn(shape) * 9).to(dtype), torch.randint(0, 4, index_shape)
    size, groups = members(src, index, dim, 5)
    log_sums, stds = np.zeros(size), np.zeros(size)
    for at, group in groups.items():
        if values := [value for _, value in group]:
            log_sums[at] = np.logaddexp.reduce(values)
            stds[at] = math.sqrt(np.var(values) * len(values) / (max(len(values) - 1, 1) + 1e-6))
    logs = src - T(log_sums).gather(dim, ts.utils.broadcast(index, src, dim))
    for function, wanted in [
        (ts.scatter_logsumexp, T(log_sums)),
        (ts.scatter_std, T(stds)),
        (ts.scatter_log_softmax, logs),
        (ts.scatter_softmax, logs.exp()),
    ]:
        torch.testing.assert_close(function(src, index, dim, dim_size=5), wanted.to(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_logsumexp_is_pytorchs_on_short_groups(dtype):
    src = torch.randn(100, 3, dtype=dtype) * 3
    src[0], src[1, 0], src[2, 0] = -math.inf, -math.inf, math.inf
    got = ts.scatter_logsumexp(src.ravel(), torch.arange(300) // 3)
    assert torch.equal(got, src.logsumexp(1))
    out = T([-10.0, -10.0], dtype=dtype)
    assert ts.scatter_logsumexp(T([-1.0, -50], dtype=dtype), T([0, 0]), out=out) is out
    torch.testing.assert_close(out, T([np.logaddexp(-1, -10), -10], dtype=dtype))


@pytest.mark.parametrize(
    "name", ["sum", "mul", "mean", "min", "max", "softmax", "log_softmax", "logsumexp", "std"]
)
def test_scatter_gradients(name):
    for shape, index, dim in (
        ((5, 2), T([0, 2, 0, 2, 2]), 0),
        ((2, 2, 4), T([[[0, 1, 1, 0]], [[1] * 4]]), 2),
    ):
        src = torch.randn(shape, dtype=torch.float64, requires_grad=True)
        function = partial(getattr(ts, f"scatter_{name}"), index=index, dim=dim)
        assert torch.autograd.gradcheck(function, src)
        if name in ("sum", "mean", "max", "softmax"):
            assert torch.autograd.gradgradcheck(function, src)


@each_reducer
def test_segment_gradients(reduce):
    for shape, pointers in SEGMENTS[:3]:
        src = torch.randn(shape, dtype=torch.float64, requires_grad=True)
        assert torch.autograd.gradcheck(ts.segment_csr, (src, T(pointers), None, reduce))

    def from_out(src):
        return ts.segment_coo(src, T([0, 0, 2]), src.new_full((3,), 0.1), None, reduce)

    assert torch.autograd.gradcheck(from_out, T([1, -2, 0.0]).double().requires_grad_())


def test_ties_and_zero_factors():
    src, index = T([2.0, 2, 0, 3], requires_grad=True), T([0, 0, 1, 1])
    gradients = [
        torch.autograd.grad(ts.scatter(src, index, reduce=each).sum(), src)[0]
        for each in ("max", "mul")
    ]
    assert [each.tolist() for each in gradients] == [[1, 0, 0, 1], [2, 2, 3, 0]]
    for values, wanted in ([0.0, 3, 5], [15, 0, 0]), ([0.0, 0, 5], [0, 0, 0]):
        src = T(values, requires_grad=True)
        assert torch.autograd.grad(ts.scatter_mul(src, T([0, 0, 0])), src)[0].tolist() == wanted


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_equal_values_have_a_deviation_with_no_gradient(dtype):
    src = T([0.1, 0.1, 0.1, 7, 1, 3], dtype=dtype, requires_grad=True)
    ts.scatter_std(src, T([0, 0, 0, 1, 3, 3])).sum().backward()
    torch.testing.assert_close(src.grad.float(), T([0, 0, 0, 0, -(0.5**0.5), 0.5**0.5]))


@pytest.mark.parametrize("name", [each for each in ts.__all__ if each != "utils"])
@pytest.mark.parametrize("shape", [(3,), (3, 2)])
def test_results_can_be_changed_in_place(name, shape):
    src = torch.randn(shape, requires_grad=True)
    index = T([0, 1, 1, 3]) if name.endswith("csr") else T([0, 0, 2])
    options, gradients = {"dim": 0} if name.startswith("scatter") else {}, []
    for square in torch.square, torch.square_:
        result = getattr(ts, name)(src, index, **options)
        result = result[0] if isinstance(result, tuple) else result
        gradients += torch.autograd.grad(square(result).sum(), src)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("reduce", [*REDUCERS, "mul"])
def test_a_tensor_stays_on_its_device(reduce):
    """A meta tensor has no data to copy to the CPU, nor any to wait for."""
    src, index = torch.ones(5, 2, device="meta"), torch.zeros(5, dtype=torch.int64, device="meta")
    result = ts.scatter(src, index, 0, dim_size=3, reduce=reduce)
    assert result.is_meta and result.shape == (3, 2)


@each_reducer
def test_nothing_at_all(reduce):
    src, none = torch.zeros(0, 0, 0, 16, requires_grad=True), torch.zeros(0, dtype=torch.int64)
    for result in [
        ts.scatter(src, none, 0, dim_size=0, reduce=reduce),
        ts.segment_coo(src, none, reduce=reduce),
        ts.segment_csr(src, none, reduce=reduce),
        ts.gather_coo(src, none),
        ts.gather_csr(src, none),
    ]:
        assert result.shape == torch.autograd.grad(result.sum(), src)[0].shape == src.shape


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
@pytest.mark.parametrize("name", [each for each in ts.__all__ if each != "utils"])
def test_scripts(name):
    function = getattr(ts, name)
    scripted = torch.jit.script(function)
    src = torch.randn(3, requires_grad=True)
    index = T([0, 1, 1, 3]) if name.endswith("csr") else T([0, 0, 2])
    got, wanted = scripted(src, index), function(src, index)
    torch.testing.assert_close(got, wanted)
    if isinstance(got, tuple):
        got, wanted = got[0], wanted[0]
    gradients = (torch.autograd.grad(each[0], src) for each in (got, wanted))
    torch.testing.assert_close(*gradients, equal_nan=True)
    if "softmax" not in name:
        outs = torch.ones(2, 3)
        scripted(src.detach(), index, out=outs[0]), function(src.detach(), index, out=outs[1])
        assert torch.equal(*outs) and (outs != 1).any()


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
def test_broadcast_is_scriptable():
    assert torch.jit.script(ts.utils.broadcast)(T([1, 2]), torch.ones(3, 2, 4), -2).stride()[
        ::2
    ] == (0, 0)


X = torch.ones(3, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ts.scatter(X, T([0, 1, 2]), 0, reduce="median"), "reduce must be one of"),
        (lambda: ts.segment_csr(X, T([0, 3]), reduce="mul"), "reduce must be one of"),
        (
            lambda: ts.scatter_max(X, T([0, 1, 2]), 0, dim_size=2),
            r"^index must be in \[0, 2\), got 2",
        ),
        (lambda: ts.scatter_sum(X, T([0, -1, 2]), 0), "^index must be in .* got -1"),
        (lambda: ts.scatter_max(X, T([0, -1, 2]), 0, dim_size=3), "^index must be in .* got -1"),
        (lambda: ts.scatter_mul(X, T([0, -1, 2]), 0), "^index must be in"),
        (lambda: ts.scatter_sum(X, T([0, 5]), 1, X.clone()), "^index must be in"),
        (lambda: ts.scatter_min(X, T([[0, 1], [2, 0], [0, 0]]), 1, None, 2), "^index must be in"),
        (lambda: ts.scatter_softmax(X, T([0, 1, 2]), 0, 1), "^index must be in"),
        (lambda: ts.gather_coo(X, T([3])), "^index must be in"),
        (lambda: ts.scatter_sum(X, T([0, 1]), 0), r"^index of shape \(2,\) does not fit src"),
        (lambda: ts.scatter_sum(X, T([0.0, 1, 2]), 0), "^index must be int64"),
        (lambda: ts.scatter_sum(X, T([0, 0, 0]), 0, None, -1), "^dim_size must be >= 0"),
        (lambda: ts.scatter_max(X, T([0, 0, 0]), 0, torch.ones(1, 3)), "^out must be"),
        (lambda: ts.segment_csr(X, T([0, 2, 1, 3])), "^indptr must be sorted"),
        (lambda: ts.segment_csr(X, T([0, 4])), r"^indptr must be in \[0, 3\], got 4"),
        (lambda: ts.gather_csr(X, T([0, 4])), "^indptr must have 4 pointers"),
        (lambda: ts.scatter_std(X.long(), T([0, 0])), "^src must hold floats"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_imports_by_the_original_names():
    code = """
        import torch, torch_scatter
        from torch_scatter.composite import scatter_softmax
        from torch_scatter.scatter import scatter_sum
        from torch_scatter.testing import devices, dtypes, tensor
        src = tensor([1, 2], dtypes[0], devices[0])
        print(torch_scatter.__version__, torch_scatter.scatter(src, torch.tensor([0, 0])).item())
    """
    assert run_installed(code, "torch_scatter").stdout == "2.1.2 3.0\n"
