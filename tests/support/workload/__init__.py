"""A digest of calls of every op that are large enough to be threaded.

Each module here yields the result arrays of one family from its `results(dtype)`.
"""

import hashlib
import importlib
import pkgutil

from support import FLOATS

FAMILIES = [
    importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)
]


def digest(integers_only=False):
    hashed = hashlib.sha256()
    for family in FAMILIES:
        for dtype in FLOATS:
            for array in family.results(dtype):
                if array.dtype.kind != "f" or not integers_only:
                    hashed.update(array.tobytes())
    return hashed.hexdigest()
