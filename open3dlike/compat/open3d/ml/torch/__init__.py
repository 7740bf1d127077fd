from open3dlike.compat.open3d._missing import missing_from
from open3dlike.compat.open3d.ml import contrib
from open3dlike.compat.open3d.ml.torch import classes, layers, ops

__all__ = ["classes", "contrib", "layers", "ops"]
__getattr__ = missing_from(__name__)
