"""The stand-ins for OpenPCDet's compiled modules, against plain loops."""

import numpy as np
import pytest
from support import assert_same, run_python
from support.box_reference import depth_inside, greedy, iou, make_boxes

from open3dlike import OpError
from open3dlike.compat._names import MODULES

torch = pytest.importorskip("torch")

from open3dlike.compat.openpcdet import (  # noqa: E402
    iou3d_nms,
    roiaware_pool3d,
    roipoint_pool3d,
)
from open3dlike.compat.openpcdet import pointnet2_batch as batch  # noqa: E402
from open3dlike.compat.openpcdet import pointnet2_stack as stack  # noqa: E402

pytestmark = pytest.mark.kernels


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def call(function, *args):
    """The tensors share the arrays' memory, and ask for gradients as a network's do."""
    return function(
        *(
            torch.from_numpy(each).requires_grad_(each.dtype.kind == "f")
            if isinstance(each, np.ndarray)
            else each
            for each in args
        )
    )


def floats(*shape, fill=np.nan):
    return np.full(shape, fill, np.float32)


def ints(*shape, fill=-7):
    return np.full(shape, fill, np.int32)


def lattice(rng, *shape):
    return rng.integers(0, 6, shape).astype(np.float32)


def assert_close(got, wanted):
    assert got.shape == np.shape(wanted)
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5)


def test_overlaps(rng):
    a, b = make_boxes(rng, 20, np.float32, 3), make_boxes(rng, 20, np.float32, 3)
    a[1], b[2, 3] = 0, -1
    ious = np.array([[iou(p, q, "bev") for q in b] for p in a])
    areas = ious / (1 + ious) * ((a[:, 3] * a[:, 4])[:, None] + b[:, 3] * b[:, 4])
    a[3, 0], b[4, 3], a[5, 2], b[6, 5] = np.nan, np.inf, np.nan, np.inf
    ious[3] = ious[:, 4] = areas[3] = areas[:, 4] = 0
    for name, wanted in {
        "boxes_overlap_bev_gpu": areas,
        "boxes_iou_bev_gpu": ious,
        "boxes_iou_bev_cpu": ious,
        "boxes_aligned_overlap_bev_gpu": areas.diagonal()[:, None],
        "paired_boxes_overlap_bev_gpu": areas.diagonal()[:, None],
        "boxes_aligned_iou_bev_cpu": ious.diagonal()[:, None],
    }.items():
        call(getattr(iou3d_nms, name), a, b, out := floats(*wanted.shape))
        assert_close(out, wanted)


@pytest.mark.parametrize("turned", [True, False])
def test_nms(rng, turned):
    boxes = make_boxes(rng, 50, np.float32, 3)
    seen = boxes * np.float32([1, 1, 1, 1, 1, 1, turned])
    ious = np.array([[iou(p, q, "bev") for q in seen] for p in seen])
    boxes[2, 1], ious[2], ious[:, 2] = np.nan, 0, 0
    nms, keep = iou3d_nms.nms_gpu if turned else iou3d_nms.nms_normal_gpu, np.full(50, -7)
    count = call(nms, boxes, keep, 0.2)
    assert_same(keep[:count].astype(np.int64), greedy(ious, np.zeros(50), 0.2))
    assert call(nms, boxes[:0], keep[:0], 0.2) == 0


def scene(rng, box_count=9, count=400):
    """Boxes, of which one is padding and one NaN, points clear of their faces, and who is where."""
    boxes = make_boxes(rng, box_count, np.float32, 3)
    points = rng.uniform([-5, -5, -2], [5, 5, 2], (count, 3)).astype(np.float32)
    points[(abs(depth_inside(points, boxes)) < 0.02).any(axis=0)] = 99
    boxes[1], boxes[2, 6], points[5, 1] = 0, np.nan, np.nan
    return boxes, points, depth_inside(points, boxes) > 0


def test_points_in_boxes(rng):
    boxes, points, inside = map(np.stack, zip(scene(rng), scene(rng), strict=True))
    call(roiaware_pool3d.points_in_boxes_gpu, boxes, points, out := ints(2, 400, fill=-1))
    assert_close(out, np.where(inside.any(axis=1), inside.argmax(axis=1), -1))
    call(roiaware_pool3d.points_in_boxes_cpu, boxes[1], points[1], out := ints(9, 400))
    assert_same(out, inside[1].astype(np.int32))


