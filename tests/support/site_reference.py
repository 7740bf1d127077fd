"""Kernels over a plain dictionary of sites."""

import itertools

import numpy as np


def kernel_offsets(sizes, cross=False):
    if not cross:
        axes = [range(-(size // 2), size // 2 + 1) if size % 2 else range(size) for size in sizes]
        return np.array([cell[::-1] for cell in itertools.product(*axes[::-1])])
    offsets = [np.zeros(len(sizes), int)]
    for direction, size in zip(np.eye(len(sizes), dtype=int), sizes, strict=True):
        reach = size // 2
        offsets += [direction * each for each in (*range(1, reach + 1), *range(-reach, 0))]
    return np.array(offsets)


def pairs_of(inputs, outputs, offsets):
    """(output, cell, input) wherever the first input of its kind lies at an output's offset."""
    rows = {}
    for row, site in enumerate(inputs.tolist()):
        rows.setdefault(tuple(site), row)
    return [
        (output, cell, rows[site])
        for output, (item, *position) in enumerate(outputs.tolist())
        for cell, offset in enumerate(offsets)
        if (site := (item, *(position + offset).tolist())) in rows
    ]
