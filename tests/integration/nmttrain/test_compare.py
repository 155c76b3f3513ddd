import json

import pytest
from click.testing import CliRunner

import nmttrain
from nmttrain.cli import main
from tests.support import DATA_DIRECTORY, SMALL_MODEL_SETTINGS, read_sample_pairs, write_corpus

COLUMN = {"name": "c", "test": str(DATA_DIRECTORY / "test"), "langs": "en,fr", "sets": ["en.to.fr.plain"]}
RECIPE = """
[compare]
out = "{work}/table"
max_tokens = 6000
beam = 1
settings = { SETTINGS }
columns = [
    { name = "both ways", test = "{work}/corpus", langs = "en,fr", sets = ["en.to.fr.plain", "fr.to.en.plain"] },
    { name = "unknown", test = "{work}/de", langs = "en,de", sets = ["en.to.de.plain", "de.to.en.plain"] },
    { name = "pivot", test = "{work}/de", langs = "de,fr", sets = ["de.to.fr.plain"], pivot = "en" },
]
systems = [
    { name = "a+b", data = "{data}", settings = { model.tags = "mrasp2" } },
    { name = "tuned", data = "{data}", tune = { setting = "loss.weight", values = [0.1, 1], share = 0.5 } },
]
""".replace("SETTINGS", ", ".join(f"{name} = {value}" for name, value in SMALL_MODEL_SETTINGS.items()))


def test_comparison_resumes_and_gives_each_system_the_same_budget(shards, tmp_path):
    recipe_path = tmp_path / "recipe.toml"
    recipe_path.write_text(RECIPE)
    write_corpus(tmp_path, read_sample_pairs("test")[:20])
    write_corpus(tmp_path, read_sample_pairs("test", ("en", "de", "fr"))[:20], ("en", "de", "fr"), "de")

    def run_compare(*options):
        arguments = ["compare", f"--recipe={recipe_path}", f"--work={tmp_path}", f"--data-folder={shards}", *options]
        return CliRunner().invoke(main, arguments, catch_exceptions=False).stdout

    assert run_compare("--only", "a+b") == ""
    output_directory = tmp_path / "table"
    weights_path = output_directory / "6000-tokens" / "a-b" / "model" / "model.safetensors"
    modification_time = weights_path.stat().st_mtime_ns
    printed_table = run_compare()
    assert weights_path.stat().st_mtime_ns == modification_time
    assert printed_table == (output_directory / "table.md").read_text() == run_compare()

    copy_row, untuned_row, tuned_row = json.loads((output_directory / "table.json").read_text())["rows"]
    assert all(6000 <= row["target_tokens"] < 7024 for row in (untuned_row, tuned_row))
    best_trial = max(tuned_row["tuned"]["trials"], key=lambda trial: trial["valid_bleu"])
    tuned_config = json.loads((output_directory / tuned_row["run"] / "config.json").read_text())
    assert tuned_config["loss"]["weight"] == best_trial["value"]
    evaluation = nmttrain.eval(weights_path.parent, test=tmp_path / "corpus", langs="en,fr", beam=1)
    for row, metric in ((copy_row, "copy_bleu"), (untuned_row, "bleu")):
        expected = {scores["name"]: scores[metric] for scores in evaluation["scores"]}
        assert row["scores"]["both ways"]["sets"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("system_changes", "column_changes", "message"),
    [
        ([{}], {"sets": ["en-fr"]}, "en.to.fr.plain"),
        ([{}, {"name": "t", "settings": {"loss.wieght": 1}}], {}, "loss.wieght"),
        ([{}, {"name": "s!"}], {}, "same name"),
        ([{"date": ""}], {}, "systems.0.date"),
    ],
)
def test_invalid_entry_is_rejected_before_training(shards, tmp_path, system_changes, column_changes, message):
    systems = [{"name": "s", "data": str(shards)} | changes for changes in system_changes]
    with pytest.raises(nmttrain.UserError, match=message):
        nmttrain.compare(out=tmp_path / "out", systems=systems, columns=[COLUMN | column_changes], max_tokens=100)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["table.md", "table.json"])
def test_user_table_is_rejected_before_training(shards, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(nmttrain.UserError, match=f"{name} was not written by"):
        nmttrain.compare(out=tmp_path, systems=[{"name": "s", "data": str(shards)}], columns=[COLUMN], max_tokens=100)
    assert list(tmp_path.iterdir()) == [tmp_path / name]
    assert (tmp_path / name).read_text() == "mine"
