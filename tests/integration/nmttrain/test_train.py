import itertools
import json
import logging
import os
import signal
import subprocess
import sys
from unittest.mock import Mock

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import nmttrain
from cswcommon.files import lock_directory
from nmttrain.models.tensor_files import load_tensors
from nmttrain.runtime.signals import TrainingInterrupted
from nmttrain.training import checkpoint
from nmttrain.training.checkpoint import CheckpointManager
from nmttrain.training.train_step import TrainStep
from nmttrain.training.validation import Validator
from tests.integration.nmttrain import two_rank_worker
from tests.support import REPOSITORY_ROOT, SMALL_MODEL_SETTINGS, build_command, read_sample_pairs, wait_until
from tests.training_support import compute_relative_error

SETTINGS = {
    **SMALL_MODEL_SETTINGS,
    "train.dropout": 0.1,
    "train.validate_every": 4,
    "train.batch_tokens": 300,
    "machine.device": "cpu",
}
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
LOOPBACK_ENVIRONMENT = {
    **os.environ,
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    "OMP_NUM_THREADS": "1",
}


def write_minimal_shards(directory, pairs, langs=("en", "fr")):
    """Write shards that have only the four required columns."""
    for split, split_pairs in (("train", pairs[:200]), ("valid", pairs[200:500])):
        (directory / split).mkdir(parents=True)
        rows = [
            dict(zip(("source", "target", "source_lang", "target_lang"), (*pair, *langs), strict=True))
            for pair in split_pairs
        ]
        pq.write_table(pa.Table.from_pylist(rows), directory / split / "a.parquet", 50)
    return directory


@pytest.fixture
def data(tmp_path):
    return write_minimal_shards(tmp_path / "data", read_sample_pairs())


def train_run(data, out, steps=20, **settings):
    return nmttrain.train(data, out=out, max_steps=steps, settings=SETTINGS | settings)


def read_final_state(run):
    state = CheckpointManager(run).load_header()[1]
    tensors = load_tensors(CheckpointManager(run).last_path)
    model = (run / "model" / "model.safetensors").read_bytes()
    return (
        {name: tensor.numpy().tobytes() for name, tensor in tensors.items()},
        model,
        state.validations_without_improvement,
        state.best_validation,
    )


def read_metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().split("\n")[:-1]]


def inject_before_call(patch, owner, method_name, call_number, action):
    """Patch a method so that `action` runs, with the same arguments, before its `call_number`-th call_number."""
    call_numbers = itertools.count(1)
    original = getattr(owner, method_name)

    def wrapper(*arguments):
        if next(call_numbers) == call_number:
            action(*arguments)
        return original(*arguments)

    patch.setattr(owner, method_name, wrapper)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_run_resumed_after_a_signal_is_bit_identical(data, tmp_path, monkeypatch, signal_number):
    train_run(data, tmp_path / "uninterrupted")
    with monkeypatch.context() as patch, pytest.raises(TrainingInterrupted):
        inject_before_call(patch, TrainStep, "update_weights", 7, lambda *_: signal.raise_signal(signal_number))
        train_run(data, tmp_path / "stopped")
    assert read_metrics(tmp_path / "stopped")[-1]["step"] == 7
    train_run(data, tmp_path / "stopped")
    assert read_metrics(tmp_path / "stopped")[-1]["passes"] > 1
    assert read_final_state(tmp_path / "stopped") == read_final_state(tmp_path / "uninterrupted")
    assert {"cross_entropy", "alignment", "target_tokens", "train_seconds"} <= set(
        read_metrics(tmp_path / "uninterrupted")[-1]
    )
    assert any((tmp_path / "uninterrupted" / "tensorboard").iterdir())


@pytest.mark.parametrize("call_number", [2, 4])
def test_run_resumed_after_a_crash_during_a_save_is_bit_identical(data, tmp_path, monkeypatch, call_number):
    train_run(data, tmp_path / "uninterrupted")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        inject_before_call(patch, checkpoint, "save_tensors", call_number, Mock(side_effect=KeyboardInterrupt))
        train_run(data, tmp_path / "killed")
    train_run(data, tmp_path / "killed")
    assert read_final_state(tmp_path / "killed") == read_final_state(tmp_path / "uninterrupted")
    steps = [line["step"] for line in read_metrics(tmp_path / "killed")]
    assert steps == sorted(set(steps))


