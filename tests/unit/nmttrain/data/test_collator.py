import numpy as np

from nmttrain.data.batch import IGNORE_INDEX
from nmttrain.data.collator import Collator
from tests.training_support import collate_examples, create_config, create_examples, create_tokenizer


def test_each_distinct_sentence_is_encoded_once():
    (batch,) = collate_examples(create_examples(5), create_config()).micro_batches
    assert batch.encoder_inputs.row_count == 15


def test_rows_that_copy_their_source_are_not_aligned():
    examples = create_examples(5)
    copies = examples._replace(sources=examples.targets, source_hashes=examples.target_hashes)
    step_batches = collate_examples(copies, create_config())
    assert (step_batches.aligned_row_count, step_batches.micro_batches[0].alignment_pairs) == (0, None)


def test_longer_decoder_prefix_is_not_predicted():
    tokenizer = create_tokenizer()
    tokenizer.build_decoder_prefix = lambda languages: np.tile([7, 8], (len(languages), 1))
    examples = create_examples(1).slice_rows(0, 1)
    (batch,) = Collator(tokenizer, create_config().loss).collate_step(examples).micro_batches
    (target,) = examples.targets.tolist()
    assert batch.decoder_inputs.tolist() == [[7, 8, *target]]
    assert batch.labels.tolist() == [IGNORE_INDEX, *target, tokenizer.eos_id]
