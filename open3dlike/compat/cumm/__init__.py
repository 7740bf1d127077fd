"""Stands in for the little of cumm that callers of spconv's voxel generator touch."""

__version__ = "0.7.11"
