"""The generators behind `open3dlike gen`.

For a `setup.py`, there is `open3dlike.codegen.packaging`. The other modules are private.
"""
