"""`nmttrain translate`: from texts, or a stream of lines, to their translations."""

__lazy_modules__ = ["cswcommon.readers.lines"]

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from cswcommon.readers.lines import read_line_batches
from nmttrain.inference.options import DEFAULT_BEAM_SIZE
from nmttrain.inference.translator import Translator


def translate(
    model: str | Path,
    texts: list[str],
    *,
    to: str,
    source: str | None = None,
    beam: int = DEFAULT_BEAM_SIZE,
    device: str = "auto",
) -> list[str]:
    """Load `model`, and return the translation of each of `texts` into `to`. For many calls, keep a `Translator`."""
    return Translator.load(model, device).translate(texts, to, source=source, beam=beam)


def translate_stream(
    model: str | Path,
    stream: BinaryIO,
    stream_name: str,
    *,
    to: str,
    source: str | None = None,
    beam: int = DEFAULT_BEAM_SIZE,
    encoding: str = "utf-8",
    device: str = "auto",
) -> Iterator[list[str]]:
    """Yield the translations of the lines of `stream`, in batches as they arrive. `stream_name` is for errors."""
    translator = Translator.load(model, device)
    translator.translate([], to, source=source, beam=beam)  # Reject invalid options before waiting for input.
    for lines in read_line_batches(stream, stream_name, encoding):
        yield translator.translate(lines, to, source=source, beam=beam)
