"""Registration without a starting pose."""

import math
import re
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from open3dlike import OpError, ops, return_types
from open3dlike._index import Index

#: The side of the cells that features are found for, in voxels, and their radius in such cells.
_FEATURE_CELL, _FEATURE_RADIUS = 2, 5
_MAX_MATCHES = 2500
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
    return cloud[ops.voxel_sample(cloud - corner, size, pick="center").indices]


def _describe(cloud: NDArray[Any], cell: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """Key points and their features."""
    keys = _thin(cloud, cell)
    normals = ops.eigen_features(cloud, k=20, queries=keys).normals
    # Facing the middle of the points around it is a rule that turns with the cloud.
    coarse = _thin(keys, 2 * cell)
    around = Index(coarse).knn(keys, min(16, len(coarse))).indices
    inward = (coarse[around] - keys[:, None]).sum(axis=1)
    normals *= np.sign(np.einsum("ij,ij->i", normals, inward))[:, None]
    features = ops.fpfh(keys, normals, _FEATURE_RADIUS * cell)
    is_described = features.sum(axis=1) > 0
    return keys[is_described], features[is_described].astype(np.float32)


def _find_start(source: NDArray[Any], target: NDArray[Any], cell: float, seed: int) -> Any:
    if not len(source) or not len(target):
        return None
    (keys, features), (others, other_features) = _describe(source, cell), _describe(target, cell)
    if not len(keys) or not len(others):
        return None
    step = len(keys) // _MAX_MATCHES + 1
    matches = Index(other_features).knn(features[::step], 1).indices[:, 0]
    return ops.fit_transform(keys[::step], others[matches], 1.5 * cell, seed=seed).transform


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
        For the thinned clouds, with pairs up to one voxel apart. A `fitness` far below the
        overlap means that no alignment was found.

    See Also
    --------
    ops.icp, ops.fpfh, ops.fit_transform
    """
    try:
        clouds = _as_cloud("source", source, nan_policy), _as_cloud("target", target, nan_policy)
        if not (math.isfinite(voxel_size) and voxel_size > 0):
            raise OpError(f"voxel_size must be finite and > 0, got {voxel_size}")
        size, dtype = float(voxel_size), np.result_type(*clouds)
        moving, fixed = (_thin(cloud.astype(dtype, copy=False), size) for cloud in clouds)
        if initial is None:
            initial = _find_start(moving, fixed, _FEATURE_CELL * size, seed)
        normals: dict[str, Any] = {
            "source_normals": ops.eigen_features(moving, k=20).normals,
            "target_normals": ops.eigen_features(fixed, k=20).normals,
        }
        rough = ops.icp(moving, fixed, 4 * size, initial=initial, tolerance=0.01, **normals)
        tensors: list[Any] = [each for each in (source, target) if hasattr(each, "new_tensor")]
        if tensors:  # One tensor among its arguments makes an op return tensors.
            moving = tensors[0].new_empty(0).double().new_tensor(moving)
        return ops.icp(moving, fixed, size, initial=rough.transform, **normals)
    except (OpError, TypeError) as error:
        raise type(error)(re.sub(r"^(\w+: )?", "align: ", str(error), count=1)) from None
