import pytest

import cswgen
from cswgen.alignment import aligners, eflomal
from cswgen.corpus import deduplication, preprocessing
from cswgen.corpus.arrow_io import read_arrow_file
from tests.integration.cswgen.support import invoke_align, invoke_cli
from tests.support import DATA_DIRECTORY, read_sample_pairs, write_corpus

PAIRS = read_sample_pairs()


def test_dropped_pairs_have_reasons_and_later_pairs_stay_parallel(tmp_path, monkeypatch):
    monkeypatch.setattr(preprocessing, "CHUNK_RECORD_COUNT", 250)
    monkeypatch.setattr(deduplication, "_HASH_BATCH_SIZE", 100)
    bad_pairs = [("", "oui"), ("word " * 1100, "mot"), ("same", "same"), PAIRS[0], ("a", "beaucoup trop long")]
    corpus = write_corpus(tmp_path, [*PAIRS[:300], *bad_pairs, ("Yes", "Oui")])
    assert "301 train" in invoke_align(corpus, tmp_path / "aligned").stdout
    dropped = [line.split("\t") for line in cswgen.export(tmp_path / "aligned", format="dropped")][1:]
    reasons = ["empty", "too_long", "identical", "duplicate", "length_ratio"]
    assert [(row[0], int(row[2])) for row in dropped] == list(zip(reasons, range(301, 306), strict=True))
    assert list(cswgen.export(tmp_path / "aligned", format="words"))[-1] == "Yes\tOui"


def test_holdout_and_aligner_sample_are_drawn_from_whole_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(aligners, "_MAX_SAMPLE_CELLS", 20_000)
    chat_pairs = [(f"lol {english}", f"mdr {french}") for english, french in PAIRS[700:1400]]
    result = invoke_align(write_corpus(tmp_path, PAIRS[:700] + chat_pairs), tmp_path / "aligned", "--holdout", 50)
    assert "1,300 train, 50 valid, 50 test" in result.stdout
    assert 10 < sum("lol" in line for line in cswgen.export(tmp_path / "aligned", format="words", split="test")) < 40
    counts = read_arrow_file(tmp_path / "aligned/words/part-00000.arrow").to_pandas().set_index("word")["count"]
    assert counts["."] < 600
    assert 0.35 < counts["lol"] / counts["."] < 0.65


def test_imported_links_are_exported_unchanged(tmp_path):
    corpus = write_corpus(tmp_path, [("red car", "voiture rouge"), ("", "x"), ("a b", "c d"), ("it's on", "e f")])
    (tmp_path / "links").write_text("0-1 1-0\n\n\n1-1\n")
    invoke_align(corpus, tmp_path / "aligned", "--links", tmp_path / "links", "--pretokenized")
    assert invoke_cli("export", tmp_path / "aligned", "--format", "pharaoh").stdout == "0-1 1-0\n\n1-1\n"


@pytest.mark.parametrize(
    ("english", "french", "links", "message"),
    [
        ("a\nb\nc\n", "d\ne\nf\ng\n", None, "corpus.en has 3 lines but"),
        ("", "", None, "No training pair"),
        ("a\n\n", "a\nb\n", None, "1 empty, 1 identical"),
        ("a b\nc d\n", "e f\ng h\n", "0-0\n0-5\n", "line 2: link 0-5"),
        ("a b\nc d\n", "e f\ng h\n", "0-0\n", "has 1 lines"),
        ("a b\n", "e f\n", "0:0\n", "line 1: expected links"),
    ],
)
def test_invalid_input_gives_one_error_and_no_output(tmp_path, english, french, links, message):
    for name, text in (("corpus.en", english), ("corpus.fr", french), ("links", links or "")):
        (tmp_path / name).write_text(text)
    options = ["--links", tmp_path / "links"] if links else []
    result = invoke_align(tmp_path / "corpus", tmp_path / "aligned", *options)
    assert (result.exit_code, result.stderr.count("Error:")) == (1, 1)
    assert message in result.stderr
    assert not (tmp_path / "aligned").exists()


def test_files_in_reverse_language_order_are_rejected(tmp_path):
    corpus = f"{DATA_DIRECTORY / 'en-fr.fr'},{DATA_DIRECTORY / 'en-fr.en'}"
    assert "Swap the two" in invoke_align(corpus, tmp_path / "aligned").stderr


@pytest.mark.skipif(not eflomal.is_installed(), reason="eflomal is not installed")
def test_eflomal_batches_stay_below_word_limit(tmp_path, monkeypatch):
    word_counts = []
    align_sentences = eflomal.align_sentences

    def record_word_count(sides):
        word_counts.append(len(sides[1].ids.values))
        return align_sentences(sides)

    monkeypatch.setattr(preprocessing, "CHUNK_RECORD_COUNT", 250)
    monkeypatch.setattr(eflomal, "MAX_BATCH_WORDS", 9000)
    monkeypatch.setattr(eflomal, "align_sentences", record_word_count)
    result = invoke_align(DATA_DIRECTORY / "en-fr", tmp_path, "--aligner", "eflomal", "--holdout", 10)
    assert "aligner eflomal" in result.stdout
    assert len(word_counts) == 2
    assert max(word_counts) < 9000
    assert all(line.startswith("0-0") for line in cswgen.export(tmp_path, format="pharaoh", split="test"))
