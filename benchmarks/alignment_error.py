"""Alignment error rate (Och and Ney 2000) against human word alignments, for cswgen's aligners and stock eflomal."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import cswgen
from benchmarks.context import LANGUAGES, BenchmarkContext, SentencePair, get_corpus_paths
from benchmarks.measurement import build_module_command, print_result, run_commands
from benchmarks.peer_tools import EFLOMAL_DEFAULT_SAMPLER_COUNT
from cswcommon.ragged import Ragged
from cswcommon.readers.lines import read_lines
from cswgen.alignment.eflomal import read_directional_alignment
from cswgen.alignment.links import DirectionalAlignments, format_pharaoh
from cswgen.alignment.symmetrization import grow_diag_final_and

_XLWA_LANGUAGES = ("es", "nl", "ru", "hu")
_SMALL_TRAIN_PAIR_COUNT = 10_000
_GOLD_LINK_PATTERN = re.compile(r"(\d+)([-p])(\d+)")


class GoldAlignment(NamedTuple):
    """One pair's human links, as (source index, target index). `possible_links` includes `sure_links`."""

    sure_links: set[tuple[int, int]]
    possible_links: set[tuple[int, int]]


def measure_alignment_error(context: BenchmarkContext) -> None:
    """Print the alignment error rates on XL-WA and on Hansards."""
    gold_directory = context.data_directory / "gold-links"
    _evaluate_xlwa(context, gold_directory)
    _evaluate_hansards(context, gold_directory)


def parse_gold_alignment(line: str, index_base: int = 0) -> GoldAlignment:
    """Parse a `line` of sure links `i-j` and possible links `ipj`, whose word indices start at `index_base`."""
    alignment = GoldAlignment(set(), set())
    for source_index, separator, target_index in _GOLD_LINK_PATTERN.findall(line):
        link = (int(source_index) - index_base, int(target_index) - index_base)
        alignment.possible_links.add(link)
        if separator == "-":
            alignment.sure_links.add(link)
    return alignment


def compute_error_rate(pharaoh_lines: Iterable[str], gold_alignments: Iterable[GoldAlignment]) -> float:
    """Return 1 - (|A∩S| + |A∩P|) / (|A| + |S|) in percent, for predicted, sure and possible links A, S and P."""
    match_count = 0
    link_count = 0
    for line, gold in zip(pharaoh_lines, gold_alignments, strict=True):
        predicted_links = {tuple(map(int, link.split("-"))) for link in line.split()}
        match_count += len(predicted_links & gold.sure_links) + len(predicted_links & gold.possible_links)
        link_count += len(predicted_links) + len(gold.sure_links)
    return 100 * (1 - match_count / link_count)


def _evaluate_xlwa(context: BenchmarkContext, gold_directory: Path) -> None:
    """Print each aligner's error rate on each test set, after training on the text of the dev and train splits."""
    error_rates = defaultdict(list)
    for language in _XLWA_LANGUAGES:
        test_pairs, gold_alignments = _read_xlwa_split(gold_directory / f"en-{language}.test.tsv")
        train_pairs = []
        for split in ("dev", "train"):
            split_pairs, _ = _read_xlwa_split(gold_directory / f"en-{language}.{split}.tsv")
            train_pairs += split_pairs
        predictions = {
            "default": _align_with_cswgen(context, train_pairs, test_pairs, "auto"),
            "eflomal": _align_with_cswgen(context, train_pairs, test_pairs, "eflomal"),
            "stock eflomal": _align_with_stock_eflomal(context, train_pairs, test_pairs),
        }
        for name, pharaoh_lines in predictions.items():
            error_rates[name].append(compute_error_rate(pharaoh_lines, gold_alignments))
    for name, rates in error_rates.items():
        label = f"XL-WA test {', '.join(_XLWA_LANGUAGES)}: {name}"
        print_result(label, *(f"{rate:.1f}" for rate in rates), f"mean {statistics.mean(rates):.1f}")


def _evaluate_hansards(context: BenchmarkContext, gold_directory: Path) -> None:
    """Print the error rates on Hansards, after training on a part of Europarl and on all of it."""
    aligned_directory = context.work / "aligned"
    cswgen.align(langs=LANGUAGES, train=context.europarl_corpus, out=aligned_directory, overwrite=True)
    tokenized_pairs = [tuple(line.split("\t")) for line in cswgen.export(aligned_directory, format="words")]
    test_pairs = [tuple(line.split("|||")) for line in read_lines(gold_directory / "enfr.src-tgt")]
    gold_alignments = [parse_gold_alignment(line, index_base=1) for line in read_lines(gold_directory / "enfr.gold")]
    small_train_pairs = tokenized_pairs[:_SMALL_TRAIN_PAIR_COUNT]
    for train_pairs, aligner in (
        (small_train_pairs, "eflomal"),
        (small_train_pairs, "auto"),
        (tokenized_pairs, "auto"),
    ):
        error_rate = compute_error_rate(_align_with_cswgen(context, train_pairs, test_pairs, aligner), gold_alignments)
        print_result(f"Hansards, with {len(train_pairs):,} Europarl pairs: {aligner}", f"{error_rate:.1f}")


def _read_xlwa_split(path: Path) -> tuple[list[SentencePair], list[GoldAlignment]]:
    """Read the tokenized pairs and their gold alignments from a table of source, target and links."""
    rows = [line.split("\t") for line in read_lines(path)]
    return [(row[0], row[1]) for row in rows], [parse_gold_alignment(row[2]) for row in rows]


def _align_with_cswgen(
    context: BenchmarkContext, train_pairs: Sequence[SentencePair], test_pairs: Sequence[SentencePair], aligner: str
) -> list[str]:
    """Return a Pharaoh line for each of the tokenized `test_pairs`, from `cswgen align --aligner`."""
    aligned_directory = context.work / "aligned"
    cswgen.align(
        langs=LANGUAGES,
        train=context.write_corpus("train", train_pairs),
        test=context.write_corpus("test", test_pairs),
        out=aligned_directory,
        aligner=aligner,
        pretokenized=True,
        overwrite=True,
    )
    return list(cswgen.export(aligned_directory, format="pharaoh", split="test"))


def _align_with_stock_eflomal(
    context: BenchmarkContext, train_pairs: Sequence[SentencePair], test_pairs: Sequence[SentencePair]
) -> list[str]:
    """Return a Pharaoh line for each of the tokenized `test_pairs`, from eflomal's defaults and grow-diag-final-and."""
    pairs = [*test_pairs, *train_pairs]
    corpus = context.write_corpus("all", pairs)
    arguments = [EFLOMAL_DEFAULT_SAMPLER_COUNT, *get_corpus_paths(corpus), corpus]
    run_commands(build_module_command("benchmarks.peer_tools", "align", *arguments))
    alignments = []
    for side, suffix in enumerate((".reverse", ".forward")):
        word_indices = Ragged.from_lists([range(len(pair[side].split())) for pair in pairs])
        alignments.append(read_directional_alignment(corpus.with_suffix(suffix), word_indices, side))
    links = grow_diag_final_and(DirectionalAlignments(*alignments))
    return list(format_pharaoh(links.slice(0, len(test_pairs))))
