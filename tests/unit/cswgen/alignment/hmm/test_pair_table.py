import numpy as np

from cswgen.alignment.hmm.pair_table import KEY_SHIFT, PairTable


def test_every_inserted_key_has_a_slot():
    stem_pairs = np.random.default_rng(0).integers(300, size=(20_000, 2))
    keys = np.unique(stem_pairs[:, 0] << KEY_SHIFT | stem_pairs[:, 1])
    table, slots = PairTable.build(keys, np.ones((len(keys), 2), np.float32))
    assert (table.keys[slots] == keys).all()
