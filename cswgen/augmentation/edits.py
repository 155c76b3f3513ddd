"""Token-span edits, and their application to matrix sentences with the spacing and case of typed text."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import njit

from cswcommon.ragged import Ragged
from cswgen.augmentation.token_features import (
    CASE_COUNT,
    CASE_UNCHANGED,
    IS_ELIDED,
    IS_UNSPACED_SCRIPT,
    IS_WORD,
    SentenceFeatures,
    SurfaceForms,
)

# An edit is a row of int64 with these fields. It replaces the matrix tokens at positions MATRIX_START:MATRIX_END by
# `InsertTokens.token_ids[INSERT_START:INSERT_END]`, which are in INSERT_LANGUAGE. INSERT_CASE is the CASE_* constant
# for the first inserted token. An edit with an empty insert range is a deletion.
EDIT_FIELD_COUNT = 6
MATRIX_START, MATRIX_END, INSERT_START, INSERT_END, INSERT_CASE, INSERT_LANGUAGE = range(EDIT_FIELD_COUNT)

# The fields of a span of embedded text. Offsets are in characters.
SPAN_FIELD_COUNT = 3
SPAN_START, SPAN_END, SPAN_LANGUAGE = range(SPAN_FIELD_COUNT)

_SPACE = ord(" ")
_UTF8_PREFIX_MASK = 0b1100_0000
_UTF8_CONTINUATION_PREFIX = 0b1000_0000


class SampledEdits(NamedTuple):
    """The edits of a batch of matrix sentences."""

    edits: Ragged  # One row for each sentence, ordered by MATRIX_START. Values: (edits, EDIT_FIELD_COUNT).
    changed_word_counts: np.ndarray  # (rows,) matrix words that the edits replace.
    word_counts: np.ndarray  # (rows,) matrix words, excluding punctuation.


class InsertTokens(NamedTuple):
    """The token sequence that the insert ranges of edits refer to."""

    token_ids: np.ndarray  # Indices into `surface_forms`.
    surface_forms: SurfaceForms


class MixedTexts(NamedTuple):
    """Texts, with the character ranges that are not in their matrix language."""

    texts: pa.StringArray
    spans: Ragged  # One row for each text. Values: (spans, SPAN_FIELD_COUNT).


def apply_edits(
    sentences: SentenceFeatures, matrix_indices: np.ndarray, edits: Ragged, inserts: InsertTokens
) -> MixedTexts:
    """Apply row i of `edits` to sentence `matrix_indices[i]`, and return the texts with their embedded spans."""
    buffer, text_offsets, spans = _write_edited_texts(sentences, matrix_indices, edits, inserts)
    texts = pa.StringArray.from_buffers(len(matrix_indices), pa.py_buffer(text_offsets), pa.py_buffer(buffer))
    return MixedTexts(texts, spans)


@njit(cache=True, nogil=True, inline="always")
def set_edit(
    edits: np.ndarray,
    index: int,
    matrix_start: int,
    matrix_end: int,
    insert_start: int,
    insert_end: int,
    case: int,
    language: int,
) -> None:
    """Fill the fields of `edits[index]`."""
    edits[index, MATRIX_START] = matrix_start
    edits[index, MATRIX_END] = matrix_end
    edits[index, INSERT_START] = insert_start
    edits[index, INSERT_END] = insert_end
    edits[index, INSERT_CASE] = case
    edits[index, INSERT_LANGUAGE] = language


@njit(cache=True, nogil=True)
def _write_edited_texts(
    sentences: SentenceFeatures, matrix_indices: np.ndarray, edits: Ragged, inserts: InsertTokens
) -> tuple[np.ndarray, np.ndarray, Ragged]:
    """Return the UTF-8 buffer of the edited texts, their byte offsets of shape (rows + 1,), and their spans."""
    buffer = np.empty(_compute_max_byte_count(sentences, matrix_indices, edits, inserts), np.uint8)
    text_offsets = np.zeros(len(matrix_indices) + 1, np.int32)
    spans = np.empty((len(edits.values), SPAN_FIELD_COUNT), np.int32)
    span_offsets = np.zeros(len(matrix_indices) + 1, np.int64)
    matrix_ids, sentence_offsets = sentences.token_ids
    matrix_forms, matrix_whitespace, matrix_flags = sentences.surface_forms
    insert_forms, insert_whitespace, insert_flags = inserts.surface_forms
    insert_ids = inserts.token_ids
    edit_fields, edit_offsets = edits
    byte_count = 0
    span_count = 0
    for row in range(len(matrix_indices)):
        position = sentence_offsets[matrix_indices[row]]
        sentence_end = sentence_offsets[matrix_indices[row] + 1]
        edit = edit_offsets[row]
        char_count = 0
        previous_flags = 0
        follows_edit = False
        while position < sentence_end:
            token_id = matrix_ids[position]
            is_edited = edit < edit_offsets[row + 1] and edit_fields[edit, MATRIX_START] == position
            if is_edited and edit_fields[edit, INSERT_START] == edit_fields[edit, INSERT_END]:
                position = edit_fields[edit, MATRIX_END]
                edit += 1
                continue
            flags = insert_flags[insert_ids[edit_fields[edit, INSERT_START]]] if is_edited else matrix_flags[token_id]

            # The matrix token's whitespace is kept, unless an edit changes what the boundary requires.
            if char_count:
                has_whitespace = matrix_whitespace.offsets[token_id + 1] > matrix_whitespace.offsets[token_id]
                if (is_edited or follows_edit) and _requires_space(previous_flags, flags) and not has_whitespace:
                    buffer[byte_count] = _SPACE
                    byte_count += 1
                    char_count += 1
                elif not _drops_whitespace(previous_flags, flags, matrix_flags[token_id]):
                    byte_count, char_count = _append_string(buffer, byte_count, char_count, matrix_whitespace, token_id)

            if is_edited:
                language = edit_fields[edit, INSERT_LANGUAGE]
                extends_span = follows_edit and spans[span_count - 1, SPAN_LANGUAGE] == language
                if not extends_span:
                    spans[span_count, SPAN_START] = char_count
                    spans[span_count, SPAN_LANGUAGE] = language
                    span_count += 1
                byte_count, char_count = _append_insert(
                    buffer, byte_count, char_count, edit_fields, edit, insert_ids, insert_forms, insert_whitespace
                )
                flags = insert_flags[insert_ids[edit_fields[edit, INSERT_END] - 1]]
                spans[span_count - 1, SPAN_END] = char_count
                position = edit_fields[edit, MATRIX_END]
                edit += 1
            else:
                form = CASE_COUNT * token_id + CASE_UNCHANGED
                byte_count, char_count = _append_string(buffer, byte_count, char_count, matrix_forms, form)
                position += 1
            previous_flags = flags
            follows_edit = is_edited
        text_offsets[row + 1] = byte_count
        span_offsets[row + 1] = span_count
    return buffer[:byte_count], text_offsets, Ragged(spans[:span_count], span_offsets)


@njit(cache=True, nogil=True, inline="always")
def _requires_space(left_flags: int, right_flags: int) -> bool:
    """Return whether adjacent tokens with these flags would merge into one word without a space."""
    left_is_complete_word = left_flags & (IS_WORD | IS_UNSPACED_SCRIPT | IS_ELIDED) == IS_WORD
    return left_is_complete_word and right_flags & (IS_WORD | IS_UNSPACED_SCRIPT) == IS_WORD


@njit(cache=True, nogil=True, inline="always")
def _drops_whitespace(left_flags: int, right_flags: int, replaced_flags: int) -> bool:
    """Return whether both tokens are in an unspaced script, and the right one replaces a token that is not."""
    return left_flags & right_flags & IS_UNSPACED_SCRIPT != 0 and replaced_flags & IS_UNSPACED_SCRIPT == 0


@njit(cache=True, nogil=True, inline="always")
def _append_insert(
    buffer: np.ndarray,
    byte_count: int,
    char_count: int,
    edit_fields: np.ndarray,
    edit: int,
    insert_ids: np.ndarray,
    forms: Ragged,
    whitespace: Ragged,
) -> tuple[int, int]:
    """Copy the tokens that `edit` inserts, with the whitespace between them, and return the two updated counts."""
    first_form = CASE_COUNT * insert_ids[edit_fields[edit, INSERT_START]] + edit_fields[edit, INSERT_CASE]
    byte_count, char_count = _append_string(buffer, byte_count, char_count, forms, first_form)
    for position in range(edit_fields[edit, INSERT_START] + 1, edit_fields[edit, INSERT_END]):
        token_id = insert_ids[position]
        form = CASE_COUNT * token_id + CASE_UNCHANGED
        byte_count, char_count = _append_string(buffer, byte_count, char_count, whitespace, token_id)
        byte_count, char_count = _append_string(buffer, byte_count, char_count, forms, form)
    return byte_count, char_count


@njit(cache=True, nogil=True, inline="always")
def _append_string(
    buffer: np.ndarray, byte_count: int, char_count: int, strings: Ragged, index: int
) -> tuple[int, int]:
    """Copy the UTF-8 row `index` of `strings` to `buffer[byte_count:]`, and return the two updated counts."""
    for offset in range(strings.offsets[index], strings.offsets[index + 1]):
        byte = strings.values[np.uint64(offset)]  # Unsigned indices skip numba's check for negative ones.
        buffer[np.uint64(byte_count)] = byte
        byte_count += 1
        char_count += (byte & _UTF8_PREFIX_MASK) != _UTF8_CONTINUATION_PREFIX
    return byte_count, char_count


@njit(cache=True, nogil=True)
def _compute_max_byte_count(
    sentences: SentenceFeatures, matrix_indices: np.ndarray, edits: Ragged, inserts: InsertTokens
) -> int:
    """Return an upper bound on the edited texts' total size: that of every matrix token and every inserted token."""
    byte_count = 0
    for matrix_index in matrix_indices:
        for position in range(sentences.token_ids.offsets[matrix_index], sentences.token_ids.offsets[matrix_index + 1]):
            token_id = sentences.token_ids.values[position]
            byte_count += _get_max_token_size(sentences.surface_forms, token_id, CASE_UNCHANGED)
    for edit in range(len(edits.values)):
        insert_start = edits.values[edit, INSERT_START]
        for position in range(insert_start, edits.values[edit, INSERT_END]):
            case = edits.values[edit, INSERT_CASE] if position == insert_start else CASE_UNCHANGED
            byte_count += _get_max_token_size(inserts.surface_forms, inserts.token_ids[position], case)
    return byte_count


@njit(cache=True, nogil=True, inline="always")
def _get_max_token_size(surface_forms: SurfaceForms, token_id: int, case: int) -> int:
    """Return the bytes of a token in `case`, with its leading whitespace and one added space."""
    form = CASE_COUNT * token_id + case
    form_offsets = surface_forms.case_forms.offsets
    whitespace_offsets = surface_forms.leading_whitespace.offsets
    form_size = form_offsets[form + 1] - form_offsets[form]
    whitespace_size = whitespace_offsets[token_id + 1] - whitespace_offsets[token_id]
    return form_size + whitespace_size + 1
