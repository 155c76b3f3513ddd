"""`nmttrain eval`: from a model or its translations, and test sets, to scores."""

import logging
from collections.abc import Sequence
from pathlib import Path

from cswcommon.errors import UserError
from cswcommon.languages import find_matching_codes, parse_codes
from cswcommon.progress import create_progress_bar
from cswcommon.readers.corpora import PathOrPaths, to_path_list
from nmttrain.evaluation.decontamination import DecontaminatedSets, remove_trained_examples
from nmttrain.evaluation.evaluator import Evaluator, HypothesisEvaluator
from nmttrain.evaluation.hypotheses import attach_hypotheses
from nmttrain.evaluation.output_directory import (
    EVALUATIONS_DIRECTORY,
    check_output_directory,
    create_job,
    is_up_to_date,
    read_evaluation,
    write_evaluation,
)
from nmttrain.evaluation.results import Evaluation
from nmttrain.evaluation.test_files import build_test_sets, check_sides, read_test_rows
from nmttrain.evaluation.test_sets import EvaluationSet, load_sets_from_shards
from nmttrain.inference.options import DEFAULT_BEAM_SIZE, check_beam_size
from nmttrain.inference.translator import Translator
from nmttrain.models.metadata import is_run_directory

logger = logging.getLogger(__name__)


def eval(
    model: str | Path | None = None,
    *,
    data: str | Path | None = None,
    split: str = "test",
    test: str | Path | None = None,
    langs: str | Sequence[str] = (),
    columns: str | Sequence[str] | None = None,
    hypotheses: PathOrPaths | None = None,
    sweep: bool = False,
    compare: str | Path | None = None,
    tokenize: str | None = None,
    beam: int = DEFAULT_BEAM_SIZE,
    encoding: str = "utf-8",
    out: str | Path | None = None,
    device: str = "auto",
) -> Evaluation:
    """Score `model` on `split` of the shards `data`, or on the corpus `test`, without the rows that it was trained on.

    `test` is a table with a mixed column, or a corpus in `langs`. `hypotheses` holds another system's translations of
    it, and `compare` is a second model; `model` is tested against either. Without `model`, `hypotheses` is scored.
    `sweep` adds the shards' other mixing rates, and `tokenize` names sacreBLEU's tokenizer. The result is saved in the
    directory `out`, or under `model` if that is a run, and reused while up to date.
    """
    hypothesis_files = to_path_list(hypotheses or ())
    _check_arguments(model, data, test, hypothesis_files, compare)
    check_beam_size(beam)
    if out:
        check_output_directory(Path(out), [])  # Its text files are checked below, once their names are known.
    translator = Translator.load(model, device) if model else None
    other_translator = Translator.load(compare, device) if compare else None
    if data is not None:
        test_sets = load_sets_from_shards(Path(data), split, sweep)
        if sweep and all(test_set.key.rate_percent is None for test_set in test_sets):
            logger.info(f"{data} has one mixing rate. For a finer sweep, generate with --sweep 0.05,0.3,0.5.")
    else:
        test_sets = _load_user_sets(str(test), langs, columns, encoding, hypothesis_files, translator)
    name = str(test or f"{data}, {split}")
    model_paths = [path for path in (model, compare) if path]
    unseen = _select_unseen_rows(_select_supported_sets(test_sets, translator), model_paths, name)

    job = create_job(model_paths, unseen, beam, tokenize)
    output_directory = Path(out) if out else None
    if model and not out and is_run_directory(model):
        short_name = split if test is None else Path(test).name
        output_directory = Path(model, EVALUATIONS_DIRECTORY, f"{short_name}-{job['sets']}-beam{beam}")
    evaluator = Evaluator(translator, other_translator, beam, tokenize) if translator else HypothesisEvaluator(tokenize)
    if output_directory:
        saved_evaluation = read_evaluation(output_directory)
        if saved_evaluation and is_up_to_date(saved_evaluation, job, unseen):
            logger.info("These scores are up to date.")
            return {**saved_evaluation, "unchecked_models": unseen.unchecked_models}
        file_names = [file_name for test_set in unseen.test_sets for file_name in evaluator.list_file_names(test_set)]
        check_output_directory(output_directory, file_names)

    outputs = str(output_directory) if output_directory else None
    evaluation = Evaluation(job=job, name=name, outputs=outputs, scores=[], unchecked_models=unseen.unchecked_models)
    texts: dict[str, Sequence[str]] = {}
    for test_set in create_progress_bar("Scoring", iterable=unseen.test_sets, unit="set"):
        result = evaluator.evaluate_set(test_set)
        if test_set.key.name in unseen.trained_counts:
            result.scores["trained_on"] = unseen.trained_counts[test_set.key.name]
        evaluation["scores"].append(result.scores)
        texts |= result.texts
    if output_directory:
        write_evaluation(output_directory, evaluation, texts)
    return evaluation


