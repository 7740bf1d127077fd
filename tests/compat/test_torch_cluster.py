"""torch_cluster and pyg_lib's point ops, against searches of all pairs."""

import math

import pytest
from support.stand_ins import stand_in

torch = pytest.importorskip("torch")
cluster, pyg_lib = stand_in("torch_cluster"), stand_in("pyg_lib")
tensor = torch.tensor
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
SQUARE = tensor([[-1.0, -1], [-1, 1], [1, 1], [1, -1]])


def cloud(lengths, dims, dtype=torch.float32, seed=0):
    """Small whole coordinates, so that distances are exact and often tie. And the batch vector."""
    generator = torch.Generator().manual_seed(seed)
    points = torch.randint(-4, 5, (sum(lengths), dims), generator=generator).to(dtype)
    return points, torch.repeat_interleave(tensor(lengths))


def squared_distances(x, y, batch_x, batch_y):
    squared = (y[:, None].double() - x.double()).square().sum(-1)
    return squared.masked_fill((batch_y[:, None] != batch_x) | squared.isnan(), math.inf)


def knn_pairs(distances, k):
    values, order = distances.sort(stable=True)
    rows, columns = values[:, :k].isfinite().nonzero().T
    return torch.stack([rows, order[rows, columns]])


def ball_pairs(inside, limit):
    return (inside & (inside.cumsum(1) <= limit)).nonzero().T


