"""Stands in for PyTorch3D's neighbours, balls, sampling and Chamfer distance."""

__version__ = "0.7.9"
