"""`generate --like`: a search for the switching settings whose output has the mixing metrics of a text sample.

Trial mixtures are tagged in the same way as the sample. If that is by the tagger, its errors affect both, and cancel.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from cswcommon.errors import UserError
from cswcommon.language_tagger import LanguageTagger
from cswcommon.languages import find_matching_codes
from cswcommon.shards import RowKind
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.analysis.language_tags import TaggedSentences
from cswgen.analysis.mixed_text import ShardText, read_mixed_text
from cswgen.analysis.mixing_metrics import MixingMetrics, compute_mixing_metrics
from cswgen.analysis.tagger import collect_languages, tag_texts
from cswgen.generation.config import GenerationConfig
from cswgen.generation.trial_mixtures import TrialMixer

_MIN_MIXED_SENTENCES = 10
_MAX_UNKNOWN_WORD_FRACTION = 0.6
_SAMPLE_KINDS = (RowKind.SWITCHED, RowKind.HUMAN)  # The rows that count, if the sample is given as shards.
_REPORTED_METRICS = ("sentences", "cmi", "i_index", "span_entropy", "matrix_shares")

_SEARCH_RADII = (1, 0.25, 0.1)  # How far a parameter may move in each round, as a fraction of its range.
_MIN_RATE = 0.005
_MIN_MEAN_RATE = 0.01
_MAX_INITIAL_MEAN_RATE = 0.5
_MAX_RATE = 0.53  # Above about one half, the embedded language becomes the majority, and the CMI falls again.
_DECIMAL_DIGITS = 3


class _SearchParameter(NamedTuple):
    """One coordinate of the search."""

    minimum: float
    maximum: float
    bisection_steps: int
    # A statistic that increases with the parameter, given the metrics and the corpus's first language.
    compute_statistic: Callable[[MixingMetrics, str], float]


# In the order of each round. The last two matter most, so they are fitted after the others.
_SEARCH_PARAMETERS = {
    "matrix_share": _SearchParameter(0, 1, 4, lambda metrics, language: metrics["matrix_shares"].get(language, 0)),
    "rate_spread": _SearchParameter(0, 1, 4, lambda metrics, _: metrics["cmi_deviation"]),
    "cohesion": _SearchParameter(-1, 1, 4, lambda metrics, _: -metrics["i_index"] / metrics["cmi"]),
    "mean_rate": _SearchParameter(_MIN_MEAN_RATE, _MAX_RATE, 5, lambda metrics, _: metrics["cmi"]),
}


class CalibrationResult(TypedDict):
    """The manifest's `like` entry."""

    sample: dict[str, Any]  # The _REPORTED_METRICS of the sample's mixed sentences.
    fitted: dict[str, Any]  # Those of a trial with the chosen settings.
    rate: tuple[float, float]
    matrix: tuple[str, float] | None
    cohesion: float | None


def calibrate_config(
    config: GenerationConfig, sample_path: Path, column: str | None, corpora: Sequence[AlignedCorpus], encoding: str
) -> tuple[GenerationConfig, CalibrationResult]:
    """Fit the `rate`, `matrix` and `cohesion` of `config` to the mixed sentences of `sample_path`.

    `column` selects the text of a table. Trials use the one of `corpora` whose languages cover most of the sample.
    """
    sample, tagger = _read_sample(sample_path, column, corpora, encoding)
    mixed_sample = sample.select_mixed()
    if mixed_sample.tags.row_count < _MIN_MIXED_SENTENCES:
        raise UserError(
            f"--like {sample_path} has {mixed_sample.tags.row_count} sentences that mix the corpus's languages. "
            f"It needs at least {_MIN_MIXED_SENTENCES}, and a few hundred for a good fit."
        )
    sample_metrics = compute_mixing_metrics(mixed_sample)
    word_shares = sample_metrics["word_shares"]
    corpus = max(corpora, key=lambda corpus: sum(word_shares.get(language, 0) for language in corpus.langs))
    first_language = corpus.langs[0]
    mixer = TrialMixer(corpus, "train", tagger.languages if tagger else corpus.langs, config)

    def measure_trial(values: Mapping[str, float]) -> MixingMetrics:
        texts, reference = mixer.mix_pairs(_apply_search_values(config, values, first_language))
        sentences = tag_texts(tagger, texts) if tagger else reference
        mixed_sentences = sentences.select_mixed()
        if not mixed_sentences.word_count:
            raise UserError(f"No pair in {corpus.directory} can be switched, so --like has nothing to fit.")
        return compute_mixing_metrics(mixed_sentences)

    values = _search_coordinates(measure_trial, sample_metrics, first_language)
    fitted_config = _apply_search_values(config, values, first_language)
    return fitted_config, CalibrationResult(
        sample=_select_reported_metrics(sample_metrics),
        fitted=_select_reported_metrics(measure_trial(values)),
        rate=fitted_config.rate,
        matrix=fitted_config.matrix,
        cohesion=fitted_config.cohesion,
    )


