"""Loading test sets from a user's files: any corpus that `cswgen align` reads, or a table with a `mixed` column."""

import logging
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

from cswcommon import language_registry
from cswcommon.errors import UserError
from cswcommon.languages import find_matching_codes, is_code, normalize_code, parse_codes
from cswcommon.normalization import normalize_text
from cswcommon.readers.columns import MIXED_COLUMN, normalize_label, parse_language_label
from cswcommon.readers.corpora import Corpus, read_header_candidates
from nmttrain.evaluation.set_keys import EvaluationSetKey, InputKind
from nmttrain.evaluation.test_sets import EvaluationSet, Example
from nmttrain.text.language_id import LanguageIdentifier

logger = logging.getLogger(__name__)

_ROW_NUMBER_LABELS = ("id", "no")  # More often that than Indonesian and Norwegian.
_MIN_REVERSED_FRACTION = 0.8
_MIN_IDENTIFIED_ROWS = 5
_MAX_IDENTIFIED_ROWS = 200


def load_sets_from_files(
    name: str,
    languages: Sequence[str],
    encoding: str = "utf-8",
    columns: str | Sequence[str] | None = None,
    model_languages: Sequence[str] = (),
) -> list[EvaluationSet]:
    """Return a mixed set into each language of the corpus `name` or, without a mixed column, a set for each direction.

    Without `languages`, they are those that its header names, which may be any of `model_languages`. `columns` names
    the column of each of `languages`, or has items like `mixed=Chat` and `en=Meaning`.
    """
    return build_test_sets(*read_test_rows(name, languages, encoding, columns, model_languages))


def read_test_rows(
    name: str,
    languages: Sequence[str],
    encoding: str,
    columns: str | Sequence[str] | None,
    model_languages: Sequence[str],
) -> tuple[Corpus, list[tuple[str, ...]]]:
    """Return the corpus `name` and its normalized rows. The arguments are those of `load_sets_from_files`."""
    column_names = columns.split(",") if isinstance(columns, str) else list(columns or ())
    fields = list(languages)
    if column_names and all("=" in item for item in column_names):
        fields = parse_codes(item.partition("=")[0] for item in column_names)
        column_names = [item.partition("=")[2] for item in column_names]
    elif not column_names and Path(name).expanduser().is_file():
        fields = _select_table_fields(Path(name).expanduser(), languages, encoding, model_languages)
    if len(fields) < 2:
        raise UserError(
            f"test (--test) needs two or more languages in langs (--langs), like en,fr,de, got {len(languages)}. "
            f"Or give a table whose header has {MIXED_COLUMN} and a target language, or name its columns, like "
            f"--columns {MIXED_COLUMN}=Chat,en=Meaning."
        )
    if column_names and len(column_names) != len(fields):
        raise UserError(f"columns (--columns) must name a column for each of {', '.join(fields)}, got {columns}.")
    corpus = Corpus.from_name(name, fields, encoding, column_names)
    rows = read_normalized_rows(corpus)
    if not rows:
        raise UserError(f"{corpus.paths[0]} is empty. Check --test.")
    return corpus, rows


def read_normalized_rows(corpus: Corpus) -> list[tuple[str, ...]]:
    return [tuple(map(normalize_text, row)) for _, sides in corpus.read_batches() for row in zip(*sides, strict=True)]


def _select_table_fields(
    path: Path, languages: Sequence[str], encoding: str, model_languages: Sequence[str]
) -> list[str]:
    """Return what to read from the table `path`: `MIXED_COLUMN` if its header has that, and the languages."""
    headers = read_header_candidates(path, encoding)
    mixed_header = next((header for header in headers if MIXED_COLUMN in _parse_labels(header)), None)
    if mixed_header is None:
        return list(languages) or find_header_languages(headers[0] if headers else (), model_languages)
    if languages:
        target_languages = [code for code in languages if find_matching_codes(code, _parse_labels(mixed_header))]
    else:
        target_languages = find_header_languages(mixed_header, model_languages)
    if not target_languages:
        raise UserError(
            f"{path} has no column for {' or '.join(languages) or 'a target language'}, only: "
            f"{', '.join(mixed_header)}. Name it, like --columns {MIXED_COLUMN}={MIXED_COLUMN},en=Meaning."
        )
    return [MIXED_COLUMN, *target_languages]


def _parse_labels(header: Sequence[str]) -> list[str]:
    """Return the normalized codes that the cells of `header` could be."""
    codes = (parse_language_label(normalize_label(cell)) for cell in header)
    return [normalize_code(code) for code in codes if code and is_code(code)]


def find_header_languages(header: Sequence[str], known_languages: Sequence[str]) -> list[str]:
    """Return the languages of `header` that are among `known_languages`, or that have a two-letter code.

    Other codes are not accepted, because labels like `key` and `url` are ISO 639-3 codes.
    """
    languages = []
    for cell in header:
        for code in _parse_labels([cell]):
            base_language = code.partition("-")[0]
            has_subtag_syntax = all(len(subtag) <= 4 for subtag in code.split("-"))  # Unlike `fr_comment`.
            is_major = len(base_language) == 2 and language_registry.get_english_name(base_language) is not None
            is_plausible = is_major and normalize_label(cell) not in _ROW_NUMBER_LABELS
            if has_subtag_syntax and (is_plausible or find_matching_codes(code, known_languages)):
                languages.append(code)
    return list(dict.fromkeys(languages))


def build_test_sets(corpus: Corpus, rows: Sequence[tuple[str, ...]]) -> list[EvaluationSet]:
    """Return the test sets of the `rows` of `corpus`. A table's row is in the sets for which it has both texts."""
    is_mixed = MIXED_COLUMN in corpus.langs
    is_table = len(corpus.paths) == 1
    test_sets = []
    for (source_index, source_field), (target_index, target_field) in permutations(enumerate(corpus.langs), 2):
        if is_mixed and source_field != MIXED_COLUMN:
            continue
        key = EvaluationSetKey(InputKind.MIXED if is_mixed else InputKind.PLAIN, (source_field,), target_field)
        source_language = None if is_mixed else source_field
        examples = [
            Example(row[source_index], source_language, row[target_index], None if is_mixed else (), row_index)
            for row_index, row in enumerate(rows)
            if not is_table or (row[source_index] and row[target_index])
        ]
        if len(examples) < len(rows):
            logger.warning(f"{key.name}: left out {len(rows) - len(examples):,} rows without a source or a reference.")
        if examples:
            test_sets.append(EvaluationSet(key, examples))
    if not test_sets:
        raise UserError(f"{corpus.name} has no row with both a source and a reference. Check its columns.")
    return test_sets


def check_sides(test_sets: Sequence[EvaluationSet], identifier: LanguageIdentifier, name: str) -> None:
    """Raise `UserError` if `identifier` finds the two languages of a plain set of the corpus `name` exchanged."""
    for key, examples in test_sets:
        sample = examples[:_MAX_IDENTIFIED_ROWS]
        if key.kind != InputKind.PLAIN or len(sample) < _MIN_IDENTIFIED_ROWS:
            continue
        reversed_count = sum(
            identifier.identify_language(example.source) == key.target_language
            and identifier.identify_language(example.reference) == key.source_label
            for example in sample
        )
        if reversed_count >= _MIN_REVERSED_FRACTION * len(sample):
            raise UserError(
                f"{name}: the {key.source_label} text is in {key.target_language}, and the {key.target_language} "
                f"text is in {key.source_label}. Swap the files or columns, or the order of --langs."
            )
