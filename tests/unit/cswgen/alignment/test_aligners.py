import random

import numpy as np
import pyarrow as pa
import pytest

from cswgen.alignment import eflomal
from cswgen.alignment.hmm.training import train_hmm
from cswgen.alignment.symmetrization import grow_diag_final_and
from cswgen.corpus.tokenization import tokenize_sentences

requires_eflomal = pytest.mark.skipif(not eflomal.is_installed(), reason="eflomal is not installed")


def align_with_hmm(sides):
    return train_hmm(sides).align_sentences(sides)


def encipher_word(word_id):
    """Return one of 30 Cyrillic letters, once or twice."""
    return chr(ord("а") + word_id % 30) * (1 + word_id // 30)


@pytest.mark.parametrize("align", [align_with_hmm, pytest.param(eflomal.align_sentences, marks=requires_eflomal)])
def test_aligner_recovers_substitution_cipher_with_reordering(align):
    rng = random.Random(0)
    sentences = [rng.sample(range(60), 7) for _ in range(400)]
    permutation = [0, 2, 1, 3, 4, 6, 5]
    first = [" ".join(f"a\xa0{word_id}" for word_id in word_ids) for word_ids in sentences]
    second = [" ".join(encipher_word(word_ids[index]) for index in permutation) for word_ids in sentences]
    sides = [tokenize_sentences(pa.array(texts), "en", pretokenized=True) for texts in (first, second)]
    expected_links = [[i, j] for i, j in enumerate(permutation)]
    assert np.mean([links == expected_links for links in grow_diag_final_and(align(sides)).tolist()]) > 0.95
