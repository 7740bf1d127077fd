"""Clouds larger than one machine, on Dask. Needs the `dask` extra."""

from open3dlike.dask._dbscan import dbscan
from open3dlike.dask._map_tiles import map_tiles
from open3dlike.dask._read import read

__all__ = ["dbscan", "map_tiles", "read"]
