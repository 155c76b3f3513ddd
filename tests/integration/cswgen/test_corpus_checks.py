"""`align` drops or refuses text that is not parallel or not in the stated languages, and keeps sound corpora."""

import random
import sys

import pytest

import cswgen
from cswgen.corpus import preprocessing
from cswgen.corpus.arrow_io import read_arrow_file
from cswgen.corpus.quality import language_id
from tests.integration.cswgen.support import invoke_align
from tests.support import read_sample_pairs, write_corpus

PAIRS = read_sample_pairs()[:1000]
GERMAN_PAIRS = read_sample_pairs("en-de", ("en", "de"))
UNKNOWN_LANGS = ("qaa", "qab")  # Private-use codes, which no language identifier knows.


def exchange_sides(pairs):
    return [pair[::-1] for pair in pairs]


def slip_lines(pairs, start, stop):
    """Delete the first side's line at index `start`, and the second side's line at index `stop`."""
    first, second = map(list, zip(*pairs, strict=True))
    del first[start], second[stop]
    return list(zip(first, second, strict=True))


def align_pairs(directory, pairs, langs=("en", "fr"), **options):
    corpus = write_corpus(directory, pairs, langs)
    return cswgen.align(langs=langs, train=corpus, out=directory / "aligned", workers=1, **options)


def read_dropped_lines(directory, reason):
    rows = [line.split("\t") for line in cswgen.export(directory / "aligned", format="dropped")]
    return {int(row[2]) for row in rows if row[0] == reason}


def read_texts(directory, split):
    tables = map(read_arrow_file, sorted((directory / "aligned" / split).iterdir()))
    return [(row["text_0"], row["text_1"]) for table in tables for row in table.to_pylist()]


@pytest.mark.parametrize("chunk_record_count", [250, 25_000])
def test_slipped_stretch_is_named_and_reaches_no_split(tmp_path, monkeypatch, chunk_record_count):
    monkeypatch.setattr(preprocessing, "CHUNK_RECORD_COUNT", chunk_record_count)
    result = invoke_align(write_corpus(tmp_path, slip_lines(PAIRS, 100, 400)), tmp_path / "aligned", "--holdout", 50)
    assert "corpus.fr: The sides are not translations of each other in 300 pairs, at lines 101-400." in result.stderr
    assert "599 train, 50 valid, 50 test" in result.stdout
    assert "300 misaligned" in result.stdout
    for split in ("train", "valid", "test"):
        assert set(read_texts(tmp_path, split)) <= set(PAIRS)


def test_mostly_slipped_corpus_is_refused_unless_checks_are_skipped(tmp_path):
    corpus = write_corpus(tmp_path, slip_lines(PAIRS, 100, 999))
    result = invoke_align(corpus, tmp_path / "aligned")
    assert (result.exit_code, result.stderr.count("Error:")) == (1, 1)
    assert "lines 101-999" in result.stderr
    assert not (tmp_path / "aligned").exists()
    assert "999 train" in invoke_align(corpus, tmp_path / "aligned", "--skip-checks").stdout


def test_shuffled_block_of_corpus_sorted_by_length_is_dropped(tmp_path):
    first, second = map(list, zip(*sorted(PAIRS, key=lambda pair: len(pair[0])), strict=True))
    second[500:600] = random.Random(0).sample(second[500:600], 100)
    align_pairs(tmp_path, zip(first, second, strict=True))
    assert len(read_dropped_lines(tmp_path, "misaligned") ^ set(range(501, 601))) <= 3


@pytest.mark.parametrize(
    ("langs", "line_numbers"),
    [
        (("en", "fr"), range(1, 501)),
        (("en", "fr"), range(2, 1001, 2)),
        (UNKNOWN_LANGS, range(301, 501)),
        (UNKNOWN_LANGS, [17, 600]),
    ],
)
def test_exchanged_pairs_are_dropped(tmp_path, langs, line_numbers):
    pairs = [pair[::-1] if line_number in line_numbers else pair for line_number, pair in enumerate(PAIRS, 1)]
    align_pairs(tmp_path, pairs, langs)
    assert read_dropped_lines(tmp_path, "exchanged") == set(line_numbers)


