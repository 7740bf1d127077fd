"""PyTorch3D's ops and Chamfer distance, against searches of all pairs, item by item."""

import math

import pytest
from support.stand_ins import stand_in

torch = pytest.importorskip("torch")
ops, chamfer_distance = stand_in("pytorch3d.ops"), stand_in("pytorch3d.loss").chamfer_distance
tensor, assert_close = torch.tensor, torch.testing.assert_close
LENGTHS1, LENGTHS2 = tensor([9, 0, 4, 6]), tensor([12, 5, 2, 0])


def clouds(dims=3, requires_grad=True):
    """Two padded clouds, whose padding must not matter."""
    torch.manual_seed(dims)
    made = []
    for lengths, width in (LENGTHS1, 9), (LENGTHS2, 12):
        points = torch.randn(4, width, dims)
        points[torch.arange(width) >= lengths[:, None]] = math.nan if width == 9 else 0
        made.append(points.requires_grad_(requires_grad))
    return made


def all_distances(a, b, norm):
    return (a[:, None] - b).abs().pow(norm).sum(2)


def assert_same_gradients(got, wanted, inputs):
    weights = torch.randn_like(got)
    assert_close(*(torch.autograd.grad(each, inputs, weights) for each in (got, wanted)))


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("dims", [1, 3, 8])
def test_knn_points(dims, norm, requires_grad):
    p1, p2 = clouds(dims, requires_grad)
    dists, idx = torch.zeros(4, 9, 4), torch.zeros(4, 9, 4, dtype=torch.int64)
    for item, (n, m) in enumerate(zip(LENGTHS1, LENGTHS2, strict=True)):
        values, order = all_distances(p1[item, :n], p2[item, :m], norm).sort(stable=True)
        dists[item, :n, :m], idx[item, :n, :m] = values[:, :4], order[:, :4]
    got = ops.knn_points(p1, p2, LENGTHS1, LENGTHS2, norm, K=4, return_nn=True)
    assert_close(got[:2], (dists, idx))
    columns = (torch.arange(4) < LENGTHS2[:, None])[:, None, :, None]
    assert_close(got.knn, p2[torch.arange(4)[:, None, None], idx] * columns)
    if requires_grad:
        assert_same_gradients(got.dists, dists, (p1, p2))


def test_a_zero_difference_is_negative_in_l1():
    p1, p2 = tensor([[[1.0, 2]]], requires_grad=True), tensor([[[1.0, 0]]], requires_grad=True)
    ops.knn_points(p1, p2, norm=1).dists.sum().backward()
    assert (p1.grad.tolist(), p2.grad.tolist()) == ([[[-1, 1]]], [[[1, -1]]])


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_forward_mode():
    p1, p2 = tensor([[[1.0, 2]]]), torch.zeros(1, 1, 2)
    _, slope = torch.func.jvp(lambda p: ops.knn_points(p, p2).dists, (p1,), (torch.ones_like(p1),))
    assert slope.item() == 6


@pytest.mark.parametrize("dims", [2, 3, 5])
def test_ball_query(dims):
    p1, p2 = clouds(dims)
    dists, idx, knn = torch.zeros(4, 9, 3), torch.full((4, 9, 3), -1), torch.zeros(4, 9, 3, dims)
    for item, (n, m) in enumerate(zip(LENGTHS1, LENGTHS2, strict=True)):
        for i, row in enumerate(all_distances(p1[item, :n], p2[item, :m], 2)):
            found = (row < 4).nonzero()[:3, 0]
            place = item, i, slice(len(found))
            dists[place], idx[place], knn[place] = row[found], found, p2[item, found]
    got = ops.ball_query(p1, p2, LENGTHS1, LENGTHS2, K=3, radius=2)
    assert_close(tuple(got), (dists, idx, knn))
    assert_same_gradients(got.dists, dists, (p1, p2))
    plain = ops.ball_query(p1.detach(), p2.detach(), LENGTHS1, LENGTHS2, 3, 2, return_nn=False)
    assert_close(tuple(plain), (dists, idx, None))


@pytest.mark.parametrize(
    "shapes", [((0, 3, 2), (0, 4, 2)), ((2, 0, 2), (2, 4, 2)), ((2, 3, 2), (2, 0, 2))]
)
def test_empty_clouds(shapes):
    p1, p2 = (torch.ones(shape, requires_grad=True) for shape in shapes)
    for found in ops.knn_points(p1, p2, K=5, return_nn=True), ops.ball_query(p1, p2, K=5):
        assert_close(found.knn, torch.zeros(*p1.shape[:2], 5, 2))
    for reduction in "mean", "max":
        loss, _ = chamfer_distance(p1, p2, point_reduction=reduction)
        loss.backward()
        assert loss == 0 and not p1.grad.any()
    assert ops.sample_farthest_points(p1, K=2)[0].shape == (len(p1), 2, 2)


