"""Typing noise: lowercasing, accent and punctuation removal, typos, and romanization."""

import unicodedata
from collections.abc import Collection
from functools import cache
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from anyascii import anyascii
from numba import njit

from cswcommon.normalization import UNSPACED_SCRIPTS
from cswcommon.protected_spans import PROTECTED_SPAN_PATTERN, PROTECTED_SPAN_PREFILTER_REGEX
from cswcommon.ragged import Ragged, compute_offsets
from cswgen.augmentation.edits import MixedTexts
from cswgen.augmentation.rng import draw_uniform

# The probability that a noisy row has each noise type. The keys are the values of `--noise`. Their order fixes the
# order of the random draws and the bits below, so changing it changes the shards.
NOISE_PROBABILITIES = {"case": 0.8, "accents": 0.7, "romanisation": 0.35, "punctuation": 0.7, "slips": 0.3}
_LOWERCASE, _REMOVE_ACCENTS, _ROMANIZE, _REMOVE_PUNCTUATION, _ADD_TYPOS = (1 << bit for bit in range(5))
# The types that map each character to a fixed form. Every combination of them is precomputed.
_FORM_MASK = _LOWERCASE | _REMOVE_ACCENTS | _ROMANIZE
_FORM_COUNT = _FORM_MASK + 1

_JOINER_TO_SPACE_PROBABILITY = 0.4
_TYPO_PROBABILITY = 0.03  # For each non-initial letter, in a row with typos.
# The cumulative distribution of a typo's type. The remainder substitutes an adjacent key.
_DELETION_THRESHOLD = 0.3
_DUPLICATION_THRESHOLD = 0.5
_TRANSPOSITION_THRESHOLD = 0.7
_KEYBOARD_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm", "йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю")
_NO_KEY = -1

# Character classes. A removed separator always leaves a space, and a removed joiner may not.
_OTHER, _LETTER, _COMBINING_MARK, _DIGIT, _SEPARATOR, _JOINER = range(6)
_CLASS_BY_UNICODE_CATEGORY = {"L": _LETTER, "M": _COMBINING_MARK, "N": _DIGIT, "P": _SEPARATOR, "Z": _SEPARATOR}
_JOINERS = "'’-‐"
_RETAINED_PUNCTUATION = "%&#@*"

_SPACE = ord(" ")
_LINE_FEED = ord("\n")
_MAX_ASCII = 127

# Latin, Greek, Arabic and Hebrew diacritics. The vowel signs of Indic scripts are not optional, and are excluded.
_DIACRITIC_PATTERN = regex.compile(r"[\u0300-\u036f\u064b-\u0652\u05b0-\u05bc]")
_ACCENTED_SCRIPT_PATTERN = regex.compile(r"[\p{Latin}\p{Greek}ёЁ]")
_LATIN_PATTERN = regex.compile(r"\p{Latin}")
_ROMANIZABLE_PATTERN = regex.compile(
    rf"(?![\p{{Latin}}\ufe0f\u20e3\u0300-\u036f{UNSPACED_SCRIPTS}])[\p{{L}}\p{{M}}\p{{Nd}}।؟،۔።\u200c]"
)


class NoiseConfig(NamedTuple):
    """The probabilities with which each row receives noise."""

    type_probabilities: np.ndarray  # One for each key of NOISE_PROBABILITIES.
    joiner_to_space_probability: float  # That a row's removed apostrophes and hyphens become spaces.

    @classmethod
    def from_types(cls, noise_types: Collection[str]) -> Self:
        """Enable `noise_types` at their default probabilities. A single type is applied to every row."""
        probabilities = dict.fromkeys(NOISE_PROBABILITIES, 0.0)
        for name in noise_types:
            probabilities[name] = 1.0 if len(noise_types) == 1 else NOISE_PROBABILITIES[name]
        return cls(np.array(list(probabilities.values())), _JOINER_TO_SPACE_PROBABILITY)


# The deterministic noise of `stripped` test rows.
STRIPPED_NOISE = NoiseConfig(
    type_probabilities=np.array([float(name in ("case", "accents", "punctuation")) for name in NOISE_PROBABILITIES]),
    joiner_to_space_probability=0.0,
)


class _CharacterTable(NamedTuple):
    """The properties of a batch's distinct characters, indexed by character id."""

    code_points: np.ndarray
    classes: np.ndarray
    forms: Ragged  # Row `_FORM_COUNT * character_id + (noise_mask & _FORM_MASK)` holds the form's code points.
    adjacent_keys: Ragged  # The code points of the character's neighbors on the keyboard.


