"""MinkowskiEngine's layers, against a dictionary of sites and a dense convolution."""

import copy
import pickle

import numpy as np
import pytest
from support.site_reference import kernel_offsets, pairs_of
from support.stand_ins import run_installed, stand_in

torch = pytest.importorskip("torch")
ME = stand_in("MinkowskiEngine")
blocks = stand_in("MinkowskiEngine.modules.resnet_block")
close = torch.testing.assert_close


def cloud(dims=3, count=150, channels=3, stride=1, seed=0, **options):
    """Its items interleave, and its coordinates have both signs."""
    rng, side = np.random.default_rng(seed), [60, 8, 4, 3][dims - 1]
    sites = rng.integers([0] + [-side] * dims, [3] + [side] * dims, (count, 1 + dims))
    sites[:, 1:] *= stride
    features = torch.tensor(rng.normal(size=(count, channels)))
    return ME.SparseTensor(features, torch.tensor(sites), stride, requires_grad=True, **options)


def sites_of(coordinates):
    return sorted(map(tuple, coordinates.tolist()))


def snap(x, stride):
    return x.C // torch.tensor([1, *stride]) * torch.tensor([1, *stride])


def reached(x, offsets):
    return {(item, *(site + each).tolist()) for item, *site in x.C.tolist() for each in offsets}


def check_convolution(layer, x, y, offsets):
    outputs, cells, inputs = torch.tensor(pairs_of(x.C, y.C, offsets)).T
    terms = torch.einsum("pi,pio->po", x.F[inputs], layer.kernel[cells])
    wanted = torch.zeros_like(y.F).index_add(0, outputs, terms) + layer.bias
    close(y.F, wanted)
    weights, leaves = torch.randn_like(wanted), (x.F, layer.kernel, layer.bias)
    close(
        *(torch.autograd.grad(each, leaves, weights, retain_graph=True) for each in (y.F, wanted))
    )


KERNELS = [
    ([3, 3, 3], [1, 1, 1], 1, 0),
    ([2, 2, 2], [2, 2, 2], 1, 0),
    ([3, 3, 3], [2, 2, 2], 2, 0),
    ([1, 1, 1], [2, 2, 2], 1, 0),
    ([4, 3], [1, 3], 1, 0),
    ([1], [2], 1, 0),
    ([3, 3, 3, 2], [2, 2, 2, 1], 1, 0),
    ([5, 3], [2, 1], 1, 1),
    ([3, 3, 3, 3], [1, 1, 1, 1], 2, 1),
]
each_kernel = pytest.mark.parametrize(("size", "stride", "dilation", "region"), KERNELS, ids=str)


def make(kind, size, stride, dilation, region, **options):
    kernel = ME.KernelGenerator(size, stride, dilation, region_type=region, dimension=len(size))
    return kind(3, 3, bias=True, kernel_generator=kernel, **options).double()


def test_the_order_of_cells():
    box = [(-1, 0), (0, 0), (1, 0), (-1, 1), (0, 1), (1, 1)]
    cross = [(0, 0), (1, 0), (2, 0), (-2, 0), (-1, 0), (0, 1), (0, -1)]
    for size, region, cells in ((3, 2), 0, box), ((5, 3), 1, cross):
        x = ME.SparseTensor(torch.ones(len(cells), 1), torch.tensor([(0, *each) for each in cells]))
        centre, _ = x.coordinate_manager.insert_and_map(torch.tensor([[0, 0, 0]]))
        found = x.coordinate_manager.kernel_map(
            x.coordinate_map_key, centre, kernel_size=size, region_type=region
        )
        assert {cell: rows.tolist() for cell, rows in found.items()} == {
            cell: [[cell], [0]] for cell in range(len(cells))
        }


@each_kernel
def test_convolution_and_its_transpose(size, stride, dilation, region):
    x, offsets = cloud(len(size), stride=2), kernel_offsets(size, region) * dilation * 2
    down = make(ME.MinkowskiConvolution, size, stride, dilation, region)
    y = down(x)
    assert y.tensor_stride == [2 * each for each in stride]
    assert sites_of(y.C) == sorted(set(sites_of(snap(x, y.tensor_stride))))
    check_convolution(down, x, y, offsets)
    up = make(ME.MinkowskiConvolutionTranspose, size, stride, dilation, region)
    z = up(y)
    assert z.coordinate_map_key == x.coordinate_map_key
    check_convolution(up, y, z, -offsets)


