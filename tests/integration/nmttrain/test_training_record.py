"""What a run records of its training data, how that changes scores, and how a run repairs itself."""

import json
import logging
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nmttrain
from cswcommon.shards import REQUIRED_COLUMNS
from nmttrain.models.tensor_files import load_tensors
from nmttrain.reporting.score_table import format_evaluation
from nmttrain.training.validation import Validator
from tests.support import REPOSITORY_ROOT, SMALL_MODEL_SETTINGS, read_file_contents, read_rows, write_corpus

SETTINGS = {**SMALL_MODEL_SETTINGS, "train.batch_tokens": 100, "train.validate_every": 1, "machine.device": "cpu"}
PAIRS = [(f"the dog {index} runs", f"le chien {index} court") for index in range(40)]
PAIRS[0] = ("Ngozi sleeps", "Ngozi dort")


def write_splits(directory, **pairs_by_split):
    """Write each split in both directions, under Hugging Face's file names."""
    directory.mkdir()
    for split, pairs in pairs_by_split.items():
        rows = [row for en, fr in pairs for row in ((en, fr, "en", "fr"), (fr, en, "fr", "en"))]
        table = pa.table(list(map(list, zip(*rows, strict=True))), REQUIRED_COLUMNS)
        pq.write_table(table, directory / f"{split}-00000-of-00001.parquet")
    return directory


def train_run(data, run_directory, max_steps=2, **options):
    return nmttrain.train(data, out=run_directory, max_steps=max_steps, settings=SETTINGS, **options)


def evaluate_pairs(model, directory, pairs, **options):
    return nmttrain.eval(model, test=write_corpus(directory, pairs), langs="en,fr", beam=1, device="cpu", **options)


def get_row_counts(evaluation):
    return {(scores["sentences"], scores.get("trained_on", 0)) for scores in evaluation["scores"]}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    """A run that was trained on the first 20 of `PAIRS`, beside its data."""
    directory = tmp_path_factory.mktemp("parent")
    data = write_splits(directory / "data", train=PAIRS[:20], validation=PAIRS[20:22], test=PAIRS[22:25])
    train_run(data, directory / "run")
    return directory / "run"


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("nmttrain"), "propagate", True)
    return caplog


def test_eval_counts_training_pairs_and_scores_without_them(parent, tmp_path):
    expected = evaluate_pairs(parent, tmp_path, PAIRS[20:23])
    assert "trained on" not in format_evaluation(expected)
    evaluation = evaluate_pairs(parent, tmp_path, [(PAIRS[1][0].upper(), "autre"), *PAIRS[19:23]])
    assert get_row_counts(evaluation) == {(3, 2)}
    assert [scores["hash"] for scores in evaluation["scores"]] == [scores["hash"] for scores in expected["scores"]]
    assert "2 of 5 test rows were trained on" in format_evaluation(evaluation)
    assert "2 of 5 test rows were trained on" in nmttrain.report(parent, out=tmp_path / "run.html").read_text()
    with pytest.raises(nmttrain.UserError, match=r"All 4 test rows .* were trained on"):
        evaluate_pairs(parent, tmp_path, PAIRS[:4])


def test_mixed_rows_of_training_pairs_are_recognized(run, shards, tmp_path):
    rows = [row for split in ("train", "test") for row in read_rows(shards, split, "switched")[:8]]
    lines = [f"{row['source']} !\t{row['target']}" for row in rows if row["target_lang"] == "fr"]
    (tmp_path / "test.tsv").write_text("\n".join(["mixed\tfr", *lines]))
    evaluation = nmttrain.eval(run, test=tmp_path / "test.tsv", beam=1, out=tmp_path / "out")
    assert get_row_counts(evaluation) == {(4, 4)}


def test_record_includes_the_parents_and_every_dataset(parent, tmp_path, log, monkeypatch):
    validated_row_counts = set()
    score_model = Validator.score_model

    def count_rows(validator, model):
        validated_row_counts.add(len(validator._rows))
        return score_model(validator, model)

    monkeypatch.setattr(Validator, "score_model", count_rows)
    first = write_splits(tmp_path / "a", train=PAIRS[25:30], validation=PAIRS[19:22])
    second = write_splits(tmp_path / "b", train=PAIRS[30:35], test=[PAIRS[1], PAIRS[25], PAIRS[36]])
    train_run([first, second], tmp_path / "child", init_from=parent)
    assert "2 of the 6 validation rows were trained on" in log.text
    assert validated_row_counts == {4}
    assert get_row_counts(nmttrain.eval(tmp_path / "child", data=second, beam=1)) == {(1, 2)}
    assert get_row_counts(nmttrain.eval(parent, data=second, beam=1, compare=tmp_path / "child")) == {(1, 2)}


