"""What a run is, and how far it has progressed. With the weights and optimizer state, these make a checkpoint."""

from dataclasses import asdict, dataclass, field
from typing import Any, NotRequired, Self, TypedDict

from nmttrain.config import Config
from nmttrain.models.metadata import ModelMetadata

# Runs of releases up to 0.2.0 read shards without repacking them, and validate on rows that they were trained on too.
# They continue that way, because their stream positions and best validation scores depend on it.
UNCHECKED_DATA_VERSION = 1
_DATA_VERSION = 2
# The fields of `TrainState` whose keys differ in checkpoints and in the result of `train`.
_STORED_KEYS = {
    "stream_positions": "positions",
    "elapsed_seconds": "seconds",
    "best_validation": "best",
    "validations_without_improvement": "stale",
    "snapshot_steps": "validated",
    "validated_budget_fraction": "validated_share",
}


class ValidationScores(TypedDict):
    valid_bleu: float
    valid_cross_entropy: float
    valid_retrieval: NotRequired[float]


class BestValidation(ValidationScores):
    weights: str  # Which weights were validated, such as "step 400".
    steps: NotRequired[list[int]]  # The snapshots whose mean those weights are. Absent up to release 0.2.0.


@dataclass(frozen=True)
class RunSpec:
    """The part of a run that training does not change. It is the same on every rank."""

    config: Config
    metadata: ModelMetadata
    data_fingerprint: list[list[float | str]]
    data_version: int = _DATA_VERSION


@dataclass
class TrainState:
    """A run's progress. It holds no random state, because all randomness is keyed by `step` or by stream position."""

    step: int = 0
    stream_positions: list[int] = field(default_factory=list)
    target_tokens: int = 0
    rows_too_long: int = 0
    train_seconds: float = 0.0  # Without validation and saving.
    elapsed_seconds: float = 0.0  # With them. `train.max_minutes` limits this.
    best_validation: BestValidation | None = None  # Of the weights in the model directory.
    lowest_cross_entropy: float | None = None
    validations_without_improvement: int = 0
    snapshot_steps: list[int] = field(default_factory=list)  # The last validated steps, kept for averaging.
    validated_budget_fraction: float = 0.0  # At the last validation.
    finished: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Return the fields under their stored keys."""
        return {_STORED_KEYS.get(name, name): value for name, value in asdict(self).items()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """Invert `to_dict`."""
        field_names = {key: name for name, key in _STORED_KEYS.items()}
        return cls(**{field_names.get(key, key): value for key, value in stored.items()})
