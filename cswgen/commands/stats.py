"""`cswgen stats`: measure the code-mixing of a text."""

from collections.abc import Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

from cswcommon.errors import UserError
from cswcommon.languages import parse_codes
from cswcommon.readers.corpora import PathOrPaths, to_path_list
from cswgen.alignment.aligned_corpus import AlignedCorpus
from cswgen.analysis.mixed_text import FileText, read_mixed_text
from cswgen.analysis.mixing_metrics import MixingMetrics, compute_metrics_by_subset
from cswgen.analysis.tagger import TaggerEvaluation, train_tagger
from cswgen.generation.trial_mixtures import evaluate_tagger


class StatsResult(TypedDict):
    """What `cswgen stats --json` prints."""

    statistics: dict[str, MixingMetrics]  # By row kind for shards, and otherwise for "all" and "mixed only".
    tagger: NotRequired[TaggerEvaluation]


def stats(
    text: str | Path,
    *,
    aligned: PathOrPaths = (),
    split: str = "train",
    langs: str | Sequence[str] = (),
    column: str | None = None,
    encoding: str = "utf-8",
) -> StatsResult:
    """Return the mixing metrics of `text`: a `split` of shards, a corpus tagged with `langs`, or raw text.

    Raw text is a sentence on each line, or the `column` of a table. It is tagged by a tagger that is trained on the
    `aligned` corpora. Whenever those are given, the result includes that tagger's accuracy.
    """
    path = Path(text)
    corpora = [AlignedCorpus(directory) for directory in to_path_list(aligned)]
    mixed_text = read_mixed_text(
        path, corpora=corpora, languages=parse_codes(langs), column=column, encoding=encoding, split=split
    )
    if isinstance(mixed_text, FileText):
        subsets = {"all": mixed_text.sentences, "mixed only": mixed_text.sentences.select_mixed()}
    else:
        subsets = mixed_text.sentences_by_kind
    result = StatsResult(statistics=compute_metrics_by_subset(subsets))
    if not result["statistics"]:
        raise UserError(f"{path} has no words.")

    if isinstance(mixed_text, FileText) and mixed_text.tagger:
        result["tagger"] = evaluate_tagger(mixed_text.tagger, corpora)
        result["tagger"]["unknown_words"] = mixed_text.sentences.unknown_word_fraction
    elif corpora:
        result["tagger"] = evaluate_tagger(train_tagger(corpora), corpora)
    return result
