"""The translation probabilities of pairs of stems, in one hash table for both directions."""

from typing import NamedTuple

import numpy as np
from numba import njit

# The key of a pair of stem ids is `first << KEY_SHIFT | second`.
KEY_SHIFT = 32
KEY_MASK = 0xFFFFFFFF
MISSING_SLOT = 0  # The slot of every key that is not in the table. Its values are zero.

_EMPTY_KEY = -1
_MIN_HALF_SIZE = 64
_MAX_EVICTIONS = 200  # Then a key is lost. That takes a cycle, which is very rare at a load factor of 0.4.
# Odd 64-bit constants for multiply-xorshift hashing.
_FIRST_HASH_MULTIPLIER = 0x9E3779B97F4A7C15
_SECOND_HASH_MULTIPLIER = 0xD6E8FEB86659FD93


class PairTable(NamedTuple):
    """A cuckoo hash table, whose lookup needs no branch: a key is in one of two slots, one in each half."""

    keys: np.ndarray  # (slots,)
    values: np.ndarray  # (slots, 2): p(second | first), p(first | second)

    @staticmethod
    def build(keys: np.ndarray, values: np.ndarray) -> tuple["PairTable", np.ndarray]:
        """Return a table that maps the distinct `keys` to the rows of `values`, and the slot of each key."""
        half_size = _MIN_HALF_SIZE + len(keys) * 5 // 4
        slot_count = 1 + 2 * half_size
        table = PairTable(np.full(slot_count, _EMPTY_KEY, np.int64), np.zeros((slot_count, 2), np.float32))
        slots = _insert_keys(table.keys, keys)
        table.values[slots] = values
        table.values[MISSING_SLOT] = 0
        return table, slots


@njit(inline="always")
def _compute_candidate_slots(table_keys: np.ndarray, key: int) -> tuple[np.uint64, np.uint64]:
    """Return the two slots that may hold `key`. Each 32-bit half of its hash is scaled to one half of the table."""
    half_size = np.uint64(len(table_keys) >> 1)
    shift = np.uint64(32)
    first_slot = np.uint64(MISSING_SLOT + 1)
    hash_value = np.uint64(key) * np.uint64(_FIRST_HASH_MULTIPLIER)
    hash_value = (hash_value ^ (hash_value >> shift)) * np.uint64(_SECOND_HASH_MULTIPLIER)
    left_slot = first_slot + ((hash_value >> shift) * half_size >> shift)
    right_slot = first_slot + half_size + ((hash_value & np.uint64(0xFFFFFFFF)) * half_size >> shift)
    return left_slot, right_slot


@njit(inline="always")
def find_slot(table_keys: np.ndarray, key: int) -> np.uint64:
    """Return the slot of `key` in `PairTable.keys`, or `MISSING_SLOT`."""
    left_slot, right_slot = _compute_candidate_slots(table_keys, key)
    return left_slot * np.uint64(table_keys[left_slot] == key) + right_slot * np.uint64(table_keys[right_slot] == key)


@njit(cache=True, nogil=True)
def _insert_keys(table_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Insert `keys` into `table_keys`, and return the final slot of each."""
    for key in keys:
        slot = _compute_candidate_slots(table_keys, key)[0]
        for _ in range(_MAX_EVICTIONS):
            key, table_keys[slot] = table_keys[slot], key  # The evicted key moves to its other slot.
            if key == _EMPTY_KEY:
                break
            left_slot, right_slot = _compute_candidate_slots(table_keys, key)
            slot = right_slot if slot == left_slot else left_slot
    slots = np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        slots[index] = find_slot(table_keys, keys[index])
    return slots
