import pytest

from tests.generation_support import generate_mixed_rows

# It has no links, and only contributes word counts for truecasing.
UNLINKED_PAIR = ("we saw the men and a dog", "nous avons vu les hommes et des chiens", "")


@pytest.mark.parametrize(
    ("linked_pair", "expected_sources"),
    [
        (
            ("Take the catch.", "Prends l'attrape.", "1-1 2-2"),
            {"Prends l'catch.", "Prends the attrape.", "Take the attrape."},
        ),
        (("Take the catch.", "Prends le loquet.", "2-2"), {"Prends le catch.", "Take the loquet."}),
        (("Men walk.", "Des hommes marchent.", "0-1"), {"Des men marchent.", "Hommes walk."}),
        (("I go.", "Alors je pars.", "0-1"), {"Alors I pars.", "Je go."}),
        (
            ("London sleeps.", "Enfin Londres dort, dit London.", "0-1"),
            {"Enfin London dort, dit London.", "Londres sleeps."},
        ),
        (("Say (yes)!", "Dis « oui\xa0»\xa0!", "1-1 2-2 3-3 4-4"), {"Say (oui)!", "Dis « yes\xa0»\xa0!"}),
        (("We don't go.", "On ne part pas.", "1-1 2-3 3-2"), {"We don't part.", "On ne go pas."}),
        (
            ("Ask @ann at 3:30 now", "Voir @anne à 15:30 vite", "1-1 3-3 4-4"),
            {"Ask @ann at 3:30 vite", "Voir @anne à 15:30 now"},
        ),
        (("Paris is big", "Paris est grand", "0-0 2-2"), {"Paris is grand", "Paris est big"}),
    ],
)
def test_edits_preserve_spacing_case_and_protected_spans(tmp_path, linked_pair, expected_sources):
    rows = generate_mixed_rows(tmp_path, [linked_pair, UNLINKED_PAIR])
    assert {row["source"] for row in rows} == expected_sources


def test_inserted_german_noun_stays_capitalized(tmp_path):
    rows = generate_mixed_rows(tmp_path, [("The dogs bark.", "Hunde bellen.", "1-0")], ("en", "de"))
    assert {row["source"] for row in rows} == {"The Hunde bark.", "Dogs bellen."}


def test_no_space_is_inserted_in_unspaced_script(tmp_path):
    linked_pair = ("so I do love big cats a lot", "所以我真爱大猫很多啊。", "4-5 5-6")
    rows = generate_mixed_rows(tmp_path, [linked_pair], ("en", "zh"), rate=0.5)
    assert {row["source"] for row in rows} == {"so I do love 大猫 a lot", "所以我真爱big cats很多啊。"}
