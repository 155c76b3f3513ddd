import numpy as np
import pyarrow as pa

from nmttrain.data.transforms import NameAugmentation, PlaceholderAugmentation
from nmttrain.text.placeholders import PLACEHOLDERS


def transform_copies(transform, source, target, epoch=0):
    """Return the (source, target) pairs that `transform` makes of 300 copies of one row."""
    table = pa.table({"source": [source] * 300, "target": [target] * 300})
    return [
        (row["source"], row["target"]) for row in transform.apply(table, epoch, np.random.default_rng(0)).to_pylist()
    ]


def find_placeholders(text):
    return [character for character in text if character in PLACEHOLDERS]


def test_synthetic_placeholders_are_the_same_on_both_sides():
    pairs = transform_copies(PlaceholderAugmentation(0.5, PLACEHOLDERS), "Ann plays tennis", "Ann joue au tennis")
    assert all(find_placeholders(source) == find_placeholders(target) for source, target in pairs)
    assert 100 < sum(bool(find_placeholders(source)) for source, _ in pairs) < 200


def test_protected_spans_always_become_placeholders():
    pairs = transform_copies(PlaceholderAugmentation(1e-9, PLACEHOLDERS), "hi @ann", "salut @ann")
    assert all(source[-1] == target[-1] and "@" not in target for source, target in pairs)


def test_names_are_invented_only_after_eight_epochs():
    row = ("call Robert today", "appelle Robert demain")
    assert set(transform_copies(NameAugmentation(None), *row, epoch=8)) == {row}
    names = set()
    for source, target in transform_copies(NameAugmentation(None), *row, epoch=64):
        name = source.split()[1]
        assert (source, target) == (f"call {name} today", f"appelle {name} demain")
        assert name.istitle()
        names.add(name)
    assert len(names) > 4
