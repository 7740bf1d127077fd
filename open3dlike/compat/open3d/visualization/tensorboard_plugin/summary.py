"""Empty. The pipelines of Open3D-ML before 0.20 import it even where there is no GUI."""

from open3dlike.compat.open3d._missing import missing_from

__getattr__ = missing_from(__name__)
