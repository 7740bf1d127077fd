"""The layers against plain references, and RaggedTensor."""

import copy
import io
import operator
import pickle

import numpy as np
import pytest

from open3dlike import OpError

torch = pytest.importorskip("torch")
ml3d = pytest.importorskip("open3dlike.torch")
layers, RaggedTensor = ml3d.layers, ml3d.classes.RaggedTensor
assert_close = torch.testing.assert_close
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore::FutureWarning")

SPARSE = [layers.SparseConv, layers.SparseConvTranspose]
CONVOLUTIONS = [layers.ContinuousConv, *SPARSE]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def voxels(count, side=5):
    return torch.randint(side, (count, 3)) + 0.5


def make(cls, side=3, **options):
    if cls in SPARSE:
        options.pop("window_function", None)
        options.pop("use_dense_layer_for_center", None)
    return cls(2, 3, [side] * 3, bias_initializer=torch.nn.init.normal_, **options)


def test_search_and_pooling_layers_return_what_their_ops_do():
    points, queries, radii = torch.rand(40, 3), torch.rand(10, 3), torch.rand(10)
    splits = torch.tensor([0, 25, 40]), torch.tensor([0, 4, 10])
    options = {"metric": "L1", "return_distances": True, "index_dtype": torch.int64}
    for cls, op, size in [
        (layers.KNNSearch, ml3d.ops.knn_search, 3),
        (layers.RadiusSearch, ml3d.ops.radius_search, radii),
        (layers.FixedRadiusSearch, ml3d.ops.fixed_radius_search, torch.tensor(0.5)),
    ]:
        layer, wanted = (
            cls(**options),
            op(points, queries, size, *splits, **options),
        )
        assert_close(layer(points, queries, size, *splits), wanted)
        assert not layer.state_dict()
        with pytest.raises(AssertionError, match="index_dtype"):
            cls(index_dtype=torch.int16)
    ragged = map(RaggedTensor.from_row_splits, (points, queries), splits)
    assert_close(layer(*ragged, size, torch.tensor([0, 40])), wanted)
    pooled = ml3d.ops.voxel_pooling(points, points, 0.5, "center", "max")
    assert_close(layers.VoxelPooling()(points, points, torch.tensor(0.5)), pooled)


def sparse_reference(layer, features, inputs, outputs, size, importance):
    side, transposed = layer.kernel_size[0], isinstance(layer, layers.SparseConvTranspose)
    steps = (inputs[None] - outputs[:, None]) * (-1 if transposed else 1) / size + layer.offset
    weights = (steps.abs() <= 0.51 * side).all(2).to(features.dtype)
    x, y, z = (steps + side / 2).floor().clamp(0, side - 1).long().unbind(2)
    if layer.normalize:
        weights = weights / weights.sum(0 if transposed else 1, keepdim=True).clamp(min=1)
    weights = weights * (importance[:, None] if transposed else importance)
    return torch.einsum("ij,jc,ijco->io", weights, features, layer.kernel[z, y, x]) + layer.bias


