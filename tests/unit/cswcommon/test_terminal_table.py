from cswcommon.terminal_table import format_table_rows


def test_numeric_columns_are_right_aligned_and_cells_are_not_reformatted():
    rows = [["name", "score"], ["1e5", "1.50"], ["system b", "007"]]
    assert format_table_rows(rows).splitlines() == ["name      score", "1e5        1.50", "system b    007"]
