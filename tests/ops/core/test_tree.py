"""The tree by itself, in other dimensions than the searches use."""

import numpy as np
import pytest
from support import ROOT, TESTS, assert_same, compile_library

import open3dlike


@pytest.fixture(scope="module")
def build(built):
    sources = [
        ROOT / "src/ops/core/tree" / f"{name}.simd.c" for name in ("build", "load", "split", "top")
    ]
    variant = ["-DREAL_BYTES=8", "-DVEC_BYTES=16", "-DVARIANT_SUFFIX=probe", "-O1", "-lm"]
    variant.append(f"-I{ROOT}/src/ops")
    path = compile_library(built / "tree.so", TESTS / "native/tree_probe.c", *sources, *variant)
    return open3dlike.load_library(path).build


@pytest.mark.parametrize("leaf_size", [16, 256])
@pytest.mark.parametrize("dims", [1, 2, 3, 7, 32])
def test_nodes_are_tight_and_share_out_the_points(build, dims, leaf_size):
    # The last case is large enough to be split in chunks, and has a pile and a skewed axis.
    count = 40000 if (dims, leaf_size) == (32, 256) else 9000
    points = np.random.default_rng(dims).normal(size=(count, dims)).round(1)
    points[9000::3] = 0
    points[9001::900, 0] = 3.0 ** np.arange(len(points[9001::900]))
    order, nodes, boxes = build(points, leaf_size)
    assert_same(np.sort(order), np.arange(len(points)))
    covered = 0
    for (begin, count, lowest, _, is_leaf), box in zip(nodes, boxes, strict=True):
        members = order[begin : begin + count]
        assert_same(box, np.stack([points[members].min(axis=0), points[members].max(axis=0)]))
        assert (begin, lowest, is_leaf) == (covered, members.min(), count <= leaf_size)
        if is_leaf:
            assert (np.diff(members) > 0).all()
            covered += count
    assert covered == len(points)


@pytest.mark.parametrize("exponents", [np.arange(20000) % 1000, np.arange(20000).clip(0, 1000)])
def test_skewed_data_stays_shallow(build, exponents):
    for sign in 1, -1:
        assert build(2.0 ** (sign * exponents[:, None]), 16).nodes[:, 3].max() < 48


def test_no_data_makes_it_deep(build):
    """Each point has an axis of its own, so any cut by value takes off just one."""
    assert 64 < build(np.eye(300), 16).nodes[:, 3].max() <= 96
