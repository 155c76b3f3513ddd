import pytest

from tests.generation_support import generate_mixed_rows


def test_mean_rate_is_unbiased_and_spans_cover_embedded_words(tmp_path):
    # Each word starts with the first letter of its language's code.
    suffixes = "abcdefghijklmnopq"
    english = " ".join(f"e{suffix}" for suffix in suffixes)
    french = " ".join(f"f{suffix}" for suffix in suffixes)
    links = " ".join(f"{index}-{index}" for index in range(len(suffixes)))
    rows = generate_mixed_rows(tmp_path, [(english, french, links)], rate=0.15, variants=250)

    embedded_word_counts = []
    for row in rows:
        embedded_words = " ".join(row["source"][span["start"] : span["end"]] for span in row["spans"]).split()
        assert embedded_words == [word for word in row["source"].split() if word[0] != row["source_lang"][0]]
        assert {span["lang"] for span in row["spans"]} == {"en", "fr"} - {row["source_lang"]}
        embedded_word_counts.append(len(embedded_words))
    assert set(embedded_word_counts) == {2, 3}
    assert sum(embedded_word_counts) / len(rows) / len(suffixes) == pytest.approx(0.15, abs=0.006)
    assert 0.4 < sum(row["source_lang"] == "en" for row in rows) / len(rows) < 0.6
