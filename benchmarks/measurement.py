"""Timing commands and printing results."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

MAX_LOG_CHARACTERS = 2000  # How much of a failed command's stderr an error message quotes.
_LABEL_WIDTH = 58
_KIB_PER_GIB = 2**20
# A child process inherits its parent's peak RSS, so each command is started from this small wrapper. It prints KiB.
_PEAK_RSS_WRAPPER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class ResourceUsage(NamedTuple):
    """Wall time, and the peak resident set size of the largest single process."""

    seconds: float
    peak_memory_gib: float


def build_module_command(module_name: str, *arguments: object) -> list[str]:
    """Return the command line that runs `module_name` with `arguments` in this interpreter."""
    return [sys.executable, "-m", module_name, *map(str, arguments)]


def run_commands(*commands: Sequence[str], stdin_path: str | Path = os.devnull) -> ResourceUsage:
    """Run `commands` concurrently, discarding their stdout. Raise `RuntimeError` if one fails."""
    start = time.perf_counter()
    with Path(stdin_path).open() as stdin:
        processes = [
            subprocess.Popen(
                [sys.executable, "-S", "-c", _PEAK_RSS_WRAPPER, *command],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            for command in commands
        ]
    peak_kib = 0
    for process in processes:
        stdout, stderr = process.communicate()
        if process.returncode:
            raise RuntimeError(stderr[-MAX_LOG_CHARACTERS:])
        peak_kib = max(peak_kib, int(stdout))
    return ResourceUsage(time.perf_counter() - start, peak_kib / _KIB_PER_GIB)


def measure_seconds(function: Callable[[], object]) -> float:
    """Call `function` once and return its wall time."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def print_result(label: str, *values: str) -> None:
    """Print one line of a benchmark's table: `label`, then the formatted `values`."""
    print(f"  {label:<{_LABEL_WIDTH}}", *values, sep="  ", flush=True)
