"""What is made of several reductions."""

from open3dlike.compat.torch_scatter.composite.logsumexp import scatter_logsumexp
from open3dlike.compat.torch_scatter.composite.softmax import scatter_log_softmax, scatter_softmax
from open3dlike.compat.torch_scatter.composite.std import scatter_std

__all__ = ["scatter_log_softmax", "scatter_logsumexp", "scatter_softmax", "scatter_std"]
