"""`open3dlike demo`: from a scan to its ground, its objects and a pose."""
