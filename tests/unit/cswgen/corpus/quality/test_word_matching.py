import numpy as np

from cswcommon.ragged import Ragged
from cswgen.corpus.quality import word_matching
from cswgen.corpus.quality.word_matching import BAND_RADIUS, BAND_WIDTH


def test_band_equals_plain_sum_over_words():
    rng = np.random.default_rng(0)
    stem_count = 30
    sides = [[rng.choice(stem_count, rng.integers(8), replace=False).tolist() for _ in range(50)] for _ in range(2)]
    translations = rng.integers(stem_count, size=(stem_count, 4)).astype(np.uint32)
    match_weights, mismatch_weights = rng.normal(size=(2, stem_count, 4)).astype(np.float32)
    folds = rng.integers(4, size=40).astype(np.int32)
    source, target = (word_matching._remove_repeated_stems(Ragged.from_lists(side), stem_count) for side in sides)
    dictionary = word_matching._Dictionary(translations, match_weights, mismatch_weights)
    band = word_matching._score_band(source, target, folds, dictionary)
    for row, column in np.ndindex(len(folds), BAND_WIDTH):
        other_row = row + column - BAND_RADIUS
        if 0 <= other_row < len(folds):
            expected = sum(
                (match_weights if translations[stem, folds[row]] in sides[1][other_row] else mismatch_weights)[
                    stem, folds[row]
                ]
                for stem in sides[0][row]
            )
            assert np.isclose(band[row, column], expected, atol=1e-4)


def test_unrelated_pairs_do_not_support_themselves():
    rng = np.random.default_rng(0)
    first, second = (Ragged.from_lists(rng.integers(low, low + 1500, (500, 10)).tolist()) for low in (0, 1500))
    forward, _ = word_matching.score_bands(first, second, 500, 3000)
    assert abs(forward[:, BAND_RADIUS].mean() - forward.mean()) < 0.05
