"""Saving and loading a model directory: the weights, beside their `ModelMetadata`."""

from pathlib import Path

from cswcommon.errors import UserError
from nmttrain.models.base import Seq2SeqModel
from nmttrain.models.metadata import WEIGHTS_FILE, ModelMetadata
from nmttrain.models.tensor_files import load_tensors
from nmttrain.models.transformer import Transformer


def save_model(model: Seq2SeqModel, metadata: ModelMetadata, directory: Path) -> None:
    """Write a model directory. The metadata goes last, because it marks the directory as a model."""
    model.save(directory)
    metadata.save(directory)


def load_model(directory: Path, metadata: ModelMetadata) -> Transformer:
    """Return the model that `metadata` describes, with the weights in `directory`, on the CPU."""
    if not (directory / WEIGHTS_FILE).is_file():
        raise UserError(f"{directory} has no {WEIGHTS_FILE}. Give a run or its model directory, not an export.")
    model = Transformer(metadata.model_config, metadata.tokenizer.vocabulary_size)
    try:
        model.load_state_dict(load_tensors(directory / WEIGHTS_FILE))
    except RuntimeError as error:
        raise UserError(f"The files in {directory} are not all from one model. Copy it again.") from error
    return model
