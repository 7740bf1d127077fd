"""MinkowskiEngine's sparse tensors, fields and utilities."""

import itertools

import numpy as np
import pytest
from support.stand_ins import stand_in

torch = pytest.importorskip("torch")
ME = stand_in("MinkowskiEngine")
Mode = ME.SparseTensorQuantizationMode
close = torch.testing.assert_close
POINTS = [[1, 2.5], [0, -0.5], [1, 2.1], [3, 0.0], [1, -3.0]]


def column(*values):
    return torch.tensor(values, dtype=torch.float32)[:, None]


def sparse(sites, *values, **options):
    return ME.SparseTensor(column(*values), torch.tensor(sites), **options)


def field(**options):
    return ME.TensorField(column(-1, 2, -3, 4, 5), torch.tensor(POINTS), **options)


@pytest.mark.parametrize(
    ("mode", "merged", "gradient"),
    [
        (Mode.RANDOM_SUBSAMPLE, -1, [1, 0]),
        (Mode.UNWEIGHTED_AVERAGE, -2, [0.5, 0.5]),
        (Mode.UNWEIGHTED_SUM, -4, [1, 1]),
        (Mode.MAX_POOL, -1, [1, 0]),
    ],
)
def test_duplicates_are_merged(mode, merged, gradient):
    points = field(quantization_mode=mode, requires_grad=True)
    x = points.sparse()
    assert x.C.tolist() == [[1, 2], [0, -1], [3, 0], [1, -3]] and x.C.dtype == torch.int32
    assert x.F[:, 0].tolist() == [merged, 2, 4, 5]
    assert (x.unique_index.tolist(), x.inverse_mapping.tolist()) == ([0, 1, 3, 4], [0, 1, 0, 2, 3])
    x.F.sum().backward()
    assert points.F.grad[[0, 2], 0].tolist() == gradient
    assert points.sparse().coordinate_map_key != x.coordinate_map_key


def test_decomposition_keeps_the_order_of_rows():
    x = sparse(POINTS, 1, 2, 3, 4, 5, requires_grad=True)
    coordinates, features = x.decomposed_coordinates_and_features
    assert [each.tolist() for each in coordinates] == [[[-1]], [[2], [-3]], [], [[0]]]
    assert [each[:, 0].tolist() for each in features] == [[2], [1, 5], [], [4]]
    features[0] += 1
    assert x.features_at(1).tolist() == [[1], [5]] and x.coordinates_at(9).shape == (0, 1)


def test_slices():
    points = field()
    x = points.sparse()
    coarse = ME.MinkowskiSumPooling(4, 4, dimension=1)(points.sparse(2))
    assert coarse.C.tolist() == [[1, 0], [0, -8], [3, 0], [1, -8]]
    assert coarse.cat_slice(points).F.tolist() == [[-2, -1], [2, 2], [-2, -3], [4, 4], [5, 5]]
    assert (x * 2).slice(x).F[:, 0].tolist() == [-4, 4, -4, 8, 10]
    assert torch.equal(x.slice(points).C, points.C)
    assert (x.slice(points) - points).F[:, 0].tolist() == [-1, 0, 1, 0, 0]


def test_snapping_is_exact_far_out():
    far = 2**30 + 1
    points = ME.TensorField(column(1, 2), torch.tensor([[0, far], [0, -far]]))
    assert points.sparse(3).C[:, 1].tolist() == [far // 3 * 3, -far // 3 * 3]


def test_arithmetic_over_a_union():
    a = sparse([[0, 0], [0, 1]], 6, 8)
    b = sparse([[0, 2], [0, 1]], 3, 2, coordinate_manager=a.coordinate_manager)
    results = a + b, a - b, a * b, a / b
    assert results[0].C[:, 1].tolist() == [0, 1, 2]
    wanted = [[6, 10, 3], [6, 6, -3], [6, 16, 0], [6, 4, 0]]
    assert [each.F[:, 0].tolist() for each in results] == wanted
    with pytest.raises(AssertionError, match="must share a key"):
        a += b
    with pytest.raises(AssertionError, match="must share a key"):
        ME.cat(a, b)
    with pytest.raises(AssertionError, match="different coordinate managers"):
        a + sparse([[0, 0]], 1)
    twice = a * torch.tensor([2.0])
    assert ME.var(a, twice).F[:, 0].tolist() == [9, 16]
    assert ME.mean([a, twice]).F[:, 0].tolist() == [9, 12]
    features = a.F
    a += twice
    assert features[:, 0].tolist() == [18, 24]
    assert a.double() is a and a.dtype == torch.float64


def test_a_shared_manager():
    ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    try:
        a = sparse([[0, 0]], 1)
        assert (a + sparse([[0, 0]], 2)).F.item() == 3
        ME.clear_global_coordinate_manager()
        assert sparse([[0, 0]], 2).coordinate_manager is not a.coordinate_manager
    finally:
        ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode(0))
        ME.clear_global_coordinate_manager()


