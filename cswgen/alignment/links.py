"""Word alignments: the output of an aligner, and the Pharaoh text format (`0-0 1-2`).

A link (i, j) joins word i of a pair's first sentence to word j of its second. The links of several pairs are a `Ragged`
whose values have the shape (links, 2).
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.errors import UserError
from cswcommon.ragged import Ragged, compute_offsets

MAX_ALIGNED_WORDS = 1000  # A pair with a longer sentence gets no links.
UNALIGNED = -1
_PHARAOH_LINE_PATTERN = re.compile(r"\s*(?:[0-9]{1,9}-[0-9]{1,9}(?:\s+|$))*")
_MAX_QUOTED_CHARACTERS = 60


class DirectionalAlignments(NamedTuple):
    """For each word of each side, the index of its linked word in the other sentence, or `UNALIGNED`."""

    first: Ragged
    second: Ragged

    def slice(self, start: int, stop: int) -> "DirectionalAlignments":
        """Return the alignments of the pairs from `start` up to `stop`."""
        return DirectionalAlignments(self.first.slice(start, stop), self.second.slice(start, stop))


def parse_pharaoh(lines: Sequence[str]) -> Ragged:
    """Return the links on each of `lines`, which must be well formed."""
    indices = np.fromstring(" ".join(lines).replace("-", " ").strip(), np.int32, sep=" ")
    link_counts = np.array([line.count("-") for line in lines], np.int64)
    return Ragged(indices.reshape(-1, 2), compute_offsets(link_counts))


def import_links(lines: Sequence[str], line_numbers: Sequence[int], sentence_lengths: np.ndarray, path: Path) -> Ragged:
    """Parse and validate a user's Pharaoh `lines`, which are at `line_numbers` in the file `path`.

    `sentence_lengths`: (pairs, 2), the word counts that the links must stay below.
    """
    for line, line_number in zip(lines, line_numbers, strict=True):
        if not _PHARAOH_LINE_PATTERN.fullmatch(line):
            raise UserError(
                f"{path}, line {line_number}: expected links like `0-0 1-2`, not {line[:_MAX_QUOTED_CHARACTERS]!r}."
            )
    links = parse_pharaoh(lines)
    pair_indices = links.row_indices
    is_out_of_range = (links.values >= sentence_lengths[pair_indices]).any(axis=1)
    if is_out_of_range.any():
        link_index = is_out_of_range.argmax()
        pair_index = pair_indices[link_index]
        i, j = links.values[link_index]
        first_length, second_length = sentence_lengths[pair_index]
        raise UserError(
            f"{path}, line {line_numbers[pair_index]}: link {i}-{j} is outside a pair of {first_length} and "
            f"{second_length} words. Links count from 0, in --langs order; if they count space-separated items, "
            "pass --pretokenized."
        )
    return links


def format_pharaoh(links: Ragged) -> Iterator[str]:
    """Return a line like `0-0 1-2` for the `links` of each pair."""
    first, second = (pa.array(indices).cast(pa.string()) for indices in links.values.T)
    link_texts = pc.binary_join_element_wise(first, second, "-")
    texts_by_pair = pa.ListArray.from_arrays(links.offsets.astype(np.int32), link_texts)
    return iter(pc.binary_join(texts_by_pair, " ").to_pylist())
