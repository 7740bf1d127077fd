"""Calls that once crashed or misled inside PyTorch, each with the right value."""

import contextlib
import io

import numpy as np
import pytest

from open3dlike import Index, OpError, contrib, ops

torch = pytest.importorskip("torch")
ml3d = pytest.importorskip("open3dlike.torch")
from torch import func  # noqa: E402
from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")
X, SPLITS = torch.arange(1.0, 6), torch.tensor([0, 2, 5])
POINTS = torch.rand(12, 3, generator=torch.Generator().manual_seed(0))
assert_close = torch.testing.assert_close


def sums(values, reduce="sum"):
    return ml3d.ops.segment_reduce(values, SPLITS, reduce).values


def squares(values):
    return sums(values).square().sum()


def test_a_view_of_a_tensor_of_zeros_without_memory():
    x = X.clone().requires_grad_()
    torch.cat([x, sums(x)]).sgn().sum().backward()
    assert x.grad.tolist() == [0] * 5
    assert sums(torch._efficientzerotensor(9)[4:]).tolist() == [0, 0]


@pytest.mark.parametrize("start", [0, 1])
def test_a_tensor_whose_memory_was_freed_is_refused(start):
    view = torch.ones(6)[start : start + 5]
    view.untyped_storage().resize_(0)
    with pytest.raises(
        OpError, match=r"values (has no data|.* without memory|.* storage of size 0)"
    ):
        sums(view)


def test_what_cannot_be_traced_is_refused():
    index = Index(POINTS)
    for function in (
        lambda points: index.knn(points[1:], 2).distances,
        lambda points: Index(points[1:]).count(POINTS, 0.5),
        lambda points: contrib.subsample(points[1:], sampleDl=0.5),
    ):
        for trace in torch.jit.trace, lambda function, points: make_fx(function)(points):
            with pytest.raises(NotImplementedError, match="cannot be traced"):
                trace(function, POINTS)
        with FakeTensorMode(), pytest.raises(NotImplementedError, match="cannot be traced"):
            function(torch.ones(5, 3))
        assert_close(torch.compile(function, backend="aot_eager")(POINTS), function(POINTS))


def test_jit_trace_follows_tensors_that_stand_for_numbers():
    def pairs(coords, side):
        return tuple(ml3d.ops.sparse_conv_neighbors(coords, [side, 1, side]))

    def reduce(values, index):
        return ml3d.ops.scatter_reduce(values, index, values.shape[0] + 1, "max").values

    coords = torch.arange(12).reshape(4, 3) // 4 + torch.arange(4)[:, None] * torch.tensor(
        [1, 0, 0]
    )
    traced = torch.jit.trace(pairs, (coords, torch.tensor(1)))
    assert_close(traced(coords, torch.tensor(5)), pairs(coords, 5))
    traced = torch.jit.trace(reduce, (X[:2], SPLITS[:2]))
    assert traced(X, torch.tensor([5, 5, 0, 0, 1])).tolist() == [4, 5, 0, 0, 0, 2]


def test_a_length_inside_a_list_is_traced():
    def function(values):
        return ops.segment_reduce(values, [0, 2, values.shape[0]]).values

    for traced in torch.jit.trace(function, X), make_fx(function, tracing_mode="symbolic")(X):
        assert traced(torch.ones(7)).tolist() == [2, 5]


def test_an_index_inside_func_grad():
    def spread(points):
        return (points - points[Index(points).knn(points, 2).indices[:, 1]]).square().sum()

    leaf = POINTS.clone().requires_grad_()
    assert_close(func.grad(spread)(POINTS), torch.autograd.grad(spread(leaf), leaf)[0])


def test_second_and_third_derivatives():
    wanted = 2 * torch.block_diag(torch.ones(2, 2), torch.ones(3, 3))
    assert torch.autograd.functional.hvp(squares, X, torch.ones(5))[1].tolist() == [4, 4, 6, 6, 6]
    assert_close(torch.autograd.functional.hessian(squares, X), wanted)
    assert_close(torch.autograd.functional.hessian(squares, X, vectorize=True), wanted)
    for outer in func.jacfwd, func.jacrev:
        for inner in func.jacfwd, func.jacrev:
            assert_close(outer(inner(squares))(X), wanted)
    for reduce, plain in ("sum", torch.sum), ("mean", torch.mean), ("max", torch.max):
        third = [
            func.jacrev(func.jacfwd(func.grad(lambda x, f=f: f(x).pow(3).sum())))(X)
            for f in (
                lambda x, reduce=reduce: sums(x, reduce),
                lambda x, plain=plain: torch.stack([plain(x[:2]), plain(x[2:])]),
            )
        ]
        assert_close(*third)
    with pytest.raises(NotImplementedError, match="twice in forward mode"):
        func.jacfwd(func.hessian(squares))(X)


