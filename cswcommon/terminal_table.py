"""Plain-text tables for the terminal."""

from collections.abc import Sequence

from tabulate import tabulate


def format_table_rows(rows: Sequence[Sequence[str]]) -> str:
    """Return `rows`, of which the first is the header, as aligned text. Numeric columns are right-aligned.

    Cells are printed as given, and never reformatted as numbers.
    """
    alignments = ["right" if all(map(is_numeric, column[1:])) else "left" for column in zip(*rows, strict=True)]
    return tabulate(rows, tablefmt="plain", colalign=alignments, disable_numparse=True, preserve_whitespace=True)


def is_numeric(cell: str) -> bool:
    """Return whether `cell` is empty, or has only digits, separators, signs and `%`."""
    return not cell.strip("0123456789.,%+-")
