"""The op author's toolchain: builds, overlays, generators and catalogues.

`open3dlike.build_library`, `open3dlike.load_library` and the `open3dlike` command lead here. For a
`setup.py`, there is `open3dlike.codegen.packaging`. The other modules are private.
"""
