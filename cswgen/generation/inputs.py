"""The input files of `cswgen generate`, and the checks that they are consistent with each other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from pathlib import Path
from typing import Any, Self

from cswcommon.errors import UserError
from cswcommon.files import hash_file
from cswcommon.languages import Direction, find_equivalent_code, normalize_code, parse_direction
from cswcommon.readers.corpora import Corpus, PathOrPaths, to_path_list
from cswcommon.shards import list_shard_files
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.analysis.tagger import collect_languages
from cswgen.augmentation.dictionary_files import DictionaryFile
from cswgen.generation.mixed_files import MixedFile, parse_mixed_options

# Like MUSE's `en-fr.txt` and `en-fr.0-5000.txt`.
_DICTIONARY_NAME_PATTERN = re.compile(r"[a-z]{2,3}([-_][A-Za-z0-9]+)*-[a-z]{2,3}([-_][A-Za-z0-9]+)*(\..*)?")


class InputType(StrEnum):
    """What a row kind can require. The values complete the error message "KIND rows need ..."."""

    ALIGNED = "an aligned corpus"
    DICTIONARY = "--dictionary"
    MONOLINGUAL = "--monolingual"
    THIRD_LANGUAGE = "text in a third language, and a --dictionary from it to one of a corpus's two"
    HUMAN = "--mixed sentences for training"


@dataclass(frozen=True)
class GenerationInputs:
    """All inputs of one job, with the options for reading them."""

    corpora: list[AlignedCorpus]
    dictionaries: list[DictionaryFile]
    monolingual_corpora: list[Corpus]
    mixed_files: list[MixedFile]
    mixed_columns: str | list[str] | None  # As the manifest stores them: a list only if there are several.
    like_path: Path | None  # The sample that `--like` calibrates to.
    like_column: str | None
    encoding: str

    @classmethod
    def from_options(
        cls,
        *,
        aligned: PathOrPaths,
        dictionary: PathOrPaths,
        monolingual: PathOrPaths,
        mixed: PathOrPaths,
        mixed_columns: str | Sequence[str] | None,
        like: str | Path | None,
        like_column: str | None,
        encoding: str,
    ) -> Self:
        """Parse the `generate` options of the same names, and check that their files exist."""
        corpora = [AlignedCorpus(directory) for directory in to_path_list(aligned)]
        corpus_languages = collect_languages(corpora)
        monolingual_corpora = [
            _parse_monolingual_option(str(value), corpus_languages, encoding) for value in to_path_list(monolingual)
        ]
        text_languages = {*corpus_languages, *(corpus.langs[0] for corpus in monolingual_corpora)}
        columns_options = list(map(str, to_path_list(mixed_columns or ())))
        stored_columns = columns_options[0] if len(columns_options) == 1 else columns_options
        return cls(
            corpora=corpora,
            dictionaries=parse_dictionary_options(dictionary, sorted(text_languages)),
            monolingual_corpora=monolingual_corpora,
            mixed_files=parse_mixed_options(list(map(str, to_path_list(mixed))), columns_options, corpus_languages),
            mixed_columns=stored_columns or None,
            like_path=None if like is None else Path(like).expanduser(),
            like_column=like_column,
            encoding=encoding,
        )

    def __post_init__(self) -> None:
        if not self.corpora and not self.monolingual_corpora:
            raise UserError("Pass an aligned corpus, or --monolingual text with a --dictionary.")
        if not self.corpora and (self.mixed_files or self.like_path):
            raise UserError("--mixed and --like need an aligned corpus of their languages.")
        if self.like_path and not self.like_path.exists():
            raise UserError(f"--like {self.like_path} does not exist. Check the path.")
        uncovered_languages = self._monolingual_languages - self._dictionary_languages
        if uncovered_languages:
            language = min(uncovered_languages)
            raise UserError(f"--monolingual {language} needs a dictionary, like --dictionary en-{language}=FILE.")
        if self.dictionaries and not self._dictionary_languages & self._text_languages:
            raise UserError(f"No --dictionary has a language of the text ({', '.join(sorted(self._text_languages))}).")

    @property
    def aligned_languages(self) -> set[str]:
        return {language for corpus in self.corpora for language in corpus.langs}

    @property
    def _monolingual_languages(self) -> set[str]:
        return {corpus.langs[0] for corpus in self.monolingual_corpora}

    @property
    def _text_languages(self) -> set[str]:
        return self.aligned_languages | self._monolingual_languages

    @property
    def _dictionary_languages(self) -> set[str]:
        return {language for dictionary in self.dictionaries for language in dictionary.direction}

    @property
    def languages(self) -> list[str]:
        """The job's sorted language codes. Language indices refer to this list."""
        return sorted(self._text_languages | self._dictionary_languages)

    @property
    def gloss_directions(self) -> list[Direction]:
        """The dictionary directions from a language of a corpus to a language that has text outside that corpus."""
        dictionary_languages = [set(dictionary.direction) for dictionary in self.dictionaries]
        directions = {
            Direction(source, target)
            for corpus in self.corpora
            for source, target in product(corpus.langs, self._text_languages - set(corpus.langs))
            if {source, target} in dictionary_languages
        }
        return sorted(directions)

    @property
    def available_types(self) -> set[InputType]:
        """The input types that training rows can be generated from."""
        inputs_by_type = {
            InputType.ALIGNED: self.corpora,
            InputType.DICTIONARY: self.dictionaries,
            InputType.MONOLINGUAL: self.monolingual_corpora,
            InputType.THIRD_LANGUAGE: self.gloss_directions,
            InputType.HUMAN: [file for file in self.mixed_files if file.split == "train"],
        }
        return {input_type for input_type, inputs in inputs_by_type.items() if inputs}

    def compute_hashes(self) -> dict[str, Any]:
        """Return the manifest's `inputs`: a content hash of each input, with its languages or its split."""
        hashes: dict[str, Any] = {
            "aligned": [{"langs": corpus.langs, "hash": corpus.manifest["hash"]} for corpus in self.corpora],
            "dictionaries": [{"langs": file.direction, "hash": hash_file(file.path)} for file in self.dictionaries],
            "monolingual": [
                {"langs": corpus.langs, "hash": hash_file(corpus.paths[0])} for corpus in self.monolingual_corpora
            ],
        }
        if self.mixed_files:
            hashes["mixed"] = [
                {"split": file.split, "hash": ",".join(map(hash_file, file.paths))} for file in self.mixed_files
            ]
        if self.like_path:
            paths = list_shard_files(self.like_path, "train") if self.like_path.is_dir() else [self.like_path]
            hashes["like"] = list(map(hash_file, paths))
        return hashes