def test_half_exchanged_corpus_in_unknown_languages_is_refused(tmp_path):
    with pytest.raises(cswgen.UserError, match="sides are exchanged, compared with most of the training text"):
        align_pairs(tmp_path, PAIRS[:550] + exchange_sides(PAIRS[550:]), UNKNOWN_LANGS)


@pytest.mark.parametrize("sound_count", [200, 800])
def test_exchanged_one_of_two_corpora_is_refused_by_name(tmp_path, sound_count):
    reversed_corpus = write_corpus(tmp_path, exchange_sides(PAIRS[sound_count:]), name="reversed")
    result = invoke_align(write_corpus(tmp_path, PAIRS[:sound_count]), tmp_path / "aligned", "--train", reversed_corpus)
    assert "reversed.fr is refused" in result.stderr
    assert f"lines 1-{1000 - sound_count}" in result.stderr


@pytest.mark.parametrize(("langs", "pair_count"), [(("en", "fr"), 300), (("en", "fr"), 5), (("en", "qab"), 300)])
def test_wholly_reversed_corpus_is_refused(tmp_path, langs, pair_count):
    with pytest.raises(cswgen.UserError, match=r"sides are exchanged.*first file or column must be en"):
        align_pairs(tmp_path, exchange_sides(PAIRS[:pair_count]), langs)


def test_files_given_in_reverse_order_are_refused_by_their_content(tmp_path):
    write_corpus(tmp_path, PAIRS[:300], ("left.txt", "right.txt"))
    result = invoke_align(f"{tmp_path}/corpus.right.txt,{tmp_path}/corpus.left.txt", tmp_path / "aligned")
    assert "sides are exchanged" in result.stderr


def test_third_language_is_dropped_or_refused(tmp_path):
    with pytest.raises(cswgen.UserError, match="A side is in German"):
        align_pairs(tmp_path, GERMAN_PAIRS[:200])
    align_pairs(tmp_path, PAIRS[:300] + GERMAN_PAIRS[:100] + PAIRS[300:600])
    assert len(read_dropped_lines(tmp_path, "wrong_language") ^ set(range(301, 401))) <= 2


