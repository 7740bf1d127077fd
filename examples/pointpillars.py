"""What PointPillars does before and after its network, with the usual settings for KITTI.

python pointpillars.py SCAN.npy
"""

import sys
from types import ModuleType

import numpy as np

import open3dlike

SIZE = np.array([0.16, 0.16, 4], np.float32)
LOW = np.array([0, -39.68, -3], np.float32)
HIGH = np.array([69.12, 39.68, 1], np.float32)
GRID = np.round((HIGH - LOW) / SIZE).astype(int)
POINTS_A_PILLAR = 32
CAR = np.array([3.9, 1.6, 1.56], np.float32)


def make_pillars(
    scan: np.ndarray, library: ModuleType = open3dlike
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of `scan` by pillar, padded with zeros; how many each has; and their cells."""
    xyz, whole = np.ascontiguousarray(scan[:, :3]), np.array([0, len(scan)])
    cells, index, splits, _ = library.ops.voxelize(xyz, whole, SIZE, LOW, HIGH, POINTS_A_PILLAR)
    padding = np.zeros(scan.shape[1], scan.dtype)
    pillars = library.ops.ragged_to_dense(scan.take(index, 0), splits, POINTS_A_PILLAR, padding)
    inside = (cells < GRID).all(axis=1)  # A point on the range's upper face gets a cell beyond.
    if inside.all():
        return pillars, np.diff(splits), cells
    return pillars[inside], np.diff(splits)[inside], cells[inside]


def pick_boxes(
    boxes: np.ndarray,
    scores: np.ndarray,
    least_score: float = 0.1,
    candidates: int = 1000,
    overlap: float = 0.01,
    library: ModuleType = open3dlike,
) -> np.ndarray:
    """Which of the boxes are detections. Their columns are x, y, z, length, width, height, yaw."""
    good = np.flatnonzero(scores >= least_score)
    good = good[np.argsort(-scores[good], kind="stable")[:candidates]]
    centres, sides, yaws = boxes[good, :2], boxes[good, 3:5], boxes[good, 6:]
    # nms takes corners, and its angles run clockwise.
    corners = np.hstack([centres - sides / 2, centres + sides / 2, -yaws])
    return good[library.ops.nms(corners, scores[good], overlap)]


def stand_in_for_the_network(
    pillars: np.ndarray, counts: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Proposes a car on each pillar, with a high score if the points there stand up."""
    heights = np.ma.array(pillars[..., 2], mask=np.arange(POINTS_A_PILLAR) >= counts[:, None])
    scores = np.tanh(heights.ptp(axis=1).filled(0))
    centres = LOW + (cells + 0.5) * SIZE
    yaws = np.arctan2(centres[:, 1], centres[:, 0])
    return np.column_stack([centres, np.tile(CAR, (len(cells), 1)), yaws]).astype("f4"), scores


if __name__ == "__main__":
    pillars, counts, cells = make_pillars(np.load(sys.argv[1]))
    boxes, scores = stand_in_for_the_network(pillars, counts, cells)
    print(f"{counts.sum():,} points in {len(pillars):,} pillars")
    print(f"{len(pick_boxes(boxes, scores))} of {len(boxes):,} boxes kept")