def parse_dictionary_options(values: PathOrPaths, text_languages: Sequence[str]) -> list[DictionaryFile]:
    """Parse each `--dictionary A-B=FILE` or `--dictionary DIRECTORY`, spelling languages as `text_languages` does."""
    dictionaries = []
    for value in map(str, to_path_list(values)):
        if Path(value).expanduser().is_dir():
            named_paths = [(path.name, path) for path in _list_dictionaries(Path(value).expanduser())]
        else:
            named_paths = [_parse_file_assignment("--dictionary", value, example_key="en-fr")]
        for name, path in named_paths:
            codes = parse_direction(name.partition(".")[0])
            direction = Direction(*(find_equivalent_code(code, text_languages) for code in codes))
            dictionaries.append(DictionaryFile(direction, path))
    return dictionaries


def _list_dictionaries(directory: Path) -> list[Path]:
    """Return the files of `directory` whose names start with a pair of languages."""
    paths = [path for path in sorted(directory.iterdir()) if _DICTIONARY_NAME_PATTERN.fullmatch(path.name)]
    if not paths:
        raise UserError(f"--dictionary {directory} has no file with a name like en-fr.txt. Check the path.")
    return paths


def _parse_monolingual_option(value: str, corpus_languages: Sequence[str], encoding: str) -> Corpus:
    """Parse `--monolingual LANG=FILE`, spelling the language as `corpus_languages` does."""
    language, path = _parse_file_assignment("--monolingual", value, example_key="cs")
    return Corpus((path,), (find_equivalent_code(normalize_code(language), corpus_languages),), encoding)


def _parse_file_assignment(option: str, value: str, example_key: str) -> tuple[str, Path]:
    """Split the `KEY=FILE` `value` of `option`, and check that the file exists."""
    key, _, file_name = value.partition("=")
    if not key or not file_name:
        raise UserError(f"{option} must have the form {example_key}=FILE, got {value}.")
    path = Path(file_name).expanduser()
    if not path.is_file():
        raise UserError(f"{option} {value}: {path} is not a file. Check the path.")
    return key, path
