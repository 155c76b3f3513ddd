"""Converting a torch `Transformer` to an export, by filling CTranslate2's model specifications with its weights."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from torch import Tensor, nn

from nmttrain.inference.ctranslate2_engine import ENCODER_DIRECTORY, build_vocabulary
from nmttrain.models.layers import Attention, FeedForward, TransformerStack
from nmttrain.models.metadata import ModelMetadata
from nmttrain.models.transformer import Transformer
from nmttrain.tokenization.base import Tokenizer
from nmttrain.tokenization.bpe import BOS_ID, EOS_ID

QUANTIZATIONS = ("int8", "float16")
# Without VNNI, oneDNN adds pairs of uint8 * int8 products in 16 bits, which saturates unless 2 * 255 * weight < 2**15.
_MAX_INT8_WEIGHT = 64
_SUPPRESSED_LOGIT_BIAS = -1e4  # Finite in float16.
_LAYER_NORM_EPSILON = 1e-5  # The default of `nn.LayerNorm`.
_SUBLAYER_SPEC_NAMES = ("self_attention", "attention", "ffn")  # In the order of `TransformerLayer.sublayers`.


def write_export(model: Transformer, metadata: ModelMetadata, output_directory: Path, quantization: str | None) -> None:
    """Export `model` to `output_directory`, which changes only after the conversion has succeeded.

    `quantization` is one of `QUANTIZATIONS`, or None for float32. Files with other names are left in place.
    """
    vocabulary = build_vocabulary(metadata.tokenizer.vocabulary_size)
    translator_spec = specs.TransformerSpec(_build_encoder_spec(model), _build_decoder_spec(model, metadata.tokenizer))
    translator_spec.register_source_vocabulary(vocabulary)
    translator_spec.register_target_vocabulary(vocabulary)
    translator_spec.config.decoder_start_token = None  # The engine supplies it, as the target prefix.
    encoder_spec = specs.TransformerEncoderModelSpec(_build_encoder_spec(model))
    encoder_spec.register_vocabulary(vocabulary)

    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory.parent, prefix=f".{output_directory.name}.") as temporary:
        staging_directory = Path(temporary, "export")
        _save_spec(translator_spec, staging_directory, vocabulary, quantization)
        _save_spec(encoder_spec, staging_directory / ENCODER_DIRECTORY, vocabulary, quantization)
        metadata.save(staging_directory)
        if output_directory.exists():
            shutil.copytree(staging_directory, output_directory, dirs_exist_ok=True, copy_function=shutil.move)
        else:
            staging_directory.rename(output_directory)


def _save_spec(spec: Any, directory: Path, vocabulary: list[str], quantization: str | None) -> None:
    """Set the special tokens of the model specification `spec`, quantize it, and save it in the new `directory`."""
    spec.config.bos_token = vocabulary[BOS_ID]
    spec.config.unk_token = vocabulary[BOS_ID]  # CTranslate2 requires one, but the tokenizer has no unknown token.
    spec.config.eos_token = vocabulary[EOS_ID]
    spec.config.layer_norm_epsilon = _LAYER_NORM_EPSILON
    if quantization == "int8":
        _quantize_to_int8(spec)
    spec.validate()
    spec.optimize(None if quantization == "int8" else quantization)
    directory.mkdir()
    spec.save(str(directory))


def _quantize_to_int8(spec: Any) -> None:
    """Quantize the rows of each weight matrix in `spec` to [-_MAX_INT8_WEIGHT, _MAX_INT8_WEIGHT], in place."""

    def quantize_layer(layer: Any, name: str, value: Any) -> None:
        if hasattr(layer, "weight_scale") and name.endswith("/weight"):
            max_weights = np.abs(value).max(axis=1)
            layer.weight_scale = _MAX_INT8_WEIGHT / np.where(max_weights > 0, max_weights, 1)
            layer.weight = np.rint(value * layer.weight_scale[:, None]).astype(np.int8)

    specs.model_spec.visit_spec(spec, quantize_layer)


def _build_encoder_spec(model: Transformer) -> Any:
    spec = specs.TransformerEncoderSpec(model.config.encoder_layers, **_get_stack_options(model))
    spec.embeddings[0].weight = _copy_to_numpy(model.embedding)
    _fill_stack_spec(spec, model.encoder)
    return spec


def _build_decoder_spec(model: Transformer, tokenizer: Tokenizer) -> Any:
    """Return the decoder's specification. Its output bias keeps `tokenizer.suppressed_ids` from being generated."""
    spec = specs.TransformerDecoderSpec(model.config.decoder_layers, **_get_stack_options(model))
    spec.embeddings.weight = _copy_to_numpy(model.embedding)
    spec.projection.weight = _copy_to_numpy(model.get_output_projection())
    spec.projection.bias = np.zeros(tokenizer.vocabulary_size, np.float32)
    spec.projection.bias[tokenizer.suppressed_ids] = _SUPPRESSED_LOGIT_BIAS
    _fill_stack_spec(spec, model.decoder)
    return spec


