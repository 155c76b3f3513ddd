import cswgen
from tests.generation_support import generate_mixed_rows, write_dictionary
from tests.support import DATA_DIRECTORY, read_rows


def test_monolingual_text_yields_reconstruction_rows_and_inflected_glosses(tmp_path):
    czech_path = tmp_path / "cs"
    czech_path.write_text("Muž vidí kočku.\nNic.\n")
    dictionary = write_dictionary(tmp_path, "cs-en", "muž man\nchlap man\nvidí sees\nkočka cat")
    pair = ("A man sees cat", "Un homme voit chat")
    rows = generate_mixed_rows(
        tmp_path, [(*pair, "")], kinds="monolingual,glossed", dictionary=dictionary, monolingual=f"cs={czech_path}"
    )
    monolingual_targets = {(row["target"], row["target_lang"]) for row in rows if row["kind"] == "monolingual"}
    assert monolingual_targets == {("Muž vidí kočku.", "cs")}
    glossed_rows = [row for row in rows if row["kind"] == "glossed"]
    assert {row["target"] for row in glossed_rows} == set(pair)
    assert {row["source"] for row in glossed_rows} <= {"Muž vidí kočku", "Nic muž vidí kočku"}


def test_each_corpus_is_glossed_into_other_corpus_language(tmp_path):
    corpora = []
    dictionaries = []
    for language in ("fr", "de"):
        cswgen.align(
            langs=["en", language], train=DATA_DIRECTORY / f"en-{language}", out=tmp_path / language, workers=1
        )
        corpora.append(tmp_path / language)
        dictionaries.append(f"en-{language}={DATA_DIRECTORY / f'dictionary.en-{language}.txt'}")
    cswgen.generate(corpora, out=tmp_path / "shards", dictionary=dictionaries, variants=1, workers=1)
    rows = read_rows(tmp_path / "shards", kind="glossed")
    directions = {(span["lang"], row["target_lang"]) for row in rows for span in row["spans"]}
    assert directions == {("de", "en"), ("de", "fr"), ("fr", "en"), ("fr", "de")}
