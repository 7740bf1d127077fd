"""The ops that prepare scans, in plain NumPy, and scenes to try them on."""

import numpy as np

from support import distance_table

MAP = np.array([1.6e7, -4.5e6, 0])


def squared_distances(points, others):
    """Summed axis by axis in the points' dtype, as the kernels do."""
    total = np.zeros((len(points), len(others)), points.dtype)
    for axis in range(points.shape[1]):
        total += (points[:, None, axis] - others[None, :, axis]) ** 2
    return total


def within(points, radius):
    return np.sqrt(squared_distances(points, points)) <= np.asarray(radius, points.dtype)[..., None]


def dbscan(points, radius, min_points, metric="euclidean"):
    near = distance_table(points, points, metric) <= points.dtype.type(radius)
    is_core, labels = near.sum(axis=1) >= min_points, np.full(len(points), -1)
    for start in np.flatnonzero(is_core):
        if labels[start] < 0:
            label, front = labels.max() + 1, np.arange(len(points)) == start
            while front.any():
                labels[front] = label
                front = near[front & is_core].any(axis=0) & (labels < 0)
    return labels


def nearest_rows(points, k):
    return np.argsort(squared_distances(points, points), axis=1, kind="stable")[:, :k]


def fpfh(points, normals, radius, max_neighbors):
    near, order = within(points, radius), nearest_rows(points, max_neighbors)
    points, normals = points.astype(float), normals.astype(float)
    rows = [row[near[i, row]][1:] for i, row in enumerate(order)]
    own = np.zeros((len(points), 33))
    for i, row in enumerate(rows):
        e = points[row] - points[i]
        e /= np.linalg.norm(e, axis=1, keepdims=True) + 1e-300
        swaps = (abs(e @ normals[i]) < abs((e * normals[row]).sum(axis=1)))[:, None]
        u, m = np.where(swaps, normals[row], normals[i]), np.where(swaps, normals[i], normals[row])
        e = np.where(swaps, -e, e)
        v = np.cross(e, u)
        length = np.linalg.norm(v, axis=1)
        v /= length[:, None] + 1e-300
        theta = np.arctan2((np.cross(u, v) * m).sum(axis=1), (u * m).sum(axis=1)) / np.pi
        for block, value in enumerate([theta, (v * m).sum(axis=1), (u * e).sum(axis=1)]):
            bins = np.clip((value * (length > 0) + 1) * 5.5, 0, 10).astype(int)
            np.add.at(own[i], 11 * block + bins, 100 / max(len(row), 1))
    result = own.copy()
    for i, row in enumerate(rows):
        squares = ((points[row] - points[i]) ** 2).sum(axis=1)
        mixed = (1 / squares[squares > 0]) @ own[row[squares > 0]]
        result[i] += mixed * 300 / (mixed.sum() or 1)
    return result


def orient_normals(points, normals, k):
    """Prim's method, from the highest point of each connected part."""
    joined = np.zeros((len(points),) * 2, bool)
    np.put_along_axis(joined, nearest_rows(points, k + 1), True, axis=1)
    offsets, n = points[None].astype(float) - points[:, None], unit(normals.astype(float))
    is_apart = joined & offsets.any(axis=2)
    u = offsets / (np.linalg.norm(offsets, axis=2, keepdims=True) + 1e-300)
    own, other = np.einsum("ijk,ik->ij", u, n), np.einsum("ijk,jk->ij", u, n)
    on_surface = (4 * (is_apart & (abs(own) < 0.2)).sum(axis=1) >= is_apart.sum(axis=1))[:, None]
    cosines = n @ n.T - np.where(on_surface, 2, 1) * own * other
    weights = 1 - abs(cosines) + np.maximum(abs(own), abs(other))
    weights[~joined] = np.inf
    cosines = np.where(weights <= weights.T, cosines, cosines.T)
    weights = np.minimum(weights, weights.T)
    signs, cost = np.zeros(len(points)), np.full(len(points), np.inf)
    parent = np.zeros(len(points), int)
    while not signs.all():
        if np.isfinite(cost).any():
            i = cost.argmin()
            signs[i] = signs[parent[i]] * np.sign(cosines[parent[i], i])
        else:
            i = np.where(signs, -np.inf, points[:, 2]).argmax()
            signs[i] = np.sign(normals[i, 2])
        parent[weights[i] < cost] = i
        cost = np.where(signs, np.inf, np.minimum(cost, weights[i]))
    return (normals * signs[:, None]).astype(normals.dtype)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def skew(vector):
    return np.cross(np.eye(3), vector)


