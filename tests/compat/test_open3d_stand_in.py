"""The part of Open3D that Open3D-ML imports."""

import numpy as np
import pytest
from support.stand_ins import needs, run_installed, stand_in

from open3dlike import OpError, ops
from open3dlike.compat import open3d

POINTS = np.random.default_rng(0).random((60, 3), np.float32)


@pytest.mark.parametrize(("dims", "count", "k"), [(3, 60, 5), (7, 60, 1), (2, 3, 8), (3, 0, 2)])
def test_nearest_neighbours(dims, count, k):
    points, queries = (np.random.default_rng(n).random((n, dims)) for n in (count, 9))
    search = open3d.core.nns.NearestNeighborSearch(open3d.core.Tensor.from_numpy(points))
    with pytest.raises(OpError, match="knn_index"):
        search.knn_search(open3d.core.Tensor(queries), k)
    assert search.knn_index()
    indices, distances = search.knn_search(open3d.core.Tensor(queries), k)
    squares = ((queries[:, None] - points) ** 2).sum(2)
    assert indices.numpy().tolist() == squares.argsort(1)[:, :k].tolist()
    np.testing.assert_allclose(distances.numpy(), np.sort(squares)[:, :k])


@pytest.mark.parametrize("metric", ["L1", "L2", "Linf"])
def test_rows_of_the_radius_layer_come_nearest_first(metric):
    layers, torch = stand_in("open3d.ml.torch.layers"), pytest.importorskip("torch")
    points, options = torch.from_numpy(POINTS), {"metric": metric, "return_distances": True}
    index, splits, distances = ops.fixed_radius_search(POINTS, POINTS, 0.5, **options)
    order = np.lexsort((index, distances, np.repeat(np.arange(60), np.diff(splits))))
    got = layers.FixedRadiusSearch(**options)(points, points, 0.5)
    for part, wanted in zip(got, [index[order], splits, distances[order]], strict=True):
        np.testing.assert_array_equal(part.numpy(), wanted, strict=True)


@needs("torch")
def test_what_open3d_ml_imports():
    run_installed(
        """
        import pickle, sys
        import pytest
        import open3d
        import open3d.core as o3c
        from open3d.ml.contrib import iou_3d_cpu, iou_bev_cpu, subsample, subsample_batch

        assert "torch" not in sys.modules
        assert open3d._build_config["BUILD_PYTORCH_OPS"] and not open3d._build_config["BUILD_GUI"]
        assert o3c.cuda.device_count() == 0 and not open3d.core.sycl.is_available()
        for module in open3d, o3c, o3c.nns, open3d.ml:
            with pytest.raises(AttributeError, match="'open3d.*'geometry'.* open3d.ml.torch"):
                module.geometry

        import torch
        import open3d.ml.torch as ml3d
        from open3d.ml.torch.layers import SparseConv
        from open3d.ml.torch.ops import nms
        from open3d.visualization.tensorboard_plugin import summary

        boxes = torch.tensor([[0.0, 0, 1, 1, 0], [0, 0, 1, 1, 0]])
        assert nms(boxes, torch.tensor([[0.1], [0.9]]), 0.5).tolist() == [1]
        assert pickle.loads(pickle.dumps(nms)) is nms
        layer, points = SparseConv(1, 2, [3, 3, 3]), torch.eye(3)
        rows = [ml3d.classes.RaggedTensor.from_row_splits(points, [0, 3])] * 2
        assert len(ml3d.layers.FixedRadiusSearch()(*rows, 2.0).neighbors_index) == 9
        stored = pickle.dumps(layer)
        assert b"open3d.ml.torch.layers" in stored
        given = torch.ones(3, 1), points, points, 1.0
        assert pickle.loads(stored)(*given).equal(layer(*given))
        """,
        "open3d",
    )


def test_layers_ignore_unknown_keywords_and_keep_open3ds_constants():
    layers, torch = stand_in("open3d.ml.torch.layers"), pytest.importorskip("torch")
    points, features, importance, extent = (
        torch.tensor(each, requires_grad=True) for each in (POINTS, POINTS, POINTS[:, 0], 0.9)
    )
    window = torch.nn.PReLU()
    layer = layers.ContinuousConv(3, 2, [3, 3, 3], window_function=window, name="first")
    loss = layer(features, points, points, extent, inp_importance=importance).sum()
    loss += sum(each.sum() for each in layers.VoxelPooling("average")(points, features, 0.5))
    loss += layers.KNNSearch(return_distances=True)(points, points, 3).neighbors_distance.sum()
    loss += stand_in("open3d.ml.torch.ops").voxel_pooling(points, features, 0.5)[0].sum()
    loss.backward()
    assert features.grad.any() and layer.kernel.grad.any()
    assert all(each.grad is None for each in (points, importance, extent, window.weight))
