"""Corpus-level metrics: sacreBLEU's BLEU and chrF, the wrong-language rate, and translation retrieval."""

from collections.abc import Sequence

import numpy as np
import regex
from sacrebleu.metrics import BLEU, CHRF

from cswcommon.arithmetic import ceil_divide
from cswcommon.errors import UserError
from cswcommon.languages import get_base_language
from cswcommon.normalization import UNSPACED_SCRIPTS
from nmttrain.evaluation.results import CorpusScores
from nmttrain.inference.translator import Translator
from nmttrain.text.language_id import LanguageIdentifier

_DEFAULT_TOKENIZER = "13a"  # It splits at spaces and punctuation.
_SCRIPT_SAMPLE_SIZE = 1000  # References.
_UNSPACED_CHARACTERS = rf"{UNSPACED_SCRIPTS}\p{{Tibetan}}\p{{Yi}}\p{{Javanese}}\p{{Balinese}}\p{{Tai_Tham}}"
_UNSPACED_CHARACTER_PATTERN = regex.compile(rf"[{_UNSPACED_CHARACTERS}]")
_SPACED_WORD_PATTERN = regex.compile(rf"(?:(?![{_UNSPACED_CHARACTERS}])[\p{{L}}\p{{M}}])+")
_HAN_PATTERN = regex.compile(r"\p{Han}")
_MIN_CHINESE_HAN_FRACTION = 0.95  # Of the characters of scripts without spaces. Japanese has far more kana than that.
_RETRIEVAL_BATCH_SIZE = 1024  # Sources. It bounds the size of the similarity matrix.


def create_bleu_metric(target_language: str, references: Sequence[str], tokenizer_name: str | None = None) -> BLEU:
    """Return a BLEU metric with sacreBLEU's tokenizer `tokenizer_name`, or else the one that suits `references`."""
    try:
        return BLEU(tokenize=tokenizer_name or select_tokenizer(target_language, references), force=True)
    except KeyError as error:
        raise UserError(
            f"tokenize (--tokenize) must be one of {', '.join(BLEU.TOKENIZERS)}, got {tokenizer_name!r}."
        ) from error
    except (RuntimeError, ImportError) as error:
        reason = " ".join(str(error).split())
        raise UserError(f"tokenize (--tokenize) {tokenizer_name!r} is not available: {reason}") from error


def select_tokenizer(target_language: str, references: Sequence[str]) -> str:
    """Return `zh` for `references` that are mostly Han, `char` for other scripts without spaces, or the default."""
    sample = " ".join(references[:: max(1, ceil_divide(len(references), _SCRIPT_SAMPLE_SIZE))])
    unspaced_count = len(_UNSPACED_CHARACTER_PATTERN.findall(sample))
    if unspaced_count <= len(_SPACED_WORD_PATTERN.findall(sample)):
        return _DEFAULT_TOKENIZER
    is_han = len(_HAN_PATTERN.findall(sample)) >= _MIN_CHINESE_HAN_FRACTION * unspaced_count
    return "zh" if is_han and get_base_language(target_language) != "ja" else "char"


def get_bleu_signature(bleu_metric: BLEU) -> str:
    """Return sacreBLEU's signature of `bleu_metric`, with one reference."""
    bleu_metric.corpus_score([""], [[""]])  # The signature needs the reference count, which scoring sets.
    return bleu_metric.get_signature().format()


def compute_corpus_scores(hypotheses: Sequence[str], references: Sequence[str], bleu_metric: BLEU) -> CorpusScores:
    """Return the BLEU and chrF of `hypotheses`, each with its signature."""
    chrf_metric = CHRF()
    return CorpusScores(
        bleu=bleu_metric.corpus_score(hypotheses, [references]).score,
        bleu_signature=bleu_metric.get_signature().format(),
        chrf=chrf_metric.corpus_score(hypotheses, [references]).score,
        chrf_signature=chrf_metric.get_signature().format(),
    )


def compute_wrong_language_rate(
    identifier: LanguageIdentifier, hypotheses: Sequence[str], target_language: str
) -> float:
    """Return the fraction of `hypotheses` in another language than `target_language`. Unidentified ones are not."""
    languages = map(identifier.identify_language, hypotheses)
    return sum(language not in (target_language, None) for language in languages) / len(hypotheses)


def compute_retrieval_accuracy(
    translator: Translator, sources: Sequence[str], targets: Sequence[str], source_language: str, target_language: str
) -> float:
    """Return the fraction of `sources` whose own target is the nearest of `targets`, by cosine of the embeddings."""
    candidates = list(dict.fromkeys(targets))
    reverse_target_language = source_language if source_language in translator.languages else target_language
    source_vectors = translator.embed(sources, source=source_language, to=target_language)
    candidate_vectors = translator.embed(candidates, source=target_language, to=reverse_target_language)
    nearest_indices = []
    for start in range(0, len(sources), _RETRIEVAL_BATCH_SIZE):
        similarities = source_vectors[start : start + _RETRIEVAL_BATCH_SIZE] @ candidate_vectors.T
        nearest_indices += similarities.argmax(1).tolist()
    is_correct = [candidates[index] == target for index, target in zip(nearest_indices, targets, strict=True)]
    return float(np.mean(is_correct))
