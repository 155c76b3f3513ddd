"""Train, run and score a Transformer with an aligned encoder. Each command is a function of the same name."""

# Imported on first use, so that `--help` does not wait for numba or torch.
__lazy_modules__ = [
    "nmttrain.commands.compare",
    "nmttrain.commands.evaluate",
    "nmttrain.commands.export",
    "nmttrain.commands.report",
    "nmttrain.commands.train",
    "nmttrain.commands.translate",
    "nmttrain.inference.translator",
]

from cswcommon.errors import UserError
from nmttrain.commands.compare import compare
from nmttrain.commands.evaluate import eval
from nmttrain.commands.export import export
from nmttrain.commands.report import report
from nmttrain.commands.train import train
from nmttrain.commands.translate import translate
from nmttrain.inference.translator import Translator

__all__ = ["Translator", "UserError", "compare", "eval", "export", "report", "train", "translate"]
