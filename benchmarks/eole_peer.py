"""Training and decoding with eole, from its own virtual environment, on our shards and with our tokenizer."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import sacrebleu

from benchmarks.measurement import MAX_LOG_CHARACTERS
from cswcommon.files import write_lines
from cswcommon.shards import RowKind
from nmttrain.config import PRESETS
from nmttrain.tokenization.bpe import BpeTokenizer, count_pretokens

# eole's training options for each precision, by whether it needs a processor with native bfloat16.
FLOAT32_PRECISIONS = {"float32": {"compute_dtype": "fp32"}}
BFLOAT16_PRECISIONS = {
    "bf16 autocast": {"compute_dtype": "bf16", "use_amp": True},
    "bf16 weights": {"compute_dtype": "bf16", "use_amp": False},
}
# nmttrain sets the same glibc malloc thresholds, in bytes, for itself.
_ALLOCATOR_VARIABLES = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}
_CORPUS_WEIGHTS = {RowKind.PARALLEL: 5, RowKind.SWITCHED: 3}
_MAX_VOCABULARY_SIZE = 100_000  # Large enough that eole drops no token.
_WARMUP_DIVISOR = 10  # The warm-up is a tenth of the steps.
_TRAINING_OPTIONS = {
    "model_path": "model",
    "batch_type": "tokens",
    "batch_size": 4096,
    "bucket_size": 32768,
    "num_workers": 0,
    "normalization": "tokens",
    "optim": "adamw",
    "adam_beta2": 0.98,
    "weight_decay": 0.05,
    "learning_rate": 5e-3,
    "decay_method": "cosine",
    "max_grad_norm": 1,
    "label_smoothing": 0.1,
    "param_init_method": "xavier_uniform",
    "dropout": [0.1],
    "attention_dropout": [0.0],
    "self_attn_backend": "pytorch",
    "log_attention_entropy": False,
}
_PREDICT_OPTIONS = {
    "model_path": "model",
    "src": "valid.src",
    "output": "valid.hyp",
    "beam_size": 1,
    "batch_size": 64,
    "max_length": 120,
    "self_attn_backend": "pytorch",
}
_TARGET_RATE_PATTERN = re.compile(r"/\s*(\d+) tok/s")  # eole logs "source/target tok/s".


class EoleTrainingResult(NamedTuple):
    """The target tokens a second in each logging interval, and the wall time including start-up."""

    token_rates: list[float]
    seconds: float


class EolePeer:
    """An eole experiment in `directory`. Its text files hold our token ids, after a target-language tag in sources."""

    def __init__(self, virtual_environment: Path, shard_directory: Path, directory: Path, merge_count: int) -> None:
        """Learn `merge_count` BPE merges from `shard_directory`, and write eole's corpora and vocabulary."""
        self._executable = virtual_environment.absolute() / "bin" / "eole"
        self._directory = directory
        self.validation_rows = pq.read_table(shard_directory / "valid").to_pandas()
        train_rows = pq.read_table(shard_directory / "train").to_pandas()
        parallel_rows = train_rows[train_rows.kind == RowKind.PARALLEL]
        switched_rows = train_rows[train_rows.kind == RowKind.SWITCHED]
        pretoken_counts = count_pretokens(pa.array(list(parallel_rows.target)))
        self._tokenizer = BpeTokenizer().extend_vocabulary(pretoken_counts, merge_count, languages=[])

        directory.mkdir(parents=True, exist_ok=True)
        self._write_corpus(RowKind.PARALLEL, parallel_rows.sample(frac=1, random_state=0))
        # eole reads a file in order, so sorting by variant gives it one variant an epoch, as nmttrain has.
        shuffled_rows = switched_rows.sample(frac=1, random_state=0)
        self._write_corpus(RowKind.SWITCHED, shuffled_rows.sort_values("variant", kind="stable"))
        self._write_corpus("valid", self.validation_rows)
        tags = map(_format_language_tag, sorted(set(train_rows.target_lang)))
        tokens = [*tags, *range(self._tokenizer.vocabulary_size)]
        write_lines(directory / "vocabulary", (f"{token}\t1" for token in tokens))

    def train_model(self, preset: str, step_count: int, log_interval: int, **overrides: Any) -> EoleTrainingResult:
        """Train a model with the sizes of nmttrain's `preset`. `overrides` are eole's training options."""
        config = _build_config(preset, step_count, log_interval, overrides)
        (self._directory / "config.yaml").write_text(json.dumps(config))
        start = time.perf_counter()
        log = self._run_command("train", {"config": "config.yaml"})
        seconds = time.perf_counter() - start
        (self._directory / "train.log").write_text(log)
        return EoleTrainingResult([float(rate) for rate in _TARGET_RATE_PATTERN.findall(log)], seconds)

    def translate_validation_rows(self) -> list[str]:
        """Return the trained model's greedy translation of each of `validation_rows`."""
        self._run_command("predict", _PREDICT_OPTIONS)
        lines = (self._directory / _PREDICT_OPTIONS["output"]).read_text().splitlines()
        return [self._tokenizer.decode(int(token) for token in line.split() if token.isdigit()) for line in lines]

    def compute_validation_bleu(self, hypotheses: Sequence[str]) -> float:
        """Return the BLEU of `hypotheses`, one for each of `validation_rows`, over all directions together."""
        return sacrebleu.corpus_bleu(hypotheses, [list(self.validation_rows.target)]).score

    def _write_corpus(self, name: str, rows: Any) -> None:
        """Write the DataFrame of shard `rows` to `name`.src and `name`.tgt."""
        tags = map(_format_language_tag, rows.target_lang)
        source_lines = (f"{tag} {line}" for tag, line in zip(tags, self._encode_lines(rows.source), strict=True))
        write_lines(self._directory / f"{name}.src", source_lines)
        write_lines(self._directory / f"{name}.tgt", self._encode_lines(rows.target))

    def _encode_lines(self, texts: Iterable[str]) -> list[str]:
        """Return each of `texts` as space-separated token ids."""
        return [" ".join(map(str, token_ids)) for token_ids in self._tokenizer.encode_batch(list(texts)).tolist()]

    def _run_command(self, name: str, options: Mapping[str, object]) -> str:
        """Run eole's subcommand `name` and return its log. Raise `RuntimeError` if it fails."""
        command = [self._executable, name]
        for option, value in options.items():
            command += [f"-{option}", str(value)]
        environment = os.environ | _ALLOCATOR_VARIABLES
        process = subprocess.run(command, cwd=self._directory, env=environment, capture_output=True, text=True)
        if process.returncode:
            log = process.stderr[-MAX_LOG_CHARACTERS:]
            raise RuntimeError(f"eole {name} exited with status {process.returncode}:\n{log}")
        return process.stderr + process.stdout


