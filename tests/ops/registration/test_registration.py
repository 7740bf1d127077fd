import numpy as np
import pytest
from support import FLOATS, assert_same
from support.scan_reference import (
    MAP,
    apply,
    hills,
    icp_equations,
    laser_scan,
    motion,
    planar,
    unit,
)

from open3dlike import OpError, ops

pytestmark = pytest.mark.kernels
METHODS = ["point", "plane", "gicp"]
SMALL_MOTION = motion([0.02, -0.01, 0.03], [0.1, -0.15, 0.05])


def assert_rigid(transform):
    np.testing.assert_allclose(transform[:3, :3] @ transform[:3, :3].T, np.eye(3), atol=1e-14)
    assert np.linalg.det(transform[:3, :3]) > 0 and transform[3].tolist() == [0, 0, 0, 1]


def kabsch(source, target):
    u, _, vt = np.linalg.svd((target - target.mean(axis=0)).T @ (source - source.mean(axis=0)))
    transform = np.eye(4)
    transform[:3, :3] = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    transform[:3, 3] = target.mean(axis=0) - transform[:3, :3] @ source.mean(axis=0)
    return transform


@pytest.mark.parametrize("dtype", FLOATS)
def test_fit_transform_is_least_squares_and_never_mirrors(dtype):
    rng = np.random.default_rng(0)
    for count in 3, 4, 77, 20000:
        for scale in [1, 1, 1], [3, 1, 0], [1, 0.01, 0.002]:
            source = (rng.normal(size=(count, 3)) * scale).astype(dtype)
            moved = apply(motion(rng.normal(0, 2, 3), [4, 5, 6]), source)
            for target in moved + rng.normal(0, 1e-3, moved.shape), moved * [1, 1, -1]:
                transform, inliers = ops.fit_transform(source, target.astype(dtype))
                wanted = kabsch(source.astype(float), target.astype(dtype).astype(float))
                np.testing.assert_allclose(transform, wanted, atol=1e-8)
                assert_rigid(transform)
                assert inliers.all()


@pytest.mark.parametrize("angle", [0, 1e-9, 1, np.pi - 1e-9, np.pi])
def test_a_line_is_turned_no_more_than_it_must_be(angle):
    line, wanted = np.arange(9)[:, None] * [0.6, 0.8, 0], motion([0, 0, angle], [1, 2, 3])
    transform = ops.fit_transform(line, apply(wanted, line)).transform
    assert_rigid(transform)
    np.testing.assert_allclose(apply(transform, line), apply(wanted, line), atol=1e-12)
    assert np.trace(transform) == pytest.approx(np.trace(wanted))


@pytest.mark.parametrize(("count", "shift"), [(200, 0), (20000, 0), (1000, MAP)])
def test_fit_transform_with_nine_in_ten_matches_wrong(count, shift):
    rng = np.random.default_rng(count)
    source, is_right = rng.uniform(-10, 10, (count, 3)), np.arange(count) % 10 == 0
    target = apply(motion([2, 1, -1], [3, 0, 1]), source) + rng.normal(0, 0.01, source.shape)
    target[~is_right] = np.roll(target[~is_right], 1, axis=0)
    transform, inliers = ops.fit_transform(source + shift, target + shift, 0.06)
    assert_same(inliers, is_right)
    wanted = apply(kabsch(source[is_right], target[is_right]), source)
    np.testing.assert_allclose(apply(transform, source + shift) - shift, wanted, atol=1e-7)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("error", [[0, 3, 1], [1.2, 1.6, 0]])
def test_a_wrong_match_among_matches_on_a_line(dtype, error):
    line = np.arange(20)[:, None] * [0.6, 0.8, 0]
    target = line + np.outer(np.arange(20) == 7, error)
    target = apply(motion([0, 0, 1], [1, 2, 3]), target)
    transform, inliers = ops.fit_transform(line.astype(dtype), target.astype(dtype), 0.01)
    assert_same(inliers, np.arange(20) != 7)
    np.testing.assert_allclose(transform, motion([0, 0, 1], [1, 2, 3]), atol=1e-5)


