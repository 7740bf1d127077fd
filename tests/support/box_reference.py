"""Boxes in the detectors' layout, their other layouts, and slow plain answers."""

from fractions import Fraction

import numpy as np


def make_boxes(rng, count, dtype, spread=6):
    columns = [
        rng.uniform(-spread, spread, (count, 2)),
        rng.uniform(-1, 1, (count, 1)),
        rng.uniform(0.3, 5, (count, 3)),
        rng.uniform(-7, 7, (count, 1)),
    ]
    return np.hstack(columns).astype(dtype)


def as_centres(boxes):
    x, y, _, length, width, _, yaw = boxes.T
    return np.stack([x, y, length, width, -yaw], axis=-1)


def as_corners(boxes):
    x, y, _, length, width, _, yaw = boxes.T
    return np.stack([x - length / 2, y - width / 2, x + length / 2, y + width / 2, -yaw], axis=-1)


def as_camera(boxes):
    x, y, z, length, width, height, yaw = boxes.T
    return np.stack([x, z + height / 2, y, length, height, width, -yaw], axis=-1)


def as_roi(boxes):
    return as_camera(boxes)[:, [0, 1, 2, 4, 5, 3, 6]]


def outline(box, number):
    x, y, _, length, width, _, _ = map(number, box)
    cos, sin = number(np.cos(box[6])), number(np.sin(box[6]))
    corners = [(a * length / 2, b * width / 2) for a, b in [(1, 1), (-1, 1), (-1, -1), (1, -1)]]
    return [(x + a * cos - b * sin, y + a * sin + b * cos) for a, b in corners]


def edges(polygon):
    return zip(polygon, polygon[1:] + polygon[:1], strict=True)


def area(polygon):
    return sum(p[0] * q[1] - p[1] * q[0] for p, q in edges(polygon)) / 2


def clip(polygon, window):
    """Sutherland and Hodgman's."""
    for a, b in edges(window):
        kept = []
        for p, q in edges(polygon):
            s, t = ((b[0] - a[0]) * (v[1] - a[1]) - (b[1] - a[1]) * (v[0] - a[0]) for v in (p, q))
            if s >= 0:
                kept.append(p)
            if s * t < 0:
                kept.append(tuple(u + (v - u) * s / (s - t) for u, v in zip(p, q, strict=True)))
        polygon = kept
    return polygon


def iou(a, b, mode="3d", number=float):
    a, b = a.tolist(), b.tolist()
    if mode == "bev":
        a[2], a[5], b[2], b[5] = 0, 1, 0, 1
    if min(a[3:6] + b[3:6]) <= 0:
        return 0.0
    (za, ha), (zb, hb) = ((number(box[2]), number(box[5])) for box in (a, b))
    height = max(min(za + ha / 2, zb + hb / 2) - max(za - ha / 2, zb - hb / 2), 0)
    first, second = outline(a, number), outline(b, number)
    shared = area(clip(first, second)) * height
    return float(shared / (area(first) * ha + area(second) * hb - shared))


def exact_iou(a, b, mode="3d"):
    return iou(a, b, mode, Fraction)


def greedy(ious, scores, threshold, labels=None):
    if labels is not None:
        ious = np.where(labels[:, None] == labels, ious, -np.inf)
    kept = []
    for row in np.argsort(-scores, kind="stable"):
        if not (ious[kept, row] > threshold).any():
            kept.append(row)
    return np.array(kept, np.int64)


def depth_inside(points, boxes):
    """For each box and point, how far the point is from leaving. Negative outside."""
    boxes = boxes.astype(float)[:, None]
    x, y, z = np.moveaxis(points - boxes[..., :3], -1, 0)
    cos, sin = np.cos(boxes[..., 6]), np.sin(boxes[..., 6])
    local = np.stack([x * cos + y * sin, y * cos - x * sin, z], axis=-1)
    return (boxes[..., 3:6] / 2 - abs(local)).min(axis=-1)
