import json
import shutil

import pandas as pd
import pyarrow.parquet as pq

import cswgen
from cswcommon.shards import SCHEMA
from tests.integration.cswgen.support import invoke_align, invoke_cli
from tests.support import DATA_DIRECTORY, read_file_contents, read_rows, read_sample_pairs, write_corpus

PAIRS = read_sample_pairs()[:200]


def test_shards_have_documented_format(shards):
    shard_path = next(shards.glob("train/*.parquet"))
    assert pq.read_schema(shard_path).equals(SCHEMA)
    frame = pd.read_parquet(shards / "train")
    assert (frame.group != frame.group.shift()).sum() == frame.group.nunique()
    assert frame.variant.isna().equals(frame.kind == "parallel")
    assert set(frame.target) <= {text for pair in read_sample_pairs() for text in pair}
    assert not set(frame.source[frame.kind == "switched"]) & set(frame.target)
    row_counts = json.loads((shards / "manifest.json").read_text())["rows"]["train"]
    assert {kind: sum(counts.values()) for kind, counts in row_counts.items()} == frame.kind.value_counts().to_dict()
    file = pq.ParquetFile(shard_path)
    assert not set(file.read_row_group(0)["group"].to_pylist()) & set(file.read_row_group(1)["group"].to_pylist())


def test_options_do_not_change_held_out_rows(aligned, shards, tmp_path):
    cswgen.generate(aligned, out=tmp_path, kinds="parallel", rate=0.5, seed=7, workers=1)
    assert read_file_contents(tmp_path, "test/*") == read_file_contents(shards, "test/*")
    assert not read_rows(tmp_path, kind="switched")


def test_text_is_preserved_and_held_out_pairs_are_not_filtered(tmp_path):
    unusual_pairs = [
        ("R&D [v2] a|||b x@@ <2fr> </s> DOTMULTI ▁", "l’eau d'ici, « oui » 10\xa0000"),
        ("don't", "ọ̀rọ̀ नमस्ते"),
    ]
    test_pairs = [("", "x"), ("a " * 1100 + "b", "y"), ("Yes", "Yes"), ("", ""), ("Yes", "Yes")]
    test_corpus = write_corpus(tmp_path, test_pairs, name="test")
    invoke_align(write_corpus(tmp_path, PAIRS + unusual_pairs), tmp_path / "aligned", "--test", test_corpus)
    cswgen.generate(tmp_path / "aligned", out=tmp_path / "shards", workers=1)
    for split, expected in (("train", PAIRS + unusual_pairs), ("test", test_pairs)):
        rows = read_rows(tmp_path / "shards", split, "parallel")
        assert [(row["source"], row["target"]) for row in rows if row["source_lang"] == "en"] == expected


def test_reversed_and_recased_test_pairs_are_removed_from_training(tmp_path):
    test_corpus = write_corpus(tmp_path, [PAIRS[0][::-1], (PAIRS[1][0].upper(), "autre")], name="test")
    invoke_align(write_corpus(tmp_path, PAIRS), tmp_path / "aligned", "--test", test_corpus)
    assert cswgen.generate(tmp_path / "aligned", out=tmp_path / "shards", workers=1)["dropped"]["held_out"] == 2
    assert not {row["target"] for row in read_rows(tmp_path / "shards")} & {*PAIRS[0], *PAIRS[1]}


def test_corpus_without_switchable_units_is_rejected(tmp_path):
    invoke_align(write_corpus(tmp_path, [("Yes", "Oui"), ("No", "Non"), ("a", "a")]), tmp_path / "aligned")
    result = invoke_cli("generate", tmp_path / "aligned", "--out", tmp_path / "shards")
    assert result.exit_code == 1
    assert "2 records" in result.stderr
    assert "1 identical" in result.stderr


def test_dictionary_in_reverse_language_order_is_rejected(aligned, tmp_path):
    dictionary = f"fr-en={DATA_DIRECTORY / 'dictionary.en-fr.txt'}"
    result = invoke_cli("generate", aligned, "--out", tmp_path / "shards", "--dictionary", dictionary)
    assert "--dictionary en-fr=" in result.stderr


def test_later_format_version_is_rejected(aligned, tmp_path):
    shutil.copytree(aligned, tmp_path / "aligned")
    manifest_path = tmp_path / "aligned" / "manifest.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"format_version": 99}))
    assert "Upgrade" in invoke_cli("generate", tmp_path / "aligned", "--out", tmp_path / "shards").stderr
