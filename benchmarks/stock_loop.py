"""Peers for training speed: plain Adam loops on one resident batch, with no padding, loading or alignment loss."""

import importlib
import time
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

from nmttrain.config import PRESETS

_DROPOUT = 0.1
_LABEL_SMOOTHING = 0.1


class Workload(NamedTuple):
    preset: str
    vocabulary_size: int
    batch_tokens: int
    sentence_length: int
    device: str
    dtype: torch.dtype


class StockTransformer(nn.Module):
    """`nn.Transformer` with a tied embedding."""

    def __init__(self, workload):
        super().__init__()
        preset = PRESETS[workload.preset]
        sizes = [preset[name] for name in ("width", "heads", "encoder_layers", "decoder_layers", "feed_forward")]
        self.embedding = nn.Embedding(workload.vocabulary_size, preset["width"])
        nn.init.normal_(self.embedding.weight, std=preset["width"] ** -0.5)
        self.transformer = nn.Transformer(*sizes, dropout=_DROPOUT, batch_first=True)
        for module in self.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0  # Ours has none on attention either.
        self.causal_mask = nn.Buffer(nn.Transformer.generate_square_subsequent_mask(workload.sentence_length))

    def forward(self, sources, targets):
        embeddings = (self.embedding(sources), self.embedding(targets))
        hidden = self.transformer(*embeddings, tgt_mask=self.causal_mask, tgt_is_causal=True)
        return _compute_loss(F.linear(hidden, self.embedding.weight), targets)


class Marian(nn.Module):
    """transformers' `MarianMTModel`, with random weights."""

    def __init__(self, workload):
        super().__init__()
        transformers = importlib.import_module("transformers")  # Optional.
        preset = PRESETS[workload.preset]
        config = transformers.MarianConfig(
            vocab_size=workload.vocabulary_size,
            d_model=preset["width"],
            encoder_layers=preset["encoder_layers"],
            decoder_layers=preset["decoder_layers"],
            encoder_attention_heads=preset["heads"],
            decoder_attention_heads=preset["heads"],
            encoder_ffn_dim=preset["feed_forward"],
            decoder_ffn_dim=preset["feed_forward"],
            activation_function="relu",
            dropout=_DROPOUT,
            pad_token_id=0,
            decoder_start_token_id=0,
        )
        self.model = transformers.MarianMTModel(config)

    def forward(self, sources, targets):
        return _compute_loss(self.model(input_ids=sources, decoder_input_ids=targets, use_cache=False).logits, targets)


def _compute_loss(logits, labels):
    return F.cross_entropy(logits.flatten(0, 1), labels.flatten(), label_smoothing=_LABEL_SMOOTHING)


def measure_tokens_per_second(model_class, workload, step_count, compile_mode=None):
    """Time `step_count` steps after a warm-up. `compile_mode` is a mode of `torch.compile`, or None for eager."""
    model = model_class(workload).to(workload.device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    if compile_mode:
        model = torch.compile(model, mode=compile_mode, dynamic=False)
    batch_shape = (workload.batch_tokens // workload.sentence_length, workload.sentence_length)
    sources, targets = torch.randint(workload.vocabulary_size, (2, *batch_shape), device=workload.device)

    def run_steps(count):
        for _ in range(count):
            optimizer.zero_grad()
            with torch.autocast(workload.device, workload.dtype, enabled=workload.dtype != torch.float32):
                loss = model(sources, targets)
            loss.backward()
            optimizer.step()
        loss.item()  # Waits for the device.

    run_steps(1 + step_count // 5)
    start = time.perf_counter()
    run_steps(step_count)
    return step_count * targets.numel() / (time.perf_counter() - start)
