"""eigen_features on 50 million float64 points in map coordinates: its time and peak memory."""

import resource
import time

import numpy as np
from job import scan

import open3dlike

COUNT = 50_000_000


def tiled_survey():
    survey, points = scan("aerial"), np.empty((COUNT, 3))
    step = np.ptp(survey, axis=0) * [1, 1, 0]
    for tile, first in enumerate(range(0, COUNT, len(survey))):
        points[first : first + len(survey)] = survey[: COUNT - first] + step * [
            *divmod(tile, 22),
            0,
        ]
    return points


if __name__ == "__main__":
    points = tiled_survey()
    start = time.perf_counter()
    with open3dlike.progress():
        shape = open3dlike.ops.eigen_features(points, k=30)
    seconds = time.perf_counter() - start
    held = points.nbytes + sum(each.nbytes for each in shape)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{seconds:.1f} s on {open3dlike.get_num_threads()} threads")
    print(f"Peak memory {peak / 1e9:.2f} GB: {peak / held:.2f}x input plus output (target: 3x)")
