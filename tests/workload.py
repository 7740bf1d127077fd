"""A digest of calls of every op that are large enough to be threaded.

Each workload_*.py yields the result arrays of one family from its `results(dtype)`.
"""

import hashlib
import importlib

from support import FLOATS, TESTS

FAMILIES = [importlib.import_module(path.stem) for path in sorted(TESTS.glob("workload_*.py"))]


def digest(integers_only=False):
    hashed = hashlib.sha256()
    for family in FAMILIES:
        for dtype in FLOATS:
            for array in family.results(dtype):
                if array.dtype.kind != "f" or not integers_only:
                    hashed.update(array.tobytes())
    return hashed.hexdigest()
