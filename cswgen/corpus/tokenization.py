"""Lossless word tokenization of sentences, into word ids and a vocabulary."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon import languages
from cswcommon.ragged import Ragged, compute_offsets, split_chunks
from cswgen.corpus import moses

# Unicode's space separators (category Zs), the only whitespace between the words of normalized text.
SPACE_CHARACTERS = " \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"


class TokenizedSentences(NamedTuple):
    """Sentences as `ids`, a row of indices into `vocabulary` for each.

    A vocabulary entry starts with the whitespace before the word, and a sentence's first word with a space. Joining a
    sentence's entries and removing that one space gives exactly its text.
    """

    ids: Ragged
    vocabulary: pa.StringArray

    @staticmethod
    def from_arrow(column: pa.ChunkedArray) -> "TokenizedSentences":
        """Return the sentences in a `column` that `to_arrow` made."""
        lists = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        words = lists.flatten()
        offsets = lists.offsets.to_numpy().astype(np.int64)
        ids = words.indices.to_numpy(zero_copy_only=False, writable=True)
        return TokenizedSentences(Ragged(ids, offsets - offsets[0]), words.dictionary)

    def to_arrow(self) -> pa.ListArray:
        """Return a list of dictionary-encoded words for each sentence."""
        words = pa.DictionaryArray.from_arrays(self.ids.values, self.vocabulary, safe=False)
        return pa.ListArray.from_arrays(self.ids.offsets.astype(np.int32), words)

    @property
    def stripped_vocabulary(self) -> pa.StringArray:
        """The entries of `vocabulary` without surrounding whitespace. They need not be distinct."""
        return pc.utf8_trim(self.vocabulary, SPACE_CHARACTERS)

    def compact(self) -> "TokenizedSentences":
        """Return the same sentences without the unused vocabulary entries."""
        is_used = np.zeros(len(self.vocabulary), bool)
        is_used[self.ids.values] = True
        new_ids = np.cumsum(is_used, dtype=np.int32) - 1
        return TokenizedSentences(Ragged(new_ids[self.ids.values], self.ids.offsets), self.vocabulary.filter(is_used))

    @staticmethod
    def concat(parts: Sequence["TokenizedSentences"]) -> "TokenizedSentences":
        """Return the sentences of all `parts`, with their vocabularies merged."""
        merged = pa.concat_arrays([part.vocabulary for part in parts]).dictionary_encode()
        new_ids = merged.indices.to_numpy()
        vocabulary_offsets = compute_offsets(np.array([len(part.vocabulary) for part in parts]))
        part_ids = [
            Ragged(new_ids[vocabulary_offsets[index] + part.ids.values], part.ids.offsets)
            for index, part in enumerate(parts)
        ]
        return TokenizedSentences(Ragged.concat(part_ids), merged.dictionary)


def tokenize_sentences(texts: pa.StringArray, language: str, pretokenized: bool = False) -> TokenizedSentences:
    """Split the normalized `texts` into words by Moses's rules for `language`, or only at spaces if `pretokenized`."""
    chunk_ids, distinct_chunks = split_chunks(texts)
    if pretokenized:
        chunk_words: list[tuple[str, ...]] = [(" " + chunk,) if chunk else () for chunk in distinct_chunks]
    else:
        splitter = moses.get_splitter(languages.get_base_language(language))
        chunk_ids, contextual_chunks = _separate_contextual_chunks(chunk_ids, distinct_chunks)
        chunk_words = list(map(splitter.split_chunk, distinct_chunks))
        chunk_words += [splitter.split_chunk(chunk, next_shape) for chunk, next_shape in contextual_chunks]
    words = pa.array(list(chain.from_iterable(chunk_words)), pa.string()).dictionary_encode()
    word_counts = np.fromiter(map(len, chunk_words), np.int64, len(chunk_words))
    word_ids_by_chunk = Ragged(words.indices.to_numpy(), compute_offsets(word_counts))
    return TokenizedSentences(chunk_ids.expand(word_ids_by_chunk), words.dictionary)


def _separate_contextual_chunks(chunk_ids: Ragged, distinct_chunks: list[str]) -> tuple[Ragged, list[tuple[str, str]]]:
    """Give new ids to the chunks that end in a period and precede a lowercase letter or a digit.

    Moses splits those differently. Return the updated `chunk_ids`, and (chunk, shape of the next character) for each
    new id. New ids count from `len(distinct_chunks)`.
    """
    ends_with_period = pc.ends_with(pa.array(distinct_chunks, pa.string()), ".").to_numpy(zero_copy_only=False)
    is_candidate = ends_with_period[chunk_ids.values]
    is_candidate[chunk_ids.offsets[1:] - 1] = False  # A sentence's last chunk precedes nothing.
    ids = chunk_ids.values.copy()
    new_ids: dict[tuple[str, str], int] = {}
    for position in np.flatnonzero(is_candidate).tolist():
        next_character = distinct_chunks[ids[position + 1]][0]
        if next_character.islower() or next_character.isdigit():
            next_shape = moses.NEXT_LOWERCASE if next_character.islower() else moses.NEXT_DIGIT
            key = (distinct_chunks[ids[position]], next_shape)
            ids[position] = new_ids.setdefault(key, len(distinct_chunks) + len(new_ids))
    return Ragged(ids, chunk_ids.offsets), list(new_ids)
