"""`make data` rebuilds changed data, unless a run or a hand edit depends on it."""

import json
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import cswgen
import nmttrain
from tests.integration.cswgen.support import invoke_align, invoke_cli
from tests.support import REPOSITORY_ROOT, read_file_contents, read_rows, read_sample_pairs, write_corpus

PAIRS = read_sample_pairs()[:150]
RECIPE = """
[fetch]
files = { "corpus.en" = "", "corpus.fr" = "" }
out = "{work}/data"

[align]
langs = "en,fr"
train = "{work}/data/corpus"
holdout = 10
out = "{work}/aligned"

[lexicon]
aligned = "{work}/aligned"
out = "{work}/lexicon.txt"

[generate]
aligned = "{work}/aligned"
dictionary = "en-fr={work}/lexicon.txt"
variants = 1
out = "{work}/shards"
"""


def run_make_data(directory):
    command = ["make", "-s", "-o", f"{sys.prefix}/.installed", "data", f"VENV={sys.prefix}"]
    command += [f"RECIPE={directory / 'recipe.toml'}", f"WORK={directory / 'work'}", f"DATA={directory}"]
    return subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, encoding="utf-8")


def create_checkpoint(run_directory):
    (run_directory / "checkpoints").mkdir(parents=True)
    (run_directory / "checkpoints" / "last.safetensors").touch()


@pytest.fixture
def stored_work(tmp_path):
    """A work directory with the aligned corpus, shards and run of release 0.2.0."""
    return shutil.copytree(REPOSITORY_ROOT / "tests" / "stored" / "0.2.0", tmp_path / "work")


def invoke_generate(work, *options):
    arguments = [work / "aligned", "--out", work / "shards", "--variants", 1, "--overwrite-unused", work]
    return invoke_cli("generate", *arguments, *options)


def test_make_rebuilds_changed_data_until_run_exists(tmp_path):
    work = tmp_path / "work"
    (tmp_path / "recipe.toml").write_text(RECIPE)
    write_corpus(tmp_path, PAIRS[:100])
    assert run_make_data(tmp_path).returncode == 0
    first_contents = read_file_contents(work / "shards")

    write_corpus(tmp_path, PAIRS)
    (work / "lexicon.txt").write_text("car bagnole\n")
    assert run_make_data(tmp_path).returncode == 0
    assert read_file_contents(work / "shards") != first_contents
    assert (work / "lexicon.txt").read_text() == "car bagnole\n"

    create_checkpoint(work / "run")
    trained_contents = read_file_contents(work, "[!.]*/[!.]*/*part-*")
    write_corpus(tmp_path, PAIRS[:100])
    result = run_make_data(tmp_path)
    assert result.returncode != 0
    assert "WORK=" in result.stderr
    assert read_file_contents(work, "[!.]*/[!.]*/*part-*") == trained_contents
    assert len((work / "data" / "corpus.en").read_text().splitlines()) == len(PAIRS)


@pytest.mark.parametrize("run_name", ["run", "table/1000-tokens/system", "table/1000-tokens/system/trials/0.1"])
def test_changed_option_is_rejected_if_run_exists(stored_work, run_name):
    shutil.rmtree(stored_work / "run")
    create_checkpoint(stored_work / run_name)
    original_contents = read_file_contents(stored_work / "shards")
    result = invoke_generate(stored_work, "--seed", 1)
    assert result.exit_code == 1
    assert all(text in result.stderr for text in ("seed", run_name, "WORK="))
    assert read_file_contents(stored_work / "shards") == original_contents
    assert "up to date" in invoke_generate(stored_work).stderr
    assert invoke_generate(stored_work, "--seed", 1, "--overwrite").exit_code == 0


def test_changed_corpus_is_rejected_if_run_exists(tmp_path):
    options = ["--overwrite-unused", tmp_path]
    invoke_align(write_corpus(tmp_path, PAIRS), tmp_path / "aligned", *options)
    create_checkpoint(tmp_path / "run")
    original_contents = read_file_contents(tmp_path / "aligned", "*/*.arrow")
    assert "WORK=" in invoke_align(write_corpus(tmp_path, PAIRS[1:]), tmp_path / "aligned", *options).stderr
    assert read_file_contents(tmp_path / "aligned", "*/*.arrow") == original_contents


def test_stored_run_resumes_after_test_rows_are_added(stored_work):
    assert invoke_generate(stored_work, "--sweep", 0.3, "--stripped").exit_code == 0
    assert read_rows(stored_work / "shards", "test", "switched-30")
    max_steps = json.loads((stored_work / "run" / "config.json").read_text())["train"]["max_steps"] + 1
    assert nmttrain.train(stored_work / "shards", out=stored_work / "run", max_steps=max_steps)["step"] == max_steps


def test_shard_with_same_rows_keeps_its_bytes(stored_work):
    shard_path = next(stored_work.glob("shards/train/*.parquet"))
    pq.write_table(pq.read_table(shard_path), shard_path, compression="gzip")  # Like another version of pyarrow.
    original_bytes = shard_path.read_bytes()
    assert invoke_generate(stored_work, "--stripped").exit_code == 0
    assert shard_path.read_bytes() == original_bytes
    assert "up to date" in invoke_generate(stored_work, "--stripped").stderr


def test_fetched_file_is_updated_until_run_exists(tmp_path):
    def fetch_text(text):
        (tmp_path / "train.en").write_text(text)
        cswgen.fetch(out=work / "data", files={"train.en": ""}, data=tmp_path, overwrite_unused=work)
        return (work / "data" / "train.en").read_text()

    work = tmp_path / "work"
    assert [fetch_text("first"), fetch_text("second")] == ["first", "second"]
    create_checkpoint(work / "run")
    with pytest.raises(cswgen.UserError, match="WORK="):
        fetch_text("third")
    (work / "data" / "train.en").write_text("edited")
    assert fetch_text("second") == "edited"