@pytest.mark.parametrize("cls", SPARSE)
@pytest.mark.parametrize("side", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("lattice", [True, False])
def test_sparse_layers_follow_the_formula(cls, side, lattice):
    offset = None if lattice else torch.tensor([0.5, -0.25, 0])
    layer = make(cls, side, normalize=not lattice, offset=offset).double()
    inputs, outputs = (
        (voxels(count) if lattice else 5 * torch.rand(count, 3)).double() * 0.3
        for count in (60, 40)
    )
    features = torch.randn(60, 2, dtype=torch.float64, requires_grad=True)
    importance = torch.rand(60 if cls is layers.SparseConv else 40, dtype=torch.float64)
    arguments = features, inputs, outputs, 0.3, importance
    got, wanted = layer(*arguments), sparse_reference(layer, *arguments)
    assert_close(got, wanted)
    leaves = [features, *layer.parameters()]
    assert_close(*(torch.autograd.grad(each.square().sum(), leaves) for each in (got, wanted)))


def test_on_a_full_grid_sparse_conv_is_conv3d():
    layer, grid = make(layers.SparseConv), torch.randn(4, 5, 6, 2)
    positions = torch.ones(4, 5, 6).nonzero().flip(1)
    weight = layer.kernel.permute(4, 3, 0, 1, 2)
    dense = torch.conv3d(grid.permute(3, 0, 1, 2), weight, layer.bias, padding=1)
    assert_close(layer(grid.reshape(-1, 2), positions, positions, 1), dense.flatten(1).T)
    assert int(layer.nns.neighbors_row_splits.diff().max()) == 27


@pytest.mark.parametrize("cls", SPARSE)
def test_the_items_of_a_ragged_batch_stay_apart(cls):
    layer, ragged = make(cls, activation=torch.relu), RaggedTensor.from_row_splits
    features, inputs = (
        ragged(torch.randn(50, 2), [0, 20, 20, 50]),
        ragged(voxels(50), [0, 20, 20, 50]),
    )
    outputs = ragged(voxels(30), [0, 5, 12, 30])
    result = layer(features, inputs, outputs, torch.tensor(1.0))
    assert_close(
        result.to_list(), [layer(*item, 1) for item in zip(features, inputs, outputs, strict=True)]
    )
    with pytest.raises(OpError, match="all be RaggedTensors, or none"):
        layer(features.values, inputs, outputs, 1)
    with pytest.raises(OpError, match="different row_splits"):
        layer(ragged(features.values, [0, 1, 2, 50]), inputs, outputs, 1)


@pytest.mark.parametrize("metric", ["L1", "L2"])
@pytest.mark.parametrize("shape", [(), (1,), (20,)])
def test_continuous_conv_weights_pairs_by_the_window(metric, shape):
    """A filter of one cell makes the layer a weighted mean."""
    options = {"radius_search_metric": metric, "radius_search_ignore_query_points": True}
    layer = make(
        layers.ContinuousConv,
        1,
        window_function=lambda x: 1 - x,
        use_dense_layer_for_center=True,
        **options,
    )
    points, features, extents = torch.rand(20, 3), torch.randn(20, 2), torch.rand(shape) + 0.8
    power = int(metric[1])
    ratios = (torch.cdist(points, points, power) / (extents.reshape(-1, 1) / 2)) ** power
    weights = (1 - ratios).clamp(min=0).fill_diagonal_(0)
    weights /= weights.sum(1, keepdim=True).clamp(min=1e-9)
    wanted = weights @ features @ layer.kernel[0, 0, 0] + layer.dense(features) + layer.bias
    assert_close(layer(features, points, points, extents), wanted)


def test_continuous_conv_takes_given_neighbours():
    layer, points, features = make(layers.ContinuousConv), torch.rand(20, 3), torch.randn(20, 2)
    wanted = layer(features, points, points, 0.7)
    index, splits, _ = layer.nns
    assert_close(layer(features, points, points, 0.7, user_neighbors_index=index[:1]), wanted)
    layer.window_function = lambda _: pytest.fail("the window was called")
    given = {"user_neighbors_index": index, "user_neighbors_row_splits": splits}
    assert_close(layer(features, points, points, torch.full((20, 3), 0.7), **given), wanted)


@pytest.mark.parametrize("cls", CONVOLUTIONS)
def test_nothing_there(cls):
    layer, points = make(cls), voxels(9)
    assert layer(torch.ones(9, 2), points, points[:0], 1.0).shape == (0, 3)
    alone = layer(torch.ones(0, 2), points[:0], points, 1.0)
    assert_close(alone, layer.bias.expand(9, 3))
    alone.sum().backward()
    assert not layer.kernel.grad.any()


@pytest.mark.parametrize("cls", CONVOLUTIONS)
def test_layers_copy_and_pickle_after_a_call(cls):
    layer, points = cls(2, 3, [2, 2, 2]), voxels(9).requires_grad_()
    arguments = torch.ones(9, 2), points, points, 2.0
    wanted = layer(*arguments)
    stored = pickle.dumps(layer)
    assert b"open3dlike.torch._" not in stored
    for twin in copy.deepcopy(layer), pickle.loads(stored):
        assert_close(twin(*arguments), wanted)


@pytest.mark.parametrize("cls", CONVOLUTIONS)
def test_results_have_the_dtype_of_the_features_or_of_autocast(cls):
    layer = make(cls, activation=torch.nn.PReLU())
    points, features = voxels(20), torch.randint(9, (20, 2)).float()
    wanted = layer(features, points, points, 2.0)
    for dtype in torch.float16, torch.bfloat16, torch.float32:
        for positions in points, points.double(), points.long():
            given = features.to(dtype, copy=True).requires_grad_()
            got = layer(given, positions, positions, 2.0)
            assert_close(got, wanted.to(dtype))
            assert torch.autograd.grad(got.sum(), given)[0].dtype == dtype
        assert layers.VoxelPooling()(points, features.to(dtype), 2.0).pooled_features.dtype == dtype
    with torch.autocast("cpu"):
        assert layer(features, points, points, 2.0).dtype == torch.bfloat16
    wide = make(cls, dtype=torch.float64, use_dense_layer_for_center=True)
    assert {each.dtype for each in wide.state_dict().values()} == {torch.float64}
    assert wide(features.half(), points, points, 2.0).dtype == torch.float16


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("cls", CONVOLUTIONS)
def test_a_traced_layer_follows_other_sizes(cls):
    layer = make(cls)
    example, other = (
        (torch.randn(count, 2), voxels(count), voxels(count // 2), torch.tensor(size))
        for count, size in [(20, 1.0), (50, 2.0)]
    )
    stored = io.BytesIO(torch.jit.trace(layer, example).save_to_buffer())
    assert_close(torch.jit.load(stored)(*other), layer(*other))


@pytest.mark.parametrize("cls", CONVOLUTIONS)
def test_a_gradient_penalty_reaches_the_kernel(cls):
    layer, points = make(cls, 2).double(), voxels(8, 3)

    def penalty(kernel, features):
        out = torch.func.functional_call(layer, {"kernel": kernel}, (features, points, points, 2.0))
        return torch.autograd.grad(out.sum(), features, create_graph=True)[0].square().sum()

    features = torch.randn(8, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(penalty, [layer.kernel, features])
    assert torch.autograd.grad(penalty(layer.kernel, features), layer.kernel)[0].any()


def test_the_keys_of_a_checkpoint():
    modules = {"activation": torch.nn.PReLU(), "window_function": torch.nn.PReLU()}
    layer = layers.ContinuousConv(2, 3, [4, 5, 6], use_dense_layer_for_center=True, **modules)
    assert [(key, list(value.shape)) for key, value in layer.state_dict().items()] == [
        ("kernel", [4, 5, 6, 2, 3]),
        ("bias", [3]),
        ("offset", [3]),
        ("activation.weight", [1]),
        ("window_function.weight", [1]),
        ("dense.weight", [3, 2]),
    ]
    plain = layers.SparseConvTranspose(2, 3, [2, 2, 2], use_bias=False)
    assert list(plain.state_dict()) == ["kernel", "offset"] and not hasattr(plain, "bias")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda *_: layers.SparseConv(2, 3, [3, 3, 2]), "kernel_size must be three equal"),
        (lambda *_: layers.ContinuousConv(2, 3, 3), "kernel_size must be three positive"),
        (lambda *_: make(layers.SparseConv, offset=torch.ones(2)), "offset has invalid shape"),
        (lambda f, p: make(layers.SparseConv)(f, p, p, torch.ones(1)), "voxel_size must be a"),
        (lambda f, p: make(layers.SparseConv)(f, p, p, 0), "voxel_size must be positive"),
        (lambda f, p: make(layers.SparseConv)(f, p[:5], p, 1), "inp_features has invalid shape"),
        (lambda f, p: make(layers.SparseConv)(f, p, f, 1), "out_positions has invalid shape"),
        (lambda f, p: make(layers.SparseConv)(p, p, p, 1), "inp_features has invalid shape"),
        (lambda f, p: make(layers.SparseConv)(f, p, p.to("meta"), 1), "out_positions .* 'meta'"),
        (lambda f, p: make(layers.ContinuousConv)(f, p, p, p), "extents has invalid shape"),
        (
            lambda f, p: make(layers.ContinuousConv, use_dense_layer_for_center=True)(
                f, p, p[:1], 1
            ),
            "as many outputs as inputs",
        ),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(OpError, match=message):
        attempt(torch.ones(9, 2), voxels(9))


@pytest.mark.parametrize("size", [float, torch.tensor])
@pytest.mark.parametrize("cls", CONVOLUTIONS)
def test_a_layer_compiles_as_one_graph(cls, size):
    layer, points = make(cls, window_function=torch.cos), voxels(30)
    arguments = torch.randn(30, 2), points, points[:20], size(2.0)
    switches = {"capture_dynamic_output_shape_ops": True, "capture_scalar_outputs": True}
    with torch._dynamo.config.patch(**switches):
        got = torch.compile(layer, fullgraph=True, backend="aot_eager")(*arguments)
    wanted = layer(*arguments)
    assert_close(got, wanted)
    assert_close(*(torch.autograd.grad(each.sum(), layer.kernel) for each in (got, wanted)))


def test_a_ragged_tensor_has_rows():
    rows = RaggedTensor.from_row_splits([[1, 2], [3, 4], [5, 6]], [0, 2, 2, 3])
    assert (rows.shape, len(rows), rows.dtype) == ([3, None, 2], 3, torch.float64)
    assert [row.tolist() for row in rows] == [[[1, 2], [3, 4]], [], [[5, 6]]]
    assert rows[-1].tolist() == [[5, 6]] and rows[0].data_ptr() == rows.values.data_ptr()
    assert repr(rows) == f"RaggedTensor(values={rows.values}, row_splits={rows.row_splits})"
    twin = rows.clone()
    assert twin.row_splits is rows.row_splits and twin[0].data_ptr() != rows[0].data_ptr()
    assert_close(pickle.loads(pickle.dumps(rows)).to_list(), rows.to_list())
    rows.requires_grad = True
    assert rows.values.requires_grad
    for row, error in (3, IndexError), (-4, IndexError), (slice(1), TypeError):
        with pytest.raises(error):
            rows[row]
    with pytest.raises(TypeError, match=r"points .* pass its values"):
        layers.KNNSearch()(rows, rows.values, 1)
    with pytest.raises(ValueError, match="from_row_splits"):
        RaggedTensor(rows.values, rows.row_splits)


def test_what_a_ragged_tensor_shares():
    array, tensor = np.arange(4.0), torch.arange(4.0)
    assert RaggedTensor.from_row_splits(array, [0, 4]).values.data_ptr() == array.ctypes.data
    assert RaggedTensor.from_row_splits(array[::-1].astype(">f4"), [0, 4])[0][0] == 3
    assert RaggedTensor.from_row_splits(tensor, [0, 4], copy=False).values is tensor
    assert RaggedTensor.from_row_splits(tensor, [0, 4]).values.data_ptr() != tensor.data_ptr()


@pytest.mark.parametrize(
    "splits", [[1, 3], [0, 2], [0, 2, 1, 3], [[0, 3]], [], [0, 1.5, 3], np.array([0, 3], "i4")]
)
def test_bad_splits_of_a_ragged_tensor(splits):
    with pytest.raises(RuntimeError, match="row_splits must"):
        RaggedTensor.from_row_splits([1, 2, 3], splits)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv"])
def test_arithmetic_of_ragged_tensors(name):
    apply, in_place = getattr(operator, name), getattr(operator, f"i{name}")
    values, others = torch.rand(3, 2), torch.rand(3, 2)
    rows, same = (RaggedTensor.from_row_splits(each, [0, 1, 3]) for each in (values, others))
    for operand, plain in (same, others), (others[0], others[0]), (0.1, 0.1):
        assert_close(apply(rows, operand).values, apply(values, plain))
        twin = rows.clone()
        assert in_place(twin, operand) is twin
        assert_close(twin.values, apply(values, plain))
    for operand in RaggedTensor.from_row_splits(others, [0, 2, 3]), "1", torch.ones(4, 3, 2):
        with pytest.raises(ValueError, match=r"operand|row_splits"):
            apply(rows, operand)


@pytest.mark.parametrize("name", layers.__all__)
@pytest.mark.parametrize("keyword", ["bias", "stride", "normalise"])
def test_an_unknown_keyword_is_refused(name, keyword):
    arguments = (1, 1, [3, 3, 3]) if "Conv" in name else ()
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{keyword}'"):
        getattr(layers, name)(*arguments, **{keyword: False})
    if "Conv" in name:
        assert getattr(layers, name)(*arguments, allow_tf32=True).allow_tf32
