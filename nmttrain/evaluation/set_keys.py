"""The identity of a test set, and the labels under which it is printed and stored."""

import re
from enum import StrEnum
from typing import NamedTuple, Self

from nmttrain.evaluation.results import SetScores

_SOURCE_SEPARATOR = "+"
_MATRIX_LABELS = {None: "", False: ", matrix is not target", True: ", matrix is target"}  # In display order.


class InputKind(StrEnum):
    """The kinds of input that are not named after their rows' kind, as `human` and `stripped` are."""

    PLAIN = "plain"  # Parallel text.
    MIXED = "mixed"  # Switched rows.
    SAME_LANGUAGE = "same language"  # References, to be translated into their own language.


_INPUT_LABEL_PATTERN = re.compile(
    rf"(?P<kind>.*?)(?:(?<=^{InputKind.MIXED}) at (?P<rate>\d+)%)?(?P<matrix>{'|'.join(_MATRIX_LABELS.values())})",
    re.DOTALL,
)


class EvaluationSetKey(NamedTuple):
    kind: str  # An `InputKind`, or any other kind of row.
    source_languages: tuple[str, ...]  # One language, or all those that are mixed.
    target_language: str
    rate_percent: int | None = None  # The mixing rate, for the sets of a sweep.
    matrix_is_target: bool | None = None  # None for a set that is not split by matrix language.

    @classmethod
    def from_scores(cls, scores: SetScores) -> Self:
        """Return the key of the set that `scores` describe. scores.json stores a key only as its three labels."""
        match = _INPUT_LABEL_PATTERN.fullmatch(scores["input"])
        assert match  # Any label matches, at least as a kind.
        matrix_values = {label: value for value, label in _MATRIX_LABELS.items()}
        return cls(
            kind=match["kind"],
            source_languages=tuple(scores["source"].split(_SOURCE_SEPARATOR)),
            target_language=scores["target"],
            rate_percent=int(match["rate"]) if match["rate"] else None,
            matrix_is_target=matrix_values[match["matrix"]],
        )

    @property
    def is_monolingual(self) -> bool:
        """Whether each source is in one language."""
        return self.kind in (InputKind.PLAIN, InputKind.SAME_LANGUAGE)

    @property
    def source_label(self) -> str:
        """Like `en` or `en+fr`."""
        return _SOURCE_SEPARATOR.join(self.source_languages)

    @property
    def input_label(self) -> str:
        """Like `plain` or `mixed at 30%, matrix is target`."""
        rate_label = "" if self.rate_percent is None else f" at {self.rate_percent}%"
        return f"{self.kind}{rate_label}{_MATRIX_LABELS[self.matrix_is_target]}"

    @property
    def name(self) -> str:
        """Like `en+fr.to.fr.mixed-at-30`. Recipes select sets by it, and it is the stem of the set's output files."""
        words = "".join(character if character.isalnum() else " " for character in self.input_label).split()
        return f"{self.source_label}.to.{self.target_language}.{'-'.join(words)}"

    @property
    def display_order(self) -> tuple:
        """A sort key: by target, then plain input, each mixed kind by rate and matrix, and same-language input."""
        return (
            self.target_language,
            self.kind != InputKind.PLAIN,
            self.kind == InputKind.SAME_LANGUAGE,
            self.source_label,
            self.kind,
            -1 if self.rate_percent is None else self.rate_percent,
            list(_MATRIX_LABELS).index(self.matrix_is_target),
        )
