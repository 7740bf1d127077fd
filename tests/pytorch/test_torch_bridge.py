"""How tensors reach ops: conversion, autograd, tracing, users' libraries and data loaders."""

import gc
import sys

import numpy as np
import pytest
from support import TESTS, assert_same, compile_library, run_python
from support.torch_support import run_script

from open3dlike import OpError, load_library, ops

torch = pytest.importorskip("torch")
ml3d = pytest.importorskip("open3dlike.torch")
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch",
    "ignore::FutureWarning",
    "ignore:The .grad attribute",  # PyTorch's own, in opcheck and at any graph break
)

POINTS = torch.rand(30, 3, generator=torch.Generator().manual_seed(0))
INDEX, WEIGHTS = torch.tensor([[[0, 1, 2], [2, 2, 3]]]), POINTS[None, :2]


class Tagged(torch.Tensor):
    pass


def interpolate(features):
    return ml3d.ops.three_interpolate(features, INDEX, WEIGHTS)


def assert_equal(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


@pytest.fixture
def dynamic_sizes():
    """PyTorch before 2.9 needs telling that sizes and numbers may come from data."""
    switches = {"capture_dynamic_output_shape_ops": True, "capture_scalar_outputs": True}
    with torch._dynamo.config.patch(**switches):
        yield


@pytest.fixture(scope="module")
def own_ops_path(built):
    return compile_library(built / "torch_probes.so", TESTS / "native/torch_probes.c")


def test_an_input_is_used_in_place_and_left_as_it_was(probes):
    values = torch.arange(8.0, dtype=torch.float64)
    assert probes.address(values[2:]) == values[2:].data_ptr()
    assert values.resize_(100).shape == (100,)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: torch.cat([x, x], 1)[:, :3],
        lambda x: x.T.contiguous().T,
        lambda x: torch.complex(x, -x).conj().imag,
        lambda x: x.clone().requires_grad_(),
        lambda x: torch.nn.Parameter(x),
        lambda x: x.bfloat16(),
        lambda x: x.half(),
    ],
)
def test_any_form_gives_the_result_of_a_clean_tensor(form):
    clean = (POINTS * 64).floor()
    found = ops.knn_search(form(clean), clean.numpy(), 3, return_distances=True)
    assert_equal(found, ops.knn_search(clean, clean, 3, return_distances=True))


def test_scalars_and_dtypes_of_torch(every_type):
    found = ops.knn_search(POINTS.numpy(), POINTS.numpy(), torch.tensor(2), index_dtype=torch.int64)
    assert_same(found, ops.knn_search(POINTS.numpy(), POINTS.numpy(), 2, index_dtype=np.int64))
    ratio, reals = torch.tensor(0.5, requires_grad=True), torch.tensor([1.0, 2])
    echoed = every_type.echo(ratio=ratio, flag=torch.tensor(False), reals=reals)
    assert (echoed[1], echoed[2], echoed[5]) == (0.5, False, [1, 2])
    for k in torch.tensor([2]), torch.tensor(2.0), torch.tensor(True):
        with pytest.raises(TypeError, match="k must be an int"):
            ops.knn_search(POINTS, POINTS, k)
    with pytest.raises(OpError, match="index_dtype"):
        ops.knn_search(POINTS, POINTS, 1, index_dtype=torch.bfloat16)


def test_unusable_tensors_are_refused_by_name():
    elsewhere = torch.ones(1, 2, 4, device="meta")
    for features in elsewhere, elsewhere.clone().requires_grad_(), elsewhere.as_subclass(Tagged):
        with pytest.raises(OpError, match=r"points .* device 'meta'.*tensor\.cpu\(\)"):
            interpolate(features)
    with pytest.raises(OpError, match=r"radius .* device 'meta'"):
        ops.fixed_radius_search(POINTS, POINTS, torch.ones((), device="meta"))
    with pytest.raises(OpError, match="queries cannot be read"):
        ops.knn_search(POINTS, POINTS.to_sparse(), 1)


