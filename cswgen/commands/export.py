"""`cswgen export`: convert an aligned corpus or shards to plain text."""

from collections.abc import Iterator
from pathlib import Path

from cswcommon.errors import UserError
from cswcommon.shards import SPLITS
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.reporting.corpus_export import format_dropped_lines, format_link_lines, format_word_lines
from cswgen.reporting.shard_export import export_json_lines, export_text_files

_CORPUS_FORMATS = ("pharaoh", "words", "dropped")
_SHARD_EXPORTERS = {"text": export_text_files, "jsonl": export_json_lines}


def export(
    folder: str | Path, *, format: str, split: str = "train", out: str | Path | None = None, overwrite: bool = False
) -> Iterator[str]:
    """Export one `split` of the aligned corpus or the shards in the directory `folder`.

    For an aligned corpus, `format` is pharaoh, words or dropped, and the result is the lines. For shards, it is text
    or jsonl, and the result is the paths written in the directory `out`. `overwrite` allows replacing other content.
    """
    if split not in SPLITS:
        raise UserError(f"--split must be one of {', '.join(SPLITS)}, got {split!r}.")
    if format in _SHARD_EXPORTERS:
        if out is None:
            raise UserError(f"--format {format} writes files. Name a directory with --out.")
        return map(str, _SHARD_EXPORTERS[format](Path(folder), split, Path(out), overwrite))
    if format not in _CORPUS_FORMATS:
        raise UserError(f"--format must be one of {', '.join([*_CORPUS_FORMATS, *_SHARD_EXPORTERS])}, got {format!r}.")
    if out is not None:
        raise UserError(f"--format {format} prints to stdout. Omit --out, and redirect the output.")
    corpus = AlignedCorpus(folder)
    if format == "dropped":
        return format_dropped_lines(corpus)
    if not corpus.list_files(split):
        raise UserError(f"{folder} has no {split} split. Align with --{split} or --holdout.")
    if format == "words":
        return format_word_lines(corpus, split)
    return format_link_lines(corpus, split)
