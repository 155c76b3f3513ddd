"""`align` and `generate` give the same output on any executor, and after an interruption."""

import json
import subprocess

import pyarrow.parquet as pq
import pytest

import cswgen
from tests.support import (
    DATA_DIRECTORY,
    build_command,
    read_file_contents,
    read_sample_pairs,
    run_command,
    wait_until,
    write_corpus,
)


@pytest.mark.parametrize("replaces_output", [False, True])
def test_full_disk_error_names_shard_and_rerun_skips_finished_shards(
    aligned, shards, tmp_path, monkeypatch, replaces_output
):
    parquet_writer = pq.ParquetWriter

    def fail_on_test_split(path, *arguments, **options):
        if path.parent.name == "test":
            raise OSError(28, "No space left on device")
        return parquet_writer(path, *arguments, **options)

    if replaces_output:
        cswgen.generate(aligned, out=tmp_path, variants=1, workers=1)
    previous_contents = read_file_contents(tmp_path)
    previous_paths = set(tmp_path.rglob("*.parquet"))
    with monkeypatch.context() as patch:
        patch.setattr(pq, "ParquetWriter", fail_on_test_split)
        with pytest.raises(cswgen.UserError, match=r"test/en-fr.part-00000.*No space"):
            cswgen.generate(aligned, out=tmp_path, variants=4, workers=1, overwrite=True)
    assert previous_contents.items() <= read_file_contents(tmp_path).items()
    assert json.loads((tmp_path / "manifest.json").read_text())["complete"] == replaces_output
    modification_times = {
        tmp_path / path.parent.name / path.name: path.stat().st_mtime_ns
        for path in set(tmp_path.rglob("*.parquet")) - previous_paths
    }
    cswgen.generate(aligned, out=tmp_path, variants=4, workers=1, overwrite=True)
    assert len(modification_times) == 2
    assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}
    assert read_file_contents(tmp_path) == read_file_contents(shards)


@pytest.fixture
def scheduler_address(tmp_path):
    """The address of a local Dask cluster with two workers."""
    scheduler_file = tmp_path / "scheduler.json"
    processes = []

    def start_dask(*arguments):
        local_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = build_command("dask", *arguments, *local_options)
        processes.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

    try:
        start_dask("scheduler", "--port", 0, "--scheduler-file", scheduler_file)
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        for _ in range(2):
            start_dask("worker", address, "--nthreads", 1, "--no-nanny")
        yield address
    finally:
        for process in processes:
            process.kill()
            process.wait()


def kill_after_first_shard(arguments, output_directory):
    with subprocess.Popen(build_command("cswgen", *arguments, "--out", output_directory, "--workers", 1)) as process:
        wait_until(lambda: any(output_directory.glob("train/[!.]*")))
        process.kill()
    assert not json.loads((output_directory / "manifest.json").read_text())["complete"]


def test_pool_dask_and_killed_job_give_identical_shards(tmp_path, scheduler_address):
    pairs = [(f"{en} {index}", f"{fr} {index}") for index in range(55) for en, fr in read_sample_pairs()]
    corpus = write_corpus(tmp_path, pairs)
    dictionary = f"en-fr={DATA_DIRECTORY / 'dictionary.en-fr.txt'}"
    options_by_mode = {
        "serial": ["--workers", 1],
        "pool": ["--workers", 2],
        "dask": ["--scheduler", scheduler_address],
        "killed": [],
    }
    results = []
    for mode, options in options_by_mode.items():
        aligned = tmp_path / mode / "aligned"
        shards = tmp_path / mode / "shards"
        stages = {
            aligned: ["align", "--langs", "en,fr", "--train", corpus, "--holdout", 20],
            shards: ["generate", aligned, "--variants", 2, "--dictionary", dictionary],
        }
        for output_directory, arguments in stages.items():
            if mode == "killed":
                kill_after_first_shard(arguments, output_directory)
            assert run_command("cswgen", *arguments, "--out", output_directory, *options).returncode == 0
        results.append(read_file_contents(shards))
    assert len(results[0]) > 4
    assert all(result == results[0] for result in results)
