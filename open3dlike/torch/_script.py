"""Functions for TorchScript, from source text that we generate."""

import itertools
import linecache
import typing
from typing import Any

import torch

_numbers = itertools.count()


def function_from_source(source: str, module: str, name: str) -> Any:
    """The function of that name, in a form that `torch.jit.script` can compile."""
    path = f"<{module}.{name} {next(_numbers)}>"
    # TorchScript compiles from the source text, which it finds through this cache.
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    scope = {**vars(typing), "__name__": module, "torch": torch, "Tensor": torch.Tensor}
    exec(compile(source, path, "exec"), scope)
    return scope[name]
