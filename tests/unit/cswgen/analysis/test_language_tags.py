import random

import numpy as np
import pyarrow as pa

from cswcommon.language_tagger import LocatedWords
from cswcommon.ragged import Ragged
from cswgen.analysis.language_tags import TaggedSentences, convert_spans_to_tags, convert_tags_to_spans


def test_tags_round_trip_through_spans():
    rng = random.Random(0)
    chunks = ["l'été", "Dog,", "12", "@bob", "你好", "www.a.org/b", "(ok)", "!"]
    texts = [" ".join(rng.choices(chunks, k=rng.randint(0, 7))) for _ in range(200)]
    words = LocatedWords.from_texts(pa.array(texts))
    matrix_languages = np.array(rng.choices(range(3), k=len(texts)))
    tags = Ragged(np.array(rng.choices(range(3), k=len(words.starts))), words.word_ids.offsets)
    spans = convert_tags_to_spans(words, matrix_languages, tags)
    assert convert_spans_to_tags(words, matrix_languages, spans).tolist() == tags.tolist()


def test_concatenate_remaps_tags_to_union_of_languages():
    first = TaggedSentences(Ragged.from_lists([[0, 1]]), ["en", "fr"], unknown_word_count=1)
    second = TaggedSentences(Ragged.from_lists([[], [1, 0]]), ["de", "en"], unknown_word_count=2)
    combined = TaggedSentences.concatenate([first, second])
    assert combined.languages == ["de", "en", "fr"]
    assert combined.tags.tolist() == [[1, 2], [], [1, 0]]
    assert combined.unknown_word_fraction == 3 / 4
