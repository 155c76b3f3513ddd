"""Which saved files `eval` reuses, replaces, and refuses to replace."""

import subprocess
import sys

import pytest

import nmttrain
from nmttrain.evaluation import output_directory
from tests.support import REPOSITORY_ROOT, read_file_contents, read_sample_pairs, write_corpus

RELEASE_DIRECTORY = REPOSITORY_ROOT / "tests" / "stored" / "0.2.0"
MODEL = RELEASE_DIRECTORY / "export"
# What release 0.2.0 saves for `MODEL` on that release's shards.
RELEASED_JOB = {"measures": 2, "sets": "ea94c908", "models": ["a6c5eeff36709c19"], "beam": 1, "tokenize": None}
MANIFEST_FILE = ".nmttrain-eval.json"


def evaluate_files(directory, first_line=0, **options):
    """Score `MODEL` on three lines of the sample, into `directory / "out"`."""
    prefix = write_corpus(directory, read_sample_pairs("test")[first_line : first_line + 3])
    return nmttrain.eval(MODEL, test=prefix, langs="en,fr", beam=1, out=directory / "out", device="cpu", **options)


def evaluate_shards(directory):
    return nmttrain.eval(MODEL, data=RELEASE_DIRECTORY / "shards", beam=1, out=directory / "out", device="cpu")


def forbid_translation(monkeypatch):
    monkeypatch.setattr(nmttrain.Translator, "translate", lambda *args, **kwargs: pytest.fail("It translated."))


def test_evaluation_saved_by_0_2_0_is_up_to_date(tmp_path, monkeypatch):
    evaluation = evaluate_shards(tmp_path)
    assert evaluation["job"] == RELEASED_JOB
    (tmp_path / "out" / MANIFEST_FILE).unlink()
    forbid_translation(monkeypatch)
    assert evaluate_shards(tmp_path) == evaluation


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("scores.json", b'{"scores": [41.0]}'),
        ("scores.json", b'{"job": "mine", "outputs": "", "scores": []}'),
        ("scores.json", b"[41.0]"),
        ("scores.json", b"\xff"),
        ("en.to.fr.plain.source", b"mine\n"),
        ("en.to.fr.plain.reference", b"mine\n"),
        ("en.to.fr.plain.output", b"one\ntwo\nthree\n"),
        ("fr.to.en.plain.other", b"one\ntwo\nthree\n"),
    ],
)
@pytest.mark.parametrize("has_earlier_evaluation", [False, True])
def test_user_file_is_rejected_before_translating(tmp_path, monkeypatch, name, content, has_earlier_evaluation):
    (tmp_path / "out").mkdir()
    if has_earlier_evaluation:
        evaluate_files(tmp_path)
    (tmp_path / "out" / name).write_bytes(content)
    expected = read_file_contents(tmp_path / "out", "*")
    forbid_translation(monkeypatch)
    with pytest.raises(nmttrain.UserError, match=f"{name} was not written by `nmttrain eval`"):
        evaluate_files(tmp_path, compare=MODEL)
    assert read_file_contents(tmp_path / "out", "*") == expected


def test_user_files_with_other_names_are_left_in_place(tmp_path):
    paths = [tmp_path / "out" / name for name in ("notes.txt", "en.to.fr.plain.pivot")]
    (tmp_path / "out").mkdir()
    for path in paths:
        path.write_text("mine")
    evaluate_files(tmp_path)
    assert [path.read_text() for path in paths] == ["mine", "mine"]


@pytest.mark.parametrize("has_manifest", [True, False], ids=["current", "0.2.0"])
def test_files_of_any_earlier_evaluation_are_replaced(tmp_path, has_manifest):
    evaluate_shards(tmp_path)
    evaluate_files(tmp_path, compare=MODEL)
    evaluate_files(tmp_path)  # scores.json now lists neither the mixed sets nor the other model's outputs.
    if not has_manifest:
        (tmp_path / "out" / MANIFEST_FILE).unlink()
    evaluate_files(tmp_path, first_line=3, compare=MODEL)
    expected_sources = [english for english, _ in read_sample_pairs("test")[3:6]]
    assert (tmp_path / "out" / "en.to.fr.plain.source").read_text().splitlines() == expected_sources
    assert evaluate_shards(tmp_path)["job"] == RELEASED_JOB


@pytest.mark.parametrize("has_earlier_evaluation", [False, True])
def test_interrupted_write_can_be_redone(tmp_path, monkeypatch, has_earlier_evaluation):
    if has_earlier_evaluation:
        evaluate_files(tmp_path)
    write_lines = output_directory.write_lines

    def fail_on_second_set(path, lines):
        if path.name.startswith("fr."):
            raise OSError("No space left on device")
        write_lines(path, lines)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(output_directory, "write_lines", fail_on_second_set)
        evaluate_files(tmp_path, first_line=3)
    assert len(evaluate_files(tmp_path, first_line=6)["scores"]) == 2


def test_export_is_evaluated_without_importing_torch(tmp_path):
    code = (
        "import sys, nmttrain; nmttrain.eval(sys.argv[1], data=sys.argv[2], out=sys.argv[3], beam=1);"
        "print('torch' in sys.modules)"
    )
    command = [sys.executable, "-c", code, MODEL, RELEASE_DIRECTORY / "shards", tmp_path]
    assert subprocess.check_output(command, cwd=REPOSITORY_ROOT).strip() == b"False"
