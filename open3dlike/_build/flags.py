"""How op libraries are compiled: ours by setup.py, which runs this file alone, and users' too."""

import sysconfig

# Without contraction, every level rounds alike and so finds the same neighbours.
CODE = ["-O3", "-ffp-contract=off", "-fvisibility=hidden"]
MATH = ["-fno-math-errno", "-fno-trapping-math"]

AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
LEVELS = {"baseline": ["-DVEC_BYTES=16"]}
if sysconfig.get_platform().endswith("x86_64"):
    LEVELS |= {"avx2": ["-DVEC_BYTES=32", *AVX2], "avx512": ["-DVEC_BYTES=64", *AVX512]}


def variants(levels: dict[str, list[str]]) -> list[list[str]]:
    """The flags of each compilation of a *.simd.c file."""
    return [
        [*flags, f"-DREAL_BYTES={size}", f"-DVARIANT_SUFFIX=f{8 * size}_{level}"]
        for level, flags in levels.items()
        for size in (4, 8)
    ]
