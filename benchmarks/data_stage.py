"""The speed of `cswgen align` and `cswgen generate`: against peer tools, by corpus size, and by row kind."""

import importlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import cswgen
from benchmarks.context import LANGUAGES, BenchmarkContext, SentencePair, get_corpus_paths
from benchmarks.measurement import ResourceUsage, build_module_command, print_result, run_commands
from benchmarks.peer_tools import EFLOMAL_DEFAULT_SAMPLER_COUNT, TOKENIZER_MODULES
from cswcommon.files import write_lines
from cswcommon.shards import RowKind

# eflomal's sampler count after each tokenizer: the fastest chain, and the chain with the usual defaults.
_SAMPLER_COUNTS = {"opus-fast-mosestokenizer": 1, "sacremoses": EFLOMAL_DEFAULT_SAMPLER_COUNT}
_WARMUP_PAIR_COUNT = 1000
_SCALE_FACTOR = 10
_MAX_SUFFIX_CHARACTERS = 29
_BASELINE_VARIANT_COUNT = 2
_LARGE_VARIANT_COUNT = 8
_MICROSECONDS_PER_SECOND = 1e6


def compare_tool_chains(context: BenchmarkContext) -> None:
    """Time cswgen and each peer chain on Europarl. Only cswgen's time includes symmetrization and row generation."""
    warmup_corpus = context.write_corpus("warmup", context.europarl_pairs[:_WARMUP_PAIR_COUNT])
    _run_data_stage(context, warmup_corpus)  # Compiles the kernels.
    cswgen_seconds = _run_data_stage(context, context.europarl_corpus).seconds
    print_result("cswgen align and generate", f"{cswgen_seconds:6.1f} s")
    for tokenizer_name, sampler_count in _SAMPLER_COUNTS.items():
        label = f"{tokenizer_name}, then eflomal with {sampler_count} sampler(s)"
        try:
            for module_name in (TOKENIZER_MODULES[tokenizer_name], "eflomal"):
                importlib.import_module(module_name)
        except ImportError as error:
            print_result(label, f"skipped: {error}")
            continue
        seconds = _run_peer_chain(context.europarl_corpus, tokenizer_name, sampler_count)
        print_result(label, f"{seconds:6.1f} s", f"{seconds / cswgen_seconds:.1f} times ours")


def measure_scaling(context: BenchmarkContext) -> None:
    """Print time and peak memory on Europarl, and on a corpus `_SCALE_FACTOR` times as large."""
    pair_count = len(context.europarl_pairs)
    large_corpus = context.work / "large"
    _write_scaled_corpus(context.europarl_pairs, large_corpus)
    for name, corpus, scale_factor, worker_count in (
        ("Europarl", context.europarl_corpus, 1, 2),
        ("ten times it", large_corpus, _SCALE_FACTOR, 2),
        ("ten times it", large_corpus, _SCALE_FACTOR, 1),
    ):
        usage = _run_data_stage(context, corpus, [f"--workers={worker_count}"], ["--kinds=parallel,switched"])
        seconds_per_pair = usage.seconds / (scale_factor * pair_count)
        print_result(
            f"{name}, {worker_count} worker(s)",
            f"{usage.seconds:6.1f} s",
            f"{_MICROSECONDS_PER_SECOND * seconds_per_pair:.0f} µs a pair",
            f"{usage.peak_memory_gib:.2f} GB",
        )


def measure_row_costs(context: BenchmarkContext) -> None:
    """Print the marginal time of a row, from runs with two variant counts, and the mean time including start-up."""
    dictionary_paths = sorted(context.data_directory.glob("muse/*.txt*"))
    aligned_directory = context.work / "aligned"
    shard_directory = context.work / "shards"
    cswgen.align(langs=LANGUAGES, train=context.europarl_corpus, out=aligned_directory, overwrite=True)
    command = build_module_command("cswgen", "generate", aligned_directory, "--out", shard_directory, "--overwrite")
    for path in dictionary_paths:
        language_pair = path.name.partition(".")[0]
        command += ["--dictionary", f"{language_pair}={path}"]

    def generate_rows(kind: RowKind, variant_count: int) -> tuple[float, int]:
        """Return the command's seconds, and the number of training rows that it wrote."""
        usage = run_commands([*command, f"--kinds={kind}", f"--variants={variant_count}"])
        manifest = json.loads((shard_directory / "manifest.json").read_text())
        return usage.seconds, sum(manifest["rows"]["train"][kind].values())

    for kind in (RowKind.SWITCHED, RowKind.SUBSTITUTED):
        generate_rows(kind, variant_count=1)  # Compiles the kernels.
        baseline_seconds, baseline_row_count = generate_rows(kind, _BASELINE_VARIANT_COUNT)
        seconds, row_count = generate_rows(kind, _LARGE_VARIANT_COUNT)
        marginal_seconds = (seconds - baseline_seconds) / (row_count - baseline_row_count)
        print_result(
            f"{kind} rows, {len(dictionary_paths)} dictionaries",
            f"{_MICROSECONDS_PER_SECOND * marginal_seconds:.2f} µs each",
            f"{_MICROSECONDS_PER_SECOND * baseline_seconds / baseline_row_count:.2f} µs with start-up",
        )


def _run_data_stage(
    context: BenchmarkContext, corpus: Path, shared_options: Sequence[str] = (), generate_options: Sequence[str] = ()
) -> ResourceUsage:
    """Run `cswgen align` and then `cswgen generate` on `corpus`, from scratch. Both get `shared_options`."""
    aligned_directory = context.work / "aligned"
    shard_directory = context.work / "shards"
    for directory in (aligned_directory, shard_directory):
        shutil.rmtree(directory, ignore_errors=True)
    align_arguments = ["align", "--langs", ",".join(LANGUAGES), "--train", corpus, "--out", aligned_directory]
    generate_arguments = ["generate", aligned_directory, "--out", shard_directory, *generate_options]
    usages = [
        run_commands(build_module_command("cswgen", *arguments, *shared_options))
        for arguments in (align_arguments, generate_arguments)
    ]
    return ResourceUsage(sum(usage.seconds for usage in usages), max(usage.peak_memory_gib for usage in usages))


def _run_peer_chain(corpus: Path, tokenizer_name: str, sampler_count: int) -> float:
    """Tokenize both sides of `corpus` concurrently, align them with eflomal, and return the total seconds."""
    tokenized_paths = get_corpus_paths(Path(f"{corpus}.tokenized"))
    tokenize_commands = [
        build_module_command("benchmarks.peer_tools", "tokenize", tokenizer_name, language, input_path, output_path)
        for language, input_path, output_path in zip(LANGUAGES, get_corpus_paths(corpus), tokenized_paths, strict=True)
    ]
    align_command = build_module_command("benchmarks.peer_tools", "align", sampler_count, *tokenized_paths, corpus)
    return run_commands(*tokenize_commands).seconds + run_commands(align_command).seconds


def _write_scaled_corpus(pairs: Sequence[SentencePair], prefix: Path) -> None:
    """Write `_SCALE_FACTOR` copies of `pairs`, appending a short pair to each so that none is a duplicate."""
    short_pairs = [pair for pair in dict.fromkeys(pairs) if len(pair[0]) <= _MAX_SUFFIX_CHARACTERS]
    suffixes = short_pairs or pairs
    for side, path in enumerate(get_corpus_paths(prefix)):
        lines = (
            f"{pair[side]} {suffixes[(pair_index + copy_index) % len(suffixes)][side]}"
            for copy_index in range(_SCALE_FACTOR)
            for pair_index, pair in enumerate(pairs)
        )
        write_lines(path, lines)
