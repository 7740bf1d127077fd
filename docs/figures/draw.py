"""Draws the manual's figures from simulated data: python docs/figures/draw.py [FOLDER]

Needs the `plot` extra. What a figure shows as an op's answer is computed by that op.
"""

import sys
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Arc, Circle, Polygon, Rectangle

import open3dlike
from open3dlike import cli, ops

BLUE, ORANGE, GREEN, GREY, PALE = "#0072b2", "#d55e00", "#009e73", "#8a8a8a", "#e8e8e8"
TINTS = ["#bfdcec", "#f7d0b2", "#bfe7dc", "#ecd3e2"]
matplotlib.rcParams.update({"font.size": 11, "axes.titlesize": 11.5})


def panels(titles, height=3.1):
    figure = Figure(figsize=(8.4, height), layout="constrained")
    row = figure.subplots(1, len(titles), squeeze=False)[0]
    for axes, title in zip(row, titles, strict=True):
        axes.set(title=title, aspect="equal")
        axes.set_axis_off()
    return figure, row


def label(axes, x, y, text, **style):
    axes.text(x, y, text, **{"ha": "center", "va": "center", **style})


def arrow(axes, start, end, color="black"):
    style = {"arrowstyle": "->", "color": color, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=style)


def cell(axes, x, y, color, text="", size=1):
    axes.add_patch(Rectangle((x, y), size, size, facecolor=color, edgecolor=GREY, linewidth=0.7))
    label(axes, x + size / 2, y + size / 2, text)


def row_splits():
    values, splits = [7, 2, 5, 9, 4, 1], [0, 3, 4, 4, 6]
    figure, [axes] = panels([""], 2.5)
    for row in range(len(splits) - 1):
        begin, end = splits[row : row + 2]
        y = 3 - row * 1.15
        label(
            axes, 10.8, y + 0.5, f"row {row} = values[{begin}:{end}]", ha="left", family="monospace"
        )
        for place in range(begin, end):
            cell(axes, place, 3, TINTS[row], values[place])
            cell(axes, 7.5 + place - begin, y, TINTS[row], values[place])
        if begin == end:
            label(axes, 7.5, y + 0.5, "empty", ha="left", color=GREY)
    for place, split in enumerate(splits):
        cell(axes, place + 0.5, 0, "white", split)
        arrow(axes, (place + 1, 1), (split, 3), BLUE)
    for y, name in (3.5, "values"), (0.5, "row_splits"):
        label(axes, -0.3, y, name, ha="right", family="monospace")
    axes.set(xlim=(-3.4, 17), ylim=(-0.6, 4.2))
    return figure


def turned_box(axes, angle, names, angle_name):
    """A box from above, whose length is turned counter-clockwise by `angle`."""
    along = np.array([np.cos(angle), np.sin(angle)])
    across = along[::-1] * [-1, 1]
    corners = [1.5 * a * along + 0.7 * b * across for a, b in [(1, 1), (-1, 1), (-1, -1), (1, -1)]]
    axes.add_patch(Polygon(corners, facecolor=TINTS[0], edgecolor=BLUE))
    for name, tip in zip(names, np.eye(2), strict=True):
        arrow(axes, -2 * tip, 2.2 * tip, GREY)
        label(axes, *(2.4 * tip), name, style="italic")
    arrow(axes, (0, 0), 1.5 * along, ORANGE)
    degrees = np.degrees(angle)
    axes.add_patch(Arc((0, 0), 2, 2, theta1=min(degrees, 0), theta2=max(degrees, 0), color=ORANGE))
    label(axes, 1.95, 0.65 * angle, angle_name, color=ORANGE)
    label(axes, *(-0.95 * np.sign(angle) * across), "length", rotation=degrees)
    label(axes, *(-1.75 * along), "width", rotation=degrees - 90 * np.sign(angle))
    axes.set(xlim=(-2.5, 2.7), ylim=(-3.7, 2.7))


def box_layouts():
    titles = (
        "box_iou, box_nms,\npoints_in_boxes, fit_boxes",
        "nms,\niou_bev_cpu",
        "roi_pool,\niou_3d_cpu",
    )
    figure, row = panels(titles, 3.8)
    notes = [
        "z is up, and is the\nmiddle of the box",
        "flat; the angle\nturns clockwise",
        "y is down, and is the\nbottom of the box",
    ]
    layouts = (0.55, "xy", "yaw"), (-0.55, "ab", "θ"), (-0.55, "xz", "θ")
    for axes, layout, note in zip(row, layouts, notes, strict=True):
        turned_box(axes, *layout)
        label(axes, 0, -3, note)
    return figure


def voxel_edges():
    points = np.array([[0.4, 0.5], [1, 0.3], [1.7, 0.7], [0.3, 1], [2, 2], [-0.5, 1.5], [2.4, 1.3]])
    in_space = np.pad(points, [(0, 0), (0, 1)])
    titles = "voxel_sample: cells without bounds", "voxelize: cells from a corner, in a range"
    figure, row = panels(titles, 3.5)
    sample = ops.voxel_sample(in_space, 1.0)
    low, high = [-0.25, 0.25, -1], [1.75, 2.25, 1]
    voxels = ops.voxelize(in_space, None, [1, 1, 2], low, high)
    inside = np.isin(np.arange(len(points)), voxels.voxel_point_indices)
    grids = [
        ([0, 0], range(-1, 3), range(3), sample.coords, np.ones_like(inside)),
        (low, range(2), range(2), voxels.voxel_coords, inside),
    ]
    for axes, (corner, xs, ys, coords, kept) in zip(row, grids, strict=True):
        occupied = set(map(tuple, coords[:, :2].tolist()))
        for x in xs:
            for y in ys:
                left, bottom = corner[0] + x, corner[1] + y
                cell(axes, left, bottom, TINTS[0] if (x, y) in occupied else "white")
                if (x, y) in occupied:
                    edge = [left, left, left + 0.9], [bottom + 0.9, bottom, bottom]
                    axes.plot(*edge, color=BLUE, linewidth=2.5, zorder=2)
                    label(axes, left + 0.76, bottom + 0.88, f"{x}, {y}", color=BLUE, size=9)
        axes.scatter(*points[kept].T, color=ORANGE, zorder=3)
        axes.scatter(*points[~kept].T, color=GREY, marker="x", zorder=3)
        axes.set(xlim=(-1.1, 3.1), ylim=(-0.6, 3.1))
    label(row[0], 1, -0.35, "A cell owns its lower edges, and not its upper.")
    label(row[1], 1, -0.35, "Points outside the range are dropped.")
    return figure


