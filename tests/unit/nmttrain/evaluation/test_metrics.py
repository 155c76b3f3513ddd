import pytest

from nmttrain.evaluation.metrics import compute_corpus_scores, create_bleu_metric


@pytest.mark.parametrize(
    ("language", "reference", "expected"),
    [
        ("zh", "我今天很忙。", "zh"),
        ("wuu", "侬今朝用 iPhone 打电话了伐？", "zh"),
        ("nan", "我今仔日真無閒。", "zh"),
        ("nan", "Guá kin-á-ji̍t tsin bô-îng.", "13a"),
        ("ja", "東京駅", "char"),
        ("ryu", "今日はとても忙しい。", "char"),
        ("nod", "วันนี้อากาศดี", "char"),
        ("dz", "ང་བདེ་པོ་ཡིན།", "char"),
        ("ko", "오늘은 날씨가 좋다.", "13a"),
        ("fr", "Le panneau dit 你好 aux visiteurs.", "13a"),
    ],
)
def test_bleu_tokenizer_follows_the_script_of_the_references(language, reference, expected):
    scores = compute_corpus_scores([reference], [reference], create_bleu_metric(language, [reference]))
    assert f"tok:{expected}|" in scores["bleu_signature"]
