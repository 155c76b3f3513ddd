"""Minimal alignment units: the smallest pairs of contiguous spans that no link leaves. Units may cross."""

import numpy as np
from numba import njit

from cswcommon.ragged import Ragged

# The columns of a unit: its span of word indices on each side. Ends are exclusive.
_FIRST_START, _FIRST_END, _SECOND_START, _SECOND_END = range(4)
_COLUMN_COUNT = 4


def extract_minimal_units(links: Ragged) -> Ragged:
    """Return the units (first start, first end, second start, second end) of each pair's `links`, by first start."""
    return Ragged(*_extract_units(links))


@njit(cache=True, nogil=True)
def _extract_units(links: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and offsets of `extract_minimal_units`."""
    units = np.empty((len(links.values), _COLUMN_COUNT), np.int32)
    offsets = np.zeros(len(links.offsets), np.int64)
    for pair in range(len(offsets) - 1):
        pair_units = units[offsets[pair] :]
        unit_count = 0
        for link in range(links.offsets[pair], links.offsets[pair + 1]):
            unit_count = _add_link(pair_units, unit_count, links.values[link, 0], links.values[link, 1])
        offsets[pair + 1] = offsets[pair] + unit_count
    return units[: offsets[-1]], offsets


@njit(cache=True, nogil=True)
def _add_link(units: np.ndarray, unit_count: int, i: int, j: int) -> int:
    """Add the link (i, j) to the sorted `units[:unit_count]`, and return the new number of units.

    The link starts a unit, which is merged with every unit that it overlaps on either side.
    """
    first_start, first_end = i, i + 1
    second_start, second_end = j, j + 1
    index = unit_count - 1
    while index >= 0:
        if (units[index, _FIRST_START] < first_end and first_start < units[index, _FIRST_END]) or (
            units[index, _SECOND_START] < second_end and second_start < units[index, _SECOND_END]
        ):
            first_start = min(first_start, units[index, _FIRST_START])
            first_end = max(first_end, units[index, _FIRST_END])
            second_start = min(second_start, units[index, _SECOND_START])
            second_end = max(second_end, units[index, _SECOND_END])
            unit_count -= 1
            for later_index in range(index, unit_count):
                _copy_row(units, later_index + 1, later_index)
            index = unit_count  # The unit has grown, so check all the others again.
        index -= 1

    index = unit_count
    while index > 0 and units[index - 1, _FIRST_START] > first_start:
        _copy_row(units, index - 1, index)
        index -= 1
    units[index, _FIRST_START] = first_start
    units[index, _FIRST_END] = first_end
    units[index, _SECOND_START] = second_start
    units[index, _SECOND_END] = second_end
    return unit_count + 1


@njit(cache=True, nogil=True, inline="always")
def _copy_row(units: np.ndarray, source_index: int, destination_index: int) -> None:
    for column in range(_COLUMN_COUNT):
        units[destination_index, column] = units[source_index, column]
