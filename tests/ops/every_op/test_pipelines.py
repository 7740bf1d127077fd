"""The example pipelines."""

import runpy
import sys

import numpy as np
import pytest
from support import ROOT, assert_same

from open3dlike._scans.simulate import simulate_sweep

KPCONV, PILLARS = (
    str(ROOT / "examples" / name) for name in ("kpconv_pyramid.py", "pointpillars.py")
)


@pytest.fixture(scope="module")
def sweep():
    return simulate_sweep()


def distances_within_items(queries, query_lengths, points, lengths):
    distances = np.linalg.norm(queries[:, None] - points.astype(float), axis=2)
    items = [np.repeat(np.arange(len(each)), each) for each in (query_lengths, lengths)]
    return np.where(items[0][:, None] == items[1], distances, np.inf)


def assert_table_holds(table, distances, radius):
    listed = np.zeros((len(table), distances.shape[1] + 1), bool)
    np.put_along_axis(listed, table, True, axis=1)
    assert_same(listed[:, :-1], distances < radius)


def test_the_pyramid():
    points = np.random.default_rng(0).random((900, 3)) * [2, 2, 0.2]
    levels = runpy.run_path(KPCONV)["build_pyramid"](points, [500, 400], cell=0.1, depth=3)
    assert len(levels) == 3
    for depth, level in enumerate(levels):
        radius = 0.25 * 2**depth
        assert_table_holds(level.neighbors, distances_within_items(*level[:2], *level[:2]), radius)
        if depth < 2:
            between = distances_within_items(*levels[depth + 1][:2], *level[:2])
            assert len(between) < len(level.points) / 2
            assert_table_holds(level.pools, between, radius)
            assert_same(level.upsamples, between.argmin(axis=0).astype(np.int32))


def test_pillars_and_detections():
    example = runpy.run_path(PILLARS)
    scan = np.array(
        [[1, 0.1, 0, 7], [69.12, 39.68, 1, 8], [1.1, 0.1, -1, 9], [-5, 0, 0, 1]], np.float32
    )
    pillars, counts, cells = example["make_pillars"](scan)
    assert (counts.tolist(), cells.tolist()) == ([2], [[6, 248, 0]])
    assert_same(pillars[0], np.pad(scan[[0, 2]], [(0, 30), (0, 0)]))

    # At a yaw of 45 degrees, the first box lies along the second's place and misses the third's.
    boxes = np.array([[x, y, 0, 4, 1, 1, np.pi / 4] for x, y in [(0, 0), (2, 2), (2, -2), (9, 9)]])
    assert example["pick_boxes"](boxes, np.array([0.8, 0.7, 0.9, 0.05])).tolist() == [2, 0]


@pytest.mark.parametrize(("example", "said"), [(KPCONV, "neighbours"), (PILLARS, "boxes kept")])
def test_as_scripts(example, said, sweep, tmp_path, monkeypatch, capsys):
    np.save(tmp_path / "scan.npy", sweep[::4])
    monkeypatch.setattr(sys, "argv", [example, str(tmp_path / "scan.npy")])
    runpy.run_path(example, run_name="__main__")
    assert said in capsys.readouterr().out
