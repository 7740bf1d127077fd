"""Arguments as SciPy reads them, with its kinds of error."""

import operator
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from open3dlike.compat._searches import Searches, on_threads

_ROUNDING = 1e-10


def check_finite(values: NDArray[np.float64], name: str) -> None:
    """For after an op has refused them, since its message offers an option that is not here."""
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite, check for nan or inf values") from None


def searches_for(workers: Any) -> Searches:
    count = 1 if workers is None else operator.index(workers)
    if count < 1 and count != -1:
        raise ValueError(f"Invalid number of workers {count}, must be -1 or > 0")
    cpus = os.cpu_count()
    if count != -1:
        return on_threads(min(count, cpus or count))
    if cpus is None:
        raise NotImplementedError("Cannot determine the number of CPUs, which workers=-1 needs")
    return on_threads(cpus)


def widen(radius: Any, eps: float) -> Any:
    """Programs pass `eps` to keep the neighbours that rounding has put just beyond the radius."""
    return radius * (1 + min(eps, _ROUNDING)) if eps > 0 else radius


def read_ranks(k: Any) -> NDArray[np.intp]:
    """Which neighbours are wanted, counted from 1."""
    if k is None:
        raise ValueError("k must be an integer or a sequence of integers")
    is_count: bool = np.isscalar(k)
    ranks = np.array(np.arange(1, k + 1) if is_count else k, np.intp)
    if ranks.ndim != 1 or not ranks.size or ranks.min() < 1:
        raise ValueError(f"k must be an integer or a sequence of integers from 1, got {k!r}")
    return ranks
