"""Registration without a starting pose."""

import math
import re
import sys
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from open3dlike import OpError, ops, return_types
from open3dlike._scans.index import Index

#: Features are found for about this many points of each cloud, within so many of their cells.
_KEY_POINTS, _FEATURE_RADIUS = 4000, 5
_CANDIDATES = 4
#: Irrational parts of a cell keep rounded coordinates off the edges.
_INSET = np.array([0.3819660112501051, 0.5857864376269049, 0.2679491924311227])


def _as_cloud(name: str, given: Any, nan_policy: Any) -> NDArray[Any]:
    """The finite rows. `icp` checks the argument, and has nothing to do without another cloud."""
    clouds = {"source": [], "target": [], name: given}
    ops.icp(clouds["source"], clouds["target"], 1, nan_policy=nan_policy)
    if hasattr(given, "detach"):
        given = given.detach()
        given = given.float() if given.is_floating_point() and given.element_size() < 4 else given
    cloud = np.asarray(given)
    cloud = cloud.astype(np.float32 if cloud.dtype == np.float32 else np.float64, copy=False)
    cloud = cloud.reshape(-1, 3)
    return cloud[np.isfinite(cloud).all(axis=1)] if nan_policy == "omit" else cloud


def _thin(cloud: NDArray[Any], size: float) -> NDArray[Any]:
    """One point a voxel, on a grid that moves with the cloud."""
    if not len(cloud):
        return cloud
    corner = np.median(cloud[:: len(cloud) // 255 + 1], axis=0) - (_INSET * size).astype(
        cloud.dtype
    )
    rows = ops.voxel_sample(cloud - corner, size, pick="center").indices
    return cloud.take(np.asarray(rows, np.int64), axis=0)


def _describe(cloud: NDArray[Any], cell: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Key points and their features. Distances between roots of histograms are Hellinger's."""
    keys = _thin(cloud, cell)
    normals = ops.eigen_features(cloud, k=12, queries=keys).normals
    # Facing the middle of the points around it is a rule that turns with the cloud.
    coarse = _thin(keys, 2 * cell)
    around = Index(coarse).knn(keys, min(16, len(coarse))).indices
    inward = (coarse[around] - keys[:, None]).sum(axis=1)
    normals[np.einsum("ij,ij->i", normals, inward) < 0] *= -1
    features = ops.fpfh(keys, normals, _FEATURE_RADIUS * cell)
    is_described = features.sum(axis=1) > 0
    return keys[is_described], np.sqrt(features[is_described], dtype=np.float32)


def _match(features: NDArray[Any], others: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row and its nearest other, if the row is also among the three nearest of that one."""
    nearest = Index(others).knn(features, 1).indices[:, 0]
    matched, places = np.unique(nearest, return_inverse=True)
    back = Index(features).knn(others[matched], min(3, len(features))).indices[places]
    rows = np.flatnonzero((back == np.arange(len(features))[:, None]).any(axis=1))
    return rows, nearest[rows]


def _thin_for_features(
    clouds: list[NDArray[Any]], thinned: list[NDArray[Any]], size: float
) -> tuple[list[NDArray[Any]], float]:
    """Halves a voxel that leaves too few points, as long as the scans have the detail for it."""
    while 0 < (count := min(map(len, thinned))) < _KEY_POINTS:
        finer = [_thin(cloud, size / 2) for cloud in clouds]
        if min(map(len, finer)) < 2.2 * count:
            break
        thinned, size = finer, size / 2
    return thinned, size


def _find_start(source: NDArray[Any], target: NDArray[Any], size: float, seed: int) -> Any:
    """Repeated shapes can outvote the truth, so smaller groups of matches are tried too."""
    if not len(source) or not len(target):
        return None
    cell = size * max(1, (min(len(source), len(target)) / _KEY_POINTS) ** 0.5)
    (keys, features), (others, other_features) = _describe(source, cell), _describe(target, cell)
    if not len(keys) or not len(others):
        return None
    rows, other_rows = _match(features, other_features)
    best, best_score = None, 0.0
    for _ in range(_CANDIDATES):
        start, agrees = ops.fit_transform(keys[rows], others[other_rows], cell, seed=seed)
        votes = np.count_nonzero(agrees)
        if votes <= best_score:
            break
        refined = ops.icp(keys, others, 2 * cell, initial=start, tolerance=0.01).transform
        overlap = ops.icp(keys, target, size, method="point", initial=refined, max_iterations=0)
        if votes * overlap.fitness > best_score:
            best, best_score = refined, votes * overlap.fitness
        moved = keys[rows] @ start[:3, :3].T + start[:3, 3]
        is_left = np.linalg.norm(moved - others[other_rows], axis=1) > 3 * cell
        rows, other_rows = rows[is_left], other_rows[is_left]
    return best


def align(
    source: ArrayLike,
    target: ArrayLike,
    voxel_size: float,
    *,
    initial: ArrayLike | None = None,
    seed: int = 0,
    nan_policy: Literal["raise", "omit"] = "raise",
) -> return_types.icp:
    """Register two scans that overlap by half or more, however they are turned.

    Both are thinned. Matched FPFH features and RANSAC give a start, and `ops.icp` refines it.

    Parameters
    ----------
    source, target : (N, 3) and (M, 3) arrays
        The points to move, and those to move them onto.
    voxel_size : float
        The detail to work at: about 0.25 for a car's sweeps in metres, 0.03 for a room.
    initial : (4, 4) array, optional
        A rigid transform within a few voxels of the right one, in place of the search for a start.
    seed : int
        Fixes the result.
    nan_policy : {"raise", "omit"}
        With "omit", a row with a NaN or infinite coordinate is left out instead of being an error.

    Returns
    -------
    return_types.icp
        For the thinned clouds, with pairs up to one voxel apart. A `fitness` below the
        overlap means that no alignment was found.

    See Also
    --------
    ops.icp, ops.fpfh, ops.fit_transform
    """
    given_start = initial
    try:
        clouds = [_as_cloud("source", source, nan_policy), _as_cloud("target", target, nan_policy)]
        if not (math.isfinite(voxel_size) and voxel_size > 0):
            raise OpError(f"voxel_size must be finite and > 0, got {voxel_size}")
        size = float(voxel_size)
        clouds = [cloud.astype(np.result_type(*clouds), copy=False) for cloud in clouds]
        moving, fixed = (_thin(cloud, size) for cloud in clouds)
        if initial is None:
            detailed, detail = _thin_for_features(clouds, [moving, fixed], size)
            initial = _find_start(detailed[0], detailed[1], detail, seed)
        normals: dict[str, Any] = {
            "source_normals": ops.eigen_features(moving, k=20).normals,
            "target_normals": ops.eigen_features(fixed, k=20).normals,
        }
        rough = ops.icp(moving, fixed, 4 * size, initial=initial, tolerance=0.01, **normals)
        if any(hasattr(each, "detach") for each in (source, target, given_start)):
            # One tensor among its arguments makes an op return tensors.
            moving = sys.modules["torch"].from_numpy(moving)
        return ops.icp(moving, fixed, size, initial=rough.transform, **normals)
    except (OpError, TypeError) as error:
        raise type(error)(re.sub(r"^(\w+: )?", "align: ", str(error), count=1)) from None
