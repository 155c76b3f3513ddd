import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from cswcommon.ragged import compute_offsets
from nmttrain.models.packing import AttentionMetadata, SequenceOffsets


def create_offsets(lengths, padding_row_count):
    offsets = compute_offsets(np.array(lengths))
    return SequenceOffsets(torch.from_numpy(offsets), offsets, sum(lengths) + padding_row_count)


def expand_ranges(ranges, column_count):
    columns = torch.arange(column_count)
    return (columns >= ranges[0][:, None]) & (columns < ranges[1][:, None])


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=6), st.integers(0, 3), st.booleans()
)
def test_attention_ranges_equal_the_block_diagonal_mask(length_pairs, padding_row_count, causal):
    if causal:
        length_pairs = [(length, length) for length, _ in length_pairs]
    queries, keys = (create_offsets(lengths, padding_row_count) for lengths in zip(*length_pairs, strict=True))
    blocks = [torch.ones(shape) for shape in length_pairs] + [torch.zeros(padding_row_count, padding_row_count)]
    mask = torch.block_diag(*blocks).bool()
    metadata = AttentionMetadata(queries, keys, causal)
    assert torch.equal(expand_ranges(metadata.key_ranges, keys.row_count), mask.tril() if causal else mask)
    assert torch.equal(expand_ranges(metadata.query_ranges, queries.row_count), mask.T)
