"""Times open3dlike beside its peers, checks that their answers agree, and prints Markdown tables.

OPEN3DLIKE_DATA names the folder of the real scans. A figure that misses its target is marked.
"""

import argparse
import importlib.metadata
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import scaling
from job import DATA
from measure import best_times, show_time
from report import each_row, failures, judged, row, table

import open3dlike

PEERS = [
    "numpy",
    "scipy",
    "scikit-learn",
    "pykdtree",
    "flannrust",
    "napf",
    "faiss-cpu",
    "small_gicp",
    "fpsample",
    "pgeof",
]
PEERS += ["dbscan", "pypatchworkpp", "point-cloud-utils", "open3d-cpu", "torch", "torch_cluster"]
PEERS += ["pysmrf", "cloth-simulation-filter"]
PEERS += ["torch_scatter", "spconv", "kiss-matcher", "kiss-icp"]
FAMILIES = sorted(path.stem for path in Path(__file__).parent.glob("*_jobs.py"))
JOBS = [job for family in FAMILIES for job in importlib.import_module(family).JOBS]
#: Makes a process like one on a CPU without AVX-512, for us and for the peers.
AVX2 = {
    "OPEN3DLIKE_SIMD": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def time_again(name, peer_names):
    [job] = [job for job in JOBS if job.name == name]
    given, peers = job.make_input(), {peer.name: peer for peer in job.peers}
    calls = [job.prepare(given), *(peers[name].prepare(given) for name in peer_names)]
    return best_times(calls, job.repeat, seconds=1)


def show_ratios(job, targets, our_time, *times):
    """For each target, the ratio to the fastest of its peers."""
    ratios = [time / our_time for time in times]
    reached = np.greater_equal(ratios, list(targets))
    reached |= job.any_target and reached.any()
    return ", ".join(
        map(
            judged,
            (f"{ratio:.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}x" for ratio in ratios),
            reached,
        )
    )


def compare_one(job, with_avx2):
    given = job.make_input()
    ours, peers, notes = job.prepare(given), [], []
    for peer in job.peers:
        try:
            peers.append((peer, peer.prepare(given)))
        except ImportError:
            notes.append(f"{peer.name} is not installed")
    for peer, call in peers:
        if peer.check:
            peer.check(given, ours(), call())
    our_time, *times = best_times([ours, *(call for _, call in peers)], job.repeat)
    fastest = {}
    for (peer, _), time in zip(peers, times, strict=True):
        target = peer.target or job.target
        fastest[target] = min(fastest.get(target, (np.inf,)), (time, peer.name))
        notes.append(f"{peer.name} {show_time(time)}")
    if job.remark:
        notes.append(job.remark(given, our_time))
    cells = [
        show_ratios(job, fastest, our_time, *(time for time, _ in fastest.values())),
        (" or " if job.any_target else ", ").join(f"{target:.4g}x" for target in fastest),
    ]
    if with_avx2:
        names = [name for _, name in fastest.values()]
        times = with_avx2.submit(time_again, job.name, names).result() if names else [our_time]
        cells.append(show_ratios(job, fastest, *times))
    return show_time(our_time), ", ".join(notes), *cells


def compare(jobs):
    level = open3dlike.simd_level()
    more = ["ratio with AVX2"] * (level == "avx512")
    table(f"One thread, {level}", "job", "open3dlike", "peers", "ratio", "target", *more)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as with_avx2:
        with mock.patch.dict(os.environ, AVX2):  # A process has one level, so start another.
            with_avx2.submit(int).result()
        each_row(jobs, lambda job: compare_one(job, with_avx2 if more else None))


def importing(_):
    code = (
        "from time import perf_counter as now; a = now(); import numpy; b = now(); "
        "import open3dlike; print(b - a, now() - b)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(21)]
    numpy, ours = (statistics.median(map(float, times)) for times in zip(*runs, strict=True))
    table("Import", "NumPy", "open3dlike after it", "share", "target")
    row(show_time(numpy), show_time(ours), judged(f"{ours / numpy:.1%}", ours < numpy / 10), "10%")


def quality(_):
    for path in sorted(Path(__file__).parent.glob("quality_*.py")):
        importlib.import_module(path.stem).report()


SECTIONS = {
    "peers": compare,
    "quality": quality,
    "threads": scaling.threads,
    "cores": scaling.cores,
    "growth": scaling.growth,
    "stress": scaling.stress,
    "import": importing,
}


def describe_machine():
    def version(name):
        try:
            return f"{name} {importlib.metadata.version(name)}"
        except importlib.metadata.PackageNotFoundError:
            return f"no {name}"

    cpu = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    packages = map(version, PEERS)
    print(f"{cpu}; Python {sys.version.split()[0]}; {', '.join(packages)}.")
    print("Real scans." if DATA else "SIMULATED scans: OPEN3DLIKE_DATA is not set.", flush=True)


def run_section(section, match):
    """In a process of its own, since the peers size their pools at import, from its CPUs."""
    count = 2 if section in ("threads", "cores") else 1
    cpus = sorted(os.sched_getaffinity(0))[-count:]
    if len(cpus) < count:
        print("\nThread scaling needs two CPUs.")
        return 0
    settings = {"OPEN3DLIKE_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    if open3dlike.simd_level() == "avx512":  # faiss's OpenBLAS does not know newer CPUs.
        settings["OPENBLAS_CORETYPE"] = "SkylakeX"
    return subprocess.call(
        [sys.executable, __file__, match, "--inside", section],
        env=os.environ | settings,
        preexec_fn=lambda: os.sched_setaffinity(0, cpus),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("match", nargs="?", default="", help="only jobs that match this pattern")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    given = parser.parse_args()
    jobs = [job for job in JOBS if re.search(given.match, job.name)]
    if not jobs:
        parser.error(f"no job matches {given.match!r}")
    if given.inside:
        SECTIONS[given.inside](jobs)
        sys.exit(f"Failed: {failures}" if failures else 0)
    print(
        "# Benchmark results\n\nWritten by `benchmarks/run.py`; see [the method](performance.md).\n"
    )
    describe_machine()
    statuses = [run_section(section, given.match) for section in given.sections]
    sys.exit(any(statuses))


if __name__ == "__main__":
    main()
