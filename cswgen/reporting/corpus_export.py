"""An aligned corpus as lines of plain text."""

from collections.abc import Iterator

from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.alignment.links import format_pharaoh
from cswgen.corpus.arrow_io import read_arrow_file
from cswgen.corpus.tokenization import TokenizedSentences


def format_link_lines(corpus: AlignedCorpus, split: str) -> Iterator[str]:
    """Yield the alignment links of each pair of `split`, as 0-based `i-j` items in Pharaoh format."""
    for pairs in corpus.read_pairs(split):
        yield from format_pharaoh(pairs.links)


def format_word_lines(corpus: AlignedCorpus, split: str) -> Iterator[str]:
    """Yield the tokens that each pair's links index, separated by spaces, with a tab between the sides."""
    for pairs in corpus.read_pairs(split):
        yield from map("\t".join, zip(*map(_join_tokens, pairs.words), strict=True))


def format_dropped_lines(corpus: AlignedCorpus) -> Iterator[str]:
    """Yield a TSV header, and then the reason, input file, line number and texts of each dropped pair."""
    yield "\t".join(["reason", "corpus", "line", *corpus.langs])
    for path in corpus.list_files("dropped"):
        for row in read_arrow_file(path).select(["reason", "corpus", "line", "text_0", "text_1"]).to_pylist():
            yield "\t".join(map(str, row.values()))


def _join_tokens(sentences: TokenizedSentences) -> list[str]:
    """Return each sentence's tokens, joined by spaces.

    Whitespace within a token becomes `_`, because other tools would split there, which shifts the link indices.
    """
    tokens = ["_".join(token.split()) or "_" for token in sentences.vocabulary.to_pylist()]
    return [" ".join([tokens[token_id] for token_id in token_ids]) for token_ids in sentences.ids.tolist()]
