"""Classes that are left out. They exist for `import` and `isinstance`."""

from open3dlike.compat._left_out import left_out


class Pointclouds:
    """Left out: pass padded tensors and their lengths."""

    __init__ = left_out("pytorch3d.structures.Pointclouds")
