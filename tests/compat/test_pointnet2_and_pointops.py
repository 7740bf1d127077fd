"""pointnet2_ops and pointops, against plain indexing and searches of all pairs."""

import math

import pytest
from support.stand_ins import stand_in

torch = pytest.importorskip("torch")
utils = stand_in("pointnet2_ops.pointnet2_utils")
modules = stand_in("pointnet2_ops.pointnet2_modules")
pointops = stand_in("pointops")
tensor, assert_close = torch.tensor, torch.testing.assert_close


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def on_a_line(*xs):
    return torch.nn.functional.pad(tensor(xs, dtype=torch.float32)[:, None], (0, 2))


def int32(values):
    return tensor(values, dtype=torch.int32)


def test_sampling_passes_over_the_origin_and_then_repeats_the_first_point():
    xyz = torch.stack([on_a_line(9, 0.03, 7, 0, 4), on_a_line(0, 0.03, 7, 0.04, 4)])
    assert_close(
        utils.furthest_point_sample(xyz, 6), int32([[0, 4, 2, 0, 0, 0], [0, 2, 4, 3, 0, 0]])
    )
    assert utils.FurthestPointSampling.apply(xyz, 0).shape == (2, 0)


def test_three_nn_with_spare_places():
    distances, idx = utils.three_nn(on_a_line(0, 5)[None], on_a_line(4, 2)[None].requires_grad_())
    assert_close(distances, tensor([[[2, 4, math.inf], [1, 3, math.inf]]]))
    assert_close(idx, int32([[[1, 0, 0], [0, 1, 0]]]))
    assert not distances.requires_grad


def test_gathering_and_interpolation_can_be_changed_in_place_and_differentiated():
    features = torch.randn(2, 4, 6, dtype=torch.float64, requires_grad=True)
    idx, weight = torch.randint(6, (2, 5, 3)).int(), torch.rand(2, 5, 3, requires_grad=True)
    grouped = torch.stack([features[0][:, idx[0]], features[1][:, idx[1]]])
    for function, wanted in [
        (lambda f: utils.grouping_operation(f, idx), grouped),
        (lambda f: utils.gather_operation(f, idx[..., 0]), grouped[..., 0]),
        (lambda f: utils.three_interpolate(f, idx, weight), (grouped * weight[:, None]).sum(3)),
    ]:
        assert_close(function(features), wanted)
        assert torch.autograd.gradcheck(
            lambda f, g=function: g(f).mul_(2), features, fast_mode=True
        )
        function(features).sum().backward()
    assert weight.grad is None


def test_groupers():
    xyz, features = on_a_line(1, 2, 3, 9)[None], tensor([[[10.0, 20, 30, 90]]])
    grouped = utils.QueryAndGroup(1.5, 3)(xyz, on_a_line(3, 50)[None], features)
    assert_close(grouped[0, 0], tensor([[-1.0, 0, -1], [-49, -49, -49]]))
    assert_close(grouped[0, 3], tensor([[20.0, 30, 20], [10, 10, 10]]))
    assert_close(
        utils.QueryAndGroup(1.5, 3, False)(xyz, on_a_line(3, 50)[None], features), grouped[:, 3:]
    )
    assert_close(
        utils.GroupAll()(xyz, None, features), torch.cat([xyz.mT, features], 1)[:, :, None]
    )
    assert_close(utils.GroupAll(False)(xyz, None), xyz.mT[:, :, None])


def test_set_abstraction():
    widths = [[2, 4, 5], [2, 6]]
    layer = modules.PointnetSAModuleMSG(3, [0.4, 9], [2, 20], widths).eval()
    assert widths == [[5, 4, 5], [5, 6]]
    weights = {key: tuple(each.shape) for key, each in layer.state_dict().items() if each.ndim > 1}
    assert weights == {
        "mlps.0.0.weight": (4, 5, 1, 1),
        "mlps.0.3.weight": (5, 4, 1, 1),
        "mlps.1.0.weight": (6, 5, 1, 1),
    }
    assert "mlps.0.4.running_var" in layer.state_dict() and layer.mlps[0][0].bias is None
    xyz, features = torch.rand(2, 20, 3) + 1, torch.randn(2, 2, 20)
    centres, result = layer(xyz, features)
    assert_close(centres[1], xyz[1][utils.furthest_point_sample(xyz, 3)[1]])
    offsets = xyz.mT[:, :, None] - centres.mT[..., None]
    whole = torch.cat([offsets, features[:, :, None].expand(-1, -1, 3, -1)], 1)
    assert_close(result[:, 5:], layer.mlps[1](whole).amax(3))
    layer = modules.PointnetSAModule([2, 7], bn=False)
    assert list(layer.state_dict()) == ["mlps.0.0.weight", "mlps.0.0.bias"]
    centres, result = layer(xyz, features)
    assert centres is None and result.shape == (2, 7, 1)


def test_feature_propagation():
    layer = modules.PointnetFPModule([2])
    unknown, own = on_a_line(1, 4)[None], tensor([[[7.0, 8]]])
    result = layer(unknown, on_a_line(0, 4)[None], own, tensor([[[10.0, 30]]]))
    assert_close(result, tensor([[[15.0, 30], [7, 8]]]))
    assert_close(layer(unknown, None, None, tensor([[[3.0]]])), tensor([[[3.0, 3]]]))


XYZ, OFFSET = on_a_line(0, 1, 3, 7, 2, 4), int32([4, 4, 6])
QUERIES, QUERY_OFFSET = on_a_line(3, 0, 2.5), tensor([1, 2, 3])


