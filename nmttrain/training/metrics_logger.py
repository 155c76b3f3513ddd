"""A run's progress output: metrics.jsonl, TensorBoard curves if that is installed, and a progress bar."""

import importlib
import importlib.util
import json
import logging
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tqdm.contrib.logging import logging_redirect_tqdm

from cswcommon.progress import create_progress_bar

METRICS_FILE = "metrics.jsonl"
_BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar:20}| {remaining} left{postfix}"


class MetricsLogger(ExitStack):
    def __init__(self, run_directory: Path, step: int, budget_fraction: float) -> None:
        """Continue the logs from `step`. Later records, from a run killed after its last checkpoint, are dropped."""
        super().__init__()
        self._file = self.enter_context((run_directory / METRICS_FILE).open("a+b"))
        self._file.seek(0)
        kept_lines = (line for line in self._file if line.endswith(b"\n") and json.loads(line)["step"] <= step)
        self._file.truncate(sum(map(len, kept_lines)))
        self._summary_writer = None
        if importlib.util.find_spec("tensorboard"):
            writer_class = importlib.import_module("torch.utils.tensorboard").SummaryWriter
            writer = writer_class(str(run_directory / "tensorboard"), purge_step=step + 1)
            self._summary_writer = self.enter_context(writer)
        bar_options = {"bar_format": _BAR_FORMAT, "smoothing": 0, "miniters": 0}
        self._bar = self.enter_context(create_progress_bar("Training", total=1, initial=budget_fraction, **bar_options))
        package_logger = logging.getLogger("nmttrain")
        if package_logger.handlers and sys.stderr.isatty():
            self.enter_context(logging_redirect_tqdm([package_logger]))

    def update_progress(self, budget_fraction: float) -> None:
        self._bar.update(min(1.0, budget_fraction) - self._bar.n)

    def log_metrics(self, step: int, metrics: dict[str, Any]) -> None:
        """Append one record. `metrics` must include cross_entropy, target_tokens and train_seconds, for the bar."""
        self._file.write(json.dumps({"step": step, **metrics}).encode() + b"\n")
        self._file.flush()
        if self._summary_writer:
            for name, value in metrics.items():
                self._summary_writer.add_scalar(name, value, step)
        tokens_per_second = metrics["target_tokens"] / metrics["train_seconds"]
        status = f"step {step:,}, loss {metrics['cross_entropy']:.2f}, {tokens_per_second:,.0f} tokens/s"
        self._bar.set_postfix_str(status, refresh=False)
