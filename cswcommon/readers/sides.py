"""Files that hold one side of a corpus: plain text, `<seg>` elements, one CSV column, JSON, or a ZIP member."""

import csv
import html
import logging
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

from cswcommon import languages
from cswcommon.errors import UserError
from cswcommon.readers.columns import MissingColumnsError, is_header_like
from cswcommon.readers.delimited import read_csv_lines
from cswcommon.readers.lines import (
    MAX_LINE_CHARACTERS,
    get_format_suffix,
    read_lines,
    read_parallel_batches,
    strip_compression_suffix,
)
from cswcommon.readers.structured import read_json_values

logger = logging.getLogger(__name__)

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_SEGMENT_SUFFIXES = (".sgm", ".sgml", ".xml")
_SIDE_SUFFIXES = (".txt", ".csv", ".tsv", *JSON_SUFFIXES, *_SEGMENT_SUFFIXES)
_TABLE_ONLY_SUFFIXES = (".parquet", ".tmx", ".xlf", ".xliff", ".po", ".zip", ".xlsx", ".xls", ".ods")
_DETECTION_LINE_COUNT = 200
_MARKUP_START_PATTERN = re.compile(r"\s*<(\?xml|srcset|refset|tstset|mteval)\b", re.IGNORECASE)
_JSON_START_PATTERN = re.compile(r'\s*\{\s*"[^"]+"\s*:')
# WMT's SGML and IWSLT's XML leave & and < unescaped, so no XML or HTML parser preserves their text.
_SEGMENT_TAG_PATTERN = re.compile(r"<(/?seg|doc)(?=[\s/>])([^<>]*)>", re.IGNORECASE)
_ID_ATTRIBUTE_PATTERN = re.compile(r"""\b(?:doc)?id\s*=\s*["']?([^"'\s]+)""", re.IGNORECASE)
_ENTITY_PATTERN = re.compile(r"&(amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_MAX_LISTED_MEMBERS = 20


def read_side_batches(paths: Sequence[Path], langs: Sequence[str], encoding: str) -> Iterator[list[list[str]]]:
    """Yield batches with equally many texts from each of `paths`, which are in the languages `langs`."""
    if len(paths) > 1 and all(_has_segments(path, encoding) for path in paths):
        _check_segment_ids(paths, encoding)
    yield from read_parallel_batches(paths, encoding, lambda path, _: _read_side(path, langs, encoding))


def read_archive_batches(
    path: Path, langs: Sequence[str], columns: Sequence[str] | None, encoding: str
) -> Iterator[list[list[str]]]:
    """Yield batches from the ZIP archive `path`, in OPUS's Moses format: a member like `X.en-fr.fr` for each language.

    If `columns` are suffixes of members, those are selected.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not Path(name).name.startswith(".")]
            suffixes = {name: get_language_suffix(Path(name)) for name in names}
            codes = columns if columns and set(columns) <= set(suffixes.values()) else langs
            members = [_find_member(path, suffixes, code) for code in codes]
            descriptions = [f"{language} from {member}" for language, member in zip(langs, members, strict=True)]
            logger.info("%s: reading %s.", path, ", ".join(descriptions))
            yield from read_parallel_batches([zipfile.Path(archive, member) for member in members], encoding)
    except (zipfile.BadZipFile, RuntimeError) as error:  # The latter is for encryption and unknown compression.
        raise UserError(f"{path} is not a readable ZIP archive: {error}.") from error


def get_language_suffix(path: Path) -> str:
    """Return the last part of the name of `path` before any format suffix: `fr` for `train.fr.txt.gz` or `fr.txt`."""
    path = strip_compression_suffix(path)
    name = path.stem if path.suffix.lower() in _SIDE_SUFFIXES else path.name
    return name.rpartition(".")[2]


def _find_member(path: Path, suffixes: dict[str, str], language: str) -> str:
    """Return the member of the archive `path` that is in `language`, given each member's language suffix."""
    text_suffixes = {name: suffix for name, suffix in suffixes.items() if Path(name).suffix not in _SIDE_SUFFIXES[1:]}
    codes = languages.find_matching_codes(language, text_suffixes.values())
    members = [name for name, suffix in text_suffixes.items() if suffix in codes]
    if len(members) != 1:
        error_type = UserError if members else MissingColumnsError
        raise error_type(
            f"{path} must have one text file whose name ends in .{language}, but has {len(members)}. Its files are "
            f"{', '.join(islice(suffixes, _MAX_LISTED_MEMBERS))}. Check --langs, or extract the files."
        )
    return members[0]


def _read_side(path: Path, langs: Sequence[str], encoding: str) -> Iterator[str]:
    """Return the texts of `path`, whose format is given by its suffix or its first line."""
    suffix = get_format_suffix(path)
    if suffix in _TABLE_ONLY_SUFFIXES and suffix[1:] not in langs:
        raise _create_table_error(path, f"is a {suffix} file")
    if suffix in JSON_SUFFIXES:
        return _read_json_texts(path, encoding)
    if _has_segments(path, encoding):
        return (text for _, text in _read_segments(path, encoding))
    if suffix == ".csv":
        return _skip_header(path, _read_csv_column(path, encoding), langs)
    first_lines = [line.strip() for line in islice(read_lines(path, encoding), _DETECTION_LINE_COUNT) if line.strip()]
    if 2 * sum(bool(_JSON_START_PATTERN.match(line)) for line in first_lines) > len(first_lines):
        return _read_json_texts(path, encoding)
    table_line_count = sum("\t" in line or " ||| " in line for line in first_lines)
    if table_line_count > 1 and 2 * table_line_count > len(first_lines):
        raise _create_table_error(path, "has several columns")
    lines = read_lines(path, encoding)
    return _skip_header(path, lines, langs) if suffix == ".tsv" else lines


def _create_table_error(path: Path, finding: str) -> UserError:
    return UserError(
        f"{path} {finding}, but one sentence on each line was expected. Give a table on its own, and repeat the "
        "option for each further table."
    )


def _skip_header(path: Path, texts: Iterator[str], langs: Sequence[str]) -> Iterator[str]:
    """Return the `texts` of the one-column table `path`, without the first if that is a column name."""
    first_texts = list(islice(texts, 1))
    if first_texts and first_texts[0].strip() and is_header_like(first_texts, langs):
        logger.info("%s: skipped the header %r.", path, first_texts[0].strip())
        return texts
    return chain(first_texts, texts)


def _read_csv_column(path: Path, encoding: str) -> Iterator[str]:
    """Yield the only cell of each row of the CSV file `path`, including blank rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    first_lines = [line for line in islice(read_lines(path, encoding), _DETECTION_LINE_COUNT) if line.strip()]
    if len(first_lines) > 1 and any(all(delimiter in line for line in first_lines) for delimiter in ";\t|"):
        raise _create_table_error(path, "has several columns")
    reader = csv.reader(read_csv_lines(path, encoding), strict=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[1:]):
                raise _create_table_error(
                    path, f"has {len(cells)} fields, or an unquoted comma, in line {reader.line_num}"
                )
            yield cells[0] if cells else ""
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: bad quoting ({error}). Name plain text .txt.") from error


def _read_json_texts(path: Path, encoding: str) -> Iterator[str]:
    """Yield each value of the JSON file `path`: a string, or an object's `text`, `sentence` or only field."""
    for number, value in read_json_values(path, encoding):
        if isinstance(value, dict):
            keys = [key for key in ("text", "sentence") if key in value] or list(value)
            if len(keys) != 1:
                raise _create_table_error(path, f"has the fields {', '.join(value)} in record {number}")
            value = value[keys[0]]
        if not isinstance(value, str | None):
            raise UserError(f"{path}, record {number}: expected a string, got {type(value).__name__}.")
        yield value or ""


def _has_segments(path: Path, encoding: str) -> bool:
    """Return whether the suffix or the first line of `path` says that it is SGML or XML."""
    suffix = get_format_suffix(path)
    if suffix in _SEGMENT_SUFFIXES or suffix in (*JSON_SUFFIXES, *_TABLE_ONLY_SUFFIXES):
        return suffix in _SEGMENT_SUFFIXES
    return _MARKUP_START_PATTERN.match(next(read_lines(path, encoding), "")) is not None


def _read_segments(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    """Yield a description of the document and segment ids, and the text, of each `<seg>` element of `path`."""
    document_id = segment_id = ""
    parts: list[str] | None = None  # The text so far of the open segment.
    has_segments = False
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        text_start = 0
        for tag in _SEGMENT_TAG_PATTERN.finditer(line):
            name = tag[1].lower()
            if (name == "/seg") != (parts is not None):
                raise UserError(f"{path}, line {line_number}: unexpected <{name}>. Each <seg> needs one </seg>.")
            if name == "doc":
                document_id = _get_id(tag[2])
            elif name == "seg":
                segment_id = _get_id(tag[2])
                parts = []
                text_start = tag.end()
            if parts is not None and (name == "/seg" or tag[2].endswith("/")):
                text = " ".join([*parts, line[text_start : tag.start()]])
                yield f"segment {segment_id} of document {document_id}", _unescape_text(text)
                parts = None
                has_segments = True
        if parts is not None:
            parts.append(line[text_start:])
    if parts is not None:
        raise UserError(f"{path} ends inside segment {segment_id}. Copy it again.")
    if not has_segments:
        raise UserError(f"{path} has no <seg> element, so it is not WMT's or IWSLT's format. Convert it to plain text.")


def _get_id(attributes: str) -> str:
    match = _ID_ATTRIBUTE_PATTERN.search(attributes)
    return match[1] if match else ""


def _unescape_text(text: str) -> str:
    """Replace XML's character references and five predefined entities in `text`. A bare & is kept."""
    return _ENTITY_PATTERN.sub(lambda match: html.unescape(match[0]), text)


def _check_segment_ids(paths: Sequence[Path], encoding: str) -> None:
    """Raise `UserError` unless all `paths` have the same documents and segments in the same order."""
    for segments in zip_longest(*(_read_segments(path, encoding) for path in paths), fillvalue=("no segment", "")):
        if len({description for description, _ in segments}) > 1:
            findings = [f"{path} has {description}" for path, (description, _) in zip(paths, segments, strict=True)]
            raise UserError(f"{' where '.join(findings)}. The files must have the same segments in the same order.")
