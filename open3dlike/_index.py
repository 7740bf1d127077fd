"""Pickles of version 1 name the class by this module."""

from open3dlike._scans.index import Index as Index
