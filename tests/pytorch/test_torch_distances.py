"""The gradients of every search's distances, against autograd on the same pairs."""

import pickle

import numpy as np
import pytest

from open3dlike import Index, VoxelMap, load_library, ops

torch = pytest.importorskip("torch")
ml3d = pytest.importorskip("open3dlike.torch")
from torch import func  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # In PyTorch's forward mode.
assert_close = torch.testing.assert_close
MEASURES = {
    "L1": lambda e: e.abs().sum(-1),
    "L2": lambda e: e.square().sum(-1),
    "Linf": lambda e: e.abs().amax(-1),
    "euclidean": lambda e: e.square().sum(-1).sqrt(),
}


def clouds(dims=3, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.rand(count, dims, dtype=dtype, generator=generator) for count in (20, 8)]


def ragged(found):
    indices, splits, distances = found
    return distances, indices.long(), torch.repeat_interleave(splits.diff())


def padded(found):
    rows, columns = (found.indices >= 0).nonzero().T
    return found.distances[rows, columns], found.indices[rows, columns], rows


def three_nn(points, queries, count):
    found = ops.three_nn(queries.reshape(2, 4, 3), points.reshape(2, 10, 3)[:, :count])
    indices = found.idx + torch.tensor([0, 10])[:, None, None]
    kept = min(count, 3)
    rows = torch.arange(8).repeat_interleave(kept)
    return found.dist[..., :kept].flatten(), indices[..., :kept].flatten(), rows


def open3d(op, metric, size, **options):
    def search(points, queries):
        splits = [0, 12, 20], [0, 3, 8]
        return ragged(
            op(points, queries, size, *splits, metric=metric, return_distances=True, **options)
        )

    return metric, 3, search


