"""The ops and layers for PyTorch: `import open3dlike.torch as ml3d` replaces `open3d.ml.torch`.

Nothing here links to PyTorch, so one build serves all its versions. See docs/torch.md.
"""

from open3dlike import return_types
from open3dlike.torch import _hooks, classes, layers, ops  # noqa: F401
from open3dlike.torch._function import wrap

__all__ = ["classes", "layers", "ops", "return_types", "wrap"]
