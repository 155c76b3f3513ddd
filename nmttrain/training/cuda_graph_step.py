"""The training step on one GPU as CUDA graphs, which remove the cost of launching several hundred kernels."""

import copy
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from nmttrain.config import Config
from nmttrain.data.batch import Batch, PaddedBatch
from nmttrain.data.collator import StepBatches
from nmttrain.losses.objective import LOSS_TERMS, Objective, compute_loss_weights
from nmttrain.models.base import Seq2SeqModel
from nmttrain.models.packing import concatenate_for_transfer
from nmttrain.runtime.device import DeviceContext
from nmttrain.training.train_step import TrainStep

# Token counts are padded to a multiple of about 1/32 of the batch. Finer buckets waste less, but need more graphs.
_BUCKETS_PER_BATCH = 32
_MIN_TOKEN_MULTIPLE = 256
_MAX_GRAPHS = 256  # Further shapes run eagerly.
_MAX_QUEUED_STEPS = 8  # Bounds how far the host's clock and signal handling can run ahead of the GPU.


class _CapturedPass(NamedTuple):
    graph: torch.cuda.CUDAGraph
    input_buffer: Tensor


def pad_to_bucket(batch: Batch) -> PaddedBatch:
    """Pad `batch` to one of a few static shapes."""
    token_multiple = max(_MIN_TOKEN_MULTIPLE, _round_up_to_power_of_two(len(batch.labels)) // _BUCKETS_PER_BATCH)
    sequence_count = max(batch.encoder_inputs.row_count, batch.decoder_inputs.row_count)
    return batch.pad_arrays(token_multiple, _round_up_to_power_of_two(sequence_count))


def _round_up_to_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


class CudaGraphTrainStep(TrainStep):
    """Replays one graph for the forward and backward passes of each batch shape, and one for the update.

    The passes run on a copy of the model whose linear layers are 16-bit, and `model` holds the float32 master weights.
    Whatever outlives a replay is allocated outside the graphs, so they can share one memory pool in any order.
    """

    def __init__(self, model: Seq2SeqModel, config: Config, device_context: DeviceContext) -> None:
        super().__init__(model, config, device_context)
        self._compute_model = _copy_with_cast_linear_layers(model, device_context.dtype)
        self._objective = Objective(self._compute_model, config.loss)
        self._gradient_buffer = _allocate_flat_gradients(list(model.parameters()))
        self._dropout = torch.zeros((), device=device_context.device)
        self._learning_rate = torch.zeros_like(self._dropout)
        self._gradient_norm = torch.zeros_like(self._dropout)
        self._loss_weights = torch.zeros(len(LOSS_TERMS), device=device_context.device)
        self._loss_terms = torch.zeros_like(self._loss_weights)
        self._captured_passes: dict[tuple[int, ...], _CapturedPass] = {}
        self._update_graph: torch.cuda.CUDAGraph | None = None
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._capture_stream = torch.cuda.Stream()
        self._step_events: deque[torch.cuda.Event] = deque()

    def compute_gradients(self, step_batches: StepBatches, dropout: float) -> Tensor:
        self._dropout.fill_(dropout)
        loss_weights = torch.tensor(compute_loss_weights(step_batches, self._config.loss), pin_memory=True)
        self._loss_weights.copy_(loss_weights, non_blocking=True)
        first_batch, *other_batches = step_batches.micro_batches
        self._replay_passes(first_batch)
        loss_terms = self._loss_terms.clone()
        for batch in other_batches:
            accumulated_gradients = self._gradient_buffer.clone()
            self._replay_passes(batch)
            self._gradient_buffer += accumulated_gradients
            loss_terms += self._loss_terms
        return loss_terms

    def update_weights(self, learning_rate: float) -> Tensor:
        self._learning_rate.fill_(learning_rate)
        if self._update_graph:
            self._update_graph.replay()
        else:  # The first update allocates the optimizer state, which must stay outside the graph.
            self._run_update()
            self._update_graph = self._capture_graph(self._run_update)
        self._step_events.append(torch.cuda.current_stream().record_event())
        if len(self._step_events) > _MAX_QUEUED_STEPS:
            self._step_events.popleft().synchronize()
        return self._gradient_norm

    def _replay_passes(self, batch: Batch) -> None:
        """Overwrite the gradients and `_loss_terms` with those of `batch`, capturing a graph if its shape is new."""
        device = self._device_context.device
        padded = pad_to_bucket(batch)
        host_buffer = concatenate_for_transfer(padded.arrays, device)
        captured = self._captured_passes.get(padded.shape)
        if captured:
            captured.input_buffer.copy_(host_buffer, non_blocking=True)
            captured.graph.replay()
            return
        input_buffer = host_buffer.to(device, non_blocking=True)
        if len(self._captured_passes) == _MAX_GRAPHS:
            self._run_passes(padded, input_buffer)
            return
        if not self._captured_passes:  # Libraries must initialize themselves before any capture.
            with torch.random.fork_rng([device]), self._use_capture_stream():
                self._run_passes(padded, input_buffer)
            torch.cuda.empty_cache()
        graph = self._capture_graph(lambda: self._run_passes(padded, input_buffer))
        self._captured_passes[padded.shape] = _CapturedPass(graph, input_buffer)
        graph.replay()

    def _run_passes(self, padded: PaddedBatch, input_buffer: Tensor) -> None:
        """Refresh the 16-bit weights, run both passes on the batch in `input_buffer`, and store the results."""
        master_parameters = list(self.model.parameters())
        compute_parameters = list(self._compute_model.parameters())
        _copy_tensors(compute_parameters, master_parameters)
        with self._device_context.autocast():
            terms = self._objective(padded.create_views(input_buffer), self._dropout)
        gradients = torch.autograd.grad(terms, compute_parameters, self._loss_weights)
        _copy_tensors([parameter.grad for parameter in master_parameters], list(gradients))
        self._loss_terms.copy_(terms.detach())

    def _run_update(self) -> None:
        self._gradient_norm.copy_(self._optimizer.step(self._learning_rate))

    def _capture_graph(self, function: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """Record the kernels that `function` launches, without running them.

        `torch.cuda.graph` would also wait for the device and empty the allocator's caches, for every new shape.
        """
        graph = torch.cuda.CUDAGraph()
        with self._use_capture_stream():
            graph.capture_begin(self._memory_pool, capture_error_mode="thread_local")
            try:
                function()
            finally:
                graph.capture_end()
        return graph

    @contextmanager
    def _use_capture_stream(self) -> Iterator[None]:
        """Run the block on the side stream that capturing requires, in order with the current stream's work."""
        main_stream = torch.cuda.current_stream()
        self._capture_stream.wait_stream(main_stream)
        with torch.cuda.stream(self._capture_stream):
            yield
        main_stream.wait_stream(self._capture_stream)


def _copy_with_cast_linear_layers(model: Seq2SeqModel, dtype: torch.dtype) -> Seq2SeqModel:
    """Return a copy of `model` whose linear layers are in `dtype`. Its other parameters are shared with `model`."""
    shared_parameters = {
        id(parameter): parameter
        for module in model.modules()
        if not isinstance(module, nn.Linear)
        for parameter in module.parameters(recurse=False)
    }
    model_copy = copy.deepcopy(model, memo=shared_parameters)
    model_copy.cast_linear_layers(dtype)
    return model_copy


def _allocate_flat_gradients(parameters: list[nn.Parameter]) -> Tensor:
    """Make each parameter's `grad` a view of one buffer, and return that buffer."""
    sizes = [parameter.numel() for parameter in parameters]
    buffer = parameters[0].new_zeros(sum(sizes))
    for parameter, gradient in zip(parameters, buffer.split(sizes), strict=True):
        parameter.grad = gradient.view_as(parameter)
    return buffer


@torch.no_grad()
def _copy_tensors(destinations: list, sources: list) -> None:
    """Copy each source to its destination, unless they are one tensor, with one fused call for each pair of dtypes."""
    groups: dict[tuple[torch.dtype, torch.dtype], tuple[list[Tensor], list[Tensor]]] = {}
    for destination, source in zip(destinations, sources, strict=True):
        if destination is not source:
            group_destinations, group_sources = groups.setdefault((destination.dtype, source.dtype), ([], []))
            group_destinations.append(destination)
            group_sources.append(source)
    for group_destinations, group_sources in groups.values():
        torch._foreach_copy_(group_destinations, group_sources)
