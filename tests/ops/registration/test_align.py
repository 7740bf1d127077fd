import numpy as np
import pytest
from support.scan_reference import MAP, apply, hills, laser_scan, motion, planar, unit

import open3dlike
from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels


def overlapping_scans(seed, shared=8.0):
    """Two samplings of which each shares a strip with the other, and the motion between them."""
    rng = np.random.default_rng(seed)
    source, target = (hills(rng, 20000, 24.0)[0] for _ in range(2))
    wanted = motion(unit(rng.normal(size=3)) * rng.uniform(1, np.pi), rng.normal(0, 30, 3))
    return (
        source[source[:, 0] < 12 + shared / 2],
        apply(wanted, target[target[:, 0] > 12 - shared / 2]),
        wanted,
    )


@pytest.mark.parametrize("seed", range(4))
def test_align_needs_no_start(seed):
    source, target, wanted = overlapping_scans(seed)
    shift = MAP * (seed == 3)
    found = open3dlike.align(source + shift, target + shift, 0.2, seed=seed)
    moved = apply(found.transform, source + shift) - shift
    np.testing.assert_allclose(moved, apply(wanted, source), atol=0.03)
    assert isinstance(found, open3dlike.return_types.icp) and 0.4 < found.fitness < 0.6
    assert found.converged


@pytest.mark.parametrize("seed", range(2))
def test_an_overlap_of_a_quarter_is_enough(seed):
    source, target, wanted = overlapping_scans(seed, 3.5)
    found = open3dlike.align(source.astype(np.float32), target.astype(np.float32), 0.2)
    np.testing.assert_allclose(apply(found.transform, source), apply(wanted, source), atol=0.1)
    assert found.converged


def test_scans_of_different_places_have_not_converged():
    source, target = (hills(np.random.default_rng(seed), 2500, 14.0)[0] for seed in (0, 1))
    assert not open3dlike.align(source, target * [1.4, 0.7, 1], 0.4).converged


@pytest.mark.parametrize("heading", [0.5, 2, -2.9])
def test_align_in_the_plane(heading):
    found = open3dlike.align(laser_scan(1, -0.7, heading), laser_scan(0, 0, 0), 0.05)
    wanted = planar(motion([0, 0, heading], [1, -0.7, 0]))
    np.testing.assert_allclose(found.transform, wanted, atol=0.01)
    assert found.converged


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_align_on_few_points_and_with_a_stray(count, dims):
    points = np.random.default_rng(0).random((count, dims))
    for source in points, np.vstack([points, np.full(dims, 1e9)]):
        found = open3dlike.align(source, points, 0.01)
        assert found.transform.shape == (dims + 1,) * 2 and np.isfinite(found.transform).all()
        assert count > 1 or not found.converged


def test_cliques_find_each_group_among_wrong_matches():
    rng = np.random.default_rng(0)
    source, target = rng.uniform(-10, 10, (2, 1000, 3))
    normals, other_normals = (unit(rng.normal(size=(1000, 3))) for _ in range(2))
    wanted = [motion([1, 2, 0], [3, 0, 1]), motion([0, -1, 1], [0, 2, 2])]
    for rows, pose in zip([slice(0, 14), slice(500, 509)], wanted, strict=True):
        target[rows], other_normals[rows] = (
            apply(pose, source[rows]),
            -normals[rows] @ pose[:3, :3].T,
        )
    poses = ops._internal.poses_from_matches(source, target, normals, other_normals, 0.1)
    np.testing.assert_allclose(poses[:2], wanted, atol=1e-9)


def test_align_from_a_start_and_with_missing_rows():
    source, target, wanted = overlapping_scans(0)
    source[::5] = np.nan
    found = open3dlike.align(
        source, target, 0.2, initial=wanted @ motion(shift=[0.3, 0, 0.2]), nan_policy="omit"
    )
    np.testing.assert_allclose(found.transform, wanted, atol=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": np.full((4, 3), np.nan)}, "source must be finite"),
        ({"target": np.ones((4, 2))}, "target has invalid shape"),
        ({"target": [[0, 0, 0], [1, 1, 1], [1e30, 0, 0]]}, r"target\[2\] .* too far"),
        ({"voxel_size": 0}, "voxel_size must"),
        ({"initial": np.zeros((4, 4))}, "initial must"),
    ],
)
def test_the_errors_of_align_name_its_arguments(change, message):
    with pytest.raises(OpError, match=f"^align: .*{message}"):
        open3dlike.align(**{"source": np.eye(3), "target": np.eye(3), "voxel_size": 1} | change)
