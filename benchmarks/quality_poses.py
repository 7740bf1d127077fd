"""How often poses are right, and whether they say so, on real scans with known poses."""

import collections
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from job import DATA, rng, scan
from pose_tools import (
    align_on_kiss_matcher,
    align_on_open3d,
    apply,
    example_odometry,
    overlapping_parts,
    random_pose,
    rigid,
    yaw,
)
from report import judged, row, table
from scan_tools import thin

import open3dlike
from open3dlike import ops

CREDIT = """
The turntable scans and their poses are `Bunny_RealData` of adrelino/mv-lm-icp. The sweeps are from
KITTI (Geiger, Lenz and Urtasun), the room from Open3D-ML, and the other pairs from
koide3/small_gicp and norlab-ulaval/libpointmatcher. The airborne scans are from the ISPRS filter
test (Sithole and Vosselman). The constants of the confidence were chosen on these scans."""
TURNTABLE_VOXEL = 0.002
#: In voxels, as a root mean square over the source. Poses between the two are left out.
RIGHT, WRONG = 1.5, 3
OVERLAPS = {"10 to 20%": (0.1, 0.2), "20 to 40%": (0.2, 0.4), "40 to 60%": (0.4, 0.6)}


class Pair(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    #: None if they show different places.
    pose: np.ndarray | None
    voxel_size: float

    def error_of(self, pose):
        if self.pose is None:
            return np.inf
        offsets = apply(pose, self.source[::8]) - apply(self.pose, self.source[::8])
        return np.sqrt((offsets**2).sum(axis=1).mean()) / self.voxel_size

    def overlap(self):
        """The lesser share of one scan's points that lie within a voxel of the other."""
        ways = (
            (self.source, self.target, self.pose),
            (self.target, self.source, np.linalg.inv(self.pose)),
        )
        return min(
            ops.icp(a[::8], b, self.voxel_size, method="point", initial=pose, max_iterations=0)[1]
            for a, b, pose in ways
        )

    def turned(self, random):
        turn = random_pose(random, 20 * self.voxel_size)
        return self._replace(source=apply(turn, self.source), pose=self.pose @ np.linalg.inv(turn))


def turntable():
    with np.load(Path(DATA) / "turntable.npz") as stored:
        return [stored[f"points_{i}"] for i in range(len(stored["poses"]))], stored["poses"]


def turntable_pairs():
    scans, poses = turntable()
    return [
        Pair(scans[j], scans[i], np.linalg.inv(poses[i]) @ poses[j], TURNTABLE_VOXEL)
        for i, j in itertools.combinations(range(len(scans)), 2)
    ]


def with_kiss_matcher(voxels):
    def find(pair):
        """In voxels, since small_gicp's tolerances are lengths that suit a street."""
        scans = [each / pair.voxel_size for each in pair[:2]]
        pose = align_on_kiss_matcher(scans, voxels, 1, 2)()
        return rigid(pose[:3, :3], pose[:3, 3] * pair.voxel_size)

    return find


#: A peer counts at the best of its settings.
METHODS = {
    "open3dlike": [lambda pair: open3dlike.align(*pair[:2], pair.voxel_size).transform],
    "KISS-Matcher and small_gicp": [with_kiss_matcher(1.5), with_kiss_matcher(2.5)],
    "Open3D": [lambda pair: align_on_open3d(pair[:2], pair.voxel_size)()],
}


def count_found(settings, pairs):
    return max(sum(pair.error_of(find(pair)) < WRONG for pair in pairs) for find in settings)


def report_overlaps(pairs):
    table(
        "Poses found without a start, turntable scans turned at random",
        "overlap",
        "pairs",
        *METHODS,
    )
    random, overlaps = rng(), [pair.overlap() for pair in pairs]
    for name, (low, high) in OVERLAPS.items():
        chosen = [
            pair.turned(random)
            for pair, overlap in zip(pairs, overlaps, strict=True)
            if low <= overlap < high
        ]
        cells = []
        for settings in METHODS.values():
            try:
                cells.append(str(count_found(settings, chosen)))
            except ImportError:
                cells.append("not installed")
        wanted = 0 if high <= 0.2 else 0.8 if high <= 0.4 else 1
        row(
            name,
            str(len(chosen)),
            judged(cells[0], int(cells[0]) >= wanted * len(chosen)),
            *cells[1:],
        )


def vehicle_pairs():
    """Those without a pose lie close, and get the one that `align` finds from there."""
    files = Path(DATA) / "files"
    source, target = (
        open3dlike.read(files / f"{name}.ply").points for name in ("source", "target")
    )
    pairs = [Pair(source, target, np.loadtxt(files / "T_target_source.txt"), 0.2)]
    sweeps = np.load(Path(DATA) / "lidar_sweep_next.npy")[:, :3], scan("lidar")
    cars = [open3dlike.read(files / f"car_cloud{number}.csv").points for number in (401, 400)]
    for scans in sweeps, cars:
        pairs.append(Pair(*scans, open3dlike.align(*scans, 0.25, initial=np.eye(4))[0], 0.25))
    return pairs


def parts_of(points, voxel_size):
    return [
        Pair(*overlapping_parts(points, share, axis), np.eye(4), voxel_size)
        for share, axis in [(0.9, 0), (0.6, 1), (0.4, 0), (0.4, 1)]
    ]


def airborne_pairs():
    with np.load(Path(DATA) / "isprs_ground.npz") as stored:
        samples = [stored[name] for name in stored if name.startswith("points")]
    return [parts_of(points - points.mean(axis=0), 1.5)[0] for points in samples]


def poses_to_judge(pair, random):
    """Where `icp` and `align` end up, from near and far."""
    size = pair.voxel_size
    source, target = thin(pair.source, size), thin(pair.target, size)
    yield open3dlike.align(source, target, size)
    center = np.median(source, axis=0)
    for voxels, degrees in (0.5, 0.5), (2, 2), (8, 5), (15, 30), (30, 120):
        turn = yaw(random.normal(0, degrees))
        start = rigid(turn, center - turn @ center + random.normal(0, voxels * size, 3) * [1, 1, 0])
        start = start if pair.pose is None else pair.pose @ start
        rough = ops.icp(source[::8], target, 3 * size, initial=start, tolerance=0.01).transform
        yield ops.icp(source, target, size, initial=rough, tolerance=0.01)


def report_confidence(turntable_pairs):
    vehicles, room = vehicle_pairs(), scan("indoor")
    groups = {
        "turntable, overlap from 20%": [
            pair for pair in turntable_pairs[::3] if pair.overlap() > 0.2
        ],
        "LiDAR on vehicles": vehicles + parts_of(scan("lidar"), 0.25),
        "parts of a room": parts_of(room, 0.025),
        "parts of airborne scans": airborne_pairs(),
        "different places": [
            Pair(a.source, b.target, None, 0.25) for a, b in itertools.permutations(vehicles, 2)
        ],
    }
    table("What `converged` says", "scans", "wrong poses that pass", "right poses that fail")
    random, outcomes = rng(), []
    for name, pairs in groups.items():
        counts = collections.Counter()
        for pair in pairs:
            for found in poses_to_judge(pair, random):
                error = pair.error_of(found.transform)
                if not RIGHT <= error <= WRONG:
                    counts[error < RIGHT, found.converged] += 1
                    outcomes.append((error < RIGHT, found.converged, found.fitness))
        row(
            name,
            f"{counts[False, True]} of {counts[False, True] + counts[False, False]}",
            f"{counts[True, False]} of {counts[True, True] + counts[True, False]}",
        )
    is_right, converged, fitness = map(np.array, zip(*outcomes, strict=True))
    passing, failing = converged[~is_right].mean(), (~converged)[is_right].mean()
    row(
        "all",
        judged(f"{passing:.1%} (3%)", passing <= 0.03),
        judged(f"{failing:.1%} (10%)", failing <= 0.1),
    )
    best = min(fitness, key=lambda limit: ((fitness >= limit) != is_right).sum())
    row(
        f"by the best threshold on `fitness` instead, {best:.2f}",
        f"{(fitness >= best)[~is_right].mean():.1%}",
        f"{(fitness < best)[is_right].mean():.1%}",
    )


def report_loop():
    """The scans cover half a turn, so the way goes out by the even ones and back by the odd."""
    scans, poses = turntable()
    way = [*range(0, len(scans), 2), *range(len(scans) - 1, 0, -2), 0]
    table("Odometry around the turntable and back", "", "furthest off on the way", "off at the end")
    odometry, chain = example_odometry()(TURNTABLE_VOXEL), np.eye(4)
    errors = collections.defaultdict(list)
    for last, number in zip([0, *way], way, strict=False):
        odometry.add(scans[number])
        chain = chain @ open3dlike.align(scans[number], scans[last], TURNTABLE_VOXEL).transform
        pair = Pair(scans[number], scans[0], np.linalg.inv(poses[0]) @ poses[number], 1e-3)
        errors["onto a `VoxelMap`, as in `examples/odometry.py`"].append(
            pair.error_of(odometry.pose)
        )
        errors["each scan onto the one before"].append(pair.error_of(chain))
    for name, millimetres in errors.items():
        row(name, f"{max(millimetres):.2f} mm", f"{millimetres[-1]:.2f} mm")


def report():
    if not DATA:
        print("\nThe quality of poses needs the real scans.")
        return
    pairs = turntable_pairs()
    report_overlaps(pairs)
    report_confidence(pairs)
    report_loop()
    print(CREDIT)


if __name__ == "__main__":
    report()
