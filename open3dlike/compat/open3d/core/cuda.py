from open3dlike.compat.open3d._missing import missing_from

__getattr__ = missing_from(__name__)


def device_count() -> int:
    return 0


def is_available() -> bool:
    return False
