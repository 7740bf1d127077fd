"""Arguments as SciPy reads them, with its kinds of error."""

import operator
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from open3dlike.compat._searches import Searches, on_threads


def check_finite(values: NDArray[np.float64], name: str) -> None:
    """For after an op has refused them, since its message offers an option that is not here."""
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite, check for nan or inf values") from None


def searches_for(workers: Any) -> Searches:
    count = 1 if workers is None else operator.index(workers)
    if count < 1 and count != -1:
        raise ValueError(f"Invalid number of workers {count}, must be -1 or > 0")
    cpus = os.cpu_count() or 1
    return on_threads(cpus if count == -1 else min(count, cpus))


def read_ranks(k: Any) -> NDArray[np.intp]:
    """Which neighbours are wanted, counted from 1."""
    if k is None:
        raise ValueError("k must be an integer or a sequence of integers")
    ranks = np.array(np.arange(1, k + 1) if np.ndim(k) == 0 else k, np.intp)
    if ranks.ndim != 1 or not ranks.size or ranks.min() < 1:
        raise ValueError(f"k must be an integer or a sequence of integers from 1, got {k!r}")
    return ranks
