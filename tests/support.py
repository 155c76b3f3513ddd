"""Helpers shared by the tests of both packages."""

import subprocess
import sys
import time
from pathlib import Path

import pyarrow.parquet as pq

REPOSITORY_ROOT = Path(__file__).parent.parent
DATA_DIRECTORY = REPOSITORY_ROOT / "data"
SMALL_MODEL_SETTINGS = {
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "model.width": 32,
    "model.feed_forward": 48,
    "model.heads": 2,
    "subwords.merges": 100,
    "train.validation_rows": 20,
}


def write_corpus(directory, pairs, langs=("en", "fr"), name="corpus"):
    for language, side in zip(langs, zip(*pairs, strict=True), strict=True):
        (directory / f"{name}.{language}").write_bytes("".join(line + "\n" for line in side).encode())
    return directory / name


def read_sample_pairs(name="en-fr", langs=("en", "fr")):
    return list(
        zip(*((DATA_DIRECTORY / f"{name}.{language}").read_text().splitlines() for language in langs), strict=True)
    )


def read_rows(shards, split="train", kind=None):
    return [row for row in pq.read_table(shards / split).to_pylist() if kind in (None, row["kind"])]


def read_file_contents(directory, pattern="*/*.parquet"):
    return {path.relative_to(directory): path.read_bytes() for path in directory.glob(pattern)}


def build_command(program, *arguments):
    return [sys.executable, "-m", program, *map(str, arguments)]


def run_command(program, *arguments, **options):
    return subprocess.run(
        build_command(program, *arguments), capture_output=True, encoding="utf-8", cwd=REPOSITORY_ROOT, **options
    )


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
