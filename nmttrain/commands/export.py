"""`nmttrain export`: from a trained model to a CTranslate2 model."""

from pathlib import Path

from cswcommon.errors import UserError
from nmttrain.inference.ctranslate2_converter import QUANTIZATIONS, write_export
from nmttrain.models.metadata import EXPORTED_WEIGHTS_FILE, METADATA_FILE, ModelMetadata, find_model_directory
from nmttrain.models.serialization import load_model
from nmttrain.models.training_record import TrainingRecord


def export(model: str | Path, *, out: str | Path, quantize: str | None = None) -> Path:
    """Export the run or model directory `model` to the directory `out`, and return `out`.

    `quantize` is int8, float16, or None for float32. `out` must be absent, empty, or an earlier export.
    """
    if quantize is not None and quantize not in QUANTIZATIONS:
        raise UserError(f"quantize (--quantize) must be {' or '.join(QUANTIZATIONS)}, got {quantize!r}.")
    model_directory = find_model_directory(model)
    output_directory = Path(out)
    _check_output_directory(output_directory)
    metadata = ModelMetadata.load(model_directory)
    write_export(load_model(model_directory, metadata), metadata, output_directory, quantize)
    TrainingRecord(model_directory).copy_to(output_directory)
    return output_directory


def _check_output_directory(directory: Path) -> None:
    """Raise `UserError` unless `directory` is absent, empty, or an export."""
    has_entries = directory.exists() and any(directory.iterdir())
    is_export = (directory / METADATA_FILE).exists() and (directory / EXPORTED_WEIGHTS_FILE).exists()
    if has_entries and not is_export:
        raise UserError(f"{directory} holds something other than an export. Use another --out.")