def _check_arguments(
    model: str | Path | None,
    data: str | Path | None,
    test: str | Path | None,
    hypothesis_files: Sequence[str | Path],
    compare: str | Path | None,
) -> None:
    """Raise `UserError` unless these arguments of `eval` name one source of test sets, and one or two systems."""
    if (data is None) == (test is None):
        raise UserError("Give either data (--data SHARDS), or test (--test TABLE, or --test PREFIX with --langs).")
    if not model and not hypothesis_files:
        raise UserError("Give a model (RUN) to score, or a system's translations with hypotheses (--hypotheses FILE).")
    if hypothesis_files and (compare or test is None):
        raise UserError("hypotheses (--hypotheses) needs test (--test), and excludes compare (--compare).")


def _load_user_sets(
    name: str,
    langs: str | Sequence[str],
    columns: str | Sequence[str] | None,
    encoding: str,
    hypothesis_files: Sequence[str | Path],
    translator: Translator | None,
) -> list[EvaluationSet]:
    """Return the test sets of the corpus `name`, with the translations in `hypothesis_files`."""
    languages = parse_codes(langs)
    if translator:
        languages = list(map(translator.metadata.resolve_language, languages))
    corpus, rows = read_test_rows(name, languages, encoding, columns, translator.languages if translator else ())
    test_sets = build_test_sets(corpus, rows)
    if translator:
        check_sides(test_sets, translator.language_identifier, name)
    return attach_hypotheses(test_sets, hypothesis_files, corpus, len(rows))


def _select_supported_sets(test_sets: list[EvaluationSet], translator: Translator | None) -> list[EvaluationSet]:
    """Return the `test_sets` in the languages of `translator` or, without one, those that have hypotheses.

    If there are none, return all, which scoring then rejects. It rejects unsupported sets with hypotheses too.
    """

    def is_supported(test_set: EvaluationSet) -> bool:
        if translator is None or test_set.has_hypotheses:
            return test_set.has_hypotheses
        source_languages = test_set.key.source_languages if test_set.key.is_monolingual else ()
        return bool(find_matching_codes(test_set.key.target_language, translator.languages)) and all(
            find_matching_codes(language, translator.metadata.tokenizer.languages) for language in source_languages
        )

    return list(filter(is_supported, test_sets)) or test_sets


def _select_unseen_rows(
    test_sets: Sequence[EvaluationSet], model_paths: Sequence[str | Path], name: str
) -> DecontaminatedSets:
    """Remove the rows that `model_paths` were trained on. Raise `UserError` if the test data `name` has no others."""
    unseen = remove_trained_examples(test_sets, model_paths)
    if not unseen.test_sets:
        raise UserError(
            f"All {max(unseen.trained_counts.values()):,} test rows of {name} were trained on, so a score would not "
            "measure translation. Use sentences that the model and its parents (--init-from) have not seen."
        )
    return unseen
