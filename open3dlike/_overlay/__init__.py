"""Overlays: files that rename, hide or deprecate the ops and arguments of a library."""
