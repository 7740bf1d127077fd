"""A model that was exported with 0.3.0 still runs. It is the network of docs/onnx.md.

Its files are never made again.
"""

import numpy as np
from support.onnx_support import run, session_of

from released.record import STORED


def test_a_stored_model():
    with np.load(STORED / "0.3.0/net.npz") as arrays:
        [scores] = run(session_of(STORED / "0.3.0/net.onnx"), arrays["features"], arrays["indices"])
        np.testing.assert_allclose(scores, arrays["scores"], atol=1e-5)
