"""Reading mixed text as language tags, whether it is given as shards, as a tagged corpus or as raw text."""

from collections.abc import Container, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from cswcommon.errors import UserError
from cswcommon.language_tagger import LanguageTagger
from cswcommon.normalization import normalize_text
from cswcommon.ragged import Ragged
from cswcommon.readers.corpora import Corpus
from cswcommon.readers.tables import MIXED_COLUMN, MissingColumnsError
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.analysis.language_tags import TaggedSentences, tag_shard_rows
from cswgen.analysis.shard_sampling import sample_sources_by_kind
from cswgen.analysis.tagged_corpus import read_tagged_corpus
from cswgen.analysis.tagger import tag_texts, train_tagger

_TAGGING_BATCH_SIZE = 50_000  # Lines.


class ShardText(NamedTuple):
    """The sources of a split's rows, tagged from their spans."""

    sentences_by_kind: dict[str, TaggedSentences]


class FileText(NamedTuple):
    """The sentences of a tagged corpus or of raw text."""

    sentences: TaggedSentences
    tagger: LanguageTagger | None  # The tagger that predicted the tags, if the text is raw.


def read_mixed_text(
    path: Path,
    *,
    corpora: Sequence[AlignedCorpus],
    languages: Sequence[str],
    column: str | None,
    encoding: str,
    split: str = "train",
    kinds: Container[str] | None = None,
) -> ShardText | FileText:
    """Detect the format of `path`, and read the language of each of its words.

    Shards are restricted to `split` and `kinds`, and a tagged corpus to the tags of `languages`, if any are given.
    Raw text is one sentence on each line, or the `column` of a table. It is tagged by a tagger trained on `corpora`.
    """
    if not path.is_file() and not path.is_dir():  # Format detection reads the file twice, which a pipe does not allow.
        raise UserError(f"{path} is not a file or a directory. Check the path.")
    if path.is_dir() or (path.suffix == ".parquet" and not column):
        return read_shard_text(path, split, kinds)
    if not column:
        sentences = read_tagged_corpus(path, encoding, languages)
        if sentences is not None:
            return FileText(sentences, tagger=None)
    if not corpora:
        raise UserError(
            f"{path} is read as raw text, which requires --aligned with a corpus of its languages. If it is tagged, "
            "omit --column, and put a tab before each tag or give the file the extension .conll."
        )
    tagger = train_tagger(corpora)
    return FileText(_tag_raw_text(path, column, encoding, tagger), tagger)


def read_shard_text(shard_directory: Path, split: str, kinds: Container[str] | None = None) -> ShardText:
    """Tag a sample of the distinct sources of `split`, for each of `kinds` or, by default, for every kind."""
    sources = sample_sources_by_kind(shard_directory, split)
    return ShardText({kind: tag_shard_rows(rows) for kind, rows in sources.items() if kinds is None or kind in kinds})


def _tag_raw_text(path: Path, column: str | None, encoding: str, tagger: LanguageTagger) -> TaggedSentences:
    """Predict the word tags of each line of `path`, or of each cell in its `column`."""
    corpus = Corpus((path,), (MIXED_COLUMN,), encoding, (column,) if column else None)
    lines = (normalize_text(line) for _, sides in corpus.read_batches() for line in sides[0])
    parts = [TaggedSentences(Ragged.from_lists([]), tagger.languages)]  # The file may be empty.
    try:
        for batch in batched(lines, _TAGGING_BATCH_SIZE):
            parts.append(tag_texts(tagger, pa.array(batch, pa.string())))
    except MissingColumnsError as error:
        raise UserError(f"{path} has no column {column}. Pass a name from its header, or a column number.") from error
    return TaggedSentences.concatenate(parts)
