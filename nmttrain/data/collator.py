"""Building batches from tokenized examples, with numpy alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cswcommon.ragged import Ragged, compute_offsets
from nmttrain.config import LossConfig
from nmttrain.data.batch import IGNORE_INDEX, AlignmentPairs, Batch
from nmttrain.data.examples import TokenizedExamples
from nmttrain.tokenization.base import Tokenizer, add_special_tokens


class StepBatches(NamedTuple):
    """One rank's micro-batches for an optimizer step. The counts normalize the loss, and are over all ranks."""

    micro_batches: list[Batch]
    target_token_count: int
    aligned_row_count: int


class _EncoderKeys(NamedTuple):
    """Keys that identify encoder inputs: a sentence's hash plus its encoder language."""

    distinct_sources: np.ndarray  # Sorted. A key's index is its encoding.
    source_encodings: np.ndarray  # (local rows,): indices into `distinct_sources`.
    targets: np.ndarray  # (rows,): the key of each row's target, were it encoded.


@dataclass(frozen=True)
class Collator:
    """Divides a step's examples among micro-batches and ranks, and builds this rank's batches."""

    tokenizer: Tokenizer
    loss_config: LossConfig
    micro_batch_count: int = 1
    rank: int = 0
    world_size: int = 1

    @property
    def min_groups(self) -> int:
        """The fewest groups that a step needs: one for each micro-batch on each rank."""
        return self.micro_batch_count * self.world_size

    def collate_step(self, examples: TokenizedExamples) -> StepBatches:
        """Return this rank's micro-batches. Each holds whole groups, and a similar number of target tokens."""
        bounds = _split_rows_evenly(examples, self.min_groups)
        micro_batches = []
        for first_part in range(0, self.min_groups, self.world_size):
            local_rows = np.arange(bounds[first_part + self.rank], bounds[first_part + self.rank + 1])
            candidate_rows = local_rows
            if self.loss_config.alignment == "contrastive":  # Its negatives come from all ranks.
                candidate_rows = np.arange(bounds[first_part], bounds[first_part + self.world_size])
            micro_batches.append(self._build_batch(examples, local_rows, candidate_rows))
        return StepBatches(micro_batches, int(examples.target_token_counts.sum()), int(examples.alignable_mask.sum()))

    def _build_batch(self, examples: TokenizedExamples, local_rows: np.ndarray, candidate_rows: np.ndarray) -> Batch:
        """Return the batch of `local_rows`. The alignment loss compares them with the targets of `candidate_rows`."""
        tokenizer = self.tokenizer
        source_languages = tokenizer.select_encoder_languages(examples.source_languages, examples.target_languages)
        source_keys = (examples.source_hashes + source_languages)[local_rows]
        distinct_keys, first_indices, source_encodings = np.unique(source_keys, return_index=True, return_inverse=True)
        source_rows = local_rows[first_indices]
        sentences = examples.sources.take(source_rows)
        encoder_languages = source_languages[source_rows]

        pairs = None
        aligned_rows = candidate_rows[examples.alignable_mask[candidate_rows]]
        if self.loss_config.alignment != "none" and len(aligned_rows):
            # A target is encoded as the reverse row would encode it, so that the two can share one encoding.
            target_languages = tokenizer.select_encoder_languages(examples.target_languages, examples.reverse_languages)
            keys = _EncoderKeys(distinct_keys, source_encodings, examples.target_hashes + target_languages)
            pairs, extra_rows = _build_alignment_pairs(examples, aligned_rows, local_rows, keys)
            if len(extra_rows):
                sentences = Ragged.concat([sentences, examples.targets.take(extra_rows)])
                encoder_languages = np.concatenate([encoder_languages, target_languages[extra_rows]])

        rows_by_source = local_rows[np.argsort(source_encodings, kind="stable")]
        targets = examples.targets.take(rows_by_source)
        prefixes = tokenizer.build_decoder_prefix(examples.target_languages[rows_by_source])
        decoder_inputs = add_special_tokens(targets, prefixes)
        # Labels are the inputs shifted left by one. The prefix is given, so none of it is predicted.
        labels = add_special_tokens(targets, np.full_like(prefixes[:, 1:], IGNORE_INDEX), tokenizer.eos_id)
        return Batch(
            encoder_inputs=tokenizer.build_encoder_input(sentences, encoder_languages),
            source_count=len(source_rows),
            decoder_inputs=decoder_inputs,
            cross_attention_query_offsets=decoder_inputs.offsets[compute_offsets(np.bincount(source_encodings))],
            labels=labels.values,
            alignment_pairs=pairs,
        )