def add_noise(clean: MixedTexts, rng_states: np.ndarray, config: NoiseConfig) -> MixedTexts:
    """Return `clean` with typing noise, and with its spans remapped. Protected spans, such as URLs, are unchanged.

    `rng_states`: (texts,), advanced in place. A text whose noisy form is not in NFC is returned empty; that happens
    when a combining mark ends up on a letter that it composes with.
    """
    texts = clean.texts.to_pylist()
    code_points = np.frombuffer("".join(texts).encode("utf-32-le"), np.int32)
    text_offsets = compute_offsets(pc.utf8_length(clean.texts).to_numpy())
    is_protected = np.zeros(len(code_points), bool)
    for row in np.flatnonzero(pc.match_substring_regex(clean.texts, PROTECTED_SPAN_PREFILTER_REGEX)).tolist():
        for match in PROTECTED_SPAN_PATTERN.finditer(texts[row]):
            is_protected[text_offsets[row] + match.start() : text_offsets[row] + match.end()] = True

    character_ids, table = _encode_characters(code_points)
    output, output_ranges = _write_noisy_texts(
        Ragged(character_ids, text_offsets), is_protected, table, config, rng_states
    )
    lines = output.tobytes().decode("utf-32-le").split("\n")[:-1]
    noisy_texts = pa.array([line if unicodedata.is_normalized("NFC", line) else "" for line in lines], pa.string())
    return MixedTexts(noisy_texts, _remap_spans(clean.spans, text_offsets, output_ranges))


def _remap_spans(spans: Ragged, text_offsets: np.ndarray, output_ranges: np.ndarray) -> Ragged:
    """Convert `spans` to offsets in the noisy texts, and drop those that became empty.

    `text_offsets`: (texts + 1,) character offsets of the clean texts. `output_ranges`: see `_write_noisy_texts`.
    """
    row_indices = spans.row_indices
    starts, ends, languages = spans.values.T
    new_starts = output_ranges[text_offsets[row_indices] + starts, 0]
    new_ends = output_ranges[text_offsets[row_indices] + ends - 1, 1]
    keep_mask = new_starts < new_ends
    span_counts = np.bincount(row_indices[keep_mask], minlength=spans.row_count)
    return Ragged(np.stack([new_starts, new_ends, languages], axis=1)[keep_mask], compute_offsets(span_counts))


def _encode_characters(code_points: np.ndarray) -> tuple[np.ndarray, _CharacterTable]:
    """Return a dense character id for each of `code_points`, and the table that those ids index."""
    is_present = np.bincount(code_points) > 0
    distinct_code_points = np.flatnonzero(is_present)
    characters = list(map(chr, distinct_code_points.tolist()))
    table = _CharacterTable(
        code_points=distinct_code_points,
        classes=np.array(list(map(_classify_character, characters)), np.int8),
        forms=Ragged.from_lists([form for character in characters for form in _list_forms(character)]),
        adjacent_keys=Ragged.from_lists(list(map(_list_adjacent_keys, characters))),
    )
    id_by_code_point = np.cumsum(is_present, dtype=np.int32) - 1
    return id_by_code_point[code_points], table


def _classify_character(character: str) -> int:
    if character in _JOINERS:
        return _JOINER
    if character in _RETAINED_PUNCTUATION:
        return _OTHER
    return _CLASS_BY_UNICODE_CATEGORY.get(unicodedata.category(character)[0], _OTHER)


@cache
def _list_adjacent_keys(character: str) -> list[int]:
    """Return the code points of the keys to the left and right of `character`."""
    for row in _KEYBOARD_ROWS:
        if character in row:
            index = row.index(character)
            return [ord(row[neighbor]) for neighbor in (index - 1, index + 1) if 0 <= neighbor < len(row)]
    return []


@cache
def _list_forms(character: str) -> list[list[int]]:
    """Return the code points of `character` under each of the _FORM_COUNT noise masks."""
    return [list(map(ord, _transform_character(character, noise_mask))) for noise_mask in range(_FORM_COUNT)]


def _transform_character(character: str, noise_mask: int) -> str:
    """Apply the romanization, accent removal and lowercasing that `noise_mask` enables. The result has any length."""
    form = character
    may_have_accent = _ACCENTED_SCRIPT_PATTERN.match(character) or _DIACRITIC_PATTERN.match(character)
    if noise_mask & _ROMANIZE and _ROMANIZABLE_PATTERN.match(character):
        form = anyascii(character).replace("`", "'")
    elif noise_mask & _REMOVE_ACCENTS and may_have_accent:
        form = _DIACRITIC_PATTERN.sub("", unicodedata.normalize("NFD", character))
        if _LATIN_PATTERN.match(form):
            form = anyascii(form)  # ł, ø and ß have no decomposition.
    return form.lower() if noise_mask & _LOWERCASE else form


