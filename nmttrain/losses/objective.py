"""The forward pass of training. The encoder runs once, and feeds both the decoder and the alignment loss."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nmttrain.config import LossConfig
from nmttrain.data.batch import DeviceBatch
from nmttrain.data.collator import StepBatches
from nmttrain.losses.alignment import compute_contrastive_loss, compute_cosine_loss
from nmttrain.losses.cross_entropy import compute_cross_entropy
from nmttrain.models.base import Seq2SeqModel
from nmttrain.models.ops import Dropout

# The keys of the losses in metrics.jsonl. Everything below lists the terms in this order.
LOSS_TERMS = ("cross_entropy", "alignment")


def get_loss_denominators(step_batches: StepBatches) -> tuple[int, ...]:
    """Return the number of items that each term sums over in a step, on all ranks."""
    return step_batches.target_token_count, step_batches.aligned_row_count


def compute_loss_weights(step_batches: StepBatches, config: LossConfig) -> list[float]:
    """Return each summed term's factor in the step's loss: its configured weight over its denominator."""
    weights = (1, config.weight)
    denominators = get_loss_denominators(step_batches)
    return [weight / max(1, denominator) for weight, denominator in zip(weights, denominators, strict=True)]


class Objective(nn.Module):
    """The model and its losses as one module, which DistributedDataParallel can wrap."""

    def __init__(self, model: Seq2SeqModel, config: LossConfig, is_distributed: bool = False) -> None:
        super().__init__()
        self.model = model
        self._config = config
        self._is_distributed = is_distributed

    def forward(self, batch: DeviceBatch, dropout: Dropout = 0.0) -> Tensor:
        """Return the `LOSS_TERMS` (terms,): cross-entropy summed over tokens, and alignment summed over rows."""
        model = self.model
        encoder_states = model.encode(batch.encoder_inputs, dropout)
        hidden = model.decode(batch.decoder_inputs, encoder_states, batch.cross_attention, dropout)
        projection = model.get_output_projection()
        cross_entropy = compute_cross_entropy(hidden, projection, batch.labels, self._config.label_smoothing, model.ops)
        with torch.autocast(hidden.device.type, enabled=False):
            alignment = self._compute_alignment_loss(encoder_states, batch)
        return torch.stack([cross_entropy, alignment])

    def _compute_alignment_loss(self, encoder_states: Tensor, batch: DeviceBatch) -> Tensor:
        """Return the configured alignment loss in float32, or 0 if the batch has nothing to align."""
        pairs = batch.alignment_pairs
        if pairs is None:
            return torch.zeros((), device=encoder_states.device)
        is_cosine = self._config.alignment == "cosine"
        sequences = batch.encoder_inputs.sequences
        vectors = F.normalize(self.model.ops.pool_sequences(encoder_states, sequences, "max" if is_cosine else "mean"))
        if is_cosine:
            return compute_cosine_loss(vectors, pairs)
        return compute_contrastive_loss(vectors, pairs, self._config.temperature, self._is_distributed)