def test_knn_query():
    idx, distances = pointops.knn_query(3, XYZ, OFFSET, QUERIES, QUERY_OFFSET)
    assert_close(idx, int32([[2, 1, 0], [-1, -1, -1], [4, 5, -1]]))
    assert_close(distances, tensor([[0, 2, 3], [1e5] * 3, [0.5, 1.5, 1e5]]))
    assert_close(pointops.knn_query(1, XYZ, OFFSET)[0][:, 0], torch.arange(6).int())
    assert_close(
        pointops.knn_query(2, XYZ, OFFSET, XYZ.clone()), pointops.knn_query(2, XYZ, OFFSET)
    )
    assert pointops.knn_query(2, XYZ[:0], OFFSET[:0])[0].shape == (0, 2)


def test_ball_queries():
    idx, distances = pointops.ball_query(4, 7, 2, XYZ, OFFSET)
    assert_close(idx[0], int32([2, 0, -1, -1]))
    assert_close(distances[1], tensor([2, 6, 0, 1e5]))
    steps = on_a_line(0, 0.1, 0.2, 0.3, 0.4, 0.5)
    assert_close(pointops.ball_query(3, 1, 0, steps, int32([6]))[0][0], int32([1, 3, 5]))
    firsts = set()
    for _ in range(30):
        idx, distances = pointops.random_ball_query(2, 8, 0, XYZ, OFFSET)
        assert (idx[:4] == idx[0]).all() and idx[4].sort().values.tolist() == [4, 5]
        assert_close(distances, (XYZ[idx, 0] - XYZ[:, :1]).abs())
        firsts.add(int(idx[0, 0]))
    assert firsts == {0, 1, 2, 3}
    grouped, idx = pointops.ball_query_and_group(XYZ, XYZ, OFFSET, max_radio=2, nsample=2)
    assert_close(grouped[1, :, 0], tensor([1.0, 0]))


def test_farthest_point_sampling_and_offsets():
    picks = pointops.farthest_point_sampling(XYZ, OFFSET, tensor([3, 3, 6]))
    assert_close(picks, int32([0, 3, 2, 4, 5, 4]))
    assert_close(pointops.offset2batch(OFFSET), tensor([0, 0, 0, 0, 2, 2]))
    assert_close(pointops.batch2offset(tensor([0, 0, 0, 0, 2, 2])), OFFSET)


def test_grouping_has_gradients_for_all_three():
    def group(feat, xyz, queries):
        search = {"nsample": 3, "with_xyz": True}
        return pointops.knn_query_and_group(feat, xyz, OFFSET, queries, QUERY_OFFSET, **search)[0]

    given = [each.double().requires_grad_() for each in (torch.randn(6, 2), XYZ, QUERIES)]
    grouped = group(*given)
    assert_close(grouped[2, :2], torch.cat([given[1][4:] - given[2][2], given[0][4:]], 1))
    assert not grouped[1].any() and not grouped[2, 2].any()
    assert torch.autograd.gradcheck(group, given, fast_mode=True)


def test_interpolation():
    feat = tensor([[0.0], [0], [5], [0], [4], [8]], requires_grad=True)
    for interpolate in pointops.interpolation, pointops.interpolation2:
        result = interpolate(XYZ, QUERIES, feat, OFFSET, QUERY_OFFSET)
        assert_close(result, tensor([[5.0], [0], [5]]))
    result.sum().backward()
    assert_close(feat.grad[:, 0], tensor([0, 0, 1, 0, 0.75, 0.25]))


def test_subtraction_and_aggregation():
    a, b, idx = torch.randn(5, 6), torch.randn(7, 6), torch.randint(7, (5, 4)).int()
    position, weight = torch.randn(5, 4, 6), torch.randn(5, 4, 2)
    assert_close(pointops.grouping2(b, idx), b[idx])
    assert_close(pointops.subtraction(a, b, idx), a[:, None] - b[idx])
    wanted = ((b[idx] + position) * weight.repeat(1, 1, 3)).sum(1)
    assert_close(pointops.aggregation(b, position, weight, idx), wanted)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (utils.gather_operation, (XYZ.T[None], int32([[6]])), r"idx must be in \[0, 5\], got 6"),
        (utils.three_interpolate, (XYZ.T[None], int32([[[0, 1, -1]]]), XYZ[None, :1]), "idx must"),
        (utils.ball_query, (1, 2, XYZ, XYZ), "xyz must have shape"),
        (utils.ball_query, (-1, 2, XYZ[None], XYZ[None]), "radius must be >= 0"),
        (utils.furthest_point_sample, (XYZ[None, :0], 2), "xyz has no points"),
        (pointops.knn_query, (2, XYZ, int32([4, 7])), "offset must run from 0 to"),
        (pointops.knn_query, (2, XYZ, int32([5, 4, 6])), "offset must be sorted"),
        (pointops.knn_query, (2, XYZ, OFFSET, QUERIES, int32([3])), "new_offset must have shape"),
        (pointops.knn_query, (2, XYZ, OFFSET, QUERIES), "new_xyz needs new_offset"),
        (pointops.ball_query, (2, 1, 1, XYZ, OFFSET), "min_radius must be under"),
        (pointops.farthest_point_sampling, (XYZ, OFFSET, QUERY_OFFSET), "new_offset asks"),
        (pointops.grouping, (int32([[6]]), XYZ, XYZ), r"idx must be in \[-1, 5\]"),
    ],
)
def test_errors_name_the_callers_argument(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
