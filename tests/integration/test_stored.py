"""What earlier releases stored must still open. Each directory in tests/stored was written by that release."""

import json
import shutil

import numpy as np
import pytest

import cswgen
import nmttrain
from tests.support import REPOSITORY_ROOT, read_rows

STORED_DIRECTORY = REPOSITORY_ROOT / "tests" / "stored"


@pytest.fixture(params=sorted(STORED_DIRECTORY.iterdir()), ids=lambda path: path.name)
def release_directory(request, tmp_path):
    """A writable copy of one release's files, named after its version."""
    return shutil.copytree(request.param, tmp_path / request.param.name)


def read_json(path):
    return json.loads(path.read_text())


def generate_as_released(release_directory, output_directory):
    """Run `generate` with the options that reproduce the stored shards. 0.1.0 had no noisy rows."""
    options = {"kinds": "parallel,switched"} if release_directory.name == "0.1.0" else {}
    return cswgen.generate(release_directory / "aligned", out=output_directory, variants=1, workers=1, **options)


def test_aligned_corpus_gives_the_released_links_and_rows(release_directory, tmp_path):
    expected = read_json(release_directory / "expected.json")
    assert list(cswgen.export(release_directory / "aligned", format="pharaoh")) == expected["pharaoh"]
    generate_as_released(release_directory, tmp_path / "new")
    for split in ("train", "valid", "test"):
        assert read_rows(tmp_path / "new", split) == read_rows(release_directory / "shards", split)


def test_shards_give_statistics_and_a_report_and_are_up_to_date(release_directory, tmp_path):
    shard_directory = release_directory / "shards"
    assert cswgen.stats(shard_directory)["statistics"]["switched"]["cmi"] > 0
    assert "<mark" in cswgen.report(shard_directory, out=tmp_path / "report.html").read_text()
    expected_manifest = read_json(shard_directory / "manifest.json")
    assert generate_as_released(release_directory, shard_directory) == expected_manifest


def test_model_embeds_as_released_and_preserves_urls(release_directory):
    expected = read_json(release_directory / "expected.json")
    translator = nmttrain.Translator.load(release_directory / "run")
    assert np.allclose(translator.embed(expected["texts"]), expected["embeddings"], atol=1e-3)
    assert "https://example.org/a" in translator.translate("See https://example.org/a now.", "fr").split()


def test_run_resumes_with_its_original_settings(release_directory):
    run_directory = release_directory / "run"
    max_steps = read_json(run_directory / "config.json")["train"]["max_steps"] + 3
    assert nmttrain.train(release_directory / "shards", out=run_directory, max_steps=max_steps)["step"] == max_steps
    data_config = read_json(run_directory / "config.json")["data"]
    expected = (0, 0) if release_directory.name == "0.1.0" else (0.03, None)
    assert (data_config["placeholder_share"], data_config["renamed_share"]) == expected


@pytest.mark.parametrize("model_name", ["run", "export"])
def test_0_2_0_model_translates_and_embeds_as_released(model_name):
    expected = read_json(STORED_DIRECTORY / "0.2.0" / "expected.json")
    translator = nmttrain.Translator.load(STORED_DIRECTORY / "0.2.0" / model_name, device="cpu")
    assert translator.translate(expected["texts"], "fr", beam=1) == expected["translations"]
    assert np.allclose(translator.embed(expected["texts"]), expected["embeddings"], atol=1e-3)
