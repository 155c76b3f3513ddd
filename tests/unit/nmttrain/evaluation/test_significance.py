import pytest
import sacrebleu

from nmttrain.evaluation.metrics import create_bleu_metric
from nmttrain.evaluation.significance import compute_bootstrap_bleu, run_paired_test, summarize_bootstrap
from tests.support import read_sample_pairs


def test_bootstrap_agrees_with_sacrebleu():
    references = [french for _, french in read_sample_pairs("test")]
    hypotheses = [text if index % 3 else references[index - 1] for index, text in enumerate(references)]
    estimate = summarize_bootstrap(compute_bootstrap_bleu(hypotheses, references, create_bleu_metric("fr", references)))
    assert estimate["bleu"] == pytest.approx(sacrebleu.corpus_bleu(hypotheses, [references]).score)
    paired_scores = run_paired_test(hypotheses, references, references, create_bleu_metric("fr", references))
    assert estimate["interval"] == pytest.approx(paired_scores["bleu_interval"], rel=0.15)


@pytest.mark.parametrize(
    ("hypotheses", "other_hypotheses"),
    [
        (["a b c d x"] * 20, ["a b c d y"] * 20),
        (["a b c d e", "x"] * 10, ["x", "a b c d e"] * 10),
        (["a b c d e"], ["a b c d x"]),
    ],
    ids=["equal in each sentence", "equal overall", "one sentence"],
)
def test_equal_bleu_or_one_sentence_is_not_significant(hypotheses, other_hypotheses):
    references = ["a b c d e"] * len(hypotheses)
    assert (
        run_paired_test(hypotheses, other_hypotheses, references, create_bleu_metric("fr", references))["p_value"] == 1
    )
