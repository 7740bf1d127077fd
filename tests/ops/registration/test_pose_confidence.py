import functools

import numpy as np
import pytest
from support import FLOATS
from support.scan_reference import MAP, apply, hills, laser_scan, motion, planar

from open3dlike import OpError, ops, simulate_sweep

pytestmark = pytest.mark.kernels
POSE = motion([0.5, -1, 2], [3, 1, -2])


@functools.cache
def street(seed=0, distance=0.0):
    sweep = simulate_sweep(seed, distance=distance)
    return sweep[ops.voxel_sample(sweep, 0.25).indices]


def two_samplings(count=5000):
    rng = np.random.default_rng(0)
    return hills(rng, count)[0], apply(POSE, hills(rng, count)[0])


def test_a_sweep_that_is_stuck_on_its_road_has_not_converged():
    source, target = street(distance=1.5), street()
    stuck = ops.icp(source, target, 1)
    assert stuck.transform[0, 3] < 0.5 and stuck.fitness > 0.7 and stuck.iterations < 30
    assert not stuck.converged and ops.pose_confidence(source, target, stuck.transform) < 0.1
    right = ops.icp(source, target, 1, initial=motion(shift=[1.3, 0, 0]))
    assert right.transform[0, 3] == pytest.approx(1.5, abs=0.02)
    assert right.converged and ops.pose_confidence(source, target, right.transform) > 0.5


def test_another_street_confirms_nothing():
    assert not ops.icp(street(5), street(), 1).converged


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("count", [700, 5000, 40000])
def test_right_and_wrong_poses_of_a_surface(count, dtype):
    source, target = (each.astype(dtype) for each in two_samplings(count))
    assert 0.4 < ops.pose_confidence(source, target, POSE) <= 1
    for error in motion(shift=[2, 0, 0]), motion(shift=[0, 0, 0.5]), motion([0, 0, 0.4]):
        assert 0 <= ops.pose_confidence(source, target, POSE @ error) < 0.15


def test_it_is_the_same_both_ways_at_any_scale_and_on_a_map():
    source, target = two_samplings()
    wanted = pytest.approx(ops.pose_confidence(source, target, POSE), abs=1e-3)
    assert ops.pose_confidence(target, source, np.linalg.inv(POSE)) == wanted
    for scale in 1e-9, 1e9:
        pose = np.diag([scale] * 3 + [1]) @ POSE @ np.diag([1 / scale] * 3 + [1])
        assert ops.pose_confidence(source * scale, target * scale, pose) == wanted
    pose = motion(shift=MAP) @ POSE @ motion(shift=-MAP)
    assert ops.pose_confidence(source + MAP, target + MAP, pose) == wanted


def test_parts_and_other_densities_confirm_a_right_pose():
    source, target = two_samplings(40000)
    left, right = source[source[:, 0] < 6], apply(POSE, source[1::2][source[1::2, 0] > 4] + 1e-3)
    corner = source[(source[:, :2] < 4).all(axis=1)]
    for pair in (
        (left[::2], right),
        (corner, target),
        (source, target[:800]),
        (corner, target[:4000]),
    ):
        assert ops.pose_confidence(*pair, POSE) > 0.25
        assert ops.pose_confidence(*pair, POSE @ motion(shift=[1.5, 0, 0])) < 0.15


@pytest.mark.parametrize("noise", [0, 0.01, 0.05])
@pytest.mark.parametrize("shape", ["plane", "corridor"])
def test_a_direction_that_nothing_holds_is_not_confirmed(shape, noise):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 10, (2, 9000, 3))
    points[:, :, 2] = 0
    if shape == "corridor":
        points[:, :3000] = points[:, :3000, [0, 2, 1]]
        points[:, 3000:6000] = points[:, 3000:6000, [0, 2, 1]] + [0, 10, 0]
    points += rng.normal(0, noise, points.shape)
    assert ops.pose_confidence(*points, np.eye(4)) < 0.1


@pytest.mark.parametrize("count", [1, 2, 4, 50, 3000])
def test_points_that_fill_space_confirm_only_their_copy(count):
    cloud, other = np.random.default_rng(0).random((2, count, 3))
    assert ops.pose_confidence(cloud, cloud[::-1], np.eye(4)) == 1
    assert ops.pose_confidence(cloud, other, np.eye(4)) < 0.1
    if count > 1000:
        partly = np.vstack([cloud[:2000], other[2000:]])
        assert ops.pose_confidence(cloud, partly, np.eye(4)) == pytest.approx(2 / 3, abs=0.1)


def test_laser_scans():
    source, target = laser_scan(1, -0.5, 2), laser_scan(0, 0, 0)
    right = motion([0, 0, 2], [1, -0.5, 0])
    assert ops.pose_confidence(source, target, planar(right)) > 0.5
    for error in motion(shift=[0.3, 0, 0]), motion([0, 0, 0.15]), motion([0, 0, np.pi]):
        assert ops.pose_confidence(source, target, planar(error @ right)) < 0.15


def test_strays_piles_and_missing_rows_change_little():
    source, target = two_samplings(30000)
    wanted = ops.pose_confidence(source, target, POSE)
    missing = np.insert(source, np.arange(0, 30000, 3), np.nan, axis=0)
    assert ops.pose_confidence(missing, target, POSE, nan_policy="omit") == wanted
    source[:18000], source[-3:], target[0] = 0, [[1e6], [1e30], [-1e300]], 1e300
    assert ops.pose_confidence(source, target, POSE) == pytest.approx(wanted, abs=0.15)


def test_nothing_confirms_nothing():
    for pair in (np.eye(3)[:0], np.eye(3)), (np.eye(3), np.eye(3)[:0]):
        assert ops.pose_confidence(*pair, np.eye(4)) == 0


@pytest.mark.parametrize("transform", [np.diag([2, 2, 2, 1]), POSE.T, np.eye(3), POSE * np.nan])
def test_a_bad_transform_is_named(transform):
    with pytest.raises(OpError, match=r"^pose_confidence: transform (must|has)"):
        ops.pose_confidence(np.eye(3), np.eye(3), transform)
