"""`eval --test` on a user's files, and `--hypotheses`."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sacrebleu
from click.testing import CliRunner

import nmttrain
from nmttrain.cli import main
from tests.support import read_rows, read_sample_pairs, write_corpus

PAIRS = read_sample_pairs("test")[:12]
ROWS = [{"id": index, "mixed": f"{fr} ok", "en": en, "French": fr} for index, (en, fr) in enumerate(PAIRS)]
FRENCH_LINES = [french for _, french in PAIRS]


def write_table(path, rows=ROWS):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        write_text_lines(path, map(json.dumps, rows))
    else:
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            file.write("Our test set\r\n\r\n")
            writer = csv.DictWriter(file, list(rows[0]), delimiter=";" if path.suffix == ".csv" else "\t")
            writer.writeheader()
            writer.writerows(rows)
    return path


def write_text_lines(path, lines):
    path.write_text("".join(line + "\n" for line in lines))
    return path


def get_bleu_by_set(evaluation):
    return {scores["name"]: round(scores["bleu"]) for scores in evaluation["scores"]}


@pytest.mark.parametrize("suffix", ["tsv", "csv", "jsonl", "parquet"])
def test_hypotheses_are_scored_without_a_model(tmp_path, suffix):
    lines = [*FRENCH_LINES[:10], "", ""]
    options = {"test": write_table(tmp_path / f"t.{suffix}"), "hypotheses": write_text_lines(tmp_path / "h.fr", lines)}
    (scores,) = nmttrain.eval(**options)["scores"]
    assert scores["name"] == "mixed.to.fr.mixed"
    assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(lines, [FRENCH_LINES]).score)
    assert scores["other_bleu"] == pytest.approx(scores["copy_bleu"])
    assert 0 < scores["p_value"] < 1


def test_hypotheses_stay_with_their_rows_when_a_reference_is_missing(tmp_path):
    table = write_table(tmp_path / "t.tsv", [ROWS[0] | {"French": ""}, *ROWS[1:]])
    evaluation = nmttrain.eval(test=table, hypotheses=write_table(tmp_path / "h.csv"))
    assert get_bleu_by_set(evaluation) == {"mixed.to.en.mixed": 100, "mixed.to.fr.mixed": 100}
    assert [scores["sentences"] for scores in evaluation["scores"]] == [12, 11]


def test_columns_can_be_named(tmp_path):
    table = write_table(tmp_path / "t.csv", [{"Chat": row["mixed"], "Meaning": row["French"]} for row in ROWS])
    hypotheses = write_table(tmp_path / "h.jsonl", [{"fr": line} for line in FRENCH_LINES])
    with pytest.raises(nmttrain.UserError, match="--columns mixed="):
        nmttrain.eval(test=table, hypotheses=hypotheses)
    evaluation = nmttrain.eval(test=table, hypotheses=hypotheses, columns="mixed=Chat,fr=Meaning")
    assert get_bleu_by_set(evaluation) == {"mixed.to.fr.mixed": 100}


@pytest.mark.parametrize(
    ("argument", "line_count", "message"),
    [
        ("{}", 12, "could be in en or fr"),
        ("fr={}", 11, "has 11 translations, but .* has 12 rows"),
        ("de={}", 12, "no single de reference"),
        ("fr={}.absent", 12, "is not a file"),
    ],
)
def test_invalid_hypotheses_are_rejected(tmp_path, argument, line_count, message):
    path = write_text_lines(tmp_path / "h.txt", FRENCH_LINES[:line_count])
    with pytest.raises(nmttrain.UserError, match=message):
        nmttrain.eval(test=write_table(tmp_path / "t.tsv"), hypotheses=argument.format(path))


def test_model_is_tested_against_hypotheses_on_the_rows_that_it_was_not_trained_on(run, shards, tmp_path):
    rows = [
        {"mixed": row["source"], "fr": row["target"]}
        for split, row_count in (("train", 2), ("test", 40))
        for row in read_rows(shards, split, "switched")[:row_count]
        if row["target_lang"] == "fr"
    ]
    options = {"test": write_table(tmp_path / "t.tsv", rows), "beam": 1, "out": tmp_path / "out"}
    hypotheses = write_text_lines(tmp_path / "h.txt", [row["fr"] for row in rows])
    (scores,) = nmttrain.eval(run, hypotheses=hypotheses, **options)["scores"]
    assert (scores["sentences"], scores["trained_on"], round(scores["other_bleu"])) == (20, 1, 100)
    write_text_lines(hypotheses, ["non"] * len(rows))
    (scores,) = nmttrain.eval(run, hypotheses=hypotheses, **options)["scores"]
    assert scores["bleu"] > 80
    assert scores["p_value"] < 0.01
    assert not scores["below_copy"]


def test_score_below_copying_is_flagged_in_the_terminal_and_the_report(run, tmp_path):
    table = write_table(tmp_path / "t.tsv", [{"mixed": en, "fr": f"{en} oui"} for en, _ in PAIRS])
    result = CliRunner().invoke(
        main, ["eval", str(run / "model"), f"--test={table}", "--beam=1"], catch_exceptions=False
    )
    assert "below copying on 1 of 1 sets" in result.stdout
    page = nmttrain.report(run / "model", out=tmp_path / "run.html", test=table, beam=1)
    assert "below copying on 1 of 1 sets" in page.read_text()


def test_plain_table_is_scored_like_two_files(run, tmp_path):
    table = write_table(tmp_path / "t.csv", [{"French (Canada)": fr, "English": en} for en, fr in PAIRS])
    evaluations = [
        nmttrain.eval(run / "model", test=test, langs="en,fr", beam=1)
        for test in (table, write_corpus(tmp_path, PAIRS))
    ]
    assert evaluations[0]["scores"] == evaluations[1]["scores"]


def test_exchanged_sides_are_rejected(run, tmp_path):
    prefix = write_corpus(tmp_path, PAIRS)
    with pytest.raises(nmttrain.UserError, match="not in the order of --langs"):
        nmttrain.eval(run, test=f"{prefix}.fr,{prefix}.en", langs="en,fr")
    with pytest.raises(nmttrain.UserError, match="the en text is in fr"):
        nmttrain.eval(run, test=write_corpus(tmp_path, PAIRS, ("fr", "en")), langs="en,fr")


def test_beam_above_the_limit_is_rejected(run, tmp_path):
    with pytest.raises(nmttrain.UserError, match="at most 256, got 100000"):
        nmttrain.eval(run, test=write_corpus(tmp_path, PAIRS), langs="en,fr", beam=100_000)
    with pytest.raises(nmttrain.UserError, match="at most 256, got 100000"):
        nmttrain.translate(run, ["a"], to="fr", beam=100_000)
