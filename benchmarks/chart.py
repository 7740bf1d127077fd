"""Draws docs/performance.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"


def lowest_ratios(page):
    """For each op or pipeline, the lowest ratio of its jobs."""
    section = page.split("### One thread")[1].split("\n#")[0]
    ratios = {}
    for line in [line for line in section.splitlines() if line.startswith("|")][2:]:
        _, job, _, peers, cell, *_ = map(str.strip, line.split("|"))
        name = re.match(r"pipeline: [^,]+|torch, a training step|[\w.]+", job)[0]
        values = [float(value) for value in re.findall(r"([\d.]+)x", cell)]
        if "memory speed" in peers:  # A yardstick, and no peer.
            values.pop()
        if values and not peers.startswith("our "):
            ratios[name] = min(*values, ratios.get(name, values[0]))
    return dict(sorted(ratios.items(), key=lambda item: item[1]))


def main():
    ratios = lowest_ratios((DOCS / "performance.md").read_text("utf-8"))
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure(figsize=(8, 1 + 0.2 * len(ratios)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="speed over the fastest peer, in its worst job")
    colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios.values()]
    bars = axes.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:g}x" for ratio in ratios.values()], padding=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlim(min(*ratios.values(), 1) / 2, max(ratios.values()) * 2.5)
    axes.margins(y=0.01)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
