from open3dlike.compat.open3d._missing import missing_from
from open3dlike.compat.open3d.ml import contrib

__all__ = ["contrib"]
__getattr__ = missing_from(__name__)
