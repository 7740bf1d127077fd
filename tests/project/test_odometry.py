import re
import runpy
import sys

import numpy as np
from support import ROOT

from open3dlike import simulate_sweep

EXAMPLE = str(ROOT / "examples/odometry.py")


def run_example(capsys, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [EXAMPLE, *map(str, arguments)])
    runpy.run_path(EXAMPLE, run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    pattern = r"sweep +\d+: +[\d.]+ ms, at \((\S+), (\S+), (\S+)\), heading (\S+), "
    return lines, np.array([re.match(pattern, line).groups() for line in lines], float)


def test_the_simulated_drive(capsys, monkeypatch):
    _, poses = run_example(capsys, monkeypatch, "--sweeps", 4)
    wanted = [[x, 0, 0, heading] for heading, x in enumerate([0, 0.2, 0.6, 1.2])]
    np.testing.assert_allclose(poses, wanted, atol=0.03)


def test_a_jump_is_found_and_a_foreign_scan_is_left_out(capsys, monkeypatch, tmp_path):
    foreign = np.random.default_rng(0).normal(0, 9, (2000, 3))
    paths = [tmp_path / f"{number}.npy" for number in range(3)]
    for path, scan in zip(
        paths, [simulate_sweep(), foreign, simulate_sweep(distance=3)], strict=True
    ):
        np.save(path, scan)
    lines, poses = run_example(capsys, monkeypatch, *paths)
    assert ["no pose" in line for line in lines] == [False, True, False]
    np.testing.assert_allclose(poses[2], [3, 0, 0, 0], atol=0.03)
