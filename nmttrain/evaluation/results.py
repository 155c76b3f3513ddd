"""The results of `eval` and `compare`. Their keys are stored in scores.json and table.json, so they must not change."""

from typing import Any, NotRequired, TypedDict

from nmttrain.models.metadata import Supervision


class WordRates(TypedDict, total=False):
    """Fractions of a test set's source words. A key is absent if its denominator is 0."""

    kept: float  # Of the target-language words that the reference has, those in the output.
    untranslated: float  # Of the other-language words that the reference lacks, those in the output.
    other_language: float  # Of all words, those that are not in the target language.


class PairedTestScores(TypedDict, total=False):
    """A paired bootstrap test against another system. An interval is half the width of a 95% confidence interval."""

    bleu_interval: float
    other_bleu: float
    other_interval: float
    p_value: float


class CorpusScores(TypedDict):
    bleu: float
    bleu_signature: str
    chrf: float
    chrf_signature: str


class SetScores(CorpusScores, WordRates, PairedTestScores):
    """A model's scores on one test set."""

    name: str
    input: str  # These three are the labels of an `EvaluationSetKey`.
    source: str
    target: str
    hash: str
    sentences: int
    copy_bleu: float  # The BLEU of the unchanged sources.
    below_copy: NotRequired[bool]  # Whether `bleu` is lower than that. Absent up to release 0.2.0.
    trained_on: NotRequired[int]  # The rows that were left out, and are not counted in `sentences`. Absent for 0.
    wrong_language: NotRequired[float]  # Of a model's outputs, the fraction that is in another language.
    status: NotRequired[Supervision]  # For plain input only, like `retrieval`.
    retrieval: NotRequired[float]
    pivot_bleu: NotRequired[float]  # For zero-shot directions only.


class EvaluationJob(TypedDict):
    """Everything that scores depend on. A saved evaluation with an equal job is up to date."""

    measures: int  # The version of the metrics.
    sets: str  # A hash of the test sets.
    models: list[str]  # The hash of each model's weights.
    beam: int
    tokenize: str | None
    # These are absent where they do not apply, so that evaluations saved by release 0.2.0 stay up to date.
    trained_on: NotRequired[dict[str, int]]  # The number of rows that were left out, by set name.
    hypotheses: NotRequired[dict[str, str]]  # A hash of another system's translations, by set name.
    paired_test: NotRequired[int]  # The version of the test against a second model.


class Evaluation(TypedDict):
    """The content of scores.json."""

    job: EvaluationJob
    name: str  # Where the test sets come from.
    outputs: str | None  # The output directory, or None if nothing was saved.
    scores: list[SetScores]
    unchecked_models: NotRequired[list[str]]  # Those without a complete training record.


class BleuEstimate(TypedDict):
    bleu: float
    interval: float  # Half the width of the 95% confidence interval.


class CellScores(BleuEstimate):
    """A system's mean BLEU over the test sets of one column."""

    sets: dict[str, float]  # The BLEU of each set, by name.
    below_copy: NotRequired[bool]  # Present if the mean is lower than that of copying the input.


class BleuDifference(BleuEstimate):
    """The last system's BLEU minus that of the best other row."""

    over: str  # The name of that row.


class TuningResult(TypedDict):
    setting: str
    value: float
    trials: list[dict[str, Any]]  # Each has `value`, `target_tokens`, and the scores of its best validation.


class ComparisonRow(TypedDict):
    """A trained system, or the copy baseline, which has only `name` and `scores`."""

    name: str
    tuned: NotRequired[TuningResult]
    run: NotRequired[str]  # The run directory, relative to the table.
    target_tokens: NotRequired[int]
    seconds: NotRequired[float]
    stopped_early: NotRequired[bool]
    scores: NotRequired[dict[str, CellScores]]  # By column name. Added after training.


class SetDescription(TypedDict):
    name: str
    hash: str
    signature: str  # Of the BLEU metric.
    trained_on: NotRequired[int]  # The rows that were left out because a system was trained on them.


class ComparisonColumn(TypedDict):
    name: str
    pivot: str | None
    sets: list[SetDescription]
    lead: BleuDifference


class ComparisonTable(TypedDict):
    """The content of table.json."""

    columns: list[ComparisonColumn]
    rows: list[ComparisonRow]
    resamples: int
    beam: int
