"""The stems that aligners work on: a word's first few characters, in lowercase."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.ragged import Ragged
from cswgen.corpus.tokenization import TokenizedSentences

_MAX_SMALL_CORPUS_WORDS = 200_000
_SMALL_CORPUS_STEM_LENGTH = 4  # Shorter stems pool the sparse counts of more words.
_STEM_LENGTH = 5


def choose_stem_length(sides: Sequence[TokenizedSentences]) -> int:
    """Return the stem length in characters that suits a corpus of the size of `sides`."""
    return _STEM_LENGTH if len(sides[0].ids.values) > _MAX_SMALL_CORPUS_WORDS else _SMALL_CORPUS_STEM_LENGTH


def encode_stems(
    sides: Sequence[TokenizedSentences], stem_length: int, known_stems: pa.Array | None = None
) -> tuple[list[Ragged], pa.Array]:
    """Return both `sides` as stem ids, and the one stem vocabulary that they share.

    The vocabulary starts with `known_stems`, so those keep their ids.
    """
    if known_stems is None:
        known_stems = pa.array([], pa.string())
    stems = [pc.utf8_slice_codeunits(_normalize_words(side.stripped_vocabulary), 0, stem_length) for side in sides]
    encoded = pa.concat_arrays([known_stems, *stems]).dictionary_encode()
    stem_ids_by_word = np.split(encoded.indices.to_numpy()[len(known_stems) :], [len(stems[0])])
    encoded_sides = [
        Ragged(stem_ids[side.ids.values], side.ids.offsets)
        for stem_ids, side in zip(stem_ids_by_word, sides, strict=True)
    ]
    return encoded_sides, encoded.dictionary


def _normalize_words(words: pa.StringArray) -> pa.StringArray:
    """Return `words` in lowercase, with ASCII apostrophes and quotation marks."""
    words = pc.replace_substring(pc.utf8_lower(words), "’", "'")
    return pc.replace_substring_regex(words, "^[«»“”„]$", '"')
