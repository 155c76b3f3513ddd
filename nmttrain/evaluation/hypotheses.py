"""Reading another system's translations of a user's test corpus, for `eval --hypotheses`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from cswcommon.errors import UserError
from cswcommon.languages import find_matching_codes, is_code
from cswcommon.normalization import normalize_text
from cswcommon.readers.columns import MIXED_COLUMN
from cswcommon.readers.corpora import Corpus, read_header_candidates
from cswcommon.readers.lines import get_format_suffix, read_lines
from cswcommon.readers.sides import JSON_SUFFIXES, get_language_suffix
from nmttrain.evaluation.test_files import find_header_languages, read_normalized_rows
from nmttrain.evaluation.test_sets import EvaluationSet

logger = logging.getLogger(__name__)

_STRUCTURED_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".sgm", ".xml", *JSON_SUFFIXES)


def attach_hypotheses(
    test_sets: Sequence[EvaluationSet], arguments: Sequence[str | Path], corpus: Corpus, row_count: int
) -> list[EvaluationSet]:
    """Return `test_sets` with the translations in `arguments` in the examples of the first set into their language.

    Each argument is `FILE` or `LANG=FILE`, and has a translation for each of the `row_count` rows of `corpus`.
    """
    test_sets = list(test_sets)
    for argument in arguments:
        for language, lines in _read_hypotheses(str(argument), corpus, row_count).items():
            if len(lines) != row_count:
                raise UserError(
                    f"hypotheses (--hypotheses) {argument} has {len(lines):,} translations, but {corpus.name} has "
                    f"{row_count:,} rows. Give one for each row, in order, and a blank line for a missing one."
                )
            indices = [index for index, (key, _) in enumerate(test_sets) if key.target_language == language]
            if not indices or test_sets[indices[0]].has_hypotheses:
                raise UserError(f"hypotheses (--hypotheses) {argument}: there is no further test set into {language}.")
            key, examples = test_sets[indices[0]]
            logger.info(f"{argument}: scoring it as the translation from {key.source_label} into {language}.")
            examples = [example._replace(hypothesis=lines[example.row_index]) for example in examples]
            test_sets[indices[0]] = EvaluationSet(key, examples)
    return test_sets


def _read_hypotheses(argument: str, corpus: Corpus, row_count: int) -> dict[str, list[str]]:
    """Return the translations in the file `argument`, by target language of `corpus`."""
    target_languages = [language for language in corpus.langs if language != MIXED_COLUMN]
    code, separator, file_name = argument.partition("=")
    has_language = separator and is_code(code) and not Path(argument).exists()
    path = Path(file_name if has_language else argument).expanduser()
    if not path.is_file():
        raise UserError(f"hypotheses (--hypotheses): {path} is not a file. Check the path.")
    if has_language:
        target_languages = find_matching_codes(code, target_languages)
        if len(target_languages) != 1:
            raise UserError(f"hypotheses (--hypotheses) {argument}: {corpus.name} has no single {code} reference.")
    if get_format_suffix(path) not in _STRUCTURED_SUFFIXES:
        lines = list(map(normalize_text, read_lines(path, corpus.encoding)))
        while len(lines) > row_count and not lines[-1]:
            lines.pop()
        return {_select_language(path, target_languages, corpus): lines}

    header = next(iter(read_header_candidates(path, corpus.encoding)), ())
    languages = [language for language in target_languages if any(_names_language(cell, language) for cell in header)]
    columns = None
    if len(languages) == 1:  # Naming the column makes the file a table, rather than one side of a corpus.
        columns = (next(cell for cell in header if _names_language(cell, languages[0])),)
    languages = languages or [_select_language(path, target_languages, corpus)]
    rows = read_normalized_rows(Corpus((path,), tuple(languages), corpus.encoding, columns))
    return {language: [row[index] for row in rows] for index, language in enumerate(languages)}


def _names_language(header_cell: str, language: str) -> bool:
    return bool(find_matching_codes(language, find_header_languages([header_cell], [language])))


def _select_language(path: Path, target_languages: list[str], corpus: Corpus) -> str:
    """Return which of `target_languages` the file `path` is in: by its name, or the second of a parallel pair."""
    suffix = get_language_suffix(path)
    named_languages = find_matching_codes(suffix, target_languages) if is_code(suffix) else []
    for candidates in (target_languages, named_languages):
        if len(candidates) == 1:
            return candidates[0]
    if list(corpus.langs) == target_languages and len(target_languages) == 2:
        return target_languages[1]
    raise UserError(
        f"hypotheses (--hypotheses) {path} could be in {' or '.join(target_languages)}. "
        f"Name its language, like --hypotheses {target_languages[0]}={path}."
    )