def test_the_margins_and_the_faces():
    boxes = np.float32([[0, 0, 0, 4, 2, 2, 0], [9, 0, 0, 0, 0, 0, 0], [20, 0, 0, np.inf, 1, 1, 0]])
    points = np.float32(
        [[2, 1, 1], [2.005, 1, 0], [2.02, 1, 0], [0, 1, 1.001], [9, 0, 0], [-50, 0, 0]]
    )
    call(roiaware_pool3d.points_in_boxes_gpu, boxes[None], points[None], out := ints(1, 6, fill=-1))
    assert out.tolist() == [[0, -1, -1, -1, 1, 2]]
    call(roiaware_pool3d.points_in_boxes_cpu, boxes[:1], points, out := ints(1, 6))
    assert out.tolist() == [[1, 1, 0, 0, 0, 0]]


@pytest.mark.parametrize("method", [0, 1])
@pytest.mark.parametrize("room", [1, 3, 40])
def test_roi_aware_pooling(rng, method, room):
    (boxes, points, inside), sides = scene(rng, count=1500), (3, 2, 4)
    features, grad_out = lattice(rng, 1500, 5) - 9, lattice(rng, 9, *sides, 5)
    features[::9, 0] = np.nan
    members = ints(9, *sides, room, fill=0)
    for box, point in np.argwhere(inside):
        offset = (points[point] - boxes[box, :3]).astype(float)
        turned = complex(*offset[:2]) * np.exp(-1j * float(boxes[box, 6]))
        local = np.array([turned.real, turned.imag, offset[2]])
        cell = members[(box, *((local / boxes[box, 3:6] + 0.5) * sides).astype(int))]
        if cell[0] < room - 1:
            cell[0] += 1
            cell[cell[0]] = point
    pooled, argmax = floats(*grad_out.shape, fill=0), ints(*grad_out.shape, fill=method - 1)
    grad_in = floats(1500, 5, fill=0)
    for cell in map(tuple, np.argwhere(members[..., 0])):
        rows = members[cell][1 : 1 + members[cell][0]]
        if method:
            pooled[cell] = features[rows].mean(axis=0)
            grad_in[rows] += grad_out[cell] / len(rows)
        for channel in np.flatnonzero(~np.isnan(features[rows]).all(axis=0) & (method == 0)):
            winner = argmax[cell][channel] = rows[np.nanargmax(features[rows, channel])]
            pooled[cell][channel] = features[winner, channel]
            grad_in[winner, channel] += grad_out[cell][channel]

    got = [np.zeros_like(each) for each in (argmax, members, pooled, grad_in)]
    call(roiaware_pool3d.forward, boxes, points, features, *got[:3], method)
    call(roiaware_pool3d.backward, got[1], got[0], grad_out, got[3], method)
    for each, wanted in zip(got, (argmax, members, pooled, grad_in), strict=True):
        assert_close(each, wanted)


@pytest.mark.parametrize("samples", [1, 7, 300])
def test_roi_point_pooling(rng, samples):
    boxes, points, inside = map(np.stack, zip(scene(rng), scene(rng), strict=True))
    features, wanted = lattice(rng, 2, 400, 2), floats(2, 9, samples, 5, fill=0)
    for item, box in np.argwhere(inside.any(axis=2)):
        rows = np.resize(np.flatnonzero(inside[item, box]), samples)
        wanted[item, box] = np.hstack([points[item, rows], features[item, rows]])
    pooled, empty = np.zeros_like(wanted), ints(2, 9, fill=0)
    call(roipoint_pool3d.forward, points, boxes, features, pooled, empty)
    assert_same((pooled, empty), (wanted, (~inside.any(axis=2)).astype(np.int32)))


def squared(queries, points):
    return ((queries[:, None] - points) ** 2).sum(axis=2)


def plain_furthest(points, count):
    picks = [0]
    while len(picks) < count:
        picks.append(np.nan_to_num(squared(points, points[picks]).min(axis=1), nan=-1).argmax())
    return picks[:count]


def padded(found, length, if_empty):
    row = np.full(length, found[0] if len(found) else 0)
    row[: len(found)] = found[:length]
    row[0] = found[0] if len(found) else if_empty
    return row


def plain_three_nn(queries, known):
    distances = np.pad(squared(queries, known), [(0, 0), (0, 3)], constant_values=np.inf)
    distances = np.nan_to_num(distances, nan=np.inf, posinf=np.inf)
    order = np.argsort(distances, axis=1, kind="stable")[:, :3]
    nearest = np.take_along_axis(distances, order, axis=1)
    return nearest, np.where(np.isinf(nearest), 0, order)


