"""spconv's convolutions and pooling, and their gradients, against PyTorch's dense ones."""

import itertools
from functools import partial

import numpy as np
import pytest
from support.sparse_tensors import at_sites, random_tensor, sites_of, spconv, torch

F = torch.nn.functional
every_ndim = pytest.mark.parametrize("ndim", [1, 2, 3, 4])


def dense_conv(x, weight, stride, padding, dilation):
    """PyTorch's convolution. In 4-D it is a sum of 3-D ones over the first axis of the kernel."""
    if x.ndim < 6:
        return getattr(F, f"conv{x.ndim - 2}d")(x, weight, None, stride, padding, dilation)
    x = F.pad(x, [0] * 6 + [padding[0]] * 2)
    size, rest = weight.shape[2], (stride[1:], padding[1:], dilation[1:])
    planes = [
        sum(dense_conv(x[:, :, at + c * dilation[0]], weight[:, :, c], *rest) for c in range(size))
        for at in range(0, x.shape[2] - dilation[0] * (size - 1), stride[0])
    ]
    return torch.stack(planes, dim=2)


def dense_adjoint(x, weight, shape, *kernel):
    """The transposed convolution onto `shape`, as the adjoint of the one from there."""
    probe = x.new_zeros(len(x), len(weight), *shape, requires_grad=True)
    image = dense_conv(probe, weight.transpose(0, 1), *kernel)
    return torch.autograd.grad(image, probe, x, create_graph=True)[0]


def dense_weight(layer):
    return layer.weight.movedim(-1, 1)


def occupied(x):
    return x.replace_feature(x.features.new_ones(len(x.indices), 1)).dense()


def assert_same_function(got, wanted, *leaves):
    torch.testing.assert_close(got, wanted)
    gradient = torch.randn_like(got)
    both = [torch.autograd.grad(y, leaves, gradient, retain_graph=True) for y in (got, wanted)]
    for ours, exact in zip(*both, strict=True):
        assert (ours - exact).abs().max() <= 50 * torch.finfo(got.dtype).eps * exact.abs().max()


def assert_layer(layer, x, out, dense):
    wanted = at_sites(dense, out.indices) + layer.bias
    assert out.spatial_shape == list(dense.shape[2:])
    assert_same_function(out.features, wanted, x.features, layer.weight, layer.bias)


def kernels(ndim, count=4):
    """Size, stride, padding and dilation."""
    rng = np.random.default_rng(ndim)
    yield [3] * ndim, [2] * ndim, [1] * ndim, [1] * ndim
    yield [2] * ndim, [2] * ndim, [0] * ndim, [1] * ndim
    yield [1] * ndim, [2] * ndim, [0] * ndim, [1] * ndim
    for _ in range(count):
        yield rng.integers([2, 1, 0, 1], [4, 4, 2, 3], (ndim, 4)).T.tolist()


