"""Quantising and batching clouds, and initialising kernels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from open3dlike.compat._arguments import assert_that
from open3dlike.compat.MinkowskiEngine import _sites
from open3dlike.compat.MinkowskiEngine._sparse_tensor import Device


def _tensor(values: Any) -> Tensor:
    """An array is copied, since it may be read-only, big-endian or run backwards."""
    if isinstance(values, Tensor):
        return values
    array = np.asarray(values)
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))


def _cells(coordinates: Any, size: Any) -> Tensor:
    """Floats are divided in their own dtype, which decides the cells on a boundary."""
    points = _tensor(coordinates).detach().cpu()
    assert_that(points.ndim == 2, f"coordinates must have shape (N, D), got {tuple(points.shape)}")
    if size is None:
        return _sites.floored(points)
    sizes = _tensor(size).cpu().double()
    assert_that(
        sizes.shape in ((), (1,), points.shape[1:]) and (sizes > 0).all(),
        f"quantization_size must be a positive number, or one for each column, got {size}",
    )
    if not points.is_floating_point():
        points = points.double()
    if sizes.ndim and isinstance(coordinates, Tensor):
        sizes = sizes.to(points.dtype)
    return _sites.floored(points / sizes)


def _agreed_labels(labels: Tensor, first: Tensor, inverse: Tensor, ignore_label: int) -> Tensor:
    if labels.dtype in (torch.bool, torch.uint8, torch.uint16, torch.uint32, torch.uint64):
        labels = labels.long()  # The label for a mixed cell is negative.
    agreed = labels[first]
    places = (labels != agreed[inverse]).nonzero().unbind(1)
    agreed[(inverse[places[0]], *places[1:])] = ignore_label
    return agreed


def sparse_quantize(
    coordinates: Any,
    features: Any = None,
    labels: Any = None,
    ignore_label: int = -100,
    return_index: bool = False,
    return_inverse: bool = False,
    return_maps_only: bool = False,
    quantization_size: Any = None,
    device: Device = "cpu",
) -> Any:
    """The occupied cells, with their first features, their labels, their first rows and the cell
    of each row, as far as those are given or asked for. A cell of mixed labels is `ignore_label`.
    """
    cells = _cells(coordinates, quantization_size)
    for name, values in ("features", features), ("labels", labels):
        if values is not None and len(values) != len(cells):
            raise AssertionError(f"{name} has {len(values)} rows, but coordinates has {len(cells)}")
    first, inverse = _sites.group(cells)

    def result(indices: Tensor) -> Any:
        if isinstance(coordinates, Tensor):
            return indices.to(coordinates.device)
        return indices if labels is None else indices.int().numpy()

    results = []
    if not return_maps_only:
        results.append(result(cells[first].int()))
        if features is not None:
            rows = features if isinstance(features, Tensor) else np.asarray(features)
            results.append(rows[first.numpy()])
        if labels is not None:
            agreed = _agreed_labels(_tensor(labels).cpu(), first, inverse, ignore_label)
            results.append(
                agreed.to(labels.device) if isinstance(labels, Tensor) else agreed.numpy()
            )
    if return_index or return_maps_only:
        results.append(result(first))
    if return_inverse:
        results.append(result(inverse))
    return results[0] if len(results) == 1 else tuple(results)


def batched_coordinates(
    coords: Sequence[Any], dtype: torch.dtype = torch.int32, device: Device = None
) -> Tensor:
    """The clouds as one, with each row's item in front, floored unless `dtype` is a float."""
    assert_that(isinstance(coords, Sequence) and coords, "coords must be a list of clouds")
    clouds = [_tensor(each) for each in coords]
    shapes = {tuple(each.shape[1:]) for each in clouds}
    assert_that(
        len(shapes) == 1 and clouds[0].ndim == 2,
        f"coords must all have shape (N, D) with one D, got rows of shapes {sorted(shapes)}",
    )
    joined = torch.cat(clouds)
    lengths = torch.tensor([len(each) for each in clouds], device="cpu")
    rows = joined.cpu() if dtype.is_floating_point else _sites.floored(joined)
    if not dtype.is_floating_point and not torch.equal(rows.to(dtype).long(), rows):
        raise ValueError(f"coords must be finite, and fit {dtype}")
    batched = torch.cat([torch.repeat_interleave(lengths)[:, None].to(dtype), rows.to(dtype)], 1)
    return batched.to(joined.device if device is None else device)


def sparse_collate(
    coords: Sequence[Any],
    feats: Sequence[Any],
    labels: Sequence[Any] | None = None,
    dtype: torch.dtype = torch.int32,
    device: Device = None,
) -> tuple[Any, ...]:
    """Batched coordinates, and the joined features and labels. Single labels stay a list."""
    coordinates = batched_coordinates(coords, dtype, device)
    lengths, given = [len(each) for each in coords], [len(each) for each in feats]
    assert_that(lengths == given, f"coords have {lengths} rows, but feats have {given}")
    features = torch.cat([_tensor(each) for each in feats])
    if labels is None:
        return coordinates, features
    if not np.ndim(labels[0]):
        return coordinates, features, list(labels)
    return coordinates, features, torch.cat([_tensor(each) for each in labels])


def batch_sparse_collate(
    data: Sequence[Sequence[Any]], dtype: torch.dtype = torch.int32, device: Device = None
) -> tuple[Any, ...]:
    """`sparse_collate` for a list of (coordinates, features, labels), as a data loader gives it."""
    coords, feats, *labels = zip(*data, strict=True)
    return sparse_collate(coords, feats, labels[0] if labels else None, dtype, device)


class SparseCollation:
    """`batch_sparse_collate`, which stops before a positive limit on the points is passed."""

    def __init__(
        self, limit_numpoints: int = -1, dtype: torch.dtype = torch.int32, device: Device = None
    ) -> None:
        self.limit_numpoints, self.dtype, self.device = limit_numpoints, dtype, device

    def __call__(self, list_data: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
        if self.limit_numpoints > 0:
            totals = np.cumsum([len(each[0]) for each in list_data])
            if totals[0] > self.limit_numpoints:
                raise ValueError(
                    f"limit_numpoints is {self.limit_numpoints}, but one cloud has {totals[0]}"
                )
            list_data = list_data[: int((totals <= self.limit_numpoints).sum())]
        return batch_sparse_collate(list_data, self.dtype, self.device)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: Any = "fan_in", nonlinearity: Any = "leaky_relu"
) -> Tensor:
    """As PyTorch's, but a tensor with three axes is `[cells, in, out]`."""
    if tensor.ndim != 3:
        return torch.nn.init.kaiming_normal_(tensor, a, mode, nonlinearity)
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    fan = tensor.shape[0] * tensor.shape[1 if mode == "fan_in" else 2]
    deviation = torch.nn.init.calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))
    return torch.nn.init.normal_(tensor, 0, deviation)


def fnv_hash_vec(arr: Any) -> NDArray[np.uint64]:
    """The 64-bit FNV-1 hash of each row, taking a whole column at each step."""
    rows = np.asarray(arr)
    assert_that(rows.ndim == 2, f"arr must have shape (N, D), got {rows.shape}")
    hashes = np.full(len(rows), 14695981039346656037, np.uint64)
    for column in rows.astype(np.int64).view(np.uint64).T:
        hashes *= np.uint64(1099511628211)
        hashes ^= column
    return hashes
