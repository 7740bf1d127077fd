"""The extensions that research programs carry, against searches of all pairs and autograd."""

import pytest
from support.stand_ins import stand_in

torch = pytest.importorskip("torch")
knn_cuda, frnn, chamfer, chamfer_3d, pointops_cuda, batch_cuda, batch_svd = (
    stand_in(f"vendored.{name}")
    for name in (
        *("knn_cuda", "frnn", "chamfer", "chamfer_3D"),
        *("pointops_cuda", "pointnet2_batch_cuda", "torch_batch_svd"),
    )
)
ext = stand_in("pointnet2_ops._ext")
tensor, assert_close = torch.tensor, torch.testing.assert_close


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def squared_distances(a, b):
    return (a[..., :, None, :] - b[..., None, :, :]).square().sum(-1)


def on_a_line(*xs):
    return torch.nn.functional.pad(tensor(xs, dtype=torch.float32)[:, None], (0, 2))


def strided(*shape, dtype=torch.float32):
    """Zeros that no view can flatten."""
    return torch.zeros(*(each + 1 for each in shape), dtype=dtype)[(slice(1, None),) * len(shape)]


def indices(*shape):
    return strided(*shape, dtype=torch.int32)


@pytest.mark.parametrize("dims", [1, 3, 32])
def test_knn_cuda(dims):
    ref, query = torch.rand(2, 40, dims, requires_grad=True), torch.rand(2, 9, dims)
    squared, idx = squared_distances(query, ref.detach()).topk(4, largest=False)
    wanted = squared.sqrt(), idx
    got = knn_cuda.KNN(4, transpose_mode=True)(ref.double(), query)
    assert_close(got, wanted)
    assert not got[0].requires_grad and got[1].is_contiguous()
    assert_close(knn_cuda.KNN(4)(ref.mT, query.mT), [each.mT for each in wanted])
    assert_close(knn_cuda.knn(ref[1].T, query[1].T, 4), [each[1].T for each in wanted])
    assert knn_cuda.KNN(4, True)(ref, query[:, :0])[1].shape == (2, 0, 4)
    with pytest.raises(ValueError, match="k is 41, but ref has only 40"):
        knn_cuda.KNN(41, True)(ref, query)


def test_pointnet2_ext_searches():
    xyz = on_a_line(9, 0.03, 7, 0, 4)[None].requires_grad_()
    assert ext.furthest_point_sampling(xyz, 4).tolist() == [[0, 4, 2, 0]]
    assert ext.ball_query(on_a_line(8, 50)[None], xyz, 4, 3).tolist() == [[[0, 2, 0], [0, 0, 0]]]
    squared, idx = ext.three_nn(on_a_line(6)[None], xyz)
    assert squared.tolist() == [[[1, 4, 9]]] and idx.tolist() == [[[2, 4, 0]]]


def test_pointnet2_ext_features_and_their_gradients():
    features = torch.randn(2, 6, 4).mT.requires_grad_()
    idx, weight = torch.randint(6, (2, 5, 3)).int(), torch.rand(2, 5, 3)
    grouped = torch.stack([features[0][:, idx[0]], features[1][:, idx[1]]])
    for name, arguments, wanted in [
        ("group_points", [idx], grouped),
        ("gather_points", [idx[..., 0]], grouped[..., 0]),
        ("three_interpolate", [idx, weight], (grouped * weight[:, None]).sum(3)),
    ]:
        got, grad = getattr(ext, name)(features, *arguments), torch.randn(wanted.shape)
        assert_close(got, wanted)
        assert not got.requires_grad
        [gradient] = torch.autograd.grad(wanted, features, grad, retain_graph=True)
        assert_close(getattr(ext, f"{name}_grad")(grad, *arguments, 6), gradient)


