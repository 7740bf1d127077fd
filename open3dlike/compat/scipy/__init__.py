"""Stands in for SciPy's k-d trees. docs/switching/scipy.md says what it supplies."""

from open3dlike.compat.scipy import spatial

__all__ = ["spatial"]
