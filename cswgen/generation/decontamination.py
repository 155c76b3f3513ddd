"""Keeping held-out sentences out of the training rows, by comparing case-insensitive hashes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.files import write_atomically
from cswcommon.sentence_hashes import hash_caseless
from cswgen.alignment.aligned_corpus import AlignedCorpus


def write_held_out_hashes(path: Path, corpora: Sequence[AlignedCorpus], other_texts: Sequence[pa.StringArray]) -> None:
    """Write to `path` the hashes of `other_texts`, and of both sides of the valid and test pairs of `corpora`."""
    hashes = [np.empty(0, np.uint64), *map(_hash_caseless, other_texts)]
    for corpus in corpora:
        for split in ("valid", "test"):
            for pairs in corpus.read_pairs(split):
                hashes.extend(map(_hash_caseless, pairs.texts))
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, np.concatenate(hashes))


def find_contaminated_records(sides: Sequence[pa.StringArray], held_out_path: Path) -> np.ndarray:
    """Return a mask of the records of which any non-empty side equals a held-out sentence, ignoring case.

    `held_out_path` is a file of `write_held_out_hashes`.
    """
    held_out_hashes = np.load(held_out_path)
    is_contaminated = np.zeros(len(sides[0]), bool)
    if len(held_out_hashes):
        for texts in sides:
            is_non_empty = pc.binary_length(texts).to_numpy() > 0
            is_contaminated |= np.isin(_hash_caseless(texts), held_out_hashes) & is_non_empty
    return is_contaminated


def _hash_caseless(texts: pa.StringArray) -> np.ndarray:
    """Return the uint64 hash of each text after case folding and normalization."""
    return hash_caseless(texts.to_pylist())
