"""The directory in which `eval` saves scores.json and the scored texts. It never replaces a file of the user's.

scores.json is recognized by its structure. Plain text cannot be, so a hidden manifest holds the hash of each text file.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Any

import xxhash

from cswcommon.errors import UserError
from cswcommon.files import check_format, hash_file, read_json, write_json, write_lines
from nmttrain.evaluation.decontamination import DecontaminatedSets
from nmttrain.evaluation.metrics import select_tokenizer
from nmttrain.evaluation.overwriting import check_replaceable, read_json_object
from nmttrain.evaluation.results import Evaluation, EvaluationJob
from nmttrain.evaluation.test_sets import hash_hypotheses, hash_test_sets
from nmttrain.models.metadata import METADATA_FILE, list_weight_files

EVALUATIONS_DIRECTORY = "eval"  # Inside a run directory: the parent of the default output directories.
_SCORES_FILE = "scores.json"
_METRICS_VERSION = 2  # Increase it when saved scores would lack a metric, or have another value.
_PAIRED_TEST_VERSION = 2
_MANIFEST_FILE = ".nmttrain-eval.json"
_MANIFEST_FORMAT = "nmttrain-eval"
_MANIFEST_FORMAT_VERSION = 1
_COMMAND = "nmttrain eval"


class TextFile(StrEnum):
    """The text files of a test set, by suffix. Each has a line for each example."""

    SOURCE = "source"
    REFERENCE = "reference"
    OUTPUT = "output"
    PIVOT = "pivot"  # The output through the pivot language.
    OTHER = "other"  # The output of the system that is compared.

    def get_file_name(self, set_name: str) -> str:
        return f"{set_name}.{self}"


def create_job(
    model_paths: Sequence[str | Path], unseen: DecontaminatedSets, beam_size: int, tokenizer_name: str | None
) -> EvaluationJob:
    """Return the job that evaluates the present weights of `model_paths` on the test sets of `unseen`."""
    job = EvaluationJob(
        measures=_METRICS_VERSION,
        sets=hash_test_sets(unseen.test_sets),
        models=[hash_file(file) for path in model_paths for file in list_weight_files(path)],
        beam=beam_size,
        tokenize=tokenizer_name,
    )
    if unseen.trained_counts:
        job["trained_on"] = unseen.trained_counts
    if hypothesis_hashes := hash_hypotheses(unseen.test_sets):
        job["hypotheses"] = hypothesis_hashes
    if len(model_paths) > 1:
        job["paired_test"] = _PAIRED_TEST_VERSION
    return job


def is_up_to_date(saved_evaluation: Evaluation, job: EvaluationJob, unseen: DecontaminatedSets) -> bool:
    """Return whether running `job` on the test sets of `unseen` would reproduce `saved_evaluation`."""
    if saved_evaluation["job"] != job:
        return False
    if len(saved_evaluation.get("unchecked_models", unseen.unchecked_models)) != len(unseen.unchecked_models):
        return False
    # Release 0.2.0 chose the tokenizer by the language code alone.
    return all(
        f"|tok:{select_tokenizer(test_set.key.target_language, test_set.references)}|" in scores["bleu_signature"]
        for test_set, scores in zip(unseen.test_sets, saved_evaluation["scores"], strict=False)
        if job["tokenize"] is None
    )


def read_evaluation(directory: Path) -> Evaluation | None:
    """Return the evaluation that `eval` saved in `directory`, or None if its scores.json is absent or is not one."""
    content: Any = read_json_object(directory / _SCORES_FILE, ("job", "outputs", "scores"))
    if content is None or not isinstance(content["job"], dict) or not {"sets", "models"} <= content["job"].keys():
        return None
    content["outputs"] = str(directory)  # It may have been moved.
    return content


def list_current_evaluations(model_path: Path) -> list[Evaluation]:
    """Return the evaluations saved under `model_path` for its present weights, except those that another includes."""
    weights_hash = hash_file(list_weight_files(model_path)[0])
    evaluations_by_sets = {}
    for scores_path in sorted(model_path.glob(f"{EVALUATIONS_DIRECTORY}/*/{_SCORES_FILE}")):
        evaluation = read_evaluation(scores_path.parent)
        if evaluation is None:
            continue
        job = evaluation["job"]
        if job.get("measures") == _METRICS_VERSION and job["models"][:1] == [weights_hash]:
            scored_sets = frozenset((scores["name"], scores["hash"], job["beam"]) for scores in evaluation["scores"])
            evaluations_by_sets[scored_sets] = evaluation
    return [
        evaluation
        for scored_sets, evaluation in evaluations_by_sets.items()
        if not any(scored_sets < other_sets for other_sets in evaluations_by_sets)
    ]


def check_output_directory(directory: Path, text_file_names: Iterable[str]) -> None:
    """Raise `UserError` if writing scores.json and `text_file_names` in `directory` would replace a user's file.

    A model directory or an export is refused too, because test sentences must not be shared with a model.
    """
    for parent in (directory.resolve(), *directory.resolve().parents):
        if (parent / METADATA_FILE).is_file():
            raise UserError(f"out (--out) must be outside the model directory or export {parent}, got {directory}.")
    check_replaceable(directory / _SCORES_FILE, _COMMAND, read_evaluation(directory) is not None)
    hashes_by_name = _read_manifest(directory)
    for name in text_file_names:
        path = directory / name
        is_own_output = path.is_file() and hash_file(path) in hashes_by_name.get(name, [])
        check_replaceable(path, _COMMAND, is_own_output)


def write_evaluation(directory: Path, evaluation: Evaluation, texts: Mapping[str, Sequence[str]]) -> None:
    """Save `evaluation` and `texts` (lines by file name) in `directory`, unless that would replace a user's file."""
    check_output_directory(directory, texts)
    # The manifest goes first and accepts both versions of each file, so that an interrupted write can be redone.
    hashes_by_name = _read_manifest(directory)
    for name, lines in texts.items():
        hashes_by_name[name] = [xxhash.xxh3_64_hexdigest("".join(line + "\n" for line in lines).encode())]
        if (directory / name).exists():
            hashes_by_name[name].append(hash_file(directory / name))
    manifest = {"format": _MANIFEST_FORMAT, "format_version": _MANIFEST_FORMAT_VERSION, "files": hashes_by_name}
    write_json(directory / _MANIFEST_FILE, manifest)
    for name, lines in texts.items():
        write_lines(directory / name, lines)
    write_json(directory / _SCORES_FILE, evaluation)


