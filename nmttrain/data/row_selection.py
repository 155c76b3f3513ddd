"""Reading rows as text, and selecting the rows that one epoch trains on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cswcommon.shards import RowKind
from nmttrain.config import DataConfig
from nmttrain.data.shard_index import LABEL_COLUMNS, TEXT_COLUMNS, RowGroup, RowGroupData, read_row_group

_NO_VARIANT = -1
_MAX_VARIANT_OFFSET = 1 << 30


class EpochSelection(NamedTuple):
    """What determines the rows of an epoch."""

    config: DataConfig
    seed: int
    epoch: int


def read_text_rows(row_groups: Sequence[RowGroup], selection: EpochSelection | None = None) -> pa.Table:
    """Return the rows of `selection`'s epoch, or all the rows without one.

    The columns are `TEXT_COLUMNS`, `LABEL_COLUMNS`, and `group`, which counts from 0 across `row_groups`.
    """
    tables = []
    first_group_index = 0
    for row_group in row_groups:
        data = read_row_group(row_group.path, row_group.row_group_index)
        row_indices = _select_rows(row_group, data, selection) if selection else np.arange(len(data.table))
        columns = {name: data.table[name].take(row_indices).cast(pa.string()) for name in TEXT_COLUMNS}
        for name, values in zip(LABEL_COLUMNS, zip(*data.labels, strict=True), strict=True):
            columns[name] = pa.array(values).take(data.label_indices[row_indices])
        columns["group"] = data.group_indices[row_indices] + first_group_index
        tables.append(pa.table(columns))
        first_group_index += row_group.group_count
    return pa.concat_tables(tables).combine_chunks()


def _get_kind_shares(config: DataConfig) -> dict[RowKind, float]:
    """Return the fraction of groups that use each subsampled kind in an epoch. Other kinds are always used.

    The order fixes the random draws, so append new kinds.
    """
    return {
        RowKind.SWITCHED: config.switched_share,
        RowKind.SUBSTITUTED: config.substituted_share,
        RowKind.GLOSSED: config.glossed_share,
        RowKind.NOISY: config.noisy_share,
        RowKind.MONOLINGUAL: config.monolingual_share,
    }


def _select_rows(row_group: RowGroup, data: RowGroupData, selection: EpochSelection) -> np.ndarray:
    """Return the indices of the rows that have a trained direction, the epoch's variant, and a sampled kind."""
    config, seed, epoch = selection
    rng_key = [seed, row_group.row_group_index, row_group.group_count, len(data.table)]
    keep_mask = np.array([config.includes_direction(label.direction) for label in data.labels])[data.label_indices]
    keep_mask &= _select_variant(data, epoch, np.random.default_rng(rng_key))
    keep_mask &= _subsample_kinds(data, keep_mask, config, np.random.default_rng([*rng_key, epoch + 1]))
    return np.flatnonzero(keep_mask)


def _select_variant(data: RowGroupData, epoch: int, rng: np.random.Generator) -> np.ndarray:
    """Return a row mask. Each group cycles through its variants, one an epoch, from a random start."""
    if "variant" not in data.table.column_names:
        return np.ones(len(data.table), bool)
    variants = data.table["variant"].cast(pa.int32()).fill_null(_NO_VARIANT).to_numpy()
    group_starts = np.flatnonzero(np.diff(data.group_indices, prepend=-1))
    variant_counts = np.maximum.reduceat(variants, group_starts).clip(0) + 1
    epoch_variants = (rng.integers(_MAX_VARIANT_OFFSET, size=len(variant_counts)) + epoch) % variant_counts
    return (variants < 0) | (variants == epoch_variants[data.group_indices])


def _subsample_kinds(
    data: RowGroupData, candidate_mask: np.ndarray, config: DataConfig, rng: np.random.Generator
) -> np.ndarray:
    """Return a row mask that keeps each kind in its share of the groups. Noisy rows replace switched ones."""
    shares = _get_kind_shares(config)
    label_kinds = np.array([label.kind for label in data.labels])
    row_masks = {
        kind: candidate_mask & (label_kinds == kind.value)[data.label_indices] for kind in (RowKind.PARALLEL, *shares)
    }
    group_has_kind = {kind: np.bincount(data.group_indices, mask) > 0 for kind, mask in row_masks.items()}

    draws = {kind: rng.random(len(group_has_kind[kind])) for kind in shares}
    draws[RowKind.NOISY] = draws[RowKind.SWITCHED]  # So noisy groups are a subset of the switched ones.
    group_uses_kind = {kind: draws[kind] < share for kind, share in shares.items()}
    group_uses_kind[RowKind.SWITCHED] &= ~(group_uses_kind[RowKind.NOISY] & group_has_kind[RowKind.NOISY])

    # A sentence pair without parallel rows would otherwise lose all its rows.
    is_subsampled = group_has_kind[RowKind.PARALLEL] | group_has_kind[RowKind.MONOLINGUAL]
    drop_mask = np.zeros(len(data.table), bool)
    for kind in shares:
        drop_mask |= row_masks[kind] & (is_subsampled & ~group_uses_kind[kind])[data.group_indices]
    return ~drop_mask
