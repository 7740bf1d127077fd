"""The ops for JAX: they work under `jit`, `vmap` and `grad`, through XLA's foreign functions.

Nothing here links to JAX, so one build serves all its versions. See docs/jax.md.
"""

from open3dlike.jax import ops
from open3dlike.jax._function import wrap
from open3dlike.jax._handler import register

__all__ = ["ops", "register", "wrap"]
