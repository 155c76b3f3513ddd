"""Small models and batches for the tests of training and decoding."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from cswcommon.shards import REQUIRED_COLUMNS
from nmttrain.config import Config
from nmttrain.data.collator import Collator
from nmttrain.data.examples import TokenizedExamples
from nmttrain.models.metadata import ModelMetadata
from nmttrain.models.transformer import Transformer
from nmttrain.runtime.device import DeviceContext
from nmttrain.runtime.distributed import DistributedContext
from nmttrain.tokenization.bpe import BpeTokenizer
from nmttrain.training.builder import create_train_step
from tests.support import SMALL_MODEL_SETTINGS

REFERENCE_OPS = {"machine.fast_kernels": False}
CPU = torch.device("cpu")
SINGLE_PROCESS = DistributedContext()


def create_tokenizer(tag_scheme="target"):
    return BpeTokenizer(pieces=list("\tabcdefgh"), languages=["en", "fr"], tag_scheme=tag_scheme)


def create_examples(group_count=12, seed=0, max_length=24):
    """Return groups of two parallel and two mixed rows of random letters."""
    rng = random.Random(seed)
    rows = []
    for group in range(group_count):
        en, fr, mixed = ("".join(rng.choices("abcdefgh", k=rng.randint(3, max_length))) for _ in range(3))
        for row in ((en, fr, "en", "fr"), (fr, en, "fr", "en"), (mixed, en, "en", "en"), (mixed, fr, "en", "fr")):
            rows.append(dict(zip(REQUIRED_COLUMNS, row, strict=True), group=group))
    return TokenizedExamples.from_table(pa.Table.from_pylist(rows), create_tokenizer())


def create_config(settings=()):
    defaults = {"loss.weight": 0.5, "machine.device": "cpu", "machine.precision": "float32"}
    return Config.from_overrides(SMALL_MODEL_SETTINGS | defaults | dict(settings))


def create_model(config):
    """Return a model with seeded weights, in which the norms and biases are random too."""
    torch.manual_seed(0)
    model = Transformer(config.model, create_tokenizer().vocabulary_size)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return model


def create_metadata(config):
    word_counts = {"en": {"a": 1}, "fr": {"b": 1}}
    return ModelMetadata(
        config.model, create_tokenizer(config.model.tags), [("en", "fr")], ["en", "fr"], 50, word_counts
    )


def create_step(config, world_size=1):
    return create_train_step(create_model(config), config, DeviceContext.create(config.machine), world_size)


def collate_examples(examples, config, micro_batch_count=1, distributed=SINGLE_PROCESS):
    tokenizer = create_tokenizer(config.model.tags)
    collator = Collator(tokenizer, config.loss, micro_batch_count, distributed.rank, distributed.world_size)
    return collator.collate_step(examples)


def flatten_gradients(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).cpu()


def compute_losses_and_gradients(settings=(), micro_batch_count=1, distributed=SINGLE_PROCESS, dropout=0.0):
    """Return the loss terms and the flat gradient of one step on `create_examples()`."""
    config = create_config(settings)
    step = create_step(config, distributed.world_size)
    step_batches = collate_examples(create_examples(), config, micro_batch_count, distributed)
    loss_terms = step.compute_gradients(step_batches, dropout)
    return loss_terms.cpu(), flatten_gradients(step.model)


def compute_relative_error(actual, expected):
    return float((actual.detach().float() - expected.detach()).norm() / expected.detach().norm())


def write_numbered_stream(directory, language, row_count, row_group_size=100, template="{}"):
    """Write rows from English into `language` whose two sides are both `template` with the row's index."""
    directory.mkdir(exist_ok=True)
    texts = [template.format(index) for index in range(row_count)]
    table = pa.table([texts, texts, ["en"] * row_count, [language] * row_count], REQUIRED_COLUMNS)
    pq.write_table(table, directory / f"{language}.parquet", row_group_size)
