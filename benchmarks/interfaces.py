"""The time of every command through the command line, the Python API and make, on a small and a large input."""

import json
import shutil
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cswgen
import nmttrain
from benchmarks.context import BenchmarkContext, get_corpus_paths
from benchmarks.measurement import build_module_command, measure_seconds, print_result, run_commands
from cswcommon.files import write_lines
from cswcommon.protected_spans import WORD_PATTERN


class _InputSize(NamedTuple):
    """`pair_count` is for cswgen and training, and `test_line_count` for nmttrain's other commands."""

    pair_count: int
    test_line_count: int


class _Timing(NamedTuple):
    """A table row's seconds through each interface, or None if the row does not apply to it."""

    label: str
    cli_seconds: float | None = None
    api_seconds: float | None = None


_INPUT_SIZES = {"small": _InputSize(1000, 20), "large": _InputSize(250_000, 1000)}
_PAIRS_PER_SAMPLE_LINE = 10
_HOLDOUT_PAIR_COUNT = 100
_MAKE_HOLDOUT_PAIR_COUNT = 20
_TRAIN_STEPS = 10
_COMPARE_TOKENS = 10_000  # About `_TRAIN_STEPS` steps.
_COLUMN_WIDTH = 9
_REPOSITORY_ROOT = Path(__file__).parent.parent