def test_a_result_of_a_callers_function_can_be_changed_in_place():
    class Call(torch.autograd.Function):
        forward = staticmethod(lambda ctx, function, x: function(x))

    x, idx = torch.rand(1, 3, 3, requires_grad=True), torch.zeros(1, 3, 3).int()
    for function in [
        lambda x: ext.group_points(x, idx),
        lambda x: ext.gather_points(x, idx[0, :1]),
        lambda x: ext.three_interpolate(x, idx, x),
        lambda x: ext.three_nn(x, x)[0],
        lambda x: chamfer.forward(x, x)[0],
    ]:
        assert Call.apply(function, x).mul_(2).requires_grad


def test_pointnet2_batch_cuda_skips_no_point_and_fills_strided_results():
    xyz, idx = on_a_line(9, 0, 7)[None], indices(1, 2)
    batch_cuda.furthest_point_sampling_wrapper(1, 3, tensor(2), xyz, strided(1, 3), idx)
    assert idx.tolist() == [[0, 1]]
    groups, out = torch.randint(3, (1, 2, 4)).int(), strided(1, 3, 2, 4)
    batch_cuda.group_points_wrapper(1, 3, 3, 2, 4, xyz.mT, groups, out)
    assert_close(out[0], xyz[0].T[:, groups[0]])


XYZ, OFFSET = on_a_line(0, 1, 3, 7, 2, 4), tensor([4, 6]).int()
QUERIES, QUERY_OFFSET = on_a_line(3, 50, 3.5), tensor([2, 3]).int()


def test_pointops_cuda_searches():
    idx = indices(3)
    pointops_cuda.furthestsampling_cuda(2, OFFSET[0], XYZ, OFFSET, QUERY_OFFSET, strided(6), idx)
    assert idx.tolist() == [0, 3, 4]
    idx, squared = indices(3, 3), strided(3, 3)
    pointops_cuda.knnquery_cuda(3, tensor(3), XYZ, QUERIES, OFFSET, QUERY_OFFSET, idx, squared)
    assert idx.tolist() == [[2, 1, 0], [3, 2, 1], [5, 4, 4]]
    assert squared[2].tolist() == [0.25, 2.25, 1e10]
    idx = indices(3, 3)
    pointops_cuda.ballquery_cuda(3, 3.0, 3, XYZ, QUERIES, OFFSET, QUERY_OFFSET, idx)
    assert idx.tolist() == [[1, 2, 1], [0, 0, 0], [4, 5, 4]]


def test_pointops_cuda_on_dense_batches():
    xyz, idx = XYZ.view(2, 3, 3), indices(2, 2)
    pointops_cuda.furthestsampling_cuda(2, 3, 2, xyz, strided(2, 3), idx)
    assert idx.tolist() == [[0, 2], [0, 1]]
    idx, squared = indices(2, 1, 4), strided(2, 1, 4)
    pointops_cuda.knnquery_heap_cuda(2, 3, 1, 4, xyz, xyz[:, 2:], idx, squared)
    assert idx.tolist() == [[[2, 1, 0, 0]], [[2, 1, 0, 0]]]
    assert squared[1, 0].tolist() == [0, 4, 9, 1e10]


def test_pointops_cuda_features_and_their_gradients():
    shapes = (5, 6), (7, 6), (5, 4, 6), (5, 4, 2)
    a, b, position, weight = (torch.randn(each, requires_grad=True) for each in shapes)
    idx, shares = torch.randint(7, (5, 4)).int(), torch.rand(5, 4)
    summed = ((b[idx] + position) * weight.repeat(1, 1, 3)).sum(1)
    blended = (b[idx] * shares[..., None]).sum(1)
    for name, sizes, given, trained, wanted, backward_of in [
        ("grouping", (5, 4, 6), [b, idx], [b], b[idx], lambda g: [g, idx]),
        ("interpolation", (5, 6, 4), [b, idx, shares], [b], blended, lambda g: [g, idx, shares]),
        ("subtraction", (5, 4, 6), [a, b, idx], [a, b], a[:, None] - b[idx], lambda g: [idx, g]),
        (
            "aggregation",
            (5, 4, 6, 2),
            [b, position, weight, idx],
            [b, position, weight],
            summed,
            lambda g: [b, position, weight, idx, g],
        ),
    ]:
        out, grad = strided(*wanted.shape), torch.randn(wanted.shape)
        getattr(pointops_cuda, f"{name}_forward_cuda")(*sizes, *given, out)
        assert_close(out, wanted)
        gradients = [strided(*each.shape) for each in trained]
        getattr(pointops_cuda, f"{name}_backward_cuda")(*sizes, *backward_of(grad), *gradients)
        assert_close(gradients, torch.autograd.grad(wanted, trained, grad))
        assert not any(each.requires_grad for each in (out, *gradients))


