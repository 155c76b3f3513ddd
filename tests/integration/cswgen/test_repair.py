"""Rerunning `align` or `generate` repairs a file whose content is damaged, but whose size is not."""

import json
import shutil

import pytest

import cswgen
from tests.support import REPOSITORY_ROOT, read_file_contents, read_rows, read_sample_pairs, write_corpus


def zero_block(path):
    content = bytearray(path.read_bytes())
    length = min(4096, len(content) // 4)
    start = len(content) // 3
    content[start : start + length] = bytes(length)
    path.write_bytes(content)


def remove_checksums(directory):
    """Make the manifest and the completion markers like those of 0.2.0."""
    for path in directory.rglob("*.json"):
        content = json.loads(path.read_text())
        del content["checksums"]
        path.write_text(json.dumps(content))


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("name", ["train/part-00000.arrow", "words/part-00001.arrow"])
def test_damaged_aligned_part_is_refused_by_generate_and_repaired_by_align(tmp_path, name, has_checksums):
    aligned = tmp_path / "aligned"
    options = {"langs": "en,fr", "train": write_corpus(tmp_path, read_sample_pairs()[:300]), "holdout": 10}
    cswgen.align(out=aligned, **options)
    expected = read_file_contents(aligned, "*/*.arrow")
    if not has_checksums:
        remove_checksums(aligned)
    zero_block(aligned / name)
    with pytest.raises(cswgen.UserError, match=r"is damaged\. Run the same `cswgen align`"):
        cswgen.generate(aligned, out=tmp_path / "shards")
    cswgen.align(out=aligned, **options)
    assert read_file_contents(aligned, "*/*.arrow") == expected


@pytest.mark.parametrize("has_run", [False, True])
def test_damaged_shard_is_repaired_by_generate(aligned, tmp_path, has_run):
    shards = tmp_path / "shards"
    options = {"out": shards, "variants": 1, "overwrite_unused": tmp_path}
    cswgen.generate(aligned, **options)
    expected = read_file_contents(shards)
    if has_run:
        (tmp_path / "run/model").mkdir(parents=True)
        (tmp_path / "run/model/model.safetensors").touch()
    zero_block(shards / "train/en-fr.part-00000.parquet")
    cswgen.generate(aligned, **options)
    assert read_file_contents(shards) == expected


def test_damaged_shard_of_0_2_0_is_repaired_by_generate(tmp_path):
    release = REPOSITORY_ROOT / "tests/stored/0.2.0"
    shards = shutil.copytree(release / "shards", tmp_path / "shards")
    zero_block(shards / "train/en-fr.part-00000.parquet")
    cswgen.generate(release / "aligned", out=shards, variants=1)
    assert read_rows(shards) == read_rows(release / "shards")
