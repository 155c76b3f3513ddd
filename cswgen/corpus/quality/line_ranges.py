"""Naming the lines that have a problem, in bounded memory."""

import numpy as np

_MAX_LISTED_RANGES = 10


class LineRanges:
    """Counts the selected records of a corpus, and remembers the first few ranges of their line numbers."""

    def __init__(self) -> None:
        self.count = 0
        self._ranges: list[list[int]] = []  # [first line, last line]. One more than is listed, to know of an omission.
        self._is_range_open = False

    def extend(self, line_numbers: np.ndarray, is_selected: np.ndarray, is_separator: np.ndarray) -> None:
        """Add the next records. A range continues over those that are neither `is_selected` nor `is_separator`."""
        self.count += int(is_selected.sum())
        is_relevant = is_selected | is_separator
        if len(self._ranges) > _MAX_LISTED_RANGES or not is_relevant.any():
            return
        line_numbers = line_numbers[is_relevant]
        is_selected = is_selected[is_relevant]
        bounds = np.flatnonzero(np.diff(is_selected, prepend=False, append=False)).reshape(-1, 2)
        for start, stop in bounds[: _MAX_LISTED_RANGES + 1].tolist():
            if start == 0 and self._is_range_open:
                self._ranges[-1][1] = int(line_numbers[stop - 1])
            else:
                self._ranges.append([int(line_numbers[start]), int(line_numbers[stop - 1])])
        self._is_range_open = bool(is_selected[-1])

    def __str__(self) -> str:
        """Return a phrase like `52 pairs, at lines 7, 101-151`."""
        if self.count == 1:
            return f"1 pair, at line {self._ranges[0][0]}"
        labels = [str(first) if first == last else f"{first}-{last}" for first, last in self._ranges]
        omission = " and later" if len(labels) > _MAX_LISTED_RANGES else ""
        return f"{self.count:,} pairs, at lines {', '.join(labels[:_MAX_LISTED_RANGES])}{omission}"
