import pytest

from tests.integration.cswgen.support import invoke_cli


@pytest.fixture
def update_lexicon(aligned, tmp_path):
    """A function that writes `tmp_path / "lexicon"` as make does."""
    return lambda *options: invoke_cli(
        "lexicon", aligned, "--out", tmp_path / "lexicon", "--overwrite-unused", tmp_path, *options
    )


def test_existing_file_is_replaced_only_with_overwrite(aligned, tmp_path):
    path = tmp_path / "lexicon"
    path.write_text("user data")
    assert invoke_cli("lexicon", aligned, "--out", path).exit_code == 1
    assert path.read_text() == "user data"
    for options in (["--overwrite"], []):
        assert invoke_cli("lexicon", aligned, "--out", path, *options).exit_code == 0
    assert "car voiture" in path.read_text()


def test_overwrite_unused_updates_unedited_lexicon(update_lexicon, tmp_path):
    update_lexicon()
    original = (tmp_path / "lexicon").read_text()
    assert update_lexicon("--min-count", 50).exit_code == 0
    assert 0 < len((tmp_path / "lexicon").read_text()) < len(original)


@pytest.mark.parametrize("is_tracked", [True, False])
def test_overwrite_unused_keeps_edited_lexicon(update_lexicon, tmp_path, is_tracked):
    if is_tracked:
        update_lexicon()
    (tmp_path / "lexicon").write_text("car bagnole\n")
    result = update_lexicon("--min-count", 50)
    assert result.exit_code == 0
    assert "edited" in result.stderr
    assert (tmp_path / "lexicon").read_text() == "car bagnole\n"


def test_overwrite_unused_keeps_lexicon_of_existing_run(update_lexicon, tmp_path):
    update_lexicon()
    original = (tmp_path / "lexicon").read_text()
    (tmp_path / "run" / "checkpoints").mkdir(parents=True)
    (tmp_path / "run" / "checkpoints" / "last.safetensors").touch()
    assert update_lexicon().exit_code == 0
    assert "WORK=" in update_lexicon("--min-count", 50).stderr
    assert (tmp_path / "lexicon").read_text() == original
