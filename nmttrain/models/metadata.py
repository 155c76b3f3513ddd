"""Everything about a model except its weights, stored as JSON in model directories, exports and checkpoints."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from cswcommon.errors import UserError
from cswcommon.files import check_format, read_json, write_json
from cswcommon.languages import Direction, find_matching_codes, is_code
from nmttrain.config import ModelConfig
from nmttrain.text.language_id import remove_rare_words
from nmttrain.tokenization.bpe import BpeTokenizer

FORMAT = "nmttrain-model"
FORMAT_VERSION = 2
MODEL_DIRECTORY = "model"  # Inside a run directory.
METADATA_FILE = "nmttrain.json"
WEIGHTS_FILE = "model.safetensors"
EXPORTED_WEIGHTS_FILE = "model.bin"
_TOKENIZER_FILE = "subwords.json"
_WORD_COUNTS_FILE = "word_counts.json"

type Supervision = Literal["supervised", "zero-shot", "unsupervised"]


@dataclass
class ModelMetadata:
    model_config: ModelConfig
    tokenizer: BpeTokenizer
    directions: list[Direction]  # The directions that had parallel text.
    target_languages: list[str]
    max_source_length: int  # In tokens. Nearly all training sources were shorter, so longer input is split.
    word_counts: dict[str, dict[str, int]]  # By language, for language identification.
    uses_placeholders: bool = False  # Whether it was trained to copy placeholders to its output.

    def resolve_language(self, code: str, as_target: bool = False) -> str:
        """Return the model's own code for a user's `code`. Raise `UserError` unless exactly one matches."""
        supported = self.target_languages if as_target else self.tokenizer.languages
        matches = find_matching_codes(code, supported) if is_code(code) else []
        if len(matches) != 1:
            preposition = "into" if as_target else "from"
            raise UserError(
                f"The model cannot translate {preposition} {code!r}. Its languages are {', '.join(supported)}."
            )
        return matches[0]

    def get_supervision(self, direction: Direction) -> Supervision:
        """Return whether `direction` had parallel text, only its two languages had some, or one of them had none."""
        if direction in self.directions:
            return "supervised"
        parallel_languages = {language for trained in self.directions for language in trained}
        return "zero-shot" if set(direction) <= parallel_languages else "unsupervised"

    def to_documents(self) -> dict[str, Any]:
        """Return the JSON documents that store this metadata, by file name."""
        tokenizer = self.tokenizer
        return {
            _TOKENIZER_FILE: {"languages": tokenizer.languages, "pieces": tokenizer.pieces, "merges": tokenizer.merges},
            # Releases up to 0.2.0 kept rare words, which an export of their models must not.
            _WORD_COUNTS_FILE: {language: remove_rare_words(counts) for language, counts in self.word_counts.items()},
            METADATA_FILE: {
                "format": FORMAT,
                "format_version": FORMAT_VERSION,
                "model": self.model_config.model_dump(),
                "directions": self.directions,
                "targets": self.target_languages,
                "longest": self.max_source_length,
                "placeholders": self.uses_placeholders,
            },
        }

    @classmethod
    def from_documents(cls, documents: dict[str, Any]) -> Self:
        """Invert `to_documents`, for any released format version."""
        stored = documents[METADATA_FILE]
        model_config = ModelConfig(**stored["model"])
        return cls(
            model_config=model_config,
            tokenizer=BpeTokenizer(**documents[_TOKENIZER_FILE], tag_scheme=model_config.tags),
            directions=[Direction(*direction) for direction in stored["directions"]],
            target_languages=stored["targets"],
            max_source_length=stored["longest"],
            word_counts=documents[_WORD_COUNTS_FILE],
            uses_placeholders=stored["format_version"] > 1 and stored["placeholders"],
        )

    def save(self, directory: Path) -> None:
        for file_name, document in self.to_documents().items():
            write_json(directory / file_name, document)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the metadata of a model directory or an export."""
        documents = {name: read_json(directory / name) for name in (METADATA_FILE, _TOKENIZER_FILE, _WORD_COUNTS_FILE)}
        check_format(documents[METADATA_FILE], FORMAT, FORMAT_VERSION, directory)
        try:
            return cls.from_documents(documents)
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"The model in {directory} is damaged ({error!r}). Copy it again.") from error


def find_model_directory(path: str | Path) -> Path:
    """Return `path` if it is a model directory or an export, or its model directory if it is a run."""
    for directory in (Path(path), Path(path, MODEL_DIRECTORY)):
        if (directory / METADATA_FILE).is_file():
            return directory
    raise UserError(f"{path} holds no model. Give the --out of `nmttrain train` or of `nmttrain export`.")


def is_run_directory(path: str | Path) -> bool:
    """Return whether the model at `path` is a run, as opposed to a model directory or an export."""
    return find_model_directory(path) != Path(path)


def list_weight_files(path: str | Path) -> list[Path]:
    """Return the weight files of the run, model directory or export at `path`."""
    directory = find_model_directory(path)
    return [directory / name for name in (WEIGHTS_FILE, EXPORTED_WEIGHTS_FILE) if (directory / name).exists()]
