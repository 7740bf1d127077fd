"""Clouds for the tests of files."""

import numpy as np

from open3dlike import Cloud
from support import assert_same

SURVEY_CORNER = np.array([636_000, 5_400_000, 400])


def survey_points(count=300, seed=0):
    """In map coordinates, on a grid that every format holds exactly."""
    return np.random.default_rng(seed).integers(0, 1600, (count, 3)) / 8 + SURVEY_CORNER


def rich_cloud(count=300):
    rng = np.random.default_rng(1)
    return Cloud(
        survey_points(count),
        intensity=rng.integers(0, 65536, count, np.uint16),
        color=rng.integers(0, 256, (count, 3), np.uint8),
        normals=rng.normal(size=(count, 3)).astype(np.float32),
        height=np.where(np.arange(count) == 3, np.nan, rng.normal(size=count)),
        label=rng.integers(-1, 9, count, np.int32),
        features=rng.random((count, 5), np.float32),
    )


def assert_same_cloud(got, wanted):
    assert got.points.flags.c_contiguous
    assert_same(got.points, wanted.points)
    assert sorted(got.attributes) == sorted(wanted.attributes)
    for name, values in wanted.attributes.items():
        assert_same(got[name], values)
