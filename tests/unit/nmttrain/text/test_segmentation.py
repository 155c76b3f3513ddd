import numpy as np
import pytest

from nmttrain.text.segmentation import join_segments, split_overlong_sentence, split_sentences


def count_characters(pieces):
    return np.array(list(map(len, pieces)))


@pytest.mark.parametrize(
    "expected",
    [
        ["One. ", "« Two ! » ", "三。", "四"],
        ["aaa, bbb, ", "ccc ddd eee ", "fff"],
        ["x" * 12, "x" * 12, "x" * 6],
    ],
)
def test_overlong_sentence_is_split_losslessly_at_the_coarsest_boundaries(expected):
    assert split_overlong_sentence("".join(expected), count_characters, max_length=12) == expected


@pytest.mark.parametrize(
    "expected",
    [
        ["I see a car. ", "the doctor sees it. ", "Is it red? ", "yes! ", "Good."],
        ["Ask Mr. Smith or Prof . Li at 9 a.m. today, e.g. on 3. May, etc. and vs. Paris."],
        ["नमस्ते। ", "ठीक है"],
        ["好。", "你呢？"],
    ],
)
def test_line_is_split_only_at_unambiguous_sentence_boundaries(expected):
    assert split_sentences("".join(expected)) == expected


@pytest.mark.parametrize(
    ("segments", "expected"),
    [([], ""), (["", "One.", "", "Two."], "One. Two."), (["好。", "你", "呢"], "好。你呢")],
)
def test_segments_are_joined_with_a_space_only_in_scripts_that_use_one(segments, expected):
    assert join_segments(segments) == expected
