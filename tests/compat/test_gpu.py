"""With a GPU's tensors, each stand-in gives what it gives on the CPU, and gives it on the GPU."""

import importlib
import warnings

import pytest
from support.stand_ins import needs, run_installed, stand_in

import open3dlike

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
cluster, scatter, pyg = map(stand_in, ["torch_cluster", "torch_scatter", "pyg_lib.ops"])
pointnet, ext = stand_in("pointnet2_ops"), stand_in("pointnet2_ops._ext")
pointops, spconv, ml3d = map(stand_in, ["pointops", "spconv.pytorch", "open3d.ml.torch"])
ops3d, loss3d, flash = map(stand_in, ["pytorch3d.ops", "pytorch3d.loss", "flash_attn"])
iou3d, roiaware = stand_in("openpcdet.iou3d_nms"), stand_in("openpcdet.roiaware_pool3d")
batched, stacked = stand_in("openpcdet.pointnet2_batch"), stand_in("openpcdet.pointnet2_stack")
knn_cuda, frnn, chamfer, chamfer_3d, pointops_cuda, batch_svd = (
    stand_in(f"vendored.{name}")
    for name in ("knn_cuda", "frnn", "chamfer", "chamfer_3D", "pointops_cuda", "torch_batch_svd")
)


class Data:
    """The same two clouds of 20 points on any device, flat and as a dense batch."""

    def __init__(self, device):
        torch.manual_seed(0)
        self.device = device
        self.leaves = [torch.rand(40, width).to(device).requires_grad_() for width in (3, 4)]
        self.xyz, self.x = self.leaves
        self.dense, self.channels = self.xyz.view(2, 20, 3), self.x.view(2, 20, 4).mT
        self.others = self.dense[:, :7] * 0.9
        self.batch, self.ptr = self.of([0] * 20 + [1] * 20), self.of([0, 20, 40])
        self.offset, self.counts = self.ptr[1:].int(), self.ptr.diff().int()
        self.groups = torch.randint(5, (40,)).to(device)
        self.idx = torch.randint(20, (40, 3)).int().to(device)
        self.dense_idx, self.weights = self.idx.view(2, 20, 3), self.dense.detach()
        self.boxes = torch.cat([self.xyz, self.x], 1)[:6].detach()
        self.sites = torch.randperm(128)[:40, None] // torch.tensor([64, 16, 4, 1]) % 4

    def of(self, values):
        return torch.tensor(values, device=self.device)

    def floats(self, *shape):
        return torch.zeros(shape, device=self.device)

    def ints(self, *shape):
        return self.floats(*shape).int()

    def layer(self, module):
        self.leaves += [each for each in module.to(self.device).parameters() if each.requires_grad]
        return module

    def sparse(self):
        return spconv.SparseConvTensor(self.x, self.sites.int().to(self.device), [4, 4, 4], 2)


def filled(function, arguments, *results):
    function(*arguments, *results)
    return results


def sparse_network(d):
    network = spconv.SparseSequential(
        spconv.SubMConv3d(4, 5, 3, indice_key="same"),
        spconv.SparseConv3d(5, 5, 2, 2, indice_key="down"),
        spconv.SubMConv3d(5, 6, 1),
        spconv.SparseInverseConv3d(6, 4, 2, "down"),
        spconv.SubMConv3d(4, 4, 3, indice_key="same"),
        spconv.SparseMaxPool3d(2),
        spconv.SparseConvTranspose3d(4, 4, 2, 2),
        spconv.SparseAvgPool3d(3, 1, 1),
    )
    out = spconv.functional.sparse_add(d.layer(network)(d.sparse()), d.sparse())
    return out.indices, out.dense(), spconv.SparseGlobalMaxPool()(out)


