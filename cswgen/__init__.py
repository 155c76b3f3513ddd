"""Code-switched training data from ordinary parallel text. Each command is a function of the same name."""

# Imported on first use, so that `--help` does not wait for numba or torch.
__lazy_modules__ = [
    "cswgen.commands.align",
    "cswgen.commands.export",
    "cswgen.commands.fetch",
    "cswgen.commands.generate",
    "cswgen.commands.lexicon",
    "cswgen.commands.preview",
    "cswgen.commands.report",
    "cswgen.commands.stats",
]

from cswcommon.errors import UserError
from cswgen.commands.align import align
from cswgen.commands.export import export
from cswgen.commands.fetch import fetch
from cswgen.commands.generate import generate
from cswgen.commands.lexicon import lexicon
from cswgen.commands.preview import preview
from cswgen.commands.report import report
from cswgen.commands.stats import stats

__all__ = ["UserError", "align", "export", "fetch", "generate", "lexicon", "preview", "report", "stats"]
