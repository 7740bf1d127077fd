"""Gradients of positions, weights and importances through autograd, against finite differences."""

import copy

import pytest

from open3dlike import contrib, ops

torch = pytest.importorskip("torch")
layers = pytest.importorskip("open3dlike.torch").layers
gradcheck = torch.autograd.gradcheck


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def leaf(*shape, low=0.0):
    return (torch.rand(shape, dtype=torch.float64) + low).requires_grad_()


@pytest.mark.parametrize("metric", ["L1", "L2"])
@pytest.mark.parametrize("extents", [(), (5,)])
def test_a_continuous_layer_with_a_learned_window(metric, extents):
    window = torch.nn.Sequential(
        torch.nn.Unflatten(0, (-1, 1)),
        torch.nn.Linear(1, 1),
        torch.nn.Softplus(),
        torch.nn.Flatten(0),
    )
    layer = layers.ContinuousConv(
        2, 2, [3, 2, 3], radius_search_metric=metric, window_function=window
    ).double()

    def run(slope, *arguments):
        return torch.func.functional_call(layer, {"window_function.1.weight": slope}, arguments)

    given = leaf(1, 1), leaf(9, 2), leaf(9, 3), leaf(5, 3), leaf(*extents, low=1), leaf(9)
    assert gradcheck(run, given, atol=1e-7)
    assert all(each.any() for each in torch.autograd.grad(run(*given).sum(), given))
    layer(*given[1:])
    copy.deepcopy(layer)


@pytest.mark.parametrize("cls", [layers.SparseConv, layers.SparseConvTranspose])
def test_the_importance_of_a_sparse_layer(cls):
    layer, points = cls(2, 3, [3, 3, 3], normalize=True).double(), torch.randint(3, (9, 3)) + 0.5
    assert gradcheck(lambda x, weights: layer(x, points, points, 1, weights), (leaf(9, 2), leaf(9)))


def test_a_transpose_whose_totals_come_from_its_importances():
    index, splits, cells = torch.tensor([0, 0, 1, 2, 2, 2]), [0, 2, 3, 6], [0, 1, 0, 1, 1, 0]
    filters, features = leaf(2, 2, 2), leaf(3, 2)

    def run(importance):
        totals = ops.reduce_subarrays_sum(importance, splits)
        return ops.sparse_conv_transpose(
            filters,
            None,
            features,
            index,
            totals,
            splits,
            index,
            cells,
            importance,
            [0, 1, 6],
            True,
        )

    assert gradcheck(run, leaf(6, low=1))


def test_the_weights_of_three_interpolate():
    weights = leaf(1, 1, 3)
    ops.three_interpolate(torch.tensor([[[10.0, 20, 40]]]), [[[0, 1, 2]]], weights).backward()
    assert weights.grad.tolist() == [[[10, 20, 40]]]


def test_a_grid_needs_no_is_training():
    coords = torch.rand(1, 3, 4, dtype=torch.float64)
    grid = leaf(1, 2, 2, 2, 2)
    assert gradcheck(lambda x: ops.trilinear_devoxelize_forward(2, False, coords, x)[0], grid)


@pytest.mark.parametrize("position_fn", ["average", "nearest_neighbor", "center"])
def test_pooled_positions(position_fn):
    points, features = leaf(20, 3), leaf(20)
    assert gradcheck(lambda *x: tuple(ops.voxel_pooling(*x, 0.5, position_fn)), (points, features))
    assert not ops.voxel_pooling(points.detach(), features, 0.5).pooled_positions.requires_grad
    missing = torch.cat([points, torch.full((1, 3), torch.nan)])
    pooled = ops.voxel_pooling(missing, None, 0.5, position_fn, nan_policy="omit").pooled_positions
    [gradient] = torch.autograd.grad(pooled.sum(), missing)
    assert not gradient[-1].any()
    assert gradient.sum().item() == pytest.approx(0 if position_fn == "center" else pooled.numel())


def test_subsampled_points_and_features():
    given = leaf(20, 3), leaf(20, 2)
    assert gradcheck(lambda *x: contrib.subsample(*x, sampleDl=0.5), given)
    assert gradcheck(lambda x: contrib.subsample(x, sampleDl=0.5), given[0])
    assert gradcheck(
        lambda x, y: contrib.subsample_batch(x, [12, 8], y, sampleDl=0.5, max_p=3)[::2], given
    )


@pytest.mark.parametrize("mode", ["3d", "bev"])
def test_an_iou_loss_brings_a_box_to_its_target(mode):
    wanted = torch.tensor([[0, 0, 0, 4, 2, 1.5, 0.3]])
    box = torch.tensor([[1, 0.5, 0.3, 3, 2.5, 1, -0.2]], requires_grad=True)
    optimizer = torch.optim.Adam([box], 0.01)
    for _ in range(250):
        optimizer.zero_grad()
        (1 - ops.box_iou(box, wanted, mode, aligned=True)).backward()
        optimizer.step()
    assert ops.box_iou(box, wanted, mode) > 0.97
