from collections import Counter

import pytest

from tests.generation_support import generate_mixed_rows, write_dictionary


def test_each_hop_halves_candidate_weight_and_case_is_preserved(tmp_path):
    entries = {"en-fr": "dog chien\ndog dog", "de-fr": "hund chien", "de-cs": "hund\tpes", "cs-es": "pes perro"}
    dictionaries = [write_dictionary(tmp_path, direction, text) for direction, text in entries.items()]
    linked_pairs = [(f"Dog dog DOG {index} #dog", f"x {index}", "") for index in range(10)]
    rows = generate_mixed_rows(tmp_path, linked_pairs, kinds="substituted", dictionary=dictionaries)
    assert {(row["source_lang"], row["target_lang"]) for row in rows} == {("en", "fr")}

    word_counts = Counter()
    for row in rows:
        title_case, lowercase, uppercase, _, hashtag = row["source"].split()
        assert title_case.istitle()
        assert lowercase.islower()
        assert uppercase.isupper()
        assert hashtag == "#dog"
        word_counts.update(word.lower() for word in (title_case, lowercase, uppercase))
    frequencies = {word: count / word_counts.total() for word, count in word_counts.items()}
    expected = {"dog": 0.1, "chien": 0.9 * 4 / 7, "hund": 0.9 * 2 / 7, "pes": 0.9 / 7}
    assert frequencies == pytest.approx(expected, abs=0.025)
