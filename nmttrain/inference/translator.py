"""The translation pipeline, which is the same for every engine: preprocess, generate, postprocess."""

# An export does not import torch, and a torch model does not import CTranslate2.
__lazy_modules__ = ["nmttrain.inference.ctranslate2_engine", "nmttrain.inference.torch_engine"]

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, overload

import numpy as np

from cswcommon.errors import UserError
from cswcommon.ragged import Ragged
from nmttrain.inference.ctranslate2_engine import CTranslate2Engine
from nmttrain.inference.engine import Engine, Hypothesis
from nmttrain.inference.options import DEFAULT_BEAM_SIZE, DecodingOptions, TranslationResult
from nmttrain.inference.segments import Segments, build_segments
from nmttrain.inference.torch_engine import TorchEngine
from nmttrain.models.metadata import EXPORTED_WEIGHTS_FILE, ModelMetadata, find_model_directory
from nmttrain.text.language_id import LanguageIdentifier
from nmttrain.text.placeholders import PlaceholderTransform
from nmttrain.text.segmentation import join_segments
from nmttrain.text.transform import TextTransform
from nmttrain.tokenization.language_tags import TAG_PLACEMENTS

type Languages = str | Sequence[str]  # One code for all the texts, or one for each.

_MIN_SPLIT_LENGTH = 32  # In tokens. A sentence up to this length is never split, whatever the model was trained on.
_MIN_EMBEDDING_NORM = 1e-12  # Keeps the zero vector of a blank text from being divided by zero.


class PreparedSegments(NamedTuple):
    """The result of `Translator.prepare`, with a row for each segment."""

    sources: Ragged  # Token ids, with the encoder's special tokens.
    start_ids: np.ndarray  # (segments,): the decoder's first token.
    text_indices: np.ndarray  # (segments,)


