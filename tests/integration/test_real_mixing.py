"""Mixing metrics, calibration with --like, typing noise, and human-written mixed sentences."""

import json

import pytest
from click.testing import CliRunner

import cswgen
from cswcommon.files import write_lines
from cswgen.cli import main
from tests.support import read_file_contents, read_rows, read_sample_pairs

# Mixed sentence, English translation, French translation.
HUMAN_RECORDS = [
    ("The man sees a voiture.", "The man sees a car!", "L'homme voit une voiture !"),
    ("Il fait beau today", "Nice today", ""),
]
# File name -> its content, and the `mixed_columns` that it needs.
HUMAN_FILES = {
    "a.tsv": (
        "French\tMixed\tid\ten\n" + "".join(f"{fr}\t{mixed}\t1\t{en}\n" for mixed, en, fr in HUMAN_RECORDS),
        None,
    ),
    "a.jsonl": (
        "".join(json.dumps({"mixed": mixed, "eng": en, "fr": fr or None}) + "\n" for mixed, en, fr in HUMAN_RECORDS),
        None,
    ),
    "a.csv": ("".join(";".join(record) + "\r\n" for record in HUMAN_RECORDS), "mixed=1,EN=2,fr=3"),
}


def generate_shards(aligned, output_directory, **options):
    return cswgen.generate(aligned, out=output_directory, **{"variants": 1, "workers": 1, **options})


def measure_switched_rows(shard_directory, split="train"):
    return cswgen.stats(shard_directory, split=split)["statistics"]["switched"]


def assert_splits_are_identical(first_directory, second_directory, splits):
    for split in splits:
        contents = read_file_contents(first_directory, f"{split}/*")
        assert contents
        assert contents == read_file_contents(second_directory, f"{split}/*")


@pytest.mark.parametrize(
    "reference_options",
    [{"rate": 0.12}, {"rate": "0.25:0.45", "cohesion": 0.9, "matrix": "fr=0.9"}, {"rate": 0.5, "cohesion": -1}],
)
def test_like_reproduces_metrics_of_raw_sample(aligned, tmp_path, reference_options):
    generate_shards(aligned, tmp_path / "reference", kinds="switched", seed=5, **reference_options)
    write_lines(tmp_path / "sample.txt", [row["source"] for row in read_rows(tmp_path / "reference")[::4]])
    generate_shards(aligned, tmp_path / "fitted", kinds="switched", like=tmp_path / "sample.txt")
    expected = measure_switched_rows(tmp_path / "reference")
    actual = measure_switched_rows(tmp_path / "fitted")
    for name, absolute_tolerance in {"cmi": 0, "i_index": 0, "matrix_shares": 0.06}.items():
        assert actual[name] == pytest.approx(expected[name], rel=0.1, abs=absolute_tolerance)


def test_cohesion_lowers_i_index_at_constant_cmi(aligned, tmp_path):
    metrics = {}
    for cohesion in (-1, 0, 1):
        generate_shards(aligned, tmp_path / str(cohesion), kinds="switched", rate=0.35, cohesion=cohesion, matrix="en")
        metrics[cohesion] = measure_switched_rows(tmp_path / str(cohesion))
    assert metrics[-1]["i_index"] > metrics[0]["i_index"] + 0.05 > metrics[1]["i_index"] + 0.1
    assert metrics[-1]["cmi"] == pytest.approx(metrics[1]["cmi"], rel=0.1)
    assert {row["source_lang"] for row in read_rows(tmp_path / "1")} == {"en"}


def test_predicted_tags_and_spans_give_similar_cmi(aligned, shards, tmp_path):
    records = [f'1,"{row["source"]}"' for row in read_rows(shards, "test", "switched")]
    write_lines(tmp_path / "a.csv", ["id,chat", *records])
    arguments = ["stats", str(tmp_path / "a.csv"), "--column", "chat", "--aligned", str(aligned)]
    result = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    expected_cmi = measure_switched_rows(shards, split="test")["cmi"]
    assert result["statistics"]["all"]["cmi"] == pytest.approx(expected_cmi, rel=0.1)
    assert result["tagger"]["accuracy"] > 0.95
    assert f"{result['tagger']['accuracy']:.1%}" in CliRunner().invoke(main, arguments).stdout


def test_noise_changes_only_sources_of_noisy_training_rows(aligned, shards, tmp_path):
    generate_shards(aligned, tmp_path, kinds="parallel,switched", variants=4)
    assert [row for row in read_rows(shards) if row["kind"] != "noisy"] == read_rows(tmp_path)
    assert_splits_are_identical(shards, tmp_path, ["valid", "test"])
    sentences = {text for pair in read_sample_pairs() for text in pair}
    noisy_rows = read_rows(shards, kind="noisy")
    assert all(row["target"] in sentences and row["source"] not in sentences for row in noisy_rows)
    assert 0.15 < sum(not row["spans"] for row in noisy_rows) / len(noisy_rows) < 0.35