def test_dense():
    x = sparse([[1, 2], [0, 6]], 1, 2, tensor_stride=2)
    dense, least, stride = x.dense()
    assert dense.tolist() == [[[0, 0, 0, 2]], [[0, 1, 0, 0]]]
    assert (least.tolist(), stride.tolist(), least.dtype) == ([[2]], [2], torch.int32)
    assert x.dense(min_coordinate=least, contract_stride=False)[0][0].tolist() == [[0, 0, 0, 0, 2]]
    assert x.dense(torch.Size([3, 9, 5]))[0].shape == (3, 1, 5)
    with pytest.raises(ValueError, match="does not hold the sites"):
        x.dense([2, 1, 3])
    with pytest.raises(AssertionError, match="multiple of the tensor stride"):
        x.dense(min_coordinate=torch.tensor([1]))
    with pytest.raises(ValueError, match="negative"):
        sparse([[0, -1]], 1).dense()


def test_interpolation_and_its_transpose():
    rng = np.random.default_rng(0)
    sites = torch.tensor([(0, *each) for each in itertools.product(range(-4, 6, 2), repeat=2)])[::2]
    x = ME.SparseTensor(torch.randn(len(sites), 2), sites, 2, requires_grad=True)
    queries = torch.tensor(rng.uniform([0, -6, -6], [0, 6, 6], (50, 3)), dtype=torch.float32)
    weights = (1 - (queries[:, None, 1:] - sites[:, 1:]).abs() / 2).clamp(min=0).prod(2)
    found = ME.MinkowskiInterpolation()(x, queries)
    close(found, weights @ x.F)
    found.sum().backward()
    close(x.F.grad[:, 0], weights.sum(0))

    points = ME.TensorField(torch.randn(50, 2), queries)
    spread = points.splat()
    weights = (1 - (queries[:, None, 1:] - spread.C[:, 1:]).abs()).clamp(min=0).prod(2)
    close(spread.F, weights.T @ points.F)
    close(spread.interpolate(points).F, weights @ spread.F)
    assert ME.TensorField(column(3), torch.tensor([[0.0, 1]])).splat().F.tolist() == [[3], [0]]


@pytest.mark.parametrize("bad", [np.nan, np.inf, 3e9])
def test_coordinates_must_fit(bad):
    with pytest.raises(ValueError, match="coordinates must be finite, and fit int32"):
        sparse([[0, bad]], 1)
    with pytest.raises(ValueError, match="coords must be finite"):
        ME.utils.batched_coordinates([[[bad]]])


def test_rows_must_agree():
    with pytest.raises(AssertionError, match="features has 2 rows, but coordinates has 1"):
        sparse([[0, 0]], 1, 2)
    with pytest.raises(AssertionError, match="NO_QUANTIZATION"):
        sparse([[0, 0], [0, 0]], 1, 2, quantization_mode=Mode.NO_QUANTIZATION)


def test_sparse_quantize():
    points = np.array([[0.7, -0.1], [0.1, 0.1], [0.9, -0.4], [0.2, 0.3]])
    features, quantize = np.arange(4.0)[:, None], ME.utils.sparse_quantize
    cells, kept, index, inverse = quantize(
        points, features, return_index=True, return_inverse=True, quantization_size=0.5
    )
    assert (cells.tolist(), cells.dtype) == ([[1, -1], [0, 0]], torch.int32)
    assert isinstance(kept, np.ndarray) and kept.tolist() == [[0], [1]]
    assert (index.tolist(), inverse.tolist(), index.dtype) == ([0, 1], [0, 1, 0, 1], torch.int64)
    labels = np.array([3, 4, 3, 5], np.uint8)
    cells, labels, index = quantize(points, labels=labels, return_index=True)
    assert (labels.tolist(), cells.dtype, index.dtype) == ([3, -100], np.int32, np.int32)
    only = quantize(torch.tensor(points), return_maps_only=True, quantization_size=[0.1, 9])
    assert only.tolist() == [0, 1, 2, 3]
    assert quantize(points[:1], features[:1])[1].shape == (1, 1)


def test_collation():
    data = [(np.full((n, 2), -0.5), np.ones((n, 1), np.float32), np.arange(n)) for n in (1, 2, 3)]
    coordinates, features, labels = ME.utils.SparseCollation(4)(data)
    assert coordinates.tolist() == [[0, -1, -1], [1, -1, -1], [1, -1, -1]]
    assert (features.shape, labels.tolist()) == ((3, 1), [0, 0, 1])
    clouds, features, _ = zip(*data, strict=True)
    coordinates, _, labels = ME.utils.sparse_collate(clouds, features, [7, 8, 9], torch.float32)
    assert (coordinates[-1].tolist(), labels) == ([2, -0.5, -0.5], [7, 8, 9])


def test_kaiming_normal_and_the_hash():
    torch.manual_seed(0)
    kernel = ME.utils.kaiming_normal_(torch.empty(27, 8, 50), mode="fan_out", nonlinearity="relu")
    assert kernel.std().item() == pytest.approx((2 / (27 * 50)) ** 0.5, rel=0.03)
    wanted = 14695981039346656037
    for value in 5, 2**64 - 1:
        wanted = wanted * 1099511628211 % 2**64 ^ value
    assert ME.utils.fnv_hash_vec(np.array([[5, -1]])).tolist() == [wanted]
