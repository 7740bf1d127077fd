"""Open3D differentiates only filters and features, and models were trained that way."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from torch import Tensor

from open3dlike.torch.classes import RaggedTensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _detached(value: Any) -> Any:
    if isinstance(value, RaggedTensor) and value.requires_grad:
        values = value.values.detach()
        return RaggedTensor.from_row_splits(values, value.row_splits, validate=False, copy=False)
    return value.detach() if isinstance(value, Tensor) and value.requires_grad else value


def differentiating_only(function: _Function, *variables: str) -> _Function:
    """The function, with all its other arguments as constants."""
    places = [
        at for at, name in enumerate(inspect.signature(function).parameters) if name in variables
    ]

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return function(
            *[each if at in places else _detached(each) for at, each in enumerate(args)],
            **{key: each if key in variables else _detached(each) for key, each in kwargs.items()},
        )

    # torch.compile limits the compilations of each code object, so functions must not share one.
    wrapper.__code__ = wrapper.__code__.replace(co_name=function.__name__)  # type: ignore[attr-defined]
    return cast(_Function, wrapper)
