"""AdamW and Muon as one optimizer, with gradient clipping and float16 loss scaling."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from nmttrain.config import OptimizerConfig
from nmttrain.models.base import Seq2SeqModel
from nmttrain.runtime.device import DeviceContext
from nmttrain.training.muon import Muon

_UNBOUNDED_GRADIENT_NORM = 1e30
_SCALER_STATE_KEYS = ("scale", "_growth_tracker")


class CombinedOptimizer:
    """Muon, if configured, trains the hidden layers' matrices, and AdamW the rest. Biases and norms do not decay."""

    def __init__(self, model: Seq2SeqModel, config: OptimizerConfig, device_context: DeviceContext) -> None:
        self._parameters = list(model.parameters())
        self._max_gradient_norm = config.clip or _UNBOUNDED_GRADIENT_NORM
        self._scaler = torch.amp.GradScaler(device_context.device.type, enabled=device_context.dtype == torch.float16)
        muon_parameters = model.get_muon_parameters() if config.name == "muon" else []
        muon_ids = {id(parameter.weight) for parameter in muon_parameters}
        adam_parameters = [parameter for parameter in self._parameters if id(parameter) not in muon_ids]
        adam_groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in adam_parameters if parameter.ndim > 1]},
            {"params": [parameter for parameter in adam_parameters if parameter.ndim == 1], "weight_decay": 0.0},
        ]
        adam = torch.optim.AdamW(
            adam_groups,
            betas=(config.beta1, config.beta2),
            eps=config.epsilon,
            weight_decay=config.weight_decay,
            fused=True,
        )
        self._optimizers: list[torch.optim.Optimizer] = [adam]
        if muon_parameters:
            self._optimizers.append(Muon(muon_parameters, config.weight_decay, device_context.dtype))

    def scale_loss(self, loss: Tensor) -> Tensor:
        """Return `loss` times the loss scale, which is 1 except in float16."""
        return self._scaler.scale(loss)

    def step(self, learning_rate: float | Tensor) -> Tensor:
        """Clip the gradients, update the weights, and return the gradient norm, without a device synchronization.

        In float16, a non-finite gradient anywhere skips every optimizer's update and lowers the loss scale. That is
        routine, so the norm is then returned as 0.
        """
        for optimizer in self._optimizers:
            self._scaler.unscale_(optimizer)
        gradient_norm = nn.utils.clip_grad_norm_(self._parameters, self._max_gradient_norm, foreach=True)
        overflow_flag = None
        if self._scaler.is_enabled():
            overflow_flag = (~gradient_norm.isfinite()).float()
            gradient_norm = gradient_norm.nan_to_num(nan=0, posinf=0)
        is_capturing = gradient_norm.is_cuda and torch.cuda.is_current_stream_capturing()
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
                group["capturable"] = is_capturing  # AdamW requires it during a capture, and warns of it otherwise.
            optimizer.found_inf = overflow_flag  # type: ignore[attr-defined]
            optimizer.step()
        self._scaler.update()
        return gradient_norm

    def state_dict(self) -> dict[str, Tensor]:
        """Return the state as flat tensors, named `optimizerN/PARAMETER_INDEX/KEY` and `scaler/KEY`."""
        tensors = {}
        for optimizer_index, optimizer in enumerate(self._optimizers):
            for parameter_index, state in optimizer.state_dict()["state"].items():
                for key, tensor in state.items():
                    tensors[f"optimizer{optimizer_index}/{parameter_index}/{key}"] = tensor
        if self._scaler.is_enabled():
            scaler_state = self._scaler.state_dict()
            tensors |= {f"scaler/{key}": torch.tensor(scaler_state[key]) for key in _SCALER_STATE_KEYS}
        return tensors

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore the entries of `tensors` that `state_dict` names."""
        for optimizer_index, optimizer in enumerate(self._optimizers):
            states: dict[int, dict[str, Tensor]] = {}
            for name, tensor in select_by_prefix(tensors, f"optimizer{optimizer_index}/").items():
                parameter_index, key = name.split("/")
                states.setdefault(int(parameter_index), {})[key] = tensor.clone()
            optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
        scaler_state = {key: tensor.item() for key, tensor in select_by_prefix(tensors, "scaler/").items()}
        self._scaler.load_state_dict(self._scaler.state_dict() | scaler_state)


def select_by_prefix(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Return the entries whose names start with `prefix`, without that prefix."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
