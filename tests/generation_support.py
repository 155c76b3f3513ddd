"""Helpers that generate rows from sentence pairs whose alignment links the test specifies."""

import cswgen
from tests.support import read_rows, write_corpus


def generate_mixed_rows(directory, linked_pairs, langs=("en", "fr"), **options):
    """Return the training rows, other than parallel and noisy ones, of (side 0, side 1, Pharaoh links) triples."""
    links_path = directory / "links"
    links_path.write_text("".join(links + "\n" for _, _, links in linked_pairs))
    corpus = write_corpus(directory, [(first, second) for first, second, _ in linked_pairs], langs)
    cswgen.align(langs=langs, train=corpus, links=links_path, out=directory / "aligned", workers=1)
    cswgen.generate(directory / "aligned", out=directory / "shards", workers=1, **{"variants": 100, **options})
    return [row for row in read_rows(directory / "shards") if row["kind"] not in ("parallel", "noisy")]


def write_dictionary(directory, direction, text):
    """Write a dictionary file, and return the `dictionary` option that names it."""
    path = directory / direction
    path.write_text(text)
    return f"{direction}={path}"
