"""spconv's two voxel generators, against a loop over the points."""

import numpy as np
import pytest
from support import assert_same
from support.stand_ins import stand_in

from open3dlike.compat.cumm import tensorview
from open3dlike.compat.spconv import utils


def settings(ndim):
    size, low, high = [0.3, 0.7, 1.1, 2][:ndim], [-1, 0, 0.5, 0][:ndim], [2, 2.5, 3, 4][:ndim]
    return size, low + high, 5, 9 * ndim, 3


def cloud():
    points = np.random.default_rng(0).uniform(-1.2, 3.2, (300, 5))
    points[4, 0] = np.nan
    return points.astype("f4")


def plain_voxels(points, size, limits, _, max_voxels, max_points, empty_mean=False):
    size, (low, high) = np.float32(size), np.float32(limits).reshape(2, -1)
    members, ids = {}, np.full(len(points), -1)
    for row, cell in enumerate(np.floor((points[:, : len(size)] - low) / size)):
        key = tuple(cell[::-1])
        inside = ((cell >= 0) & (cell < np.round((high - low) / size))).all()
        if inside and (key in members or len(members) < max_voxels):
            members.setdefault(key, []).append(row)
            ids[row] = list(members).index(key)
    kept = [points[rows[:max_points]] for rows in members.values()]
    voxels = np.zeros((len(kept), max_points, points.shape[1]), "f4")
    for voxel, rows in zip(voxels, kept, strict=True):
        voxel[:] = rows.mean(axis=0) * empty_mean
        voxel[: len(rows)] = rows
    return voxels, np.int32(list(members)).reshape(-1, len(size)), np.int32([*map(len, kept)]), ids


@pytest.mark.parametrize("ndim", [1, 2, 3, 4])
def test_on_arrays(ndim):
    generator = getattr(utils, f"Point2VoxelCPU{ndim}d")(*settings(ndim))
    assert generator.grid_size == [10, 4, 2, 2][:ndim][::-1]
    for points in cloud(), cloud()[:0]:
        results = generator.point_to_voxel(tensorview.from_numpy(points))
        assert_same([each.numpy() for each in results], plain_voxels(points, *settings(ndim))[:3])


@pytest.mark.parametrize("empty_mean", [False, True])
def test_on_tensors(empty_mean):
    module, torch = stand_in("spconv.pytorch.utils"), pytest.importorskip("torch")
    generator, points = module.PointToVoxel(*settings(3)), torch.from_numpy(cloud())
    wanted = [*map(torch.from_numpy, plain_voxels(cloud(), *settings(3), empty_mean))]
    torch.testing.assert_close(generator.generate_voxel_with_id(points, True, empty_mean), wanted)
    torch.testing.assert_close(generator(points, empty_mean=empty_mean), wanted[:3])
    ids = wanted[3]
    rows = module.gather_features_by_pc_voxel_id(torch.arange(27)[:, None] * 2, ids, -2)
    assert rows[:, 0].equal(2 * ids) and ids.min() == -1


def test_errors():
    with pytest.raises(RuntimeError, match=r"points must be \[N, 5\]"):
        utils.Point2VoxelCPU3d(*settings(3)).point_to_voxel(tensorview.from_numpy(cloud()[:, :4]))
    with pytest.raises(ValueError, match="vsize_xyz"):
        utils.Point2VoxelCPU1d([0], [0, 1], 1, 1, 1)
    with pytest.raises(ValueError, match="coors_range_xyz"):
        utils.Point2VoxelCPU1d([1], [0, 1, 2], 1, 1, 1)
    with pytest.raises(ValueError, match="max_num_voxels"):
        utils.Point2VoxelCPU1d([1], [0, 1], 1, 0, 1)
