"""Helpers that write a corpus and read it back."""

from cswcommon.normalization import normalize_text
from cswcommon.readers.corpora import Corpus

PAIRS = [("Hello, you", "Salut, toi"), ('He said "no"', "Il a dit non")]


def read_pairs(path, columns=None, langs=("en", "fr")):
    batches = Corpus.from_name(path, langs, "utf-8", columns).read_batches()
    return [tuple(map(normalize_text, texts)) for _, sides in batches for texts in zip(*sides, strict=True)]


def write_file(directory, name, content):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


def format_pairs(template):
    """Return `template`, with `{en}`, `{fr}` and `{number}`, formatted for each of PAIRS."""
    return "".join(template.format(en=en, fr=fr, number=number) for number, (en, fr) in enumerate(PAIRS, 1))