def test_nothing_leaks():
    def call(times):
        for _ in range(times):
            ops.knn_search(POINTS, POINTS, k, index_dtype=torch.int64)
            interpolate(features).sum().backward()
            with pytest.raises(OpError):
                ops.knn_search(POINTS, POINTS, 0)
        gc.collect()
        return [sys.getrefcount(each) for each in (POINTS, k, features)], sys.getallocatedblocks()

    k, features = torch.tensor(1), torch.ones(1, 2, 4, requires_grad=True)
    (references, blocks), (references_after, blocks_after) = call(1000), call(1000)
    assert references_after == references and blocks_after - blocks < 500


def test_a_target_for_a_subclass_comes_before_the_fallback():
    tagged = torch.ones(1, 2, 4).as_subclass(Tagged).requires_grad_()
    assert type(interpolate(tagged)) is Tagged

    @ml3d.ops.three_interpolate.register(points=Tagged)
    def doubled(points, *args):
        return 2 * ops.three_interpolate.native(points, *args)

    try:
        interpolate(tagged).sum().backward()
        assert_equal(interpolate(tagged), 2 * interpolate(torch.ones(1, 2, 4)))
        torch.testing.assert_close(float(tagged.grad.sum()), 4 * float(WEIGHTS.sum()))
    finally:
        ops.three_interpolate.unregister(doubled)


def test_what_gets_a_gradient():
    features, weights = torch.ones(1, 2, 4, requires_grad=True), WEIGHTS.clone().requires_grad_()
    with torch.no_grad():
        assert not interpolate(features).requires_grad
    ops.three_interpolate(features, INDEX.tolist(), weights.detach().double()).sum().backward()
    assert features.grad.dtype == torch.float32


@pytest.mark.skipif(torch.__version__ < "2.5", reason="its torch.func refuses custom operators")
def test_torch_func():
    def total(features):
        return interpolate(features).square().sum()

    features = torch.ones(1, 2, 4, requires_grad=True)
    total(features).backward()
    torch.testing.assert_close(torch.func.grad(total)(features.detach()), features.grad)


def test_a_tensor_changed_before_the_backward_pass_is_noticed():
    features, weights = torch.ones(1, 2, 4, requires_grad=True), WEIGHTS.clone()
    out = ops.three_interpolate(features, INDEX, weights)
    weights += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


@pytest.mark.filterwarnings("ignore")
def test_tracers_record_the_op_and_not_its_result():
    from torch.fx.experimental.proxy_tensor import make_fx

    example, other = torch.ones(1, 2, 4), torch.arange(8.0).reshape(1, 2, 4)
    for traced in torch.jit.trace(interpolate, example), make_fx(interpolate)(example):
        assert_equal(traced(other), interpolate(other))


def test_a_compiled_pipeline_with_sizes_from_data(dynamic_sizes):
    def spread(points, radius, features):
        found = ml3d.ops.fixed_radius_search(points, points, radius, return_distances=True)
        sums = ml3d.ops.reduce_subarrays_sum(found.neighbors_distance, found.neighbors_row_splits)
        pooled = ml3d.ops.voxel_pooling(points, features, voxel_size=0.5).pooled_features
        return sums.sum() * pooled.square().sum()

    compiled = torch.compile(spread, fullgraph=True, backend="aot_eager", dynamic=True)
    for count in 30, 17:
        features = POINTS[:count].clone().requires_grad_()
        got, wanted = (each(POINTS[:count], 0.4, features) for each in (compiled, spread))
        torch.testing.assert_close(got, wanted)
        torch.testing.assert_close(*(torch.autograd.grad(each, features) for each in (got, wanted)))


