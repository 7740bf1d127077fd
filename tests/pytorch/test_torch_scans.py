import numpy as np
import pytest
from support.scan_reference import apply, hills, motion

import open3dlike
from open3dlike import ops

torch = pytest.importorskip("torch")
SOURCE = hills(np.random.default_rng(0), 3000)[0].astype(np.float32)
TARGET = apply(motion([0, 0, 0.02], [0.1, 0, 0]), SOURCE).astype(np.float32)


@pytest.mark.parametrize("register", [ops.icp, open3dlike.align])
def test_registration_takes_and_returns_tensors(register):
    wanted = register(SOURCE, TARGET, 0.3)
    for pair in (torch.tensor(SOURCE, requires_grad=True), TARGET), (SOURCE, torch.tensor(TARGET)):
        found = register(*pair, 0.3)
        assert isinstance(found.transform, torch.Tensor) and found.fitness == wanted.fitness
        np.testing.assert_array_equal(found.transform.detach().numpy(), wanted.transform)


def test_a_pose_names_the_scan_that_it_has_no_gradient_for():
    found = open3dlike.align(torch.tensor(SOURCE, requires_grad=True), TARGET, 0.3)
    with pytest.raises(NotImplementedError, match=r"^align: transform has no gradient for source"):
        found.transform.sum().backward()


def test_view_takes_tensors():
    pytest.importorskip("plotly")
    points = torch.tensor(SOURCE, requires_grad=True)
    trace = open3dlike.view(points, points[:, 0].bfloat16()).data[0]
    np.testing.assert_allclose(trace.marker.color, trace.x, rtol=0.01)
