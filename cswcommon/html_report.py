"""Self-contained HTML pages. Templates escape everything, and pages can neither run scripts nor load resources."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cswcommon.errors import UserError
from cswcommon.files import write_lines
from cswcommon.terminal_table import is_numeric

# The Okabe-Ito palette, which color-blind readers can distinguish.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_GENERATOR_TAG = '<meta name="generator" content="{}">'
_GENERATOR_TAG_SEARCH_BYTES = 1000
_FIGURE_INCHES = (4.8, 3.3)
_AXES_RECTANGLE = (0.13, 0.14, 0.84, 0.83)  # Left, bottom, width and height, as fractions of the figure.
_CHART_STYLE: Any = {
    "svg.fonttype": "none",  # Leave text to the browser, whose fonts cover every script.
    "svg.hashsalt": "cswgen",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={COLORS}) + cycler(linestyle={('-', '--', ':') * 2})",
    "legend.frameon": False,
}


class Charts(list[dict[str, str]]):
    """The input of the templates' `charts` macro: a `title` and an image `source` for each chart."""

    @contextmanager
    def draw(self, title: str, x_label: str, y_label: str) -> Iterator[Axes]:
        """Yield empty axes to plot on, then append the chart as an inline SVG, with a legend if it has labels."""
        svg = io.BytesIO()
        with matplotlib.rc_context(_CHART_STYLE):
            figure = Figure(_FIGURE_INCHES)
            axes = figure.add_axes(_AXES_RECTANGLE, xlabel=x_label, ylabel=y_label)
            yield axes
            if axes.get_legend_handles_labels()[0]:
                axes.legend()
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        encoded_svg = base64.b64encode(svg.getvalue()).decode()
        self.append({"title": title, "source": f"data:image/svg+xml;base64,{encoded_svg}"})


def check_replaceable(path: Path, program: str) -> None:
    """Raise `UserError` unless `path` is absent, empty, or an earlier report of `program` (cswgen or nmttrain)."""
    if path.is_dir():
        raise UserError(f"{path} is a directory. Name a file to write, like {path / 'report.html'}.")
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if _GENERATOR_TAG.format(program).encode() not in file.read(_GENERATOR_TAG_SEARCH_BYTES):
                raise UserError(f"{path} exists, and is not a report of {program}'s. Use another --out.")


def write_page(path: Path, program: str, **variables: Any) -> Path:
    """Render `reporting/templates/report.html` of the package `program` with `variables` into `path`. Return `path`."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(package) for package in (f"{program}.reporting", "cswcommon")])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.tests["numeric"] = is_numeric
    write_lines(path, [environment.get_template("report.html").render(program=program, colors=COLORS, **variables)])
    return path