@pytest.mark.parametrize("n", [2, 60])
def test_dense_searches(rng, n):
    points, centers = lattice(rng, 3, n, 3), lattice(rng, 3, 20, 3)
    points[1, 1, 0], centers[2, 4, 1] = np.nan, np.nan
    call(batch.farthest_point_sampling_wrapper, 3, n, 9, points, floats(3, n), idx := ints(3, 9))
    assert_close(idx, [plain_furthest(item, 9) for item in points])
    call(batch.ball_query_wrapper, 3, n, 20, 2.0, 5, centers, points, idx := ints(3, 20, 5, fill=0))
    inside = [squared(*item) < 4 for item in zip(centers, points, strict=True)]
    assert_close(idx, [[padded(np.flatnonzero(row), 5, 0) for row in item] for item in inside])
    got = floats(3, 20, 3), ints(3, 20, 3)
    call(batch.three_nn_wrapper, 3, 20, n, centers, points, *got)
    assert_close(np.stack(got, axis=1), list(map(plain_three_nn, centers, points)))


def test_dense_gathers_and_their_gradients(rng):
    features, idx = lattice(rng, 2, 4, 9), rng.integers(0, 9, (2, 7, 3), np.int32)
    weights, grad_out = lattice(rng, 2, 7, 3), lattice(rng, 2, 4, 7, 3)
    chosen = np.eye(9)[idx]
    call(batch.group_points_wrapper, 2, 4, 9, 7, 3, features, idx, out := floats(2, 4, 7, 3))
    assert_close(out, np.einsum("bcn,bmsn->bcms", features, chosen))
    call(
        batch.group_points_grad_wrapper,
        2,
        4,
        9,
        7,
        3,
        grad_out,
        idx,
        out := floats(2, 4, 9, fill=1),
    )
    assert_close(out, 1 + np.einsum("bcms,bmsn->bcn", grad_out, chosen))
    first, grad_out = idx[..., 0].copy(), grad_out[..., 0].copy()
    call(batch.gather_points_wrapper, 2, 4, 9, 7, features, first, out := floats(2, 4, 7))
    assert_close(out, np.einsum("bcn,bmn->bcm", features, chosen[:, :, 0]))
    call(
        batch.gather_points_grad_wrapper,
        2,
        4,
        9,
        7,
        grad_out,
        first,
        out := floats(2, 4, 9, fill=0),
    )
    assert_close(out, grad_out @ chosen[:, :, 0])
    matrix = np.einsum("bms,bmsn->bmn", weights, chosen)
    call(
        batch.three_interpolate_wrapper, 2, 4, 9, 7, features, idx, weights, out := floats(2, 4, 7)
    )
    assert_close(out, features @ matrix.swapaxes(1, 2))
    out = floats(2, 4, 9, fill=1)
    call(batch.three_interpolate_grad_wrapper, 2, 4, 7, 9, grad_out, idx, weights, out)
    assert_close(out, 1 + grad_out @ matrix)


def test_stacked_searches(rng):
    points_cnt, centers_cnt = np.int32([40, 2, 0, 30]), np.int32([9, 5, 3, 8])
    points, centers = lattice(rng, 72, 3), lattice(rng, 25, 3)
    points[7, 2], centers[3, 0] = np.nan, np.inf
    origins = points_cnt.cumsum() - points_cnt
    items = np.split(points, origins[1:])
    pairs = list(zip(np.split(centers, centers_cnt.cumsum()[:-1]), items, strict=True))

    samples_cnt, idx = np.int32([6, 4, 0, 1]), ints(11)
    call(
        stack.stack_farthest_point_sampling_wrapper,
        points,
        floats(72),
        points_cnt,
        idx,
        samples_cnt,
    )
    wanted = np.concatenate(list(map(plain_furthest, items, samples_cnt)))
    assert_close(idx, wanted + np.repeat(origins, samples_cnt))

    idx = ints(25, 4, fill=0)
    call(stack.ball_query_wrapper, 4, 25, 2.0, 4, centers, centers_cnt, points, points_cnt, idx)
    assert_close(
        idx, [padded(np.flatnonzero(row < 4), 4, -1) for pair in pairs for row in squared(*pair)]
    )

    dist2, idx = floats(25, 3), ints(25, 3)
    call(stack.three_nn_wrapper, centers, centers_cnt, points, points_cnt, dist2, idx)
    nearest, order = map(
        np.concatenate, zip(*(plain_three_nn(*pair) for pair in pairs), strict=True)
    )
    assert_close(dist2, nearest)
    assert_close(idx, order + np.repeat(origins, centers_cnt)[:, None])


