"""Turns at a shared thing: for many readers at once, or for one writer."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class _Turn:
    thread: int
    writes: bool


class Turns:
    """They are served in the order of asking, so neither kind can starve the other."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._process = os.getpid()
        self._changed = threading.Condition()
        self._queue: list[_Turn] = []

    def _may_go(self, turn: _Turn) -> bool:
        earlier = self._queue[: self._queue.index(turn)]
        # A signal handler or a progress callback cannot wait for the call that it interrupted.
        if any(each.thread == turn.thread for each in earlier):
            return True
        return not earlier or not any(each.writes for each in (*earlier, turn))

    @contextmanager
    def take(self, *, writes: bool) -> Iterator[None]:
        """Wait for a turn, and hold it."""
        if self._process != os.getpid():  # The other threads did not come along into a fork.
            self._start()
        changed, queue, turn = self._changed, self._queue, _Turn(threading.get_ident(), writes)
        try:
            with changed:
                queue.append(turn)
                changed.wait_for(lambda: self._may_go(turn))
            yield
        finally:
            with changed:
                if turn in queue:
                    queue.remove(turn)
                changed.notify_all()