@njit(cache=True, nogil=True)
def _write_noisy_texts(
    texts: Ragged, is_protected: np.ndarray, table: _CharacterTable, config: NoiseConfig, rng_states: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Apply noise to `texts`, which are rows of character ids. Transpositions modify them in place.

    `is_protected`: (characters,). Returns the output code points, with a line feed after each row, and `output_ranges`
    of shape (characters, 2): the start and end of each input character's output within its row.
    """
    character_ids, text_offsets = texts
    forms = table.forms
    row_count = len(text_offsets) - 1
    max_form_length = max(1, np.diff(forms.offsets).max()) if len(character_ids) else 1
    # A character yields at most a space and its form twice.
    output = np.empty((1 + 2 * max_form_length) * len(character_ids) + row_count, np.int32)
    output_ranges = np.empty((len(character_ids), 2), np.int32)
    output_length = 0
    for row in range(row_count):
        start = text_offsets[row]
        end = text_offsets[row + 1]
        output_start = output_length
        noise_mask = _sample_noise_mask(config.type_probabilities, rng_states, row)
        joiners_become_spaces = draw_uniform(rng_states, row) < config.joiner_to_space_probability
        has_pending_space = False  # Spaces are deferred, so that none is leading, trailing or repeated.
        for position in range(start, end):
            previous_class = table.classes[character_ids[position - 1]] if position > start else _OTHER
            current_class = table.classes[character_ids[position]]
            next_class = table.classes[character_ids[position + 1]] if position + 1 < end else _OTHER
            active_mask = 0 if is_protected[position] else noise_mask

            repeat_count = 1
            substitute_key = _NO_KEY
            if table.code_points[character_ids[position]] == _SPACE:
                has_pending_space = True
                repeat_count = 0
            elif active_mask & _REMOVE_PUNCTUATION and _is_removable(previous_class, current_class, next_class):
                has_pending_space |= joiners_become_spaces or current_class == _SEPARATOR
                repeat_count = 0
            elif active_mask & _ADD_TYPOS and _allows_typo(previous_class, current_class, next_class):
                can_transpose = next_class == _LETTER and not is_protected[position + 1]
                repeat_count, substitute_key = _sample_typo(
                    character_ids, position, can_transpose, table.adjacent_keys, rng_states, row
                )

            form = _FORM_COUNT * character_ids[position] + (active_mask & _FORM_MASK)
            has_output = repeat_count > 0 and forms.offsets[form + 1] > forms.offsets[form]
            if has_pending_space and has_output and output_length > output_start:
                output[output_length] = _SPACE
                output_length += 1
            output_ranges[position, 0] = output_length - output_start
            # A romanized row must not gain a Cyrillic letter from a typo.
            if substitute_key != _NO_KEY and not (noise_mask & _ROMANIZE and substitute_key > _MAX_ASCII):
                output[output_length] = substitute_key
                output_length += 1
                repeat_count = 0
            for _ in range(repeat_count):
                for offset in range(forms.offsets[form], forms.offsets[form + 1]):
                    output[output_length] = forms.values[offset]
                    output_length += 1
            output_ranges[position, 1] = output_length - output_start
            has_pending_space = has_pending_space and output_ranges[position, 0] == output_ranges[position, 1]
        output[output_length] = _LINE_FEED
        output_length += 1
    return output[:output_length], output_ranges


@njit(cache=True, nogil=True, inline="always")
def _sample_noise_mask(type_probabilities: np.ndarray, rng_states: np.ndarray, row: int) -> int:
    """Return a bit mask in which bit i is set with probability `type_probabilities[i]`."""
    noise_mask = 0
    for bit in range(len(type_probabilities)):
        noise_mask |= (draw_uniform(rng_states, row) < type_probabilities[bit]) << bit
    return noise_mask


@njit(cache=True, nogil=True, inline="always")
def _is_removable(previous_class: int, current_class: int, next_class: int) -> bool:
    """Return whether the current character is punctuation that is not inside a number."""
    is_punctuation = current_class >= _SEPARATOR
    return is_punctuation and not previous_class == next_class == _DIGIT


@njit(cache=True, nogil=True, inline="always")
def _allows_typo(previous_class: int, current_class: int, next_class: int) -> bool:
    """Return whether the current character is a non-initial letter without a combining mark."""
    return previous_class == current_class == _LETTER and next_class != _COMBINING_MARK


@njit(cache=True, nogil=True, inline="always")
def _sample_typo(
    character_ids: np.ndarray,
    position: int,
    can_transpose: bool,
    adjacent_keys: Ragged,
    rng_states: np.ndarray,
    row: int,
) -> tuple[int, int]:
    """Sample a typo for the letter at `position`, with probability _TYPO_PROBABILITY.

    Returns the number of times to write the letter, and the code point that substitutes for it or _NO_KEY.
    A transposition swaps `character_ids[position]` with its successor in place.
    """
    typo_quantile = draw_uniform(rng_states, row) / _TYPO_PROBABILITY  # 1 or more means no typo.
    first_key = adjacent_keys.offsets[character_ids[position]]
    key_count = adjacent_keys.offsets[character_ids[position] + 1] - first_key
    if typo_quantile < _DELETION_THRESHOLD:
        return 0, _NO_KEY
    if typo_quantile < _DUPLICATION_THRESHOLD:
        return 2, _NO_KEY
    if typo_quantile < _TRANSPOSITION_THRESHOLD and can_transpose:
        character_ids[position], character_ids[position + 1] = character_ids[position + 1], character_ids[position]
    elif typo_quantile < 1 and key_count:
        return 1, adjacent_keys.values[first_key + int(draw_uniform(rng_states, row) * key_count)]
    return 1, _NO_KEY
