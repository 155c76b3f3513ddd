"""When to stop training, and which weights the model directory holds."""

from dataclasses import dataclass
from pathlib import Path

from nmttrain.models.base import Seq2SeqModel
from nmttrain.models.metadata import ModelMetadata
from nmttrain.models.serialization import save_model
from nmttrain.training.state import BestValidation, TrainState, ValidationScores


@dataclass(frozen=True)
class EarlyStopping:
    """Stops after `patience` consecutive validations that improve neither BLEU nor cross-entropy."""

    patience: int
    state: TrainState

    @property
    def should_stop(self) -> bool:
        return self.state.validations_without_improvement >= self.patience

    def record_validation(self, scores: ValidationScores) -> None:
        """Update the counter. Call it before `BestModelTracker.save_if_best` replaces the best BLEU."""
        state = self.state
        has_improved = state.best_validation is None or scores["valid_bleu"] > state.best_validation["valid_bleu"]
        if state.lowest_cross_entropy is None or scores["valid_cross_entropy"] < state.lowest_cross_entropy:
            state.lowest_cross_entropy = scores["valid_cross_entropy"]
            has_improved = True
        state.validations_without_improvement = 0 if has_improved else state.validations_without_improvement + 1


@dataclass(frozen=True)
class BestModelTracker:
    """Keeps the weights with the best validation BLEU in `model_directory`. Cross-entropy breaks ties."""

    model_directory: Path
    metadata: ModelMetadata
    state: TrainState
    is_main_process: bool

    def save_if_best(self, model: Seq2SeqModel, scores: ValidationScores, steps: list[int]) -> None:
        """Save `model` if its `scores` are the best so far. It is the mean of the snapshots at `steps`."""
        best = self.state.best_validation
        if best is None or _get_ranking_key(scores) > _get_ranking_key(best):
            description = (
                f"step {steps[0]:,}" if len(steps) == 1 else f"the average of the last {len(steps)} validations"
            )
            self.state.best_validation = BestValidation(weights=description, steps=list(steps), **scores)
            self._save_model(model)

    def save_if_never_validated(self, model: Seq2SeqModel) -> None:
        """Save `model` if no validation has ranked any weights, so that a run always has a usable model."""
        if self.state.best_validation is None:
            self._save_model(model)

    def _save_model(self, model: Seq2SeqModel) -> None:
        if self.is_main_process:
            save_model(model, self.metadata, self.model_directory)


def _get_ranking_key(scores: ValidationScores) -> tuple[float, float]:
    return scores["valid_bleu"], -scores["valid_cross_entropy"]
