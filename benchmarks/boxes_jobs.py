"""Boxes: cars around objects in a field. The input is their centres, or a cloud."""

import importlib
from functools import partial

import numpy as np
from job import MILLIONS, Job, Peer, open3d_op, rng, scan

from open3dlike import ops

iou_bev_cpu, iou_3d_cpu = ops._internal.iou_bev_cpu, ops._internal.iou_3d_cpu


def centres_around(objects, count):
    random = rng()
    places = random.uniform([0, -39.68, -1], [69.12, 39.68, -1], (objects, 3))
    return (places[np.arange(count) % objects] + random.normal(0, 0.5, (count, 3))).astype("f4")


def cars(centres, objects):
    """In the detectors' layout. The cars of one object point nearly the same way."""
    random, count = rng(), len(centres)
    sizes = random.uniform(0.9, 1.1, (count, 3)) * [3.9, 1.6, 1.56]
    yaws = random.uniform(-np.pi, np.pi, objects)[np.arange(count) % objects]
    return np.column_stack([centres, sizes, yaws + random.normal(0, 0.1, count)]).astype("f4")


def in_layout(name, boxes):
    x, y, z, length, width, height, yaw = boxes.T
    columns = {
        "nms": [x - length / 2, y - width / 2, x + length / 2, y + width / 2],
        "iou_bev_cpu": [x, y, length, width],
        "iou_3d_cpu": [x, z + height / 2, y, length, height, width],
        "roi_pool": [x, z + height / 2, y, height, width, length],
    }
    return np.column_stack([*columns[name], -yaw])


def check_equal(_, ours, theirs):
    for our, their in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(our, their)


def nms_job(op, label, objects):
    def arguments(centres, layout):
        boxes = cars(centres, objects)
        scores = rng().permutation(len(boxes)).astype("f4")
        return in_layout("nms", boxes) if layout is ops.nms else boxes, scores, 0.5

    return Job(
        f"{op.__name__}, 4,096 boxes {label}",
        partial(centres_around, objects, 4096),
        lambda centres: partial(op, *arguments(centres, op)),
        500,
        [Peer("Open3D", lambda given: open3d_op("nms", *arguments(given, ops.nms)), check_equal)],
        stress=op is ops.nms,
    )


def pile_job(threshold):
    def pile():
        random = rng()
        boxes = random.uniform([0, 0, 0, 4, 1.7, 1.5, -3], [3, 3, 0, 5, 2.1, 1.5, 3], (50_000, 7))
        return boxes.astype("f4"), random.random(len(boxes))

    return Job(
        f"box_nms, 50,000 boxes within 3 m, threshold {threshold}",
        pile,
        lambda given: partial(ops.box_nms, *given, threshold),
        1,
    )


def iou_job(op, name):
    def sides(centres, own_layout):
        boxes = cars(centres, 50)
        return np.split(in_layout(name, boxes) if own_layout else boxes, 2)

    def open3d_iou(centres):
        contrib = importlib.import_module("open3d.ml.contrib")
        return partial(getattr(contrib, name), *sides(centres, True))

    def check(_, ours, theirs):
        # Open3D's float32 clipping goes wrong for a few pairs.
        assert (~np.isclose(ours, theirs, rtol=0, atol=1e-4)).sum() < 0.01 * (ours > 0).sum()

    return Job(
        f"{op.__name__}, 1000 x 1000 around 50 objects",
        partial(centres_around, 50, 2000),
        lambda centres: partial(op, *sides(centres, op is not ops.box_iou)),
        20,
        [Peer("Open3D", open3d_iou, check)],
    )


