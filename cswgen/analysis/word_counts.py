"""The word counts of one language in aligned corpora."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.language_tagger import LocatedWords
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.corpus.arrow_io import read_arrow_file
from cswgen.corpus.truecasing import count_words


def read_word_counts(corpora: Sequence[AlignedCorpus], language: str) -> pa.Table:
    """Concatenate the stored word counts of `language` in all `corpora` that have it. They include held-out pairs."""
    return pa.concat_tables(
        read_arrow_file(corpus.list_files("words")[corpus.langs.index(language)])
        for corpus in corpora
        if language in corpus.langs
    )


def count_training_words(corpora: Sequence[AlignedCorpus], language: str) -> dict[str, int]:
    """Return the lowercase word counts of `language`: the stored token counts minus those of the held-out pairs."""
    tables = []
    for corpus in corpora:
        if language not in corpus.langs:
            continue
        tables.append(read_word_counts([corpus], language).select(["word", "count"]))
        for split in ("valid", "test"):
            for pairs in corpus.read_pairs(split):
                held_out_counts = count_words(pairs.words[corpus.langs.index(language)])
                tables.append(pa.table({"word": held_out_counts["word"], "count": pc.negate(held_out_counts["count"])}))
    token_counts = pa.concat_tables(tables)
    # A corpus token may contain no word of the tagger's, or several.
    words = LocatedWords.from_texts(token_counts["word"].combine_chunks())
    weights = token_counts["count"].to_numpy()[words.word_ids.row_indices]
    counts = np.bincount(words.word_ids.values, weights, minlength=len(words.vocabulary))
    return {word: int(count) for word, count in zip(words.vocabulary.to_pylist(), counts, strict=True) if count > 0}
