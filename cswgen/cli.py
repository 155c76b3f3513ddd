"""The `cswgen` command line. Each command calls the API function of the same name, and prints its result."""

# Imported on first use, so that `--help` does not load numpy, Arrow or numba.
__lazy_modules__ = [
    "cswcommon.terminal_table",
    "cswgen.analysis.formatting",
    "cswgen.commands.generate",
    "cswgen.commands.lexicon",
    "cswgen.corpus.filters",
    "cswgen.reporting.row_display",
]

import json
import sys
from pathlib import Path
from typing import Any

import click

import cswgen
from cswcommon.cli import PATH_TYPE, CommandGroup, RecipeCommand, combine_options, drop_unset_options, encoding_option
from cswcommon.terminal_table import format_table_rows
from cswgen.analysis.formatting import (
    format_calibration,
    format_language_shares,
    format_metrics_table,
    format_tagger_evaluation,
)
from cswgen.commands.generate import check_existing_dictionaries
from cswgen.commands.lexicon import write_lexicon
from cswgen.corpus.filters import format_drop_counts
from cswgen.reporting.row_display import TerminalRowFormatter

_split_option = click.option("--split", help="train, valid or test.  [default: train]")
_aligned_option = click.option("--aligned", multiple=True, type=PATH_TYPE, help="An aligned corpus. May repeat.")
_overwrite_option = click.option("--overwrite", is_flag=True, help="Replace a file that has other content.")
_overwrite_unused_option = click.option(
    "--overwrite-unused",
    type=PATH_TYPE,
    metavar="WORK",
    help="Like --overwrite, but keep hand edits, and data that a run under the directory WORK was trained on.",
)
_stage_options = combine_options(
    click.option("--out", type=PATH_TYPE, required=True, help="Output directory."),
    encoding_option,
    click.option("--workers", type=int, help="Worker processes.  [default: all cores]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers can access --out."),
    click.option("--overwrite", is_flag=True, help="Replace output that cswgen wrote with other settings."),
    _overwrite_unused_option,
)


@click.group(cls=CommandGroup)
@click.version_option(package_name="cswgen")
def main() -> None:
    """Generate code-switched training data from ordinary parallel text."""


@main.command(cls=RecipeCommand)
@click.option("--langs", required=True, metavar="A,B", help="The two languages, like en,fr.")
@click.option("--train", multiple=True, required=True, metavar="CORPUS", help="Training pairs. May repeat.")
@click.option("--valid", multiple=True, metavar="CORPUS", help="Validation pairs. May repeat.")
@click.option("--test", multiple=True, metavar="CORPUS", help="Test pairs. May repeat.")
@click.option("--holdout", metavar="N|auto", help="Hold out N pairs for each of valid and test that is not given.")
@click.option("--aligner", metavar="auto|hmm|eflomal", help="[default: auto]")
@click.option(
    "--links", multiple=True, type=PATH_TYPE, help="Another aligner's i-j links. One file per corpus, in order."
)
@click.option("--pretokenized", is_flag=True, help="Split the text into tokens at spaces only.")
@click.option("--columns", metavar="A,B", help="A table's columns in --langs order, by name or number.")
@click.option("--max-words", type=int, help="Drop pairs with more words on a side.  [default: 250]")
@click.option("--max-ratio", type=float, help="Drop pairs with a higher ratio of byte lengths.  [default: 9]")
@click.option("--keep-identical", is_flag=True, help="Keep pairs whose sides are identical.")
@click.option("--keep-duplicates", is_flag=True, help="Keep pairs that repeat an earlier one.")
@click.option("--min-score", type=float, help="Drop pairs with a lower alignment score, from 0 to 1.  [default: 0]")
@click.option("--skip-checks", is_flag=True, help="Do not check that the text is parallel and in the stated languages.")
@_stage_options
def align(**options: Any) -> None:
    """Clean and word-align parallel text.

    A CORPUS is a prefix (data/train finds data/train.en and data/train.fr.gz), two paths joined by a
    comma (text, or SGML or XML with <seg> elements), or one file: TSV, CSV, JSON, Parquet, a spreadsheet, TMX,
    XLIFF, PO, WMT XML, an OPUS Moses ZIP, or "a ||| b" lines.
    """
    manifest = cswgen.align(**drop_unset_options(options))
    pair_counts = ", ".join(f"{count:,} {split}" for split, count in manifest["pairs"].items())
    drop_counts = format_drop_counts(manifest["dropped"])
    click.echo(f"{options['out']}: {pair_counts} pairs, aligner {manifest['aligner']}; {drop_counts}.")


