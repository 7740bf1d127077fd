"""Repeats `install` in the processes that multiprocessing starts afresh.

Such a process first unpickles its "preparation data", and only then imports the main module, which
may need the stand-ins. So the calls travel in that data, as objects that unpickle by a call.
"""

from collections.abc import Callable
from functools import partial
from multiprocessing import spawn
from typing import Any


class _Call:
    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


_calls: dict[tuple[tuple[str, ...], bool], _Call] = {}


def _with_calls(get_data: Callable[[str], dict[str, Any]], name: str) -> dict[str, Any]:
    data = get_data(name)
    # The parent's sys.path comes first, since it may be what leads to open3dlike.
    set_path = _Call(spawn.prepare, {"sys_path": data["sys_path"]})
    return {**data, "open3dlike": [set_path, *_calls.values()]}


def repeat_in_workers(
    install: Callable[..., None], names: tuple[str, ...], cuda_on_cpu: bool
) -> None:
    if not _calls:
        spawn.get_preparation_data = partial(_with_calls, spawn.get_preparation_data)
    _calls[names, cuda_on_cpu] = _Call(partial(install, cuda_on_cpu=cuda_on_cpu), *names)
