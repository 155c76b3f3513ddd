"""The systems and columns of a recipe's `[compare]` section."""

import re
from pathlib import Path
from typing import Any, Self

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from cswcommon.errors import UserError
from cswcommon.languages import parse_codes
from nmttrain.config import ConfigSection
from nmttrain.evaluation.test_files import load_sets_from_files
from nmttrain.evaluation.test_sets import EvaluationSet, load_sets_from_shards


class NamedConfig(ConfigSection):
    name: str = Field(pattern=r"\w")

    @property
    def slug(self) -> str:
        """The words of `name`, joined by hyphens. It names a system's run directory."""
        return "-".join(re.findall(r"\w+", self.name))


class TuningConfig(ConfigSection):
    """A training setting whose value is chosen by the validation BLEU of short trial runs."""

    setting: str
    values: list[float] = Field(min_length=1)
    share: float = Field(default=0.2, gt=0, le=1)  # The fraction of the budget that each trial gets.


class SystemConfig(NamedConfig):
    """A row of the table: a model to train on the shards `data`."""

    data: str | list[str]
    settings: dict[str, Any] = Field(default_factory=dict)
    tune: TuningConfig | None = None


class ColumnConfig(NamedConfig):
    """A column of the table: the mean BLEU of `sets`, as `nmttrain eval` names them in `data`, or in `test`."""

    sets: list[str] = Field(min_length=1)
    data: str | None = None
    test: str | None = None
    langs: str = ""  # The languages of `test`.
    pivot: str | None = None  # The language to translate through.

    @model_validator(mode="after")
    def _check_test_data(self) -> Self:
        if (self.data is None) == (self.test is None):
            raise ValueError("give either data, or test with langs")
        return self

    def load_test_sets(self) -> list[EvaluationSet]:
        """Return the test sets that `sets` names, in that order."""
        if self.data is not None:
            available_sets = load_sets_from_shards(Path(self.data), "test")
        else:
            available_sets = load_sets_from_files(str(self.test), parse_codes(self.langs or ()))
        sets_by_name = {test_set.key.name: test_set for test_set in available_sets}
        for name in self.sets:
            if name not in sets_by_name:
                raise UserError(f"The column {self.name!r} has no set {name}. Choose from: {', '.join(sets_by_name)}.")
        return [sets_by_name[name] for name in self.sets]


def parse_systems(tables: Any) -> list[SystemConfig]:
    """Validate the `tables` of `[[compare.systems]]`."""
    return _parse_entries(TypeAdapter(list[SystemConfig]), "systems", tables)


def parse_columns(tables: Any) -> list[ColumnConfig]:
    """Validate the `tables` of `[[compare.columns]]`."""
    return _parse_entries(TypeAdapter(list[ColumnConfig]), "columns", tables)


def _parse_entries[Entry: NamedConfig](adapter: TypeAdapter[list[Entry]], key: str, tables: Any) -> list[Entry]:
    """Validate `tables`, the value of the recipe key `key`. There must be at least one, and their slugs must differ."""
    if not tables:
        raise UserError(f"There is nothing to compare. Give a recipe that has [[compare.{key}]], like true-bilingual.")
    try:
        entries = adapter.validate_python(tables)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, [key, *first_error["loc"]]))
        raise UserError(f"Invalid entry {location}: {first_error['msg']}.") from error
    names_by_slug: dict[str, str] = {}
    for entry in entries:
        if entry.slug in names_by_slug:
            raise UserError(
                f"The {key} {names_by_slug[entry.slug]!r} and {entry.name!r} have the same name, "
                "apart from punctuation. Rename one."
            )
        names_by_slug[entry.slug] = entry.name
    return entries
