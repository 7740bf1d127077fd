import numpy as np

from open3dlike import ops
from support.box_reference import as_camera, as_centres, as_corners, as_roi, make_boxes


def results(dtype):
    rng = np.random.default_rng(0)
    boxes, scores = make_boxes(rng, 5000, dtype, 40), rng.random(5000)
    points = rng.uniform([-40, -40, -2], [40, 40, 2], (20000, 3)).astype(dtype)
    few = boxes[:300]
    yield ops.box_iou(few, few, "bev")
    yield ops.box_iou(boxes[1:] % 3, boxes[:-1] % 3, aligned=True)
    yield from ops._internal.box_iou_grad(few, boxes[:900], rng.random((300, 900), dtype))
    yield from ops._internal.box_iou_grad(boxes[1:] % 3, boxes[:-1] % 3, boxes[1:, 0], "bev")
    yield ops._internal.iou_bev_cpu(as_centres(few), as_centres(few))
    yield ops._internal.iou_3d_cpu(as_camera(few), as_camera(few))
    yield ops.nms(as_corners(boxes), scores, 0.1)
    yield ops.box_nms(boxes, scores, 0.3, rng.integers(0, 3, 5000))
    yield from ops.points_in_boxes(points, few)
    yield from ops.roi_pool([points[:, [0, 2, 1]]], [as_roi(few)], [points], 20)
    yield from ops._internal.points_in_rois([points], [few], 0.1, 9)
    yield ops._internal.first_roi_of_points([points], [boxes[:900]], 0.1)
    yield from ops._internal.roi_cells(points, boxes[:900], 0.1, 4, 3, 2, 2)
    yield ops.fit_boxes(points, rng.integers(-1, 200, len(points)))
