"""Comparing text with its stated languages, by py3langid. It decides only for the languages that it knows."""

import importlib
import logging
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon import languages

log = logging.getLogger(__name__)

_MAX_CHARACTERS = 150  # Of each sentence. Bounds the time.
_MIN_SAMPLE_CHARACTERS = 60  # Less text on a side decides nothing.
_MIN_ORDER_MARGIN = 0.5
_NO_LANGUAGE_LABEL = "zxx"

_PROBE_COUNT = 200  # For each side of a corpus, unless the limits on the interval require otherwise.
_MIN_PROBE_INTERVAL = 10
_MAX_PROBE_INTERVAL = 1000
_MIN_FOREIGN_ROWS = 15
_MIN_FOREIGN_MEAN_CHARACTERS = 15  # Single words are often identified as a related language.
_MIN_FOREIGN_SHARE = 0.8  # Of a stretch's sentences, that must be identified as one other language.
_MIN_FOREIGN_PROBABILITY = 0.55  # Their mean. Romanized Japanese is identified as Shona, but with about 0.3.
_MAX_RELATED_RANK = 3  # A stated language that ranks this high is a close relative or a dialect, and is accepted.
_MAX_GAP_ROWS = 4  # A stretch ends after this many consecutive sentences that are not foreign.
_SKIPPED_ROWS = 20


@cache
def _load_identifier() -> Any:
    """Return py3langid's identifier, or None if it is not installed, as on some GPU images."""
    try:
        langid = importlib.import_module("py3langid.langid")
    except ImportError:
        log.warning("py3langid is not installed, so a corpus that is wholly in the wrong languages is not detected.")
        return None
    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)


def _find_label(language: str) -> str | None:
    """Return the identifier's label for the code `language`, or None if it does not know that language."""
    identifier = _load_identifier()
    label = languages.get_base_language(language)
    return label if identifier and label in identifier.labels else None


def _identify_language(text: str) -> str:
    return _load_identifier().classify(text[:_MAX_CHARACTERS])[0]


def detect_language_order(sides: Sequence[Sequence[str]], langs: Sequence[str]) -> int:
    """Return 1 if the two `sides` are in the order of `langs`, -1 if they are reversed, and 0 if that is unknown.

    A language's margin is the share of its own side that is identified as it, minus that share of the other side. So
    one known language is enough, and a side may be mixed or romanized.
    """
    if min(sum(map(len, side)) for side in sides) < _MIN_SAMPLE_CHARACTERS:
        return 0
    labels = [_find_label(language) for language in langs]
    if labels[0] == labels[1]:
        return 0
    counts = [Counter(map(_identify_language, side)) for side in sides]
    margins = [
        (counts[side][label] - counts[1 - side][label]) / len(sides[side]) for side, label in enumerate(labels) if label
    ]
    if abs(sum(margins)) < _MIN_ORDER_MARGIN or min(margins) * max(margins) < 0:
        return 0
    return int(np.sign(sum(margins)))


def choose_probe_interval(record_count: int) -> int:
    """Return the number of rows between the sentences that are identified, in a corpus of `record_count`."""
    return int(np.clip(record_count // _PROBE_COUNT, _MIN_PROBE_INTERVAL, _MAX_PROBE_INTERVAL))


def find_foreign_stretches(
    texts: pa.StringArray, side: int, langs: Sequence[str], probe_interval: int
) -> list[tuple[int, int, str]]:
    """Return (start, stop, language) for each stretch of `texts`, the sentences of `langs[side]`, in a third language.

    One sentence in `probe_interval` is identified, and the search continues in both directions from a foreign one.
    """
    if len(texts) < _MIN_FOREIGN_ROWS:
        return []
    expected_label = _find_label(langs[side])
    if expected_label is None:
        return []
    search = _ForeignTextSearch(texts, expected_label, {_NO_LANGUAGE_LABEL, *map(_find_label, langs)})
    stretches = []
    stop = 0
    for probe_row in range(0, len(texts), probe_interval):
        language = search.identify_foreign_language(probe_row) if probe_row >= stop else None
        if language is None:
            continue
        earlier_rows, earlier_miss_count = search.follow_language(range(probe_row, stop - 1, -1), language)
        later_rows, later_miss_count = search.follow_language(range(probe_row, len(texts)), language)
        stop = later_rows[-1] + 1
        rows = earlier_rows + later_rows[1:]
        tested_count = len(rows) + earlier_miss_count + later_miss_count
        is_consistent = len(rows) >= max(_MIN_FOREIGN_ROWS, _MIN_FOREIGN_SHARE * tested_count)
        if (
            is_consistent
            and pc.mean(pc.utf8_length(texts.take(rows))).as_py() >= _MIN_FOREIGN_MEAN_CHARACTERS
            and np.mean([search.rank_languages(row)[language] for row in rows]) >= _MIN_FOREIGN_PROBABILITY
        ):
            stretches.append((earlier_rows[-1], stop, language))
    return stretches


class _ForeignTextSearch:
    """Identifies rows of `texts` on demand. They should be in `expected_label`, and may be in `accepted_labels`."""

    def __init__(self, texts: pa.StringArray, expected_label: str, accepted_labels: Collection[str | None]) -> None:
        self._texts = texts
        self._expected_label = expected_label
        self._accepted_labels = accepted_labels
        self._rankings: dict[int, dict[str, float]] = {}

    def rank_languages(self, row: int) -> dict[str, float]:
        """Return the probabilities of the most probable languages of `row`, best first."""
        if row not in self._rankings:
            text = self._texts[row].as_py()[:_MAX_CHARACTERS]
            self._rankings[row] = dict(_load_identifier().rank(text)[:_MAX_RELATED_RANK])
        return self._rankings[row]

    def identify_foreign_language(self, row: int) -> str | None:
        """Return the language of `row`, or None if it is accepted or close to the expected one."""
        ranking = self.rank_languages(row)
        best_label = next(iter(ranking))
        return None if best_label in self._accepted_labels or self._expected_label in ranking else best_label

    def follow_language(self, rows: range, language: str) -> tuple[list[int], int]:
        """Follow `language` from the first of `rows`. Return the tested rows in it, and the misses among them.

        After `_SKIPPED_ROWS` matches, that many rows are skipped whenever the row after them matches too.
        """
        matching_indices = [0]
        miss_count = 0
        while True:
            last_index = matching_indices[-1]
            steps = [_SKIPPED_ROWS] if len(matching_indices) >= _SKIPPED_ROWS else []
            for step in (*steps, *range(1, _MAX_GAP_ROWS + 1)):
                index = last_index + step
                if index < len(rows) and self.identify_foreign_language(rows[index]) == language:
                    matching_indices.append(index)
                    miss_count += 0 if step == _SKIPPED_ROWS else step - 1
                    break
            else:
                return [rows[index] for index in matching_indices], miss_count
