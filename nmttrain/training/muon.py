"""Muon (Jordan et al. 2024): Nesterov momentum, orthogonalized. Matrices of one shape are processed as one batch."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from nmttrain.models.base import MuonParameter

_MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
_NEWTON_SCHULZ_ITERATIONS = 5
_ADAMW_UPDATE_RMS = 0.2  # Liu et al. 2025.
_MIN_NORM = 1e-12


class Muon(torch.optim.Optimizer):
    """Updates are scaled to AdamW's root mean square, so that both take the same learning rate and weight decay.

    As with fused AdamW, the learning rate may be a tensor, and a nonzero `found_inf` skips the step on the device.
    """

    found_inf: Tensor | None = None

    def __init__(self, parameters: Sequence[MuonParameter], weight_decay: float, dtype: torch.dtype) -> None:
        """`dtype` is the precision of the orthogonalization."""
        super().__init__([parameter.weight for parameter in parameters], {"lr": 0.0, "weight_decay": weight_decay})
        self._dtype = dtype
        self._weights_by_shape: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
        for weight, projection_count in parameters:
            self._weights_by_shape[len(weight) // projection_count, weight.shape[1]].append(weight)
            self.state[weight]["momentum"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        learning_rate = self.param_groups[0]["lr"]
        if self.found_inf is not None:
            learning_rate = learning_rate * (1 - self.found_inf)
        for (row_count, column_count), weights in self._weights_by_shape.items():
            directions = self._update_momenta(weights).view(-1, row_count, column_count)
            updates = orthogonalize_matrices(directions, self._dtype).float().reshape(-1, column_count)
            step_size = -learning_rate * _ADAMW_UPDATE_RMS * max(row_count, column_count) ** 0.5
            if isinstance(step_size, Tensor):  # `alpha` takes only a Python number.
                updates *= step_size
                step_size = 1
            torch._foreach_mul_(weights, 1 - learning_rate * self.param_groups[0]["weight_decay"])
            torch._foreach_add_(weights, updates.split([len(weight) for weight in weights]), alpha=step_size)

    def _update_momenta(self, weights: list[Tensor]) -> Tensor:
        """Add the gradients of `weights` to their momenta, and return the Nesterov directions, stacked by rows."""
        gradients: list[Any] = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        if self.found_inf is not None:  # Using a momentum as its own gradient leaves it unchanged.
            has_overflow = self.found_inf > 0
            gradients = [torch.where(has_overflow, *pair) for pair in zip(momenta, gradients, strict=True)]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        return torch.cat(torch._foreach_lerp(gradients, momenta, _MOMENTUM))


def orthogonalize_matrices(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `matrices` (batch, rows, columns) in `dtype`, with singular values near 1, by Newton-Schulz iteration."""
    linear_coefficient, cubic_coefficient, quintic_coefficient = _NEWTON_SCHULZ_COEFFICIENTS
    norms = torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=_MIN_NORM)
    result = (matrices / norms).to(dtype)
    is_tall = result.shape[1] > result.shape[2]
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = result.mT @ result if is_tall else result @ result.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic_coefficient, alpha=quintic_coefficient)
        polynomial.diagonal(dim1=1, dim2=2).add_(linear_coefficient)
        result = result @ polynomial if is_tall else polynomial @ result
    return result