@pytest.mark.parametrize("world_size", [1, 2])
def test_process_with_loader_workers_resumed_after_sigterm_and_sigkill_is_bit_identical(data, tmp_path, world_size):
    def start_training(name):
        settings = SETTINGS | {
            "train.validate_every": 50,
            "train.validation_rows": 300,
            "machine.checkpoint_minutes": 0,
            "machine.loader_workers": int(name == "stopped"),
        }
        command = build_command("nmttrain", "train", "--data", data, "--out", tmp_path / name, "--max-steps", 100)
        command += [f"--set={key}={value}" for key, value in settings.items()]
        return subprocess.Popen(
            TORCHRUN + command[1:] if world_size > 1 else command,
            cwd=REPOSITORY_ROOT,
            env=LOOPBACK_ENVIRONMENT,
            start_new_session=True,
        )

    assert start_training("uninterrupted").wait(300) == 0
    for step, signal_number in ((5, signal.SIGTERM), (40, signal.SIGKILL)):
        process = start_training("stopped")
        wait_until(
            lambda step=step: (
                (tmp_path / "stopped/metrics.jsonl").exists() and len(read_metrics(tmp_path / "stopped")) >= step
            )
        )
        if world_size > 1 and signal_number == signal.SIGKILL:  # One rank fails, and the other must not hang.
            psutil.Process(process.pid).children()[-1].kill()
        else:
            os.killpg(process.pid, signal_number)  # As a terminal or a scheduler does, so the workers get it too.
        assert process.wait(25) != 0
        assert read_metrics(tmp_path / "stopped")[-1]["step"] < 100
    assert start_training("stopped").wait(300) == 0
    assert read_final_state(tmp_path / "stopped") == read_final_state(tmp_path / "uninterrupted")


def test_two_ranks_give_the_gradients_and_validation_scores_of_one(run, shards, tmp_path):
    command = [*TORCHRUN, "-m", two_rank_worker.__name__, run, shards, tmp_path]
    subprocess.run(command, cwd=REPOSITORY_ROOT, env=LOOPBACK_ENVIRONMENT, check=True, timeout=300)
    expected_gradients = two_rank_worker.compute_gradient_cases()
    expected_scores = two_rank_worker.compute_validation_scores(run, shards)
    for rank in (0, 1):
        gradients, scores = torch.load(tmp_path / f"{rank}.pt")
        for case, expected in expected_gradients.items():
            assert compute_relative_error(gradients[case], expected) < 1e-4, case
        assert scores == pytest.approx(expected_scores)


def test_non_finite_loss_is_reported_and_keeps_the_checkpoint(data, tmp_path, monkeypatch):
    inject_before_call(
        monkeypatch, TrainStep, "compute_gradients", 6, lambda step, *_: step.model.embedding.data.fill_(torch.nan)
    )
    with pytest.raises(nmttrain.UserError, match="cross_entropy loss is not finite near step 6"):
        train_run(data, tmp_path / "run")
    assert CheckpointManager(tmp_path / "run").load_header()[1].step == 4
    assert all(
        tensor.isfinite().all() for tensor in load_tensors(CheckpointManager(tmp_path / "run").last_path).values()
    )


def test_out_of_memory_error_names_a_setting_that_resumes_the_run(data, tmp_path, monkeypatch):
    inject_before_call(monkeypatch, TrainStep, "compute_gradients", 6, Mock(side_effect=torch.OutOfMemoryError))
    with pytest.raises(nmttrain.UserError, match=r"machine\.micro_batch_tokens=150"):
        train_run(data, tmp_path / "run")
    assert train_run(data, tmp_path / "run", 8, **{"machine.micro_batch_tokens": 150})["step"] == 8


