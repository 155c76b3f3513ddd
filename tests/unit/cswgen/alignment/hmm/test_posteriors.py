import itertools

import numpy as np
import pytest

from cswcommon.simd import round_up_to_lanes
from cswgen.alignment.hmm.posteriors import JUMP_OFFSET, Grid, allocate_workspace, compute_hmm_posteriors


def compute_posteriors_reference(emissions, null_weights, jump_weights):
    """Return the posteriors by summing over every path. In a path, None is a word that has no link."""
    row_count, column_count = emissions.shape

    def get_transition_probability(state, column):
        return jump_weights[JUMP_OFFSET + column - state] / jump_weights[JUMP_OFFSET - state :][:column_count].sum()

    posteriors = np.zeros(emissions.shape)
    total_weight = 0
    paths = itertools.product([None, *range(column_count)], repeat=row_count)
    for initial_state, path in itertools.product(range(column_count), paths):
        if path[0] not in (None, initial_state):
            continue
        weight = jump_weights[JUMP_OFFSET + 1 + initial_state]
        state = initial_state
        for row, column in enumerate(path):
            if column is None:
                weight *= null_weights[row]
                continue
            weight *= emissions[row, column] * (get_transition_probability(state, column) if row else 1)
            state = column
        weight *= get_transition_probability(state, column_count)
        total_weight += weight
        for row, column in enumerate(path):
            if column is not None:
                posteriors[row, column] += weight
    return posteriors / total_weight


@pytest.mark.parametrize(("row_count", "column_count"), [(1, 1), (4, 3), (2, 18)])
def test_forward_backward_equals_sum_over_all_paths(row_count, column_count):
    rng = np.random.default_rng(row_count)
    emissions = rng.uniform(0.2, 1, (row_count, column_count)).astype(np.float32)
    null_weights = rng.uniform(0.2, 1, row_count).astype(np.float32)
    jump_weights = rng.uniform(0.2, 1, 2 * JUMP_OFFSET + 1).astype(np.float32)
    cells = np.zeros((row_count, round_up_to_lanes(column_count)), np.float32)
    cells[:, :column_count] = emissions
    grid = Grid(cells.ravel(), row_count, column_count, null_weights)
    compute_hmm_posteriors(grid, jump_weights, allocate_workspace(cells.size))
    expected = compute_posteriors_reference(emissions, null_weights, jump_weights)
    np.testing.assert_allclose(cells[:, :column_count], expected, atol=1e-5)