@main.command(cls=RecipeCommand)
@click.argument("aligned", nargs=-1, type=PATH_TYPE)
@click.option("--kinds", metavar="KIND,...", help="Kinds of training row.  [default: all that the inputs allow]")
@click.option("--rate", metavar="R|LOW:HIGH", help="Fraction of words switched.  [default: 0.05:0.4]")
@click.option("--matrix", metavar="LANG[=SHARE]", help="Probability of a matrix language.  [default: 0.5 each]")
@click.option("--cohesion", type=float, help="From -1 for isolated words to 1 for long spans.  [default: 0]")
@click.option(
    "--like", type=PATH_TYPE, metavar="SAMPLE", help="Fit --rate, --matrix and --cohesion to this mixed text."
)
@click.option("--like-column", metavar="NAME|N", help="The sample's column, if it is a table.")
@click.option(
    "--noise", metavar="TYPE,...", help="Any of case, accents, punctuation, slips, romanisation.  [default: all]"
)
@click.option("--variants", type=int, help="Mixed sentences per pair.  [default: 1 to 16, by corpus size]")
@click.option(
    "--dictionary",
    multiple=True,
    metavar="A-B=FILE|DIRECTORY",
    help="A dictionary, or a directory of A-B.txt. May repeat.",
)
@click.option("--check-dictionaries", is_flag=True, help="Only check the dictionaries that exist, and write nothing.")
@click.option("--monolingual", multiple=True, metavar="LANG=FILE", help="One sentence per line. May repeat.")
@click.option(
    "--mixed", multiple=True, metavar="[SPLIT=]CORPUS", help="Human-written mixed text, translated. May repeat."
)
@click.option(
    "--mixed-columns",
    multiple=True,
    metavar="mixed=A,LANG=B|auto",
    help="The columns of --mixed, by name or number. Give one for all, or one for each.",
)
@click.option("--sweep", metavar="R,...", help="Also mix the test pairs at these rates, for eval --sweep.")
@click.option("--stripped", is_flag=True, help="Add the test mixtures without case, accents or punctuation.")
@click.option("--substitution", type=float, help="Probability that a dictionary word is replaced.  [default: 0.9]")
@click.option("--hops", type=int, help="Maximum path length in the dictionary graph.  [default: 3]")
@click.option("--seed", type=int, help="Random seed.  [default: 0]")
@_stage_options
def generate(check_dictionaries: bool, **options: Any) -> None:
    """Write Parquet shards of parallel and mixed rows."""
    if check_dictionaries:
        if options["dictionary"]:  # Otherwise the generation modules need not be imported.
            check_existing_dictionaries(options["dictionary"], options["encoding"] or "utf-8")
        return
    manifest = cswgen.generate(**drop_unset_options(options))
    click.echo(f"{options['out']}: variants {manifest['variants']}; {format_drop_counts(manifest['dropped'])}.")
    for split, counts_by_kind in manifest["rows"].items():
        for kind, counts_by_direction in counts_by_kind.items():
            line = f"  {split:<6}{kind:<12}{sum(counts_by_direction.values()):>13,} rows"
            if split == "train" and kind in manifest["words_changed"]:
                line += f"  words changed: {format_language_shares(manifest['words_changed'][kind])}"
            click.echo(line)
    if "like" in manifest:
        click.echo("\n".join(format_calibration(manifest["like"])))


