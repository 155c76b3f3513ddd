"""The tokenizers and the aligner that a user could chain in place of cswgen, each run as its own process.

python -m benchmarks.peer_tools tokenize TOKENIZER LANGUAGE INPUT OUTPUT
python -m benchmarks.peer_tools align SAMPLER_COUNT SOURCE TARGET OUTPUT_PREFIX

Start-up is part of a peer's time, so a step imports only its own tool.
"""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path

# The module that each tokenizer's package installs.
TOKENIZER_MODULES = {"opus-fast-mosestokenizer": "mosestokenizer", "sacremoses": "sacremoses"}
EFLOMAL_DEFAULT_SAMPLER_COUNT = 3


def _create_tokenizer(tokenizer_name: str, language: str) -> Callable[[str], list[str]]:
    """Return a function that splits a line in `language` into tokens."""
    module = importlib.import_module(TOKENIZER_MODULES[tokenizer_name])
    tokenizer = module.MosesTokenizer(language)
    if tokenizer_name != "sacremoses":
        return tokenizer.tokenize
    normalizer = module.MosesPunctNormalizer(language)
    return lambda line: tokenizer.tokenize(normalizer.normalize(line))


def tokenize_file(tokenizer_name: str, language: str, input_path: str, output_path: str) -> None:
    """Write each line of `input_path` to `output_path` as space-separated tokens."""
    tokenize_line = _create_tokenizer(tokenizer_name, language)
    with Path(input_path).open(newline="\n") as input_file, Path(output_path).open("w") as output_file:
        output_file.writelines(" ".join(tokenize_line(line.strip())) + "\n" for line in input_file)


def align_files(sampler_count: str, source_path: str, target_path: str, output_prefix: str) -> None:
    """Align two tokenized files with eflomal. Write Pharaoh links to `output_prefix`.forward and .reverse."""
    aligner = importlib.import_module("eflomal").Aligner(n_samplers=int(sampler_count))
    with Path(source_path).open(newline="\n") as source_file, Path(target_path).open(newline="\n") as target_file:
        aligner.align(source_file, target_file, f"{output_prefix}.forward", f"{output_prefix}.reverse")


_STEPS = {"tokenize": tokenize_file, "align": align_files}

if __name__ == "__main__":
    step_name, *arguments = sys.argv[1:]
    _STEPS[step_name](*arguments)
