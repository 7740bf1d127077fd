"""The convolutions in plain NumPy, pair by pair and in float64, and random arguments for them."""

from functools import partial

import numpy as np

from open3dlike import ops
from support import random_splits

SPARSE = ["sparse_conv", "sparse_conv_transpose"]
CONTINUOUS = ["continuous_conv", "continuous_conv_transpose"]
MAPPINGS = ["ball_to_cube_radial", "ball_to_cube_volume_preserving", "identity"]
INTERPOLATIONS = ["linear", "linear_border", "nearest_neighbor"]


def calls_of(name, given, gradient):
    """The calls for our result, and for our gradients of the filters and of the features."""
    backward = given | {"out_features_gradient": gradient}
    for_filter = {key: value for key, value in backward.items() if key != "inp_neighbors_index"}
    return (
        partial(getattr(ops, name), **given),
        partial(getattr(ops, f"{name}_backprop_filter"), **for_filter),
        partial(getattr(ops, f"{name}_backprop_input"), **backward),
    )


def all_passes(name, given, gradient):
    return [call() for call in calls_of(name, given, gradient)]


def further_gradients(name, given, gradient):
    """Our gradients of the importances and of the geometry, by argument."""
    arguments = {key: value for key, value in given.items() if key != "inp_neighbors_index"}
    found = {}
    for kind in ["importance"] if name in SPARSE else ["importance", "geometry"]:
        op = getattr(ops._internal, f"{name}_backprop_{kind}")
        found |= op(**arguments, out_features_gradient=gradient)._asdict()
    return found


def nonzero(values):
    return np.where(values == 0, 1, values)


def to_cube(q, mapping):
    r = np.linalg.norm(q, axis=1)
    if mapping == "identity":
        return q / 2
    if mapping == "ball_to_cube_radial":
        return q / 2 * (r / nonzero(abs(q).max(axis=1)))[:, None]
    x, y, z = q.T
    cap = abs(z) > 2 * r / 3
    h = np.where(cap, np.sign(z) * r, 1.5 * z)
    t = np.where(cap, np.hypot(x, y) * np.sqrt(3 * r / nonzero(r + abs(z))), r)
    along_x = [np.sign(x) * t, t * 4 / np.pi * np.arctan2(y, abs(x))]
    along_y = [t * 4 / np.pi * np.arctan2(x, abs(y)), np.sign(y) * t]
    return np.stack([*np.where(abs(x) >= abs(y), along_x, along_y), h], axis=1) / 2


def axis_weights(g, n, interpolation):
    inside, cells = np.clip(g, 0, n - 1)[:, None], np.arange(n)
    if interpolation == "nearest_neighbor":
        return cells == np.floor(inside + 0.5)
    return np.maximum(0, 1 - abs((inside if interpolation == "linear" else g[:, None]) - cells))


def cell_weights(name, given, rows, sources):
    """[pair, cell]"""
    shape = given["filters"].shape
    if name in SPARSE:
        return given["neighbors_kernel_index"][:, None] == np.arange(np.prod(shape[:-2]))
    d = given["inp_positions"][sources].astype(float) - given["out_positions"][rows]
    d, centres = (-d, sources) if "transpose" in name else (d, rows)
    extents = given["extents"] if len(given["extents"]) == 1 else given["extents"][centres]
    u = to_cube(2 * d / extents, given.get("coordinate_mapping", MAPPINGS[0]))
    n = np.array(shape[2::-1])
    g = (u + 0.5) * (n - 1) if given.get("align_corners") else u * n + (n - 1) / 2 + given["offset"]
    x, y, z = (axis_weights(g[:, i], n[i], given.get("interpolation", "linear")) for i in range(3))
    return np.einsum("pz,py,px->pzyx", z, y, x).reshape(len(rows), n.prod())


def pair_scales(name, given, rows, sources):
    def or_ones(key, places):
        return np.ones(len(rows)) if given[key] is None else given[key][places].astype(float)

    scales = or_ones("neighbors_importance", slice(None))
    if "transpose" in name:
        totals = given["inp_neighbors_importance_sum"]
        totals = (np.diff(given["inp_neighbors_row_splits"]) if totals is None else totals)[sources]
        importance = or_ones("out_importance", rows)
    else:
        totals, importance = np.bincount(rows, scales)[rows], or_ones("inp_importance", sources)
    return scales * importance / (nonzero(totals) if given.get("normalize") else 1)


def reference(name, given, gradient):
    """What all_passes should give."""
    splits, sources = given["neighbors_row_splits"], given["neighbors_index"]
    rows = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
    weights = cell_weights(name, given, rows, sources)
    weights = weights * pair_scales(name, given, rows, sources)[:, None]
    features, shape = given["inp_features"].astype(float), given["filters"].shape
    filters = given["filters"].reshape(weights.shape[1], *shape[-2:]).astype(float)
    out, of_filters, of_features = (np.zeros(each.shape) for each in (gradient, filters, features))
    for cell, matrix in enumerate(filters):
        used = np.flatnonzero(weights[:, cell])
        weight, i, j = weights[used, cell, None], rows[used], sources[used]
        np.add.at(out, i, weight * features[j] @ matrix)
        np.add.at(of_features, j, weight * gradient[i] @ matrix.T)
        of_filters[cell] = (weight * features[j]).T @ gradient[i]
    return out, of_filters.reshape(shape), of_features


def random_case(rng, name, dtype, shape, inputs=40, outputs=30, pairs=300, weighted=False):
    """The arguments of the forward op, and a gradient of its result."""

    def normal(*size):
        return rng.standard_normal(size, dtype)

    def importance(count):
        return rng.uniform(0.5, 2, count).astype(dtype) if weighted else None

    index = rng.integers(0, max(inputs, 1), pairs, np.int32)
    given = {
        "filters": normal(*shape),
        "inp_features": normal(inputs, shape[-2]),
        "neighbors_index": index,
        "neighbors_importance": importance(pairs),
        "neighbors_row_splits": random_splits(rng, pairs, outputs) if outputs else np.zeros(1, int),
    }
    if "transpose" in name:
        counts = np.bincount(index, minlength=inputs)
        given |= {
            "out_importance": importance(outputs),
            "inp_neighbors_index": np.zeros_like(index),
            # These are used as given, so they need not agree with the pairs.
            "inp_neighbors_importance_sum": importance(inputs),
            "inp_neighbors_row_splits": np.append(0, np.cumsum(rng.permutation(counts))),
        }
    else:
        given["inp_importance"] = importance(inputs)
    if name in SPARSE:
        cells = np.prod(shape[:-2])
        kind = np.uint8 if cells < 30 else np.int64
        given["neighbors_kernel_index"] = rng.integers(0, cells, pairs, kind)
    else:
        given |= {
            "inp_positions": normal(inputs, 3),
            "out_positions": normal(outputs, 3),
            "extents": np.full((1, 1), 5, dtype),
            "offset": normal(3) / 4,
        }
    return given, normal(outputs, shape[-1])
