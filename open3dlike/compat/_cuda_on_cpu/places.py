"""Where a tensor would be if there were a GPU, which decides whether a move copies it.

The place is noted on the storage, so views share it. Constructors and moves note it. The results
of other operations are in an unknown place, and moving one copies it, since programs rely on a copy
far more often than on its absence.
"""

import enum
from typing import Any

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

_NOTE = "_open3dlike_place"


class Place(enum.Enum):
    HOST = enum.auto()
    GPU = enum.auto()
    UNKNOWN = enum.auto()


class Program:
    """Until it names a GPU, every tensor is on the host, and no move copies."""

    names_gpu = False
    has_gpu_default = False


#: What `Tensor.device` gives. All equal the CPU, and their identity tells the place.
DEVICES = {place: torch.device("cpu") for place in Place}


def is_gpu(device: Any) -> bool:
    """For any way to name a device."""
    name = device if isinstance(device, str) else getattr(device, "type", None)
    return type(device) is int or (isinstance(name, str) and name.partition(":")[0] == "cuda")


def off_gpu(device: Any) -> Any:
    return "cpu" if is_gpu(device) else device


def _storage_of(tensor: Tensor) -> Any:
    try:
        with torch._C.DisableTorchFunction():  # A lazy parameter refuses nearly every method.
            return tensor.untyped_storage()
    except RuntimeError:  # It is sparse, or wraps other tensors.
        return None


def place_of(tensor: Tensor) -> Place:
    return getattr(_storage_of(tensor), _NOTE, Place.UNKNOWN)


def note_on_storage(storage: Any, place: Place) -> Any:
    Program.names_gpu |= place is Place.GPU
    setattr(storage, _NOTE, place)
    return storage


def note(tensor: Tensor, place: Place | None) -> Tensor:
    storage = _storage_of(tensor)
    if place and storage is not None:
        note_on_storage(storage, place)
    return tensor


def place_named(target: Any) -> Place | None:
    """By a device or a tensor. None for anything else, and for devices such as "meta"."""
    if isinstance(target, Tensor):
        target = target.device
    if is_gpu(target):
        return Place.GPU
    if not isinstance(target, str | torch.device) or str(target).partition(":")[0] != "cpu":
        return None
    return next((place for place, each in DEVICES.items() if each is target), Place.HOST)


def _is_copied(tensor: Tensor, target: Place) -> bool:
    source = place_of(tensor)
    if source is target or not (Program.names_gpu or target is Place.GPU):
        return False
    is_trained = tensor.is_leaf and tensor.requires_grad and torch.is_grad_enabled()
    if target is Place.UNKNOWN:
        return source is Place.HOST and not is_trained
    # A leaf that may be on the GPU already must stay a leaf, or it would get no gradient.
    return not (source is Place.UNKNOWN and target is Place.GPU and is_trained)


def moved(source: Tensor, result: Tensor, target: Place | None) -> Tensor:
    """Completes a move. `result` is what PyTorch made of `source` when asked for the CPU."""
    if target is None:
        return result
    if result is source and not is_lazy(source):
        if not _is_copied(source, target):
            return source
        result = source.clone()
    return note(result, target)
