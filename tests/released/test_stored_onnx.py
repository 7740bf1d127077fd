"""A model that was exported with 0.3.0 still runs. It is the network of docs/onnx.md.

Its files are never made again.
"""

import json

import numpy as np
from support.onnx_support import run, session_of

from open3dlike import ops
from released.record import STORED


def test_a_stored_model():
    with np.load(STORED / "0.3.0/net.npz") as arrays:
        [scores] = run(session_of(STORED / "0.3.0/net.onnx"), arrays["features"], arrays["indices"])
        np.testing.assert_allclose(scores, arrays["scores"], atol=1e-5)


def test_the_internal_ops_that_models_name_keep_their_parameters():
    """A node keys its arguments by name, so an op may gain only those that have defaults."""
    for name, stored in json.loads((STORED / "0.3.0/internal_ops.json").read_text()).items():
        schema = getattr(ops._internal, name).schema
        kinds = {each.name: each.kind for each in schema.arguments}
        assert stored["arguments"].items() <= kinds.items(), name
        needed = {each.name for each in schema.arguments if not each.has_default}
        assert needed <= stored["arguments"].keys(), name
        assert [each.name for each in schema.returns] == stored["results"], name