def test_both_chamfer_modules():
    a, b = torch.rand(2, 9, 3, requires_grad=True), torch.rand(2, 5, 3, requires_grad=True)
    squared = squared_distances(a, b)
    (to_b, idx_a), (to_a, idx_b) = squared.min(2), squared.min(1)
    wanted, weights = [to_b, to_a, idx_a.int(), idx_b.int()], [torch.randn(2, 9), torch.randn(2, 5)]
    gradients = torch.autograd.grad([to_b, to_a], [a, b], weights)
    assert_close(chamfer.forward(a, b), wanted)
    assert_close(chamfer.backward(a, b, *wanted[2:], *weights), gradients)
    results = [strided(2, 9), strided(2, 5), indices(2, 9), indices(2, 5)]
    filled = [strided(2, 9, 3), strided(2, 5, 3)]
    assert chamfer_3d.forward(a, b, *results) == 1
    assert chamfer_3d.backward(a, b, *filled, *weights, *results[2:]) == 1
    assert_close([results, filled], [wanted, gradients])


def test_chamfer_of_an_empty_cloud_and_of_a_nan():
    a, empty = torch.rand(1, 2, 3), torch.empty(1, 0, 3)
    found = chamfer.forward(a, empty)
    assert [each.tolist() for each in found] == [[[0, 0]], [[]], [[0, 0]], [[]]]
    assert not chamfer.backward(a, empty, *found[2:], torch.ones(1, 2), found[1])[0].any()
    assert chamfer.forward(a * tensor([[1], [torch.nan]]), a)[0].isnan().tolist() == [[False, True]]


def test_frnn_keeps_the_boundary_and_pads_with_minus_one():
    points = torch.stack([on_a_line(0, 2, 1, 5)] * 2).requires_grad_()
    queries = torch.stack([on_a_line(0, 5)] * 2).requires_grad_()
    lengths = tensor([2, 1]), tensor([3, 4])
    dists, idx, nn, grid = frnn.frnn_grid_points(
        queries, points, *lengths, tensor([3]), tensor([2.0, 1]), return_nn=True
    )
    assert idx.tolist() == [[[0, 2, 1], [-1] * 3], [[0, 2, -1], [-1] * 3]]
    assert dists.tolist() == [[[0, 1, 4], [-1] * 3], [[0, 1, -1], [-1] * 3]]
    assert nn[1, 0, :, 0].tolist() == [0, 1, 0] and nn.equal(frnn.frnn_gather(points, idx))
    dists.sum().backward()
    assert points.grad[..., 0].tolist() == [[0, 4, 2, 0], [0, 0, 2, 0]]
    assert queries.grad[..., 0].tolist() == [[-6, 0], [-2, 0]]
    _, idx, nn, _ = frnn.frnn_grid_points(queries, points, K=2, r=0, grid=grid)
    assert idx[0].tolist() == [[0, -1], [3, -1]] and nn is None
    for options, message in [({"K": 1}, "r must be"), ({"r": 1}, "K must be")]:
        with pytest.raises(ValueError, match=message):
            frnn.frnn_grid_points(queries, points, **options)


def test_batch_svd():
    x = torch.randn(4, 5, 3)
    u, s, v = batch_svd.svd(x)
    assert u.shape == (4, 5, 3)
    assert_close(u * s[:, None] @ v.mT, x)
