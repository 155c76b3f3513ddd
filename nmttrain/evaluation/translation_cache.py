"""Caches that keep `eval` and `compare` from translating a sentence or a test set twice."""

from collections.abc import Sequence
from pathlib import Path

from cswcommon.files import hash_file, write_lines
from cswcommon.languages import find_matching_codes
from cswcommon.readers.lines import read_lines
from nmttrain.evaluation.test_sets import SHORT_HASH_LENGTH, EvaluationSet
from nmttrain.inference.translator import Translator
from nmttrain.models.metadata import list_weight_files


class SentenceCache:
    """Keeps the translations of `translator` in memory, because the test sets of one evaluation overlap."""

    def __init__(self, translator: Translator, beam_size: int) -> None:
        self.translator = translator
        self._beam_size = beam_size
        self._translations: dict[tuple[str, str | None, str], str] = {}  # By text, source language and target language.

    def translate(
        self, texts: Sequence[str], source_languages: Sequence[str] | None, target_language: str
    ) -> list[str]:
        """Return the translation of each of `texts`, translating only those that are not cached."""
        languages: Sequence[str | None] = source_languages or [None for _ in texts]
        keys = [(text, language, target_language) for text, language in zip(texts, languages, strict=True)]
        missing_keys = [key for key in dict.fromkeys(keys) if key not in self._translations]
        translations = self.translator.translate(
            [text for text, _, _ in missing_keys],
            target_language,
            source=[language for _, language, _ in missing_keys if language] or None,
            beam=self._beam_size,
        )
        self._translations.update(zip(missing_keys, translations, strict=True))
        return [self._translations[key] for key in keys]


class RunOutputCache:
    """Keeps a run's translations of whole test sets in its directory, under the hashes of the weights and the set."""

    def __init__(self, run_directory: Path, beam_size: int, device: str) -> None:
        self._translator = Translator.load(run_directory, device)
        self._beam_size = beam_size
        weights_hash = hash_file(list_weight_files(run_directory)[0])[:SHORT_HASH_LENGTH]
        self._directory = run_directory / "outputs" / f"{weights_hash}-beam{beam_size}"

    def translate_set(self, test_set: EvaluationSet, pivot_language: str | None) -> list[str]:
        """Return the translation of each source of `test_set`, through `pivot_language` if that is given."""
        pivot_suffix = f".via-{pivot_language}" if pivot_language else ""
        path = self._directory / f"{test_set.key.name}.{test_set.content_hash}{pivot_suffix}"
        if not path.exists():
            texts = test_set.sources
            source_languages = test_set.source_languages
            if pivot_language:
                texts = self._translate_if_supported(texts, source_languages, pivot_language)
                source_languages = [pivot_language] * len(texts)
            write_lines(path, self._translate_if_supported(texts, source_languages, test_set.key.target_language))
        translations = list(read_lines(path))
        dropped_line_count = len(test_set.examples) - len(translations)  # Trailing blank lines may not be read back.
        return translations + [""] * dropped_line_count

    def _translate_if_supported(
        self, texts: list[str], source_languages: list[str] | None, target_language: str
    ) -> list[str]:
        """Translate `texts`, or return empty strings if the model lacks `target_language`.

        If it lacks one of `source_languages`, it translates without being given any.
        """
        metadata = self._translator.metadata
        if not find_matching_codes(target_language, metadata.target_languages):
            return [""] * len(texts)
        supports_sources = all(
            find_matching_codes(language, metadata.tokenizer.languages) for language in set(source_languages or ())
        )
        source = source_languages if supports_sources else None
        return self._translator.translate(texts, target_language, source=source, beam=self._beam_size)