def motion(turn=(0, 0, 0), shift=(0, 0, 0)):
    """The transform with this rotation vector and shift."""
    angle, transform = np.linalg.norm(turn), np.eye(4)
    axis = skew(np.divide(turn, angle or 1))
    transform[:3, :3] += np.sin(angle) * axis + (1 - np.cos(angle)) * axis @ axis
    transform[:3, 3] = shift
    return transform


def apply(transform, points):
    return points @ transform[:3, :3].T + transform[:3, 3]


def icp_equations(source, target, transform, max_distance, method, normals, huber=None):
    """The fitness, the rmse, and the Hessian and gradient about the centre of the pairs."""
    moved = apply(transform, source.astype(float))
    squares = squared_distances(moved, target.astype(float))
    pairs = [
        (i, j) for i, j in enumerate(squares.argmin(axis=1)) if squares[i, j] <= max_distance**2
    ]
    center, hessian, gradient = moved[[i for i, _ in pairs]].mean(axis=0), 0, 0
    for i, j in pairs:
        a, b = normals[1][j].astype(float), transform[:3, :3] @ normals[0][i]
        weight = {
            "point": np.eye(3),
            "plane": np.outer(a, a),
            "gicp": np.linalg.inv(2 * np.eye(3) - 0.999 * (np.outer(a, a) + np.outer(b, b))),
        }[method]
        error, jacobian = moved[i] - target[j], np.hstack([-skew(moved[i] - center), np.eye(3)])
        if huber:
            weight = weight * min(1, huber / np.sqrt(error @ weight @ error))
        hessian += jacobian.T @ weight @ jacobian
        gradient += jacobian.T @ weight @ error
    rmse = np.sqrt(np.mean([squares[i, j] for i, j in pairs]))
    return len(pairs) / len(source), rmse, hessian, gradient


def hills(rng, count, side=10.0):
    """A surface without symmetry, and its normals."""
    waves, phases = np.random.default_rng(1).normal(0, 0.9, (2, 8)), np.arange(8.0)
    xy = rng.uniform(0, side, (count, 2))
    slopes = 0.3 * np.cos(xy @ waves + phases) @ waves.T
    points = np.column_stack([xy, 0.3 * np.sin(xy @ waves + phases).sum(axis=1)])
    return points, unit(np.column_stack([-slopes, np.ones(count)]))


def laser_scan(x, y, heading, beams=720):
    """What a scanner with that pose sees of a room with three boxes, as (N, 2) in its own frame."""
    angles = np.linspace(-np.pi, np.pi, beams, endpoint=False) + 1e-3
    rays = np.stack([np.cos(angles + heading), np.sin(angles + heading)], axis=1)[:, None]
    lows = np.array([[-4, -3], [2, 1], [-3, -2.5], [-1, 2]]) - [x, y]
    near, far = lows / rays, (lows + np.array([[9, 7], [1.5, 1], [1, 2], [0.7, 2]])) / rays
    enter, leave = np.minimum(near, far).max(axis=2), np.maximum(near, far).min(axis=2)
    ranges = np.where((enter > 0) & (enter < leave), enter, leave[:, :1]).min(axis=1)
    ranges += np.random.default_rng(int(1000 * abs(x))).normal(0, 0.005, beams)
    return ranges[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)


def planar(transform):
    return transform[np.ix_([0, 1, 3], [0, 1, 3])]