@pytest.mark.parametrize("threshold", [None, 0.01])
@pytest.mark.parametrize("distance", [1e3, 1e5, 1e7, 1e10])
def test_a_far_match_leaves_the_others_their_say(distance, threshold):
    rng = np.random.default_rng(0)
    for row in 0, 20:
        source, wanted = rng.normal(size=(30, 3)), motion(rng.normal(size=3), [4, 5, 6])
        source[row] = distance * unit(rng.normal(size=3))
        target = apply(wanted, source)
        transform, inliers = ops.fit_transform(source, target, threshold)
        assert_rigid(transform)
        assert inliers.all() and abs(apply(transform, source) - target).max() < 1e-13 * distance


def two_scans(count=700, dtype=np.float64):
    rng = np.random.default_rng(0)
    (source, source_normals), (target, target_normals) = hills(rng, count), hills(rng, count)
    normals = source_normals, target_normals @ SMALL_MOTION[:3, :3].T
    return source.astype(dtype), apply(SMALL_MOTION, target).astype(dtype), normals


@pytest.mark.parametrize("huber", [None, 0.05])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("method", METHODS)
def test_a_step_of_icp_solves_the_stated_equations(method, dtype, huber):
    source, target, normals = two_scans(dtype=dtype)
    start, given = motion([0, 0.01, 0.3], [1.5, -1, 0]), (source, target)
    found = ops.icp(
        *given,
        0.5,
        method=method,
        initial=start,
        max_iterations=1,
        huber=huber,
        source_normals=(3 * normals[0]).astype(dtype),
        target_normals=(-2 * normals[1]).astype(dtype),
    )
    fitness, _, hessian, gradient = icp_equations(*given, start, 0.5, method, normals, huber)
    assert 0.3 < fitness < 0.95 and found.iterations == 1 and not found.converged
    np.testing.assert_allclose(found.information, hessian, atol=1e-5 * hessian.max())
    turn = -np.linalg.solve(hessian, gradient)[:3]
    wanted, slack = motion(turn)[:3, :3] @ start[:3, :3], np.linalg.norm(turn) ** 3 + 1e-6
    np.testing.assert_allclose(found.transform[:3, :3], wanted, atol=slack)
    at_the_end = icp_equations(*given, found.transform, 0.5, method, normals)[:2]
    np.testing.assert_allclose([found.fitness, found.rmse], at_the_end, rtol=1e-6)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("method", METHODS)
def test_icp_finds_the_motion_of_a_copy(method, dtype):
    source = two_scans(2000, dtype)[0]
    target = apply(SMALL_MOTION, source).astype(dtype)
    found = ops.icp(
        source, target[::-1], 1, method=method, initial=np.round(motion([0, 0, 0.01]), 3)
    )
    np.testing.assert_allclose(found.transform, SMALL_MOTION, atol=1e-4)
    assert_rigid(found.transform)
    assert found.converged is True and found.fitness == 1 and found.rmse < 1e-4


@pytest.mark.parametrize("method", METHODS)
def test_icp_on_a_map_finds_the_alignment_of_the_origin(method):
    source, target, _ = two_scans(3000)
    near, far = (ops.icp(source + at, target + at, 1, method=method) for at in (0, MAP))
    moved = apply(far.transform, source + MAP) - MAP
    np.testing.assert_allclose(moved, apply(near.transform, source), atol=1e-6)
    np.testing.assert_allclose(
        far.information, near.information, atol=1e-6 * near.information.max()
    )
    assert (far.iterations, far.fitness) == (near.iterations, near.fitness)


def test_missing_normals_come_from_twenty_neighbours():
    source, target, _ = two_scans()
    normals = [ops.eigen_features(each, k=20).normals for each in (source, target)]
    given = ops.icp(source, target, 1, source_normals=normals[0], target_normals=normals[1])
    assert_same(ops.icp(source, target, 1), given)


def test_a_pair_that_lacks_a_normal_is_skipped():
    source, _, (normals, _) = two_scans()
    lacking = normals.copy()
    lacking[:100], lacking[100:175] = np.nan, 0
    for method, side, fitness in [
        ("gicp", "source", 0.75),
        ("gicp", "target", 0.75),
        ("plane", "target", 0.75),
        ("plane", "source", 1),
        ("point", "target", 1),
    ]:
        found = ops.icp(source, source + 1e-4, 1, method=method, **{f"{side}_normals": lacking})
        assert found.fitness == fitness and found.rmse < 1e-8