@every_ndim
def test_submanifold(ndim):
    x = random_tensor(ndim)
    for size, dilation in (3, 1), ([5, 1, 3, 3][:ndim], [1, 2, 2, 3][-ndim:]):
        layer = getattr(spconv, f"SubMConv{ndim}d")(3, 5, size, 2, 7, dilation).double()
        out = layer(x)
        assert out.indices is x.indices
        padding = [k // 2 * d for k, d in zip(layer.kernel_size, layer.dilation, strict=True)]
        dense = dense_conv(x.dense(), dense_weight(layer), [1] * ndim, padding, layer.dilation)
        assert_layer(layer, x, out, dense)


@every_ndim
def test_strided_and_inverse(ndim):
    x = random_tensor(ndim)
    for size, *kernel in kernels(ndim):
        layer = getattr(spconv, f"SparseConv{ndim}d")(3, 5, size, *kernel, indice_key="a").double()
        out = layer(x)
        reached = dense_conv(occupied(x), torch.ones(1, 1, *size).double(), *kernel)
        assert torch.equal(out.indices, sites_of(reached))
        assert_layer(layer, x, out, dense_conv(x.dense(), dense_weight(layer), *kernel))
        if max(size) == 1:
            continue
        inverse = getattr(spconv, f"SparseInverseConv{ndim}d")(5, 2, size, "a").double()
        coarse = out.replace_feature(out.features.detach().requires_grad_())
        back = inverse(coarse)
        assert back.indices is x.indices and back.find_indice_pair("a") is out.find_indice_pair("a")
        dense = dense_adjoint(coarse.dense(), dense_weight(inverse), x.spatial_shape, *kernel)
        assert_layer(inverse, coarse, back, dense)


@every_ndim
def test_transposed(ndim):
    x = random_tensor(ndim, shape=[4, 3, 4, 3])
    for size, *kernel in kernels(ndim, 2):
        layer = getattr(spconv, f"SparseConvTranspose{ndim}d")(3, 5, size, *kernel).double()
        out = layer(x)
        n, k, s, p, d = np.array([x.spatial_shape, size, *kernel])
        whole, kept = (n - 1) * s - 2 * p + d * (k - 1) + 1, map(slice, (n - 1) * s - 2 * p + k)
        crop = (..., *kept)
        reached = dense_adjoint(occupied(x), torch.ones(1, 1, *size).double(), whole, *kernel)
        assert torch.equal(out.indices, sites_of(reached[crop]))
        assert_layer(
            layer, x, out, dense_adjoint(x.dense(), dense_weight(layer), whole, *kernel)[crop]
        )


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_any_channel_count(dtype):
    for channels in [*itertools.product([1, 7, 16, 35], [1, 2, 17, 64]), (300, 150), (130, 260)]:
        x = random_tensor(2, channels=channels[0], dtype=dtype)
        layer = spconv.SubMConv2d(*channels, 3).to(dtype)
        assert_layer(layer, x, layer(x), F.conv2d(x.dense(), dense_weight(layer), padding=1))


@pytest.mark.parametrize(
    "layer",
    [
        spconv.SubMConv2d(3, 5, 1, stride=2, padding=1, indice_key="a"),
        spconv.SparseConv2d(3, 5, 1, indice_key="a"),
        spconv.SparseConvTranspose2d(3, 5, 1),
        spconv.SparseInverseConv2d(3, 5, 1, "a"),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_one_cell_reads_the_weight_in_another_shape(layer):
    x = random_tensor(2)
    out = layer.double()(x)
    wanted = x.features @ layer.weight.view(3, 5) + layer.bias
    assert_same_function(out.features, wanted, x.features, layer.weight, layer.bias)
    assert out.indices is x.indices and not out.indice_dict


@every_ndim
def test_pooling(ndim):
    """With whole numbers, so that there are ties, also with the 0 that a maximum starts from."""
    x = random_tensor(ndim)
    x = x.replace_feature(x.features.detach().round().requires_grad_())
    for size, *kernel in kernels(ndim, 1):
        out = getattr(spconv, f"SparseMaxPool{ndim}d")(size, *kernel)(x)
        picks = torch.eye(np.prod(size)).double().view(-1, 1, *size)
        channels = *x.dense().split(1, dim=1), occupied(x)
        windows = [at_sites(dense_conv(each, picks, *kernel), out.indices) for each in channels]
        inputs, present = torch.stack(windows, dim=1).split([3, 1], dim=1)
        highest = inputs.detach().amax(dim=2).clamp(min=0)
        winners = ((inputs - inputs.detach()) * (inputs == highest[..., None])).sum(dim=2)
        assert_same_function(out.features, highest + winners, x.features)
        if ndim < 4:
            mean = getattr(spconv, f"SparseAvgPool{ndim}d")(size, *kernel)(x)
            assert torch.equal(mean.indices, out.indices)
            assert_same_function(mean.features, inputs.sum(dim=2) / present.sum(dim=2), x.features)


def test_global_pooling():
    x = random_tensor(2)
    x = x.replace_feature(x.features - 9)
    x.batch_size = 3
    for layer, reduce in (
        (spconv.SparseGlobalMaxPool(), torch.amax),
        (spconv.SparseGlobalAvgPool(), torch.mean),
    ):
        items = [reduce(x.features[x.indices[:, 0] == item], 0) for item in (0, 1)]
        assert_same_function(layer(x), torch.stack([*items, torch.zeros(3)]), x.features)


def small_unet():
    torch.manual_seed(0)
    return spconv.SparseSequential(
        spconv.SubMConv3d(3, 16, 3, indice_key="fine"),
        spconv.SparseConv3d(16, 72, 3, 2, 1, indice_key="down"),
        torch.nn.Softsign(),
        spconv.SubMConv3d(72, 72, 3),
        spconv.SubMConv3d(72, 40, 1),
        spconv.SparseInverseConv3d(40, 16, 3, "down"),
        spconv.SubMConv3d(16, 4, 3, indice_key="fine"),
    )


def run_both_ways(model, x):
    out = model(x).features
    return out, *torch.autograd.grad(out.square().sum(), [x.features, *model.parameters()])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_half_precision(dtype, autocast):
    stored = torch.float32 if autocast else dtype
    wanted = run_both_ways(small_unet(), random_tensor(3, dtype=torch.float32))
    with torch.autocast("cpu", dtype, enabled=autocast):
        got = run_both_ways(small_unet().to(stored), random_tensor(3, dtype=stored))
    assert [each.dtype for each in got] == [dtype, *[stored] * (len(got) - 1)]
    for ours, exact in zip(got, wanted, strict=True):
        assert (ours - exact).abs().max() < 0.05 * exact.abs().max()


def test_the_same_bits_for_any_thread_count(threads, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    x, model = random_tensor(3, shape=[20, 30, 30], dtype=torch.float32), small_unet()
    threads(1)
    torch.set_num_threads(1)
    wanted = run_both_ways(model, x)
    threads(3)
    torch.set_num_threads(3)
    torch.testing.assert_close(run_both_ways(model, x), wanted, rtol=0, atol=0)


def test_second_derivatives():
    x, layer = random_tensor(1, channels=2), spconv.SparseConv1d(2, 2, 2, 2).double()

    def convolve(features, weight):
        return torch.func.functional_call(
            layer, {"weight": weight}, x.replace_feature(features)
        ).features

    assert torch.autograd.gradgradcheck(convolve, (x.features, layer.weight))


def test_an_edit_of_the_weight_counts_at_once():
    x, layer = random_tensor(3), spconv.SubMConv3d(3, 4, 3, bias=False).double().eval()
    with torch.no_grad():
        before = layer(x).features
        layer.weight.data *= 2
        assert torch.equal(layer(x).features, 2 * before)


def test_no_points_give_no_rows():
    x = spconv.SparseConvTensor(
        torch.zeros(0, 3, requires_grad=True), torch.zeros(0, 4).int(), [8, 8, 8], 1
    )
    model = small_unet()
    for layer in (
        spconv.SparseMaxPool3d(2),
        spconv.SparseAvgPool3d(2),
        spconv.SparseConvTranspose3d(4, 4, 2, 2),
    ):
        model.add(layer)
    out, *gradients = run_both_ways(model, x)
    assert out.shape == (0, 4) and not any(each.any() for each in gradients)
    assert model(x).dense().equal(torch.zeros(1, 4, 4, 4, 4))


def test_a_huge_grid_takes_no_memory():
    indices = torch.tensor([[0, 5, 5, 5], [2**20, 5, 5, 5], [0, 2**31 - 2, 5, 5]]).int()
    x = spconv.SparseConvTensor(torch.ones(3, 3), indices.T.contiguous().T, [2**31 - 1] * 3, 2**21)
    out = small_unet()(x).features
    torch.testing.assert_close(out[0], out[1])
    assert out.shape == (3, 4)
