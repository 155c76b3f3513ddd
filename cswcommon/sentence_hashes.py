"""The hash by which both programs decide that two sentences are the same. It is stored, so it must not change."""

from collections.abc import Iterable

import numpy as np
import xxhash

from cswcommon.normalization import normalize_text


def hash_caseless(texts: Iterable[str]) -> np.ndarray:
    """Return the uint64 hash of each of `texts` after case folding and normalization."""
    keys = (normalize_text(text.casefold()).encode() for text in texts)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, keys), np.uint64)
