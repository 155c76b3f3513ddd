"""Recipes: TOML files that hold the options of every command in a pipeline."""

import glob
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cswcommon.errors import UserError
from cswcommon.readers.lines import strip_compression_suffix

SECTIONS = ("fetch", "align", "lexicon", "generate", "train", "eval", "export", "compare")
_OPTIONAL_SECTIONS = ("fetch", "lexicon")  # Without their section, these commands do nothing.


def read_toml(path: Path) -> dict[str, Any]:
    """Return the content of the TOML file `path`. Raise `UserError` if it is malformed."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML in UTF-8: {error}.") from error


def read_section(
    path: Path, command: str, work_directory: Path, data_directory: Path | None = None
) -> list[dict[str, Any]]:
    """Return the options for each invocation of `command` in the recipe `path`, with variables substituted.

    `{work}` and `{data}` stand for the two directories, and `{here}` for that of the recipe that has the section.
    """
    defining_path, recipe = _find_defining_recipe(path, command)
    section = recipe.get(command, [] if command in _OPTIONAL_SECTIONS else {})
    variables = {"work": str(work_directory), "here": str(defining_path.parent)}
    if data_directory:
        variables["data"] = str(data_directory.expanduser())
    return _substitute_variables(section if isinstance(section, list) else [section], variables)


def _find_defining_recipe(path: Path, command: str) -> tuple[Path, dict[str, Any]]:
    """Follow `extends` from `path` to the first recipe with a section `command`, or else to the last. Return it."""
    visited_paths = set()
    while path.resolve() not in visited_paths:
        visited_paths.add(path.resolve())
        recipe = _read_recipe(path)
        if command in recipe or "extends" not in recipe:
            return path, recipe
        path = path.parent / str(recipe["extends"])
    raise UserError(f"{path} extends itself, directly or through another recipe.")


def _read_recipe(path: Path) -> dict[str, Any]:
    """Return the recipe `path`, after checking the names of its sections."""
    if not path.is_file():
        available_names = ", ".join(sorted(other.stem for other in path.parent.glob("*.toml"))) or "none"
        raise UserError(f"There is no recipe {path}. Its directory has: {available_names}.")
    recipe = read_toml(path)
    for name, section in recipe.items():
        is_section = name in SECTIONS and isinstance(section, dict | list)
        if not is_section and name != "extends":
            raise UserError(f"{path}: unknown section {name!r}. The sections are {', '.join(SECTIONS)}.")
    return recipe


def _substitute_variables(value: Any, variables: Mapping[str, str]) -> Any:
    """Return the TOML `value` with each `{name}` of `variables` replaced, recursively. Other braces stay."""
    if isinstance(value, dict):
        return {key: _substitute_variables(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [expanded for item in value for expanded in _expand_list_item(item, variables)]
    if not isinstance(value, str):
        return value
    if "{data}" in value and "data" not in variables:
        raise UserError(
            "This recipe reads your own copy of its data. Name that directory with DATA=, or --data-folder."
        )
    return re.sub(r"\{(\w+)\}", lambda match: variables.get(match[1], match[0]), value)


def _expand_list_item(item: Any, variables: Mapping[str, str]) -> list[Any]:
    """Return the items that `item` of a list stands for, with `variables` substituted.

    A table with the key `each` gives an item for each matching file: the value of its `as`, or else its other keys.
    """
    if not isinstance(item, dict) or "each" not in item:
        return [_substitute_variables(item, variables)]
    template = item.get("as", {key: value for key, value in item.items() if key != "each"})
    matches = _match_files(str(item["each"]), variables)
    return [_substitute_variables(template, {**variables, **match}) for match in matches]


def _match_files(pattern: str, variables: Mapping[str, str]) -> list[dict[str, str]]:
    """Return the variables `path` and `name`, the text that `*` matched, for each file that matches `pattern`.

    The one `*` must be in the last component. Compression suffixes are ignored, and hidden files are skipped.
    """
    prefix, _, suffix = (_substitute_variables(part, variables) for part in pattern.partition("*"))
    prefix_path = Path(prefix + "*")  # Without the `*`, `Path` would drop a trailing slash.
    name_prefix = prefix_path.name.removesuffix("*")
    matches = []
    for path in sorted(prefix_path.parent.glob(f"{glob.escape(name_prefix)}*")):
        file_name = strip_compression_suffix(path).name
        if file_name.endswith(suffix) and not file_name.startswith("."):
            matches.append({"name": file_name[len(name_prefix) :].removesuffix(suffix), "path": str(path)})
    if not matches:
        raise UserError(f"Nothing matches {prefix}*{suffix}. The recipe's first lines say which files it needs.")
    return matches
