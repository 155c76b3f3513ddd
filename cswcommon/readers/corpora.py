"""Locating the files of a corpus, and reading any supported format as numbered records."""

import glob
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from cswcommon import languages
from cswcommon.errors import UserError
from cswcommon.readers.columns import MIXED_COLUMN, Cells, MissingColumnsError
from cswcommon.readers.lines import LINE_BATCH_SIZE, MAX_LINE_CHARACTERS, find_language_file, get_format_suffix
from cswcommon.readers.sides import JSON_SUFFIXES, get_language_suffix, read_archive_batches, read_side_batches
from cswcommon.readers.structured import read_json_records, read_parquet_records, read_spreadsheet_records
from cswcommon.readers.tables import Record, read_delimited_records
from cswcommon.readers.translation_units import read_po_records, read_xml_records

PathOrPaths = str | Path | Sequence[str | Path]

# By suffix. The arguments are the path, the languages, the columns and the encoding. Any other file is delimited text.
_TABLE_READERS: dict[str, Callable[[Path, Sequence[str], Sequence[str] | None, str], Iterator[Record]]] = {
    **dict.fromkeys(JSON_SUFFIXES, read_json_records),
    **dict.fromkeys([".tmx", ".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".xml", ".sgm"], read_xml_records),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_spreadsheet_records),
    ".parquet": read_parquet_records,
    ".po": read_po_records,
}


def to_path_list(paths: PathOrPaths) -> list[str | Path]:
    """Return the value of a repeatable option, which is one path or several, as a list."""
    return [paths] if isinstance(paths, str | Path) else list(paths)


@dataclass(frozen=True)
class Corpus:
    """A text file for each of `langs`, or one table that holds them all.

    `columns` has the table's column for each language, as a name or a 1-based number. Without it, they are detected.
    """

    paths: tuple[Path, ...]
    langs: tuple[str, ...]
    encoding: str = "utf-8"
    columns: tuple[str, ...] | None = None

    @staticmethod
    def from_name(name: str | Path, langs: Sequence[str], encoding: str, columns: Sequence[str] | None) -> "Corpus":
        """Return the corpus `name`: one table file, a path for each language joined by commas, or a path prefix."""
        paths = _resolve_paths(str(Path(name).expanduser()), langs)
        for path in paths:
            if not path.is_file():
                raise UserError(f"{path} is not a file. Check the path.")
        return Corpus(tuple(paths), tuple(langs), encoding, tuple(columns) if columns else None)

    @property
    def name(self) -> str:
        return ",".join(map(str, self.paths))

    def read_batches(self) -> Iterator[tuple[Sequence[int], Sequence[Sequence[str]]]]:
        """Yield batches of records as (line or row numbers, a sequence of texts for each language)."""
        is_table = len(self.paths) != len(self.langs) or (self.columns and len(self.paths) == 1)
        is_archive = is_table and self.paths[0].suffix.lower() == ".zip"
        if is_table and not is_archive:
            for batch in batched(self._read_table_records(), LINE_BATCH_SIZE):
                record_numbers, texts = zip(*batch, strict=True)
                yield record_numbers, list(zip(*texts, strict=True))
            return
        if is_archive:
            batches = read_archive_batches(self.paths[0], self.langs, self.columns, self.encoding)
        else:
            batches = read_side_batches(self.paths, self.langs, self.encoding)
        line_number = 1
        for sides in batches:
            yield range(line_number, line_number + len(sides[0])), sides
            line_number += len(sides[0])

    def _read_table_records(self) -> Iterator[Record]:
        """Yield the nonblank records of the table, whose format is given by its suffix."""
        read_records = _TABLE_READERS.get(get_format_suffix(self.paths[0]), read_delimited_records)
        records = read_records(self.paths[0], self.langs, self.columns, self.encoding)
        for record_number, texts in records:
            if max(map(len, texts)) > MAX_LINE_CHARACTERS:
                raise UserError(
                    f"{self.name}, record {record_number}: longer than the limit of {MAX_LINE_CHARACTERS:,} "
                    "characters. Put one sentence in each record."
                )
            if any(text.strip() for text in texts):
                yield record_number, texts


def read_header_candidates(path: Path, encoding: str) -> Sequence[Cells]:
    """Return the field names of the table `path`, or the rows that could be its header. Any other file has none."""
    try:
        # No table has a column for ISO 639's "no linguistic content", so its reader reports those that it does have.
        next(Corpus((path,), (MIXED_COLUMN, "zxx"), encoding).read_batches(), None)
    except MissingColumnsError as error:
        return error.header_candidates
    except UserError:  # Reading the file in its real languages reports any real fault.
        pass
    return ()


def _resolve_paths(name: str, langs: Sequence[str]) -> list[Path]:
    """Return the paths that the corpus `name` denotes: one table, or a file for each of `langs`."""
    path = Path(name)
    if path.is_file():
        return [path]
    paths = [Path(part).expanduser() for part in name.split(",")]
    if len(paths) > 1 and any(path.is_file() for path in paths):
        _check_side_paths(name, paths, langs)
        return paths
    if path.is_dir() and not any(path.parent.glob(f"{glob.escape(path.name)}.*")):
        raise UserError(f"{name} is a directory. Name a table in it, or a prefix like {path / 'train'}.")
    return [find_language_file(name, language) for language in langs]


def _check_side_paths(name: str, paths: Sequence[Path], langs: Sequence[str]) -> None:
    """Raise `UserError` unless the corpus `name` has one of `paths` for each of `langs`, named in no other order."""
    if len(paths) != len(langs):
        raise UserError(
            f"{name} names {len(paths)} files for the {len(langs)} languages {','.join(langs)}. Give one for each "
            "language, and repeat the option for each further corpus."
        )
    suffixes = [get_language_suffix(path) for path in paths]
    matches = [languages.find_matching_codes(language, suffixes) for language in langs]
    if all(matches) and any(suffix not in codes for suffix, codes in zip(suffixes, matches, strict=True)):
        hint = "Swap the two files." if len(paths) == 2 else "Reorder the files."
        raise UserError(f"{name} is not in the order of --langs {','.join(langs)}. {hint}")
