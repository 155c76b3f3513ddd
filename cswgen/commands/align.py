"""`cswgen align`: from parallel text to an aligned corpus."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cswcommon import languages
from cswcommon.errors import UserError
from cswcommon.readers.corpora import Corpus, PathOrPaths, to_path_list
from cswgen.alignment.aligned_corpus import find_damaged_path
from cswgen.alignment.pipeline import AlignmentConfig, align_sources, describe_job
from cswgen.corpus.chunks import CorpusSource
from cswgen.corpus.filters import FilterRules
from cswgen.execution.output_directory import OutputDirectory
from cswgen.execution.task_runner import TaskRunner

log = logging.getLogger(__name__)


def align(
    *,
    langs: str | Sequence[str],
    train: PathOrPaths,
    out: str | Path,
    valid: PathOrPaths = (),
    test: PathOrPaths = (),
    holdout: int | str = 0,
    aligner: str = "auto",
    links: PathOrPaths = (),
    pretokenized: bool = False,
    encoding: str = "utf-8",
    columns: str | Sequence[str] | None = None,
    max_words: int = FilterRules.max_words,
    max_ratio: float = FilterRules.max_ratio,
    keep_identical: bool = False,
    keep_duplicates: bool = False,
    min_score: float = 0.0,
    skip_checks: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    overwrite_unused: str | Path | None = None,
) -> dict[str, Any]:
    """Clean and word-align the corpora `train`, `valid` and `test` into the directory `out`, and return its manifest.

    The parameters are the options of `cswgen align`. An interrupted job is resumed, and a finished one is skipped.
    """
    config = AlignmentConfig(
        langs=languages.parse_codes(langs),
        aligner=aligner,
        holdout=str(holdout),
        pretokenized=pretokenized,
        encoding=encoding,
        columns=columns.split(",") if isinstance(columns, str) else columns,
        rules=FilterRules(max_words, max_ratio, keep_identical, keep_duplicates),
        min_score=min_score or None,
        skip_checks=skip_checks or None,
    )
    sources = _find_sources({"train": train, "valid": valid, "test": test}, links, config)
    output = OutputDirectory(Path(out), describe_job(sources, config))
    manifest = output.read_finished_manifest()
    if manifest and ("checksums" in manifest or not find_damaged_path(output.directory, manifest)):
        log.info("%s is up to date.", out)
        if "warnings" not in manifest and not skip_checks:
            log.info("It was made by a release without corpus checks. To check the text, align it into a new --out.")
        for warning in manifest.get("warnings", []):
            log.warning("%s", warning)
        return manifest
    with (
        output.open_for_writing(overwrite, overwrite_unused),
        TaskRunner(output.marker_directory, workers, scheduler) as runner,
    ):
        return output.commit(align_sources(sources, config, output, runner))


def _find_sources(
    names_by_split: Mapping[str, PathOrPaths], links: PathOrPaths, config: AlignmentConfig
) -> list[CorpusSource]:
    """Locate the files of each named corpus, and assign the `links` files to the corpora in order."""
    corpora = [
        (split, Corpus.from_name(name, config.langs, config.encoding, config.columns))
        for split, names in names_by_split.items()
        for name in to_path_list(names)
    ]
    links_paths = [Path(name) for name in to_path_list(links)]
    if len(links_paths) > len(corpora):
        raise UserError(
            f"There are more --links files ({len(links_paths)}) than corpora ({len(corpora)}). "
            "Give one for each, in order."
        )
    remaining_paths = iter(links_paths)
    return [CorpusSource(split, corpus, next(remaining_paths, None)) for split, corpus in corpora]
