"""The device, and the fastest precision and operations that it supports."""

__lazy_modules__ = ["nmttrain.kernels.cpu.ops", "nmttrain.kernels.cuda.varlen"]

import ctypes
import importlib
import importlib.util
import os
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self

import loky
import torch

from cswcommon.errors import UserError
from nmttrain.config import MachineConfig, ModelConfig
from nmttrain.kernels.cpu.ops import CpuKernelOps
from nmttrain.kernels.cuda.varlen import VarlenOps
from nmttrain.models.base import Seq2SeqModel
from nmttrain.models.ops import Ops

_AMPERE_CAPABILITY = (8, 0)
_CPU_BFLOAT16_TOKEN_MULTIPLE = 64  # oneDNN generates code for each new bfloat16 shape.
_MAX_MICRO_BATCH_TOKENS = 65_536
_MIN_ACTIVATION_BYTES = 8e9
_GPU_ACTIVATION_FRACTION = 1 / 3
_MAX_LOADER_WORKERS = 8
# Parameters of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def resolve_device(name: str = "auto", index: int = 0) -> torch.device:
    """Return the device for `name`, which is auto, cpu or cuda. `index` selects among CUDA devices."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if index >= torch.cuda.device_count():
        raise UserError(
            f"torch finds {torch.cuda.device_count()} CUDA devices, and needs {index + 1}. Use fewer, or --device cpu."
        )
    return torch.device("cuda", index)


def select_dtype(device: torch.device) -> torch.dtype:
    """Return a 16-bit type if `device` multiplies one natively. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if _is_ampere_or_later(device) else torch.float16
    has_bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16") and torch.backends.mkldnn.is_available()
    return torch.bfloat16 if has_bfloat16 else torch.float32


@dataclass(frozen=True)
class DeviceContext:
    """The `machine.*` settings, resolved to a device and a compute type."""

    config: MachineConfig
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def create(cls, config: MachineConfig, device_index: int = 0) -> Self:
        """Resolve `config`, and apply the process-wide settings that the device needs."""
        device = resolve_device(config.device, device_index)
        if device.type == "cuda":
            torch.cuda.set_device(device)
            torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN builds a plan for each new attention shape.
        dtype = select_dtype(device) if config.precision == "auto" else getattr(torch, config.precision)
        return cls(config, device, dtype)

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def token_multiple(self) -> int:
        """The multiple to which packed tensors are padded outside CUDA graphs."""
        return _CPU_BFLOAT16_TOKEN_MULTIPLE if not self.is_gpu and self.dtype == torch.bfloat16 else 1

    def __str__(self) -> str:
        name = (
            torch.cuda.get_device_name(self.device) if self.is_gpu else f"the CPU (threads: {torch.get_num_threads()})"
        )
        return f"{name} in {str(self.dtype).removeprefix('torch.')}"

    def autocast(self) -> AbstractContextManager:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def seed_rng(self, seed: int) -> None:
        """Seed this device's default generator, from which dropout draws."""
        generator = torch.cuda.default_generators[self.device.index] if self.is_gpu else torch.default_generator
        generator.manual_seed(seed)

    def get_max_micro_batch_tokens(self, model: ModelConfig) -> int:
        """Return the target tokens of one forward pass: as set, or what fits in 8 GB or a third of a larger GPU."""
        if self.config.micro_batch_tokens:
            return self.config.micro_batch_tokens
        activation_bytes = _MIN_ACTIVATION_BYTES
        if self.is_gpu:
            gpu_bytes = torch.cuda.get_device_properties(self.device).total_memory
            activation_bytes = max(activation_bytes, _GPU_ACTIVATION_FRACTION * gpu_bytes)
        # Estimates of the values that one layer saves for the backward pass, for each token.
        values_per_layer = 24 * model.width + 2 * model.feed_forward
        if self.config.activation_checkpointing:
            values_per_layer = 4 * model.width
        bytes_per_token = self.dtype.itemsize * values_per_layer * (model.encoder_layers + model.decoder_layers)
        return int(min(_MAX_MICRO_BATCH_TOKENS, activation_bytes / bytes_per_token))

    def get_loader_worker_count(self) -> int:
        """Return this rank's loader processes: as set, or none on a CPU, where they would take cores from the step."""
        if self.config.loader_workers is not None:
            return self.config.loader_workers
        if not self.is_gpu:
            return 0
        cores_per_rank = loky.cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return max(1, min(cores_per_rank - 1, _MAX_LOADER_WORKERS))

    def prepare_model(self, model: Seq2SeqModel, model_config: ModelConfig) -> None:
        """Move `model` to the device for training, and give it the fastest operations that support it."""
        if not self.is_gpu:
            _retain_freed_memory()
        model.to(self.device)
        model.ops = self._create_ops(model_config.width // model_config.heads)
        model.activation_checkpointing = self.config.activation_checkpointing

    def _create_ops(self, head_size: int) -> Ops:
        if not self.config.fast_kernels:
            return Ops()
        if not self.is_gpu:
            return CpuKernelOps(self.dtype) if CpuKernelOps.is_supported(head_size, self.dtype) else Ops()
        if self.config.triton_kernels:
            return self._create_triton_ops(head_size)
        has_flash_attention = _is_ampere_or_later(self.device) and self.dtype != torch.float32
        ops = VarlenOps() if has_flash_attention and VarlenOps.is_supported(head_size) else Ops()
        if self.config.compile:  # It fuses this operation's six passes over the logits.
            ops.compute_softmax_loss = torch.compile(ops.compute_softmax_loss, dynamic=True)  # type: ignore[method-assign]
        return ops

    def _create_triton_ops(self, head_size: int) -> Ops:
        """Return the Triton operations, or raise `UserError` if this GPU, installation or model cannot use them."""
        if self.dtype != torch.bfloat16 or not _is_ampere_or_later(self.device):
            raise UserError(f"machine.triton_kernels needs bfloat16 on an Ampere or later GPU, got {self}.")
        if not importlib.util.find_spec("triton"):
            raise UserError("machine.triton_kernels needs Triton, which is part of CUDA builds of torch for Linux.")
        triton_ops = importlib.import_module("nmttrain.kernels.cuda.ops")
        if head_size > triton_ops.MAX_HEAD_SIZE:
            raise UserError(
                f"machine.triton_kernels needs a head size up to {triton_ops.MAX_HEAD_SIZE}, got {head_size}."
            )
        return triton_ops.TritonOps(self.dtype)


def _is_ampere_or_later(device: torch.device) -> bool:
    return torch.cuda.get_device_capability(device) >= _AMPERE_CAPABILITY


def _retain_freed_memory() -> None:
    """Stop glibc from returning large blocks to the system at each step, as faulting them in again is slow."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 25)