def test_sample_farthest_points():
    points = (
        tensor([[0, 1, 9, 4], [5, 5, 6, 99], [7, 7, 7, 7]]).double()[..., None].requires_grad_()
    )
    sampled, idx = ops.sample_farthest_points(points, tensor([4, 3, 0]), K=[3, 5, 1])
    assert idx.tolist() == [[0, 2, 3, -1, -1], [0, 2, 0, -1, -1], [-1] * 5]
    assert_close(sampled[..., 0], tensor([[0.0, 9, 4, 0, 0], [5, 6, 5, 0, 0], [0] * 5]))
    sampled.sum().backward()
    assert points.grad[..., 0].tolist() == [[1, 0, 1, 1], [2, 0, 1, 0], [0] * 4]
    torch.manual_seed(0)
    many = torch.rand(60, 5, 4), torch.full((60,), 3)
    assert set(ops.sample_farthest_points(*many, 2, True)[1][:, 0].tolist()) == {0, 1, 2}


def one_direction(a, b, a_lengths, b_lengths, a_normals, b_normals, norm):
    costs = torch.zeros(2, *a.shape[:2])
    for item, (n, m) in enumerate(zip(a_lengths, b_lengths, strict=True)):
        if n and m:
            costs[0, item, :n], nearest = all_distances(a[item, :n], b[item, :m], norm).min(1)
            cosines = torch.cosine_similarity(a_normals[item, :n], b_normals[item, nearest])
            costs[1, item, :n] = 1 - cosines.abs()
    return costs


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("weights", [None, tensor([2.0, 1, 0.5, 0])])
def test_chamfer_distance(norm, weights):
    x, y = clouds()
    normals = [torch.randn_like(each).add(each.detach() * 0).requires_grad_() for each in (x, y)]
    scale = torch.ones(4) if weights is None else weights
    there = one_direction(x, y, LENGTHS1, LENGTHS2, *normals, norm) * scale[:, None]
    back = one_direction(y, x, LENGTHS2, LENGTHS1, *normals[::-1], norm) * scale[:, None]

    def loss(batch, point, normals=normals, **options):
        return chamfer_distance(
            x, y, LENGTHS1, LENGTHS2, *normals, weights, batch, point, norm, **options
        )

    assert_close(loss(None, None), ((there[0], back[0]), (there[1], back[1])))
    assert_close(loss(None, None, single_directional=True), tuple(there))
    assert_close(loss("sum", "sum"), tuple(there.sum((1, 2)) + back.sum((1, 2))))
    assert_close(loss(None, "max", (None, None)), (there[0].amax(1).maximum(back[0].amax(1)), None))
    means = there.sum(2) / LENGTHS1.clamp(min=1) + back.sum(2) / LENGTHS2.clamp(min=1)
    got, wanted = torch.stack(loss("mean", "mean")), means.sum(1) / scale.sum()
    assert_close(got, wanted)
    assert_same_gradients(got, wanted, (x, y, *normals))


def test_chamfer_corners():
    x = torch.ones(2, 3, 3, requires_grad=True)
    loss, _ = chamfer_distance(x, x * 2, weights=torch.zeros(2))
    assert loss == 0 and loss.requires_grad
    assert chamfer_distance(x, x, x_normals=x, y_normals=-x, abs_cosine=False)[
        1
    ].item() == pytest.approx(4)
    assert chamfer_distance(x, x, x_normals=x)[1] is None
    assert chamfer_distance(x, x * tensor([[1], [math.nan], [1]]))[0].isnan()


POINTS = torch.ones(3, 15, 3)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (
            ops.knn_points,
            {"lengths1": tensor([10, 20, 20])},
            r"lengths1 must be in \[0, 15\], got 20",
        ),
        (ops.ball_query, {"lengths2": tensor([1, 2])}, r"lengths2 must have shape \(3,\)"),
        (ops.knn_points, {"norm": 3}, "norm must be 1 or 2"),
        (ops.knn_points, {"K": -1}, "K must be >= 0"),
        (lambda a, b: ops.knn_points(a, b[..., :2]), {}, r"p2 must have shape \(3, P, 3\)"),
        (lambda a, b: ops.knn_gather(a, b.long() * 15), {}, r"idx must be in \[0, 14\]"),
        (lambda a, _: ops.sample_farthest_points(a, K=[1, 2]), {}, "K must have shape"),
        (chamfer_distance, {"y_lengths": tensor([1, -1, 1])}, "y_lengths must be in"),
        (chamfer_distance, {"x_normals": POINTS[0]}, "x_normals must have shape"),
        (chamfer_distance, {"weights": tensor([1.0, -1, 1])}, "weights must be >= 0"),
        (chamfer_distance, {"batch_reduction": "max"}, "batch_reduction must be one of"),
        (chamfer_distance, {"point_reduction": None}, "batch_reduction must be None"),
        (chamfer_distance, {"point_reduction": "max", "x_normals": POINTS}, "normals must be None"),
    ],
)
def test_errors_name_the_callers_argument(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(POINTS, POINTS, **options)


def test_what_is_left_out():
    with pytest.raises(NotImplementedError, match="box3d_overlap is left out"):
        ops.box3d_overlap(POINTS)
