"""Names of an original that its stand-in exports but does not implement."""

from collections.abc import Callable
from typing import NoReturn


def left_out(name: str) -> Callable[..., NoReturn]:
    """A function that raises when called. `name` is whole, as in "torch_cluster.random_walk"."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"{name} is left out of open3dlike's stand-in")

    refuse.__name__ = refuse.__qualname__ = name.rpartition(".")[2]
    refuse.__doc__ = "Left out of open3dlike's stand-in: raises NotImplementedError."
    return refuse
