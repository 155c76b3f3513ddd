"""Token flags and surface forms of a shard's sentences, as flat arrays for the numba kernels.

A token's *position* is its index in the concatenation of all sentences. Its *id* is its index in the vocabulary.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.normalization import UNSPACED_SCRIPTS
from cswcommon.ragged import Ragged, compute_offsets
from cswgen.corpus.moses import PROTECTED_TOKEN_REGEX
from cswgen.corpus.tokenization import SPACE_CHARACTERS, TokenizedSentences
from cswgen.corpus.truecasing import find_sentence_starts, match_regex

# Flags of a vocabulary entry.
IS_WORD = 1 << 0  # It contains a letter or a digit.
HAS_LETTER = 1 << 1
IS_UNSPACED_SCRIPT = 1 << 2  # Its script is written without spaces.
IS_ELIDED = 1 << 3  # It attaches to the next word: l', jusqu'.
IS_IMMOVABLE = 1 << 4  # It is never replaced or inserted: protected spans, brackets, quotes and sentence terminators.
IS_CAPITALIZED = 1 << 5
IS_UPPERCASE = 1 << 6
HAS_POSITIONAL_CAPITAL = 1 << 7  # It is capitalized, but its true case is lowercase.
IS_APOSTROPHE = 1 << 8
IS_CLITIC = 1 << 9  # It can be a clitic without its apostrophe: l, qu, s.
# Flags of a token that depend on its context.
IS_SENTENCE_INITIAL = 1 << 10
IS_CONTINUATION = 1 << 11  # It continues the previous token's word: the second token of don|'t or aujourd'|hui.

# The case transformations that `SurfaceForms` stores.
CASE_COUNT = 4
CASE_UNCHANGED, CASE_LOWER_FIRST, CASE_UPPER_FIRST, CASE_UPPER = range(CASE_COUNT)

_FLAG_PATTERNS = {
    IS_WORD: r"[\p{L}\p{N}]",
    HAS_LETTER: r"\p{L}",
    IS_UNSPACED_SCRIPT: f"^[{UNSPACED_SCRIPTS}]",
    IS_ELIDED: r"(?i)^(\p{L}|\p{L}*qu|\p{L}*ll|un)['’]$",
    IS_IMMOVABLE: rf"""^(?:{PROTECTED_TOKEN_REGEX}|[\p{{Ps}}\p{{Pe}}\p{{Pi}}\p{{Pf}}"'.!?…。！？]+)$""",
    IS_APOSTROPHE: "^['’]$",
    IS_CLITIC: r"(?i)^([cdjlmnst]|\p{L}*qu)$",
    IS_CAPITALIZED: r"^\p{Lu}",
    IS_UPPERCASE: r"^\p{Lu}[^\p{Ll}]*\p{Lu}[^\p{Ll}]*$",
}


class SurfaceForms(NamedTuple):
    """The UTF-8 bytes and the flags of each entry of a vocabulary."""

    case_forms: Ragged  # Row `CASE_COUNT * token_id + case` is the token in that case, without whitespace.
    leading_whitespace: Ragged  # One row for each token id.
    flags: np.ndarray  # (vocabulary,) uint16

    @classmethod
    def from_vocabulary(cls, vocabulary: pa.StringArray) -> Self:
        """Compute the surface forms of `vocabulary`, whose entries may begin with whitespace."""
        tokens = pc.utf8_ltrim(vocabulary, SPACE_CHARACTERS)
        flags = np.zeros(len(tokens), np.uint16)
        for flag, pattern in _FLAG_PATTERNS.items():
            flags[match_regex(tokens, pattern)] |= flag
        return cls(_encode_utf8(_build_case_forms(tokens)), _extract_leading_whitespace(vocabulary, tokens), flags)


class SentenceFeatures(NamedTuple):
    """The sentences of all sides of a shard. Sentence `side * record_count + record` is that side of that record."""

    token_ids: Ragged  # One row for each sentence. The vocabulary is the concatenation of the sides' vocabularies.
    token_flags: np.ndarray  # (tokens,) by position, including the flags that depend on context.
    caseless_ids: np.ndarray  # (vocabulary,) ids that are equal for entries that differ only in case or side.
    surface_forms: SurfaceForms

    @classmethod
    def from_sides(
        cls, sides: Sequence[TokenizedSentences], positional_capital_masks: Sequence[np.ndarray] = ()
    ) -> Self:
        """Compute the features of tokenized `sides`.

        `positional_capital_masks` has one boolean mask over each side's vocabulary, which sets HAS_POSITIONAL_CAPITAL.
        """
        sentences = _concatenate_sides(sides)
        surface_forms = SurfaceForms.from_vocabulary(sentences.vocabulary)
        if positional_capital_masks:
            surface_forms.flags[np.concatenate(positional_capital_masks)] |= HAS_POSITIONAL_CAPITAL
        token_flags = surface_forms.flags[sentences.ids.values]
        token_flags[find_sentence_starts(sentences)] |= IS_SENTENCE_INITIAL
        lacks_whitespace = surface_forms.leading_whitespace.lengths == 0
        _flag_continuations(token_flags, np.flatnonzero(lacks_whitespace[sentences.ids.values]))
        caseless_ids = pc.utf8_lower(sentences.stripped_vocabulary).dictionary_encode().indices.to_numpy()
        return cls(sentences.ids, token_flags, caseless_ids.copy(), surface_forms)


def _concatenate_sides(sides: Sequence[TokenizedSentences]) -> TokenizedSentences:
    """Concatenate the sentences and the vocabularies of `sides`, without merging equal entries."""
    id_offsets = compute_offsets(np.array([len(side.vocabulary) for side in sides])).tolist()
    shifted_ids = [Ragged(side.ids.values + id_offsets[index], side.ids.offsets) for index, side in enumerate(sides)]
    return TokenizedSentences(Ragged.concat(shifted_ids), pa.concat_arrays([side.vocabulary for side in sides]))


def _flag_continuations(token_flags: np.ndarray, attached_positions: np.ndarray) -> None:
    """Set IS_CONTINUATION in `token_flags`. `attached_positions` are the tokens that no whitespace precedes."""
    flags = token_flags[attached_positions]
    previous_flags = token_flags[attached_positions - 1]
    is_spaced_word = flags & (IS_WORD | IS_UNSPACED_SCRIPT) == IS_WORD
    follows_spaced_word = previous_flags & (IS_WORD | IS_UNSPACED_SCRIPT | IS_ELIDED) == IS_WORD
    token_flags[attached_positions[is_spaced_word & follows_spaced_word]] |= IS_CONTINUATION

    # Some corpora have a spurious space after an apostrophe (d' aller, Europe' s), which makes it a separate token.
    has_next_token = attached_positions + 1 < len(token_flags)
    apostrophe_positions = attached_positions[(flags & IS_APOSTROPHE != 0) & has_next_token]
    follows_clitic = token_flags[apostrophe_positions - 1] & IS_CLITIC != 0
    precedes_clitic = token_flags[apostrophe_positions + 1] & IS_CLITIC != 0
    token_flags[apostrophe_positions[follows_clitic | precedes_clitic]] |= IS_CONTINUATION
    token_flags[apostrophe_positions[precedes_clitic] + 1] |= IS_CONTINUATION


def _build_case_forms(tokens: pa.StringArray) -> pa.StringArray:
    """Return CASE_COUNT consecutive forms of each token, in the order of the CASE_* constants."""
    first_characters = pc.utf8_slice_codeunits(tokens, 0, 1)
    suffixes = pc.utf8_slice_codeunits(tokens, 1)
    lower_first = pc.binary_join_element_wise(pc.utf8_lower(first_characters), suffixes, "")
    upper_first = pc.binary_join_element_wise(pc.utf8_upper(first_characters), suffixes, "")
    case_major = pa.concat_arrays([tokens, lower_first, upper_first, pc.utf8_upper(tokens)])
    token_major_order = np.arange(len(case_major)).reshape(CASE_COUNT, -1).T.ravel()
    return case_major.take(token_major_order)


def _extract_leading_whitespace(vocabulary: pa.StringArray, stripped_tokens: pa.StringArray) -> Ragged:
    """Return the bytes of each `vocabulary` entry that precede the corresponding entry of `stripped_tokens`."""
    entry_bytes = _encode_utf8(vocabulary)
    whitespace_lengths = entry_bytes.lengths - pc.binary_length(stripped_tokens).to_numpy()
    is_whitespace = entry_bytes.positions < np.repeat(whitespace_lengths, entry_bytes.lengths)
    return Ragged(entry_bytes.values[is_whitespace], compute_offsets(whitespace_lengths))


def _encode_utf8(strings: pa.StringArray) -> Ragged:
    """Return one row of uint8 for each string."""
    offsets = compute_offsets(pc.binary_length(strings).to_numpy())
    buffer = pc.binary_join(pa.ListArray.from_arrays([0, len(strings)], strings), "")[0].as_buffer()
    return Ragged(np.frombuffer(buffer, np.uint8).copy(), offsets)
