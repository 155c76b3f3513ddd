"""Lossless, language-independent BPE: decoding is concatenation, and bytes replace the unknown token."""

import contextlib
import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import regex
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from cswcommon.arithmetic import round_up
from cswcommon.normalization import normalize_text
from cswcommon.ragged import Ragged, count_parts, split_chunks
from nmttrain.config import TagScheme
from nmttrain.text.placeholders import PLACEHOLDERS
from nmttrain.tokenization.base import NO_LANGUAGE, add_special_tokens
from nmttrain.tokenization.language_tags import TAG_PLACEMENTS

EOS_ID = 0
BOS_ID = 1
_FIRST_BYTE_ID = 2
_FIRST_PIECE_ID = _FIRST_BYTE_ID + 256
_CONTROL_BYTES = range(32)
_WORD_START = "\t"  # Normalized text has no tabs, so this cannot collide with a character of the input.
_END_OF_WORD = "</w>"  # subword-nmt's marker in merges.
_PRETOKEN_PATTERN = regex.compile(r"\t?(?:[\p{L}\p{M}\u200c\u200d]{1,32}|\p{Nd}{1,4}|.)", regex.DOTALL)
_VOCABULARY_SIZE_MULTIPLE = 16  # Matrix products are faster on whole SIMD vectors.
_CHUNK_CACHE_SIZE = 1 << 18
_MAX_PRETOKEN_CACHE_SIZE = 1 << 16


def split_pretokens(chunk: str) -> list[str]:
    """Split a space-separated chunk into letter runs, digit runs and other characters. No merge crosses these."""
    text = normalize_text(chunk)
    if not text:
        return []
    return _PRETOKEN_PATTERN.findall(_WORD_START + text.replace(" ", _WORD_START))


def count_pretokens(texts: pa.Array) -> Counter[str]:
    """Return the frequency of each pretoken in `texts`, from which merges are learned."""
    return count_parts(texts, split_pretokens)


def learn_merges(pretoken_counts: Mapping[str, int], max_merges: int) -> list[str]:
    """Return up to `max_merges` BPE merges from subword-nmt, each as "left right"."""
    lines = [f"{pretoken} {count}" for pretoken, count in sorted(pretoken_counts.items()) if len(pretoken) > 1]
    if not lines or not max_merges:
        return []
    codes = io.StringIO()
    # It raises ValueError once every pretoken is a single symbol.
    with contextlib.redirect_stderr(io.StringIO()), contextlib.suppress(ValueError):
        learn_bpe(lines, codes, max_merges, is_dict=True)
    return codes.getvalue().split("\n")[1:-1]  # Without the version line.


