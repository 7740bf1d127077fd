"""Clouds with attributes, and the files that hold them."""
