import contextlib
import copy
import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import FLOATS, assert_same
from support.polls import POLL_WORK, count_polls, load_saboteur
from support.scan_reference import MAP, apply, hills, laser_scan, motion

import open3dlike
from open3dlike import Index, OpError, VoxelMap, ops

pytestmark = pytest.mark.kernels
SMALL_MOTION = motion([0.02, -0.01, 0.03], [0.1, -0.15, 0.05])


def map_of(voxel_size, *clouds):
    world = VoxelMap(voxel_size)
    for cloud in clouds:
        world.insert(cloud)
    return world


def first_in_each_voxel(points, size):
    _, firsts = np.unique(np.floor(points.astype(float) / size), axis=0, return_index=True)
    return points[np.sort(firsts)]


def assert_nearest(world, queries, k):
    squares = ((queries[:, None].astype(float) - world.points.astype(float)) ** 2).sum(axis=2)
    wanted = np.argsort(squares, axis=1, kind="stable")[:, :k]
    indices, distances = world.knn(queries, k)
    assert_same(indices, wanted)
    wanted = np.sqrt(np.take_along_axis(squares, wanted, axis=1))
    np.testing.assert_allclose(distances, wanted, rtol=1e-7)


CLOUDS = {
    "dense": lambda rng: rng.normal(0, 1, (900, 3)),
    "sparse": lambda rng: rng.normal(0, 300, (400, 3)),
    "a lattice": lambda rng: rng.integers(-6, 6, (700, 3)) * 0.3,
    "every scale": lambda rng: rng.normal(size=(400, 3)) * 10 ** rng.uniform(-2, 13, (400, 1)),
    "on a map": lambda rng: rng.normal(0, 2, (600, 3)) + MAP,
    "in the plane": lambda rng: rng.normal(0, 4, (900, 2)),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_map_follows_its_insertions_and_removals(cloud, dtype):
    rng, world, wanted = np.random.default_rng(0), VoxelMap(0.3), None
    for step in range(3):
        points = CLOUDS[cloud](rng).astype(dtype)
        world.insert(points)
        wanted = first_in_each_voxel(points if wanted is None else np.vstack([wanted, points]), 0.3)
        assert_same(world.points, wanted)
        for k in 1, 5, 100:
            assert_nearest(world, np.vstack([CLOUDS[cloud](rng)[:40], points[:9] * 50]), k)
        distances = np.sqrt(((wanted.astype(float) - wanted[step]) ** 2).sum(axis=1))
        radius = np.sort(distances)[len(wanted) // 3]
        world.remove_beyond(wanted[step], radius)
        wanted = wanted[distances <= radius]
        assert len(world) == len(wanted)
        assert_nearest(world, points[:40], 3)


def test_an_empty_map_and_short_rows():
    world = VoxelMap(1)
    for _ in range(2):
        assert len(world) == 0 and world.points.shape == (0, 3)
        assert_same(world.knn([0, 0, 0], 1), ([[-1]], [[np.inf]]))
        assert ops.icp(np.eye(3), world, 1).fitness == 0
        world.insert([[np.nan, 0, 0], [3, 4, 0]], nan_policy="omit")
        found = world.knn([[0, 0, 0], [0, np.inf, 0]], 2, nan_policy="omit")
        assert_same(found, ([[0, -1], [-1, -1]], [[5.0, np.inf], [np.nan, np.nan]]))
        world.remove_beyond([0, 0, 0], 1)


def test_the_points_widen_with_what_comes():
    world = map_of(1, np.float32([[0.1, 0, 0]]), np.float64([[2.1, 0, 0]]))
    assert_same(np.asarray(world), np.float64([[np.float32(0.1), 0, 0], [2.1, 0, 0]]))


def scan_and_map(dtype=np.float64):
    rng = np.random.default_rng(0)
    ground = apply(SMALL_MOTION, hills(rng, 9000)[0]).astype(dtype)
    return hills(rng, 1500, 8.0)[0].astype(dtype), ground


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("method", ["point", "plane", "gicp"])
def test_a_kept_target_gives_the_result_of_its_points(method, dtype):
    scan, ground = scan_and_map(dtype)
    world = map_of(0.1, ground[:3000])
    for change in lambda: world.insert(ground), lambda: world.remove_beyond([4, 4, 0], 6), len:
        wanted = ops.icp(scan, world.points, 0.5, method=method)
        index = Index(world.points)
        for target in world, world, index, index:  # The second time, they know the normals.
            found = ops.icp(scan, target=target, max_distance=0.5, method=method)
            assert isinstance(found, open3dlike.return_types.icp)
            np.testing.assert_allclose(found.transform, wanted.transform, atol=1e-5)
            assert (found.fitness, found.converged) == (wanted.fitness, wanted.converged)
            assert ops.pose_confidence(scan, target, SMALL_MOTION) == pytest.approx(
                ops.pose_confidence(scan, world.points, SMALL_MOTION), abs=1e-3
            )
        if change is not len:
            change()
    assert wanted.converged or method == "point"


def test_kept_targets_in_the_plane_and_of_another_dtype():
    scan, walls = laser_scan(0.2, 0.1, 0.05), laser_scan(0, 0, 0).astype(np.float32)
    for target in map_of(0.02, walls), Index(walls):
        found = ops.icp(scan, target, 0.5)
        np.testing.assert_allclose(found.transform[:2, 2], [0.2, 0.1], atol=0.01)
        assert found.converged


def test_an_index_takes_normals_and_missing_rows():
    scan, ground = scan_and_map()
    ground[::7] = np.nan
    normals = ops.eigen_features(ground, 9, nan_policy="omit").normals
    for given in None, normals:
        wanted = ops.icp(scan, ground, 0.5, target_normals=given, nan_policy="omit")
        found = ops.icp(scan, Index(ground, nan_policy="omit"), 0.5, target_normals=given)
        np.testing.assert_allclose(found.transform, wanted.transform, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda world: VoxelMap(0), "^VoxelMap: voxel_size must"),
        (
            lambda world: world.insert([[5, 5, 5], [0, np.nan, 0]]),
            "^VoxelMap.insert: points must be fin",
        ),
        (lambda world: world.insert([[5, 5, 5], [0, 1e30, 0]]), r"points\[1\] .* too far"),
        (lambda world: world.insert([[5, 5]]), "points must have 3 coordinates"),
        (lambda world: world.knn([5, 5], 1), "queries must have 3 coordinates"),
        (lambda world: world.knn([5, 5, 5], 0), "k must"),
        (lambda world: world.remove_beyond([5, 5], 1), "center must have 3"),
        (lambda world: world.remove_beyond([5, 5, 5], -1), "radius must"),
        (lambda world: ops.icp([[5, 5]], world, 1), "^icp: source must have 3"),
        (lambda world: ops.icp(np.eye(3), world, 1, target_normals=np.eye(3)), "target_normals"),
        (lambda world: ops.icp(np.eye(3), Index(np.eye(4)), 1), "target must have 3"),
        (lambda world: ops.icp(np.eye(3), Index(np.eye(3), [0, 1, 3]), 1), "target must be"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    world = map_of(0.5, np.eye(3))
    with pytest.raises(OpError, match=message):
        call(world)
    world.insert(np.eye(3))
    assert_same(world.points, np.eye(3))


def test_an_interrupted_insertion_adds_nothing():
    saboteur, rng = load_saboteur(), np.random.default_rng(0)
    insert, points_of = saboteur.op("voxel_map_insert"), saboteur.op("voxel_map_points")
    first, more = rng.normal(0, 2, (500, 3)), rng.normal(0, 20, (POLL_WORK + 9, 3))
    wanted, failures = first_in_each_voxel(np.vstack([first, more]), 1), 0
    for site in itertools.count():
        world = saboteur.op("voxel_map_create")(1)
        insert(world, first)
        saboteur.doom(site, 0)
        with contextlib.suppress(MemoryError, RuntimeError):
            insert(world, more)
        has_failed = saboteur.injected()
        saboteur.doom(-1, 0)
        if not has_failed:
            break
        assert_same(points_of(world), first_in_each_voxel(first, 1))
        insert(world, more)
        assert_same(points_of(world), wanted)
        failures += 1
    assert failures >= 3


def test_the_work_of_icp_does_not_grow_with_the_map():
    scan, ground = scan_and_map()
    op, work = load_saboteur().op, []
    for copies in 1, 30:
        world = op("voxel_map_create")(0.1)
        op("voxel_map_insert")(world, np.vstack(ground + 99 * np.arange(copies)[:, None, None]))
        polls = count_polls(ops._internal.icp_onto_kept, scan[:1000], None, world, 0.5)
        work.append(polls.total + sum(loop.pieces for loop in polls.loops))
    assert work[1] <= 1.1 * work[0]


#: The state in format 1.
STORED = (1, 0.5, np.float32([[0, 0, 0], [3, 4, 0]]), {})


def test_pickles():
    scan, ground = scan_and_map(np.float32)
    world = map_of(0.1, ground)
    world.name = "the hills"
    for again in pickle.loads(pickle.dumps(world)), copy.copy(world):
        assert_same(again.points, world.points)
        assert_same(ops.icp(scan, again, 0.5), ops.icp(scan, world, 0.5))
        again.insert([[99, 0, 0]])
        assert (again.name, again.voxel_size, len(again)) == ("the hills", 0.1, len(world) + 1)
    assert_same(map_of(0.5, STORED[2]).__getstate__()[:3], STORED[:3])
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        VoxelMap.__new__(VoxelMap).__setstate__((2, *STORED[1:]))


def test_readers_see_whole_insertions_while_another_thread_inserts():
    scan, ground = scan_and_map()
    parts = np.array_split(ground, 12)
    world, alone, answers = map_of(0.1, parts[0]), VoxelMap(0.1), set()
    for part in parts:
        alone.insert(part)
        answers |= {ops.icp(scan[:600], alone, 0.5).transform.tobytes(), len(alone)}
    has_read, is_done = threading.Semaphore(0), threading.Event()

    def read():
        seen = set()
        while not is_done.is_set():
            seen |= {ops.icp(scan[:600], world, 0.5).transform.tobytes(), len(world.points)}
            has_read.release()
        return seen

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        for part in parts[1:]:
            has_read.acquire(timeout=5)
            world.insert(part)
        is_done.set()
    seen = set().union(*(reader.result() for reader in readers))
    assert len(seen) > 2 and seen <= answers


def test_a_call_cannot_change_the_map_that_it_reads():
    scan, ground = scan_and_map()
    world = map_of(0.1, ground)
    with (
        pytest.raises(RuntimeError, match="cannot be changed while"),
        open3dlike.progress(lambda *_: world.insert(scan)),
    ):
        ops.icp(scan, world, 0.5, tolerance=0, max_iterations=1000)
    world.insert(scan)