def _get_stack_options(model: Transformer) -> dict[str, Any]:
    """Return the architecture arguments that the encoder and decoder specifications share."""
    config = model.config
    return {"num_heads": config.heads, "pre_norm": config.norm == "pre", "layernorm_embedding": config.embedding_norm}


def _fill_stack_spec(spec: Any, stack: TransformerStack) -> None:
    """Copy the position table, norms and linear layers of `stack` into the encoder or decoder specification `spec`."""
    spec.scale_embeddings = stack.embedding_scale != 1
    spec.position_encodings.encodings = _copy_to_numpy(stack.positions)
    if stack.embedding_norm:
        _fill_norm_spec(spec.layernorm_embedding, stack.embedding_norm)
    layers: Any = stack.layers
    sublayers = [sublayer for layer in layers for sublayer in layer.sublayers]
    sublayer_specs = [
        getattr(layer_spec, name)
        for layer_spec in spec.layer
        for name in _SUBLAYER_SPEC_NAMES
        if hasattr(layer_spec, name)
    ]
    for sublayer_spec, sublayer in zip(sublayer_specs, sublayers, strict=True):
        _fill_linear_specs(sublayer_spec, sublayer)

    norms = [sublayer.norm for sublayer in sublayers]
    norm_specs = [sublayer_spec.layer_norm for sublayer_spec in sublayer_specs]
    if stack.first_norm:
        # With pre-norm, CTranslate2 stores each norm in the sublayer after it, and the last one in the stack.
        norms.insert(0, stack.first_norm)
        norm_specs.append(spec.layer_norm)
    for norm_spec, norm in zip(norm_specs, norms, strict=True):
        _fill_norm_spec(norm_spec, norm)


def _fill_linear_specs(sublayer_spec: Any, sublayer: Attention | FeedForward) -> None:
    """Copy the linear layers of `sublayer` into `sublayer_spec`. Both list them in the order of computation."""
    if isinstance(sublayer, Attention):
        linear_specs = sublayer_spec.linear
    else:
        linear_specs = [sublayer_spec.linear_0, sublayer_spec.linear_1]
    linears = [module for module in sublayer.children() if isinstance(module, nn.Linear)]
    for linear_spec, linear in zip(linear_specs, linears, strict=True):
        linear_spec.weight = _copy_to_numpy(linear.weight)
        linear_spec.bias = _copy_to_numpy(linear.bias)


def _fill_norm_spec(norm_spec: Any, norm: nn.LayerNorm) -> None:
    norm_spec.gamma = _copy_to_numpy(norm.weight)
    norm_spec.beta = _copy_to_numpy(norm.bias)


def _copy_to_numpy(tensor: Tensor) -> np.ndarray:
    """Return a copy of `tensor`. CTranslate2 quantizes in place, so no two specifications may share memory."""
    return tensor.detach().numpy().copy()
