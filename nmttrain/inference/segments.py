"""Converting texts to the segments that an engine translates: sentences, or parts of overlong ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cswcommon.normalization import normalize_text
from cswcommon.ragged import Ragged
from nmttrain.text.segmentation import split_overlong_sentence, split_sentences
from nmttrain.tokenization.base import Tokenizer


class Segments(NamedTuple):
    """An engine's input, with a row for each segment. A text's segments are in order, and a blank text has none."""

    sources: Ragged  # Token ids, with the encoder's special tokens.
    prefixes: np.ndarray  # (segments, prefix_length): the token ids that start the decoder.
    text_indices: np.ndarray  # (segments,)


def build_segments(
    texts: Sequence[str],
    source_languages: np.ndarray,
    target_languages: np.ndarray,
    tokenizer: Tokenizer,
    max_length: int,
) -> Segments:
    """Split and tokenize `texts` into segments of at most `max_length` tokens, and add the special tokens.

    `source_languages` and `target_languages` are (texts,), and index `tokenizer.languages`.
    """
    sentences_by_text = [split_sentences(normalize_text(text)) for text in texts]
    sentences = [sentence for text_sentences in sentences_by_text for sentence in text_sentences]
    sentence_counts = np.array(list(map(len, sentences_by_text)), int)
    token_ids, sentence_indices = _encode_sentences(sentences, tokenizer, max_length)
    text_indices = np.repeat(np.arange(len(texts)), sentence_counts)[sentence_indices]
    encoder_languages = tokenizer.select_encoder_languages(
        source_languages[text_indices], target_languages[text_indices]
    )
    return Segments(
        sources=tokenizer.build_encoder_input(token_ids, encoder_languages),
        prefixes=tokenizer.build_decoder_prefix(target_languages[text_indices]),
        text_indices=text_indices,
    )


def _encode_sentences(sentences: Sequence[str], tokenizer: Tokenizer, max_length: int) -> tuple[Ragged, np.ndarray]:
    """Return each segment's token ids and the index of its sentence. Sentences over `max_length` tokens are split."""

    def count_tokens(pieces: Sequence[str]) -> np.ndarray:
        return tokenizer.encode_batch(pieces).lengths

    token_ids = tokenizer.encode_batch(sentences)
    lengths = token_ids.lengths
    unsplit_indices = np.flatnonzero((lengths > 0) & (lengths <= max_length))
    token_id_parts = [token_ids.take(unsplit_indices)]
    index_parts = [unsplit_indices]
    for sentence_index in np.flatnonzero(lengths > max_length).tolist():
        segments = split_overlong_sentence(sentences[sentence_index], count_tokens, max_length)
        token_id_parts.append(tokenizer.encode_batch(segments))
        index_parts.append(np.full(len(segments), sentence_index))
    sentence_indices = np.concatenate(index_parts)
    order = np.argsort(sentence_indices, kind="stable")
    return Ragged.concat(token_id_parts).take(order), sentence_indices[order]
