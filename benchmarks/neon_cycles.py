"""Estimates, with llvm-mca, the cycles of the kernels' inner loops on Arm: no Arm CPU is needed.

Prints the table of docs/methods/neon.md. Needs clang, the headers of Debian's
libc6-dev-arm64-cross, and an llvm-mca recent enough to model the CPUs below.
"""

import re
import subprocess
from pathlib import Path

from report import row

HERE = Path(__file__).parent
CPUS = ["apple-m1", "neoverse-v2"]
BLOCK_WIDTHS = {"portable": 2, "neon": 4}


def loops(back_end):
    """The assembly of each function's loop."""
    flags = ["--target=aarch64-linux-gnu", "-O3", "-ffp-contract=off", "-S", "-o-"]
    flags += ["-DVEC_BYTES=16", "-DREAL_BYTES=4", f"-DO3L_{back_end.upper()}_VECTORS"]
    flags += [f"-I{HERE.parent / folder}" for folder in ("src/ops", "open3dlike/include")]
    text = subprocess.check_output(["clang", *flags, HERE / "neon_loops.simd.c"], text=True)
    functions = re.findall(r"^(\w+):(.*?)^\.Lfunc_end", text, re.M | re.S)
    loop = r"^(\.LBB\w+):[^\n]*Inner Loop.*\bb\.\w+\s+\1$"
    return {name: re.search(loop, body, re.M | re.S)[0] for name, body in functions}


def cycles(loop, cpu):
    command = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={cpu}", "-iterations=1000"]
    report = subprocess.check_output(command, input=loop, text=True)
    return int(re.search(r"Total Cycles: +(\d+)", report)[1]) / 1000


if __name__ == "__main__":
    assembly = {back_end: loops(back_end) for back_end in BLOCK_WIDTHS}
    row("loop", *(f"{cpu}, {back_end}" for cpu in CPUS for back_end in assembly))
    row(*["---"] * (1 + 2 * len(CPUS)))
    for name in assembly["neon"]:
        cells = [
            cycles(assembly[back_end][name], cpu) / (width if name == "matrix_block" else 1)
            for cpu in CPUS
            for back_end, width in BLOCK_WIDTHS.items()
        ]
        row(name.replace("_", " "), *(f"{cell:.1f}" for cell in cells))
