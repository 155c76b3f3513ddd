"""The grouped, packed and chunked objective, against the textbook one."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from cswcommon.ragged import Ragged
from nmttrain.losses import cross_entropy
from nmttrain.models.packing import AttentionMetadata, PackedSequences
from nmttrain.tokenization.bpe import BOS_ID, EOS_ID
from tests.training_support import (
    CPU,
    REFERENCE_OPS,
    collate_examples,
    compute_relative_error,
    create_config,
    create_examples,
    create_step,
    create_tokenizer,
    flatten_gradients,
)


def compute_loss_row_by_row(model, examples, config):
    tag_ids = [create_tokenizer().get_tag_id(language) for language in ("en", "fr")]

    def pack_sentence(token_ids):
        return PackedSequences.from_ragged(Ragged.from_lists([token_ids]), CPU)

    def pack_source(token_ids, language, into_language):
        prefixes = {"target": [], "true-bilingual": [tag_ids[into_language]], "mrasp2": [tag_ids[language]]}
        return pack_sentence([*prefixes[config.model.tags], *token_ids, EOS_ID])

    def pool_states(states):
        return states.amax(0) if config.loss.alignment == "cosine" else states.mean(0)

    cross_entropy_sum = 0
    source_vectors = []
    target_vectors = []
    for row, (source, target) in enumerate(zip(examples.sources.tolist(), examples.targets.tolist(), strict=True)):
        target_language = examples.target_languages[row]
        sources = pack_source(source, examples.source_languages[row], target_language)
        first_token = BOS_ID if config.model.tags == "true-bilingual" else tag_ids[target_language]
        targets = pack_sentence([first_token, *target])
        states = model.encode(sources)
        logits = (
            model.decode(targets, states, AttentionMetadata(targets.sequences, sources.sequences)) @ model.embedding.T
        )
        labels = torch.tensor([*target, EOS_ID])
        cross_entropy_sum += F.cross_entropy(logits, labels, label_smoothing=0.1, reduction="sum")
        source_vectors.append(pool_states(states))
        target_vectors.append(pool_states(model.encode(pack_source(target, target_language, 1 - target_language))))

    anchors = F.normalize(torch.stack(source_vectors))
    positives = F.normalize(torch.stack(target_vectors))
    if config.loss.alignment == "cosine":
        alignment_losses = 1 - (anchors * positives).sum(1)
    else:
        distinct_rows = np.unique(examples.target_hashes, return_index=True)[1]
        row_losses = []
        for row, group in enumerate(examples.groups):
            candidates = [row, *(other for other in distinct_rows if examples.groups[other] != group)]
            row_losses.append(-(positives[candidates] @ anchors[row] / 0.1).log_softmax(0)[0])
        alignment_losses = torch.stack(row_losses)
    return cross_entropy_sum / examples.target_token_counts.sum() + config.loss.weight * alignment_losses.mean()


@pytest.mark.parametrize("tags", ["target", "true-bilingual", "mrasp2"])
@pytest.mark.parametrize("alignment", ["contrastive", "cosine"])
@pytest.mark.parametrize("mixed_only", [False, True])
def test_batched_gradients_equal_row_by_row_gradients(tags, alignment, mixed_only, monkeypatch):
    monkeypatch.setattr(cross_entropy, "_CHUNK_ROW_MULTIPLE", 64)
    monkeypatch.setitem(cross_entropy._MAX_LOGITS_PER_CHUNK, "cpu", 1)
    examples = create_examples(5)
    if mixed_only:
        examples = examples.take_rows(np.flatnonzero(np.arange(examples.row_count) % 4 >= 2))
    config = create_config(REFERENCE_OPS | {"model.tags": tags, "loss.alignment": alignment})
    step = create_step(config)
    step.compute_gradients(collate_examples(examples, config), 0.0)
    batched_gradients = flatten_gradients(step.model)
    step.model.zero_grad()
    compute_loss_row_by_row(step.model, examples, config).backward()
    assert compute_relative_error(batched_gradients, flatten_gradients(step.model)) < 1e-4
