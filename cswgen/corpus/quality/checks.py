"""Running the checks on each corpus of a job: dropping damaged training pairs, warning, or refusing the corpus."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from cswcommon import languages
from cswcommon.errors import UserError
from cswgen.corpus.arrow_io import get_text_columns
from cswgen.corpus.chunks import Chunk, select_training_chunks
from cswgen.corpus.filters import FilterStatus
from cswgen.corpus.quality.inspection import PARAGRAPH_WORD_COUNT, Findings, inspect_chunks
from cswgen.corpus.quality.language_id import choose_probe_interval, find_foreign_stretches
from cswgen.corpus.quality.line_ranges import LineRanges
from cswgen.corpus.quality.reference import build_reference
from cswgen.corpus.quality.stretches import build_stretch_mask, find_damaged_stretches
from cswgen.execution.task_runner import TaskRunner

_MAX_DAMAGED_SHARE = 0.5
# If no language identifier confirms the order, the majority decides it, and has to be a clear one.
_MAX_UNCONFIRMED_EXCHANGED_SHARE = 1 / 3
_MAX_PARAGRAPH_SHARE = 0.1
_SKIP_HINT = "If the corpus is right as it is, pass --skip-checks."


def check_corpora(chunks: Sequence[Chunk], runner: TaskRunner) -> list[str]:
    """Mark the damaged training records of `chunks` as dropped, and return a warning for each problem of each corpus.

    Raise `UserError` if a corpus of any split is mostly damaged. `chunks` must have a kept training record.
    """
    training_chunks = select_training_chunks(chunks)
    langs = chunks[0].source.corpus.langs
    reference, order = build_reference(training_chunks, identify_languages=True)
    if order < 0 and not reference.side_weights.any():  # The vocabulary cannot tell which pairs are exchanged.
        names = " and ".join(dict.fromkeys(chunk.source.corpus.name for chunk in training_chunks))
        raise UserError(f"{names}: the sides are exchanged. {_format_exchange_hint(langs)} {_SKIP_HINT}")
    inspect_chunks(chunks, reference, runner)

    warnings = []
    for _, source_chunks in groupby(chunks, lambda chunk: id(chunk.source)):
        check = _CorpusCheck(list(source_chunks), is_order_confirmed=order != 0)
        check.mark_damaged_records()
        check.reject_if_mostly_damaged()
        warnings += check.format_warnings()
    return warnings


def _format_exchange_hint(langs: Sequence[str]) -> str:
    return f"With --langs {','.join(langs)}, the first file or column must be {langs[0]}, and the second {langs[1]}."


class _CorpusCheck:
    """Collects the problems of the corpus that consists of `chunks`."""

    def __init__(self, chunks: Sequence[Chunk], is_order_confirmed: bool) -> None:
        self._chunks = chunks
        self._source = chunks[0].source
        self._is_order_confirmed = is_order_confirmed
        self._record_count = sum(chunk.record_count for chunk in chunks)
        self._checked_count = 0  # The records that the other filters kept.
        self._paragraph_count = 0
        self._damaged_lines: defaultdict[FilterStatus, LineRanges] = defaultdict(LineRanges)
        self._mojibake_lines = LineRanges()
        self._entity_lines = LineRanges()
        self._foreign_languages: set[str] = set()

    def mark_damaged_records(self) -> None:
        """Collect the lines with each problem and, in a training corpus, set the statuses of the damaged records."""
        stretches = find_damaged_stretches(Findings.load(chunk).stretch_evidence for chunk in self._chunks)
        for chunk in self._chunks:
            findings = Findings.load(chunk)
            line_numbers = chunk.read_table()["line"].to_numpy()
            statuses = chunk.read_statuses()
            is_checked = statuses == FilterStatus.KEPT
            self._checked_count += int(is_checked.sum())
            self._paragraph_count += int(findings.is_paragraph.sum())
            offset = chunk.first_row - self._chunks[0].first_row
            masks_by_reason = {
                FilterStatus.NOT_A_SENTENCE: findings.is_non_sentence,
                FilterStatus.EXCHANGED: findings.is_exchanged,
                FilterStatus.WRONG_LANGUAGE: self._find_foreign_records(chunk, is_checked & ~findings.is_exchanged),
                FilterStatus.MISALIGNED: build_stretch_mask(stretches, offset, findings.stretch_evidence),
            }
            for reason, mask in masks_by_reason.items():
                statuses[mask & (statuses == FilterStatus.KEPT)] = reason
            is_kept = statuses == FilterStatus.KEPT
            for reason in masks_by_reason:
                self._damaged_lines[reason].extend(line_numbers, statuses == reason, is_kept)
            self._mojibake_lines.extend(line_numbers, findings.has_mojibake & is_kept, is_kept)
            self._entity_lines.extend(line_numbers, findings.has_entity & is_kept, is_kept)
            if self._source.split == "train":
                chunk.write_statuses(statuses)

    def reject_if_mostly_damaged(self) -> None:
        """Raise `UserError` if too few of the checked pairs are sound."""
        damaged_count = sum(lines.count for lines in self._damaged_lines.values())
        exchanged_count = self._damaged_lines[FilterStatus.EXCHANGED].count
        is_order_ambiguous = (
            not self._is_order_confirmed and exchanged_count > _MAX_UNCONFIRMED_EXCHANGED_SHARE * self._checked_count
        )
        if is_order_ambiguous or damaged_count > _MAX_DAMAGED_SHARE * self._checked_count:
            raise UserError(
                f"{self._source.corpus.name} is refused, as {damaged_count:,} of its {self._checked_count:,} pairs are "
                f"damaged. {' '.join(self._describe_damage())} {_SKIP_HINT}"
            )

    def format_warnings(self) -> list[str]:
        """Return a message for each kind of problem, which starts with the name of the corpus."""
        if self._source.split == "train":
            action = "They are dropped."
        else:
            action = f"They are kept, as --{self._source.split} is never filtered, and will distort its scores."
        messages = self._describe_damage(action)
        if self._mojibake_lines.count:
            messages.append(
                f"Wrongly decoded text (mojibake), like prÃ¨s for près, is kept in {self._mojibake_lines}. "
                "Check --encoding, or repair it with ftfy."
            )
        if self._entity_lines.count:
            messages.append(f"HTML entities, like &amp;, are kept in {self._entity_lines}. Unescape them.")
        if self._paragraph_count > _MAX_PARAGRAPH_SHARE * self._record_count:
            messages.append(
                f"{self._paragraph_count / self._record_count:.0%} of the pairs have over {PARAGRAPH_WORD_COUNT} words "
                "on each side, and look like paragraphs. nmttrain leaves out rows that are too long: over 256 subwords "
                "by default. Split the text into one sentence per line, or raise --max-words here and the setting "
                "data.max_length in training."
            )
        return [f"{self._source.corpus.name}: {message}" for message in messages]

    def _describe_damage(self, action: str = "") -> list[str]:
        """Return the problem, the lines, `action` and the remedy for each drop reason that occurred."""
        langs = self._source.corpus.langs
        foreign_names = " or ".join(sorted(map(languages.get_english_name, self._foreign_languages)))
        comparison = "" if self._is_order_confirmed else ", compared with most of the training text,"
        problems_and_hints = {
            FilterStatus.MISALIGNED: (
                "The sides are not translations of each other",
                "Look for a missing or extra line on one side, where each range starts.",
            ),
            FilterStatus.EXCHANGED: (f"The sides are exchanged{comparison}", _format_exchange_hint(langs)),
            FilterStatus.WRONG_LANGUAGE: (f"A side is in {foreign_names}", f"Check --langs {','.join(langs)}."),
            FilterStatus.NOT_A_SENTENCE: ("A header or a missing value, like #N/A, is in place of a sentence", ""),
        }
        return [
            " ".join(filter(None, [f"{problem} in {self._damaged_lines[reason]}.", action, hint]))
            for reason, (problem, hint) in problems_and_hints.items()
            if self._damaged_lines[reason].count
        ]

    def _find_foreign_records(self, chunk: Chunk, is_checked: np.ndarray) -> np.ndarray:
        """Return a mask of the records of `chunk`, among `is_checked`, with a side in a third language."""
        is_foreign = np.zeros(chunk.record_count, bool)
        rows = np.flatnonzero(is_checked)
        interval = choose_probe_interval(self._record_count)
        for side, texts in enumerate(get_text_columns(chunk.read_table())):
            for start, stop, language in find_foreign_stretches(
                texts.take(rows), side, self._source.corpus.langs, interval
            ):
                is_foreign[rows[start:stop]] = True
                self._foreign_languages.add(language)
        return is_foreign