@pytest.mark.filterwarnings("ignore:Graph break due to unsupported builtin")  # PyTorch 2.4
def test_a_plain_op_breaks_the_graph_and_still_works():
    def twice(features):
        return 2 * ops.three_interpolate(features + 1, INDEX, WEIGHTS)

    compiled = torch.compile(twice, backend="aot_eager")
    assert_equal(compiled(torch.ones(1, 2, 4)), twice(torch.ones(1, 2, 4)))
    features = torch.ones(1, 2, 4, requires_grad=True)
    assert_equal(
        *(torch.autograd.grad(each(features).sum(), features) for each in (compiled, twice))
    )


def test_a_users_library_takes_tensors(every_type):
    values = torch.tensor([-3, 0.5, 2], dtype=torch.float64)
    y, mask = every_type.shrinkage(values, return_mask=True)
    assert (y.tolist(), mask.dtype) == ([-2, 0, 1], torch.bool)
    assert_equal(every_type.split(values, torch.tensor([1, 2])), [values[:1], values[1:]])
    assert every_type.lengths([values, None, values.as_subclass(Tagged)]) == [3, None, 3]
    assert every_type.look_up(every_type.make_table(values), 1) == 0.5
    assert ml3d.wrap(every_type.make_table).operator is None
    with pytest.raises(TypeError, match="wrap needs an op"):
        ml3d.wrap(print)


@pytest.mark.parametrize("result", ["T[N, ...]", "T[_, ...]", "T[*E, ...] if lambda > 1 else [0]"])
def test_a_users_op_gets_an_operator_and_autograd(declare, result):
    library = declare(
        (
            "mine::copy(Tensor x, int lambda=2, *, Tensor by=2, int[2] sides=1, str how='a b')"
            " -> Tensor y",
            f"T: f32 | f64; x: T[N, ...]; by: T[] setting; -> y: {result}\n"
            "gradient x: back(g=grad(y), n=N)",
        ),
        ("mine::back(Tensor g, int n) -> Tensor", "T: f32 | f64; g: T[_, ...]; -> out: T[n, ...]"),
        echoed=1,
    )
    copy, x = ml3d.wrap(library.copy), POINTS[:4].double().requires_grad_()
    assert str(copy.operator).startswith("mine.copy")
    assert torch.autograd.gradcheck(library.copy, [x])
    torch.library.opcheck(copy.operator, (x,))
    assert_equal(
        library.copy(x.as_subclass(Tagged), by=3.5, sides=[1, 2]).as_subclass(torch.Tensor), x
    )


def test_an_op_with_no_contract_still_gets_autograd(declare):
    library = declare(("copy(Tensor x) -> Tensor", "gradient x: copy(x=grad(out))"), echoed=1)
    assert ml3d.wrap(library.copy).operator is None
    assert torch.autograd.gradcheck(library.copy, [POINTS[:2].double().requires_grad_()])


def test_an_op_with_a_handle_gets_autograd(own_ops_path):
    library, x = load_library(own_ops_path), POINTS[0].double().requires_grad_()
    handle = library.make_ruler(torch.ones(5))
    assert torch.autograd.gradcheck(lambda x: library.stretch(x, handle), [x])
    assert library.stretch(x, handle).tolist() == (5 * x).tolist()
    assert torch.func.grad(lambda x: library.stretch(x, handle).sum())(x).tolist() == [5] * 3


@pytest.mark.parametrize("has_operator", [False, True])
def test_derivatives_that_are_not_declared_raise(declare, has_operator):
    rules = "x: f64[N]; -> out: f64[N]; " * has_operator
    copy = declare(
        ("copy(Tensor x) -> Tensor", rules + "gradient x: back(x=grad(out), at=x)"),
        ("back(Tensor x, Tensor at) -> Tensor", rules),
        echoed=1,
    ).copy
    x = POINTS[0].double().requires_grad_()
    [gradient] = torch.autograd.grad(copy(x).sum() + x.square().sum(), x, create_graph=True)
    for attempt in (
        lambda: torch.autograd.grad(gradient.sum(), x),
        lambda: torch.func.jvp(copy, (x,), (x,)),
        lambda: torch.func.grad(lambda y: torch.func.grad(lambda z: copy(z).sum())(y).sum())(x),
    ):
        with pytest.raises(NotImplementedError, match=r"copy has no \S+ derivative"):
            attempt()