def mix_second_side(english, french):
    english_words, french_words = english.split(), french.split()
    return english, " ".join(french_words[: len(french_words) // 3] + english_words[len(english_words) // 3 :])


def transcribe_as_speech(text, rng):
    words = text.lower().strip(".!? ").split()
    return " ".join(rng.choice([word, word, word, f"{word} {word}", f"euh {word}"]) for word in words)


def spell_as_romaji(text):
    """Replace each French word by Japanese syllables, in Latin letters."""
    syllables = ["no", "wa", "shi", "ta", "ka", "ni", "ma", "su", "de", "to", "ri", "ku", "na", "te", "ga", "tsu"]
    return " ".join("".join(random.Random(word).choices(syllables, k=1 + len(word) // 3)) for word in text.split())


SOUND_CORPORA = {
    "sorted by length": (sorted(PAIRS, key=lambda pair: (len(pair[0]), pair[0])), ("en", "fr")),
    "speech": ([(en, transcribe_as_speech(fr, random.Random(en))) for en, fr in PAIRS], ("en", "fr")),
    "mixed side": ([mix_second_side(*pair) for pair in PAIRS], ("en", "fr")),
    "unknown language": (exchange_sides(PAIRS), ("fr", "wo")),
    "one language on both sides": ([(en, en.replace("e ", "e, ") + " Yes.") for en, _ in PAIRS], ("en-US", "en-GB")),
    "romanized side": ([(en, spell_as_romaji(fr)) for en, fr in PAIRS[:200]], ("en", "ja")),
    "untranslated repetition": ([*PAIRS, ("well, the dog", "well the the the the the the the the dog")], ("en", "fr")),
    "tiny": (PAIRS[:12], ("en", "fr")),
}


@pytest.mark.parametrize("name", SOUND_CORPORA)
def test_sound_corpus_gives_no_warning(tmp_path, name):
    assert align_pairs(tmp_path, *SOUND_CORPORA[name])["warnings"] == []


def test_damaged_test_file_is_reported_unfiltered_or_refused(tmp_path):
    partly_slipped = write_corpus(tmp_path, slip_lines(PAIRS[800:], 140, 199), name="test")
    manifest = align_pairs(tmp_path, PAIRS[:800], test=partly_slipped)
    assert manifest["pairs"]["test"] == 199
    (warning,) = manifest["warnings"]
    assert "test.fr: " in warning
    assert "lines 141-199. They are kept" in warning
    reversed_valid = write_corpus(tmp_path, exchange_sides(PAIRS[800:]), name="valid")
    with pytest.raises(cswgen.UserError, match=r"valid\.fr is refused"):
        align_pairs(tmp_path, PAIRS[:800], valid=reversed_valid, overwrite=True)


def test_missing_values_and_headers_are_dropped_and_wrong_decoding_is_reported(tmp_path):
    non_sentences = [
        ("It is late.", "#N/A"),
        ("NULL", "Il pleut."),
        ("The last train has already left.", "None"),
        ("English", "French"),
        ("en", "fr"),
        ("Source text", "Target text"),
    ]
    sentences = [("None", "Aucun"), ("English", "Anglais"), ("Source", "Origine"), ("«SO BE IT»", "«AINSI SOIT-IL À»")]
    suspect_pairs = [("He is near.", "Il est prÃ¨s."), ("Salt &amp; pepper", "Sel et poivre")]
    manifest = align_pairs(tmp_path, [*PAIRS[:100], *non_sentences, *sentences, *suspect_pairs, *PAIRS[100:200]])
    assert read_dropped_lines(tmp_path, "not_a_sentence") == set(range(101, 107))
    assert manifest["pairs"]["train"] == 206
    _, mojibake_warning, entity_warning = manifest["warnings"]
    assert "mojibake" in mojibake_warning
    assert "1 pair, at line 111" in mojibake_warning
    assert "1 pair, at line 112" in entity_warning


def test_paragraphs_are_reported_with_remedy_also_when_up_to_date(tmp_path):
    paragraphs = [tuple(map(" ".join, zip(*PAIRS[start : start + 15], strict=True))) for start in range(0, 600, 15)]
    corpus = write_corpus(tmp_path, paragraphs)
    for _ in range(2):
        stderr = invoke_align(corpus, tmp_path / "aligned").stderr
        assert "look like paragraphs" in stderr
        assert "data.max_length" in stderr


def test_exchanged_pairs_are_found_without_optional_libraries(tmp_path, monkeypatch):
    for module_name in ("py3langid.langid", "ftfy.badness", "language_data.names"):
        monkeypatch.setitem(sys.modules, module_name, None)
    monkeypatch.setattr(language_id, "_load_identifier", language_id._load_identifier.__wrapped__)
    manifest = align_pairs(tmp_path, [*PAIRS[:200], ("Near", "PrÃ¨s"), *exchange_sides(PAIRS[200:250])])
    assert manifest["dropped"]["exchanged"] == 50
    assert "mojibake" in manifest["warnings"][-1]


def test_mismatched_pairs_score_lowest_and_are_reported_and_filtered(tmp_path):
    line_numbers = set(range(50, 1000, 100))
    pairs = [(en, PAIRS[-number][1] if number in line_numbers else fr) for number, (en, fr) in enumerate(PAIRS, 1)]
    align_pairs(tmp_path, pairs)
    scores = read_arrow_file(tmp_path / "aligned/pair-scores/part-00000.arrow").sort_by("score")
    assert len(scores) == 1000
    assert len(line_numbers.intersection(scores["line"][:10].to_pylist())) >= 8
    page = cswgen.report(tmp_path / "aligned", out=tmp_path / "report.html").read_text()
    assert f">{scores['line'][0]}</td>" in page.partition("Lowest scores")[2]

    test_corpus = write_corpus(tmp_path, pairs[:100], name="test")
    manifest = align_pairs(tmp_path, pairs, test=test_corpus, min_score=0.6, overwrite=True)
    dropped_lines = read_dropped_lines(tmp_path, "low_score")
    assert len(dropped_lines ^ line_numbers) <= 3
    assert manifest["dropped"]["low_score"] == len(dropped_lines)
    assert manifest["pairs"] == {"train": 1000 - len(dropped_lines), "valid": 0, "test": 100}


@pytest.mark.parametrize(("min_score", "message"), [(1.5, r"must be in \[0, 1\], got 1.5"), (1, "Lower it")])
def test_unattainable_min_score_is_rejected(tmp_path, min_score, message):
    with pytest.raises(cswgen.UserError, match=message):
        align_pairs(tmp_path, PAIRS[:5], min_score=min_score)
