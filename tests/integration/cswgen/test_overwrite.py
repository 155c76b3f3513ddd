"""`--overwrite` replaces only cswgen's own files, and only with complete output."""

import gzip
import shutil

import pytest

from tests.integration.cswgen.support import invoke_align, invoke_cli
from tests.support import read_file_contents, read_sample_pairs, write_corpus

PAIRS = read_sample_pairs()[:100]


def test_other_settings_need_overwrite_and_user_files_survive(aligned, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    generate = ["generate", aligned, "--out", tmp_path, "--workers", 1, "--variants"]
    assert invoke_cli(*generate, 1).exit_code == 0
    original_contents = read_file_contents(tmp_path)
    assert "up to date" in invoke_cli(*generate, 1).stderr
    assert "variants" in invoke_cli(*generate, 2).stderr
    assert invoke_cli(*generate, 2, "--overwrite", "--dictionary", f"en-fr={tmp_path / 'notes.txt'}").exit_code == 1
    assert read_file_contents(tmp_path) == original_contents
    assert invoke_cli(*generate, 2, "--overwrite").exit_code == 0
    assert read_file_contents(tmp_path) != original_contents
    (tmp_path / "train" / "own.parquet").write_text("mine")
    assert "own.parquet" in invoke_cli(*generate, 3, "--overwrite").stderr
    assert (tmp_path / "notes.txt").read_text() == (tmp_path / "train" / "own.parquet").read_text() == "mine"


@pytest.mark.parametrize("name", ["part-0.parquet", "en-fr.part-00000.parquet.bak", "en-fr.part-00001.parquet"])
def test_generate_rejects_user_file_named_like_shard(aligned, shards, tmp_path, name):
    output_directory = shutil.copytree(shards, tmp_path / "shards")
    (output_directory / "train" / name).write_text("user data")
    original_contents = read_file_contents(output_directory, "train/*")
    result = invoke_cli("generate", aligned, "--out", output_directory, "--variants", 1, "--overwrite")
    assert result.exit_code == 1
    assert name in result.stderr
    assert read_file_contents(output_directory, "train/*") == original_contents


def test_align_rejects_user_file_that_new_output_would_replace(tmp_path):
    corpus = write_corpus(tmp_path, PAIRS)
    invoke_align(corpus, tmp_path / "aligned")
    user_file = tmp_path / "aligned" / "test" / "part-00000.arrow"
    user_file.parent.mkdir()
    user_file.write_text("user data")
    assert str(user_file) in invoke_align(corpus, tmp_path / "aligned", "--holdout", 5, "--overwrite").stderr
    assert user_file.read_text() == "user data"


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_corrupt_input_leaves_aligned_corpus_intact(tmp_path, suffix):
    invoke_align(write_corpus(tmp_path, PAIRS), tmp_path / "aligned")
    original_contents = read_file_contents(tmp_path / "aligned", "**/*.json")
    original_contents |= read_file_contents(tmp_path / "aligned", "**/*.arrow")
    compressed = gzip.compress(b"red car\tvoiture rouge\n" * 1000)
    corrupt_path = tmp_path / f"corrupt.tsv.{suffix}"
    corrupt_path.write_bytes(compressed[:-20] if suffix == "gz" else b"\x28\xb5\x2f\xfd" + compressed)
    assert "Cannot read" in invoke_align(corrupt_path, tmp_path / "aligned", "--overwrite").stderr
    contents = read_file_contents(tmp_path / "aligned", "**/*.json")
    assert contents | read_file_contents(tmp_path / "aligned", "**/*.arrow") == original_contents
