"""Random valid and broken calls of every op, as many as asked: sweep.py CALLS [SEED [PATTERN]].

It draws as open3dlike.testing does, but without Hypothesis' search, which would take most of the
time. A call that fails or crashes can be made again from its op and its seed.
"""

import collections
import re
import sys
from random import Random

from open3dlike.testing import check_call
from open3dlike.testing._break import break_call
from open3dlike.testing._draw import draw_call
from support import ALL_OPS


def try_seed(op, seed, check=check_call):
    random = Random(seed)
    is_broken = random.random() < 0.3
    call = draw_call(op, random, 20 if is_broken else random.choice([40, 300, 5000]))
    if call is None:
        return "not drawn"
    outcome = check_call(break_call(call, random)) if is_broken else check(call)
    return "broken" if is_broken else "refused" if isinstance(outcome, Exception) else "answered"


def sweep(op, seeds, check=check_call):
    outcomes = collections.Counter()
    for seed in seeds:
        try:
            outcomes[try_seed(op, seed, check)] += 1
        except Exception as error:
            error.add_note(f"in sweep.try_seed({op.__name__}, {seed})")
            raise
    return outcomes


if __name__ == "__main__":
    calls, first, pattern = [*sys.argv[1:], *["0", ""][len(sys.argv) - 2 :]]
    chosen = [op for op in ALL_OPS if re.search(pattern, op.__name__)]
    for op in chosen:
        print(op.__name__, end=" ", flush=True)
        print(dict(sweep(op, range(int(first), int(first) - int(calls) // -len(chosen)))))
