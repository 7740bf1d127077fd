"""Progress of long ops."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from open3dlike._open3dlike import progress_listener

Report = Callable[[str, int, int], object]


class _Bar:
    """Shows one op after another."""

    def __init__(self) -> None:
        from tqdm.auto import tqdm

        self._make = tqdm
        self._bar: Any = None

    def __call__(self, op: str, done: int, total: int) -> None:
        if self._bar is None:
            layout = "{l_bar}{bar}| {elapsed}"
            self._bar = self._make(total=1.0, bar_format=layout, miniters=0)
        self._bar.set_description(op, refresh=False)
        self._bar.update(done / total - self._bar.n)
        if done == total:
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


@contextlib.contextmanager
def progress(report: Report | None = None) -> Iterator[None]:
    """Show a bar for each long op that this thread calls in the `with` block.

    The bar needs tqdm, from the `progress` extra. In its place, `report(op_name, done, total)` is
    called about every 20 ms, with `done < total`, and once with `done == total` when the op has
    succeeded. An exception from it stops the op. Quicker ops are not reported. An op that works in
    stages may count each of them from the start.
    """
    if report is not None and not callable(report):
        raise TypeError(f"progress: report must be a function or None, got {report!r}")
    with contextlib.ExitStack() as stack:
        tell = stack.enter_context(contextlib.closing(_Bar())) if report is None else report
        latest = ("", 0, 1)

        # The runtime says total 0 when it has no figure, and -1 at the end.
        def listen(op: str, done: int, total: int) -> None:
            nonlocal latest
            if total > 0:
                latest = op, max(0, min(done, total - 1)), total
            elif op != latest[0]:
                latest = op, 0, 1
            _, done, known_total = latest
            if total < 0:
                done, latest = known_total, ("", 0, 1)
            token = progress_listener.set(None)  # Ops that `report` calls are not reported.
            try:
                tell(op, done, known_total)
            finally:
                progress_listener.reset(token)

        stack.callback(progress_listener.reset, progress_listener.set(listen))
        yield
