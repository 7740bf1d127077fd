"""The same ops and layers in an installed Open3D, on input where it is right."""

import inspect
import warnings
from functools import partial

import pytest

torch = pytest.importorskip("torch")
ml3d = pytest.importorskip("open3dlike.torch")
try:
    with warnings.catch_warnings(action="ignore"):
        import open3d.ml.torch as theirs
except Exception as error:  # Open3D raises a bare Exception under any PyTorch but its own.
    pytest.skip(f"Open3D's PyTorch ops are not usable: {error}", allow_module_level=True)

pytestmark = pytest.mark.filterwarnings("ignore")
NONE = torch.empty(0)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def assert_close(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)


def sorted_rows(index, splits, values):
    rows = torch.arange(len(splits) - 1).repeat_interleave(splits.diff())
    order = (rows * 10**6 + index).argsort()
    return index[order], splits, values[order]


def by_position(positions, features):
    order = (positions @ torch.tensor([1.0, 100, 10000])).argsort()
    return positions[order], features[order]


def boxes_for_nms():
    corners = 10 * torch.rand(60, 2)
    return torch.cat([corners, corners + 1 + 3 * torch.rand(60, 2), torch.rand(60, 1)], 1)


def geometry_calls():
    torch.manual_seed(0)
    points, queries, dense = torch.rand(200, 3), torch.rand(50, 3), torch.rand(2, 90, 3)
    splits, rows = (
        (torch.tensor([0, 120, 200]), torch.tensor([0, 20, 50])),
        torch.tensor([0, 7, 7, 50]),
    )
    index, weights = torch.randint(90, (2, 30, 3), dtype=torch.int32), torch.rand(2, 30, 3)
    distances = {"return_distances": True, "index_dtype": torch.int64}
    grid = torch.full((3,), 0.3), torch.zeros(3), torch.full((3,), 1.1)
    boxes = torch.cat([torch.rand(2, 4, 3), torch.rand(2, 4, 4) + 0.2], 2)
    return [
        ("knn_search", (points, queries, 5, *splits), distances, None),
        ("radius_search", (points, queries, torch.rand(50) / 2, *splits), distances, sorted_rows),
        (
            "invert_neighbors_list",
            (90, torch.randperm(90)[:50].int(), rows, queries),
            {},
            sorted_rows,
        ),
        ("ragged_to_dense", (queries, rows, 9, torch.ones(3)), {}, None),
        ("reduce_subarrays_sum", (torch.rand(50), rows), {}, None),
        ("voxelize", (points, splits[0], *grid), {"max_points_per_voxel": 1000}, None),
        (
            "voxel_pooling",
            (points, torch.rand(200, 2), 0.3),
            {"position_fn": "center"},
            by_position,
        ),
        ("furthest_point_sampling", (dense, 20), {}, None),
        ("ball_query", (dense, weights, 0.3, 6), {}, None),
        ("three_nn", (weights, dense), {}, None),
        ("three_interpolate", (torch.rand(2, 4, 90), index, weights), {}, None),
        ("three_interpolate_grad", (torch.rand(2, 4, 30), index, weights, 90), {}, None),
        ("nms", (boxes_for_nms(), torch.rand(60), 0.2), {}, None),
        ("roi_pool", (dense, boxes, torch.rand(2, 90, 2), 5), {}, None),
    ]


@pytest.mark.parametrize("call", geometry_calls(), ids=lambda call: call[0])
def test_ops(call):
    name, args, options, arrange = call
    got, wanted = (getattr(each.ops, name)(*args, **options) for each in (ml3d, theirs))
    assert getattr(got, "_fields", None) == getattr(wanted, "_fields", None)
    assert_close(*(arrange(*each) if arrange else each for each in (got, wanted)))


def test_all_names_and_arguments_are_there():
    pairs = [
        (getattr(ml3d.ops, name), function)
        for name, function in inspect.getmembers(theirs.ops, inspect.isfunction)
    ]
    for name, cls in inspect.getmembers(theirs.layers, inspect.isclass):
        ours = getattr(ml3d.layers, name)
        pairs += [(ours.__init__, cls.__init__), (ours.forward, cls.forward)]
    assert len(pairs) >= 22 + 14
    for ours, function in pairs:
        parameters = inspect.signature(ours).parameters.values()
        shared = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
        assert shared == list(inspect.signature(function).parameters)


def results_and_gradients(call, *leaves):
    out = call()
    weights = torch.rand(out.shape, generator=torch.Generator().manual_seed(1))
    return out, torch.autograd.grad((out * weights).sum(), leaves)


