"""The functions of `torch.cuda` that manage a device, its memory and its random numbers."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

_RESULTS = {
    "current_device": 0,
    "get_device_name": "cpu",
    "memory_snapshot": (),
    "memory_summary": "",
    **dict.fromkeys(["memory_allocated", "max_memory_allocated"], 0),
    **dict.fromkeys(["memory_reserved", "max_memory_reserved"], 0),
    **dict.fromkeys(["init", "ipc_collect", "set_device", "synchronize"]),
    **dict.fromkeys(["reset_accumulated_memory_stats", "reset_peak_memory_stats"]),
    **dict.fromkeys(["reset_max_memory_allocated", "reset_max_memory_cached"]),
    "set_per_process_memory_fraction": None,
}


def _giving(result: object) -> Callable[..., object]:
    """A new function each time: torch._dynamo refuses one function under two names."""
    return lambda *args, **kwargs: result


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """All of the machine's memory, as the free and as the total."""
    if sys.platform == "win32":
        return 0, 0
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return total, total


# What would be drawn on the GPU is drawn from the CPU's generator, so these serve that one.
def get_rng_state(device: Any = "cuda") -> Tensor:
    return torch.get_rng_state()


def get_rng_state_all() -> list[Tensor]:
    return [get_rng_state()]


def set_rng_state(new_state: Tensor, device: Any = "cuda") -> None:
    """A state that a real GPU saved is of another kind of generator, and is passed over."""
    if new_state.shape == torch.get_rng_state().shape:
        torch.set_rng_state(new_state)


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    for state in list(new_states)[:1]:
        set_rng_state(state)


def manual_seed(seed: int) -> None:
    torch.default_generator.manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    manual_seed(seed)


def initial_seed() -> int:
    return torch.initial_seed()


def patch() -> None:
    functions: list[Callable[..., object]] = [
        mem_get_info,
        initial_seed,
        manual_seed,
        manual_seed_all,
    ]
    functions += [get_rng_state, get_rng_state_all, set_rng_state, set_rng_state_all]
    replacements = {name: _giving(result) for name, result in _RESULTS.items()}
    replacements |= {function.__name__: function for function in functions}
    for name, function in replacements.items():
        setattr(torch.cuda, name, function)
        for module in torch.cuda.memory, torch.cuda.random:
            if hasattr(module, name):
                setattr(module, name, function)
    for name in "__init__", "__enter__", "__exit__":
        setattr(torch.cuda.device, name, _giving(None))