class Translator:
    """Translates and embeds text with a trained model or its export."""

    def __init__(self, metadata: ModelMetadata, engine: Engine) -> None:
        self.metadata = metadata
        self.engine = engine
        # Applied to sources in this order, and to translations in the reverse order.
        self._transforms: list[TextTransform[Any]] = [
            PlaceholderTransform(metadata.tokenizer.placeholder_tokens, metadata.uses_placeholders)
        ]

    @classmethod
    def load(cls, path: str | Path, device: str = "auto", precision: str = "float32") -> Self:
        """Load the run, model directory or export at `path`. `device` is auto, cpu or cuda.

        `precision` is that of a torch model: float32, bfloat16, float16, or auto for 16 bits where they are native.
        """
        directory = find_model_directory(path)
        metadata = ModelMetadata.load(directory)
        if (directory / EXPORTED_WEIGHTS_FILE).exists():
            return cls(metadata, CTranslate2Engine(directory, metadata, device))
        return cls(metadata, TorchEngine.load(directory, metadata, device, precision))

    @property
    def languages(self) -> list[str]:
        """The languages that the model translates into."""
        return self.metadata.target_languages

    @cached_property
    def language_identifier(self) -> LanguageIdentifier:
        return LanguageIdentifier(self.metadata.word_counts)

    @overload
    def translate(self, texts: str, to: Languages, *, source: Languages | None = None, beam: int = ...) -> str: ...

    @overload
    def translate(
        self, texts: list[str], to: Languages, *, source: Languages | None = None, beam: int = ...
    ) -> list[str]: ...

    def translate(
        self, texts: str | list[str], to: Languages, *, source: Languages | None = None, beam: int = DEFAULT_BEAM_SIZE
    ) -> str | list[str]:
        """Return the translation of each of `texts` into `to`, or a string for a string. `beam` is the beam size.

        Only models with source-language tags use `source`. If it is None, they identify each text's language.
        """
        if isinstance(texts, str):
            return self.translate([texts], to, source=source, beam=beam)[0]
        results = self.translate_batch(texts, to, DecodingOptions(beam_size=beam), source=source)
        return [result.text for result in results]

    def translate_batch(
        self, texts: Sequence[str], to: Languages, options: DecodingOptions, *, source: Languages | None = None
    ) -> list[TranslationResult]:
        """Return the translation and score of each of `texts`. `to` and `source` are as in `translate`."""
        segments, transform_states = self._preprocess(texts, to, source)
        hypotheses = self._generate(segments, options)
        return self._postprocess(hypotheses, segments.text_indices, transform_states)

    def embed(
        self, texts: str | Sequence[str], *, source: Languages | None = None, to: Languages | None = None
    ) -> np.ndarray:
        """Return each text's mean encoder state as a unit vector, or zeros if it is blank: (texts, hidden_size).

        A string gives one vector. `source` and `to` matter only if the model puts their tags in the encoder input.
        """
        if isinstance(texts, str):
            return self.embed([texts], source=source, to=to)[0]
        segments = self._build_segments(texts, to or self.languages[0], source)
        state_sums = self.engine.embed(segments.sources) * segments.sources.lengths[:, None].astype(np.float32)
        vectors = np.zeros((len(texts), self.metadata.model_config.width), np.float32)
        np.add.at(vectors, segments.text_indices, state_sums)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(_MIN_EMBEDDING_NORM)

    def prepare(self, texts: Sequence[str], to: Languages, source: Languages | None = None) -> PreparedSegments:
        """Split and tokenize `texts`, for running an export with CTranslate2 directly. No span is masked."""
        segments = self._build_segments(texts, to, source)
        return PreparedSegments(segments.sources, segments.prefixes[:, 0], segments.text_indices)

    def _preprocess(
        self, texts: Sequence[str], to: Languages, source: Languages | None
    ) -> tuple[Segments, list[list[Any]]]:
        """Transform and tokenize `texts`. Return their segments, and for each text the state of each transform."""
        transformed_texts = []
        transform_states = []
        for text in texts:
            states = []
            for transform in self._transforms:
                text, state = transform.apply(text)
                states.append(state)
            transformed_texts.append(text)
            transform_states.append(states)
        return self._build_segments(transformed_texts, to, source), transform_states

    def _generate(self, segments: Segments, options: DecodingOptions) -> list[Hypothesis]:
        """Return the best hypothesis for each of `segments`."""
        if not segments.sources.row_count:
            return []
        max_lengths = options.compute_max_lengths(segments.sources.lengths, segments.prefixes.shape[1])
        return self.engine.generate(segments.sources, segments.prefixes, max_lengths, options.beam_size)

    def _postprocess(
        self, hypotheses: Sequence[Hypothesis], text_indices: np.ndarray, transform_states: list[list[Any]]
    ) -> list[TranslationResult]:
        """Decode and join the `hypotheses` of each text, which `text_indices` assigns, and reverse the transforms."""
        hypotheses_by_text: list[list[Hypothesis]] = [[] for _ in transform_states]
        for text_index, hypothesis in zip(text_indices.tolist(), hypotheses, strict=True):
            hypotheses_by_text[text_index].append(hypothesis)
        tokenizer = self.metadata.tokenizer
        results = []
        for text_hypotheses, states in zip(hypotheses_by_text, transform_states, strict=True):
            text = join_segments([tokenizer.decode(hypothesis.token_ids) for hypothesis in text_hypotheses])
            for transform, state in zip(reversed(self._transforms), reversed(states), strict=True):
                text = transform.apply_reverse(text, state)
            results.append(TranslationResult(text, _compute_mean_score(text_hypotheses)))
        return results

    def _build_segments(self, texts: Sequence[str], to: Languages, source: Languages | None) -> Segments:
        """Resolve the languages, identifying `source` if the model needs it, and return the segments of `texts`."""
        tokenizer = self.metadata.tokenizer
        target_languages = self._resolve_languages(to, len(texts), as_target=True)
        if source is None and TAG_PLACEMENTS[self.metadata.model_config.tags].encoder_tag == "source":
            source = [self.language_identifier.identify_language(text) or tokenizer.languages[0] for text in texts]
        if source is None:
            source_languages = target_languages  # The tokenizer ignores them.
        else:
            source_languages = self._resolve_languages(source, len(texts), as_target=False)
        max_length = max(self.metadata.max_source_length, _MIN_SPLIT_LENGTH)
        return build_segments(texts, source_languages, target_languages, tokenizer, max_length)

    def _resolve_languages(self, codes: Languages, text_count: int, as_target: bool) -> np.ndarray:
        """Return the index of each text's language, given by `codes`, in the tokenizer's languages: (text_count,)."""

        def get_language_index(code: str) -> int:
            return self.metadata.tokenizer.languages.index(self.metadata.resolve_language(code, as_target))

        if isinstance(codes, str):
            return np.full(text_count, get_language_index(codes))
        language_indices = {code: get_language_index(code) for code in set(codes)}
        if len(codes) != text_count:
            parameter = "to" if as_target else "source"
            raise UserError(
                f"`{parameter}` has {len(codes)} languages for {text_count} texts. Give one code, or one for each text."
            )
        return np.array([language_indices[code] for code in codes], int)


def _compute_mean_score(hypotheses: Sequence[Hypothesis]) -> float | None:
    """Return the mean log-probability over all tokens of `hypotheses`, including EOS, or None if there are none."""
    if not hypotheses:
        return None
    log_probability = sum(hypothesis.score * (len(hypothesis.token_ids) + 1) for hypothesis in hypotheses)
    return log_probability / sum(len(hypothesis.token_ids) + 1 for hypothesis in hypotheses)
