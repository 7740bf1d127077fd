"""Registration without a starting pose."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from open3dlike import ops, return_types
from open3dlike._scans.starts import Starts, find_starts

_ops: Any = vars(ops)["_internal"]
_thin_scans = _ops.thin_scans.named("align")
_refine_starts = _ops.refine_starts.named("align")

#: A pose of this confidence ends the search.
_BEYOND_DOUBT = 0.35
#: Features want at least so many points of each scan.
_ENOUGH_POINTS = 3000


def _as_arrays(scans: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    first, second = (each.detach().numpy() if hasattr(each, "detach") else each for each in scans)
    return first, second


def _in_detail(
    thinned: Any, size: float, thin: Callable[[float], Any]
) -> tuple[tuple[NDArray[Any], NDArray[Any]], float]:
    """Halves a voxel that leaves too few points, as long as the scans have the detail for it."""
    scans = _as_arrays(thinned)
    least_gain = 2.2 if scans[0].shape[1] == 3 else 1.5
    while 0 < (count := min(map(len, scans))) < _ENOUGH_POINTS:
        finer = _as_arrays(thin(size / 2))
        if min(map(len, finer)) < least_gain * count:
            break
        scans, size = finer, size / 2
    return scans, size


def _most_confident(thinned: Any, size: float, searches: Iterable[Starts]) -> Any:
    """As `refine_starts` gives it. Without any start, the scans are refined where they lie."""
    best = None
    for poses, cell in searches:
        if not len(poses):
            continue
        found = _refine_starts(*thinned, size, max(cell, 2 * size), None, poses, _BEYOND_DOUBT)
        has_stood_a_search = best is not None and best.converged
        if best is None or found.confidence > best.confidence:
            best = found
        if has_stood_a_search or best.confidence >= _BEYOND_DOUBT:
            break
    return best or _refine_starts(*thinned, size, 4 * size, np.eye(thinned[0].shape[1] + 1))


def align(
    source: ArrayLike,
    target: ArrayLike,
    voxel_size: float,
    *,
    initial: ArrayLike | None = None,
    seed: int = 0,
    nan_policy: Literal["raise", "omit"] = "raise",
) -> return_types.icp:
    """Register two scans that overlap, however they are turned.

    Both are thinned. Groups of matched FPFH features give several starts, and generalised ICP
    refines the one that `ops.pose_confidence` confirms best. An overlap of 40% is enough, and one
    of 20% mostly is. Trust the pose only if `converged` is true.

    Parameters
    ----------
    source, target : (N, 3) and (M, 3) arrays, or (N, 2) and (M, 2) in the plane
        The points to move, and those to move them onto.
    voxel_size : float
        The detail to work at: about 0.25 for a car's sweeps in metres, 0.03 for a room.
    initial : (4, 4) array, or (3, 3) in the plane, optional
        A rigid transform within a few voxels of the right one, in place of the search for a start.
    seed : int
        Fixes the result. Another seed shifts the voxels, and so makes another try.
    nan_policy : {"raise", "omit"}
        With "omit", a row with a NaN or infinite coordinate is left out instead of being an error.

    Returns
    -------
    return_types.icp
        For the thinned clouds, with pairs up to one voxel apart. If the source has over 10,000
        voxels, `fitness`, `rmse` and `information` are estimated from an even sample of them.

    See Also
    --------
    ops.icp, ops.pose_confidence, ops.fpfh, ops.fit_transform
    """
    thinned = _thin_scans(source, target, voxel_size, seed, nan_policy)
    size = float(voxel_size)
    if initial is None:
        thin = partial(_thin_scans, source, target, seed=seed, nan_policy=nan_policy)
        found = _most_confident(thinned, size, find_starts(*_in_detail(thinned, size, thin), seed))
    else:
        found = _refine_starts(*thinned, size, 4 * size, initial)
    return return_types.icp(*found[:-1])
