import torch
import torch.nn.functional as F

from nmttrain.kernels.cuda.varlen import VarlenOps
from nmttrain.runtime.device import DeviceContext
from tests.training_support import REFERENCE_OPS, compute_losses_and_gradients, compute_relative_error


def attend_by_definition(queries, keys, values, query_offsets, key_offsets, max_queries, max_keys, *, window_size):
    """Stand in for `varlen_attn`, whose kernel needs a GPU, and check its arguments."""
    assert (max_queries, max_keys) == (query_offsets.diff().max(), key_offsets.diff().max())
    assert (query_offsets[-1], key_offsets[-1]) == (len(queries), len(keys))
    inputs = ((queries, query_offsets), (keys, key_offsets), (values, key_offsets))
    sequences = zip(*(part.transpose(0, 1).split(offsets.diff().tolist(), 1) for part, offsets in inputs), strict=True)
    outputs = [F.scaled_dot_product_attention(*parts, is_causal=window_size == (-1, 0)) for parts in sequences]
    return torch.cat(outputs, 1).transpose(0, 1)


def test_varlen_attention_receives_the_right_offsets(monkeypatch):
    _, expected = compute_losses_and_gradients(REFERENCE_OPS)
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", attend_by_definition)
    monkeypatch.setattr(DeviceContext, "_create_ops", lambda *_: VarlenOps())
    assert compute_relative_error(compute_losses_and_gradients()[1], expected) < 1e-4
