"""Random numbers keyed by seed and record, so that rows do not depend on the worker count or the shard layout."""

import numpy as np
import xxhash
from numba import njit

# An odd 64-bit multiplier that separates the initial states of one group's streams.
_STREAM_MULTIPLIER = np.uint64(0xD1B54A32D192ED03)
# The constants of SplitMix64 (Steele et al. 2014).
_STATE_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)
_MANTISSA_BITS = 53  # Of a float64.


def derive_rng_states(groups: np.ndarray, stream_indices: np.ndarray, seed: int, salt: str) -> np.ndarray:
    """Return the initial SplitMix64 state of each (group, stream index) pair, as uint64 of shape (rows,).

    `groups`: (rows,) int64 record hashes. `stream_indices`: (rows,), which distinguish the generators of one group.
    `salt` names what the numbers are used for, so that different row kinds are independent under one `seed`.
    """
    key = np.uint64(xxhash.xxh3_64_intdigest(f"{salt} {seed}".encode()))
    return (groups.view(np.uint64) ^ key) + stream_indices.astype(np.uint64) * _STREAM_MULTIPLIER


@njit(cache=True, nogil=True, inline="always")
def draw_uniform(rng_states: np.ndarray, index: int) -> float:
    """Advance the SplitMix64 generator `rng_states[index]` in place, and return a float in [0, 1)."""
    rng_states[index] += _STATE_INCREMENT
    bits = rng_states[index]
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    bits = bits ^ (bits >> np.uint64(31))
    return np.int64(bits >> np.uint64(64 - _MANTISSA_BITS)) / 2.0**_MANTISSA_BITS
