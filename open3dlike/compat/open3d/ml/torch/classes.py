from open3dlike.compat.open3d._missing import missing_from
from open3dlike.torch.classes import RaggedTensor

__all__ = ["RaggedTensor"]
__getattr__ = missing_from(__name__)
