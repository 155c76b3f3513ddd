import json

import pytest

import cswgen

# Spans of 2, 4, 3 and 2 words in alternating languages, with tokens of no language in the second span.
LANGUAGE_TAGS = ["en"] * 2 + ["hi"] * 4 + ["en"] * 3 + ["hi"] * 2
TAGGED_WORDS = [
    *(("word", tag) for tag in LANGUAGE_TAGS[:3]),
    *[(",", "hi"), ("12", "en"), ("Bob", "ne"), ("lol", "univ")],
    *(("word", tag.upper()) for tag in LANGUAGE_TAGS[3:]),
]
FILE_CONTENTS = {
    "a.conll": "# sent_enum = 1\n" + "".join(f"{word} {tag}\n" for word, tag in TAGGED_WORDS),
    "a.txt": "\ufeff" + "".join(f"{word}\t{tag}\tNOUN\r\n" for word, tag in TAGGED_WORDS) + "\r\n\r\n",
    "a.jsonl": json.dumps({"words": [word for word, _ in TAGGED_WORDS], "lid": [tag for _, tag in TAGGED_WORDS]}),
    "b.jsonl": json.dumps({"English": ["a"], "Mixed": [[word, "script", tag] for word, tag in TAGGED_WORDS]}),
}


@pytest.mark.parametrize("file_name", FILE_CONTENTS)
def test_every_format_yields_reference_metrics(tmp_path, file_name):
    (tmp_path / file_name).write_bytes(FILE_CONTENTS[file_name].encode())
    metrics = cswgen.stats(tmp_path / file_name)["statistics"]["all"]
    expected = {"cmi": 45.4545, "m_index": 0.9836, "i_index": 0.3, "burstiness": -0.4835, "span_entropy": 1.5}
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_ne_tag_is_nepali_in_two_language_corpus(tmp_path):
    (tmp_path / "a.conll").write_text("ma\tne\ngo\ten\n")
    assert cswgen.stats(tmp_path / "a.conll")["statistics"]["all"]["cmi"] == 50


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.txt", "Il fait nice\n", "--aligned"),
        ("a.tsv", "Il fait nice\tIt is nice\n", "--column"),
        ("a.conll", "word\ten\nalone\n", "line 2"),
        ("a.jsonl", '{"words": ["a", "b"], "tags": ["en"]}', "line 1"),
        ("a.jsonl", '{"words": ["a"], "tags": [0]}', "line 1"),
        ("a.conll", "word\ten.\n", "--langs"),
        ("a.conll", "", "no words"),
    ],
)
def test_malformed_or_untagged_input_raises_user_error(tmp_path, file_name, content, message):
    (tmp_path / file_name).write_text(content)
    with pytest.raises(cswgen.UserError, match=message):
        cswgen.stats(tmp_path / file_name)
