"""In-memory code-switching of a small sample of pairs, for calibration and for evaluating the language tagger."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from cswcommon.arithmetic import ceil_divide
from cswcommon.language_tagger import LanguageTagger, LocatedWords
from cswcommon.ragged import Ragged
from cswcommon.shards import RowKind
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.analysis.language_tags import TaggedSentences, convert_spans_to_tags
from cswgen.analysis.tagger import TaggerEvaluation, tag_texts
from cswgen.generation.config import GenerationConfig
from cswgen.generation.records import load_aligned_records
from cswgen.generation.shard_context import ShardContext
from cswgen.generation.switched_rows import switch_pairs

_SAMPLE_PAIR_COUNT = 2000
_MAX_SAMPLED_FILES = 4


class TrialMixer:
    """Code-switches one fixed sample of a corpus's pairs, under any rate, matrix and cohesion."""

    def __init__(self, corpus: AlignedCorpus, split: str, languages: Sequence[str], config: GenerationConfig) -> None:
        """Sample the pairs with the lowest hashes in a few files of `split`. `config` gives the seed and variants."""
        paths = corpus.list_files(split)
        stride = ceil_divide(len(paths), _MAX_SAMPLED_FILES)
        shard_records = [load_aligned_records(corpus, path, languages) for path in paths[::stride]]
        max_group = np.sort(np.concatenate([records.groups for records in shard_records]))[:_SAMPLE_PAIR_COUNT][-1]
        self._languages = languages
        self._samples = [
            (ShardContext(records, languages, config), np.flatnonzero(records.groups <= max_group))
            for records in shard_records
        ]

    def mix_pairs(self, config: GenerationConfig) -> tuple[pa.Array, TaggedSentences]:
        """Return the sample switched with the `rate`, `matrix` and `cohesion` of `config`, and its true word tags."""
        texts = []
        tags = []
        for shard, record_indices in self._samples:
            if not len(record_indices):
                continue
            rows = switch_pairs(shard, record_indices, config)
            assert rows.mixed_sources is not None
            source_indices = rows.source_indices[::2]  # Each source has two adjacent rows.
            matrix_languages = rows.source_languages[::2]
            sources = rows.mixed_sources.texts.take(source_indices)
            spans = rows.mixed_sources.spans.take(source_indices)
            texts.append(sources)
            tags.append(convert_spans_to_tags(LocatedWords.from_texts(sources), matrix_languages, spans))
        return pa.concat_arrays(texts), TaggedSentences(Ragged.concat(tags), self._languages)


def evaluate_tagger(tagger: LanguageTagger, corpora: Sequence[AlignedCorpus]) -> TaggerEvaluation:
    """Measure the word accuracy of `tagger` on code-switched pairs of `corpora`.

    It uses a held-out split if every corpus has the same one, because the tagger knows all words of the training pairs.
    """
    split = next(split for split in ("valid", "test", "train") if all(corpus.list_files(split) for corpus in corpora))
    config = GenerationConfig(kinds=(RowKind.SWITCHED,))
    correct_masks = []
    embedded_masks = []
    for corpus in corpora:
        texts, reference = TrialMixer(corpus, split, tagger.languages, config).mix_pairs(config)
        majority_languages = reference.word_counts_by_language.argmax(axis=1)
        correct_masks.append(tag_texts(tagger, texts).tags.values == reference.tags.values)
        embedded_masks.append(reference.tags.values != majority_languages[reference.tags.row_indices])
    is_correct = np.concatenate(correct_masks)
    return TaggerEvaluation(
        split=split,
        words=len(is_correct),
        accuracy=_compute_accuracy(is_correct),
        embedded_accuracy=_compute_accuracy(is_correct[np.concatenate(embedded_masks)]),
    )


def _compute_accuracy(is_correct: np.ndarray) -> float:
    """Return the mean of the mask `is_correct`, or 0 if it is empty."""
    return float(is_correct.sum() / max(1, len(is_correct)))
