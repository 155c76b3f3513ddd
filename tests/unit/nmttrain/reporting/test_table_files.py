import json

import pytest

from nmttrain import UserError
from nmttrain.reporting.table_files import check_table_files, write_table_files

SIGNATURE = "nrefs:1|case:mixed|eff:no|tok:13a|smooth:exp|version:2.6.0"
TABLE = {
    "columns": [
        {
            "name": "a | b",
            "pivot": None,
            "sets": [{"name": "en.to.fr.plain", "hash": "0123abcd", "signature": SIGNATURE}],
            "lead": {"bleu": 29.4, "interval": 1.0, "over": "copy the input"},
        }
    ],
    "rows": [
        {"name": "copy the input", "scores": {"a | b": {"bleu": 0.6, "interval": 0.1, "sets": {}}}},
        {
            "name": "1.50",
            "tuned": {
                "setting": "loss.weight",
                "value": 1e-05,
                "trials": [{"value": 1e-05, "target_tokens": 3000, "valid_bleu": 20.0}],
            },
            "target_tokens": 6000,
            "scores": {"a | b": {"bleu": 30.0, "interval": 1.0, "sets": {}}},
        },
    ],
    "resamples": 1000,
    "beam": 1,
}
# `TABLE` as release 0.2.0 formats it.
RELEASED_MARKDOWN = rf"""| BLEU | a \| b | target tokens |
|---|--:|--:|
| copy the input | 0.6 ± 0.1 |  |
| 1.50 | 30.0 ± 1.0 | 6,000 |
| 1.50 minus the best other | +29.4 ± 1.0 |  |

± is a 95% interval from 1,000 resamples of the test sentences, paired in the last row. Beam 1. `{SIGNATURE}`

1.50 uses `loss.weight=1e-05`, the best of these trials:

| loss.weight | validation BLEU | retrieval | target tokens |
|---|--:|--:|--:|
| 1e-05 | 20.0 |  | 3,000 |
"""


def test_markdown_keeps_the_text_of_numeric_cells(tmp_path):
    write_table_files(tmp_path, TABLE)
    lines = [" ".join(line.split()) for line in (tmp_path / "table.md").read_text().splitlines()]
    assert {r"| BLEU | a \| b | target tokens |", "| 1.50 | 30.0 ± 1.0 | 6,000 |", "| 1e-05 | 20.0 | | 3,000 |"} < set(
        lines
    )


@pytest.mark.parametrize("deleted_name", ["neither", "table.md", "table.json"])
@pytest.mark.parametrize("is_released_format", [False, True])
def test_generated_files_are_replaced(tmp_path, is_released_format, deleted_name):
    write_table_files(tmp_path, TABLE)
    if is_released_format:
        (tmp_path / "table.md").write_text(RELEASED_MARKDOWN)
    (tmp_path / deleted_name).unlink(missing_ok=True)
    write_table_files(tmp_path, TABLE | {"beam": 2})
    assert json.loads((tmp_path / "table.json").read_text())["beam"] == 2
    assert "Beam 2." in (tmp_path / "table.md").read_text()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("table.md", b"| BLEU | mine |\n|---|---|\n"),
        ("table.md", b"\xff"),
        ("table.md", (RELEASED_MARKDOWN + "\nMy notes.\n").encode()),
        ("table.json", b'{"rows": [], "columns": []}'),
        ("table.json", b"[1]"),
        ("table.json", b"\xff"),
    ],
)
@pytest.mark.parametrize("has_earlier_table", [False, True])
def test_user_file_is_not_replaced(tmp_path, name, content, has_earlier_table):
    if has_earlier_table:
        write_table_files(tmp_path, TABLE)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name} was not written by `nmttrain compare`"):
        write_table_files(tmp_path, TABLE)
    assert (tmp_path / name).read_bytes() == content


def test_markdown_with_an_edited_cell_is_not_replaced(tmp_path):
    write_table_files(tmp_path, TABLE)
    (tmp_path / "table.md").write_text(RELEASED_MARKDOWN.replace("6,000", "6,000 (one GPU)"))
    with pytest.raises(UserError, match="edited"):
        check_table_files(tmp_path)