@each_kernel
def test_new_maps_hold_every_site_reached(size, stride, dilation, region):
    x = cloud(len(size), 30, stride=6)
    offsets = kernel_offsets(size, region) * dilation * (6 // np.array(stride))
    layers = [
        make(ME.MinkowskiGenerativeConvolutionTranspose, size, stride, dilation, region),
        make(
            ME.MinkowskiConvolutionTranspose,
            size,
            stride,
            dilation,
            region,
            expand_coordinates=True,
        ),
    ]
    results = [layer(x) for layer in layers]
    assert len({each.coordinate_map_key for each in (x, *results)}) == 3
    for layer, y in zip(layers, results, strict=True):
        assert sites_of(y.C) == sorted(reached(x, offsets))
        check_convolution(layer, x, y, -offsets)


def test_a_transpose_makes_the_finer_map_once():
    x = cloud(2, stride=2)
    layer = ME.MinkowskiConvolutionTranspose(3, 2, 2, 2, dimension=2).double()
    assert sites_of(layer(x).C) == sorted(reached(x, kernel_offsets([2, 2])))
    assert layer(x).coordinate_map_key.get_key() == ([1, 1], "")


def test_a_convolution_equals_a_dense_one():
    dense = torch.randn(2, 3, 5, 6, 7) * (torch.rand(2, 1, 5, 6, 7) < 0.4)
    layer = ME.MinkowskiConvolution(3, 4, 3, expand_coordinates=True, dimension=3)
    weight = layer.kernel.reshape(3, 3, 3, 3, 4).permute(4, 3, 2, 1, 0)
    wanted = torch.nn.functional.conv3d(dense, weight, padding=2)
    found, least, _ = layer(ME.to_sparse(dense)).dense(wanted.shape, torch.tensor([-1, -1, -1]))
    close(found, wanted)
    assert least.tolist() == [[-1, -1, -1]]


def test_the_output_map_may_be_given():
    x = cloud()
    where = cloud(seed=1, coordinate_manager=x.coordinate_manager)
    layer = make(ME.MinkowskiConvolution, [3, 3, 3], 1, 1, 0)
    for given in where, where.coordinate_map_key, where.C:
        y = layer(x, given)
        assert torch.equal(y.C, where.C)
        check_convolution(layer, x, y, kernel_offsets([3, 3, 3]))


def test_parameters_are_those_of_checkpoints():
    for kind, channels in (ME.MinkowskiConvolution, 2), (ME.MinkowskiConvolutionTranspose, 5):
        torch.manual_seed(0)
        layer = kind(2, 5, 3, bias=True, dimension=2)
        torch.manual_seed(0)
        bound = (9 * channels) ** -0.5
        close(layer.kernel.data, torch.empty(9, 2, 5).uniform_(-bound, bound))
        close(layer.bias.data, torch.empty(1, 5).uniform_(-bound, bound))
    x, layer = cloud(), ME.MinkowskiConvolution(3, 2, 1, bias=True, dimension=3).double()
    close(layer(x).F, x.F @ layer.kernel + layer.bias)
    block = blocks.Bottleneck(4, 2, stride=2, dilation=3, dimension=2)
    assert {
        name: list(each.shape) for name, each in block.named_parameters() if "bias" not in name
    } == {
        "conv1.kernel": [4, 2],
        "norm1.bn.weight": [2],
        "conv2.kernel": [9, 2, 2],
        "norm2.bn.weight": [2],
        "conv3.kernel": [2, 8],
        "norm3.bn.weight": [8],
    }
    assert block.conv2.kernel_generator.kernel_stride == [2, 2]
    assert block.conv2.kernel_generator.kernel_dilation == [3, 3]
    assert list(ME.MinkowskiPReLU().state_dict()) == ["module.weight"]
    assert list(ME.MinkowskiLinear(1, 1).state_dict()) == ["linear.weight", "linear.bias"]


def test_a_block_adds_its_shortcut():
    x, block = cloud(), blocks.BasicBlock(3, 3, dimension=3).double()
    inner = block.norm2(block.conv2(block.relu(block.norm1(block.conv1(x)))))
    close(block(x).F, (inner.F + x.F).relu())


@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 3), (3, 2), (3, 1), (1, 2)])
def test_pooling(size, stride):
    x = cloud(2)
    offsets = kernel_offsets([size] * 2) + (size // 2 if size == stride == 3 else 0)
    lowest = torch.finfo(torch.float64).min
    for kind, reduce, empty in ("Max", "amax", lowest), ("Avg", "mean", 0), ("Sum", "sum", 0):
        y = getattr(ME, f"Minkowski{kind}Pooling")(size, stride, dimension=2)(x)
        outputs, _, inputs = torch.tensor(pairs_of(x.C, y.C, offsets)).T
        wanted = torch.full_like(y.F, empty).scatter_reduce(
            0, outputs[:, None].expand(-1, 3), x.F[inputs], reduce, include_self=False
        )
        close(y.F, wanted)
        weights = torch.randn_like(wanted)
        close(
            *(torch.autograd.grad(each, x.F, weights, retain_graph=True) for each in (y.F, wanted))
        )
    z = ME.MinkowskiPoolingTranspose(size, stride, dimension=2)(y)
    assert z.coordinate_map_key == x.coordinate_map_key
    close(z.F, torch.zeros_like(x.F).index_add(0, inputs, y.F[outputs]))


def test_global_pooling_broadcasts_and_the_instance_norm():
    x = cloud()
    items, rows = x.decomposed_features, x.C[:, 0]
    pooled = {}
    for kind, reduce in ("Sum", torch.sum), ("Max", torch.amax), ("Avg", torch.mean):
        y = pooled[kind] = getattr(ME, f"MinkowskiGlobal{kind}Pooling")()(x)
        assert y.C.tolist() == [[item, 0, 0, 0] for item in range(3)]
        assert y.tensor_stride == [0, 0, 0]
        close(y.F, torch.stack([reduce(each, 0) for each in items]))
    assert ME.cat(*pooled.values()).shape == (3, 9)
    close(ME.MinkowskiGlobalPooling()(y).F, y.F)
    close(ME.MinkowskiBroadcast()(x, y).F, y.F[rows])
    close(ME.MinkowskiBroadcastAddition()(x, y).F, x.F + y.F[rows])
    close(ME.MinkowskiBroadcastMultiplication()(x, y).F, x.F * y.F[rows])
    close(ME.MinkowskiBroadcastConcatenation()(x, y).F, torch.cat([x.F, y.F[rows]], 1))
    variance = torch.stack([each.var(0, correction=0) for each in items])
    normalised = ME.MinkowskiInstanceNorm(3).double().eval()(x)
    close(normalised.F, (x.F - y.F[rows]) / (variance[rows] + 1e-8).sqrt())
    fewer = ME.MinkowskiGlobalAvgPooling()(ME.MinkowskiPruning()(x, rows != 1))
    close(fewer.F, y.F[[0, 2]])
    with pytest.raises(AssertionError, match="input_glob has 2 rows"):
        ME.MinkowskiBroadcast()(x, fewer)


def test_pruning_and_union():
    x = cloud()
    keep = x.F[:, 0] > 0
    a, b = (ME.MinkowskiPruning()(x, each) for each in (keep, ~keep))
    assert a.coordinate_map_key.get_key() == ([1, 1, 1], "pruned")
    assert torch.equal(a.C, x.C[keep]) and torch.equal(b.F, x.F[~keep])
    total = ME.MinkowskiUnion()(x, a, b)
    assert torch.equal(total.C, x.C)
    close(total.F, 2 * x.F)


def network():
    return torch.nn.Sequential(
        ME.MinkowskiConvolution(3, 4, 3, dimension=3),
        ME.MinkowskiStackSum(
            torch.nn.Identity(),
            torch.nn.Sequential(
                ME.MinkowskiMaxPooling(2, 2, dimension=3),
                blocks.BasicBlock(4, 4, dimension=3),
                ME.MinkowskiConvolutionTranspose(4, 4, 2, 2, bias=True, dimension=3),
            ),
        ),
        ME.MinkowskiInstanceNorm(4),
        ME.MinkowskiGenerativeConvolutionTranspose(4, 2, 2, dimension=3),
        ME.MinkowskiGlobalMaxPooling(),
    ).double()


def test_pairs_are_found_once(monkeypatch):
    ops, calls = stand_in("_torch").ops, []
    search = ops.site_pairs
    monkeypatch.setattr(ops, "site_pairs", lambda *args: calls.append(args) or search(*args))
    down, up = (
        kind(3, 3, 2, 2, dimension=3)
        for kind in (ME.MinkowskiConvolution, ME.MinkowskiConvolutionTranspose)
    )
    same = [blocks.BasicBlock(3, 3, dimension=3) for _ in range(2)]
    torch.nn.Sequential(same[0], down, up, same[1]).double()(cloud())
    assert len(calls) == 2


def test_an_empty_cloud_gives_no_rows_backward_too():
    x, model = cloud(count=0), network()
    y = model(x)
    assert y.shape == (0, 2) and y.decomposed_features == []
    y.F.sum().backward()
    assert x.F.grad.shape == (0, 3) and not model[0].kernel.grad.any()


def test_pairs_from_inference_mode_serve_training():
    x, layer = cloud(), ME.MinkowskiConvolution(3, 4, 3, 2, dimension=3).double()
    with torch.inference_mode():
        layer(x)
    layer(x).F.sum().backward()
    assert layer.kernel.grad.any()


def test_models_and_tensors_pickle_and_copy():
    x, model = cloud(), network().eval()
    for clone in copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each)):
        assert torch.equal(clone(model)(clone(x)).F, model(x).F)
    synced = ME.MinkowskiSyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(model))
    assert isinstance(synced[1][1][1].norm1.bn, torch.nn.SyncBatchNorm)
    close(synced(x).F, model(x).F)


