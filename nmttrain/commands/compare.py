"""`nmttrain compare`: from systems and test sets to trained runs and one table of scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cswcommon.errors import UserError
from nmttrain.commands.train import train
from nmttrain.config import Config, flatten_sections
from nmttrain.evaluation.comparison import LoadedColumn, score_systems
from nmttrain.evaluation.comparison_config import SystemConfig, parse_columns, parse_systems
from nmttrain.evaluation.results import ComparisonTable
from nmttrain.inference.options import DEFAULT_BEAM_SIZE, check_beam_size
from nmttrain.reporting.table_files import check_table_files, write_table_files
from nmttrain.training.system_training import train_system


def compare(
    *,
    out: str | Path,
    systems: Sequence[Mapping[str, Any]] = (),
    columns: Sequence[Mapping[str, Any]] = (),
    settings: Mapping[str, Any] | None = None,
    max_tokens: int | None = None,
    max_minutes: float | None = None,
    only: Sequence[str] = (),
    beam: int = DEFAULT_BEAM_SIZE,
    device: str = "auto",
) -> ComparisonTable | None:
    """Train `systems` with the same budget and `settings`, score them on `columns`, and return the table.

    The runs, table.md and table.json go in the directory `out`. With `only`, train just the systems that it names,
    write no table, and return None. All arguments are validated before any training. A `device` other than
    auto overrides `machine.device` in `settings`.
    """
    output_directory = Path(out)
    check_beam_size(beam)
    system_configs = parse_systems(systems)
    selected_systems = _select_systems(system_configs, only)
    if not max_tokens and not max_minutes:
        raise UserError("Give the systems a budget, with max_tokens (--max-tokens) or max_minutes (--max-minutes).")
    if not only:
        check_table_files(output_directory)
    loaded_columns = [LoadedColumn(column, column.load_test_sets()) for column in parse_columns(columns)]
    shared_overrides = flatten_sections(settings or {})
    if device == "auto":
        device = shared_overrides.get("machine.device", device)
    shared_overrides |= {"machine.device": device, "train.max_tokens": max_tokens, "train.max_minutes": max_minutes}
    for system in system_configs:
        Config.from_overrides(shared_overrides | flatten_sections(system.settings))

    # A short run that is extended differs from a fresh long one, so each budget has its own runs.
    runs_directory = output_directory / _format_budget(max_tokens, max_minutes)
    rows = [train_system(system, shared_overrides, runs_directory, train) for system in selected_systems]
    if only:
        return None
    table = score_systems(rows, loaded_columns, output_directory, beam, device)
    write_table_files(output_directory, table)
    return table


def _select_systems(systems: list[SystemConfig], selected_names: Sequence[str]) -> list[SystemConfig]:
    """Return the `systems` that have `selected_names`, or all of them if it is empty."""
    names = [system.name for system in systems]
    for name in selected_names:
        if name not in names:
            raise UserError(f"only (--only) must be one of {', '.join(map(repr, names))}, got {name!r}.")
    return [system for system in systems if not selected_names or system.name in selected_names]


def _format_budget(max_tokens: int | None, max_minutes: float | None) -> str:
    """Return a directory name like `6000-tokens`, `2.5-minutes`, or both joined by a hyphen."""
    limits = []
    if max_tokens:
        limits.append(f"{max_tokens}-tokens")
    if max_minutes:
        limits.append(f"{max_minutes:g}-minutes")
    return "-".join(limits)