def _format_language_tag(language: str) -> str:
    return f"<2{language}>"


def _build_config(preset: str, step_count: int, log_interval: int, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the contents of eole's training configuration file."""
    sizes = PRESETS[preset]
    corpora = {
        kind: {"path_src": f"{kind}.src", "path_tgt": f"{kind}.tgt", "weight": weight}
        for kind, weight in _CORPUS_WEIGHTS.items()
    }
    schedule = {
        "train_steps": step_count,
        "save_checkpoint_steps": step_count,
        "warmup_steps": max(1, step_count // _WARMUP_DIVISOR),
    }
    return {
        "data": corpora,
        "src_vocab": "vocabulary",
        "share_vocab": True,
        "src_vocab_size": _MAX_VOCABULARY_SIZE,
        "seed": 1,
        "report_every": log_interval,
        "model": {
            "architecture": "transformer",
            "layers": sizes["encoder_layers"],  # The benchmarked presets have as many decoder layers.
            "hidden_size": sizes["width"],
            "transformer_ff": sizes["feed_forward"],
            "heads": sizes["heads"],
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "embeddings": {"word_vec_size": sizes["width"], "position_encoding_type": "SinusoidalInterleaved"},
        },
        "training": _TRAINING_OPTIONS | schedule | overrides,
    }
