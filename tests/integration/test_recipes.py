"""Recipes: those in pipelines/, their syntax, and their `[fetch]` section."""

import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from click.testing import CliRunner

import cswgen
import cswgen.cli
import nmttrain.cli
from cswcommon.recipes import SECTIONS, read_section
from nmttrain.config import Config, flatten_sections
from nmttrain.evaluation.comparison_config import parse_columns, parse_systems
from tests.support import REPOSITORY_ROOT

RECIPE_PATHS = sorted((REPOSITORY_ROOT / "pipelines").glob("*.toml"))
CORPUS_TEXT = "one\ntwo\nthree\n"
COMPRESSED_CORPUS = gzip.compress(CORPUS_TEXT.encode())
CORPUS_SHA256 = hashlib.sha256(COMPRESSED_CORPUS).hexdigest()


@pytest.mark.parametrize("recipe_path", RECIPE_PATHS, ids=lambda path: path.stem)
def test_bundled_recipe_is_valid(recipe_path, tmp_path):
    commands = cswgen.cli.main.commands | nmttrain.cli.main.commands
    for name in ("valid/newstest2013.en.gz", "pc32/en-fr/train.en", "mc24/cs.txt", "muse/en-cs.txt"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    sections = {name: commands[name].read_recipe_defaults(recipe_path, tmp_path, tmp_path) for name in SECTIONS}
    assert all(options for name in ("align", "generate", "train", "eval") for options in sections[name])
    for options in sections["train"]:
        Config.from_overrides(flatten_sections(options.get("settings", {})))
    compare_options = sections["compare"][0]
    if compare_options:
        parse_columns(compare_options["columns"])
        for system in parse_systems(compare_options["systems"]):
            Config.from_overrides(flatten_sections(system.settings))
            assert system.data in [options["out"] for options in sections["generate"]]


def test_recipe_extends_another_and_repeats_a_table_for_each_file(tmp_path):
    data_directory = tmp_path / "a [*]"
    data_directory.mkdir()
    for name in ("en-de.txt", "en-fr.txt.gz", "en-fr.csv"):
        (data_directory / name).touch()
    (tmp_path / "base.toml").write_text("[[align]]\neach = '{data}/en-*.txt'\nlangs = 'en,{name}'\n[eval]\nbeam = 1")
    recipe_path = tmp_path / "recipe.toml"
    recipe_path.write_text("extends = 'base.toml'\n[eval]\nx = [{ each = '{data}/*.csv', as = '{path}' }]")
    assert read_section(recipe_path, "align", tmp_path, data_directory) == [{"langs": "en,de"}, {"langs": "en,fr"}]
    assert read_section(recipe_path, "eval", tmp_path, data_directory) == [{"x": [str(data_directory / "en-fr.csv")]}]
    for invalid_directory, message in ((None, "DATA="), (tmp_path, "Nothing matches")):
        with pytest.raises(cswgen.UserError, match=message):
            read_section(recipe_path, "align", tmp_path, invalid_directory)


@pytest.mark.parametrize(
    ("recipe_text", "message"),
    [
        ("[align]\nlang = 'en,fr'", "unknown key 'lang'"),
        ("[aling]", "unknown section"),
        ("[", "TOML"),
        ("extends = 'recipe.toml'", "extends itself"),
    ],
)
def test_invalid_recipe_is_rejected(tmp_path, recipe_text, message):
    recipe_path = tmp_path / "recipe.toml"
    recipe_path.write_text(recipe_text)
    result = CliRunner().invoke(cswgen.cli.main, ["align", "--recipe", str(recipe_path)])
    assert result.exit_code == 1
    assert message in result.stderr


@pytest.fixture
def server_url(tmp_path):
    """The URL of a local server of `tmp_path / "served"`, which holds train.en.gz."""
    served_directory = tmp_path / "served"
    served_directory.mkdir()
    (served_directory / "train.en.gz").write_bytes(COMPRESSED_CORPUS)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served_directory)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_fetch_downloads_once_and_splits_into_disjoint_parts(tmp_path, server_url):
    parts = ", ".join(f"{{ name = '{part}', of = 'train.en', part = {part}, parts = 2 }}" for part in (1, 2))
    files = f"{{ 'train.en.gz' = '{CORPUS_SHA256}' }}"
    recipe_path = tmp_path / "recipe.toml"
    recipe_path.write_text(f"[fetch]\nurl = '{server_url}'\nout = '{{work}}'\nparts = [{parts}]\nfiles = {files}")
    arguments = ["fetch", f"--recipe={recipe_path}", f"--work={tmp_path}"]
    assert CliRunner().invoke(cswgen.cli.main, arguments).exit_code == 0
    (tmp_path / "served" / "train.en.gz").unlink()
    assert CliRunner().invoke(cswgen.cli.main, arguments).exit_code == 0
    assert (tmp_path / "1").read_text() == "one\nthree\n"
    assert (tmp_path / "2").read_text() == "two\n"


@pytest.mark.parametrize(
    ("files", "message"), [({"train.en.gz": "0" * 64}, "does not match"), ({"absent": CORPUS_SHA256}, "--data")]
)
def test_failed_download_leaves_no_file(tmp_path, server_url, files, message):
    with pytest.raises(cswgen.UserError, match=message):
        cswgen.fetch(out=tmp_path / "out", url=server_url, files=files)
    assert not [path for path in (tmp_path / "out").rglob("*") if path.is_file()]


def test_fetch_finds_a_local_copy_by_checksum(tmp_path):
    for name, content in (("a", gzip.compress(b"another corpus\n")), ("b", COMPRESSED_CORPUS)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "train.en.gz").write_bytes(content)
    (path,) = cswgen.fetch(out=tmp_path / "c" / "out", files={"train.en.gz": CORPUS_SHA256}, data=tmp_path)
    assert path.read_text() == CORPUS_TEXT


def test_fetch_saves_a_file_under_another_name(tmp_path, server_url):
    files = {"renamed/a.en": {"from": "train.en.gz", "sha256": CORPUS_SHA256}}
    for parameter, location in (("url", server_url), ("data", tmp_path / "served")):
        output_directory = tmp_path / parameter
        expected_path = output_directory / "renamed" / "a.en"
        assert cswgen.fetch(out=output_directory, files=files, **{parameter: location}) == [expected_path]
        assert expected_path.read_text() == CORPUS_TEXT
