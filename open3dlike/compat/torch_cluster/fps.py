"""Furthest point sampling."""

from typing import Union

import torch
from torch import Tensor

from open3dlike.compat import _flat_clouds
from open3dlike.compat._arguments import check_splits
from open3dlike.compat._torch import scriptable


@scriptable("torch_cluster")
def fps_of_tensors(
    src: Tensor,
    batch: Tensor | None,
    ratio: Tensor,
    random_start: bool,
    batch_size: int | None,
    ptr: Tensor | None,
) -> Tensor:
    if ptr is not None:
        splits = check_splits("ptr", ptr, src.shape[0])
    elif batch is not None:
        splits = _flat_clouds.splits_of_batch("batch", batch, src.shape[0], batch_size)
    else:
        splits = _flat_clouds.one_item(src.shape[0])
    return _flat_clouds.fps(src, splits, ratio, random_start)


# An operator's argument has one type, so TorchScript compiles this function, which picks it.
def fps(
    src: Tensor,
    batch: Union[Tensor, None] = None,  # noqa: UP007
    ratio: Union[Tensor, float, None] = None,  # noqa: UP007
    random_start: bool = True,
    batch_size: Union[int, None] = None,  # noqa: UP007
    ptr: Union[Tensor, list[int], None] = None,  # noqa: UP007
) -> Tensor:
    """The indices of ceil(n * ratio) points of each item, each the furthest from those before.

    `ratio` is 0.5 by default, and may have a value for each item. `ptr` overrides `batch`.
    """
    if ratio is None:
        ratios = _flat_clouds.ratio_like(src, 0.5)
    elif isinstance(ratio, Tensor):
        ratios = ratio
    else:
        ratios = _flat_clouds.ratio_like(src, ratio)
    if ptr is None:
        return fps_of_tensors(src, batch, ratios, random_start, batch_size, None)
    splits = ptr if isinstance(ptr, Tensor) else torch.tensor(ptr)
    return fps_of_tensors(src, batch, ratios, random_start, batch_size, splits)
