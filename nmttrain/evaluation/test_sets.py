"""Test sets, and loading them from a split of the shards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, TypedDict

import xxhash

from cswcommon.errors import UserError
from cswcommon.languages import normalize_code
from cswcommon.normalization import normalize_text
from cswcommon.shards import SWEEP_KIND_PREFIX, RowKind, open_shard
from nmttrain.data.row_selection import read_text_rows
from nmttrain.data.shard_index import Dataset, RowGroup, RowLabel, Stream, index_streams
from nmttrain.evaluation.set_keys import EvaluationSetKey, InputKind

SHORT_HASH_LENGTH = 8  # Hexadecimal digits, in tables and file names.


class LanguageSpan(TypedDict):
    """A part of a source, in characters, that is not in its matrix language."""

    start: int
    end: int
    lang: str


class Example(NamedTuple):
    source: str
    source_language: str | None  # For a mixed source, the matrix language if it is known.
    reference: str
    spans: Sequence[LanguageSpan] | None = ()  # None if the languages of the words are unknown.
    row_index: int = 0  # In a user's test corpus.
    hypothesis: str | None = None  # Another system's translation.


class EvaluationSet(NamedTuple):
    key: EvaluationSetKey
    examples: list[Example]

    @property
    def sources(self) -> list[str]:
        return [example.source for example in self.examples]

    @property
    def source_languages(self) -> list[str] | None:
        """Each source's language, or None if they are unknown."""
        return [example.source_language for example in self.examples if example.source_language] or None

    @property
    def has_hypotheses(self) -> bool:
        return self.examples[0].hypothesis is not None

    @property
    def hypotheses(self) -> list[str]:
        return [example.hypothesis or "" for example in self.examples]

    @property
    def references(self) -> list[str]:
        return [example.reference for example in self.examples]

    @property
    def content_hash(self) -> str:
        """A hash of the sources and references. Scores are comparable only where it is equal."""
        return _hash_text("".join(f"{example.source}\n{example.reference}\n" for example in self.examples))


def hash_test_sets(test_sets: Sequence[EvaluationSet]) -> str:
    """Return a hash of the names, contents and order of `test_sets`."""
    return _hash_text(" ".join(test_set.key.name + test_set.content_hash for test_set in test_sets))


def hash_hypotheses(test_sets: Sequence[EvaluationSet]) -> dict[str, str]:
    """Return a hash of the hypotheses of each of `test_sets` that has them, by name."""
    return {
        test_set.key.name: _hash_text("\n".join(test_set.hypotheses))
        for test_set in test_sets
        if test_set.has_hypotheses
    }


def _hash_text(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode())[:SHORT_HASH_LENGTH]


def load_sets_from_shards(shard_directory: Path, split: str, include_sweep: bool = True) -> list[EvaluationSet]:
    """Return the test sets of `split`, in display order. `include_sweep` adds the rates of `cswgen generate --sweep`.

    Parallel rows give a plain set for each direction, and a same-language set for each target language. Every other
    kind gives a set for each stream and target language, and its two subsets by matrix language if it has both.
    """
    examples_by_key: dict[EvaluationSetKey, list[Example]] = defaultdict(list)
    for stream in index_streams([Dataset(shard_directory)], split):
        languages = tuple(sorted({language for label in stream.row_counts for language in label.direction}))
        keys_by_label = {label: _list_set_keys(label, languages, include_sweep) for label in stream.row_counts}
        for label, example in _read_examples(stream):
            for key in keys_by_label[label]:
                examples_by_key[key].append(example)
    if not examples_by_key:
        raise UserError(
            f"{shard_directory} has no {split} shards. "
            f"Check --data, align with --{split} or --holdout, or use --test PREFIX."
        )
    _remove_redundant_matrix_subsets(examples_by_key)
    _add_same_language_sets(examples_by_key)
    return [
        EvaluationSet(key, examples_by_key[key]) for key in sorted(examples_by_key, key=attrgetter("display_order"))
    ]


def _list_set_keys(label: RowLabel, stream_languages: tuple[str, ...], include_sweep: bool) -> list[EvaluationSetKey]:
    """Return the keys of the sets that rows with `label` belong to, in a stream of `stream_languages`."""
    if label.kind == RowKind.PARALLEL:
        return [EvaluationSetKey(InputKind.PLAIN, (label.source,), label.target)]
    key = EvaluationSetKey(label.kind, stream_languages, label.target)
    if label.kind == RowKind.SWITCHED:
        key = key._replace(kind=InputKind.MIXED)
    elif label.kind.startswith(SWEEP_KIND_PREFIX):
        if not include_sweep:
            return []
        rate_digits = label.kind.removeprefix(SWEEP_KIND_PREFIX)
        if rate_digits.isdecimal():
            key = key._replace(kind=InputKind.MIXED, rate_percent=int(rate_digits))
    return [key, key._replace(matrix_is_target=label.source == label.target)]


def _read_examples(stream: Stream) -> Iterator[tuple[RowLabel, Example]]:
    """Yield the label and the normalized content of each row of `stream`."""
    rows = read_text_rows(stream.row_groups).to_pylist()
    for row, spans in zip(rows, _read_spans(stream.row_groups), strict=True):
        label = RowLabel(row["kind"], row["source_lang"], row["target_lang"])
        example = Example(normalize_text(row["source"]), label.source, normalize_text(row["target"]))
        if label.kind != RowKind.PARALLEL:
            example = example._replace(spans=spans)
        yield label, example


def _read_spans(row_groups: Sequence[RowGroup]) -> list[list[LanguageSpan] | None]:
    """Return each row's spans, with normalized language codes, or None for a row or a shard that has none stored."""
    spans_by_row: list[list[LanguageSpan] | None] = []
    for path, shard_row_groups in groupby(row_groups, key=attrgetter("path")):
        indices = [row_group.row_group_index for row_group in shard_row_groups]
        with open_shard(path) as shard:
            if "spans" in shard.schema_arrow.names:
                spans_by_row += shard.read_row_groups(indices, ["spans"])["spans"].to_pylist()
            else:
                spans_by_row += [None] * sum(shard.metadata.row_group(index).num_rows for index in indices)
    for spans in spans_by_row:
        for span in spans or []:
            span["lang"] = normalize_code(span["lang"])
    return spans_by_row


def _remove_redundant_matrix_subsets(examples_by_key: dict[EvaluationSetKey, list[Example]]) -> None:
    """Remove each subset by matrix language that holds all the examples of its set."""
    for key, examples in list(examples_by_key.items()):
        is_subset = key.matrix_is_target is not None
        if is_subset and len(examples) == len(examples_by_key[key._replace(matrix_is_target=None)]):
            del examples_by_key[key]


def _add_same_language_sets(examples_by_key: dict[EvaluationSetKey, list[Example]]) -> None:
    """Add a set for each target language, whose sources are the references of the first plain set into it."""
    for key, examples in list(examples_by_key.items()):
        language = key.target_language
        same_language_key = EvaluationSetKey(InputKind.SAME_LANGUAGE, (language,), language)
        if key.kind == InputKind.PLAIN and same_language_key not in examples_by_key:
            examples_by_key[same_language_key] = [
                Example(example.reference, language, example.reference) for example in examples
            ]
