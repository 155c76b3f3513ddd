"""Selecting and training an aligner, so that tasks can then align their chunks independently."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from cswcommon.errors import UserError
from cswcommon.files import write_atomically
from cswcommon.ragged import Ragged
from cswgen.alignment import eflomal
from cswgen.alignment.hmm.model import HmmModel
from cswgen.alignment.hmm.training import count_grid_cells, train_hmm
from cswgen.alignment.links import DirectionalAlignments
from cswgen.corpus.arrow_io import get_word_columns
from cswgen.corpus.chunks import Chunk
from cswgen.corpus.sampling import sample_words
from cswgen.corpus.tokenization import TokenizedSentences
from cswgen.execution.task_runner import Task, TaskRunner, load_cached

log = logging.getLogger(__name__)

# Aligns the kept pairs of a chunk, given the chunk and both sides of those pairs. It can be pickled.
type ChunkAligner = Callable[[Chunk, Sequence[TokenizedSentences]], DirectionalAlignments]

_MAX_SAMPLE_CELLS = 115_000_000  # Summed products of sentence lengths: about 100,000 pairs of parliamentary text.
_EFLOMAL_FILE_SUFFIX = "choices"


def check_aligner_name(name: str) -> None:
    """Raise `UserError` unless `name` is a value of `--aligner` that can be used here."""
    if name not in ("auto", "hmm", "eflomal"):
        raise UserError(f"--aligner must be auto, hmm or eflomal, got {name!r}.")
    if name == "eflomal" and not eflomal.is_installed():
        raise UserError("eflomal is not installed. Run `pip install eflomal`, or use --aligner hmm.")


def compute_sample_fraction(training_chunks: Sequence[Chunk]) -> float:
    """Return the fraction of the kept pairs of `training_chunks` that the HMM can be trained on in bounded time."""
    cell_count = 1
    for chunk in training_chunks:
        first, second = get_word_columns(chunk.read_table())
        cell_count += int(count_grid_cells(first.ids, second.ids)[chunk.read_keep_mask()].sum())
    return min(1.0, _MAX_SAMPLE_CELLS / cell_count)


def prepare_aligner(
    name: str,
    chunks: Sequence[Chunk],
    sample: Sequence[TokenizedSentences],
    scratch_directory: Path,
    runner: TaskRunner,
) -> tuple[str, ChunkAligner]:
    """Return the name of the aligner that `--aligner name` selects, and a function that applies it to one of `chunks`.

    The HMM is trained on the two sides of `sample`. eflomal has no separate training, so it aligns all `chunks` here.
    If every chunk has imported links, the function must not be called.
    """
    if all(chunk.source.links_path for chunk in chunks):
        return "imported", _load_eflomal_alignments
    if name == "eflomal":
        log.info("Aligning with eflomal.")
        runner.run_tasks("eflomal", [_create_eflomal_task(batch) for batch in _group_eflomal_batches(chunks)])
        return "eflomal", _load_eflomal_alignments
    log.info("Aligning with hmm, trained on %s pairs.", f"{sample[0].ids.row_count:,}")
    model_path = scratch_directory / "hmm"
    if not model_path.exists():
        train_hmm(sample, runner.worker_count).save(model_path)
    return "hmm", partial(_align_with_hmm, model_path)


def _align_with_hmm(model_path: Path, chunk: Chunk, sides: Sequence[TokenizedSentences]) -> DirectionalAlignments:
    return load_cached(HmmModel.load, model_path).align_sentences(sides)


def _group_eflomal_batches(chunks: Sequence[Chunk]) -> list[list[Chunk]]:
    """Group `chunks` into batches of similar size under eflomal's word limit.

    Each chunk goes to the batch that is smallest so far, so every batch has text from all parts of the corpus.
    """
    word_counts = [max(len(side.ids.values) for side in get_word_columns(chunk.read_table())) for chunk in chunks]
    batch_count = min(len(chunks), 1 + sum(word_counts) // eflomal.MAX_BATCH_WORDS)
    batches: list[list[Chunk]] = [[] for _ in range(batch_count)]
    batch_word_counts = np.zeros(batch_count, np.int64)
    for word_count, chunk in zip(word_counts, chunks, strict=True):
        smallest_index = batch_word_counts.argmin()
        batches[smallest_index].append(chunk)
        batch_word_counts[smallest_index] += word_count
    return batches


def _create_eflomal_task(batch: list[Chunk]) -> Task:
    output_paths = [chunk.get_path(_EFLOMAL_FILE_SUFFIX) for chunk in batch]
    # The output has the kept pairs only, so it cannot be reused if the checks of a later release drop some of them.
    pair_count = sum(int(chunk.read_keep_mask().sum()) for chunk in batch)
    return Task(f"eflomal/{batch[0].index:05d}-{pair_count}", partial(_run_eflomal, batch), output_paths)


def _run_eflomal(batch: list[Chunk]) -> dict[str, int]:
    """Align the kept pairs of the chunks in `batch` together, and save each chunk's alignments in a scratch file."""
    pair_counts = [int(chunk.read_keep_mask().sum()) for chunk in batch]
    if not any(pair_counts):
        return {}
    alignments = eflomal.align_sentences(sample_words(batch))
    start = 0
    for chunk, pair_count in zip(batch, pair_counts, strict=True):
        with write_atomically(chunk.get_path(_EFLOMAL_FILE_SUFFIX)) as partial_path, partial_path.open("wb") as file:
            np.savez(file, *(side.values for side in alignments.slice(start, start + pair_count)))
        start += pair_count
    return {}


def _load_eflomal_alignments(chunk: Chunk, sides: Sequence[TokenizedSentences]) -> DirectionalAlignments:
    """Return the alignments that `_run_eflomal` saved for `chunk`, whose kept pairs are `sides`."""
    with np.load(chunk.get_path(_EFLOMAL_FILE_SUFFIX)) as arrays:
        first, second = arrays.values()
    return DirectionalAlignments(Ragged(first, sides[0].ids.offsets), Ragged(second, sides[1].ids.offsets))