def test_sweep_and_stripped_add_test_rows_without_changing_others(aligned, shards, tmp_path):
    generate_shards(aligned, tmp_path, variants=4, sweep="0.3,0.5", stripped=True)
    assert_splits_are_identical(shards, tmp_path, ["train", "valid"])
    assert read_rows(tmp_path, "test", "switched") == read_rows(shards, "test", "switched")
    metrics = cswgen.stats(tmp_path, split="test")["statistics"]
    assert metrics["switched"]["cmi"] < metrics["switched-30"]["cmi"] < metrics["switched-50"]["cmi"]
    for row in read_rows(tmp_path, "test", "stripped"):
        assert row["source"].replace(" ", "").isalpha()
        assert row["source"].isascii()
        assert row["source"].islower()


@pytest.mark.parametrize("file_name", HUMAN_FILES)
@pytest.mark.parametrize("split", ["train", "test"])
def test_mixed_file_adds_tagged_human_rows_to_its_split(aligned, tmp_path, file_name, split):
    content, mixed_columns = HUMAN_FILES[file_name]
    (tmp_path / file_name).write_text(content)
    generate_shards(aligned, tmp_path / "out", mixed=f"{split}={tmp_path / file_name}", mixed_columns=mixed_columns)
    rows = read_rows(tmp_path / "out", split, "human")
    assert len(cswgen.preview(tmp_path / "out", split=split, kind="human", rows=2)) == 2
    assert [(row["source_lang"], row["target_lang"], row["target"]) for row in rows] == [
        ("en", "en", "The man sees a car!"),
        ("en", "fr", "L'homme voit une voiture !"),
        ("fr", "en", "Nice today"),
    ]
    embedded_texts = [row["source"][span["start"] : span["end"]] for row in rows for span in row["spans"]]
    assert embedded_texts == ["voiture", "voiture", "today"]


def test_held_out_human_sentences_are_excluded_from_training(aligned, shards, tmp_path):
    english = read_rows(shards)[0]["source"]
    test_path = tmp_path / "test.tsv"
    train_path = tmp_path / "train.tsv"
    write_lines(test_path, ["mixed\ten", f"un mix\t{english.upper()}"])
    write_lines(train_path, ["mixed\tfr", "Un mix\tautre", "le dog\tle chien", "le dog\tle chien", "seul\t"])
    manifest = generate_shards(aligned, tmp_path / "out", mixed=[train_path, f"test={test_path}"])
    assert english not in {row["target"] for row in read_rows(tmp_path / "out")}
    assert [row["source"] for row in read_rows(tmp_path / "out", kind="human")] == ["le dog"]
    assert manifest["dropped"]["duplicate"] == 1
    assert manifest["dropped"]["empty"] == 1


@pytest.mark.parametrize(
    ("content", "build_options", "message"),
    [
        ("le dog\tthe dog\n", lambda path: {"mixed": path}, "--mixed-columns"),
        ("mixed\ten\n", lambda path: {"mixed": path}, "no mixed sentence"),
        ("The man sees a car.\n" * 20, lambda path: {"like": path}, "0 sentences that mix"),
        ("a\tlang1\nb\tlang2\n", lambda path: {"like": path}, "tags lang1, lang2, but"),
        ("привет the мир как дела\n", lambda path: {"like": path}, "80% of the words"),
        ("mixed\tde\na\tb\n", lambda path: {"mixed": path, "mixed_columns": "mixed=1,de=2"}, "one corpus"),
        ("", lambda path: {"mixed": f"dev={path}"}, "train, valid, test"),
        ("", lambda path: {"noise": "romanisation"}, "nothing that --noise changes"),
        ("", lambda path: {"like": path, "rate": 0.2}, "Omit those options"),
        ("", lambda path: {"noise": "typos"}, "slips"),
        ("", lambda path: {"matrix": "de"}, "en, fr"),
        ("", lambda path: {"sweep": "30"}, "--sweep"),
        ("", lambda path: {"hops": 4}, r"--hops must be in \[1, 3\], got 4"),
    ],
)
def test_invalid_input_raises_user_error_and_writes_no_output(aligned, tmp_path, content, build_options, message):
    (tmp_path / "input.txt").write_text(content)
    with pytest.raises(cswgen.UserError, match=message):
        generate_shards(aligned, tmp_path / "out", **build_options(tmp_path / "input.txt"))
    assert not (tmp_path / "out").exists()