def test_rerun_reports_the_run_state_and_never_restarts(data, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("nmttrain"), "propagate", True)
    caplog.set_level(logging.INFO, "nmttrain")
    run = tmp_path / "run"
    train_run(data, run, 8)
    before = read_final_state(run)
    for steps, message in ((8, "is finished"), (None, "is finished"), (4, "already past")):
        caplog.clear()
        assert train_run(data, run, steps)["step"] == 8
        assert message in caplog.text
    with pytest.raises(nmttrain.UserError, match=r"loss\.weight was 0\.1"):
        train_run(data, run, 12, **{"loss.weight": 1})
    with pytest.raises(nmttrain.UserError, match="other data"):
        train_run(write_minimal_shards(tmp_path / "other", read_sample_pairs()[1:]), run, 12)
    with lock_directory(run / ".lock", run), pytest.raises(nmttrain.UserError, match="Another process"):
        train_run(data, run, 12)
    assert read_final_state(run) == before
    assert train_run(data, run, 12)["step"] == 12
    assert "refitted" in caplog.text
    CheckpointManager(run).last_path.unlink()
    with pytest.raises(nmttrain.UserError, match="no checkpoint to resume"):
        train_run(data, run, 12)


def test_train_rejects_output_directory_with_existing_config(data):
    (data / "config.json").write_text("mine")
    with pytest.raises(nmttrain.UserError, match=r"config\.json exists"):
        train_run(data, data)
    assert (data / "config.json").read_text() == "mine"


def test_minutes_add_up_over_reruns(data, tmp_path):
    first, second = (
        nmttrain.train(data / "train", out=tmp_path / "run", max_minutes=minutes, settings=SETTINGS)
        for minutes in (0.002, 2 / 60)
    )
    assert second["step"] >= first["step"]
    assert second["seconds"] >= 2
    assert second["best"] is None
    assert read_metrics(tmp_path / "run")[0]["step"] == 1


def test_training_stops_early_and_keeps_the_best_weights(data, tmp_path, monkeypatch):
    bleu_scores = iter([10, 30, 20, 20, 25])
    validated_embeddings = []

    def score_model(self, model):
        validated_embeddings.append(model.embedding.detach().clone())
        bleu = next(bleu_scores)
        return {"valid_bleu": bleu, "valid_cross_entropy": 100 - bleu}

    monkeypatch.setattr(Validator, "score_model", score_model)
    result = train_run(data, tmp_path / "run", 100, **{"train.patience": 2})
    assert (result["step"], result["stopped_early"], result["best"]["weights"]) == (16, True, "step 8")
    assert torch.equal(load_tensors(tmp_path / "run/model/model.safetensors")["embedding"], validated_embeddings[1])
    torch.testing.assert_close(validated_embeddings[4], torch.stack(validated_embeddings[1:4]).mean(0))


def test_fine_tuning_adds_a_language_and_keeps_existing_translations(run, tmp_path):
    data = write_minimal_shards(
        tmp_path / "data", [(en, "привет " + de) for en, de in read_sample_pairs("en-de", ("en", "de"))], ("en", "ru")
    )
    nmttrain.train(data / "train", out=tmp_path / "run", init_from=run, max_steps=1, device="cpu")
    before, after = (nmttrain.Translator.load(directory, "cpu") for directory in (run, tmp_path / "run"))
    assert after.languages == ["en", "fr", "ru"]
    assert after.metadata.tokenizer.encode_batch(["привет"]).lengths.tolist() == [1]
    texts = [en for en, _ in read_sample_pairs("test")[:20]]
    assert sum(map(str.__eq__, after.translate(texts, "fr"), before.translate(texts, "fr"))) >= 18


def test_directions_restrict_the_rows(shards, tmp_path):
    nmttrain.train(shards, out=tmp_path / "run", max_steps=1, directions="EN-fra", settings=SETTINGS)
    assert nmttrain.Translator.load(tmp_path / "run").languages == ["fr"]
    with pytest.raises(nmttrain.UserError, match="no en-de rows"):
        nmttrain.train(shards, out=tmp_path / "other", directions="en-de")
    assert not (tmp_path / "other").exists()
