"""Run by torchrun. Each rank saves its gradients and validation scores, for a test to compare with one process's."""

import sys
from pathlib import Path

import torch

from nmttrain.config import Config
from nmttrain.data.shard_index import Dataset, index_streams
from nmttrain.models.metadata import ModelMetadata
from nmttrain.models.serialization import load_model
from nmttrain.runtime.device import DeviceContext
from nmttrain.runtime.distributed import initialize_distributed
from nmttrain.training.validation import Validator, sample_validation_rows
from tests.training_support import CPU, SINGLE_PROCESS, compute_losses_and_gradients


def compute_validation_scores(run, shards, distributed=SINGLE_PROCESS):
    """Validate on 300 rows, which is three chunks."""
    config = Config.from_overrides({"machine.precision": "float32", "machine.device": "cpu"})
    metadata = ModelMetadata.load(run / "model")
    datasets = [Dataset(shards)]
    rows = sample_validation_rows(datasets, index_streams(datasets, "train"), 300)
    validator = Validator(rows, metadata, config, DeviceContext.create(config.machine), distributed)
    return validator.score_model(load_model(run / "model", metadata))


def compute_gradient_cases(distributed=SINGLE_PROCESS):
    return {
        "contrastive": compute_losses_and_gradients(distributed=distributed)[1],
        "accumulated": compute_losses_and_gradients(micro_batch_count=2, distributed=distributed)[1],
        "cosine": compute_losses_and_gradients({"loss.alignment": "cosine"}, distributed=distributed)[1],
    }


if __name__ == "__main__":
    run, shards, output_directory = map(Path, sys.argv[1:])
    with initialize_distributed(CPU) as distributed:
        results = (compute_gradient_cases(distributed), compute_validation_scores(run, shards, distributed))
        torch.save(results, output_directory / f"{distributed.rank}.pt")
