import numpy as np
import pytest

import nmttrain
from nmttrain.inference import ctranslate2_device
from nmttrain.models.serialization import save_model
from tests.training_support import create_config, create_examples, create_metadata, create_model, create_tokenizer

TEXTS = [create_tokenizer().decode(token_ids) for token_ids in create_examples(4).sources.tolist()]


def save_and_export(directory, settings=()):
    config = create_config({"model.decoder_layers": 2} | dict(settings))
    model = create_model(config)
    model.embedding.data[:258] *= 0.1  # So that it generates letters, and not single bytes.
    save_model(model, create_metadata(config), directory / "model")
    return nmttrain.export(directory, out=directory / "export")


@pytest.mark.parametrize(
    "architecture",
    [
        {},
        {"model.norm": "post", "model.tags": "true-bilingual"},
        {"model.positions": "learned", "model.embedding_norm": True, "model.tags": "mrasp2"},
    ],
)
def test_export_gives_the_torch_models_output(tmp_path, architecture):
    exported = nmttrain.Translator.load(save_and_export(tmp_path, architecture), "cpu")
    original = nmttrain.Translator.load(tmp_path, "cpu")
    expected = original.translate(TEXTS, "fr", beam=1)
    assert len(set(expected)) > 3
    assert exported.translate(TEXTS, "fr", beam=1) == expected
    np.testing.assert_allclose(exported.embed([*TEXTS, ""]), original.embed([*TEXTS, ""]), atol=1e-4)


def test_export_uses_the_cpu_on_a_gpu_machine_without_cublas(tmp_path, monkeypatch):
    export = save_and_export(tmp_path)
    expected = nmttrain.translate(export, TEXTS, to="fr", device="cpu")
    monkeypatch.setattr("ctranslate2.get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(ctranslate2_device, "_CUBLAS_LIBRARY", "libcublas.so.absent")
    assert nmttrain.translate(export, TEXTS, to="fr") == expected
    with pytest.raises(nmttrain.UserError, match="pip install nvidia-cublas-cu12"):
        nmttrain.Translator.load(export, "cuda")
