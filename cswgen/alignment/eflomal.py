"""Aligning stems with eflomal (Östling and Tiedemann 2016). It cannot be seeded, so its results vary."""

import importlib
import importlib.util
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from cswcommon.errors import RunError
from cswcommon.ragged import Ragged
from cswgen.alignment.links import UNALIGNED, DirectionalAlignments, parse_pharaoh
from cswgen.corpus.stemming import choose_stem_length, encode_stems
from cswgen.corpus.tokenization import TokenizedSentences

# eflomal's float32 counts saturate at 2^24, after which its alignments get worse without a warning.
MAX_BATCH_WORDS = 8_000_000


def is_installed() -> bool:
    return importlib.util.find_spec("eflomal") is not None


def align_sentences(sides: Sequence[TokenizedSentences]) -> DirectionalAlignments:
    """Train eflomal on the two `sides` of some sentence pairs, and return its alignments of them."""
    aligner = importlib.import_module("eflomal").Aligner()  # An optional dependency.
    (first, second), _ = encode_stems(sides, choose_stem_length(sides))
    with tempfile.TemporaryDirectory() as directory:
        forward_path = Path(directory, "forward")
        reverse_path = Path(directory, "reverse")
        try:
            aligner.align(_format_id_lines(first), _format_id_lines(second), str(forward_path), str(reverse_path))
        except subprocess.CalledProcessError as error:
            raise RunError(f"eflomal exited with status {error.returncode}. Try --aligner hmm.") from error
        return DirectionalAlignments(
            read_directional_alignment(reverse_path, first, 0), read_directional_alignment(forward_path, second, 1)
        )


def read_directional_alignment(path: Path, sentences: Ragged, side: int) -> Ragged:
    """Read a Pharaoh file in which each word of `side` (0 or 1) has at most one link.

    Return, in the shape of that side's `sentences`, the index of each word's linked word, or `UNALIGNED`.
    """
    links = parse_pharaoh(path.read_text().splitlines())
    linked_indices = np.full(len(sentences.values), UNALIGNED, np.int32)
    linked_indices[sentences.offsets[links.row_indices] + links.values[:, side]] = links.values[:, 1 - side]
    return Ragged(linked_indices, sentences.offsets)


def _format_id_lines(stem_ids: Ragged) -> Iterator[str]:
    """Return a line of ids for each sentence. Given the text, eflomal would split words at no-break spaces."""
    return (" ".join(map(str, ids)) + "\n" for ids in stem_ids.tolist())