def _split_rows_evenly(examples: TokenizedExamples, part_count: int) -> list[int]:
    """Return `part_count + 1` row bounds that balance the target tokens. Each part has one or more whole groups."""
    if part_count == 1:
        return [0, examples.row_count]
    group_bounds = np.append(np.flatnonzero(np.diff(examples.groups, prepend=-1)), examples.row_count)
    group_count = len(group_bounds) - 1
    tokens_before_group = compute_offsets(examples.target_token_counts)[group_bounds]
    ideal_token_bounds = tokens_before_group[-1] * np.arange(part_count + 1) / part_count
    first_groups = tokens_before_group.searchsorted(ideal_token_bounds).tolist()
    for part in range(1, part_count):
        earliest = first_groups[part - 1] + 1
        latest = group_count - (part_count - part)
        first_groups[part] = min(max(first_groups[part], earliest), latest)
    return group_bounds[first_groups].tolist()


def _build_alignment_pairs(
    examples: TokenizedExamples, aligned_rows: np.ndarray, local_rows: np.ndarray, keys: _EncoderKeys
) -> tuple[AlignmentPairs[np.ndarray], np.ndarray]:
    """Pair the local `aligned_rows` with the distinct targets of all of them.

    Also return the rows whose targets are no source of this batch, and so must be encoded after the sources.
    """
    candidate_hashes, first_indices, row_candidates = np.unique(
        examples.target_hashes[aligned_rows], return_index=True, return_inverse=True
    )
    is_local = (aligned_rows >= local_rows[0]) & (aligned_rows <= local_rows[-1])
    # The rank that holds a candidate's first row encodes it.
    local_candidates = np.flatnonzero(is_local[first_indices])
    local_candidate_rows = aligned_rows[first_indices[local_candidates]]
    candidate_encodings, is_source = _search_sorted(keys.distinct_sources, keys.targets[local_candidate_rows])
    extra_rows = local_candidate_rows[~is_source]
    candidate_encodings[~is_source] = len(keys.distinct_sources) + np.arange(len(extra_rows))

    anchor_rows = aligned_rows[is_local]
    _, anchor_groups = np.unique(examples.groups[anchor_rows], return_inverse=True)
    group_sentence_hashes = np.concatenate([examples.target_hashes[anchor_rows], examples.source_hashes[anchor_rows]])
    related_candidates, is_candidate = _search_sorted(candidate_hashes, group_sentence_hashes)
    pairs = AlignmentPairs(
        anchor_encodings=keys.source_encodings[anchor_rows - local_rows[0]],
        positive_candidates=row_candidates[is_local],
        anchor_groups=anchor_groups,
        candidate_padding=np.zeros(len(candidate_hashes), np.int64),
        local_candidates=local_candidates,
        local_candidate_encodings=candidate_encodings,
        related_groups=np.tile(anchor_groups, 2)[is_candidate],
        related_candidates=related_candidates[is_candidate],
    )
    return pairs, extra_rows


def _search_sorted(sorted_keys: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's index in `sorted_keys`, and whether it is present there."""
    indices = np.minimum(sorted_keys.searchsorted(queries), len(sorted_keys) - 1)
    return indices, sorted_keys[indices] == queries
