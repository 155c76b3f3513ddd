"""Merging the two directions of an alignment with grow-diag-final-and (Koehn et al. 2003).

For one sentence pair, `first_to_second[i]` is the word j that word i is linked to, and `second_to_first[j]` is the
reverse. Both are negative for an unaligned word.
"""

import numpy as np
from numba import njit

from cswcommon.ragged import Ragged
from cswgen.alignment.links import DirectionalAlignments


def grow_diag_final_and(alignments: DirectionalAlignments) -> Ragged:
    """Return each pair's symmetrized links (i, j), sorted."""
    return Ragged(*_symmetrize_pairs(alignments.first, alignments.second))


@njit(cache=True, nogil=True)
def _symmetrize_pairs(first: Ragged, second: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and offsets of `grow_diag_final_and`."""
    links = np.empty((len(first.values) + len(second.values), 2), np.int32)
    offsets = np.zeros(len(first.offsets), np.int64)
    for pair in range(len(offsets) - 1):
        first_to_second = first.values[first.offsets[pair] : first.offsets[pair + 1]]
        second_to_first = second.values[second.offsets[pair] : second.offsets[pair + 1]]
        offsets[pair + 1] = offsets[pair] + _symmetrize_pair(first_to_second, second_to_first, links[offsets[pair] :])
    return links[: offsets[-1]], offsets


@njit(cache=True, nogil=True)
def _symmetrize_pair(first_to_second: np.ndarray, second_to_first: np.ndarray, links: np.ndarray) -> int:
    """Write one pair's symmetrized links to the start of `links`, and return their number."""
    union = _compute_union(first_to_second, second_to_first, links)
    is_selected = np.zeros(len(union), np.bool_)
    is_first_aligned = np.zeros(len(first_to_second), np.bool_)
    is_second_aligned = np.zeros(len(second_to_first), np.bool_)

    # Start from the intersection.
    for index in range(len(union)):
        i, j = union[index, 0], union[index, 1]
        if first_to_second[i] == j and second_to_first[j] == i:
            is_selected[index] = is_first_aligned[i] = is_second_aligned[j] = True

    # grow-diag: add neighbors of selected links that have an unaligned word.
    has_grown = True
    while has_grown:
        has_grown = False
        for index in range(len(union)):
            i, j = union[index, 0], union[index, 1]
            if not (is_first_aligned[i] and is_second_aligned[j]) and _has_selected_neighbor(union, is_selected, index):
                is_selected[index] = is_first_aligned[i] = is_second_aligned[j] = True
                has_grown = True

    # final-and: add links between two unaligned words, those of `second_to_first` first.
    for is_forward_pass in (True, False):
        for index in range(len(union)):
            i, j = union[index, 0], union[index, 1]
            if (second_to_first[j] == i) == is_forward_pass and not is_first_aligned[i] and not is_second_aligned[j]:
                is_selected[index] = is_first_aligned[i] = is_second_aligned[j] = True

    link_count = 0
    for index in range(len(union)):
        if is_selected[index]:
            links[link_count, 0], links[link_count, 1] = union[index, 0], union[index, 1]
            link_count += 1
    return link_count


@njit(cache=True, nogil=True)
def _compute_union(first_to_second: np.ndarray, second_to_first: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Write the sorted links of both directions to the start of `links`, and return that part.

    Alignments are nearly monotone, so insertion sort is fast.
    """
    link_count = 0
    for j in range(len(second_to_first)):
        if second_to_first[j] >= 0:
            link_count = _insert_link(links, link_count, second_to_first[j], j)
    for i in range(len(first_to_second)):
        if first_to_second[i] >= 0 and second_to_first[first_to_second[i]] != i:
            link_count = _insert_link(links, link_count, i, first_to_second[i])
    return links[:link_count]


@njit(cache=True, nogil=True, inline="always")
def _insert_link(links: np.ndarray, link_count: int, i: int, j: int) -> int:
    """Insert (i, j) into the sorted `links[:link_count]`, and return the new number of links."""
    index = link_count
    while index > 0 and (links[index - 1, 0] > i or (links[index - 1, 0] == i and links[index - 1, 1] > j)):
        links[index, 0], links[index, 1] = links[index - 1, 0], links[index - 1, 1]
        index -= 1
    links[index, 0], links[index, 1] = i, j
    return link_count + 1


@njit(cache=True, nogil=True)
def _has_selected_neighbor(union: np.ndarray, is_selected: np.ndarray, index: int) -> bool:
    """Return whether a selected link of the sorted `union` is adjacent to `union[index]`, diagonals included."""
    for step in (-1, 1):
        other_index = index + step
        while 0 <= other_index < len(union) and abs(union[other_index, 0] - union[index, 0]) <= 1:
            if is_selected[other_index] and abs(union[other_index, 1] - union[index, 1]) <= 1:
                return True
            other_index += step
    return False
