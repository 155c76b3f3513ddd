"""Word-by-word glosses of parallel sentences into a third language.

Substitution only inserts isolated words of that language into other sentences. A gloss is a whole sentence, with the
word forms and frequencies of that language's own text, so it approximates the parallel data that the corpora lack.
"""

import numpy as np
from numba import njit

from cswcommon.ragged import Ragged
from cswgen.augmentation.dictionary import NOT_FOUND
from cswgen.augmentation.edits import SampledEdits, set_edit
from cswgen.augmentation.rng import draw_uniform
from cswgen.augmentation.substitution import allocate_token_edits, is_replaceable_word
from cswgen.augmentation.token_features import (
    CASE_UNCHANGED,
    CASE_UPPER_FIRST,
    IS_CAPITALIZED,
    IS_WORD,
    SentenceFeatures,
)


@njit(cache=True, nogil=True)
def sample_gloss_edits(
    sentences: SentenceFeatures,
    matrix_indices: np.ndarray,
    rng_states: np.ndarray,
    entry_indices: np.ndarray,
    cumulative_probabilities: Ragged,
    gloss_flags: np.ndarray,
    language_index: int,
) -> SampledEdits:
    """Sample edits that replace every word that has a `GlossTable` entry by one of its glosses, or delete it.

    `matrix_indices` and `rng_states`: (rows,). `entry_indices`: (vocabulary,), each token id's row of the table's
    `cumulative_probabilities`, or NOT_FOUND. `gloss_flags`: (glosses,) token flags. The insert ranges index the
    table's glosses, which are in language `language_index`. Deleted words do not count as changed.
    """
    token_ids, sentence_offsets = sentences.token_ids
    token_flags = sentences.token_flags
    edits, edit_offsets = allocate_token_edits(sentences, matrix_indices)
    changed_word_counts = np.zeros(len(matrix_indices), np.int64)
    word_counts = np.zeros(len(matrix_indices), np.int64)
    edit_count = 0
    for row, matrix_index in enumerate(matrix_indices):
        capitalize = False  # Stays set after a deletion, so that the next gloss inherits the capital.
        for position in range(sentence_offsets[matrix_index], sentence_offsets[matrix_index + 1]):
            entry = entry_indices[token_ids[position]]
            word_counts[row] += token_flags[position] & IS_WORD != 0
            if entry == NOT_FOUND or not is_replaceable_word(token_flags, position):
                capitalize = False
                continue
            first_gloss = cumulative_probabilities.offsets[entry]
            last_gloss = cumulative_probabilities.offsets[entry + 1] - 1
            thresholds = cumulative_probabilities.values[first_gloss:last_gloss]
            gloss = first_gloss + np.searchsorted(thresholds, draw_uniform(rng_states, row))
            capitalize |= token_flags[position] & IS_CAPITALIZED != 0
            case = CASE_UPPER_FIRST if capitalize else CASE_UNCHANGED
            insert_end = gloss
            if gloss_flags[gloss] & IS_WORD:
                insert_end += 1
                changed_word_counts[row] += 1
                capitalize = False
            set_edit(edits, edit_count, position, position + 1, gloss, insert_end, case, language_index)
            edit_count += 1
        edit_offsets[row + 1] = edit_count
    return SampledEdits(Ragged(edits[:edit_count], edit_offsets), changed_word_counts, word_counts)
