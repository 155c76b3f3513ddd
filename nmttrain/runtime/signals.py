"""Deferring SIGINT and SIGTERM to the end of a training step."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SIGNAL_EXIT_STATUS_BASE = 128


class TrainingInterrupted(SystemExit):
    """A signal stopped the run, after a checkpoint was saved. The exit status is 128 + the signal number."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(_SIGNAL_EXIT_STATUS_BASE + signal_number)


@contextmanager
def defer_stop_signals(watch_parent: bool) -> Iterator[Callable[[], int]]:
    """Yield a function that returns the last stop signal received, or 0.

    With `watch_parent`, the death of the parent process, such as torchrun, counts as SIGTERM.
    """
    received_signal = 0
    parent_pid = os.getppid()

    def record_signal(signal_number: int, frame: object) -> None:
        nonlocal received_signal
        received_signal = signal_number

    def get_stop_signal() -> int:
        if watch_parent and os.getppid() != parent_pid:
            return signal.SIGTERM
        return received_signal

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        previous_handlers = {stop_signal: signal.signal(stop_signal, record_signal) for stop_signal in _STOP_SIGNALS}
    try:
        yield get_stop_signal
    finally:
        for stop_signal, handler in previous_handlers.items():
            signal.signal(stop_signal, handler)
