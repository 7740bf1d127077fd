"""Ops that change their method when there are many threads must not change their answer."""

import numpy as np
import pytest
from support import FLOATS, assert_same

from open3dlike import ops

pytestmark = pytest.mark.kernels


@pytest.fixture
def check(threads):
    def compare(op, *arguments):
        threads(1)
        wanted = op(*arguments)
        threads(16)
        assert_same(op(*arguments), wanted)
        return wanted

    return compare


@pytest.mark.parametrize("kind", ["cars", "slivers", "pile"])
def test_suppression(check, kind):
    rng, count = np.random.default_rng(0), 12_000
    boxes = rng.uniform([0, 0, 0, 3, 1, 1, -3], [200, 200, 1, 5, 2, 2, 3], (count, 7))
    scores, labels = rng.random(count), rng.integers(0, 9, count) // 8
    if kind == "slivers":
        boxes[:, 3:5] *= [5, 0.1]
    if kind == "pile":  # It comes up once the batches are large, and overflows their lists.
        boxes[:6000], scores[:6000] = boxes[0], scores[:6000] / 2
    boxes[7::29, 4] = 0
    kept = check(ops.box_nms, boxes, scores, 0.3, labels)
    assert count // 4 < len(kept) < count
    assert_same(check(ops.box_nms, boxes, scores, 0.3, labels, 2500), kept[:2500])


@pytest.mark.parametrize("dtype", FLOATS)
def test_gradients_of_interpolation(check, dtype):
    """Nodes have from no terms to thousands, and the last channel is alone in its vector."""
    rng, count, side = np.random.default_rng(0), 2**18 + 5, 24

    def arrays(channels, *shape):
        indices = (rng.random(shape) ** 3 * (side**3 - 9)).astype(np.int32)
        return rng.random((1, channels, count), dtype), indices, rng.random(shape, dtype)

    for channels in 5, 9:
        check(ops.three_interpolate_grad, *arrays(channels, 1, count, 3), side**3)
    check(ops.trilinear_devoxelize_backward, *arrays(5, 1, 8, count), side)


@pytest.mark.parametrize("order", ["rising", "shuffled"])
def test_counting_sorts(check, order):
    rng, count, size = np.random.default_rng(0), 2**20 + 99, 50_000
    index = np.arange(count) * (size - 9) // count + rng.integers(0, 9, count)
    index = index if order == "rising" else rng.permutation(index)
    check(ops.invert_neighbors_list, size, index, np.arange(0, count + 1, 25), np.empty(0))
    for reduce in "max", "sum":
        check(ops.scatter_reduce, rng.random((count, 2), np.float32), index, size, reduce)
