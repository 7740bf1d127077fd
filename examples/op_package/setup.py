from setuptools import setup

from open3dlike.codegen.packaging import BuildOps, OpLibrary

library = OpLibrary("cloudops.cloudops_ops", ["clip.c", "clip_values.simd.c"], depends=["clip.h"])
setup(ext_modules=[library], cmdclass={"build_ext": BuildOps})