@main.command()
@click.argument("text", type=PATH_TYPE)
@_aligned_option
@_split_option
@click.option("--langs", metavar="A,B", help="The tags that are languages.  [default: all but univ, other, etc.]")
@click.option("--column", metavar="NAME|N", help="Take raw text from this column of a table.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
@encoding_option
def stats(as_json: bool, **options: Any) -> None:
    """Measure the code-mixing of a text.

    TEXT is a directory of shards, a word-tagged corpus (CoNLL or JSON Lines), or raw text with one sentence per line.
    Raw text is tagged with the vocabulary of --aligned.
    """
    result = cswgen.stats(**drop_unset_options(options))
    if as_json:
        click.echo(json.dumps(result, ensure_ascii=False, indent=1))
        return
    click.echo(format_table_rows(format_metrics_table(result["statistics"])))
    if "tagger" in result:
        click.echo(format_tagger_evaluation(result["tagger"]))


@main.command()
@click.argument("folders", metavar="DIRECTORY...", nargs=-1, required=True, type=PATH_TYPE)
@click.option("--out", type=PATH_TYPE, required=True, help="The HTML file to write.")
def report(**options: Any) -> None:
    """Write one HTML page about shards, the aligned corpora that they came from, or both."""
    click.echo(f"Wrote {cswgen.report(**drop_unset_options(options))}")


@main.command()
@click.argument("shards", type=PATH_TYPE)
@_split_option
@click.option("--kind", help="Only rows of this kind.  [default: any mixed kind]")
@click.option("--rows", "-n", type=click.IntRange(1), help="Number of rows.  [default: 10]")
@click.option("--seed", type=int, help="Random seed.  [default: 0]")
@click.option("--color/--no-color", default=None, help="[default: color on a terminal, brackets elsewhere]")
def preview(color: bool | None, **options: Any) -> None:
    """Show sample rows, with the embedded words highlighted."""
    use_color = sys.stdout.isatty() if color is None else color
    formatter = TerminalRowFormatter(use_brackets=not use_color)
    for row in cswgen.preview(**drop_unset_options(options)):
        click.echo(formatter.format_row(row), color=use_color)


@main.command()
@click.argument("folder", metavar="DIRECTORY", type=PATH_TYPE)
@click.option("--format", required=True, metavar="NAME", help="pharaoh, words, dropped, text or jsonl.")
@_split_option
@click.option("--out", type=PATH_TYPE, help="Output directory for text and jsonl.")
@_overwrite_option
def export(**options: Any) -> None:
    """Print an aligned corpus, or write shards as text.

    \b
    From an aligned corpus, to stdout:
      pharaoh  a line of 0-based i-j links for each kept pair
      words    the tokens that those links index, a tab between the sides
      dropped  each dropped pair, with its reason and line
    From shards, into --out:
      text     a file for each column, a line for each row
      jsonl    a JSON object for each row
    """
    sys.stdout.writelines(line + "\n" for line in cswgen.export(**drop_unset_options(options)))


@main.command(cls=RecipeCommand)
@click.argument("aligned", type=PATH_TYPE)
@click.option("--out", type=PATH_TYPE, help="Write to this file.  [default: stdout]")
@click.option("--min-count", type=int, help="Minimum count of a word pair.  [default: 2]")
@click.option("--min-share", type=float, help="Minimum share of each word's units.  [default: 0.05]")
@_overwrite_option
@_overwrite_unused_option
def lexicon(out: Path | None, overwrite: bool, overwrite_unused: Path | None, **options: Any) -> None:
    """Induce a dictionary in MUSE's format from an aligned corpus."""
    lines = list(map(" ".join, cswgen.lexicon(**drop_unset_options(options))))
    if out is None:
        sys.stdout.writelines(line + "\n" for line in lines)
    elif write_lexicon(out, lines, overwrite, overwrite_unused):
        click.echo(f"{out}: {len(lines):,} entries.")


@main.command(cls=RecipeCommand)
@click.option("--data", type=PATH_TYPE, help="Take the files from this directory, instead of downloading them.")
@click.option("--url", help="Download from this URL, instead of the recipe's.")
@click.option("--out", type=PATH_TYPE, hidden=True)
@click.option("--files", type=click.UNPROCESSED, hidden=True)
@click.option("--parts", type=click.UNPROCESSED, hidden=True)
@_overwrite_unused_option
def fetch(**options: Any) -> None:
    """Download the data that a --recipe names."""
    if not options["out"]:
        raise click.UsageError("Name a recipe, like --recipe pipelines/multi30k.toml.")
    click.echo(f"{options['out']}: {len(cswgen.fetch(**drop_unset_options(options)))} files are ready.")
