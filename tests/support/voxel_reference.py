"""The voxel ops in plain NumPy."""

import numpy as np

from open3dlike import ops
from support import assert_same

NO_LIMIT = 2**63 - 1


def members_by_cell(cells):
    """In the order of their first points."""
    groups = {}
    for point, cell in enumerate(map(tuple, cells.astype(np.int64).tolist())):
        groups.setdefault(cell, []).append(point)
    return groups


def assert_close(got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    tolerance = {"f": 1e-5, "d": 1e-12}.get(got.dtype.char, 0)
    np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def assert_same_rows(got, wanted):
    """Close, in any order that the arrays of a side share. The first arrays hold points."""
    assert got[0].shape == wanted[0].shape
    order = np.abs(got[0] - wanted[0][:, None]).sum(axis=2).argmin(axis=1) if len(got[0]) else []
    assert len(set(order)) == len(order)
    for ours, theirs in zip(got, wanted, strict=True):
        assert_close(ours[order], theirs)


def plain_voxelize(points, splits, size, low, high, max_points=NO_LIMIT, max_voxels=NO_LIMIT):
    size, low, high = (np.array(each, points.dtype) for each in (size, low, high))
    kept = np.flatnonzero(((points >= low) & (points <= high) & np.isfinite(points)).all(axis=1))
    items = np.searchsorted(splits, kept, "right") - 1
    keys = np.column_stack([np.floor((points[kept] - low) * (1 / size)).astype("i4"), items])
    order = np.lexsort(keys.T)
    keys, kept = keys[order], kept[order]
    is_first = np.diff(keys, axis=0, prepend=-1).any(axis=1)
    starts, voxel = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    items = keys[starts, -1]
    stays = np.arange(len(starts)) - np.searchsorted(items, items) < max_voxels
    listed = stays[voxel] & (np.arange(len(kept)) - starts[voxel] < max_points)
    counts = np.bincount(voxel[listed], minlength=len(starts))[stays]
    return [
        keys[starts[stays], :-1].astype("i4"),
        kept[listed],
        np.append(0, np.cumsum(counts)),
        np.searchsorted(items[stays], np.arange(len(splits))),
    ]


def check_voxelize(*arguments):
    assert_same(ops.voxelize(*arguments), plain_voxelize(*arguments))


def plain_pooling(positions, features, size, position_fn, feature_fn, gradient=None):
    size = positions.dtype.type(size)
    pooled, rows, back = [], [], np.zeros_like(features)
    for row, (cell, members) in enumerate(
        members_by_cell(np.floor(positions * (1 / size))).items()
    ):
        center = np.array(cell, positions.dtype) * size + size / 2
        points, values = positions[members], features[members]
        nearest = ((points - center) ** 2).sum(axis=1).argmin()
        mean = points.mean(axis=0, dtype="f8")
        pooled.append({"average": mean, "center": center}.get(position_fn, points[nearest]))
        if feature_fn == "average":
            mean = values.mean(axis=0, dtype="f8")
            rows.append(mean if values.dtype.kind == "f" else np.trunc(mean))
            winners, share = (members, slice(None)), len(members)
        else:
            best = values.argmax(axis=0) if feature_fn == "max" else nearest
            winners, share = (np.array(members)[best], np.arange(values.shape[1])), 1
            rows.append(features[winners])
        if gradient is not None:
            back[winners] = gradient[row] / share
    return np.array(pooled, positions.dtype), np.array(rows, features.dtype), back


def plain_subsample(points, features, classes, size, limit=None):
    size = points.dtype.type(size)
    origin = np.floor(points.min(axis=0, initial=np.inf) * (1 / size)) * size
    groups = list(members_by_cell(np.floor((points - origin) / size)).values())[:limit]

    def means(values):
        rows = [values[members].mean(axis=0, dtype="f8") for members in groups]
        return np.array(rows, values.dtype).reshape(-1, values.shape[1])

    votes = [np.unique(classes[members], return_counts=True) for members in groups]
    elected = np.array([labels[counts.argmax()] for labels, counts in votes], classes.dtype)
    return means(points), means(features), elected


def check_sample(points, size, splits, pick):
    size, exact = np.array(size, "f8"), np.asarray(points, "f8")
    cells = np.floor(exact / size)
    items = np.searchsorted(splits, np.arange(len(points)), "right") - 1
    groups = list(members_by_cell(np.column_stack([cells, items])).values())
    distances = ((exact - (cells * size + size / 2)) ** 2).sum(axis=1) * (pick == "center")
    indices = np.array([members[distances[members].argmin()] for members in groups], "i8")
    inverse = np.zeros(len(points), "i8")
    for voxel, members in enumerate(groups):
        inverse[members] = voxel
    voxel_splits = np.searchsorted(items[indices], np.arange(len(splits)))
    got = ops.voxel_sample(points, size, splits, pick)
    if pick == "random":
        assert_same(inverse[got.indices], np.arange(len(groups)))
        indices = got.indices
    wanted = indices, inverse, np.bincount(inverse), cells[indices].astype("i8"), voxel_splits
    assert_same(got, wanted)