def test_stacked_gathers_and_their_gradients(rng):
    features, features_cnt, idx_cnt = lattice(rng, 9, 4), np.int32([4, 0, 5]), np.int32([3, 0, 4])
    idx, grad_out = rng.integers(0, 4, (7, 3), np.int32), lattice(rng, 7, 4, 3)
    rows = idx + np.repeat(np.int32([0, 4, 4]), idx_cnt)[:, None]
    chosen = np.eye(9)[rows]
    call(
        stack.group_points_wrapper,
        3,
        7,
        4,
        3,
        features,
        features_cnt,
        idx,
        idx_cnt,
        out := floats(7, 4, 3),
    )
    assert_close(out, np.einsum("nc,msn->mcs", features, chosen))
    out = floats(9, 4, fill=1)
    call(stack.group_points_grad_wrapper, 3, 7, 4, 9, 3, grad_out, idx, idx_cnt, features_cnt, out)
    assert_close(out, 1 + np.einsum("mcs,msn->nc", grad_out, chosen))
    weights, grad_out = lattice(rng, 7, 3), lattice(rng, 7, 4)
    matrix = np.einsum("ms,msn->mn", weights, chosen)
    call(stack.three_interpolate_wrapper, features, rows, weights, out := floats(7, 4))
    assert_close(out, matrix @ features)
    call(stack.three_interpolate_grad_wrapper, grad_out, rows, weights, out := floats(9, 4, fill=0))
    assert_close(out, matrix.T @ grad_out)


@pytest.mark.parametrize("n", [0, 2])
def test_the_empty_balls_of_an_item_without_points_can_be_grouped(n):
    arguments = floats(n, 1, fill=0), np.int32([n, 0]), ints(1, 3, fill=0), np.int32([0, 1])
    call(stack.group_points_wrapper, 2, 1, 1, 3, *arguments, out := floats(1, 1, 3))
    assert not out.any()


@pytest.mark.parametrize(("reach", "s"), [((0, 0, 0), 1), ((1, 2, 3), 6), ((9, 20, 20), 700)])
def test_voxel_query(rng, reach, s):
    grid = np.maximum(rng.integers(-300, 900, (2, 3, 15, 37), np.int32), -1)
    points, centers = lattice(rng, 900, 3), lattice(rng, 40, 3)
    cells = rng.integers([0, -2, -2, -2], [2, 5, 17, 39], (40, 4), np.int32)
    cells[0, 1:], cells[1, 1:], centers[2] = 2**31 - 1, -(2**31), np.nan
    wanted = []
    for (item, *cell), distances in zip(cells.tolist(), squared(centers, points), strict=True):
        window = (slice(max(c - r, 0), max(c + r + 1, 0)) for c, r in zip(cell, reach, strict=True))
        rows = grid[(item, *window)].ravel()
        wanted.append(padded(rows[(rows >= 0) & (distances[rows] <= 9)], s, -1))
    idx = ints(40, s, fill=0)
    call(
        stack.voxel_query_wrapper, 40, 3, 15, 37, s, 3.0, *reach, centers, points, cells, grid, idx
    )
    assert_close(idx, wanted)


ONE, TWO = np.int32([1]), np.int32([1, 1])


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (iou3d_nms.boxes_iou_bev_gpu, (floats(2, 5), floats(2, 7), floats(2, 2)), "boxes_a has"),
        (iou3d_nms.boxes_iou_bev_gpu, (floats(2, 7), floats(1, 7), floats(2, 2)), "out has"),
        (
            batch.gather_points_wrapper,
            (1, 1, 2, 1, floats(1, 1, 2), ints(1, 1), floats(1, 1, 1)),
            "idx is",
        ),
        (
            stack.group_points_wrapper,
            (2, 2, 1, 1, floats(2, 1), TWO, ints(2, 1, fill=1), TWO, floats(2, 1, 1)),
            "idx is out of range",
        ),
        (
            stack.three_nn_wrapper,
            (floats(1, 3), ONE, floats(2, 3), ONE, floats(1, 3), ints(1, 3)),
            "known_cnt must be lengths that add up to 2",
        ),
    ],
)
def test_bad_input(function, arguments, message):
    with pytest.raises(OpError, match=message):
        call(function, *arguments)


def test_the_modules_are_members_of_the_real_package(tmp_path):
    members = {name: ours for name, ours in MODULES.items() if name.startswith("pcdet.")}
    for name in members:
        folders = name.split(".")[:-1]
        for depth in range(1, len(folders) + 1):
            tmp_path.joinpath(*folders[:depth]).mkdir(exist_ok=True)
            tmp_path.joinpath(*folders[:depth], "__init__.py").touch()
    (tmp_path / "pcdet/__init__.py").write_text("from .version import __version__")
    code = f"""
        import importlib, sys, pytest, open3dlike.compat
        sys.path.insert(0, sys.argv[1])
        open3dlike.compat.install()
        import pcdet
        assert "torch" not in sys.modules
        for name, ours in {members}.items():
            assert importlib.import_module(name).__name__ == ours
        from pcdet.ops.ingroup_inds import ingroup_inds_cuda
        with pytest.raises(NotImplementedError):
            ingroup_inds_cuda.forward()
        print(pcdet.__version__)
    """
    assert run_python(code, tmp_path).stdout == "0.6.0\n"
