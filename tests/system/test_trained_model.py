"""End-to-end behavior of a model that was trained on the sample, and of its exports."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import nmttrain
from nmttrain.cli import main
from tests.support import (
    DATA_DIRECTORY,
    REPOSITORY_ROOT,
    SMALL_MODEL_SETTINGS,
    build_command,
    read_sample_pairs,
    run_command,
    write_corpus,
)

ENGLISH_LINES, FRENCH_LINES = map(list, zip(*read_sample_pairs("test"), strict=True))


def invoke_cli(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


@pytest.fixture(scope="module")
def evaluation(run, shards):
    return json.loads(invoke_cli("eval", run, "--data", shards, "--json").stdout)


@pytest.fixture(scope="module", params=["torch", "export", "int8"])
def model_directory(request, run):
    if request.param == "torch":
        return shutil.copytree(run / "model", run.with_name("copied"))
    quantization = "int8" if request.param == "int8" else None
    return nmttrain.export(run, out=run.with_name(request.param), quantize=quantization)


def test_model_translates_plain_and_mixed_text_into_both_languages(evaluation):
    assert len(evaluation["scores"]) == 10
    for scores in evaluation["scores"]:
        assert scores["bleu"] > 85, scores
        assert scores["bleu"] > scores["copy_bleu"] or scores["input"] == "same language"
        assert scores["wrong_language"] < 0.02
        if "mixed" in scores["input"]:
            assert scores["kept"] > 0.95
            assert scores["untranslated"] < 0.02
        if scores["input"] == "plain":
            assert scores["retrieval"] > 0.9


def test_scores_equal_those_of_the_sacrebleu_command_on_the_saved_files(evaluation):
    scores = next(scores for scores in evaluation["scores"] if scores["input"] == "mixed")
    prefix = Path(evaluation["outputs"], scores["name"])
    for metric, key, suffix in (
        ("bleu", "bleu", "output"),
        ("chrf", "chrf", "output"),
        ("bleu", "copy_bleu", "source"),
    ):
        result = run_command("sacrebleu", f"{prefix}.reference", "-i", f"{prefix}.{suffix}", "-m", metric, "-w", 4)
        expected = json.loads(result.stdout)
        assert scores[key] == pytest.approx(expected["score"], abs=1e-4)
        assert scores[f"{metric}_signature"] == expected["signature"]


def test_translate_writes_one_line_for_each_input_line(model_directory):
    text = f"\ufeff{ENGLISH_LINES[0]}\r\n\n{FRENCH_LINES[1]}\nŋ ë\u2028🙂 <2fr> </s>\n{ENGLISH_LINES[2]}"
    lines = invoke_cli("translate", model_directory, "--to", "FR", stdin=text.encode()).stdout.split("\n")
    assert lines[:3] + lines[4:] == [FRENCH_LINES[0], "", FRENCH_LINES[1], FRENCH_LINES[2], ""]
    assert "unk" not in lines[3]


def test_protected_spans_keep_their_positions(model_directory):
    handle = "@a_b"
    trailing_spans = "👍🏽 #tag https://example.org/a_(b)?c=1"
    sources = [f"{handle} {english} {trailing_spans}" for english in ENGLISH_LINES[:40]]
    translations = nmttrain.Translator.load(model_directory).translate(sources, "fr")
    assert all(translation.count(span) == 1 for translation in translations for span in (handle, trailing_spans))
    expected = [f"{handle} {french} {trailing_spans}" for french in FRENCH_LINES[:40]]
    assert sum(map(str.__eq__, translations, expected)) > 25


def test_every_sentence_of_a_short_line_is_translated(model_directory):
    translator = nmttrain.Translator.load(model_directory)
    assert translator.translate(" ".join(ENGLISH_LINES[:2]), "fr") == " ".join(FRENCH_LINES[:2])


def test_5000_word_line_is_translated_like_its_sentences(model_directory):
    translator = nmttrain.Translator.load(model_directory)
    sentences = ENGLISH_LINES * 4
    line = " ".join(sentences)
    assert len(line.split()) > 5000
    assert translator.translate(line, "fr", beam=1) == " ".join(translator.translate(sentences, "fr", beam=1))


def test_translate_writes_each_line_before_the_input_ends(model_directory):
    command = build_command("nmttrain", "translate", model_directory, "--to", "fr")
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8", bufsize=1, cwd=REPOSITORY_ROOT
    ) as process:
        for english, french in zip(ENGLISH_LINES[:2], FRENCH_LINES[:2], strict=True):
            process.stdin.write(english + "\n")
            assert process.stdout.readline() == french + "\n"


def test_export_preserves_the_embeddings(model_directory, run):
    actual = nmttrain.Translator.load(model_directory).embed(ENGLISH_LINES[:20])
    expected = nmttrain.Translator.load(run).embed(ENGLISH_LINES[:20])
    cosines = (actual * expected).sum(1)
    assert cosines.min() > 0.999


def test_unchanged_evaluation_is_reused(evaluation, run, shards):
    assert "up to date" in invoke_cli("eval", run, "--data", shards).stderr
    assert "up to date" not in invoke_cli("eval", run, "--data", shards, "--split", "valid", "--beam", 1).stderr


def test_unsupported_language_error_lists_the_supported_ones(model_directory):
    result = invoke_cli("translate", model_directory, "--to", "xx")
    assert result.exit_code == 1
    assert "en, fr" in result.stderr


def test_model_directory_has_no_pickle_files(run):
    assert {path.suffix for path in (run / "model").iterdir()} == {".json", ".safetensors", ".parquet"}


def test_eval_compares_two_runs_by_paired_bootstrap(run, shards, tmp_path):
    untrained_run = tmp_path / "untrained"
    nmttrain.train(shards, out=untrained_run, max_steps=5, settings=SMALL_MODEL_SETTINGS)
    options = {"test": write_corpus(tmp_path, read_sample_pairs("test")[:30]), "langs": "en,fr", "beam": 1}
    for scores in nmttrain.eval(run, compare=untrained_run, **options)["scores"]:
        assert scores["p_value"] < 0.01
        assert scores["bleu"] - scores["bleu_interval"] > scores["other_bleu"] + scores["other_interval"]
    assert {scores["p_value"] for scores in nmttrain.eval(run, compare=run, **options)["scores"]} == {1}


def test_make_demo_learns_zero_shot_german_to_french(tmp_path):
    settings = ["model.width=64", "model.feed_forward=128", "model.encoder_layers=2", "train.validation_rows=100"]
    train_arguments = " ".join(f"--set {setting}" for setting in settings)
    variables = [f"VENV={sys.prefix}", f"WORK={tmp_path}", f"TRAIN_ARGS={train_arguments}"]
    command = ["make", "--silent", f"--assume-old={sys.prefix}/.installed", "demo", *variables]
    result = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, encoding="utf-8", check=True)
    assert "→ Il fait beau aujourd'hui." in result.stdout
    evaluation = nmttrain.eval(tmp_path / "run", test=DATA_DIRECTORY / "test", langs="de,fr,en", beam=1)
    german_to_french, german_to_english = evaluation["scores"][:2]
    assert german_to_english["status"] == "supervised"
    assert german_to_french["status"] == "zero-shot"
    assert german_to_french["bleu"] > 50
    assert german_to_french["pivot_bleu"] > 50
