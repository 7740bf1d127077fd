"""Stored pickles name the results of an Index by this module."""

from open3dlike._scans.index import Nearest as Nearest
from open3dlike._scans.index import Within as Within
