"""What the stand-ins for SciPy and scikit-learn share."""

import functools
import math
from typing import Any

import open3dlike

_internal: Any = vars(open3dlike.ops)["_internal"]

#: Our metric for each p of Minkowski's that we have.
METRICS = {1.0: "L1", 2.0: "euclidean", math.inf: "Linf"}


class Searches:
    """The ops of an index, on a number of threads that the process's setting does not change."""

    def __init__(self, threads: int) -> None:
        self.build = _internal.index_build.with_threads(threads)
        self.knn = _internal.index_knn.with_threads(threads)
        self.radius = _internal.index_radius.with_threads(threads)
        self.count = _internal.index_count.with_threads(threads)
        self.pairs = _internal.index_pairs.with_threads(threads)


on_threads = functools.cache(Searches)
