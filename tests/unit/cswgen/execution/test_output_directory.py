import itertools
import json
import os

import pytest

from cswcommon.errors import RunError, UserError
from cswgen.execution.output_directory import OutputDirectory

OLD_FILES = {"train/part-00000.arrow": "old 0", "train/part-00001.arrow": "old 1"}
NEW_FILES = {"train/part-00000.arrow": "new 0", "valid/part-00000.arrow": "new 1"}


class SimulatedKill(BaseException):
    pass


def create_output(directory, seed):
    return OutputDirectory(directory, {"format": "test", "settings": {"seed": seed}, "inputs": []})


def run_job(directory, seed, files, before_commit=lambda: None):
    output = create_output(directory, seed)
    if output.read_finished_manifest():
        return
    with output.open_for_writing(overwrite=True):
        for name, text in files.items():
            path = output.claim_path(name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        before_commit()
        output.commit({})


def run_failing_job(directory, seed, files, error_type):
    def raise_error():
        raise error_type

    with pytest.raises(error_type):
        run_job(directory, seed, files, raise_error)


def read_files(directory):
    return {path.relative_to(directory).as_posix(): path.read_text() for path in directory.glob("[!.]*/*")}


def test_replacement_deletes_obsolete_files_and_state(tmp_path):
    run_job(tmp_path, 0, OLD_FILES)
    run_job(tmp_path, 1, NEW_FILES)
    assert read_files(tmp_path) == NEW_FILES
    assert list(create_output(tmp_path, 1).read_finished_manifest()["files"]) == list(NEW_FILES)
    assert {path.name for path in (tmp_path / ".cswgen").iterdir()} <= {"lock"}


@pytest.mark.parametrize("error_type", [UserError, RunError, ValueError, SimulatedKill])
def test_failed_replacement_leaves_existing_output_complete(tmp_path, error_type):
    run_job(tmp_path, 0, OLD_FILES)
    run_failing_job(tmp_path, 1, NEW_FILES, error_type)
    assert read_files(tmp_path) == OLD_FILES
    assert create_output(tmp_path, 0).read_finished_manifest()


def test_rerun_completes_replacement_killed_at_any_rename(tmp_path, monkeypatch):
    replace = os.replace
    for kill_index in itertools.count():
        directory = tmp_path / str(kill_index)
        run_job(directory, 0, OLD_FILES)
        call_indices = itertools.count()

        def replace_or_kill(*arguments, kill_index=kill_index, call_indices=call_indices):
            if next(call_indices) == kill_index:
                raise SimulatedKill
            replace(*arguments)

        try:
            with monkeypatch.context() as patch:
                patch.setattr(os, "replace", replace_or_kill)
                run_job(directory, 1, NEW_FILES)
            break
        except SimulatedKill:
            if json.loads((directory / "manifest.json").read_text())["complete"]:
                assert read_files(directory) == OLD_FILES
        run_job(directory, 1, NEW_FILES)
        assert read_files(directory) == NEW_FILES
        assert create_output(directory, 1).read_finished_manifest()
    assert kill_index > len(NEW_FILES)


@pytest.mark.parametrize("seed", [0, 1])
def test_unfinished_job_owns_only_claimed_files(tmp_path, seed):
    run_failing_job(tmp_path, 0, OLD_FILES, SimulatedKill)
    user_file = tmp_path / "train" / "part-00002.arrow"
    user_file.write_text("user data")
    with pytest.raises(UserError, match=r"did not write .*part-00002"):
        run_job(tmp_path, seed, NEW_FILES)
    assert user_file.read_text() == "user data"


def test_unfinished_job_without_claims_is_replaced(tmp_path):
    run_failing_job(tmp_path, 0, OLD_FILES, SimulatedKill)
    (tmp_path / ".cswgen" / "claimed-files").unlink()  # Release 0.2.0 did not write it.
    run_job(tmp_path, 1, NEW_FILES)
    assert read_files(tmp_path) == NEW_FILES


def test_user_file_added_during_job_is_not_replaced(tmp_path):
    def add_user_file():
        (tmp_path / "valid").mkdir()
        (tmp_path / "valid" / "part-00000.arrow").write_text("user data")

    run_job(tmp_path, 0, OLD_FILES)
    with pytest.raises(RunError, match="did not write"):
        run_job(tmp_path, 1, NEW_FILES, add_user_file)
    assert read_files(tmp_path) == OLD_FILES | {"valid/part-00000.arrow": "user data"}
