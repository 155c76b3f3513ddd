"""`nmttrain report`: from a run and its evaluations to one HTML page."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cswcommon.html_report import check_replaceable
from nmttrain.commands.evaluate import eval
from nmttrain.evaluation.output_directory import list_current_evaluations
from nmttrain.inference.translator import Translator
from nmttrain.models.metadata import is_run_directory
from nmttrain.reporting.run_report import PROGRAM_NAME, write_run_report
from nmttrain.training.metrics_logger import METRICS_FILE


def report(
    model: str | Path,
    *,
    out: str | Path,
    data: str | Path | None = None,
    test: str | Path | None = None,
    langs: str | Sequence[str] = (),
    device: str = "auto",
    **evaluation_options: Any,
) -> Path:
    """Write the report on `model` to the file `out`, and return its path.

    It scores `data` or `test` as `eval` does, with `evaluation_options`. Without either, it shows the saved scores.
    """
    output_path = Path(out)
    check_replaceable(output_path, PROGRAM_NAME)
    translator = Translator.load(model, device)
    with tempfile.TemporaryDirectory() as temporary_directory:
        if data is None and test is None:
            evaluations = list_current_evaluations(Path(model))
        else:
            if not is_run_directory(model):  # The page needs the outputs, which `eval` does not save in a model.
                evaluation_options["out"] = temporary_directory
            evaluation = eval(model, data=data, test=test, langs=langs, sweep=True, device=device, **evaluation_options)
            evaluations = [evaluation]
        write_run_report(output_path, str(model), translator, Path(model, METRICS_FILE), evaluations)
    return output_path
