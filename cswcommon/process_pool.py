"""Worker processes that do not outlive their parent."""

import os
import signal
import threading
import time

import loky

_PARENT_POLL_SECONDS = 0.2


def create_process_pool(worker_count: int, ignore_signals: bool = False) -> loky.ProcessPoolExecutor:
    """Return a pool whose workers exit if this process is killed, so that they cannot write beside a rerun.

    With `ignore_signals`, workers survive a SIGINT or SIGTERM that is sent to the whole process group. The parent can
    then finish its current step and shut the pool down itself.
    """
    return loky.ProcessPoolExecutor(
        worker_count, initializer=_initialize_worker, initargs=(os.getpid(), ignore_signals)
    )


def _initialize_worker(parent_pid: int, ignore_signals: bool) -> None:
    if ignore_signals:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