def cars_on(points, share):
    """One on every so many points, whatever their order."""
    ordered = points[np.lexsort(points.T)][share // 2 :: share]
    return cars(ordered, len(ordered))


def roi_arguments(points):
    boxes = in_layout("roi_pool", cars_on(points, 128))
    features = rng().random((1, len(points), 128), np.float32)
    return np.ascontiguousarray(points[None, :, [0, 2, 1]]), boxes[None], features, 512


def numpy_points_in_boxes(points):
    boxes, (x, y, z) = cars_on(points, 1000), points.T.copy()

    def inside(box):
        dx, dy, cos, sin = x - box[0], y - box[1], np.cos(box[6]), np.sin(box[6])
        along, across = abs(dx * cos + dy * sin), abs(dy * cos - dx * sin)
        return (along <= box[3] / 2) & (across <= box[4] / 2) & (abs(z - box[2]) <= box[5] / 2)

    return lambda: [np.flatnonzero(inside(box)) for box in boxes]


def check_rows(given, ours, theirs):
    check_equal(given, np.split(ours.indices, ours.row_splits[1:-1]), theirs)


def cubes(points):
    return ops.voxel_sample(points, 3.0).inverse


def scipy_least_areas(points):
    from scipy.spatial import ConvexHull

    labels = cubes(points)

    def least_area(xy):
        if len(xy) < 3:
            return 0
        corners = xy[ConvexHull(xy, qhull_options="QJ").vertices] @ [1, 1j]
        turned = corners * np.exp(-1j * np.angle(corners - np.roll(corners, 1)))[:, None]
        return (np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)).min()

    def call():
        groups = np.split(
            points[labels.argsort(), :2].astype(float), np.bincount(labels).cumsum()[:-1]
        )
        return list(map(least_area, groups))

    return call


def check_areas(_, ours, theirs):
    np.testing.assert_allclose(ours[:, 3] * ours[:, 4], theirs, atol=1e-3)


JOBS = [
    nms_job(ops.nms, "around 64 objects", 64),
    nms_job(ops.nms, "scattered", 4096),
    nms_job(ops.box_nms, "around 64 objects", 64),
    iou_job(iou_bev_cpu, "iou_bev_cpu"),
    iou_job(iou_3d_cpu, "iou_3d_cpu"),
    iou_job(ops.box_iou, "iou_3d_cpu"),
    Job(
        "roi_pool, 16k, 128 boxes, C=128, 512 samples",
        lambda: rng().permutation(scan("lidar"))[:16384],
        lambda points: partial(ops.roi_pool, *roi_arguments(points)),
        3,
        [Peer("Open3D", lambda points: open3d_op("roi_pool", *roi_arguments(points)), check_equal)],
        stress=True,
    ),
    Job(
        "points_in_boxes, lidar, a box for 1,000 points",
        partial(scan, "lidar"),
        lambda points: partial(ops.points_in_boxes, points, cars_on(points, 1000)),
        1,
        [Peer("NumPy", numpy_points_in_boxes, check_rows)],
        stress=True,
        grows_with_a_pile=True,
        large=MILLIONS,
    ),
    Job(
        "box_nms, a box on each of 20,000 lidar points",
        lambda: rng().permutation(scan("lidar"))[:20_000],
        lambda points: partial(
            ops.box_nms, cars(points, len(points)), rng().random(len(points)), 0.5
        ),
        1,
        stress=True,
        large=MILLIONS // 5,
        memory_limit=200,
    ),
    *map(pile_job, (0.7, 0.9)),
    Job(
        "fit_boxes, lidar in cubes of 3",
        partial(scan, "lidar"),
        lambda points: partial(ops.fit_boxes, points, cubes(points), criterion="area"),
        1,
        [Peer("SciPy's hulls and NumPy", scipy_least_areas, check_areas)],
        stress=True,
    ),
    Job(
        "fit_boxes along the sides, lidar in cubes of 3",
        partial(scan, "lidar"),
        lambda points: partial(ops.fit_boxes, points, cubes(points)),
        1,
        [Peer("SciPy's hulls and NumPy, least area", scipy_least_areas, None)],
        stress=True,
        large=MILLIONS,
    ),
]
