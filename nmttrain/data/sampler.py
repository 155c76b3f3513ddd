"""Temperature sampling over streams. The sampler's whole state is each stream's position, so resuming is a seek."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cswcommon.errors import UserError
from nmttrain.config import DataConfig
from nmttrain.data.examples import NO_USABLE_ROW_MESSAGE, TokenizedExamples
from nmttrain.data.shard_index import Stream, compute_sampling_probabilities
from nmttrain.data.windows import Window, WindowSpec, iterate_window_specs

# The data is declared unusable after this many consecutive groups without a usable row.
_MAX_EMPTY_EPOCHS = 3
_MIN_EMPTY_GROUP_LIMIT = 1000

type WindowLoader = Callable[[Iterator[WindowSpec]], Iterator[Window]]


class SampledBatch(NamedTuple):
    """The examples of one optimizer step, over all ranks."""

    examples: TokenizedExamples  # Whole groups.
    stream_positions: list[int]  # The sampler's state after this batch.
    epochs: float  # How often a typical group has been seen.
    too_long_row_count: int


class _WindowSlice(NamedTuple):
    """The groups that a batch takes from one window, from index `first_group` up to `stop_group`."""

    window: Window
    first_group: int
    stop_group: int


class TemperatureSampler:
    """Interleaves the streams deterministically, in exact proportion to their sampling probabilities.

    The next group comes from the stream with the lowest priority, `(position + 0.5) / probability`. The order in which
    windows are needed is therefore known in advance, and `load_windows`, which maps specs to windows, can prefetch.
    """

    def __init__(
        self,
        streams: Sequence[Stream],
        config: DataConfig,
        seed: int,
        load_windows: WindowLoader,
        stream_positions: Sequence[int] = (),
    ) -> None:
        self._probabilities: list[float] = compute_sampling_probabilities(streams, config.temperature).tolist()
        self._positions = list(stream_positions) or [0] * len(streams)
        self._group_counts = [stream.group_count for stream in streams]
        self._max_empty_groups = _MIN_EMPTY_GROUP_LIMIT + _MAX_EMPTY_EPOCHS * sum(self._group_counts)
        self._current_windows: dict[int, Window] = {}
        self._windows = load_windows(self._merge_window_specs(streams, config, seed))

    def sample_batch(self, max_target_tokens: int, min_groups: int = 1) -> SampledBatch:
        """Return the next groups that fit in `max_target_tokens`, but at least `min_groups` that have rows."""
        slices = self._take_groups(max_target_tokens, min_groups)
        parts = []
        too_long_row_count = 0
        for window, first_group, stop_group in slices:
            parts.append(window.examples.slice_rows(window.row_offsets[first_group], window.row_offsets[stop_group]))
            too_long_row_count += int(window.too_long_counts[first_group:stop_group].sum())
        stream_epochs = np.array(self._positions) / self._group_counts
        typical_epochs = float(np.expm1(np.log1p(stream_epochs) @ self._probabilities))  # A weighted geometric mean.
        examples = TokenizedExamples.concatenate(parts)
        return SampledBatch(examples, list(self._positions), typical_epochs, too_long_row_count)

    def _get_priority(self, stream_index: int, position: int) -> tuple[float, int]:
        return (position + 0.5) / self._probabilities[stream_index], stream_index

    def _merge_window_specs(self, streams: Sequence[Stream], config: DataConfig, seed: int) -> Iterator[WindowSpec]:
        """Return every stream's windows, in the order in which `_take_groups` will need them."""
        first_positions = list(self._positions)
        spec_iterators = []
        for stream_index, stream in enumerate(streams):
            groups_per_window = max(1, round(config.shuffle_groups * self._probabilities[stream_index]))
            position = first_positions[stream_index]
            spec_iterators.append(iterate_window_specs(stream, stream_index, groups_per_window, seed, position))

        def get_first_priority(spec: WindowSpec) -> tuple[float, int]:
            return self._get_priority(spec.stream_index, max(spec.start_position, first_positions[spec.stream_index]))

        return iter(heapq.merge(*spec_iterators, key=get_first_priority))

    def _take_groups(self, max_target_tokens: int, min_groups: int) -> list[_WindowSlice]:
        """Advance the stream positions by one batch, and return the slices of windows that they passed over."""
        queue = [self._get_priority(index, position) for index, position in enumerate(self._positions)]
        heapq.heapify(queue)
        first_positions = list(self._positions)
        used_windows: dict[tuple[int, int], Window] = {}
        remaining_tokens = max_target_tokens
        group_count = 0
        empty_group_count = 0
        while True:
            stream_index = queue[0][1]
            position = self._positions[stream_index]
            window = self._current_windows.get(stream_index)
            if window is None or position >= window.stop_position:
                window = self._current_windows[stream_index] = next(self._windows)
            token_count = window.target_token_counts[position - window.start_position]
            if token_count:
                if token_count > remaining_tokens and group_count >= min_groups:
                    break
                remaining_tokens -= token_count
                group_count += 1
                empty_group_count = 0
            else:
                empty_group_count += 1
                if empty_group_count > self._max_empty_groups:
                    raise UserError(NO_USABLE_ROW_MESSAGE)
            used_windows[stream_index, window.start_position] = window
            self._positions[stream_index] = position + 1
            heapq.heapreplace(queue, self._get_priority(stream_index, position + 1))

        slices = []
        for (stream_index, start_position), window in used_windows.items():
            first_group = max(first_positions[stream_index] - start_position, 0)
            stop_group = min(self._positions[stream_index], window.stop_position) - start_position
            slices.append(_WindowSlice(window, first_group, stop_group))
        return slices
