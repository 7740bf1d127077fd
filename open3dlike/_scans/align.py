"""Registration without a starting pose."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from open3dlike import ops, return_types
from open3dlike._scans.starts import find_starts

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


def _search(source: Any, target: Any, thinned: Any, size: float, seed: int, nan_policy: str) -> Any:
    """The most confident pose, as `refine_starts` gives it."""
    scans, detail = _as_arrays(thinned), size
    # A voxel that leaves too few points is halved, as long as the scans have the detail for it.
    while 0 < (count := min(map(len, scans))) < _ENOUGH_POINTS:
        finer = _as_arrays(_thin_scans(source, target, detail / 2, seed, nan_policy))
        if min(map(len, finer)) < 1.1 * 2 ** (finer[0].shape[1] - 2) * count:
            break
        scans, detail = finer, detail / 2
    best = None
    for poses, cell in find_starts(scans, detail, seed) if count else ():
        if len(poses):
            found = _refine_starts(*thinned, size, max(cell, 2 * size), starts=poses)
            if best is None or found.confidence > best.confidence:
                best = found
            if best.confidence >= _BEYOND_DOUBT:
                break
    return best or _refine_starts(*thinned, size, 4 * size, np.eye(scans[0].shape[1] + 1))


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
        found = _search(source, target, thinned, size, seed, nan_policy)
    else:
        found = _refine_starts(*thinned, size, 4 * size, initial)
    return return_types.icp(*found[:-1])
