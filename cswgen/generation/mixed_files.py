"""Locating and reading the files of `generate --mixed`: a table, or a file for the mixed text and each translation."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cswcommon.errors import UserError
from cswcommon.language_tagger import LanguageTagger, LocatedWords
from cswcommon.languages import find_equivalent_code, find_matching_codes, normalize_code
from cswcommon.normalization import normalize_text
from cswcommon.readers.columns import MIXED_COLUMN, MissingColumnsError
from cswcommon.readers.corpora import Corpus
from cswcommon.readers.lines import MissingLanguageFileError, find_language_file
from cswcommon.readers.sides import get_language_suffix
from cswcommon.shards import SPLITS
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.analysis.tagger import train_tagger

logger = logging.getLogger(__name__)

type Record = tuple[str, ...]  # A mixed sentence, followed by its translations.
type _Layout = tuple[Sequence[str], Sequence[str]]  # A corpus's language pair, and those of it that are targets.

AUTOMATIC_COLUMNS = "auto"  # In a repeated --mixed-columns, for a file whose header or name suffices.
_TAGGING_SAMPLE_SIZE = 2000  # Sentences.
_MIN_LANGUAGE_FRACTION = 0.8  # Of an unnamed translation file's sentences, for its language to be taken as known.
_MAX_EXCESS_MIXED_FRACTION = 0.3  # By which a translation file may have more mixed sentences than the mixed file.
_COLUMNS_HINT = f"--mixed-columns {MIXED_COLUMN}=A,LANG=B"


class MixedFile(NamedTuple):
    """One `--mixed` input, and the split that its rows join."""

    split: str
    paths: tuple[Path, ...]
    column_by_field: dict[str, str]  # From `mixed` and language codes to columns or file numbers. It may be empty.

    @property
    def name(self) -> str:
        return ",".join(map(str, self.paths))


@dataclass(frozen=True)
class HumanCorpus:
    """The normalized content of one `--mixed` input."""

    split: str
    language_pair: Sequence[str]  # The languages of the aligned corpus whose stream the rows join.
    target_languages: Sequence[str]
    texts: list[pa.StringArray]  # The mixed sentences, then a column for each target language. Cells may be empty.


def parse_mixed_options(values: Sequence[str], columns_options: Sequence[str], languages: list[str]) -> list[MixedFile]:
    """Parse each `--mixed [SPLIT=]CORPUS` of `values`, with the only one of `columns_options` or with its own.

    `languages` are those of the aligned corpora.
    """
    if len(columns_options) <= 1:
        columns_options = (list(columns_options) or [AUTOMATIC_COLUMNS]) * len(values)
    if len(columns_options) != len(values):
        raise UserError(
            f"There are {len(columns_options)} --mixed-columns for {len(values)} --mixed. Give one for all, or one for "
            f"each in order, with {AUTOMATIC_COLUMNS} for a file whose header names its columns."
        )
    return [
        _parse_mixed_option(value, _parse_columns_option(columns_option, languages), languages)
        for value, columns_option in zip(values, columns_options, strict=True)
    ]


def _parse_columns_option(columns_option: str, languages: list[str]) -> dict[str, str]:
    """Parse `mixed=A,LANG=B` into a mapping from `mixed` and the codes in `languages` to column names or numbers."""
    if columns_option == AUTOMATIC_COLUMNS:
        return {}
    assignments = [item.partition("=") for item in columns_option.split(",")]
    if not all(field and column for field, _, column in assignments):
        raise UserError(
            f"--mixed-columns must have the form {MIXED_COLUMN}=1,en=2, with column names or numbers, "
            f"got {columns_option}."
        )
    return {find_equivalent_code(normalize_code(field), languages): column for field, _, column in assignments}


def _parse_mixed_option(value: str, column_by_field: dict[str, str], languages: list[str]) -> MixedFile:
    """Parse `--mixed [SPLIT=]CORPUS`, where CORPUS itself may contain an equals sign."""
    split, separator, name = value.partition("=")
    if not separator or split not in SPLITS:
        if separator and split.isalpha() and not Path(value).exists():
            raise UserError(f"--mixed {value}: the split must be one of {', '.join(SPLITS)}, got {split}.")
        split = "train"
        name = value
    path = Path(name).expanduser()
    if path.is_file():
        return MixedFile(split, (path,), column_by_field)
    paths = [Path(part).expanduser() for part in name.split(",")]
    if len(paths) == 1:
        paths = _find_prefixed_files(path, [*column_by_field.values()] or [MIXED_COLUMN, *languages]) or paths
    for path in paths:
        if not path.is_file():
            raise UserError(
                f"--mixed {value}: {path} is not a file, or the prefix of NAME.{MIXED_COLUMN} and a translation. "
                "Check the path."
            )
    return MixedFile(split, tuple(paths), column_by_field)


def _find_prefixed_files(prefix: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return the files of `prefix` that have one of `suffixes`, or none if the first or all the others are missing."""
    paths = {}
    for suffix in suffixes:
        with suppress(MissingLanguageFileError):
            paths[suffix] = find_language_file(str(prefix), suffix)
    return list(paths.values()) if suffixes[0] in paths and len(paths) > 1 else []


