import numpy as np
import pytest

from cswgen.corpus.quality import stretches


def run_plain_viterbi(evidence):
    """Return the best path's states, where True is damaged."""
    paths = {False: (0.0, []), True: (-stretches._END_PENALTY, [])}
    for index, value in enumerate(evidence):
        switch_penalty = stretches._SWITCH_PENALTY if index else np.inf
        new_paths = {}
        for state in (False, True):
            score, path = max(paths[state], (paths[not state][0] - switch_penalty, paths[not state][1]))
            new_paths[state] = (score + (0 if state else value), [*path, state])
        paths = new_paths
    return max(paths[False], (paths[True][0] - stretches._END_PENALTY, paths[True][1]))[1]


@pytest.mark.parametrize("seed", range(10))
def test_streaming_segmentation_equals_plain_viterbi(seed):
    rng = np.random.default_rng(seed)
    evidence = rng.normal(np.repeat(rng.choice([-1, 1], 12), 25), 2)
    is_damaged = np.zeros(len(evidence), bool)
    for start, stop in stretches.find_damaged_stretches(np.array_split(evidence, 7)):
        is_damaged[start:stop] = True
    assert is_damaged.tolist() == run_plain_viterbi(evidence)


def test_stretch_mask_includes_uncertain_neighbors():
    evidence = np.array([2.6, 2.6, 0.2, -2, -2, 2.6, 2.6])
    assert np.flatnonzero(stretches.build_stretch_mask([(103, 105), (300, 400)], 100, evidence)).tolist() == [2, 3, 4]
