"""The HTML report on shards and aligned corpora. `templates/report.html` lays out its sections."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from cswcommon.errors import UserError
from cswcommon.files import read_json
from cswcommon.html_report import write_page
from cswcommon.shards import MANIFEST_FILE
from cswgen.alignment import aligned_corpus
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.reporting.corpus_section import build_corpus_section
from cswgen.reporting.shard_section import build_shard_section


def write_data_report(output_path: Path, directories: Sequence[Path]) -> Path:
    """Write the report on `directories`, which hold aligned corpora and at most one set of shards, to `output_path`."""
    manifests = {directory: _read_manifest(directory) for directory in directories}
    corpus_directories = [path for path, manifest in manifests.items() if manifest["format"] == aligned_corpus.FORMAT]
    shard_directories = [path for path in manifests if path not in corpus_directories]
    corpora = [AlignedCorpus(directory) for directory in corpus_directories]
    if len(shard_directories) > 1 or not manifests:
        raise UserError(
            f"A report covers one directory of shards, aligned corpora, or both, got {len(shard_directories)} "
            "directories of shards. Write a report for each."
        )

    if shard_directories:
        (shard_directory,) = shard_directories
        shard_manifest = manifests[shard_directory]
        shard_section = build_shard_section(shard_directory, shard_manifest)
        corpora = corpora or _find_source_corpora(shard_directory, shard_manifest)
        drop_table = _build_drop_table([shard_manifest])  # Its counts include those of its corpora.
    else:
        shard_section = None
        drop_table = _build_drop_table(manifests.values())
    return write_page(
        output_path,
        "cswgen",
        title=f"cswgen: {', '.join(map(str, manifests))}",
        shards=shard_section,
        corpora=list(map(build_corpus_section, corpora)),
        drop_table=drop_table,
    )


def _read_manifest(directory: Path) -> dict[str, Any]:
    """Return the manifest of shards or of an aligned corpus. Raises UserError for any other `directory`."""
    path = directory / MANIFEST_FILE
    manifest = read_json(path) if path.is_file() else None
    if not isinstance(manifest, dict) or not str(manifest.get("format")).startswith("cswgen"):
        raise UserError(f"{directory} is neither shards nor an aligned corpus. Pass the --out of generate or of align.")
    return manifest


def _find_source_corpora(shard_directory: Path, manifest: Mapping[str, Any]) -> list[AlignedCorpus]:
    """Return the corpora that the shards were generated from, if they are unchanged and at their recorded paths."""
    input_hashes = {corpus["hash"] for corpus in manifest["inputs"]["aligned"]}
    directories = [(shard_directory / path).resolve() for path in manifest.get("aligned_paths", [])]
    return [
        AlignedCorpus(directory)
        for directory in directories
        if (directory / MANIFEST_FILE).is_file() and _read_manifest(directory).get("hash") in input_hashes
    ]


def _build_drop_table(manifests: Iterable[Mapping[str, Any]]) -> list[list[str]]:
    """Return the cells of a table of the dropped pairs of all `manifests`, by reason."""
    drop_counts: Counter[str] = Counter()
    for manifest in manifests:
        drop_counts.update(manifest["dropped"])
    rows = [[reason.replace("_", " "), f"{count:,}"] for reason, count in drop_counts.items()]
    return [["reason", "pairs"], *rows]
