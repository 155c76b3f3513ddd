"""Display of shard rows with their embedded spans highlighted."""

from typing import NamedTuple

import click

from cswcommon.shards import RowKind
from cswgen.analysis.shard_sampling import ShardRow

_TERMINAL_COLORS = ("cyan", "yellow", "magenta", "green", "red", "blue")
# C0 and C1 control characters are replaced, so that corpus text cannot emit terminal escape sequences.
_CONTROL_REPLACEMENTS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], "�")


class SourceSegment(NamedTuple):
    text: str
    embedded_language: str | None  # None for text in the matrix language.


def split_source_by_spans(row: ShardRow) -> list[SourceSegment]:
    """Split the `source` of `row` into alternating matrix and embedded segments. Matrix segments may be empty."""
    source = row["source"]
    segments = []
    position = 0
    for span in row.get("spans") or []:
        segments.append(SourceSegment(source[position : span["start"]], None))
        segments.append(SourceSegment(source[span["start"] : span["end"]], span["lang"]))
        position = span["end"]
    segments.append(SourceSegment(source[position:], None))
    return segments


class TerminalRowFormatter:
    """Formats rows with one ANSI color for each embedded language. `use_brackets` also brackets the embedded text."""

    def __init__(self, use_brackets: bool) -> None:
        self._use_brackets = use_brackets
        self._color_by_language: dict[str, str] = {}

    def format_row(self, row: ShardRow) -> str:
        """Return three lines: the row's kind and direction, its source, and its target."""
        heading = f"{row.get('kind', RowKind.PARALLEL)} {row['source_lang']} → {row['target_lang']}"
        source = "".join(map(self._format_segment, split_source_by_spans(row)))
        target = row["target"].translate(_CONTROL_REPLACEMENTS)
        return "\n  ".join([click.style(heading.translate(_CONTROL_REPLACEMENTS), dim=True), source, target])

    def _format_segment(self, segment: SourceSegment) -> str:
        text = segment.text.translate(_CONTROL_REPLACEMENTS)
        if not segment.embedded_language:
            return text
        next_color = _TERMINAL_COLORS[len(self._color_by_language) % len(_TERMINAL_COLORS)]
        color = self._color_by_language.setdefault(segment.embedded_language, next_color)
        return click.style(f"[{text}]" if self._use_brackets else text, color, bold=True)