def _search_coordinates(
    measure_trial: Callable[[Mapping[str, float]], MixingMetrics], sample_metrics: MixingMetrics, first_language: str
) -> dict[str, float]:
    """Return values of the _SEARCH_PARAMETERS for which `measure_trial` approximates `sample_metrics`.

    Each round bisects one parameter after another. A parameter whose statistic is out of reach ends near a bound.
    """
    initial_rate = min(_MAX_INITIAL_MEAN_RATE, max(_MIN_MEAN_RATE, sample_metrics["cmi"] / 100))
    values = {"matrix_share": 0.5, "rate_spread": 0.5, "cohesion": 0.0, "mean_rate": initial_rate}
    for relative_radius in _SEARCH_RADII:
        for name, parameter in _SEARCH_PARAMETERS.items():
            target = parameter.compute_statistic(sample_metrics, first_language)
            radius = relative_radius * (parameter.maximum - parameter.minimum)
            low = max(parameter.minimum, values[name] - radius)
            high = min(parameter.maximum, values[name] + radius)
            for _ in range(parameter.bisection_steps):
                values[name] = (low + high) / 2
                if parameter.compute_statistic(measure_trial(values), first_language) < target:
                    low = values[name]
                else:
                    high = values[name]
            values[name] = (low + high) / 2
    return values


def _apply_search_values(
    config: GenerationConfig, values: Mapping[str, float], first_language: str
) -> GenerationConfig:
    """Return `config` with the settings that the search `values` stand for, rounded for display.

    `rate_spread` is the width of the rate range, as a fraction of the widest valid range around `mean_rate`.
    """
    mean_rate = values["mean_rate"]
    half_width = values["rate_spread"] * min(mean_rate - _MIN_RATE, _MAX_RATE - mean_rate)
    return replace(
        config,
        rate=(round(mean_rate - half_width, _DECIMAL_DIGITS), round(mean_rate + half_width, _DECIMAL_DIGITS)),
        matrix=(first_language, round(values["matrix_share"], _DECIMAL_DIGITS)),
        cohesion=round(values["cohesion"], _DECIMAL_DIGITS),
    )


def _select_reported_metrics(metrics: Mapping[str, Any]) -> dict[str, Any]:
    return {name: metrics[name] for name in _REPORTED_METRICS}


def _read_sample(
    path: Path, column: str | None, corpora: Sequence[AlignedCorpus], encoding: str
) -> tuple[TaggedSentences, LanguageTagger | None]:
    """Return the sample's word tags, in the language codes of `corpora`, and the tagger if the sample is raw text."""
    languages = collect_languages(corpora)
    text = read_mixed_text(
        path, corpora=corpora, languages=languages, column=column, encoding=encoding, kinds=_SAMPLE_KINDS
    )
    if isinstance(text, ShardText):
        parts = [text.sentences_by_kind[kind] for kind in _SAMPLE_KINDS if kind in text.sentences_by_kind]
        if not parts:
            raise UserError(f"--like {path} has no switched or human training rows. Pass mixed sentences.")
        return _use_corpus_codes(TaggedSentences.concatenate(parts), languages), None
    if text.sentences.unknown_word_fraction > _MAX_UNKNOWN_WORD_FRACTION:
        raise UserError(
            f"{text.sentences.unknown_word_fraction:.0%} of the words of --like {path} are not in the corpus, so they "
            f"cannot be tagged. Pass text in {' and '.join(languages)}, in the corpus's scripts, or a tagged sample."
        )
    return _use_corpus_codes(text.sentences, languages), text.tagger


def _use_corpus_codes(sentences: TaggedSentences, corpus_languages: Sequence[str]) -> TaggedSentences:
    """Rename each language of `sentences` to its match in `corpus_languages`, if any, such as `fr` to `fr-CA`."""
    languages = []
    for language in sentences.languages:
        matching_codes = find_matching_codes(language, corpus_languages)
        languages.append(matching_codes[0] if matching_codes else language)
    return replace(sentences, languages=languages)
