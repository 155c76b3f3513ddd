"""Running sums of the losses, kept on the device so that a step never waits for it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cswcommon.errors import RunError
from nmttrain.losses.objective import LOSS_TERMS
from nmttrain.runtime.distributed import DistributedContext

_SUM_NAMES = (*(f"{term} loss" for term in LOSS_TERMS), "gradient")


class LossAccumulator:
    def __init__(self, device: torch.device, distributed: DistributedContext) -> None:
        self._distributed = distributed
        self._sums = torch.zeros(len(_SUM_NAMES), device=device)
        self._denominators = np.zeros(len(LOSS_TERMS))

    def add_step(self, loss_terms: Tensor, denominators: Sequence[int], gradient_norm: Tensor) -> None:
        """Add this rank's summed `loss_terms`. `denominators` are their item counts over all ranks."""
        self._sums += torch.cat([loss_terms, gradient_norm[None]])
        self._denominators += denominators

    def pop_means(self, step: int) -> dict[str, float]:
        """Return each term's mean over all ranks since the last call. Raise `RunError` if any sum is not finite."""
        sums = np.sum(self._distributed.all_gather(self._sums.tolist()), axis=0)
        for name, total in zip(_SUM_NAMES, sums, strict=True):
            if not np.isfinite(total):
                raise RunError(
                    f"The {name} is not finite near step {step:,}. Nothing was saved since, and the last checkpoint "
                    "is intact. Try machine.precision=float32, or a lower optimizer.learning_rate in a new run."
                )
        means = sums[: len(LOSS_TERMS)] / self._denominators.clip(1)
        self._sums.zero_()
        self._denominators[:] = 0
        return dict(zip(LOSS_TERMS, means.tolist(), strict=True))