def test_one_gradient_op_for_several_arguments(declare):
    results = "-> (Tensor first, Tensor second)"
    rules = "a: f64[N]; b: f64[N]; -> first: f64[N]; -> second: f64[N]"
    pair = declare(
        (
            f"pair(Tensor a, Tensor b) {results}",
            f"{rules}; gradient b, a: back(a=grad(second), b=grad(first))",
        ),
        (f"back(Tensor a, Tensor b) {results}", rules),
        echoed=2,
    ).pair
    a, b = (each.double().requires_grad_() for each in POINTS[:2])
    assert torch.autograd.gradcheck(pair, [a, b])
    assert torch.autograd.gradcheck(lambda b: pair(a.detach(), b).second, [b])
    torch.library.opcheck(ml3d.wrap(pair).operator, (a, b))


def test_an_overlaid_op_keeps_its_gradient_and_gets_its_own_operator():
    changes = {"arguments": {"points": {"name": "values"}}, "order": ["idx", "weights", "points"]}
    library = load_library(ops.__file__, overlay={"ops": {"three_interpolate": changes}})
    function = ml3d.wrap(library.three_interpolate)
    values = POINTS[None, :4].mT.double().requires_grad_()
    assert_equal(function(INDEX, WEIGHTS, values=values), interpolate(values))
    assert torch.autograd.gradcheck(lambda x: function(INDEX, WEIGHTS, x), [values])
    torch.library.opcheck(function.operator, (INDEX, WEIGHTS, values))


def test_fake_kernels_check_shapes_and_promote():
    search, meta = torch.ops.open3dlike.ball_query, POINTS[None].to("meta")
    assert search(meta, meta[:, :4], 0.5, 7).shape == (1, 4, 7)
    with pytest.raises(OpError, match=r"center has invalid shape \[30, 3\]"):
        search(meta, meta[0], 0.5, 7)
    for dtype, wanted in (torch.half, torch.float32), (torch.int32, torch.float64):
        assert torch.ops.open3dlike.three_nn(meta.to(dtype), meta)[0].dtype == wanted


def test_a_pytorch_without_the_table_of_dlpack_functions():
    run_python("""
        import torch
        from open3dlike import ops
        torch.Tensor.__dlpack_c_exchange_api__ = None
        values = torch.arange(6.0)[::2].requires_grad_()
        sums = ops.segment_reduce(values, torch.tensor([0, 2, 3])).values
        sums.sum().backward()
        assert (sums.tolist(), values.grad.tolist()) == ([2, 4], [1, 1, 1])
    """)


WORKERS = """
import sys

import numpy as np

import open3dlike

assert "torch" not in sys.modules or __name__ != "__main__"
import torch

library = open3dlike.load_library(sys.argv[1])


class Counts(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, _):
        return library.workers(np.zeros(1000)), open3dlike.get_num_threads()


def counts(method):
    loader = torch.utils.data.DataLoader(
        Counts(), None, num_workers=1, multiprocessing_context=method
    )
    return tuple(next(iter(loader)))


if __name__ == "__main__":
    automatic = open3dlike.get_num_threads()
    assert counts("fork") == counts("spawn") == (1, 1)
    assert Counts()[0] == (automatic, automatic)
    open3dlike.set_num_threads(3)
    assert counts("fork") == (3, 3)

    assert "open3dlike.torch" not in sys.modules
    values = torch.ones(1, 1, 1, requires_grad=True)
    open3dlike.ops.three_interpolate(values, [[[0, 0, 0]]], [[[1, 2, 3]]]).sum().backward()
    assert values.grad.item() == 6
"""


def test_workers_default_to_one_thread_and_nothing_needs_importing(tmp_path, own_ops_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    run_script(tmp_path / "workers.py", own_ops_path, OPEN3DLIKE_NUM_THREADS="")
