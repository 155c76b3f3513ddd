import json
import zipfile
from xml.sax.saxutils import escape

import pytest

from cswcommon.errors import UserError
from tests.unit.cswcommon.readers.support import PAIRS, read_pairs, write_file

OBJECTS = [{"id": 1, "fr": fr, "en": en} for en, fr in PAIRS]
_NAMESPACE = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def write_workbook(path, sheets):
    """Write a minimal .xlsx file from the rows of each sheet, by name."""
    entries = relationships = ""
    with zipfile.ZipFile(path, "w") as archive:
        for index, (name, rows) in enumerate(sheets.items()):
            entries += f'<sheet name="{name}" sheetId="{index + 1}" r:id="r{index}"/>'
            relationships += f'<Relationship Id="r{index}" Type="{_RELATIONSHIPS}/worksheet" Target="s{index}.xml"/>'
            cells = ["".join(f'<c t="inlineStr"><is><t>{escape(cell)}</t></is></c>' for cell in row) for row in rows]
            data = "".join(f"<row>{row}</row>" for row in cells)
            archive.writestr(
                f"xl/s{index}.xml", f'<worksheet xmlns="{_NAMESPACE}"><sheetData>{data}</sheetData></worksheet>'
            )
        archive.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns="{_NAMESPACE}" xmlns:r="{_RELATIONSHIPS}"><sheets>{entries}</sheets></workbook>',
        )
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{relationships}</Relationships>")
        root = f'<Relationship Id="r" Type="{_RELATIONSHIPS}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
    return path


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(OBJECTS),
        "\ufeff" + json.dumps([{"translation": fields} for fields in OBJECTS], indent=2).replace("\n", "\r\n"),
        json.dumps(PAIRS),
        "\n".join(map(json.dumps, PAIRS)),
        json.dumps([OBJECTS[0], {"English": PAIRS[1][0], "French": PAIRS[1][1]}]),
        json.dumps([fields | {"notes": "x" * 600_000} for fields in OBJECTS]),
    ],
    ids=["objects", "nested", "lists", "list lines", "changed keys", "long line"],
)
def test_json_array_is_read(tmp_path, content):
    assert read_pairs(write_file(tmp_path, "a.json", content)) == PAIRS


def test_first_json_object_may_omit_a_language(tmp_path):
    path = write_file(tmp_path, "a.jsonl", "\n".join(map(json.dumps, [{"en": "Alone"}, *OBJECTS])))
    assert read_pairs(path) == [("Alone", ""), *PAIRS]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", json.dumps(OBJECTS)[:-5], "not a valid JSON array"),
        ("a.json", json.dumps({"data": OBJECTS}, indent=1), "top-level array"),
        ("a.jsonl", '{"en": "a", "fr": "b"}\n{"de": "c"}\n', "record 2: cannot tell which of the fields de"),
        ("a.xlsx", "not a workbook", "not a readable spreadsheet"),
    ],
)
def test_malformed_file_is_rejected_with_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read_pairs(write_file(tmp_path, name, content))


def test_spreadsheet_is_read_from_each_sheet_with_language_header(tmp_path):
    sheets = {
        "Notes": [["Checked by", "The agency"]],
        "May": [["Our corpus"], ["English", "French"], PAIRS[0]],
        "June": [["fr", "en"], PAIRS[1][::-1]],
    }
    assert read_pairs(write_workbook(tmp_path / "a.xlsx", sheets)) == PAIRS


def test_headerless_spreadsheet_must_have_one_sheet(tmp_path):
    assert read_pairs(write_workbook(tmp_path / "a.xlsx", {"A": PAIRS, "Empty": []})) == PAIRS
    with pytest.raises(UserError, match="sheets A, B"):
        read_pairs(write_workbook(tmp_path / "b.xlsx", {"A": PAIRS, "B": PAIRS}))