def test_bad_input_is_refused_in_the_callers_terms():
    x, layer = cloud(), ME.MinkowskiConvolution(3, 4, 3, dimension=3)
    with pytest.raises(
        RuntimeError, match=r"kernel of torch\.float32, but its input is torch\.float64"
    ):
        layer(x)
    with pytest.raises(RuntimeError, match="takes 3 channels, but its input has 2"):
        layer(cloud(channels=2))
    with pytest.raises(AssertionError, match="has dimension 3, but its input has 2"):
        layer(cloud(2))
    with pytest.raises(AssertionError, match="takes a SparseTensor, got Tensor"):
        layer(x.F)
    with pytest.raises(AssertionError, match="different coordinate managers"):
        layer.double()(x, cloud())
    with pytest.raises(RuntimeError, match=r"stride \[2, 2, 2\] does not divide .* \[1, 1, 1\]"):
        ME.MinkowskiPoolingTranspose(2, 2, dimension=3)(x)
    with pytest.raises(AssertionError, match="kernel_size must be an int or 3 of them"):
        ME.MinkowskiConvolution(3, 4, [3, 3], dimension=3)
    with pytest.raises(NotImplementedError, match="CUSTOM"):
        ME.KernelGenerator(3, region_type=2, dimension=3)


def test_programs_import_it_by_its_own_names():
    code = """
        import pickle, torch
        import MinkowskiEngine as ME
        import MinkowskiEngine.MinkowskiFunctional as MEF, MinkowskiEngine.MinkowskiOps as me
        from MinkowskiEngine.MinkowskiPooling import MinkowskiAvgPooling
        from MinkowskiEngine.modules.resnet_block import BasicBlock
        data = [([[0.5, 1.5]], [[-1.0]], 7), ([[2.5, 0.5]], [[2.0]], 8)]
        def collate(batch):
            coordinates, features, _ = ME.utils.batch_sparse_collate(batch)
            return MEF.relu(me.SparseTensor(features, coordinates))
        [x] = torch.utils.data.DataLoader(data, 2, num_workers=1, collate_fn=collate)
        saved = pickle.dumps(BasicBlock(1, 1, dimension=1))
        print(x.C.tolist(), x.F.tolist(), b"open3dlike" in saved)
    """
    assert run_installed(code).stdout == "[[0, 0, 1], [1, 2, 0]] [[0.0], [2.0]] False\n"
