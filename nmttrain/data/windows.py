"""Shuffle windows: a few row groups of one stream, read, transformed, tokenized and shuffled together.

A window is a pure function of the seed, the stream, the epoch and its index, so any process can build it.
A stream position is the number of groups that the stream has supplied, over all epochs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from cswcommon.ragged import compute_offsets
from nmttrain.config import DataConfig
from nmttrain.data.examples import TokenizedExamples
from nmttrain.data.row_selection import EpochSelection, read_text_rows
from nmttrain.data.shard_index import RowGroup, Stream, count_groups
from nmttrain.data.transforms import ExampleTransform
from nmttrain.tokenization.base import Tokenizer

_MIN_ROW_GROUPS_PER_WINDOW = 2
_STREAM_INDEX_SHIFT = 48  # A group's id is its stream position, with the stream index in the high bits.


class WindowSpec(NamedTuple):
    """Identifies a window, and lists what it reads."""

    stream_index: int
    epoch: int
    index_in_epoch: int
    start_position: int
    row_groups: list[RowGroup]


class Window(NamedTuple):
    """Examples ordered by shuffled group. A group may have no usable row in this epoch."""

    start_position: int
    examples: TokenizedExamples
    row_offsets: np.ndarray  # (groups + 1,): where each group's rows start.
    target_token_counts: list[int]  # (groups,)
    too_long_counts: np.ndarray  # (groups,): the rows dropped for their length. Zero after the first epoch.

    @property
    def stop_position(self) -> int:
        return self.start_position + len(self.target_token_counts)


def iterate_window_specs(
    stream: Stream, stream_index: int, groups_per_window: int, seed: int, position: int
) -> Iterator[WindowSpec]:
    """Yield a stream's windows without end, from the one that contains `position`."""
    group_count = stream.group_count
    max_window_count = len(stream.row_groups) // _MIN_ROW_GROUPS_PER_WINDOW
    window_count = max(1, min(round(group_count / groups_per_window), max_window_count))
    for epoch in count(position // group_count):
        order = np.random.default_rng([seed, stream_index, epoch]).permutation(len(stream.row_groups))
        start_position = epoch * group_count
        for index_in_epoch, row_group_indices in enumerate(np.array_split(order, window_count)):
            row_groups = [stream.row_groups[index] for index in row_group_indices]
            stop_position = start_position + count_groups(row_groups)
            if stop_position > position:
                yield WindowSpec(stream_index, epoch, index_in_epoch, start_position, row_groups)
            start_position = stop_position


@dataclass(frozen=True)
class WindowBuilder:
    """The expensive part of loading. It is picklable, so that it can run in worker processes."""

    tokenizer: Tokenizer
    transforms: Sequence[ExampleTransform]
    config: DataConfig
    seed: int

    def build_window(self, spec: WindowSpec) -> Window:
        """Read the epoch's rows of `spec`, transform and tokenize them, drop unusable ones, and shuffle the groups."""
        rng = np.random.default_rng([self.seed, spec.stream_index, spec.epoch, spec.index_in_epoch + 1])
        group_count = count_groups(spec.row_groups)
        group_order = rng.permutation(group_count)
        table = read_text_rows(spec.row_groups, EpochSelection(self.config, self.seed, spec.epoch))
        for transform in self.transforms:
            table = transform.apply(table, spec.epoch, rng)
        examples = TokenizedExamples.from_table(table, self.tokenizer)

        shuffled_groups = group_order[examples.groups]
        is_counted = examples.get_too_long_mask(self.config) & (spec.epoch == 0)
        too_long_counts = np.bincount(shuffled_groups, is_counted, group_count)
        row_indices = np.flatnonzero(examples.get_usable_mask(self.config))
        row_indices = row_indices[np.argsort(shuffled_groups[row_indices], kind="stable")]
        shuffled_groups = shuffled_groups[row_indices]
        first_group_id = (spec.stream_index << _STREAM_INDEX_SHIFT) + spec.start_position
        examples = examples.take_rows(row_indices)._replace(groups=first_group_id + shuffled_groups)
        target_token_counts = np.bincount(shuffled_groups, examples.target_token_counts, group_count)
        return Window(
            start_position=spec.start_position,
            examples=examples,
            row_offsets=compute_offsets(np.bincount(shuffled_groups, minlength=group_count)),
            target_token_counts=target_token_counts.astype(int).tolist(),
            too_long_counts=too_long_counts,
        )