def _read_manifest(directory: Path) -> dict[str, list[str]]:
    """Return the hashes that each text file in `directory` may have if `eval` wrote it, by file name."""
    manifest_path = directory / _MANIFEST_FILE
    if not manifest_path.exists():
        return {path.name: [hash_file(path)] for path in _find_text_files_without_manifest(directory)}
    manifest = read_json(manifest_path)
    check_format(manifest, _MANIFEST_FORMAT, _MANIFEST_FORMAT_VERSION, manifest_path)
    return manifest["files"]


def _find_text_files_without_manifest(directory: Path) -> list[Path]:
    """Return the text files that `eval` wrote in a `directory` without a manifest, as releases up to 0.2.0 left it.

    They lie beside a scores.json, and have a line for each example of their set. A set that scores.json does not
    list, because an earlier evaluation left it, is recognized by its source, reference and output files.
    """
    evaluation = read_evaluation(directory)
    if evaluation is None:
        return []

    def count_lines(set_name: str, text_file: TextFile) -> int | None:
        path = directory / text_file.get_file_name(set_name)
        return path.read_bytes().count(b"\n") if path.is_file() else None

    example_counts = {scores["name"]: scores["sentences"] for scores in evaluation["scores"]}
    for output_path in directory.glob(TextFile.OUTPUT.get_file_name("*")):
        set_name = output_path.stem
        line_count = count_lines(set_name, TextFile.OUTPUT)
        input_line_counts = {count_lines(set_name, TextFile.SOURCE), count_lines(set_name, TextFile.REFERENCE)}
        if line_count and input_line_counts == {line_count}:
            example_counts.setdefault(set_name, line_count)
    return [
        directory / text_file.get_file_name(set_name)
        for set_name, example_count in example_counts.items()
        for text_file in TextFile
        if count_lines(set_name, text_file) == example_count
    ]
