import pytest

from cswcommon.errors import UserError
from cswcommon.shards import RowKind
from cswgen.generation.inputs import InputType
from cswgen.generation.row_generators import ROW_GENERATORS, find_missing_kind, parse_kinds


def test_every_training_row_kind_has_table_entry():
    assert set(ROW_GENERATORS) == set(RowKind) - {RowKind.STRIPPED}


def test_parse_kinds_returns_table_order_and_requires_inputs():
    assert parse_kinds("noisy,parallel", {InputType.ALIGNED}) == (RowKind.PARALLEL, RowKind.NOISY)
    with pytest.raises(UserError, match="substituted rows need --dictionary"):
        parse_kinds("substituted", {InputType.ALIGNED})


@pytest.mark.parametrize(
    ("requested_kinds", "generated_kinds", "expected"),
    [
        ([], ["switched", "glossed"], None),
        ([], ["substituted", "noisy"], RowKind.SWITCHED),
        ([], ["switched", "noisy"], RowKind.SUBSTITUTED),
        ([RowKind.NOISY], ["switched", "glossed"], RowKind.NOISY),
    ],
)
def test_switched_requested_and_one_dictionary_kind_must_have_rows(requested_kinds, generated_kinds, expected):
    enabled_kinds = [RowKind.SWITCHED, RowKind.SUBSTITUTED, RowKind.GLOSSED, RowKind.NOISY]
    assert find_missing_kind(enabled_kinds, requested_kinds, generated_kinds) == expected
