import gzip
import lzma

import pytest
from compression import zstd

from cswcommon.errors import UserError
from cswcommon.normalization import normalize_text
from cswcommon.readers.lines import find_language_file, read_parallel_lines


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a", b"\xef\xbb\xbfone\r\n\r\ntwo\r\n"),
        ("a", b"one\n\ntwo"),
        ("a", b"one\n\ntwo\n\n \n"),
        ("a.gz", gzip.compress(b"one\n\ntwo\n")),
        ("a.xz", lzma.compress(b"one\n\ntwo\n")),
    ],
)
def test_bom_line_ends_and_compression_do_not_change_lines(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "b").write_text("un\noui\ndeux\n")
    rows = [tuple(map(normalize_text, row)) for row in read_parallel_lines([tmp_path / name, tmp_path / "b"])]
    assert rows == [("one", "un"), ("", "oui"), ("two", "deux")]


def test_blank_lines_keep_their_positions_across_batches(tmp_path):
    lines = ["a"] * 240 + [""] * 600 + ["b"]
    (tmp_path / "a").write_text("\n".join(lines) + "\n" * 400)
    (tmp_path / "b").write_text("\n".join(lines))
    assert list(read_parallel_lines([tmp_path / "a", tmp_path / "b"])) == list(zip(lines, lines, strict=True))


def test_lines_end_only_at_line_feeds(tmp_path):
    (tmp_path / "a").write_bytes("a\u2028b\x85c\fd\re\nf\n".encode())
    assert len(list(read_parallel_lines([tmp_path / "a"]))) == 2


@pytest.mark.parametrize(("encoding", "line_number"), [("latin-1", 2), ("utf-16", 1), ("utf-16-le", 2)])
def test_other_encoding_is_rejected_unless_specified(tmp_path, encoding, line_number):
    (tmp_path / "a").write_bytes("one\nété\n".encode(encoding))
    with pytest.raises(UserError, match=f"a, line {line_number}.*--encoding"):
        list(read_parallel_lines([tmp_path / "a"]))
    assert list(read_parallel_lines([tmp_path / "a"], encoding)) == [("one",), ("été",)]


def test_line_over_length_limit_is_rejected(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"fine\n" + b"x" * 100_000_000, 1))
    with pytest.raises(UserError, match=r"line 2.*1,000,000"):
        list(read_parallel_lines([tmp_path / "a.gz"]))


def test_truncated_archive_is_rejected(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"some text\n" * 1000)[:-20])
    with pytest.raises(UserError, match="Cannot read"):
        list(read_parallel_lines([tmp_path / "a.gz"]))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("zst", zstd), ("xz", lzma)])
def test_corrupt_compressed_file_is_rejected(tmp_path, suffix, module):
    content = module.compress("".join(f"line {index**2}\n" for index in range(2000)).encode())
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(content[:10] + b"\xff" * 40 + content[50:])
    with pytest.raises(UserError, match="corrupt or truncated"):
        list(read_parallel_lines([path]))


def test_find_language_file_accepts_any_code_of_language(tmp_path):
    for name in ("train.fra.gz", "train.en", "train.en-fr.tsv", "train.old.fr"):
        (tmp_path / name).touch()
    assert find_language_file(str(tmp_path / "train"), "FR").name == "train.fra.gz"
    assert find_language_file(str(tmp_path / "train"), "en").name == "train.en"
