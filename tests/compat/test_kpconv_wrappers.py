"""KPConv's grid subsampling and neighbours, which need no PyTorch."""

import numpy as np
import pytest
from support import assert_same

from open3dlike.compat.vendored.grid_subsampling import subsample, subsample_batch
from open3dlike.compat.vendored.radius_neighbors import batch_query

POINTS = np.array([[0.25, 0, 0], [0.5, 0, 0], [0.75, 0, 0], [0.5, 0, 0]])


def test_subsampling():
    assert_same(subsample(POINTS, sampleDl=1, method="voxelcenters"), np.float32([[0.5, 0, 0]]))
    _, features, classes = subsample(POINTS, features=np.eye(4), classes=[7, 1, 7, 2], sampleDl=1)
    assert_same((features, classes), (np.float32([[0.25] * 4]), np.int32([[7]])))
    labels = [[1, 5], [1, 6], [2, 6], [3, 4]]
    got = subsample_batch(POINTS, [3, 0, 1], classes=labels, sampleDl=1)
    assert_same(got[1:], (np.int32([1, 0, 1]), np.int32([[1, 6], [3, 4]])))
    assert_same(subsample_batch(POINTS, [3, 1], sampleDl=0.1, max_p=2)[1], np.int32([2, 1]))


@pytest.mark.parametrize("count", [20, 300])
def test_neighbours_come_nearest_first_from_an_open_ball(count):
    rng = np.random.default_rng(0)
    supports, queries = rng.integers(0, 5, (count, 3)), rng.integers(0, 5, (40, 3))
    squared = ((queries[:, None] - supports) ** 2).sum(axis=2)
    squared[:15, 8:] = squared[15:, :8] = 99
    order = np.argsort(squared, axis=1, kind="stable")
    rows = np.where(np.take_along_axis(squared, order, 1) < 4, order, count)
    wanted = rows[:, : (rows < count).sum(axis=1).max()].astype("i4")
    assert_same(batch_query(queries, supports, [15, 25], [8, count - 8], radius=2), wanted)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: subsample(POINTS[:, :2]), "points has invalid shape"),
        (lambda: subsample(POINTS, method="first"), "method must be"),
        (lambda: subsample(POINTS, classes=[1]), "classes"),
        (lambda: subsample_batch(POINTS, [1, 1]), "batches"),
        (lambda: batch_query(POINTS, POINTS + 9, [4], [4]), "no query has a support"),
        (lambda: batch_query(POINTS, POINTS, [2, 2], [4]), "the same number of items"),
        (lambda: batch_query(POINTS, POINTS, [5], [4]), "q_batches must be lengths"),
    ],
)
def test_errors(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
