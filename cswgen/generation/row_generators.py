"""The table of training row kinds: what each one needs, and the function that generates it.

To add a kind, add its name to `RowKind`, write a generator function like those in `switched_rows`, and add an entry
at the end of ROW_GENERATORS.
"""

from collections.abc import Callable, Collection, Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from cswcommon.errors import UserError
from cswcommon.shards import RowKind
from cswgen.generation.config import parse_list
from cswgen.generation.dictionary_rows import (
    generate_glossed_rows,
    generate_monolingual_rows,
    generate_substituted_rows,
)
from cswgen.generation.inputs import InputType
from cswgen.generation.shard_context import GeneratedRows, ShardContext
from cswgen.generation.switched_rows import generate_noisy_rows, generate_parallel_rows, generate_switched_rows


class RowGenerator(NamedTuple):
    """How the rows of one kind are generated."""

    # The kind is enabled by default if all of these are given. ALIGNED or MONOLINGUAL selects the shards it runs on.
    required_inputs: Set[InputType]
    # Called with a shard and the indices of one row group's records. None if the kind has shards of its own.
    generate: Callable[[ShardContext, np.ndarray], Iterator[GeneratedRows]] | None
    # Why there might be no rows. It completes the error message "N records ...".
    failure_reason: str

    @property
    def uses_dictionary(self) -> bool:
        return not self.required_inputs.isdisjoint([InputType.DICTIONARY, InputType.THIRD_LANGUAGE])


_NO_DICTIONARY_MATCH = "have no word in a dictionary"

# The order is that of the rows within a group, and of the manifest's `settings.kinds`.
ROW_GENERATORS = {
    RowKind.PARALLEL: RowGenerator({InputType.ALIGNED}, generate_parallel_rows, "are all held out"),
    RowKind.SWITCHED: RowGenerator({InputType.ALIGNED}, generate_switched_rows, "have no aligned words that differ"),
    RowKind.SUBSTITUTED: RowGenerator(
        {InputType.ALIGNED, InputType.DICTIONARY}, generate_substituted_rows, _NO_DICTIONARY_MATCH
    ),
    RowKind.MONOLINGUAL: RowGenerator(
        {InputType.MONOLINGUAL, InputType.DICTIONARY}, generate_monolingual_rows, _NO_DICTIONARY_MATCH
    ),
    RowKind.GLOSSED: RowGenerator(
        {InputType.ALIGNED, InputType.THIRD_LANGUAGE}, generate_glossed_rows, _NO_DICTIONARY_MATCH
    ),
    RowKind.NOISY: RowGenerator({InputType.ALIGNED}, generate_noisy_rows, "have nothing that --noise changes"),
    # `human_rows.write_human_shard` copies these rows from the --mixed files.
    RowKind.HUMAN: RowGenerator({InputType.HUMAN}, None, "remain, but the --mixed ones are all held out"),
}


def generate_rows(shard: ShardContext, record_indices: np.ndarray) -> Iterator[GeneratedRows]:
    """Yield the rows of `record_indices`, for each kind in `shard.config` that applies to the shard's input type."""
    for kind in shard.config.kinds:
        generator = ROW_GENERATORS[kind]
        if generator.generate and shard.records.input_type in generator.required_inputs:
            yield from generator.generate(shard, record_indices)


def parse_kinds(kinds: str | Sequence[str] | None, available_inputs: Set[InputType]) -> tuple[RowKind, ...]:
    """Return the kinds that `--kinds` names or, if it is None, all that `available_inputs` allow, in table order."""
    if kinds is None:
        return tuple(kind for kind, entry in ROW_GENERATORS.items() if entry.required_inputs <= available_inputs)
    names = parse_list(kinds) or ("",)
    for name in names:
        if name not in ROW_GENERATORS:
            raise UserError(f"--kinds has the unknown kind {name!r}. The kinds are {', '.join(ROW_GENERATORS)}.")
        missing_inputs = ROW_GENERATORS[RowKind(name)].required_inputs - available_inputs
        if missing_inputs:
            raise UserError(f"{name} rows need {' and '.join(sorted(missing_inputs))}.")
    return tuple(kind for kind in ROW_GENERATORS if kind in names)


def find_missing_kind(
    enabled_kinds: Sequence[RowKind], requested_kinds: Collection[RowKind], generated_kinds: Collection[str]
) -> RowKind | None:
    """Return the first of `enabled_kinds` that must have rows but is not among `generated_kinds`, or None.

    Switched rows and the `requested_kinds` must exist. Of the kinds that use dictionaries, at least one must.
    """
    has_dictionary_rows = any(ROW_GENERATORS[kind].uses_dictionary for kind in enabled_kinds if kind in generated_kinds)
    for kind in enabled_kinds:
        lacks_dictionary_rows = ROW_GENERATORS[kind].uses_dictionary and not has_dictionary_rows
        is_required = kind in requested_kinds or kind == RowKind.SWITCHED or lacks_dictionary_rows
        if is_required and kind not in generated_kinds:
            return kind
    return None
