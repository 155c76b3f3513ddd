"""Batched beam search. A hypothesis scores its log-probability divided by its length."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from nmttrain.inference.engine import Hypothesis
from nmttrain.models.base import IncrementalDecoder
from nmttrain.models.packing import copy_to_device

# The positions between two checks for finished sentences. Each check makes the host wait for a GPU.
_CHECK_INTERVALS = {"cpu": 1, "cuda": 8}


@dataclass
class _BeamState:
    """The search's tensors. The first dimension of each is the sentences that are still in the batch."""

    sentence_indices: Tensor  # Into the original batch.
    max_lengths: Tensor
    token_ids: Tensor  # (sentences, beam_size, length so far)
    log_probabilities: Tensor  # (sentences, beam_size), in descending order.
    best_token_ids: Tensor  # (sentences, max length + 1): the best finished hypothesis, padded with EOS.
    best_scores: Tensor
    finished_counts: Tensor
    is_done: Tensor

    def select_sentences(self, indices: Tensor) -> "_BeamState":
        return _BeamState(*(getattr(self, field.name)[indices] for field in fields(self)))


def search_beam(
    decoder: IncrementalDecoder,
    compute_log_probabilities: Callable[[Tensor], Tensor],
    prefixes: np.ndarray,
    max_lengths: np.ndarray,
    beam_size: int,
    eos_id: int,
    device: torch.device,
) -> list[Hypothesis]:
    """Return each sentence's hypothesis with the highest length-normalized log-probability.

    `compute_log_probabilities` maps hidden states to (hypotheses, vocabulary_size). `prefixes` is
    (sentences, prefix_length). A hypothesis has from 1 to `max_lengths` (sentences,) tokens, excluding EOS.
    """
    sentence_count = len(prefixes)
    final_length = int(max_lengths.max()) + 1
    device_max_lengths, *prefix_columns = copy_to_device([max_lengths, *prefixes.T], device)
    # The search starts with one hypothesis a sentence, and widens to `beam_size`.
    state = _BeamState(
        sentence_indices=torch.arange(sentence_count, device=device),
        max_lengths=device_max_lengths,
        token_ids=torch.empty(sentence_count, 1, 0, dtype=torch.int64, device=device),
        log_probabilities=torch.zeros(sentence_count, 1, device=device),
        best_token_ids=torch.full((sentence_count, final_length), eos_id, device=device),
        best_scores=torch.full((sentence_count,), -torch.inf, device=device),
        finished_counts=torch.zeros(sentence_count, dtype=torch.int64, device=device),
        is_done=torch.zeros(sentence_count, dtype=torch.bool, device=device),
    )
    for prefix_tokens in prefix_columns:
        hidden = decoder.decode_next(prefix_tokens)

    hypotheses: dict[int, Hypothesis] = {}
    for length in range(1, final_length + 1):
        token_log_probabilities = compute_log_probabilities(hidden).unflatten(0, state.log_probabilities.shape)
        parent_indices = _extend_hypotheses(state, token_log_probabilities, length, beam_size, eos_id)
        kept_sentences = None
        is_check_due = length % _CHECK_INTERVALS[device.type] == 0 or length == final_length
        if is_check_due and state.is_done.any():
            hypotheses |= _read_finished_sentences(state, eos_id)
            kept_sentences = (~state.is_done).nonzero()[:, 0]
            if not len(kept_sentences):
                break
            state = state.select_sentences(kept_sentences)
            parent_indices = parent_indices[kept_sentences]
        if beam_size > 1 or kept_sentences is not None:
            decoder.select_hypotheses(parent_indices.flatten(), kept_sentences)
        hidden = decoder.decode_next(state.token_ids[:, :, -1].flatten())
    return [hypotheses[index] for index in range(sentence_count)]


def _extend_hypotheses(
    state: _BeamState, token_log_probabilities: Tensor, length: int, beam_size: int, eos_id: int
) -> Tensor:
    """Advance `state` to `length` tokens, given each next token's log-probability (sentences, hypotheses, vocabulary).

    Return each new hypothesis's parent, as a flat index into the old ones: (sentences, beam_size).
    """
    sentence_count, hypothesis_count, vocabulary_size = token_log_probabilities.shape
    eos_log_probabilities = state.log_probabilities + token_log_probabilities[:, :, eos_id]
    token_log_probabilities[:, :, eos_id].fill_(-torch.inf)
    if beam_size == 1:
        top_log_probabilities, top_tokens = token_log_probabilities.max(2, keepdim=True)
    else:
        top_log_probabilities, top_tokens = token_log_probabilities.topk(min(beam_size, vocabulary_size))
    candidates = (state.log_probabilities[:, :, None] + top_log_probabilities).flatten(1)
    state.log_probabilities, candidate_indices = candidates.topk(min(beam_size, candidates.shape[1]))
    if length > 1:  # An empty translation is never allowed.
        _finish_hypotheses(state, eos_log_probabilities, length, beam_size)

    first_hypotheses = torch.arange(0, sentence_count * hypothesis_count, hypothesis_count, device=candidates.device)
    parent_indices = first_hypotheses[:, None] + candidate_indices // top_tokens.shape[2]
    next_tokens = top_tokens.flatten(1).gather(1, candidate_indices)
    state.token_ids = torch.cat([state.token_ids.flatten(0, 1)[parent_indices], next_tokens[:, :, None]], 2)
    return parent_indices


def _finish_hypotheses(state: _BeamState, eos_log_probabilities: Tensor, length: int, beam_size: int) -> None:
    """Record the best hypothesis that ends at `length`, and mark the sentences whose search is complete.

    A hypothesis may end if EOS is among the beam's best continuations, or if it has reached its maximum length.
    `eos_log_probabilities` is (sentences, hypotheses), and `state.log_probabilities` holds the other continuations.
    """
    is_at_limit = state.max_lengths < length
    continuations = torch.cat([state.log_probabilities, eos_log_probabilities], 1)
    cutoffs = continuations.topk(min(beam_size, continuations.shape[1])).values[:, -1:]
    is_excluded = ((eos_log_probabilities < cutoffs) & ~is_at_limit[:, None]) | state.is_done[:, None]
    scores = eos_log_probabilities.masked_fill(is_excluded, -torch.inf) / length
    state.finished_counts += (scores > -torch.inf).sum(1)

    top_scores, top_hypotheses = scores.max(1)
    is_better = top_scores > state.best_scores
    state.best_scores = torch.where(is_better, top_scores, state.best_scores)
    top_token_ids = state.token_ids.take_along_dim(top_hypotheses[:, None, None], 1)[:, 0]
    best_token_ids = state.best_token_ids[:, : length - 1]
    best_token_ids.copy_(torch.where(is_better[:, None], top_token_ids, best_token_ids))

    beats_unfinished = state.best_scores >= state.log_probabilities[:, 0] / length
    state.is_done |= is_at_limit | ((state.finished_counts >= beam_size) & beats_unfinished)


def _read_finished_sentences(state: _BeamState, eos_id: int) -> dict[int, Hypothesis]:
    """Copy the best hypotheses of the completed sentences to the host, by their index in the original batch."""
    rows = state.is_done.nonzero()[:, 0]
    columns = (state.sentence_indices[rows], state.best_token_ids[rows], state.best_scores[rows])
    return {
        sentence_index: Hypothesis(token_ids[: token_ids.index(eos_id)], score)
        for sentence_index, token_ids, score in zip(*(column.tolist() for column in columns), strict=True)
    }
