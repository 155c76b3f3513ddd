"""`cswgen lexicon`: a dictionary in MUSE's format, induced from an aligned corpus."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from cswcommon.errors import UserError
from cswcommon.files import write_lines
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.alignment.lexicon import induce_lexicon
from cswgen.execution.overwrite_protection import update_file


def lexicon(aligned: str | Path, *, min_count: int = 2, min_share: float = 0.05) -> Iterator[tuple[str, str]]:
    """Return lowercase word pairs from the corpus `aligned`, in its order of languages, most frequent first.

    A pair must be a one-word-to-one-word unit `min_count` times in the training split, and make up
    `min_share` of such units for each of its two words.
    """
    word_pairs = induce_lexicon(AlignedCorpus(aligned), min_count, min_share)
    if not word_pairs:
        raise UserError(f"No word pair of {aligned} is aligned {min_count} times. Lower --min-count or --min-share.")
    return iter(word_pairs)


def write_lexicon(
    path: Path, lines: Sequence[str], overwrite: bool = False, overwrite_unused: Path | None = None
) -> bool:
    """Write `lines` to `path`. Return False if a hand-edited file is kept instead.

    A file with other content is replaced with `overwrite`. With `overwrite_unused`, a work directory, it is replaced
    only if it is unedited and that directory holds no training run.
    """
    if overwrite_unused is not None and not overwrite:
        return update_file(path, partial(write_lines, lines=lines), overwrite_unused, keep_untracked=True)
    write_lines(path, lines, overwrite)
    return True
