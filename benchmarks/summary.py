"""From docs/benchmark-results.md, rewrites the short tables of two pages, and draws the chart."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
HEAD = "| Job | open3dlike | Fastest peer | Ratio |\n| --- | --- | --- | --- |\n"
#: What each is called in the docs, and in the benchmark. The README takes the first few.
HEADLINES = {
    "16 nearest neighbours of each point": "knn_search k=16, lidar",
    "Normals from 30 neighbours": "eigen_features k=30, lidar",
    "DBSCAN": "dbscan, lidar",
    "A whole sweep: clean, ground, clusters, boxes, pose": "whole sweep",
    "A kNN graph for PyTorch Geometric": "torch_cluster knn_graph k=16, lidar",
    "The sparse backbone of a detector": "spconv VoxelBackBone8x, lidar",
    "All neighbours within 0.5 m": "fixed_radius_search r=0.5, lidar",
    "4,096 furthest points": "furthest_point_sampling to 4,096, lidar",
    "Voxels of 6 cm": "voxelize, lidar in 0.06 cubes",
    "Statistical outliers": "statistical_inliers",
    "The ground": "height_above_ground, lidar",
    "A plane by RANSAC": "fit_plane",
    "FPFH descriptors": "fpfh",
    "GICP of two sweeps, from raw points": "icp: voxels",
    "Registration with no first pose": "align, two sweeps",
    "Maxima of 64 channels in voxels": "torch_scatter.scatter_max",
}
PAGES = {"README.md": 6, "docs/performance.md": len(HEADLINES)}
SECONDS = {"ms": 1e-3, "ns": 1e-9}


def headlines():
    """For each: its name, our time, the fastest peer, and the ratio."""
    results = (ROOT / "docs/benchmark-results.md").read_text("utf-8")
    rows = [line[2:].split(" | ") for line in results.split("## One thread")[1].splitlines()]
    for label, job in HEADLINES.items():
        _, time, peers, ratios, *_ = next(row for row in rows if row[0].startswith(job))
        timed = re.findall(r"(?:^|, )([^,]+?) ([\d.]+) (ms|ns)(?=,|$)", peers)
        fastest, _, _ = min(timed, key=lambda each: float(each[1]) * SECONDS[each[2]])
        yield label, time, fastest, min(map(float, re.findall(r"([\d.]+)x", ratios)))


def summarised_pages():
    rows = [
        f"| {job} | {time} | {peer} | {ratio:.{int(ratio < 10)}f}× |\n"
        for job, time, peer, ratio in headlines()
    ]
    pages = {}
    for name, count in PAGES.items():
        before, after = (ROOT / name).read_text("utf-8").split(HEAD)
        pages[ROOT / name] = before + HEAD + "".join(rows[:count]) + after[after.index("\n## ") :]
    return pages


def draw_chart():
    from matplotlib.figure import Figure

    jobs = sorted(headlines(), key=lambda job: job[3])
    figure = Figure(figsize=(8.4, 0.8 + 0.28 * len(jobs)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="times as fast as the fastest peer, on one core")
    bars = axes.barh(
        [job[0] for job in jobs], [job[3] - 1 for job in jobs], left=1, color="#0072b2"
    )
    axes.bar_label(
        bars,
        [f"{ratio:.{int(ratio < 10)}f}× {peer}" for _, _, peer, ratio in jobs],
        padding=3,
        size=9,
    )
    axes.set_xlim(1, jobs[-1][3] * 8)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.01)
    figure.savefig(ROOT / "docs/figures/performance.png", dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    for page, text in summarised_pages().items():
        page.write_text(text, "utf-8")
    draw_chart()
