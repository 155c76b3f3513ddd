"""Saving a comparison as table.json and table.md. Neither ever replaces a file of the user's."""

import html
import re
from pathlib import Path
from typing import Any

from cswcommon.files import write_json, write_lines
from nmttrain.evaluation.overwriting import check_replaceable, read_json_object
from nmttrain.evaluation.results import ComparisonTable
from nmttrain.reporting.markdown import format_comparison_markdown

_JSON_FILE = "table.json"
_MARKDOWN_FILE = "table.md"
_COMMAND = "nmttrain compare"
# Padding, header rules and escapes, which differ between releases.
_LAYOUT_PATTERN = re.compile(r"^\|[-:|]+$|[\s\\]", re.MULTILINE)
# A whole table.md after `_remove_layout`: the scores, the method note, and the trials of any tuned systems.
_MARKDOWN_PATTERN = re.compile(
    r"\|BLEU\|.*\|±isa95%intervalfrom[^`]*`nrefs:[^`]*`(?:,`nrefs:[^`]*`)*(?:.*trials:.*\|)?"
)


def check_table_files(directory: Path) -> None:
    """Raise `UserError` if writing table.json and table.md in `directory` would replace a user's file."""
    saved_table: Any = read_json_object(directory / _JSON_FILE, ComparisonTable.__required_keys__)
    check_replaceable(directory / _JSON_FILE, _COMMAND, saved_table is not None)
    markdown_path = directory / _MARKDOWN_FILE
    check_replaceable(markdown_path, _COMMAND, _is_generated_markdown(markdown_path, saved_table))


def write_table_files(directory: Path, table: ComparisonTable) -> None:
    """Save `table` in `directory`, unless that would replace a user's file."""
    check_table_files(directory)
    markdown = format_comparison_markdown(table)
    # An interrupted write must not leave the old table.md, which would look edited beside the new table.json.
    (directory / _MARKDOWN_FILE).unlink(missing_ok=True)
    write_json(directory / _JSON_FILE, table)
    write_lines(directory / _MARKDOWN_FILE, [markdown])


def _is_generated_markdown(path: Path, saved_table: ComparisonTable | None) -> bool:
    """Return whether `path` has the content of `saved_table` or, if that is None, the structure of such a table."""
    if not path.is_file():
        return False
    content = _remove_layout(path.read_text(encoding="utf-8", errors="replace"))
    if saved_table is None:
        return _MARKDOWN_PATTERN.fullmatch(content) is not None
    try:
        return content == _remove_layout(format_comparison_markdown(saved_table))
    except (LookupError, TypeError, ValueError):  # table.json was edited.
        return False


def _remove_layout(markdown: str) -> str:
    return _LAYOUT_PATTERN.sub("", html.unescape(markdown))
