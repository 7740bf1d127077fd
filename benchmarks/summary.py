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
    "A whole sweep: clean, ground, clusters, boxes, pose": (
        "whole sweep: clean, ground, clusters, boxes, pose"
    ),
    "SECOND's sparse backbone, on the camera's view": (
        "spconv VoxelBackBone8x, lidar in the camera's view"
    ),
    "The detector SECOND as a whole": "spconv SECOND as a whole, lidar in the camera's view",
    "1,000 calls for one nearest point each": "Index.knn k=1, 1,000 calls of 1 query, lidar",
    "All neighbours within 0.45 m": "fixed_radius_search r=0.45, lidar",
    "4,096 furthest points": "furthest_point_sampling to 4,096, lidar",
    "Means in voxels of 6 cm": "subsample 0.06, lidar",
    "Statistical outliers": "statistical_inliers, k=20, lidar",
    "The ground": "height_above_ground, lidar",
    "A plane by RANSAC": "fit_plane, lidar",
    "FPFH, in voxels of 25 cm": "fpfh, lidar in 0.25 voxels",
    "GICP of two sweeps, from raw points": "icp: voxels, normals and GICP of two sweeps",
    "Registration of two sweeps with no first pose": "align, two sweeps, one turned by 120°",
    "Maxima of 64 channels in voxels": "scatter_reduce max, C=64, lidar in 0.2 voxels",
}
PAGES = {"README.md": 7, "docs/performance.md": len(HEADLINES)}
SECONDS = {"ms": 1e-3, "ns": 1e-9}


def headlines():
    """For each: its name, our time, the fastest peer, and the ratio."""
    results = (ROOT / "docs/benchmark-results.md").read_text("utf-8")
    table = results.split("## One thread")[1].partition("\n## ")[0]
    rows = {name: cells for name, *cells in (line[2:].split(" | ") for line in table.splitlines())}
    for label, job in HEADLINES.items():
        time, peers, *_ = rows[job]
        timed = re.findall(r"(?:^|, )([^,]+?) ([\d.]+) (ms|ns)(?=,|$)", peers)
        seconds = {name: float(number) * SECONDS[unit] for name, number, unit in timed}
        seconds.pop("memory speed", None)  # A yardstick, and no peer.
        fastest = min(seconds, key=seconds.get)
        number, unit = time.split()
        yield label, time, fastest, seconds[fastest] / (float(number) * SECONDS[unit])


def show_ratio(ratio):
    return f"{ratio:.{2 if ratio < 2 else 1 if ratio < 10 else 0}f}×"


def summarised_pages():
    rows = [
        f"| {job} | {time} | {peer} | {show_ratio(ratio)} |\n"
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
    axes.barh([job[0] for job in jobs], [job[3] - 1 for job in jobs], left=1, color="#0072b2")
    for place, (_, _, peer, ratio) in enumerate(jobs):
        label, end = f"{show_ratio(ratio)} {peer}", (max(ratio, 1), place)
        axes.annotate(label, end, (3, 0), textcoords="offset points", va="center", size=9)
    axes.set_xlim(min(jobs[0][3] * 0.9, 1), jobs[-1][3] * 8)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.01)
    figure.savefig(ROOT / "docs/figures/performance.png", dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    for page, text in summarised_pages().items():
        page.write_text(text, "utf-8")
    draw_chart()
