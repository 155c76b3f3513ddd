"""Translating and scoring one test set at a time."""

from collections.abc import Sequence
from typing import NamedTuple

from cswcommon.languages import Direction
from nmttrain.evaluation.metrics import (
    compute_corpus_scores,
    compute_retrieval_accuracy,
    compute_wrong_language_rate,
    create_bleu_metric,
)
from nmttrain.evaluation.output_directory import TextFile
from nmttrain.evaluation.results import SetScores
from nmttrain.evaluation.set_keys import EvaluationSetKey, InputKind
from nmttrain.evaluation.significance import run_paired_test
from nmttrain.evaluation.test_sets import EvaluationSet
from nmttrain.evaluation.translation_cache import SentenceCache
from nmttrain.evaluation.word_metrics import compute_word_rates
from nmttrain.inference.translator import Translator

_PIVOT_LANGUAGE = "en"


class SetResult(NamedTuple):
    scores: SetScores
    texts: dict[str, Sequence[str]]  # The lines that were scored, by file name.


def is_below_copy(key: EvaluationSetKey, bleu: float, copy_bleu: float) -> bool:
    """Return whether `bleu` is worse than returning the input, unless that is the perfect translation of `key`."""
    return bleu < copy_bleu and key.kind != InputKind.SAME_LANGUAGE


def _score_texts(test_set: EvaluationSet, texts: dict[TextFile, list[str]], tokenizer_name: str | None) -> SetResult:
    """Return the scores that need no model, for the translations of `test_set` in `texts`."""
    key = test_set.key
    hypotheses = texts[TextFile.OUTPUT]
    references = test_set.references
    bleu_metric = create_bleu_metric(key.target_language, references, tokenizer_name)
    scores: SetScores = {
        "name": key.name,
        "input": key.input_label,
        "source": key.source_label,
        "target": key.target_language,
        "hash": test_set.content_hash,
        "sentences": len(references),
        **compute_corpus_scores(hypotheses, references, bleu_metric),
        "copy_bleu": bleu_metric.corpus_score(test_set.sources, [references]).score,
        **compute_word_rates(test_set.examples, hypotheses, key.target_language),
    }
    scores["below_copy"] = is_below_copy(key, scores["bleu"], scores["copy_bleu"])
    if key.is_monolingual:
        scores.pop("kept", None)
        scores.pop("untranslated", None)
    if TextFile.PIVOT in texts:
        scores["pivot_bleu"] = bleu_metric.corpus_score(texts[TextFile.PIVOT], [references]).score
    if TextFile.OTHER in texts:
        scores = {**scores, **run_paired_test(hypotheses, texts[TextFile.OTHER], references, bleu_metric)}
    return SetResult(scores, {text_file.get_file_name(key.name): lines for text_file, lines in texts.items()})


class HypothesisEvaluator(NamedTuple):
    """Scores the hypotheses of a test set without a model, and tests them against copying the input."""

    tokenizer_name: str | None

    def list_file_names(self, test_set: EvaluationSet) -> list[str]:
        return [text_file.get_file_name(test_set.key.name) for text_file in self._get_texts(test_set)]

    def evaluate_set(self, test_set: EvaluationSet) -> SetResult:
        return _score_texts(test_set, self._get_texts(test_set), self.tokenizer_name)

    def _get_texts(self, test_set: EvaluationSet) -> dict[TextFile, list[str]]:
        return {
            TextFile.SOURCE: test_set.sources,
            TextFile.REFERENCE: test_set.references,
            TextFile.OUTPUT: test_set.hypotheses,
            TextFile.OTHER: test_set.sources,
        }


class Evaluator:
    """Scores `translator`, and tests it against `other_translator` or a test set's hypotheses, if there are any.

    `tokenizer_name` is sacreBLEU's tokenizer, or None to choose it by the references' script.
    """

    def __init__(
        self, translator: Translator, other_translator: Translator | None, beam_size: int, tokenizer_name: str | None
    ) -> None:
        self._translator = translator
        self._metadata = translator.metadata
        self._cache = SentenceCache(translator, beam_size)
        self._other_cache = SentenceCache(other_translator, beam_size) if other_translator else None
        self._tokenizer_name = tokenizer_name

    def list_file_names(self, test_set: EvaluationSet) -> list[str]:
        """Return the names under which `evaluate_set` returns texts for `test_set`, without translating it."""
        key = test_set.key
        text_files = [TextFile.SOURCE, TextFile.REFERENCE, TextFile.OUTPUT]
        if self._needs_pivot_baseline(key):
            text_files.append(TextFile.PIVOT)
        if self._other_cache or test_set.has_hypotheses:
            text_files.append(TextFile.OTHER)
        return [text_file.get_file_name(key.name) for text_file in text_files]

    def evaluate_set(self, test_set: EvaluationSet) -> SetResult:
        """Translate `test_set`, and return all the scores that apply to its kind of input."""
        key = test_set.key
        texts = self._translate_set(test_set)
        result = _score_texts(test_set, texts, self._tokenizer_name)
        target_language = self._metadata.resolve_language(key.target_language, as_target=True)
        result.scores["wrong_language"] = compute_wrong_language_rate(
            self._translator.language_identifier, texts[TextFile.OUTPUT], target_language
        )
        if key.kind == InputKind.PLAIN:
            direction = self._resolve_direction(key)
            result.scores["status"] = self._metadata.get_supervision(direction)
            result.scores["retrieval"] = compute_retrieval_accuracy(
                self._translator, test_set.sources, test_set.references, *direction
            )
        return result

    def _translate_set(self, test_set: EvaluationSet) -> dict[TextFile, list[str]]:
        """Return the sources and references of `test_set`, with each translation of it that is to be scored."""
        sources = test_set.sources
        source_languages = test_set.source_languages
        target_language = test_set.key.target_language
        texts = {
            TextFile.SOURCE: sources,
            TextFile.REFERENCE: test_set.references,
            TextFile.OUTPUT: self._cache.translate(sources, source_languages, target_language),
        }
        if self._needs_pivot_baseline(test_set.key):
            pivot_texts = self._cache.translate(sources, source_languages, _PIVOT_LANGUAGE)
            pivot_languages = [_PIVOT_LANGUAGE] * len(sources)
            texts[TextFile.PIVOT] = self._cache.translate(pivot_texts, pivot_languages, target_language)
        if self._other_cache:
            texts[TextFile.OTHER] = self._other_cache.translate(sources, source_languages, target_language)
        elif test_set.has_hypotheses:
            texts[TextFile.OTHER] = test_set.hypotheses
        return texts

    def _needs_pivot_baseline(self, key: EvaluationSetKey) -> bool:
        """Return whether `key` is a zero-shot direction whose two steps through the pivot language were trained."""
        if key.kind != InputKind.PLAIN:
            return False
        direction = self._resolve_direction(key)
        steps = {Direction(direction.source, _PIVOT_LANGUAGE), Direction(_PIVOT_LANGUAGE, direction.target)}
        return self._metadata.get_supervision(direction) == "zero-shot" and steps <= set(self._metadata.directions)

    def _resolve_direction(self, key: EvaluationSetKey) -> Direction:
        """Return the direction of the plain set `key`, in the model's own language codes."""
        target_language = self._metadata.resolve_language(key.target_language, as_target=True)
        return Direction(self._metadata.resolve_language(key.source_languages[0]), target_language)