def test_convergence_is_the_size_of_a_step():
    grid = np.indices((6, 5, 4)).reshape(3, -1).T - [2.5, 2, 1.5]
    target = apply(motion([0, 0, 0.01], [0.02, 0, 0]), grid)
    step = np.sqrt(((target - grid) ** 2).sum(axis=1).mean())
    for factor, iterations in (1.01, 1), (0.99, 2):
        found = ops.icp(grid, target, 0.5, method="point", tolerance=factor * step / 0.5)
        assert found.converged and found.iterations == iterations


@pytest.mark.parametrize("dtype", FLOATS)
def test_free_directions_keep_their_start_and_show_in_the_information(dtype):
    rng, tilt = np.random.default_rng(0), motion([0.3, 0.5, 0.1])
    source, target = (apply(tilt, rng.random((2000, 3)) * [9, 9, 0]) for _ in range(2))
    along, normal = 0.3 * tilt[:3, 0], tilt[:3, 2]
    source, target = source.astype(dtype), (target + 0.2 * normal).astype(dtype)
    found = ops.icp(source, target, 1, method="plane", initial=motion(shift=along))
    np.testing.assert_allclose(found.transform, motion(shift=along + 0.2 * normal), atol=1e-5)
    values = np.linalg.eigvalsh(found.information)
    assert values[2] < 1e-8 * values[3]


@pytest.mark.parametrize("method", METHODS)
def test_no_pairs_give_the_start(method):
    source = two_scans(50)[0]
    for pair in (source, source + 99), (source[:0], source), (source, source[:0]):
        found = ops.icp(*pair, 1, method=method, initial=SMALL_MOTION)
        assert_same(found, (SMALL_MOTION, 0.0, np.nan, 0, False, np.zeros((6, 6))))


def test_the_boundary_is_included_and_no_iterations_only_evaluate():
    found = ops.icp([[0, 0, 0], [0, 0, 9]], [[3, 4, 0]], 5, method="point", max_iterations=0)
    assert_same(found[:5], (np.eye(4), 0.5, 5.0, 0, False))
    assert np.diag(found.information).tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("start", [np.diag([2, 2, 2, 1]), np.diag([1, 1, -1, 1]), SMALL_MOTION.T])
def test_a_start_that_is_not_rigid_is_refused(start):
    with pytest.raises(OpError, match="initial must"):
        ops.icp(np.eye(3), np.eye(3), 1, initial=start)


def test_a_start_may_be_printed_to_three_decimals():
    rng = np.random.default_rng(0)
    for _ in range(300):
        pose = motion(rng.normal(0, 2, 3), rng.normal(0, 9, 3))
        found = ops.icp(np.eye(3), apply(pose, np.eye(3)), 1, method="point", initial=pose.round(3))
        np.testing.assert_allclose(found.transform, pose, atol=1e-3)
        assert_rigid(found.transform)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_laser_scans_register_in_the_plane(method, dtype):
    source, target = (laser_scan(*pose).astype(dtype) for pose in [(0.3, -0.1, 0.15), (0, 0, 0)])
    wanted = planar(motion([0, 0, 0.15], [0.3, -0.1, 0]))
    found = ops.icp(source, target, 0.5, method=method, max_iterations=99, initial=np.eye(3))
    np.testing.assert_allclose(found.transform, wanted, atol=0.02)
    assert found.converged and found.information.shape == (3, 3)
    assert np.linalg.eigvalsh(found.information)[0] > 1


@pytest.mark.parametrize("method", METHODS)
def test_laser_scans_padded_with_zeros_are_right_or_not_converged(method):
    padded = [np.pad(laser_scan(*pose), [(0, 0), (0, 1)]) for pose in [(0.3, 0, 0.15), (0, 0, 0)]]
    found = ops.icp(*padded, 0.5, method=method, max_iterations=99)
    is_right = abs(found.transform - motion([0, 0, 0.15], [0.3, 0, 0])).max() < 0.05
    assert found.converged == is_right and (is_right or method != "point")


def test_a_small_scan_needs_only_the_normals_of_its_pairs():
    source, target, _ = two_scans(3000)
    given = ops.icp(source[:300], target, 1, target_normals=ops.eigen_features(target, 20).normals)
    np.testing.assert_allclose(ops.icp(source[:300], target, 1)[0], given[0], atol=1e-12)