def assert_equal(got, wanted):
    torch.testing.assert_close(got, torch.as_tensor(wanted), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dims", [1, 2, 3, 7, 40])
def test_searches_with_skipped_items_and_nan(dims, dtype):
    x, batch_x = cloud([50, 0, 3, 0, 40], dims, dtype)
    y, batch_y = cloud([20, 4, 5, 0, 9, 2], dims, dtype, seed=1)
    x[3, 0] = y[2, 0] = math.nan
    distances, r = squared_distances(x, y, batch_x, batch_y), round(3 * dims**0.5)
    x = x.T.contiguous().T.requires_grad_()
    assert_equal(cluster.knn(x, y, 5, batch_x, batch_y), knn_pairs(distances, 5))
    assert_equal(cluster.knn(x, y, 10**12, batch_x, batch_y), knn_pairs(distances, 99))
    for limit in 4, 10**12:
        got = cluster.radius(x, y, r, batch_x, batch_y, limit, batch_size=9)
        assert_equal(got, ball_pairs(distances < r * r, limit))
    ptr_x, ptr_y = tensor([0, 50, 50, 53, 53, 93]).int(), tensor([0, 20, 24, 29, 29, 38, 40])
    assert_equal(pyg_lib.ops.knn(x, y, 5, ptr_x, ptr_y), knn_pairs(distances, 5))
    got = pyg_lib.ops.radius(x, y, r, ptr_x, ptr_y, 4, ignore_same_index=True)
    assert_equal(got, ball_pairs(distances.fill_diagonal_(math.inf) < r * r, 4))


@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_graphs(loop, flow):
    x, batch = cloud([70, 0, 1, 30], 1)
    distances = squared_distances(x, x, batch, batch)
    nearest = knn_pairs(distances, 3 if loop else 4)
    if not loop:
        nearest = nearest[:, nearest[0] != nearest[1]]
        assert nearest[0].bincount().max() == 4, "among duplicates"
        distances.fill_diagonal_(math.inf)
    rows = [1, 0] if flow == "source_to_target" else [0, 1]
    assert_equal(cluster.knn_graph(x[:, 0], 3, batch, loop, flow), nearest[rows])
    assert_equal(
        cluster.radius_graph(x, 2, batch, loop, 9, flow), ball_pairs(distances < 4, 9)[rows]
    )


def test_cosine():
    x, y = torch.randn(2, 60, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    distances = 1 - torch.cosine_similarity(y[:, None], x, dim=2)
    assert_equal(cluster.knn(x, y, 4, cosine=True), knn_pairs(distances, 4))


def test_a_cap_of_one_leaves_each_node_an_edge():
    assert_equal(
        cluster.radius_graph(SQUARE, 100, max_num_neighbors=1), [[1, 0, 0, 0], [0, 1, 2, 3]]
    )


def test_a_first_query_without_neighbours():
    assert_equal(cluster.radius(SQUARE, tensor([[99.0, 0], [1, 0]]), 1.5), [[1, 1], [2, 3]])


def test_nothing_to_search():
    none, no_batch, batch = torch.empty(0), torch.empty(0, dtype=torch.int64), tensor([0, 0, 1, 1])
    for edges in (
        cluster.knn(none, SQUARE, 2),
        cluster.knn(SQUARE, SQUARE[:0], 2, batch, no_batch),
        cluster.knn(SQUARE, SQUARE, 0),
        cluster.radius(SQUARE[:0], SQUARE, 1, no_batch, batch),
        cluster.radius_graph(SQUARE[:0], 1, no_batch),
        cluster.radius_graph(SQUARE, 0, loop=True),
        cluster.knn_graph(SQUARE[:1], 2),
    ):
        assert_equal(edges, no_batch.view(2, 0))
    for indices in (
        cluster.fps(SQUARE[:0], no_batch),
        cluster.nearest(SQUARE[:0], SQUARE),
        cluster.grid_cluster(SQUARE[:0], torch.ones(2)),
    ):
        assert_equal(indices, no_batch)


def furthest(points, count, start=0):
    picks, gaps = [start], torch.full((len(points),), math.inf)
    while len(picks) < count:
        gaps = gaps.minimum((points.float() - points[picks[-1]]).square().sum(1))
        picks.append(int(gaps.argmax()))
    return tensor(picks)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dims", [1, 3, 6])
def test_fps(dims, dtype):
    x, batch = cloud([50, 0, 31], dims, dtype)
    ptr = tensor([0, 50, 50, 81])
    wanted = torch.cat([furthest(x[:50], 16), 50 + furthest(x[50:], 10)])  # 50 * 0.3f is over 15.
    for ratio in tensor(0.3), tensor([0.3]), tensor([0.3, 1, 0.3]):
        assert_equal(cluster.fps(x, batch, ratio, False), wanted)
    if dtype in (torch.float16, torch.float64):  # A number takes the dtype, in which it gives 15.
        wanted = torch.cat([wanted[:15], wanted[16:]])
    assert_equal(cluster.fps(x, batch, 0.3, False), wanted)
    assert_equal(cluster.fps(x, batch * 0, 0.3, False, ptr=ptr.tolist()), wanted)
    assert_equal(pyg_lib.ops.fps(x, ptr, 0.3, False), wanted)
    assert_equal(cluster.fps(x, random_start=False), furthest(x, 41))
    assert_equal(cluster.fps(x, None, 1, False), furthest(x, 81))


def test_fps_of_more_points_than_float16_can_count():
    assert len(cluster.fps(torch.rand(70000, 1).half(), ratio=2**-10)) == 69


def test_a_random_start_comes_from_pytorchs_generator():
    x, batch = cloud([5, 0, 3], 3)
    starts = set()
    for seed in range(40):
        torch.manual_seed(seed)
        picks = cluster.fps(x, batch, 0.4)
        assert_equal(picks[:2], furthest(x[:5], 2, int(picks[0])))
        torch.manual_seed(seed)
        assert_equal(cluster.fps(x, batch, 0.4), picks)
        starts |= {int(picks[0]), int(picks[2])}
    assert starts == set(range(8))


@pytest.mark.parametrize("dtype", DTYPES)
def test_nearest(dtype):
    (x, batch_x), (y, batch_y) = cloud([40, 0, 9], 4, dtype), cloud([7, 0, 20], 4, dtype, seed=1)
    wanted = squared_distances(y, x, batch_y, batch_x).argmin(1)
    assert_equal(cluster.nearest(x, y, batch_x, batch_y), wanted)
    assert_equal(cluster.nearest(x[:40], y[:7], batch_x[:40]), wanted[:40])
    assert_equal(pyg_lib.ops.nearest(x, y, tensor([0, 40, 40, 49]), tensor([0, 7, 7, 27])), wanted)


@pytest.mark.parametrize("dtype", [*DTYPES, torch.int8, torch.int64])
def test_grid_cluster(dtype):
    pos, size = (
        tensor([[0, 0], [11, 9], [2, 8], [2, 2], [8, 3]], dtype=dtype),
        tensor([5, 5], dtype=dtype),
    )
    assert_equal(cluster.grid_cluster(pos, size), [0, 5, 3, 0, 1])
    assert_equal(cluster.grid_cluster(pos, size, end=size * 4 - 1), [0, 6, 4, 0, 1])
    assert_equal(pyg_lib.ops.grid_cluster(pos, size, size * 2), [-4, 0, -1, -2, -1])
    assert_equal(cluster.grid_cluster(tensor([-100, 100], dtype=dtype), size[:1]), [0, 40])


def test_torchscript():
    x, batch = cloud([9, 8], 2)
    for function, arguments in [
        (cluster.knn, (x, x, 2, batch, batch)),
        (cluster.knn_graph, (x, 2)),
        (cluster.radius, (x, x, 3.0)),
        (cluster.radius_graph, (x, 3.0, batch)),
        (cluster.grid_cluster, (x, torch.ones(2))),
        (cluster.fps, (x, batch, 0.3, False)),
        (cluster.fps, (x, None, tensor(0.3), False, None, [0, 9, 17])),
        (pyg_lib.ops.knn, (x, x, 2)),
    ]:
        assert_equal(torch.jit.script(function)(*arguments), function(*arguments))

    def sampled_graph(x: torch.Tensor, ratio: torch.Tensor) -> torch.Tensor:
        return cluster.knn_graph(x[cluster.fps(x, None, ratio, False)], 2)

    assert_equal(torch.jit.script(sampled_graph)(x, tensor(0.4)), sampled_graph(x, tensor(0.4)))


BATCH, UNSORTED, ONES = tensor([0, 0, 1, 1]), tensor([0, 1, 0, 1]), torch.ones(2)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (cluster.knn_graph, (SQUARE, 1, UNSORTED), "batch must be sorted"),
        (cluster.fps, (SQUARE, UNSORTED), "batch must be sorted"),
        (cluster.radius, (SQUARE, SQUARE, 1, BATCH, UNSORTED), "batch_y must be sorted"),
        (cluster.nearest, (SQUARE, SQUARE, UNSORTED, BATCH), "batch_x must be sorted"),
        (cluster.knn_graph, (SQUARE, 1, BATCH - 1), "batch must not be negative"),
        (cluster.knn_graph, (SQUARE, 1, BATCH / 2), "batch must hold whole numbers"),
        (cluster.knn_graph, (SQUARE, 1, BATCH[1:]), r"batch must have shape \(4,\)"),
        (cluster.knn, (SQUARE, SQUARE, 1, BATCH), "give both batch_x and batch_y"),
        (cluster.knn, (SQUARE, SQUARE, 1, BATCH, BATCH, False, 1, 1), "batch_size is 1"),
        (cluster.knn, (SQUARE, SQUARE[:, :1], 1), r"y must have shape \(M, 2\)"),
        (cluster.knn, (SQUARE[None], SQUARE, 1), "x must have shape"),
        (cluster.knn, (SQUARE, SQUARE, -1), "k must be >= 0"),
        (cluster.knn_graph, (SQUARE, 1, None, False, "up"), "flow must be"),
        (cluster.radius_graph, (SQUARE, math.nan), "r must be >= 0"),
        (cluster.nearest, (SQUARE, SQUARE, BATCH, BATCH * 2), "must name the same items"),
        (cluster.nearest, (SQUARE, SQUARE, BATCH * 0 + 1), "batch_x and batch_y"),
        (cluster.nearest, (SQUARE * math.nan, SQUARE), "must be finite"),
        (cluster.fps, (SQUARE, None, -0.5), "ratio must be"),
        (cluster.fps, (SQUARE, BATCH, torch.ones(3)), r"ratio must have shape \(2,\)"),
        (cluster.fps, (SQUARE, None, 0.5, True, None, [0, 5]), "ptr must run from 0 to"),
        (cluster.grid_cluster, (SQUARE, ONES[:1]), "size must have shape"),
        (cluster.grid_cluster, (SQUARE, ONES * 0), "size must be > 0"),
        (cluster.grid_cluster, (SQUARE, ONES * 1e-10), "size is too small"),
        (cluster.grid_cluster, (SQUARE * math.inf, ONES), "must be finite"),
        (torch.ops.pyg.knn, (SQUARE, SQUARE, tensor([0, 3, 2, 4])), "ptr_x must be sorted"),
    ],
)
def test_errors_name_the_callers_argument(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


def test_what_is_left_out():
    with pytest.raises(NotImplementedError, match=r"torch_cluster\.graclus_cluster is left out"):
        cluster.graclus_cluster(BATCH, BATCH)
    assert "batch_size" in cluster.knn.__doc__
    assert not hasattr(pyg_lib.ops, "softmax_csr") and not hasattr(pyg_lib, "partition")
