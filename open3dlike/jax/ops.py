"""Each op of `open3dlike.ops` as a function on JAX's arrays, with the further keyword `size`."""

from collections.abc import Callable as _Callable
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from open3dlike import ops as _ops
from open3dlike.jax._function import wrap as _wrap

__all__ = list(_ops.__all__)
globals().update({name: _wrap(getattr(_ops, name)) for name in __all__})

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Callable[..., _Any]:
        raise AttributeError(name)