def sparse_convolutions():
    cells = np.array([[1, 1], [2, 1], [2, 2], [3, 3], [4, 3], [5, 4], [5, 5]])
    coords = np.pad(cells, [(0, 0), (0, 1)])
    titles = (
        "submanifold:\noutputs are the inputs",
        "regular:\nthe sites spread",
        "stride 2:\na coarser grid",
    )
    figure, row = panels(titles, 3.5)
    for axes, stride, submanifold in zip(row, (1, 1, 2), (True, False, False), strict=True):
        padding = 0 if submanifold else [1, 1, 0]
        pairs = ops.sparse_conv_neighbors(coords, [3, 3, 1], stride, padding, submanifold)
        outputs = set(map(tuple, pairs.out_coords[:, :2].tolist()))
        shift = (1 - stride) / 2  # An output lies over the middle of the inputs that it reads.
        for x, y in np.ndindex(7 // stride + stride // 2, 7 // stride + stride // 2):
            color = TINTS[0] if (x, y) in outputs else "white"
            cell(axes, x * stride + shift, y * stride + shift, color, size=stride)
        axes.scatter(*(cells + 0.5).T, color=ORANGE, zorder=3)
        axes.add_patch(Rectangle((1, 1), 3, 3, fill=False, edgecolor=BLUE, linewidth=2.2))
        axes.set(xlim=(-0.6, 7.6), ylim=(-0.6, 7.6))
    figure.supxlabel("dots: inputs      shaded: outputs      frame: what one output reads", size=11)
    return figure


def searches():
    points = np.random.default_rng(4).uniform(-1, 1, (70, 2))
    index, query, radius = open3dlike.Index(points), [[0, 0]], 0.62
    found = [
        index.knn(query, 5).indices[0],
        index.radius(query, radius).indices,
        index.radius(query, radius, max_neighbors=9).indices,
    ]
    figure, row = panels(["the 5 nearest", "all within a radius", "the 9 nearest within it"])
    for axes, neighbors in zip(row, found, strict=True):
        axes.scatter(*points.T, color=GREY, s=10)
        for x, y in points[neighbors]:
            axes.plot([0, x], [0, y], color=BLUE, marker="o", markersize=4.5, linewidth=0.8)
        axes.scatter(0, 0, color=ORANGE, s=60, zorder=3)
        if axes is not row[0]:
            axes.add_patch(Circle((0, 0), radius, fill=False, edgecolor=ORANGE, linestyle="--"))
    return figure


def sampling():
    """On a cloud that is dense near its middle, as a sweep is."""
    rng = np.random.default_rng(0)
    turn, reach = rng.uniform(0, 2 * np.pi, 3000), rng.uniform(0.2, 1, 3000) ** 2
    points = np.stack([reach * np.cos(turn), reach * np.sin(turn), 0 * turn], axis=1)
    by_voxels = ops.voxel_sample(points, 0.25).indices
    furthest = ops.furthest_point_sampling(points[None], len(by_voxels))[0]
    figure, row = panels(["at random", "one point in each voxel", "furthest points"])
    for axes, picks in zip(row, [np.arange(len(by_voxels)), by_voxels, furthest], strict=True):
        axes.scatter(*points[:, :2].T, color="#c4c4c4", s=2, linewidths=0)
        axes.scatter(*points[picks, :2].T, color=ORANGE, s=16)
    return figure


def tiles():
    points = np.random.default_rng(0).uniform(0, 3, (700, 2))
    figure, row = panels(
        ["chunks, in any order", "a tile with its halo", "its own points' results"]
    )
    away = np.abs(points - 1.5).max(axis=1)
    colors = [
        np.array([BLUE, ORANGE, GREEN])[np.arange(len(points)) % 3],
        np.select([away < 0.5, away < 0.75], [BLUE, ORANGE], "#c4c4c4"),
        np.where(away < 0.5, BLUE, PALE),
    ]
    for axes, color in zip(row, colors, strict=True):
        for x, y in np.ndindex(3, 3) if axes is not row[0] else []:
            cell(axes, x, y, "white")
        axes.scatter(*points.T, color=color, s=7, zorder=3)
    halo = Rectangle((0.75, 0.75), 1.5, 1.5, fill=False, edgecolor=ORANGE, linestyle="--")
    row[1].add_patch(halo)
    return figure


FIGURES = [row_splits, box_layouts, voxel_edges, sparse_convolutions, searches, sampling, tiles]

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for draw in FIGURES:
        path = folder / f"{draw.__name__.replace('_', '-')}.png"
        draw().savefig(path, dpi=110, bbox_inches="tight", metadata={"Software": None})
    sys.exit(cli.main(["demo", "--plot", str(folder / "scan.png")]))
