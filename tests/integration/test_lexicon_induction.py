import cswgen
from tests.support import DATA_DIRECTORY, write_corpus


def test_induced_lexicon_has_correct_entries_and_excludes_held_out_pairs(tmp_path):
    test_corpus = write_corpus(tmp_path, [("The zebra sees Omar.", "Le zèbre voit Omar.")] * 5)
    cswgen.align(langs="en,fr", train=DATA_DIRECTORY / "en-fr", test=test_corpus, out=tmp_path / "aligned", workers=1)
    entries = set(cswgen.lexicon(tmp_path / "aligned"))
    assert {("car", "voiture"), ("red", "rouge"), ("buys", "achète"), ("green", "verte")} <= entries
    assert not {"zebra", "omar"} & {english for english, _ in entries}