def test_transforms_of_the_bare_operator():
    def operator(values):
        return torch.ops.open3dlike.segment_reduce(values, SPLITS)[0]

    assert func.jvp(operator, (X,), (torch.ones(5),))[1].tolist() == [2, 3]
    assert func.grad(lambda x: operator(x).square().sum())(X).tolist() == [6, 6, 24, 24, 24]


def test_transforms_inside_the_compiler():
    for function in func.grad(squares), lambda x: func.jvp(squares, (x,), (x,))[1]:
        for backend in "eager", "aot_eager":
            torch.compiler.reset()
            assert_close(torch.compile(function, backend=backend)(X), function(X))


@pytest.mark.parametrize("form", [list, np.array])
def test_an_array_changed_before_the_backward_pass_changes_nothing(form):
    splits, x = form([0, 2, 5]), X.clone().requires_grad_()
    out = ops.segment_reduce(x, splits).values
    splits[1] = 4
    out.backward(torch.tensor([1.0, 7]))
    assert x.grad.tolist() == [1, 1, 7, 7, 7]


@pytest.mark.parametrize("route", ["device", "compiled", "func"])
def test_the_same_argument_rules_on_every_route(route):
    def search(queries, k):
        def function(points):
            return ml3d.ops.knn_search(points, queries, k).neighbors_index

        if route == "compiled":
            torch.compiler.reset()
            return torch.compile(function, backend="eager")(POINTS)
        if route == "func":
            return func.grad(lambda x: (x.sum(), function(x)), has_aux=True)(POINTS)[1]
        with torch.device("cpu"):
            return function(POINTS)

    array, wanted = POINTS.numpy(), ops.knn_search(POINTS, POINTS, 2).neighbors_index
    assert_close(search(array.astype(">f4"), np.int8(2)), wanted)
    assert_close(search(np.ma.array(array), torch.tensor(2)), wanted)
    with pytest.raises(OpError, match="queries has masked entries"):
        search(np.ma.masked_greater(array, 0.5), 2)
    for k in True, 2.0, torch.tensor([2]):
        with pytest.raises(TypeError, match="k must be an int"):
            search(array, k)


def test_func_grad_under_a_default_device():
    with torch.device("cpu"):
        assert func.grad(squares)(X).tolist() == [6, 6, 24, 24, 24]
        found = ops.knn_search(POINTS.numpy(), POINTS.numpy(), torch.tensor(1))
    assert type(found.neighbors_index) is np.ndarray


def test_an_exported_program_is_saved_with_its_named_tuples():
    class Pool(torch.nn.Module):
        def forward(self, values, splits):
            return ml3d.ops.segment_reduce(values, splits, "max")

    file = io.BytesIO()
    torch.export.save(torch.export.export(Pool(), (X, SPLITS)), file)
    file.seek(0)
    assert_close(tuple(torch.export.load(file).module()(-X, SPLITS)), tuple(Pool()(-X, SPLITS)))


@pytest.mark.parametrize("manager", [contextlib.nullcontext, lambda: torch.device("cpu")])
def test_a_meta_tensor_among_cpu_tensors_is_refused(manager):
    for call in ops.segment_reduce, torch.ops.open3dlike.segment_reduce:
        with manager(), pytest.raises(OpError, match=r"row_splits .* 'meta'"):
            call(X, SPLITS.to("meta"))


def test_bfloat16_goes_in_and_out(declare):
    library = declare(
        (
            "keep(Tensor x) -> Tensor",
            "T: bf16 | f32; x: T[N]; -> out: T[N]; gradient x: keep(x=grad(out))",
        ),
        ("widen(Tensor x) -> Tensor", ""),
        echoed=1,
    )
    x = (X * 1e30).bfloat16().requires_grad_()
    out = library.keep(x[::2])
    assert_close(out, x[::2], rtol=0, atol=0)
    out.mul_(2).sum().backward()
    assert x.grad.tolist() == [2, 0, 2, 0, 2]
    assert_close(library.widen(x), x.float(), rtol=0, atol=0)
    torch.library.opcheck(ml3d.wrap(library.keep).operator, (x,))
