"""The cases over which tests that are written for torch_scatter range."""

from typing import Any

import torch

reductions = ["sum", "add", "mean", "min", "max"]
grad_dtypes = [torch.float32, torch.float64]
dtypes = [torch.float16, torch.bfloat16, *grad_dtypes, torch.int32, torch.int64]
devices = [torch.device("cpu")]


def tensor(x: Any, dtype: torch.dtype, device: torch.device) -> torch.Tensor | None:
    return None if x is None else torch.tensor(x, device=device).to(dtype)
