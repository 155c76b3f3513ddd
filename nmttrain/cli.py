"""The `nmttrain` command line. Each command passes its options to one API function, and prints the result."""

# Imported on first use, so that `--help` does not wait for numpy or torch.
__lazy_modules__ = [
    "nmttrain.commands.translate",
    "nmttrain.config",
    "nmttrain.models.metadata",
    "nmttrain.reporting.markdown",
    "nmttrain.reporting.score_table",
    "nmttrain.training.validation",
]

import json
import os
import sys
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

import nmttrain
from cswcommon.cli import PATH_TYPE, CommandGroup, RecipeCommand, combine_options, drop_unset_options, encoding_option
from nmttrain.commands.translate import translate_stream
from nmttrain.config import flatten_sections, parse_assignments
from nmttrain.models.metadata import MODEL_DIRECTORY
from nmttrain.reporting.markdown import format_comparison_markdown
from nmttrain.reporting.score_table import format_evaluation
from nmttrain.training.validation import format_scores

_model_argument = click.argument("model", metavar="RUN", type=PATH_TYPE)
_device_option = click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), help="[default: cuda if there is one]"
)
_beam_option = click.option(
    "--beam", type=click.IntRange(1), default=5, show_default=True, help="Beam size; 1 is greedy."
)
_max_tokens_option = click.option("--max-tokens", type=int, help="Budget in target tokens.")
_max_minutes_option = click.option("--max-minutes", type=float, help="Budget in minutes, added up over reruns.")
_evaluation_options = combine_options(
    click.option("--data", type=PATH_TYPE, metavar="SHARDS", help="Score a split of these shards, plain and mixed."),
    click.option("--split", type=click.Choice(["test", "valid"]), help="[default: test]"),
    click.option(
        "--test", metavar="CORPUS", help="A table with a mixed column, or any corpus that `cswgen align` reads."
    ),
    click.option("--langs", metavar="A,B,...", help="The languages of --test.  [default: by its header]"),
    click.option("--columns", metavar="A,B|mixed=A,LANG=B", help="The columns of --test, by name or number."),
    click.option("--tokenize", metavar="NAME", help="sacreBLEU's tokenizer.  [default: by the references' script]"),
    _beam_option,
    encoding_option,
    _device_option,
)


@click.group(cls=CommandGroup)
@click.version_option(package_name="cswgen")
def main() -> None:
    """Train, run and score a translator for plain and code-switched text."""


@main.command(cls=RecipeCommand)
@click.option("--data", multiple=True, required=True, metavar="SHARDS[:WEIGHT]", help="Parquet shards. May repeat.")
@click.option("--out", type=PATH_TYPE, required=True, help="The run directory.")
@click.option("--config", type=PATH_TYPE, help="A TOML file of settings.")
@click.option("--set", "assignments", multiple=True, metavar="SECTION.KEY=VALUE", help="One setting. May repeat.")
@click.option("--settings", type=click.UNPROCESSED, hidden=True)  # A recipe's [train.settings].
@click.option(
    "--preset", metavar="NAME", help="tiny, quick, compact, small, base or mrasp2.  [default: by corpus and budget]"
)
@click.option("--max-steps", type=int, help="Budget in optimizer steps.  [default: by corpus size]")
@_max_tokens_option
@_max_minutes_option
@click.option("--seed", type=int, help="[default: 0]")
@click.option("--optimizer", metavar="muon|adam", help="[default: muon]")
@click.option(
    "--batch-tokens", type=int, help="Target tokens per step, over all ranks.  [default: by corpus and device]"
)
@click.option("--directions", metavar="A-B,...", help="Train only on these, like en-de,de-en.")
@click.option("--init-from", type=PATH_TYPE, metavar="RUN", help="Fine-tune this model.")
@_device_option
def train(assignments: tuple[str, ...], settings: dict[str, Any] | None, **options: Any) -> None:
    """Train a model. Running the same command again resumes it."""
    overrides = flatten_sections(settings or {}) | parse_assignments(assignments)
    result = nmttrain.train(settings=overrides, **drop_unset_options(options))
    is_main_process = os.environ.get("RANK", "0") == "0"
    if is_main_process:
        click.echo(_format_training_summary(result, options["out"]))


