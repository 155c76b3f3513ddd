"""Progress bars for terminals and log files."""

import sys
from typing import Any

from tqdm import tqdm


class _LineWriter:
    """A file for tqdm that prints each redraw of the bar to stderr as a separate line."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


def create_progress_bar(title: str, **options: Any) -> tqdm:
    """Return a bar on stderr with the tqdm `options`. Outside a terminal, it prints a line every 10 to 60 seconds."""
    if sys.stderr.isatty():
        return tqdm(desc=title, delay=1, mininterval=0.2, dynamic_ncols=True, leave=False, **options)
    options |= {"file": _LineWriter(), "ascii": True}
    return tqdm(desc=title, delay=10, mininterval=10, maxinterval=60, leave=False, **options)
