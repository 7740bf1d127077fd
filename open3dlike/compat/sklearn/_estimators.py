"""What our estimators share. Each is a subclass of its original, which does what we do not."""

import abc
from typing import Any

import joblib

import open3dlike
from open3dlike.compat._searches import METRICS

#: Beyond this many, scikit-learn's "auto" chooses brute force.
MOST_FEATURES_FOR_TREE = 15

_NAMED_METRICS = {
    **dict.fromkeys(["euclidean", "l2"], "euclidean"),
    **dict.fromkeys(["manhattan", "cityblock", "l1"], "L1"),
    "chebyshev": "Linf",
}


class StandIn(metaclass=abc.ABCMeta):  # noqa: B024
    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        """The originals, which old pickles give, stay instances of what now has their name."""
        is_ours = cls.__module__.startswith(f"{__package__}.")
        if is_ours and cls.__bases__[-1].__name__ == cls.__name__:
            return cls.__bases__[-1] in other.__mro__
        return NotImplemented


def our_metric(estimator: Any) -> str | None:
    """None if the estimator's parameters are for the original, or not even valid."""
    metric, algorithm, p = estimator.metric, estimator.algorithm, estimator.p
    if not isinstance(metric, str) or not isinstance(algorithm, str):
        return None
    if algorithm not in ("auto", "brute", "kd_tree", "ball_tree") or estimator.metric_params:
        return None
    if metric == "minkowski":
        return None if p is None else METRICS.get(p)
    return _NAMED_METRICS.get(metric)


def is_radius_faster_there(metric: str, is_brute: bool, features: int) -> bool:
    """The original's brute force multiplies matrices. That beats a tree which rules little out."""
    return is_brute and metric == "euclidean" and features >= 8


def thread_count(n_jobs: int | None, is_brute: bool) -> int:
    """scikit-learn's brute force takes OpenMP's threads, whatever `n_jobs` says."""
    if is_brute:
        return open3dlike.get_num_threads()
    return int(joblib.effective_n_jobs(n_jobs))