def _format_training_summary(result: Mapping[str, Any], run_directory: Path) -> str:
    """Return two lines about the `result` of `train`: how long it trained, and which weights it kept."""
    steps = f"{result['step']:,} steps"
    if result["stopped_early"]:
        steps += " (stopped early: validation no longer improved)"
    duration = timedelta(seconds=round(result["seconds"]))
    best_validation = result["best"]
    weights = "the last weights"
    if best_validation:
        weights = f"{best_validation['weights']}: {format_scores(best_validation)}"
    return (
        f"{steps}, {result['target_tokens']:,} target tokens, {duration}; "
        f"{result['rows_too_long']:,} rows left out as too long.\n"
        f"{run_directory / MODEL_DIRECTORY} holds {weights}."
    )


@main.command()
@_model_argument
@click.option("--to", required=True, metavar="LANG", help="The target language.")
@click.option("--from", "source", metavar="LANG", help="The source language. Only mRASP2's tags use it.")
@_beam_option
@encoding_option
@_device_option
def translate(model: Path, **options: Any) -> None:
    """Translate stdin to stdout, one line for each line. RUN may also be a model directory or an export."""
    for translations in translate_stream(model, sys.stdin.buffer, "stdin", **drop_unset_options(options)):
        sys.stdout.writelines(translation + "\n" for translation in translations)
        sys.stdout.flush()


@main.command("eval", cls=RecipeCommand)
@click.argument("model", metavar="[RUN]", type=PATH_TYPE, required=False)
@_evaluation_options
@click.option(
    "--hypotheses", multiple=True, metavar="[LANG=]FILE", help="Another system's translations of --test. May repeat."
)
@click.option("--sweep", is_flag=True, help="Also score the mixing rates of `cswgen generate --sweep`.")
@click.option("--compare", type=PATH_TYPE, metavar="RUN", help="Test against another model, by paired bootstrap.")
@click.option("--out", type=PATH_TYPE, help="The directory for the outputs and scores.  [default: under RUN/eval]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
def evaluate(as_json: bool, **options: Any) -> None:
    """Score a model, or --hypotheses, with sacreBLEU and chrF, beside the score for copying the input."""
    evaluation = nmttrain.eval(**drop_unset_options(options))
    if as_json:
        click.echo(json.dumps(evaluation, ensure_ascii=False, indent=1))
    else:
        click.echo(format_evaluation(evaluation))


@main.command()
@_model_argument
@click.option("--out", type=PATH_TYPE, required=True, help="The HTML file to write.")
@_evaluation_options
def report(**options: Any) -> None:
    """Write one HTML page about a run. Without --data or --test, its scores are those that eval has saved."""
    report_path = nmttrain.report(**drop_unset_options(options))
    click.echo(f"Wrote {report_path}")


@main.command(cls=RecipeCommand)
@_model_argument
@click.option("--out", type=PATH_TYPE, required=True, help="The directory to write.")
@click.option("--quantize", metavar="int8|float16", help="[default: float32]")
def export(**options: Any) -> None:
    """Write a CTranslate2 model, which translates faster and starts sooner."""
    export_directory = nmttrain.export(**drop_unset_options(options))
    click.echo(f"Exported to {export_directory}")


@main.command(cls=RecipeCommand)
@click.option(
    "--out", type=PATH_TYPE, default=".", help="The directory for the runs and the table.  [default: the recipe's]"
)
@click.option("--only", multiple=True, metavar="SYSTEM", help="Train only this system, and write no table. May repeat.")
@click.option("--systems", type=click.UNPROCESSED, hidden=True)
@click.option("--columns", type=click.UNPROCESSED, hidden=True)
@click.option("--settings", type=click.UNPROCESSED, hidden=True)
@_max_tokens_option
@_max_minutes_option
@_beam_option
@_device_option
def compare(**options: Any) -> None:
    """Train a recipe's systems on equal budgets, and write their scores as one table. Rerunning resumes."""
    table = nmttrain.compare(**drop_unset_options(options))
    if table is not None:
        click.echo(format_comparison_markdown(table))