def test_validation_on_training_rows_alone_selects_no_weights(tmp_path, log):
    data = write_splits(tmp_path / "data", train=PAIRS[:20], validation=PAIRS[:3])
    assert train_run(data, tmp_path / "run")["best"] is None
    assert "6 of the 6 validation rows were trained on" in log.text


def test_comparison_leaves_out_the_rows_of_any_system_and_uses_its_device_setting(parent, tmp_path):
    systems = [{"name": "<img src=x>", "data": str(parent.with_name("data"))}]
    pairs = [(english, english + " là") for english, _ in PAIRS[18:23]]
    column = {"name": "c", "test": str(write_corpus(tmp_path, pairs)), "langs": "en,fr", "sets": ["en.to.fr.plain"]}
    options = {"out": tmp_path, "systems": systems, "columns": [column], "settings": SETTINGS, "max_tokens": 100}
    table = nmttrain.compare(beam=1, **options)
    markdown = (tmp_path / "table.md").read_text()
    assert "2 test rows of c were trained on" in markdown
    assert "(below copying)" in markdown
    assert "&lt;img src=x&gt;" in markdown
    assert "<img" not in markdown
    assert json.loads((tmp_path / table["rows"][1]["run"] / "config.json").read_text())["machine"]["device"] == "cpu"
    (tmp_path / "table.md").write_text(markdown.replace("&lt;", "<").replace("&gt;", ">"))  # As 0.2.0 wrote names.
    assert nmttrain.compare(beam=1, **options) == table


def test_export_has_the_record_but_no_rare_word_and_is_never_written_to(parent, tmp_path):
    export = nmttrain.export(parent, out=tmp_path / "export")
    for directory in (export, parent / "model"):
        expected = read_file_contents(directory, "*.*")
        assert get_row_counts(evaluate_pairs(directory, tmp_path, PAIRS[18:23])) == {(3, 2)}
        with pytest.raises(nmttrain.UserError, match="outside the model directory"):
            evaluate_pairs(parent, tmp_path, PAIRS[20:23], out=directory / "scores")
        with pytest.raises(nmttrain.UserError, match="not a run"):
            train_run(parent.with_name("data"), directory)
        assert set(json.loads((directory / "word_counts.json").read_text())["en"]) == {"the", "dog", "runs"}
    nmttrain.report(directory, out=tmp_path / "model.html", data=parent.with_name("data"), beam=1)
    assert read_file_contents(directory, "*") == expected
    assert not (export / "eval").exists()


def test_rerun_adds_a_record_to_a_run_of_0_2_0(tmp_path):
    release = shutil.copytree(REPOSITORY_ROOT / "tests" / "stored" / "0.2.0", tmp_path / "release")
    row = next(row for row in read_rows(release / "shards", kind="parallel") if row["source_lang"] == "en")
    pairs = [(row["source"], row["target"]), *PAIRS[:2]]
    assert "no complete record" in format_evaluation(evaluate_pairs(release / "run", tmp_path, pairs))
    nmttrain.train(release / "shards", out=tmp_path / "child", init_from=release / "run", max_steps=1)
    assert evaluate_pairs(tmp_path / "child", tmp_path, pairs)["unchecked_models"] == [str(tmp_path / "child")]
    nmttrain.train(release / "shards", out=release / "run")
    evaluation = evaluate_pairs(release / "run", tmp_path, pairs)
    assert get_row_counts(evaluation) == {(2, 1)}
    assert evaluation["unchecked_models"] == []


def test_rerun_restores_a_deleted_model_directory(parent, tmp_path):
    run = shutil.copytree(parent, tmp_path / "run")
    shutil.rmtree(run / "model")
    assert train_run(parent.with_name("data"), run)["best"]
    assert read_file_contents(run / "model", "*") == read_file_contents(parent / "model", "*")


def test_rerun_skips_truncated_snapshots_and_falls_back_to_the_last_weights(parent, tmp_path, log):
    run = shutil.copytree(parent, tmp_path / "run")
    for path in [*run.glob("checkpoints/step-*"), run / "model" / "model.safetensors"]:
        path.write_bytes(path.read_bytes()[:-100])
    assert train_run(parent.with_name("data"), run)["best"] is None
    assert "step-2.safetensors is damaged" in log.text
    expected = load_tensors(run / "checkpoints" / "last.safetensors")["model/embedding"]
    assert load_tensors(run / "model" / "model.safetensors")["embedding"].equal(expected)
    assert train_run(parent.with_name("data"), run, max_steps=4)["best"]


def test_constant_group_keeps_the_batch_size_after_resuming(parent, tmp_path):
    table = pq.read_table(next(parent.with_name("data").glob("train-*")))
    pq.write_table(table.append_column("group", pa.array([1] * len(table))), tmp_path / "a.parquet")
    for max_steps in (1, 2):
        assert train_run(tmp_path / "a.parquet", tmp_path / "run", max_steps)["target_tokens"] <= 100 * max_steps
