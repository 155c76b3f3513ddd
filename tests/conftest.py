import os
import shutil

import pytest

import cswgen
import nmttrain
from tests.support import DATA_DIRECTORY

if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it once, when torch first imports it.


@pytest.fixture(scope="session")
def aligned(tmp_path_factory):
    """The English-French sample, aligned."""
    output_directory = tmp_path_factory.mktemp("sample") / "aligned"
    splits = {"train": DATA_DIRECTORY / "en-fr", "valid": DATA_DIRECTORY / "valid", "test": DATA_DIRECTORY / "test"}
    cswgen.align(langs="en,fr", out=output_directory, workers=1, **splits)
    return output_directory


@pytest.fixture(scope="session")
def shards(aligned):
    cswgen.generate(aligned, out=aligned.with_name("shards"), variants=4, workers=1)
    return aligned.with_name("shards")


@pytest.fixture(scope="session")
def run(shards):
    """A small model that has learned the sample."""
    architecture = {"encoder_layers": 2, "decoder_layers": 2, "width": 64, "feed_forward": 128, "heads": 4}
    nmttrain.train(shards, out=shards.with_name("run"), max_steps=450, device="cpu", settings={"model": architecture})
    return shards.with_name("run")