def minkowski_network(d):
    me = stand_in("MinkowskiEngine")
    network = torch.nn.Sequential(
        me.MinkowskiConvolution(4, 5, 3, bias=True, dimension=3),
        me.MinkowskiInstanceNorm(5),
        me.MinkowskiMaxPooling(2, 2, dimension=3),
        me.MinkowskiConvolutionTranspose(5, 4, 2, 2, dimension=3),
    )
    field = me.TensorField(d.x, d.sites.to(d.device) + torch.nn.functional.pad(d.xyz, (1, 0)))
    x = field.sparse()
    y = d.layer(network)(x)
    kept = me.MinkowskiPruning()(y, y.C[:, 1] > 0)
    spread = me.MinkowskiBroadcastAddition()(y, me.MinkowskiGlobalMaxPooling()(y))
    return (
        (kept + x).dense()[0],
        me.MinkowskiUnion()(kept, field.splat()).decomposed_coordinates_and_features,
        (spread.cat_slice(field).F, y.interpolate(field).F, y.slice(x).C, y.features_at(1)),
        me.utils.sparse_quantize(d.xyz, d.x, d.groups, return_index=True, quantization_size=0.5),
    )


def voxels(d):
    utils = stand_in("spconv.pytorch.utils")
    generator = utils.PointToVoxel([0.5] * 3, [0, 0, 0, 1, 1, 1], 3, 8, 4, device=d.device)
    *results, ids = generator.generate_voxel_with_id(d.xyz)
    return results, utils.gather_features_by_pc_voxel_id(d.x, ids)


def kept_boxes(d):
    keep = torch.zeros(6, dtype=torch.int64)  # OpenPCDet keeps this one on the CPU.
    return keep[: iou3d.nms_gpu(d.boxes, keep, 0.1)].to(d.device)


def pooled_boxes(d):
    pooled = d.ints(6, 2, 2, 2, 4), d.ints(6, 2, 2, 2, 9), d.floats(6, 2, 2, 2, 4)
    grad = d.floats(40, 4)
    roiaware.forward(d.boxes, d.xyz, d.x, *pooled, 0)
    roiaware.backward(pooled[1], pooled[0], pooled[2], grad, 0)
    return pooled, grad


def chamfer_both_ways(d):
    results = d.floats(2, 20), d.floats(2, 7), d.ints(2, 20), d.ints(2, 7)
    chamfer_3d.forward(d.dense, d.others, *results)
    return results, chamfer.backward(d.dense, d.others, *results[2:], *results[:2])


def aggregation_backward(d):
    position, weight = d.x[d.idx], d.x[d.idx][..., :2]
    given = 40, 3, 4, 2, d.x, position, weight, d.idx, d.x
    zeros = map(torch.zeros_like, (d.x, position, weight))
    return filled(pointops_cuda.aggregation_backward_cuda, given, *zeros)