def measure_interfaces(context: BenchmarkContext) -> None:
    """Print a table of seconds, with a row for each command and a column for each input size and interface."""
    # Import torch and compile the kernels, including the language tagger's, before any timing.
    nmttrain.Translator.load(context.multi30k_run)
    cswgen.stats(context.multi30k_shards, split="test", aligned=context.multi30k_aligned)

    table = defaultdict(list)
    for package_name in ("cswgen", "nmttrain"):
        table[f"{package_name} --help"].append(run_commands(build_module_command(package_name, "--help")).seconds)
    for size_name, size in _INPUT_SIZES.items():
        directory = context.work / size_name
        corpus = context.write_corpus(f"first-{size.pair_count}", context.europarl_pairs[: size.pair_count])
        test_pairs = context.multi30k_test_pairs[: size.test_line_count]
        test_corpus = context.write_corpus(f"test-{size.test_line_count}", test_pairs)
        timings = [
            *_time_corpus_commands(directory, corpus, size.pair_count // _PAIRS_PER_SAMPLE_LINE),
            *_time_model_commands(directory, context.multi30k_run, test_corpus),
            *_time_recipe_commands(directory, corpus, test_corpus, context.work / "small" / "shards"),
            *_time_make_targets(directory, corpus),
        ]
        for timing in timings:
            table[timing.label] += [timing.cli_seconds, timing.api_seconds]

    print_result("", *(f"{size_name} {interface}" for size_name in _INPUT_SIZES for interface in ("CLI", "API")))
    for label, cells in table.items():
        print_result(label, *map(_format_seconds, cells))


def _time_corpus_commands(directory: Path, corpus: Path, sample_line_count: int) -> Iterator[_Timing]:
    """Time cswgen's commands on `corpus`, and training on the result. The shards stay in `directory`/shards."""
    aligned_directory = directory / "aligned"
    shard_directory = directory / "shards"
    output_directory = directory / "output"
    time_cswgen = partial(_time_command, cswgen)
    yield time_cswgen("align", langs="en,fr", train=corpus, holdout=_HOLDOUT_PAIR_COUNT, out=aligned_directory)
    yield time_cswgen("generate", aligned_directory, out=shard_directory)
    raw_path, table_path, tagged_path = _write_mixed_samples(shard_directory, directory, sample_line_count)
    yield time_cswgen("generate", aligned_directory, label_suffix=" --like", like=raw_path, out=output_directory)
    yield time_cswgen("generate", aligned_directory, label_suffix=" --mixed", mixed=table_path, out=output_directory)
    yield time_cswgen("stats", shard_directory, label_suffix=", shards")
    yield time_cswgen("stats", raw_path, label_suffix=", raw text", aligned=aligned_directory)
    yield time_cswgen("stats", tagged_path, label_suffix=", tagged")
    yield time_cswgen("preview", shard_directory)
    yield time_cswgen("report", shard_directory, out=directory / "report.html")
    yield time_cswgen("lexicon", aligned_directory)
    yield time_cswgen("export", aligned_directory, label_suffix=" pharaoh", format="pharaoh")
    yield time_cswgen("export", shard_directory, label_suffix=" text", format="text", out=output_directory)
    yield time_cswgen("export", shard_directory, label_suffix=" jsonl", format="jsonl", out=output_directory)
    yield _time_command(
        nmttrain,
        "train",
        label_suffix=f", {_TRAIN_STEPS} steps",
        data=shard_directory,
        max_steps=_TRAIN_STEPS,
        out=output_directory,
    )


def _time_model_commands(directory: Path, run_directory: Path, test_corpus: Path) -> Iterator[_Timing]:
    """Time exporting the model in `run_directory`, and translating, embedding and scoring `test_corpus` with it."""
    export_directory = directory / "export"
    source_path = get_corpus_paths(test_corpus)[0]
    sources = source_path.read_text().splitlines()
    yield _time_command(nmttrain, "export", run_directory, out=export_directory)
    for engine_name, model_directory in (("torch", run_directory), ("export", export_directory)):
        command = build_module_command("nmttrain", "translate", model_directory, "--to=fr")
        cli_seconds = run_commands(command, stdin_path=source_path).seconds
        api_seconds = _time_api_call(nmttrain.translate, model_directory, sources, to="fr")
        yield _Timing(f"nmttrain translate, {engine_name}", cli_seconds, api_seconds)
    embed_seconds = measure_seconds(lambda: nmttrain.Translator.load(run_directory).embed(sources))
    yield _Timing("Translator.embed", api_seconds=embed_seconds)
    test_options = {"test": test_corpus, "langs": "en,fr"}
    yield _time_command(nmttrain, "eval", run_directory, **test_options, out=directory / "output")
    nmttrain.eval(run_directory, **test_options)  # Caches the translations for the report.
    yield _time_command(
        nmttrain, "report", run_directory, label_suffix=", once scored", **test_options, out=directory / "run.html"
    )


def _time_recipe_commands(directory: Path, corpus: Path, test_corpus: Path, shard_directory: Path) -> Iterator[_Timing]:
    """Time `fetch` of `corpus` and `compare` on `shard_directory`, whose command lines need a recipe."""
    checksums = {path.name: "" for path in get_corpus_paths(corpus)}
    column = {"name": "en-fr", "test": str(test_corpus), "langs": "en,fr", "sets": ["en.to.fr.plain"]}
    system = {"name": "default", "data": str(shard_directory)}
    recipe_path = directory / "recipe.toml"
    recipe_lines = [
        "[fetch]",
        "out = '{work}/fetched'",
        f"files = {_format_inline_table(checksums)}",
        "[compare]",
        "out = '{work}/table'",
        f"max_tokens = {_COMPARE_TOKENS}",
        f"columns = [{_format_inline_table(column)}]",
        f"systems = [{_format_inline_table(system)}]",
    ]
    write_lines(recipe_path, recipe_lines)
    recipe_options = [f"--recipe={recipe_path}", f"--work={directory}"]

    fetch_command = build_module_command("cswgen", "fetch", *recipe_options, f"--data={corpus.parent}")
    cli_seconds = run_commands(fetch_command).seconds
    api_seconds = _time_api_call(cswgen.fetch, out=directory / "fetched", files=checksums, data=corpus.parent)
    yield _Timing("cswgen fetch --data", cli_seconds, api_seconds)

    cli_seconds = run_commands(build_module_command("nmttrain", "compare", *recipe_options)).seconds
    api_seconds = _time_api_call(
        nmttrain.compare, out=directory / "api-table", systems=[system], columns=[column], max_tokens=_COMPARE_TOKENS
    )
    yield _Timing(f"nmttrain compare, {_TRAIN_STEPS} steps", cli_seconds, api_seconds)


def _time_make_targets(directory: Path, corpus: Path) -> Iterator[_Timing]:
    """Time `make data` and `make eval` on `corpus`, in this interpreter's virtual environment."""
    command = [
        "make",
        f"--directory={_REPOSITORY_ROOT}",
        f"--old-file={sys.prefix}/.installed",  # Prevents reinstallation.
        f"VENV={sys.prefix}",
        f"CORPUS={corpus}",
        "LANGS=en,fr",
        f"WORK={directory / 'make'}",
        f"STEPS={_TRAIN_STEPS}",
        f"ALIGN_ARGS=--holdout {_MAKE_HOLDOUT_PAIR_COUNT}",
    ]
    for label, target in (
        ("make data", "data"),
        (f"make eval, after that, {_TRAIN_STEPS} steps", "eval"),
        ("make eval, with nothing to do", "eval"),
    ):
        yield _Timing(label, cli_seconds=run_commands([*command, target]).seconds)


def _time_command(
    package: ModuleType, command_name: str, *arguments: Path, label_suffix: str = "", **options: Any
) -> _Timing:
    """Time one of `package`'s commands as a process and as a function call, each without an existing output directory.

    `label_suffix` is appended to the row label. The API's time excludes imports, which a program pays only once.
    """
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    _remove_directory(options.get("out"))
    cli_seconds = run_commands(build_module_command(package.__name__, command_name, *arguments, *flags)).seconds
    _remove_directory(options.get("out"))
    api_seconds = _time_api_call(getattr(package, command_name), *arguments, **options)
    return _Timing(f"{package.__name__} {command_name}{label_suffix}", cli_seconds, api_seconds)


def _time_api_call(function: Callable[..., object], *arguments: Any, **options: Any) -> float:
    """Return the seconds to call `function` and, if it returns an iterator, to exhaust that."""

    def call_function() -> None:
        result = function(*arguments, **options)
        if isinstance(result, Iterator):
            deque(result, maxlen=0)

    return measure_seconds(call_function)


def _write_mixed_samples(shard_directory: Path, directory: Path, line_count: int) -> tuple[Path, Path, Path]:
    """Write `line_count` switched rows as raw text, as a table with translations, and as CoNLL. Return those paths."""
    rows = cswgen.preview(shard_directory, kind="switched", rows=line_count)
    raw_path = directory / "raw.txt"
    table_path = directory / "mixed.tsv"
    tagged_path = directory / "tagged.conll"
    write_lines(raw_path, (row["source"] for row in rows))
    write_lines(table_path, ["mixed\ten", *(f"{row['source']}\t{row['target']}" for row in rows)])
    write_lines(tagged_path, (_format_conll_sentence(row["source"]) for row in rows))
    return raw_path, table_path, tagged_path


def _format_conll_sentence(text: str) -> str:
    """Return a line for each word of `text`, with an arbitrary language tag, which suffices for timing."""
    lines = []
    for word in WORD_PATTERN.findall(text):
        language = "en" if "e" in word else "fr"
        lines.append(f"{word}\t{language}\n")
    return "".join(lines)


def _format_inline_table(table: Mapping[str, str | list[str]]) -> str:
    """Return `table` as a TOML inline table."""
    entries = [f"{json.dumps(key)} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items()]
    return "{" + ", ".join(entries) + "}"


def _format_seconds(seconds: float | None) -> str:
    return " " * _COLUMN_WIDTH if seconds is None else f"{seconds:{_COLUMN_WIDTH}.2f}"


def _remove_directory(path: Path | None) -> None:
    if path is not None and path.is_dir():
        shutil.rmtree(path)
