"""One optimizer step: the forward and backward passes, then the update."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from nmttrain.config import Config
from nmttrain.data.collator import StepBatches
from nmttrain.losses.objective import Objective, compute_loss_weights
from nmttrain.models.base import Seq2SeqModel
from nmttrain.runtime.device import DeviceContext
from nmttrain.training.optimizers import CombinedOptimizer, select_by_prefix

_MODEL_PREFIX = "model/"


class TrainStep:
    """The eager step, for any device and number of ranks. `model` must come from `DeviceContext.prepare_model`."""

    def __init__(self, model: Seq2SeqModel, config: Config, device_context: DeviceContext, world_size: int = 1) -> None:
        self.model = model
        self._config = config
        self._device_context = device_context
        self._world_size = world_size
        self._optimizer = CombinedOptimizer(model, config.optimizer, device_context)
        self._objective: nn.Module = Objective(model, config.loss, is_distributed=world_size > 1)
        if world_size > 1:
            # find_unused_parameters also stops the gradient buckets from being rebuilt. A resumed run needs the same
            # buckets for a sum over three or more ranks to round identically.
            needs_fixed_buckets = world_size > 2 and not device_context.is_gpu
            self._objective = DistributedDataParallel(self._objective, find_unused_parameters=needs_fixed_buckets)

    def compute_gradients(self, step_batches: StepBatches, dropout: float) -> Tensor:
        """Set the gradients of the step's loss over all ranks, and return this rank's summed `LOSS_TERMS`."""
        context = self._device_context
        self.model.zero_grad()
        loss_weights = compute_loss_weights(step_batches, self._config.loss)
        loss_terms = []
        for batch in step_batches.micro_batches:
            with self._defer_gradient_reduction(batch is not step_batches.micro_batches[-1]):
                with context.autocast():
                    terms = self._objective(batch.to(context.device, context.token_multiple), dropout)
                loss = torch.stack([term * weight for term, weight in zip(terms, loss_weights, strict=True)]).sum()
                # DistributedDataParallel averages over the ranks, but the weights already divide by the total counts.
                self._optimizer.scale_loss(loss * self._world_size).backward()
            loss_terms.append(terms.detach())
        return torch.stack(loss_terms).sum(0)

    def update_weights(self, learning_rate: float) -> Tensor:
        """Apply the gradients, and return their norm before clipping."""
        return self._optimizer.step(learning_rate)

    def state_dict(self) -> dict[str, Tensor]:
        """Return the weights and the optimizer state, as flat tensors for a checkpoint."""
        weights = {_MODEL_PREFIX + name: tensor for name, tensor in self.model.state_dict().items()}
        return weights | self._optimizer.state_dict()

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore what `state_dict` returned. Call it before the first step."""
        self.model.load_state_dict(select_by_prefix(tensors, _MODEL_PREFIX))
        self._optimizer.load_state_dict(tensors)

    def _defer_gradient_reduction(self, defer: bool) -> AbstractContextManager:
        """Return a context in which, if `defer`, gradients accumulate locally without an all-reduce."""
        if defer and isinstance(self._objective, DistributedDataParallel):
            return self._objective.no_sync()
        return nullcontext()