COPIED = [
    lambda d: cluster.knn_graph(d.xyz, 3, d.batch),
    lambda d: cluster.radius(d.xyz, d.xyz, 0.4, d.batch, d.batch),
    lambda d: cluster.fps(d.xyz, d.batch, 0.3, False),
    lambda d: cluster.fps(d.xyz, ratio=d.of([0.2, 0.5]), random_start=False, ptr=[0, 20, 40]),
    lambda d: cluster.nearest(d.xyz, d.xyz[:5]),
    lambda d: cluster.grid_cluster(d.xyz, d.of([0.3] * 3)),
    lambda d: torch.ops.pyg.fps(d.xyz, d.ptr, 0.5, False),
    lambda d: pyg.knn(d.xyz, d.xyz, 2, d.ptr, d.ptr),
    lambda d: d.layer(pointnet.pointnet2_modules.PointnetSAModule([4, 5], 6, 0.5, 4, bn=False))(
        d.dense, d.channels
    ),
    lambda d: d.layer(pointnet.pointnet2_modules.PointnetFPModule([4, 5], bn=False))(
        d.others, d.dense, None, d.channels
    ),
    lambda d: ext.three_nn(d.others, d.dense),
    lambda d: pointops.knn_query(3, d.xyz, d.offset, d.xyz),
    lambda d: pointops.random_ball_query(3, 0.5, 0, d.xyz, d.offset),
    lambda d: pointops.ball_query_and_group(d.x, d.xyz, d.offset, max_radio=0.5, nsample=3),
    lambda d: pointops.farthest_point_sampling(d.xyz, d.offset, d.offset // 4),
    lambda d: pointops.interpolation(d.xyz, d.xyz * 0.9, d.x, d.offset, d.offset),
    lambda d: ops3d.knn_points(d.others, d.dense, None, d.of([20, 2]), K=3, return_nn=True),
    lambda d: ops3d.ball_query(d.others, d.dense, K=3, radius=0.4),
    lambda d: ops3d.sample_farthest_points(d.dense, K=d.of([3, 5])),
    lambda d: loss3d.chamfer_distance(d.dense, d.others, x_normals=d.dense, y_normals=d.others),
    sparse_network,
    minkowski_network,
    voxels,
    lambda d: filled(iou3d.boxes_iou_bev_gpu, [d.boxes, d.boxes], d.floats(6, 6)),
    kept_boxes,
    pooled_boxes,
    lambda d: filled(roiaware.points_in_boxes_gpu, [d.boxes[None], d.xyz[None]], d.ints(1, 40)),
    lambda d: filled(
        stand_in("openpcdet.roipoint_pool3d").forward,
        [d.xyz[None], d.boxes[None], d.x[None]],
        d.floats(1, 6, 5, 7),
        d.ints(1, 6),
    ),
    lambda d: filled(
        batched.ball_query_wrapper, [2, 20, 7, 0.4, 3, d.others, d.dense], d.ints(2, 7, 3)
    ),
    lambda d: filled(
        stacked.three_nn_wrapper, [d.xyz, d.counts] * 2, d.floats(40, 3), d.ints(40, 3)
    ),
    lambda d: knn_cuda.KNN(3)(d.dense.mT, d.others.mT),
    lambda d: frnn.frnn_grid_points(d.others, d.dense, K=3, r=d.of([0.3, 1]), return_nn=True),
    chamfer_both_ways,
    lambda d: filled(
        pointops_cuda.furthestsampling_cuda,
        [2, d.offset[0], d.xyz, d.offset, d.offset // 4, d.floats(40)],
        d.ints(10),
    ),
    lambda d: filled(
        pointops_cuda.knnquery_cuda,
        [40, 3, d.xyz, d.xyz, d.offset, d.offset],
        d.ints(40, 3),
        d.floats(40, 3),
    ),
    lambda d: ml3d.ops.voxel_pooling(d.xyz, d.x, 0.3),
    lambda d: d.layer(ml3d.layers.KNNSearch(return_distances=True))(d.xyz, d.xyz, 3),
    lambda d: d.layer(ml3d.layers.ContinuousConv(4, 2, [3, 3, 3]))(d.x, d.xyz, d.xyz, 0.8),
]
STAYING = [
    lambda d: [scatter.scatter(d.x, d.groups, 0, reduce=each) for each in ("sum", "mean", "mul")],
    lambda d: (
        scatter.scatter_max(d.x, d.groups, 0, dim_size=7),
        scatter.scatter_min(d.x.T, d.groups),
    ),
    lambda d: scatter.scatter_max(d.x, d.groups, 0, out=d.floats(6, 4) + 0.9),
    lambda d: [scatter.segment_csr(d.x, d.ptr, reduce=each) for each in ("sum", "mean", "max")],
    lambda d: (scatter.segment_min_csr(d.x, d.of([2, 2, 30])), scatter.gather_csr(d.x[:2], d.ptr)),
    lambda d: (scatter.segment_max_coo(d.x, d.batch), scatter.gather_coo(d.x[:2], d.batch)),
    lambda d: (scatter.scatter_softmax(d.x, d.groups, 0), scatter.scatter_std(d.x, d.groups, 0)),
    lambda d: scatter.scatter_logsumexp(d.x, d.groups, 0),
    lambda d: pointnet.pointnet2_utils.grouping_operation(d.channels, d.dense_idx),
    lambda d: pointnet.pointnet2_utils.three_interpolate(d.channels, d.dense_idx, d.weights),
    lambda d: ext.three_interpolate_grad(d.channels, d.dense_idx, d.weights, 20),
    lambda d: ext.gather_points_grad(d.channels, d.dense_idx[..., 0], 20),
    lambda d: pointops.grouping(d.idx, d.x, d.xyz, with_xyz=True),
    lambda d: (pointops.offset2batch(d.offset), pointops.batch2offset(d.batch)),
    lambda d: ops3d.knn_gather(d.dense, d.dense_idx),
    lambda d: filled(
        stacked.group_points_wrapper,
        [2, 40, 4, 3, d.x, d.counts, d.idx, d.counts],
        d.floats(40, 4, 3),
    ),
    lambda d: filled(
        stacked.group_points_grad_wrapper,
        [2, 40, 4, 40, 3, d.x[d.idx].mT, d.idx, d.counts, d.counts],
        d.floats(40, 4),
    ),
    lambda d: filled(stacked.three_interpolate_wrapper, [d.x, d.idx, d.xyz], d.floats(40, 4)),
    aggregation_backward,
    lambda d: batch_svd.svd(d.dense)[1],
    lambda d: flash.flash_attn_varlen_qkvpacked_func(d.x[d.idx][:, :, None], d.ptr.int(), 20),
]


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [each for item in value for each in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def results_and_gradients(case, device):
    data = Data(device)
    results = tensors_in(case(data))
    if losses := [each.square().sum() for each in results if each.requires_grad]:
        results += tensors_in(torch.autograd.grad(sum(losses), data.leaves, allow_unused=True))
    return results


@pytest.mark.parametrize("case", COPIED + STAYING, ids=lambda case: case.__code__.co_firstlineno)
def test_results_and_gradients(case, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)  # It rounds to fewer bits.
    wanted = results_and_gradients(case, "cpu")
    stand_in("_torch")._warn_once.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = results_and_gradients(case, "cuda")
    copies = sum("computes on the CPU" in str(each.message) for each in caught)
    assert copies == int(case in COPIED)
    assert got and all(each.is_cuda for each in got)
    torch.testing.assert_close(got, wanted, check_device=False, atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:open3dlike computes on the CPU")
def test_a_sparse_network_under_autocast():
    data = Data("cuda")
    with torch.autocast("cuda", torch.float16):
        out = data.layer(spconv.SubMConv3d(4, 5, 3))(data.sparse()).features
    out.sum().backward()
    assert out.dtype == torch.float16 and data.x.grad.is_cuda and data.x.grad.any()


def test_the_ops_themselves_refuse_a_gpus_tensors_and_ignore_its_default_device():
    ops, points = importlib.import_module("open3dlike.torch").ops, torch.rand(9, 3)
    for call in [
        lambda x: ops.neighbor_graph(x, 2),
        lambda x: open3dlike.ops.neighbor_graph(x, 2),
        lambda x: open3dlike.Index(x),
    ]:
        with pytest.raises(open3dlike.OpError, match="CPU"):
            call(points.cuda())
    values = points.cuda().requires_grad_()
    with torch.device("cuda"):
        ops.segment_reduce(values.cpu(), [0, 3, 9], "mean").values.sum().backward()
    assert values.grad.is_cuda and values.grad[0, 0].item() == pytest.approx(1 / 3)


@needs("torch_geometric")
def test_install_keeps_the_gpu_and_pytorch_geometrics_reductions_on_it():
    code = """
        import torch, torch_geometric, warnings
        from torch_geometric import nn, utils
        warnings.filterwarnings("error", "open3dlike")
        x = torch.rand(6, 3).cuda().requires_grad_()
        ptr, batch = torch.tensor([0, 2, 6]).cuda(), torch.tensor([0, 0, 1, 1, 1, 1]).cuda()
        assert x.is_cuda and torch_geometric.typing.WITH_TORCH_SCATTER
        wanted = torch.stack([x[:2].amax(0), x[2:].amax(0)])
        for got in nn.global_max_pool(x, batch), utils.segment(x, ptr, "max"):
            assert got.equal(wanted) and torch.autograd.grad(got.sum(), x)[0].sum() == 6
        assert utils.softmax(x, ptr=ptr).is_cuda
        warnings.filterwarnings("ignore", "open3dlike")
        assert nn.knn_graph(x, 1, batch).is_cuda and nn.fps(x, batch).is_cuda
    """
    run_installed(code, cuda_on_cpu=True)
