"""The gradient of box_iou, against finite differences."""

import numpy as np
import pytest
from support.box_reference import make_boxes

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
box_iou_grad = ops._internal.box_iou_grad


def differences(a, b, gradient, mode):
    """By each column of each box of `a`. One box changes only its own row of IoUs."""
    columns = []
    for step in 1e-7 * np.eye(7):
        high, low = (ops.box_iou(a + each, b, mode, gradient.ndim == 1) for each in (step, -step))
        columns.append(((high - low) * gradient).reshape(len(a), -1).sum(axis=1) / 2e-7)
    return np.stack(columns, axis=1)


def check(a, b, gradient, mode):
    of_a, of_b = box_iou_grad(a, b, gradient, mode)
    np.testing.assert_allclose(of_a, differences(a, b, gradient, mode), atol=1e-6)
    np.testing.assert_allclose(of_b, differences(b, a, gradient.T, mode), atol=1e-6)
    return of_a


@pytest.mark.parametrize("mode", ["3d", "bev"])
@pytest.mark.parametrize("shape", [(300,), (150, 301), (1, 5)])
def test_random_boxes(mode, shape):
    rng = np.random.default_rng(0)
    a, b = (make_boxes(rng, count, "f8", 2) for count in (shape[0], shape[-1]))
    a[1:2, 3] = -1
    gradient = rng.normal(size=shape)
    of_a = check(a, b, gradient, mode)
    assert of_a.any(axis=0).tolist() == [True, True, mode == "3d", True, True, mode == "3d", True]
    narrow = box_iou_grad(*(each.astype("f4") for each in (a, b, gradient)), mode).boxes_a
    assert narrow.dtype == "f4"
    np.testing.assert_allclose(narrow, of_a, atol=1e-3)


@pytest.mark.parametrize("mode", ["3d", "bev"])
def test_parallel_edges_and_faces_that_coincide(mode):
    box = np.array([1, 2, 3, 4, 2, 1.5, 0])
    moves = np.array([[1, 0.5, 0.25, 0, 0, 0, 0], [0, 0, 0, -1, -1, -1, 0], [9, 0, 0, 0, 0, 0, 0]])
    check(np.tile(box, (3, 1)), box + moves, np.ones(3), mode)
    check(box[None], box[None] + [1, 0, 0, 0, 0, 0, 0], np.ones(1), mode)


def test_a_perfect_match_has_no_gradient():
    boxes = make_boxes(np.random.default_rng(0), 200, "f4", 5000)
    np.testing.assert_allclose(box_iou_grad(boxes, boxes, np.ones(200, "f4")), 0, atol=1e-6)


def test_no_boxes_and_unequal_rows():
    boxes = np.ones((2, 7))
    assert box_iou_grad(boxes, [], np.zeros((2, 0))).boxes_a.tolist() == [[0] * 7] * 2
    with pytest.raises(OpError, match="aligned needs the 2 rows"):
        box_iou_grad(boxes, boxes[:1], np.ones(2))
