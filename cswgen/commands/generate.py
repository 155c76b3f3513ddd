"""`cswgen generate`: write shards of parallel and code-switched rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cswcommon.errors import UserError
from cswcommon.readers.corpora import PathOrPaths, to_path_list
from cswcommon.shards import RowKind
from cswgen.augmentation.dictionary_files import check_dictionaries
from cswgen.generation.config import GenerationConfig, parse_list, parse_matrix, parse_rate, parse_sweep
from cswgen.generation.inputs import GenerationInputs, parse_dictionary_options
from cswgen.generation.pipeline import run_generation
from cswgen.generation.row_generators import parse_kinds


def generate(
    aligned: PathOrPaths = (),
    *,
    out: str | Path,
    kinds: str | Sequence[str] | None = None,
    rate: str | float | Sequence[float] | None = None,
    matrix: str | None = None,
    cohesion: float | None = None,
    like: str | Path | None = None,
    like_column: str | None = None,
    noise: str | Sequence[str] | None = None,
    variants: int | None = None,
    dictionary: PathOrPaths = (),
    monolingual: PathOrPaths = (),
    mixed: PathOrPaths = (),
    mixed_columns: str | Sequence[str] | None = None,
    sweep: str | Sequence[float] | None = None,
    stripped: bool = False,
    substitution: float = GenerationConfig.substitution,
    hops: int = GenerationConfig.hops,
    seed: int = GenerationConfig.seed,
    encoding: str = "utf-8",
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    overwrite_unused: str | Path | None = None,
) -> dict[str, Any]:
    """Generate shards from the `aligned` corpora into the directory `out`, and return their manifest.

    Each keyword is the option of `cswgen generate` with the same name. Invalid input raises UserError.
    """
    if like is not None and (rate, matrix, cohesion) != (None, None, None):
        raise UserError("--like chooses --rate, --matrix and --cohesion. Omit those options.")
    inputs = GenerationInputs.from_options(
        aligned=aligned,
        dictionary=dictionary,
        monolingual=monolingual,
        mixed=mixed,
        mixed_columns=mixed_columns,
        like=like,
        like_column=like_column,
        encoding=encoding,
    )
    config = GenerationConfig(
        kinds=parse_kinds(kinds, inputs.available_types),
        rate=parse_rate(rate),
        variants=variants,
        seed=seed,
        substitution=substitution,
        hops=hops,
        matrix=parse_matrix(matrix, inputs.aligned_languages),
        cohesion=cohesion,
        noise=parse_list(noise),
        sweep=parse_sweep(sweep),
        stripped=stripped or None,
    )
    if noise and RowKind.NOISY not in config.kinds:
        raise UserError("--noise applies only to noisy rows. Add noisy to --kinds.")
    if (sweep or stripped) and not any(corpus.list_files("test") for corpus in inputs.corpora):
        raise UserError("--sweep and --stripped add test rows, but there are no test pairs. Align with --test.")

    requested_kinds = set() if kinds is None else set(config.kinds)
    if noise:
        requested_kinds.add(RowKind.NOISY)
    return run_generation(
        inputs,
        config,
        Path(out),
        requested_kinds=requested_kinds,
        workers=workers,
        scheduler=scheduler,
        overwrite=overwrite,
        overwrite_unused=overwrite_unused,
    )


def check_existing_dictionaries(dictionary: PathOrPaths, encoding: str) -> None:
    """Raise UserError for a malformed `dictionary` option. Missing files are skipped, as `lexicon` may write them."""
    values = [str(value) for value in to_path_list(dictionary)]
    existing_values = [value for value in values if Path(value.split("=", 1)[-1]).expanduser().exists()]
    check_dictionaries(parse_dictionary_options(existing_values, text_languages=()), encoding)