class BpeTokenizer:
    """A `Tokenizer` whose ids are, in order: EOS, BOS, 256 bytes, `pieces`, a tag for each language, and padding."""

    eos_id = EOS_ID
    placeholder_tokens: Sequence[str] = PLACEHOLDERS

    def __init__(
        self,
        merges: Sequence[str] = (),
        pieces: Sequence[str] = (),
        languages: Sequence[str] = (),
        tag_scheme: TagScheme = "target",
    ) -> None:
        self.merges = list(merges)
        self.pieces = list(pieces)
        self.languages = list(languages)
        self.tag_scheme = tag_scheme
        self.first_tag_id = _FIRST_PIECE_ID + len(self.pieces)
        self.vocabulary_size = round_up(self.first_tag_id + len(self.languages), _VOCABULARY_SIZE_MULTIPLE)
        self._tag_placement = TAG_PLACEMENTS[tag_scheme]
        self._piece_ids = {piece: piece_id for piece_id, piece in enumerate(self.pieces, _FIRST_PIECE_ID)}
        self._token_bytes = [b""] * _FIRST_BYTE_ID
        self._token_bytes += [bytes([byte]) for byte in range(256)]
        self._token_bytes += [piece.encode() for piece in self.pieces]
        self._token_bytes += [b""] * (self.vocabulary_size - self.first_tag_id)
        self._bpe = None
        if merges:  # subword-nmt exits on a codes file without merges.
            self._bpe = BPE(io.StringIO("\n".join(["#version: 0.2", *self.merges])), separator="")
        self._encode_chunk_cached = lru_cache(maxsize=_CHUNK_CACHE_SIZE)(self._encode_chunk)

    def __reduce__(self) -> tuple[Any, ...]:
        return BpeTokenizer, (self.merges, self.pieces, self.languages, self.tag_scheme)

    def extend_vocabulary(
        self, pretoken_counts: Mapping[str, int], merge_count: int, languages: Sequence[str]
    ) -> "BpeTokenizer":
        """Return a copy that also has `languages`, and merges for the pretokens that contain new characters.

        Those pretokens get a part of `merge_count` in proportion to their frequency. An empty tokenizer gets all of it.
        """
        new_counts = {
            pretoken: count
            for pretoken, count in pretoken_counts.items()
            if any(character not in self._piece_ids for character in pretoken)
        }
        character_counts: Counter[str] = Counter()
        for pretoken, count in new_counts.items():
            character_counts.update(dict.fromkeys(pretoken, count))
        new_fraction = sum(new_counts.values()) / max(1, sum(pretoken_counts.values()))
        new_merges = learn_merges(new_counts, round(merge_count * new_fraction))
        # A character that occurs once is encoded as bytes, so that the byte embeddings are trained too.
        new_pieces = [_WORD_START, *sorted(character for character, count in character_counts.items() if count > 1)]
        new_pieces += [merge.replace(" ", "").removesuffix(_END_OF_WORD) for merge in new_merges]
        return BpeTokenizer(
            merges=list(dict.fromkeys([*self.merges, *new_merges])),
            pieces=list(dict.fromkeys([*self.pieces, *new_pieces])),
            languages=list(dict.fromkeys([*self.languages, *languages])),
            tag_scheme=self.tag_scheme,
        )

    def map_ids_to(self, extended: "BpeTokenizer") -> list[int]:
        """Return the id that each token, padding aside, has in a tokenizer from `extend_vocabulary`."""
        return [*range(self.first_tag_id), *map(extended.get_tag_id, self.languages)]

    def get_tag_id(self, language: str) -> int:
        return self.first_tag_id + self.languages.index(language)

    @property
    def suppressed_ids(self) -> np.ndarray:
        """BOS, the control bytes other than placeholders, the language tags, and padding."""
        control_ids = [_FIRST_BYTE_ID + byte for byte in _CONTROL_BYTES if chr(byte) not in self.placeholder_tokens]
        return np.array([BOS_ID, *control_ids, *range(self.first_tag_id, self.vocabulary_size)])

    def encode_batch(self, texts: pa.Array | Sequence[str]) -> Ragged:
        """Return the token ids of each text. Each distinct space-separated chunk is encoded once."""
        if not isinstance(texts, pa.Array):
            texts = pa.array(texts, pa.string())
        chunk_indices, distinct_chunks = split_chunks(texts)
        return chunk_indices.expand(Ragged.from_lists(list(map(self._encode_chunk_cached, distinct_chunks))))

    def decode(self, token_ids: Iterable[int]) -> str:
        """Return normalized text on one line. Special tokens and invalid UTF-8 are dropped."""
        encoded = b"".join([self._token_bytes[token_id] for token_id in token_ids])
        return normalize_text(encoded.decode(errors="ignore"))

    def select_encoder_languages(self, source_languages: np.ndarray, target_languages: np.ndarray) -> np.ndarray:
        """Return the language whose tag precedes each row's encoder input, or `NO_LANGUAGE`."""
        if self._tag_placement.encoder_tag is None:
            return np.full(len(source_languages), NO_LANGUAGE)
        return source_languages if self._tag_placement.encoder_tag == "source" else target_languages

    def build_encoder_input(self, sentences: Ragged, encoder_languages: np.ndarray) -> Ragged:
        """Return each sentence followed by EOS, and preceded by its language tag if the scheme has one."""
        if self._tag_placement.encoder_tag is None:
            return add_special_tokens(sentences, suffix_id=EOS_ID)
        return add_special_tokens(sentences, self.first_tag_id + encoder_languages[:, None], EOS_ID)

    def build_decoder_prefix(self, target_languages: np.ndarray) -> np.ndarray:
        """Return each row's target-language tag, or BOS: (rows, 1)."""
        if self._tag_placement.decoder_starts_with_tag:
            return self.first_tag_id + target_languages[:, None]
        return np.full((len(target_languages), 1), BOS_ID)

    def _encode_chunk(self, chunk: str) -> tuple[int, ...]:
        """Return the ids of a space-separated chunk. A piece outside the vocabulary is encoded as its bytes."""
        token_ids: list[int] = []
        for pretoken in split_pretokens(chunk):
            pieces = self._bpe.segment_tokens([pretoken]) if self._bpe else list(pretoken)
            for piece in pieces:
                if piece in self._piece_ids:
                    token_ids.append(self._piece_ids[piece])
                else:
                    token_ids += [_FIRST_BYTE_ID + byte for byte in piece.encode()]
        if self._bpe and len(self._bpe.cache) > _MAX_PRETOKEN_CACHE_SIZE:
            self._bpe.cache.clear()  # subword-nmt's cache is unbounded.
        return tuple(token_ids)
