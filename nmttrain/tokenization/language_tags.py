"""The language-tag schemes of `model.tags`."""

from typing import Literal, NamedTuple

from nmttrain.config import TagScheme


class TagPlacement(NamedTuple):
    """Where a scheme puts language tags."""

    encoder_tag: Literal["source", "target"] | None  # The language whose tag precedes the encoder input.
    decoder_starts_with_tag: bool  # If false, the decoder starts with BOS in place of the target's tag.


TAG_PLACEMENTS: dict[TagScheme, TagPlacement] = {
    # Needs no source language, which mixed text lacks, and one encoding serves every target language.
    "target": TagPlacement(encoder_tag=None, decoder_starts_with_tag=True),
    "true-bilingual": TagPlacement(encoder_tag="target", decoder_starts_with_tag=False),
    "mrasp2": TagPlacement(encoder_tag="source", decoder_starts_with_tag=True),
}
