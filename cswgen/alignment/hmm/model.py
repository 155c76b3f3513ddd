"""A trained HMM aligner."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cswcommon.files import write_atomically
from cswcommon.ragged import Ragged
from cswgen.alignment.hmm.agreement import HmmParameters, decode_alignments
from cswgen.alignment.hmm.pair_table import PairTable
from cswgen.alignment.links import UNALIGNED, DirectionalAlignments
from cswgen.corpus.stemming import encode_stems
from cswgen.corpus.tokenization import TokenizedSentences

_MIN_LINK_SCORE = 0.1  # A threshold on the product of a link's posteriors in the two directions.


class HmmModel(NamedTuple):
    stem_length: int
    stems: pa.Array  # The vocabulary of both languages, which stem ids index.
    parameters: HmmParameters

    def align_sentences(self, sides: Sequence[TokenizedSentences]) -> DirectionalAlignments:
        """Return each word's best link in the sentence pairs whose two `sides` are given."""
        stem_ids, _ = encode_stems(sides, self.stem_length, self.stems)
        alignments = DirectionalAlignments(
            *(Ragged(np.full(len(side.values), UNALIGNED, np.int32), side.offsets) for side in stem_ids)
        )
        decode_alignments(self.parameters, *stem_ids, _MIN_LINK_SCORE, alignments)
        return alignments

    def save(self, path: Path) -> None:
        """Write the model for worker processes to `load`. The file is temporary, and its format has no version."""
        table, null_weights, jump_weights, _ = self.parameters
        stems = np.array(self.stems.to_pylist(), str)
        with write_atomically(path) as partial_path, partial_path.open("wb") as file:
            np.savez(file, self.stem_length, stems, table.keys, table.values, null_weights, jump_weights)

    @staticmethod
    def load(path: Path) -> "HmmModel":
        with np.load(path) as arrays:
            stem_length, stems, keys, values, null_weights, jump_weights = arrays.values()
        parameters = HmmParameters(PairTable(keys, values), null_weights, jump_weights, use_hmm=True)
        return HmmModel(int(stem_length), pa.array(stems.tolist(), pa.string()), parameters)
