"""Mergeable counts of what was generated and dropped, and their stored forms."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, Self

from cswcommon.languages import Direction
from cswcommon.shards import SPLITS

HELD_OUT_REASON = "held_out"  # The drop reason of a training record that equals a held-out sentence.
_FRACTION_DIGITS = 4


class RowKey(NamedTuple):
    kind: str  # A RowKind, or the kind of a sweep's rows.
    direction: Direction


class WordKey(NamedTuple):
    kind: str
    matrix_language: str


@dataclass
class SplitStatistics:
    """The counts of one shard or, after merging, of one split."""

    row_counts: Counter[RowKey] = field(default_factory=Counter)
    word_counts: Counter[WordKey] = field(default_factory=Counter)  # Words of the matrix sentences.
    changed_word_counts: Counter[WordKey] = field(default_factory=Counter)  # Those of them that edits replaced.
    drop_counts: Counter[str] = field(default_factory=Counter)  # Records, by reason.

    def merge(self, other: Self) -> None:
        """Add the counts of `other` to these."""
        self.row_counts.update(other.row_counts)
        self.word_counts.update(other.word_counts)
        self.changed_word_counts.update(other.changed_word_counts)
        self.drop_counts.update(other.drop_counts)

    def summarize_rows(self) -> dict[str, dict[str, int]]:
        """Return the row counts by kind and direction, sorted, as the manifest's `rows` stores them for a split."""
        summary: dict[str, dict[str, int]] = {}
        entries = [(str(key.kind), str(key.direction), count) for key, count in self.row_counts.items()]
        for kind, direction, count in sorted(entries):
            summary.setdefault(kind, {})[direction] = count
        return summary

    def summarize_changed_words(self) -> dict[str, dict[str, float]]:
        """Return the fraction of words changed, by kind and matrix language: the manifest's `words_changed`."""
        summary: dict[str, dict[str, float]] = {}
        for key, word_count in sorted(self.word_counts.items()):
            if word_count:
                fraction = round(self.changed_word_counts[key] / word_count, _FRACTION_DIGITS)
                summary.setdefault(str(key.kind), {})[key.matrix_language] = fraction
        return summary


def serialize_statistics(split: str, statistics: SplitStatistics) -> dict[str, int]:
    """Flatten the `statistics` of a shard of `split` into the counters that a task's completion marker stores.

    Markers of earlier releases must stay readable, so the keys must not change.
    """
    counters = {f"{split} {reason}": count for reason, count in statistics.drop_counts.items()}
    for (kind, direction), count in statistics.row_counts.items():
        counters[f"{split} rows {kind} {direction}"] = count
    for (kind, language), count in statistics.word_counts.items():
        counters[f"{split} words {kind} {language}"] = count
    for (kind, language), count in statistics.changed_word_counts.items():
        counters[f"{split} changed {kind} {language}"] = count
    return counters


def deserialize_statistics(counters: Mapping[str, int], languages: Sequence[str]) -> dict[str, SplitStatistics]:
    """Return each split's statistics, from the summed `counters` of `serialize_statistics`.

    `languages` resolves the directions, whose text is ambiguous when a code contains a hyphen.
    """
    directions = [Direction(source, target) for source, target in product(languages, repeat=2)]
    direction_by_name = {str(direction): direction for direction in directions}
    statistics = {split: SplitStatistics() for split in SPLITS}
    for name, count in counters.items():
        match name.split():
            case [split, "rows", kind, direction_name]:
                statistics[split].row_counts[RowKey(kind, direction_by_name[direction_name])] = count
            case [split, "words", kind, language]:
                statistics[split].word_counts[WordKey(kind, language)] = count
            case [split, "changed", kind, language]:
                statistics[split].changed_word_counts[WordKey(kind, language)] = count
            case [split, reason]:
                statistics[split].drop_counts[reason] = count
    return statistics
