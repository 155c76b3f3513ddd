"""Training speed on one GPU, beside stock loops on the same model size, vocabulary and sentence length."""

import importlib.util
import itertools
import json
import time
from dataclasses import replace

import torch

from benchmarks.loading import create_window_builder, iterate_steps, plan_training
from benchmarks.measurement import print_result
from benchmarks.stock_loop import Marian, StockTransformer, Workload, measure_tokens_per_second
from nmttrain.config import Config
from nmttrain.data.loader import ParallelWindowLoader
from nmttrain.inference.translator import Translator
from nmttrain.models.transformer import Transformer
from nmttrain.runtime.device import DeviceContext, select_dtype
from nmttrain.runtime.distributed import DistributedContext
from nmttrain.training.builder import open_trainer
from nmttrain.training.metrics_logger import METRICS_FILE
from nmttrain.training.state import TrainState

# The steps of each timed run, by preset and batch size.
_STEP_COUNTS = {("base", 4096): 2000, ("base", 16_384): 800, ("quick", 4096): 6000, ("quick", 16_384): 3000}
_EAGER_STEP_DIVISOR = 5  # Without graphs, there is no capture time to amortize.
_PEER_STEPS = 50
_COMPILED_PEER = "nn.Transformer, compiled"
_DECODED_LINES = 3000
_MATRIX_SIZE = 8192
_FLOPS_PER_WEIGHT = 6  # For each token, forward and backward.


def measure_gpu_throughput(context):
    if not torch.cuda.is_available():
        print_result("No CUDA device.")
        return
    dtype = select_dtype(torch.device("cuda"))
    peak_flops = _measure_peak_flops(dtype)
    print_result(
        f"{torch.cuda.get_device_name()}, torch {torch.__version__}", f"{peak_flops / 1e12:.0f} TFLOP/s peak, measured"
    )
    plan = plan_training(context.europarl_shards, context.work / "gpu", {"machine.device": "cuda"})
    vocabulary_size = plan.spec.metadata.tokenizer.vocabulary_size
    steps = iterate_steps(plan, ParallelWindowLoader(create_window_builder(plan)), 16_384)
    batches = [step.micro_batches[0] for step in itertools.islice(steps, 20)]
    target_token_count = sum(len(batch.labels) for batch in batches)
    source_ratio = sum(len(batch.encoder_inputs.values) for batch in batches) / target_token_count
    sentence_length = round(target_token_count / sum(batch.decoder_inputs.row_count for batch in batches))
    print_result(f"{vocabulary_size:,} subwords, {sentence_length} tokens a sentence")

    for (preset, batch_tokens), step_count in _STEP_COUNTS.items():
        label = f"{preset}, {batch_tokens:,} tokens"
        peer_speeds = _measure_peers(Workload(preset, vocabulary_size, batch_tokens, sentence_length, "cuda", dtype))
        for name, peer_speed in peer_speeds.items():
            print_result(f"{label}: {name}", f"{peer_speed:10,.0f} tokens/s")
        best_eager_speed = max(speed for name, speed in peer_speeds.items() if name != _COMPILED_PEER)
        for uses_triton in (False, True) if dtype == torch.bfloat16 else (False,):
            settings = {
                "model.preset": preset,
                "train.batch_tokens": batch_tokens,
                "train.max_steps": step_count if uses_triton else step_count // _EAGER_STEP_DIVISOR,
                "train.dropout": 0.1,
                "optimizer.learning_rate": 1e-3,
                "machine.triton_kernels": uses_triton,
            }
            config = Config.from_overrides(settings)
            run_directory = context.work / f"gpu-{preset}-{batch_tokens}-{uses_triton}"
            speed = _measure_run(plan, config, run_directory)
            utilization = speed * _count_flops_per_token(config, vocabulary_size, source_ratio) / peak_flops
            print_result(
                f"{label}: nmttrain, triton_kernels={uses_triton}",
                f"{speed:10,.0f} tokens/s",
                f"{speed / best_eager_speed:.2f} times the best eager peer",
                f"{utilization:.0%} of the peak",
            )
    _measure_decoding(run_directory, [english for english, _ in context.europarl_pairs[:_DECODED_LINES]])


def _measure_decoding(run_directory, texts):
    """Print the speed of beam search with the model in `run_directory`, in float32 and in 16 bits."""
    for precision in ("float32", "auto"):
        translator = Translator.load(run_directory, "cuda", precision)
        translator.translate(texts[:10], "fr")
        start = time.perf_counter()
        translator.translate(texts, "fr")
        lines_per_second = len(texts) / (time.perf_counter() - start)
        print_result(f"decoding with beam 5, precision={precision}", f"{lines_per_second:10,.0f} lines/s")


def _measure_run(plan, config, run_directory):
    """Train with `plan`'s tokenizer and the default optimizer, and return the tokens a second after the first step."""
    metadata = replace(plan.spec.metadata, model_config=config.model)
    plan = plan._replace(spec=replace(plan.spec, config=config, metadata=metadata), state=TrainState())
    with open_trainer(run_directory, plan, [], DeviceContext.create(config.machine), DistributedContext()) as trainer:
        trainer.train()
    first, *_, last = map(json.loads, (run_directory / METRICS_FILE).read_text().splitlines())
    return (last["target_tokens"] - first["target_tokens"]) / (last["train_seconds"] - first["train_seconds"])


def _measure_peers(workload):
    """Return each peer's speed by name. An eager peer gets the faster of torch's two attention backends."""
    model_classes = {"nn.Transformer": StockTransformer}
    if importlib.util.find_spec("transformers"):
        model_classes["transformers' Marian"] = Marian
    speeds = dict.fromkeys(model_classes, 0.0)
    for uses_cudnn in (False, True):
        torch.backends.cuda.enable_cudnn_sdp(uses_cudnn)
        for name, model_class in model_classes.items():
            speeds[name] = max(speeds[name], measure_tokens_per_second(model_class, workload, _PEER_STEPS))
    if workload.preset == "base":
        speeds[_COMPILED_PEER] = measure_tokens_per_second(StockTransformer, workload, _PEER_STEPS, "reduce-overhead")
    return speeds


def _count_flops_per_token(config, vocabulary_size, source_ratio):
    """Count the linear layers' and the logits' products, with `source_ratio` encoded tokens for each target token."""
    with torch.device("meta"):
        model = Transformer(config.model, vocabulary_size)
    weight_count = 0
    for name, parameter in model.named_parameters():
        if parameter.ndim == 2:
            reads_sources = name.startswith("encoder") or "project_memory" in name
            weight_count += parameter.numel() * (source_ratio if reads_sources else 1)
    return _FLOPS_PER_WEIGHT * weight_count


def _measure_peak_flops(dtype, repeat_count=20):
    """Return the rate of a large matrix product on random values."""
    left, right = torch.randn(2, _MATRIX_SIZE, _MATRIX_SIZE, device="cuda", dtype=dtype)
    torch.mm(left, right)
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeat_count):
        torch.mm(left, right)
    torch.cuda.synchronize()
    return repeat_count * 2 * _MATRIX_SIZE**3 / (time.perf_counter() - start)
