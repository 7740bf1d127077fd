"""What a call costs when there is next to nothing to do."""

from functools import partial

import numpy as np
from job import Job, Peer

from open3dlike import ops

JOBS = [
    Job(
        "reduce_subarrays_sum, 8 values in 2 rows",
        lambda: np.arange(8, dtype=np.float32),
        lambda values: partial(ops.reduce_subarrays_sum, values, np.array([0, 3, 8])),
        2,
        [Peer("np.add", lambda values: partial(np.add, values, values), None)],
        repeat=20000,
    )
]
