"""Removing the test rows that a model was trained on, by its training record."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmttrain.evaluation.test_sets import EvaluationSet
from nmttrain.models.metadata import find_model_directory
from nmttrain.models.training_record import TrainingRecord


class DecontaminatedSets(NamedTuple):
    test_sets: list[EvaluationSet]  # Without the sets that have no row left.
    trained_counts: dict[str, int]  # The number of removed rows, by set name, for the sets that had any.
    unchecked_models: list[str]  # The models whose training data, or whose parents' data, is unknown.


def remove_trained_examples(
    test_sets: Sequence[EvaluationSet], model_paths: Sequence[str | Path]
) -> DecontaminatedSets:
    """Remove the examples whose source or reference any of `model_paths` was trained on, so all score the same rows."""
    texts = list({text: None for test_set in test_sets for text in test_set.sources + test_set.references})
    is_trained = np.zeros(len(texts), bool)
    unchecked_models = []
    for model_path in model_paths:
        record = TrainingRecord(find_model_directory(model_path))
        is_trained |= record.find_sentences(texts)
        if not record.is_complete():
            unchecked_models.append(str(model_path))
    trained_texts = {texts[index] for index in np.flatnonzero(is_trained).tolist()}

    remaining_sets = []
    trained_counts = {}
    for key, examples in test_sets:
        unseen = [example for example in examples if trained_texts.isdisjoint((example.source, example.reference))]
        if len(unseen) < len(examples):
            trained_counts[key.name] = len(examples) - len(unseen)
        if unseen:
            remaining_sets.append(EvaluationSet(key, unseen))
    return DecontaminatedSets(remaining_sets, trained_counts, unchecked_models)
