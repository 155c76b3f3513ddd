"""What the two command lines share: errors without tracebacks, logging to stderr, and `--recipe`."""

__lazy_modules__ = ["cswcommon.recipes"]

import io
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cswcommon.errors import UserError
from cswcommon.recipes import read_section

PATH_TYPE = click.Path(path_type=Path)
encoding_option = click.option("--encoding", help="Encoding of the text that is read.  [default: utf-8]")


def drop_unset_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return the `options` that the user set, so that the others take their defaults from the Python API."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def combine_options(*options: Callable) -> Callable:
    """Return one decorator that applies the click decorators `options`, as if they were stacked in that order."""

    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


class CommandGroup(click.Group):
    """A group that lists its commands in definition order, and reports user and file errors without a traceback."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, context_settings={"help_option_names": ["-h", "--help"]}, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        _configure_output()
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits silently, as `| head` expects.
        except UserError as error:
            raise click.ClickException(str(error)) from error
        except (FileExistsError, NotADirectoryError) as error:
            message = f"{error.filename}: expected a directory, but found a file. Check --out."
            raise click.ClickException(message) from error
        except OSError as error:
            message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            raise click.ClickException(message) from error


def _configure_output() -> None:
    """Make stdout UTF-8 with LF line ends, and send the packages' logs to stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    for package in ("cswcommon", "cswgen", "nmttrain"):
        logger = logging.getLogger(package)
        logger.handlers = [logging.StreamHandler()]
        logger.setLevel(logging.INFO)
        logger.propagate = False


class RecipeCommand(click.Command):
    """A command that can take its defaults from a recipe. It runs once for each table of its section."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._recipe_options = [
            click.Option(["--recipe"], type=PATH_TYPE, help="Take options from this recipe. Those typed here win."),
            click.Option(["--work"], type=PATH_TYPE, help="The recipe's {work} directory.  [default: runs/RECIPE]"),
            click.Option(["--data-folder"], type=PATH_TYPE, help="The recipe's {data} directory."),
        ]
        self.params += self._recipe_options

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse `args` once for each table of defaults, and store the resulting contexts for `invoke`."""
        recipe_parser = click.Command(None, params=[*self._recipe_options], add_help_option=False)
        recipe_context = recipe_parser.make_context(None, [*args], ignore_unknown_options=True, allow_extra_args=True)
        recipe_params = recipe_context.params
        default_maps = self.read_recipe_defaults(**recipe_params) if recipe_params["recipe"] else [{}]
        contexts = []
        for default_map in default_maps:
            context = click.Context(self, ctx.parent, ctx.info_name, default_map=default_map)
            super().parse_args(context, [*args])
            context.params = {name: value for name, value in context.params.items() if name not in recipe_params}
            contexts.append(context)
        ctx.meta["recipe_contexts"] = contexts
        return []

    def invoke(self, ctx: click.Context) -> None:
        for context in ctx.meta["recipe_contexts"]:
            super().invoke(context)

    def read_recipe_defaults(
        self, recipe: Path, work: Path | None, data_folder: Path | None = None
    ) -> list[dict[str, Any]]:
        """Return a click default map for each table of this command's section in `recipe`.

        `work` and `data_folder` are the values of the recipe's `{work}` and `{data}`.
        """
        parameters = {param.name: param for param in self.params if param not in self._recipe_options}
        tables = read_section(recipe, str(self.name), work or Path("runs", recipe.stem), data_folder)
        for table in tables:
            for key, value in table.items():
                if key not in parameters:
                    raise UserError(
                        f"{recipe}: [{self.name}] has the unknown key {key!r}. "
                        f"Its keys are {', '.join(map(str, parameters))}."
                    )
                is_repeatable = parameters[key].multiple or parameters[key].nargs == -1
                if is_repeatable and not isinstance(value, list):
                    table[key] = [value]
        return tables
