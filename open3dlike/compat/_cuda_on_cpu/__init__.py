"""Makes a program that assumes a GPU keep its tensors on the CPU, and compute the same.

PyTorch's functions are wrapped, not intercepted by a mode: a mode holds for one thread, slows every
operation and turns PyTorch's fast paths off. `is_cuda` and `torch.cuda.is_available()` stay false.
"""

import functools

import torch

from open3dlike.compat._cuda_on_cpu import constructors, cuda_module, moves


@functools.cache
def patch() -> None:
    """Does nothing where there is a GPU, or the second time."""
    if not torch.cuda.is_available():
        constructors.patch()
        moves.patch()
        cuda_module.patch()
