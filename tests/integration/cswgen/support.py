"""Helpers that call the `cswgen` command line in this process."""

from click.testing import CliRunner

from cswgen.cli import main


def invoke_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def invoke_align(corpus, output_directory, *options):
    return invoke_cli(
        "align", "--langs", "en,fr", "--train", corpus, "--out", output_directory, "--workers", 1, *options
    )
