import pytest
import torch

from nmttrain.training.cuda_graph_step import pad_to_bucket
from tests.training_support import (
    collate_examples,
    compute_losses_and_gradients,
    compute_relative_error,
    create_config,
    create_examples,
    create_step,
)


def test_gradient_accumulation_equals_one_batch():
    _, accumulated = compute_losses_and_gradients({"loss.alignment": "cosine"}, micro_batch_count=5)
    _, expected = compute_losses_and_gradients({"loss.alignment": "cosine"})
    assert compute_relative_error(accumulated, expected) < 1e-4


def test_activation_checkpointing_keeps_the_gradients():
    _, recomputed = compute_losses_and_gradients({"machine.activation_checkpointing": True}, dropout=0.2)
    _, expected = compute_losses_and_gradients(dropout=0.2)
    assert compute_relative_error(recomputed, expected) < 1e-5


def test_float16_lowers_the_loss_scale_after_an_overflow_and_learns():
    config = create_config({"machine.precision": "float16"})
    step = create_step(config)
    step.load_state_dict(step.state_dict() | {"scaler/scale": torch.tensor(2.0**24)})
    step_batches = collate_examples(create_examples(3), config)
    losses = []
    for _ in range(25):
        losses.append(float(step.compute_gradients(step_batches, 0.0)[0]))
        step.update_weights(0.01)
    assert step.state_dict()["scaler/scale"] < 2**24
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("parameter_name", ["embedding", "encoder.layers.0.attention.project.weight"])
def test_float16_overflow_in_one_gradient_skips_every_optimizer(parameter_name):
    config = create_config({"machine.precision": "float16"})
    step = create_step(config)
    step.load_state_dict(step.state_dict() | {"scaler/scale": torch.tensor(64.0)})
    step_batches = collate_examples(create_examples(3), config)
    step.compute_gradients(step_batches, 0.0)
    step.update_weights(0.01)
    before = {name: tensor.clone() for name, tensor in step.state_dict().items()}
    step.compute_gradients(step_batches, 0.0)
    step.model.get_parameter(parameter_name).grad[0, 0] = torch.nan
    step.update_weights(0.01)
    changed_names = {name for name, tensor in step.state_dict().items() if not torch.equal(tensor, before[name])}
    assert changed_names == {"scaler/scale", "scaler/_growth_tracker"}


def test_batches_of_similar_size_share_few_bucket_shapes():
    config = create_config()
    batches = [collate_examples(create_examples(60, seed), config).micro_batches[0] for seed in range(40)]
    assert len({batch.pad_arrays(1).shape for batch in batches}) == 40
    assert len({pad_to_bucket(batch).shape for batch in batches}) <= 8
