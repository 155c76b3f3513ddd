import numpy as np
import pytest

from cswcommon.ragged import Ragged
from cswgen.corpus.quality.orientation import find_exchanged_pairs


@pytest.mark.parametrize(("reversed_count", "expected_count"), [(40, 0), (400, 400)])
def test_word_pairs_are_exchanged_only_in_bulk(reversed_count, expected_count):
    first_stems = np.where(np.arange(1000) < reversed_count, 1, 0).astype(np.int32)
    stems = [Ragged(side, np.arange(1001)) for side in (first_stems, 1 - first_stems)]
    assert find_exchanged_pairs(stems, np.array([4.0, -4.0]), np.ones(1000, bool)).sum() == expected_count
