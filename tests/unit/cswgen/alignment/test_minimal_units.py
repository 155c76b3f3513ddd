import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cswcommon.ragged import Ragged
from cswgen.alignment.minimal_units import extract_minimal_units


def find_overlapping_units(units):
    for a, b in itertools.combinations(units, 2):
        if any(a[start] < b[start + 1] and b[start] < a[start + 1] for start in (0, 2)):
            return a, b
    return None


def extract_units_reference(links):
    """Return the minimal units of `links`, by merging overlapping units until none remain."""
    units = {(i, i + 1, j, j + 1) for i, j in links}
    while overlapping := find_overlapping_units(units):
        a, b = overlapping
        units -= {a, b}
        units.add((min(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), max(a[3], b[3])))
    return sorted(units)


def extract_units(links):
    ragged_links = Ragged(np.array(links, np.int32).reshape(-1, 2), np.array([0, len(links)]))
    return list(map(tuple, extract_minimal_units(ragged_links).tolist()[0]))


@given(st.lists(st.tuples(st.integers(0, 14), st.integers(0, 14)), max_size=12))
def test_minimal_units_match_reference(links):
    assert extract_units(links) == extract_units_reference(links)


def test_units_may_cross():
    assert extract_units([(0, 1), (1, 0)]) == [(0, 1, 1, 2), (1, 2, 0, 1)]