def read_human_corpus(file: MixedFile, corpora: Sequence[AlignedCorpus], encoding: str) -> HumanCorpus:
    """Read `file`, which must have mixed text and its translation into one or both languages of one of `corpora`."""
    # Layouts with both languages of a pair take precedence.
    layouts: list[_Layout] = [(corpus.langs, corpus.langs) for corpus in corpora]
    layouts += [(corpus.langs, [language]) for corpus in corpora for language in corpus.langs]
    if len(file.paths) > 1 and not file.column_by_field:
        file = file._replace(column_by_field=_identify_files(file, train_tagger(corpora), encoding))
    if file.column_by_field:
        layouts = [layout for layout in layouts if {MIXED_COLUMN, *layout[1]} == set(file.column_by_field)]
        if not layouts:
            raise UserError(
                f"--mixed {file.name} must have {MIXED_COLUMN} and languages of one corpus "
                f"({'; '.join(', '.join(corpus.langs) for corpus in corpora)}), got {', '.join(file.column_by_field)}. "
                "Check --mixed-columns."
            )

    findings = []
    for language_pair, target_languages in layouts:
        try:
            records = _read_records(_create_corpus(file, (MIXED_COLUMN, *target_languages), encoding))
        except MissingColumnsError as error:
            findings.append(str(error).partition(" Name them with --columns")[0])
            continue
        except UserError as error:
            raise UserError(str(error).replace("--columns A,B", _COLUMNS_HINT)) from error
        if not any(map(is_complete_record, records)):
            raise UserError(f"--mixed {file.name} has no mixed sentence with a translation. Check its columns.")
        texts = [pa.array(column, pa.string()) for column in zip(*records, strict=True)]
        return HumanCorpus(file.split, language_pair, target_languages, texts)

    first, second = corpora[0].langs
    raise UserError(
        f"{findings[0]} --mixed needs a header with {MIXED_COLUMN} and {first}, {second} or both. Otherwise name the "
        f"columns, like --mixed-columns {MIXED_COLUMN}=Chat,{second}=Meaning, or {MIXED_COLUMN}=1,{first}=2 if there "
        "is no header."
    )


def is_complete_record(record: Record) -> bool:
    """Return whether `record` has a mixed sentence and at least one translation."""
    return bool(record[0]) and any(record[1:])


def _create_corpus(file: MixedFile, fields: tuple[str, ...], encoding: str) -> Corpus:
    """Return the corpus that reads `fields` from `file`. With several paths, a column is a file's number or suffix."""
    columns = tuple(file.column_by_field[field] for field in fields) if file.column_by_field else ()
    if len(file.paths) == 1:
        return Corpus(file.paths, fields, encoding, columns or None)
    paths_by_column = {get_language_suffix(path): path for path in file.paths}
    paths_by_column |= {str(number): path for number, path in enumerate(file.paths, 1)}
    if not set(columns) <= set(paths_by_column):
        raise UserError(f"--mixed-columns must number the files {file.name} from 1, got {', '.join(columns)}.")
    return Corpus(tuple(paths_by_column[column] for column in columns), fields, encoding)


def _read_records(corpus: Corpus) -> list[Record]:
    """Read and normalize all records of `corpus`."""
    return [
        tuple(map(normalize_text, record))
        for _, columns in corpus.read_batches()
        for record in zip(*columns, strict=True)
    ]


def _identify_files(file: MixedFile, tagger: LanguageTagger, encoding: str) -> dict[str, str]:
    """Return the 1-based number in `file.paths` of the mixed text and of each translation's language.

    The mixed text is in the file named so, or else the first. A translation's language is in its name, or else is the
    one that `tagger` finds. Raises UserError if that is unclear, or if a translation is far more mixed than its source.
    """
    suffixes = [get_language_suffix(path) for path in file.paths]
    mixed_index = suffixes.index(MIXED_COLUMN) if MIXED_COLUMN in suffixes else 0
    profiles = [_tag_file(path, tagger, encoding) for path in file.paths]
    hint = f"Number the files, like --mixed-columns {MIXED_COLUMN}=1,{tagger.languages[0]}=2."
    number_by_field = {MIXED_COLUMN: str(mixed_index + 1)}
    for index, (path, (tagged_language, mixed_fraction)) in enumerate(zip(file.paths, profiles, strict=True)):
        if index == mixed_index:
            continue
        if MIXED_COLUMN not in suffixes and mixed_fraction > profiles[mixed_index][1] + _MAX_EXCESS_MIXED_FRACTION:
            raise UserError(f"--mixed {file.name}: the mixed text must come first, but {path} is more mixed. {hint}")
        named_languages = [code for code in tagger.languages if find_matching_codes(code, [suffixes[index]])]
        language = named_languages[0] if len(named_languages) == 1 else tagged_language
        if language is None or language in number_by_field:
            raise UserError(f"--mixed {file.name}: cannot tell the language of {path}. {hint}")
        number_by_field[language] = str(index + 1)
    descriptions = [f"{field} from {file.paths[int(number) - 1]}" for field, number in number_by_field.items()]
    logger.info("--mixed: reading %s.", ", ".join(descriptions))
    return number_by_field


def _tag_file(path: Path, tagger: LanguageTagger, encoding: str) -> tuple[str | None, float]:
    """Return the language of most of the first sentences of `path`, if there is one, and the fraction that is mixed."""
    texts = [text for (text,) in _read_records(Corpus((path,), (MIXED_COLUMN,), encoding)) if text]
    if not texts:
        raise UserError(f"--mixed {path} is empty. Check the path.")
    matrix_languages, tags = tagger.predict_languages(LocatedWords.from_texts(pa.array(texts[:_TAGGING_SAMPLE_SIZE])))
    fractions = np.bincount(matrix_languages) / len(matrix_languages)
    language = tagger.languages[fractions.argmax()] if fractions.max() >= _MIN_LANGUAGE_FRACTION else None
    mixed_rows = np.unique(tags.row_indices[tags.values != matrix_languages[tags.row_indices]])
    return language, len(mixed_rows) / len(matrix_languages)