SEARCHES = {
    **{f"knn {each}": open3d(ops.knn_search, each, 4) for each in ("L1", "L2")},
    **{f"radii {each}": open3d(ops.radius_search, each, [0.7] * 8) for each in ("L1", "L2")},
    **{
        f"radius {each}": open3d(ops.fixed_radius_search, each, 0.6, index_dtype="int64")
        for each in ("L1", "L2", "Linf")
    },
    "three_nn": ("L2", 3, lambda p, q: three_nn(p, q, 10)),
    "three_nn of two": ("L2", 3, lambda p, q: three_nn(p, q, 2)),
    "nearest": (
        "euclidean",
        5,
        lambda p, q: padded(ops.nearest_neighbors(p, q, 3, max_distance=0.6)),
    ),
    "Index.knn": ("euclidean", 2, lambda p, q: padded(Index(p).knn(q, 30))),
    "Index.knn by L1": ("L1", 5, lambda p, q: padded(Index(p).knn(q, 3, metric="L1"))),
    "Index.radius by Linf": (
        "Linf",
        4,
        lambda p, q: ragged(Index(p).radius(q, 0.5, return_distances=True, metric="Linf")),
    ),
    "nearest_neighbors by Linf": (
        "Linf",
        3,
        lambda p, q: padded(ops.nearest_neighbors(p, q, 3, metric="Linf")),
    ),
    "Index.knn on a line": ("euclidean", 1, lambda p, q: padded(Index(p[:, 0]).knn(q[:, 0], 2))),
    "Index.radius": (
        "euclidean",
        3,
        lambda p, q: ragged(Index(p).radius(q, 0.5, return_distances=True)),
    ),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_first_and_second_derivatives(name):
    metric, dims, search = SEARCHES[name]
    values = tuple(clouds(dims))
    _, indices, rows = search(*values)
    assert len(indices) > 5
    along, both = tuple(each.cos() for each in values), (0, 1)

    def derivatives(distances):
        def loss(*given):
            return distances(*given).sin().sum()

        def slope(*given):
            return func.jvp(loss, given, along)[1]

        leaves = [each.clone().requires_grad_() for each in values]
        return (
            distances(*leaves),
            torch.autograd.grad(loss(*leaves), leaves),
            torch.autograd.functional.hvp(loss, values, along)[1],
            func.jvp(func.grad(loss, both), values, along),
            func.grad(slope, both)(*values),
            func.jvp(slope, values, along),
        )

    ours = derivatives(lambda p, q: search(p, q)[0])
    assert_close(ours, derivatives(lambda p, q: MEASURES[metric](p[indices] - q[rows])))


@pytest.mark.parametrize("name", SEARCHES)
def test_the_gradient_is_zero_at_a_distance_of_zero(name):
    _, dims, search = SEARCHES[name]
    points, queries = (torch.ones_like(e).requires_grad_() for e in clouds(dims, torch.float32))
    search(points, queries)[0].sqrt().sum().backward()
    assert not points.grad.any() and not queries.grad.any()


@pytest.mark.parametrize("metric", ["L1", "L2"])
@pytest.mark.parametrize("normalize", [False, True])
def test_distances_that_are_divided_by_the_radii(metric, normalize):
    def distances(*given):
        options = {"metric": metric, "return_distances": True, "normalize_distances": normalize}
        return ops.radius_search(*given, **options).neighbors_distance

    values = [*clouds(), torch.linspace(0.4, 0.8, 8, dtype=torch.float64)]
    assert torch.autograd.gradcheck(distances, [each.requires_grad_() for each in values])


@pytest.mark.filterwarnings("ignore")
def test_gradients_of_a_compiled_search():
    def loss(points, queries):
        within = ml3d.ops.fixed_radius_search(points, queries, 0.5, return_distances=True)
        nearest = ml3d.ops.nearest_neighbors(points, queries, 2)
        return within.neighbors_distance.sum() + nearest.distances.sum()

    values = [each.requires_grad_() for each in clouds()]
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
        assert_close(*(torch.autograd.grad(each(*values), values) for each in (compiled, loss)))


def test_the_chamfer_recipe():
    a = torch.tensor([[3.0, 0, 0]], requires_grad=True)
    (Index(torch.zeros(1, 3)).knn(a, 1).distances.mean() + 1e-3 * a.square().sum()).backward()
    assert_close(a.grad, torch.tensor([[1.006, 0, 0]]))


@pytest.mark.parametrize("form", [list, np.array, torch.tensor])
def test_an_index_keeps_the_points_that_it_was_built_from(form):
    points = torch.tensor([[3.0, 4], [9, 9]], requires_grad=True)
    index = Index(points)
    with torch.no_grad():
        points += 100
    for _ in range(2):
        index.knn(form([0.0, 0]), 1).distances.sum().backward()
    assert_close(points.grad, torch.tensor([[1.2, 1.6], [0, 0]]))
    assert pickle.loads(pickle.dumps(index)).knn([0, 0], 1).distances.tolist() == [[5]]


def test_the_queries_of_a_map():
    world, query = VoxelMap(1), torch.tensor([3.0, 4, 0], requires_grad=True)
    assert world.knn(query[:2], 1).distances.tolist() == [[np.inf]]
    world.insert([[0, 0, 0], [20, 0, 0]])
    world.knn(query, 1).distances.sum().backward()
    assert_close(query.grad, torch.tensor([0.6, 0.8, 0]))
    with pytest.raises(NotImplementedError, match="points can get no gradient, so detach it"):
        world.insert(query[None])


def test_omitted_rows_and_missing_neighbours_add_nothing():
    points = torch.tensor([[np.nan, 0], [3, 4]], requires_grad=True)
    queries = torch.tensor([[0, 0], [np.nan, 0]], dtype=torch.float64, requires_grad=True)
    for found in (
        Index(points, nan_policy="omit").knn(queries, 2),
        ops.nearest_neighbors(points, queries, 2, nan_policy="omit"),
    ):
        assert_close(found.distances, torch.tensor([[5, np.inf], [np.nan] * 2]), equal_nan=True)
        gradients = torch.autograd.grad(found.distances.sum(), [points, queries])
        assert_close(gradients[0], torch.tensor([[0, 0], [0.6, 0.8]]))
        assert_close(gradients[1], torch.tensor([[-0.6, -0.8], [0, 0]], dtype=torch.float64))


def test_a_search_without_distances_records_nothing():
    points, queries = (each.requires_grad_() for each in clouds())
    assert not ops.knn_search(points, queries, 2).neighbors_distance.requires_grad
    assert not Index(points).radius(queries, 0.5).distances.requires_grad
    # With no pair at all, a training step must still go through.
    found = ops.fixed_radius_search(points, queries, 0, return_distances=True)
    found.neighbors_distance.sum().backward()
    assert not points.grad.any()


def test_a_choice_in_a_gradient_clause_survives_an_overlay():
    overlay = {"ops": {"three_nn": {"arguments": {"data_pts": {"name": "cloud"}}}}}
    three_nn = load_library(ops.__file__, overlay=overlay).three_nn
    assert torch.autograd.gradcheck(
        lambda *given: three_nn(*given).dist, [each[None].requires_grad_() for each in clouds()]
    )