@pytest.mark.parametrize("kind", ["sparse", "continuous"])
@pytest.mark.parametrize("way", ["", "_transpose"])
def test_convolution_ops(kind, way):
    inputs, outputs = torch.rand(60, 3), torch.rand(40, 3)
    index, splits, _ = ml3d.ops.knn_search(inputs, outputs, 9)
    inp_index, inp_splits, _ = ml3d.ops.invert_neighbors_list(60, index, splits, NONE)
    filters, features = (
        torch.randn(3, 3, 3, 2, 4, requires_grad=True),
        torch.randn(60, 2, requires_grad=True),
    )
    everything = {
        "filters": filters,
        "inp_features": features,
        "inp_positions": inputs,
        "out_positions": outputs,
        "extents": torch.ones(1, 1),
        "offset": torch.zeros(3),
        "inp_importance": torch.rand(60),
        "out_importance": torch.rand(40),
        "neighbors_index": index,
        "neighbors_row_splits": splits,
        "neighbors_importance": NONE,
        "neighbors_kernel_index": (torch.arange(len(index)) % 27).byte(),
        "inp_neighbors_index": inp_index,
        "inp_neighbors_row_splits": inp_splits,
        "inp_neighbors_importance_sum": NONE,
        "normalize": True,
    }
    both = [getattr(each.ops, f"{kind}_conv{way}") for each in (ml3d, theirs)]
    given = {k: v for k, v in everything.items() if k in inspect.signature(both[1]).parameters}
    assert_close(*(results_and_gradients(partial(op, **given), filters, features) for op in both))


@pytest.mark.parametrize(
    ("name", "size"),
    [("FixedRadiusSearch", 0.3), ("RadiusSearch", torch.full((50,), 0.3)), ("KNNSearch", 4)],
)
def test_search_layers(name, size):
    points = torch.rand(200, 3)
    options = {"return_distances": True, "ignore_query_point": True}
    both = [getattr(each.layers, name)(**options) for each in (ml3d, theirs)]
    assert_close(*(sorted_rows(*layer(points, points[:50], size)) for layer in both))


def test_the_pooling_layer():
    points, features = torch.rand(200, 3), torch.rand(200, 2, requires_grad=True)

    def pool(library):
        return by_position(*library.layers.VoxelPooling()(points, features, 0.3))[1]

    assert_close(*(results_and_gradients(partial(pool, each), features) for each in (ml3d, theirs)))


@pytest.mark.parametrize(
    ("name", "kernel_size", "options", "size"),
    [
        ("ContinuousConv", [2, 3, 4], {"activation": torch.nn.PReLU()}, 3.1),
        ("ContinuousConv", [3, 3, 3], {"use_dense_layer_for_center": True}, torch.full((80,), 3.1)),
        (
            "ContinuousConv",
            [4, 4, 4],
            {"window_function": torch.cos, "align_corners": False},
            torch.tensor(3.1),
        ),
        (
            "ContinuousConv",
            [3, 3, 3],
            {"window_function": torch.cos, "radius_search_metric": "Linf"},
            torch.tensor(3.1),
        ),
        *[
            (name, [side] * 3, options, 1.0)
            for name in ("SparseConv", "SparseConvTranspose")
            for side, options in [
                (3, {"normalize": True}),
                (2, {"use_bias": False}),
                (2, {"offset": torch.full((3,), 0.5)}),
                (4, {}),
            ]
        ],
    ],
)
def test_convolution_layers(name, kernel_size, options, size):
    both = []
    for library in ml3d, theirs:
        torch.manual_seed(2)
        both.append(getattr(library.layers, name)(2, 3, kernel_size, **options))
    ours, layer = both
    assert list(ours.state_dict()) == list(layer.state_dict())
    torch.testing.assert_close(ours.state_dict(), layer.state_dict(), rtol=0, atol=0)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    ours.load_state_dict(layer.state_dict())

    inputs, outputs = torch.randint(6, (80, 3)) + 0.5, torch.randint(6, (80, 3)) + 0.25
    features = torch.randn(80, 2, requires_grad=True)
    arguments = features, inputs, outputs, size, torch.rand(80)
    assert_close(
        *(
            results_and_gradients(partial(each, *arguments), features, *each.parameters())
            for each in both
        )
    )


def test_ragged_tensors():
    values, splits = torch.rand(5, 2), torch.tensor([0, 2, 2, 5])
    got, wanted = (
        each.classes.RaggedTensor.from_row_splits(values, splits) for each in (ml3d, theirs)
    )
    assert (got.shape, len(got), repr(got)) == (wanted.shape, len(wanted), repr(wanted))
    assert_close((got * got - values[0]).to_list(), (wanted * wanted - values[0]).to_list())
