from open3dlike.compat.open3d._missing import missing_from

__getattr__ = missing_from(__name__)
