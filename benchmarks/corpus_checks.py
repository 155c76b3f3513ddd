"""How much random damage `cswgen align` keeps out of real corpora, and how many sound pairs it loses."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import cswgen
from benchmarks.context import BenchmarkContext
from benchmarks.measurement import print_result
from cswcommon.files import write_lines
from cswcommon.readers.lines import find_language_file, read_lines

type Pair = tuple[str, str]

DAMAGE_KINDS = ("slip", "swap", "shuffle")
_SEEDS = (201, 202, 203)  # The checks were developed with other seeds.
_MAX_PAIR_COUNT = 6000
_PAIRS_PER_STRETCH = 650
_STRETCH_LENGTH_RANGE = (20, 300)  # Lengths are log-uniform.
_MAX_SLIP_LINES = 3
_CHECK_REASONS = {"not_a_sentence", "exchanged", "wrong_language", "misaligned"}
_NTREX_LANGUAGES = ("am", "ar", "fr", "hi", "ja", "ru", "sw", "th", "yo", "zh")


def read_corpora(data_directory: Path) -> Iterator[tuple[str, tuple[str, str], list[Pair]]]:
    """Yield the name, the languages and the pairs of each corpus."""

    def read_files(prefix: str, langs: Sequence[str]) -> list[Pair]:
        paths = [find_language_file(str(data_directory / prefix), language) for language in langs]
        return list(zip(*map(read_lines, paths), strict=True))

    def read_table(name: str, header_row_count: int) -> list[Pair]:
        rows = [line.split("\t") for line in read_lines(data_directory / name)]
        return [(row[0], row[1]) for row in rows[header_row_count:] if len(row) > 1]

    yield "Europarl", ("en", "fr"), read_files("europarl/train", ("en", "fr"))
    yield "Tatoeba", ("en", "es"), read_files("spanglish/tatoeba", ("en", "es"))
    yield "Tatoeba, sorted", ("en", "fr"), read_table("formats/anki-fra.txt.gz", 0)
    yield "Multi30k", ("en", "de"), read_files("multi30k/train", ("en", "de"))
    yield "Wolof news", ("fr", "wo"), read_table("formats/fr-wol.dev.tsv", 1)
    yield "Hinglish-TOP", ("en", "hi"), read_table("hinglish/top.train.tsv", 1)
    yield "Hinglish chat", ("en", "hi"), read_table("hinglish/lince.train.tsv", 0)
    yield "Hindi", ("en", "hi"), read_files("hinglish/ordinary", ("en", "hi"))
    yield "Miami speech", ("es", "en"), read_table("spanglish/miami.dev.tsv", 1)
    for language in _NTREX_LANGUAGES:
        yield "NTREX", ("en", language), read_files("ntrex/ntrex", ("en", language))


def damage_pairs(pairs: Sequence[Pair], rng: np.random.Generator) -> tuple[list[Pair], list[str]]:
    """Damage one stretch in each of several equal parts of `pairs`. Return the pairs, and the kind of damage of each.

    The kind is `sound` outside the stretches, and `coincident` for a pair inside one that the original corpus also has.
    """
    damaged_pairs = list(pairs)
    kinds = ["sound"] * len(pairs)
    original_pairs = set(pairs)
    stretch_count = max(1, len(pairs) // _PAIRS_PER_STRETCH)
    part_length = len(pairs) // stretch_count
    first_kind_index = rng.integers(len(DAMAGE_KINDS))
    for part in range(stretch_count):
        length = int(np.exp(rng.uniform(*np.log(_STRETCH_LENGTH_RANGE))))
        start = part * part_length + rng.integers(part_length - length)
        kind = DAMAGE_KINDS[(first_kind_index + part) % len(DAMAGE_KINDS)]
        first, second = zip(*pairs[start : start + length], strict=True)
        if kind == "swap":
            first, second = second, first
        elif kind == "slip":
            offset = rng.integers(1, _MAX_SLIP_LINES + 1) * rng.choice([-1, 1])
            second = second[offset:] + second[:offset]
        else:
            second = tuple(second[index] for index in rng.permutation(length))
        for index, pair in enumerate(zip(first, second, strict=True), start):
            damaged_pairs[index] = pair
            kinds[index] = "coincident" if pair in original_pairs else kind
    return damaged_pairs, kinds


def find_drop_reasons(pairs: Sequence[Pair], langs: Sequence[str]) -> dict[int, str]:
    """Align `pairs`, and return the reason for each dropped index. Empty imported links save training an aligner."""
    with tempfile.TemporaryDirectory() as directory:
        for language, side in zip(langs, zip(*pairs, strict=True), strict=True):
            write_lines(Path(directory, f"corpus.{language}"), side)
        links_path = Path(directory, "links")
        write_lines(links_path, [""] * len(pairs))
        output_directory = Path(directory, "aligned")
        cswgen.align(langs=langs, train=Path(directory, "corpus"), links=links_path, out=output_directory, workers=1)
        rows = [line.split("\t") for line in cswgen.export(output_directory, format="dropped")][1:]
    return {int(line_number) - 1: reason for reason, _, line_number, *_ in rows}


def count_outcomes(pairs: Sequence[Pair], langs: Sequence[str], seed: int) -> tuple[Counter[str], Counter[str]]:
    """Damage a random range of `pairs`. Return the number of pairs of each kind, and how many of them are dropped.

    Pairs that an older filter drops, such as duplicates, are not counted.
    """
    rng = np.random.default_rng([seed, len(pairs), *langs[1].encode()])
    start = rng.integers(max(1, len(pairs) - _MAX_PAIR_COUNT))
    damaged_pairs, kinds = damage_pairs(pairs[start : start + _MAX_PAIR_COUNT], rng)
    reasons = find_drop_reasons(damaged_pairs, langs)
    dropped_counts = Counter(kinds[index] for index, reason in reasons.items() if reason in _CHECK_REASONS)
    kept_counts = Counter(kind for index, kind in enumerate(kinds) if index not in reasons)
    return dropped_counts + kept_counts, dropped_counts


def _print_shares(label: str, pair_counts: Counter[str], dropped_counts: Counter[str]) -> None:
    damaged_count = sum(pair_counts[kind] for kind in DAMAGE_KINDS)
    detected_count = sum(dropped_counts[kind] for kind in DAMAGE_KINDS)
    sound_count = pair_counts["sound"] + pair_counts["coincident"]
    lost_count = dropped_counts["sound"] + dropped_counts["coincident"]
    print_result(
        label,
        f"{detected_count / damaged_count:6.1%} of {damaged_count:6,} damaged pairs kept out",
        f"{lost_count / sound_count:5.2%} of {sound_count:7,} sound pairs lost",
        f"{dropped_counts['sound'] / pair_counts['sound']:5.2%} outside the stretches",
    )


def measure_damage_detection(context: BenchmarkContext, seeds: Sequence[int] = _SEEDS) -> None:
    """Print the shares of damaged and of sound pairs that are dropped, for each corpus and each kind of damage."""
    logging.getLogger("cswgen").setLevel(logging.ERROR)
    total_counts: Counter[str] = Counter()
    total_dropped_counts: Counter[str] = Counter()
    for name, langs, pairs in read_corpora(context.data_directory):
        outcomes = [count_outcomes(pairs, langs, seed) for seed in seeds]
        pair_counts, dropped_counts = (sum(counts, Counter[str]()) for counts in zip(*outcomes, strict=True))
        _print_shares(f"{name}, {'-'.join(langs)}", pair_counts, dropped_counts)
        total_counts += pair_counts
        total_dropped_counts += dropped_counts
    _print_shares("All", total_counts, total_dropped_counts)
    for kind in DAMAGE_KINDS:
        print_result(f"All, {kind}", f"{total_dropped_counts[kind] / total_counts[kind]:6.1%} kept out")
    logging.getLogger("cswgen").setLevel(logging.NOTSET)
