"""Reading text files, compressed or not. Only LF ends a line."""

import codecs
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from xopen import xopen

from cswcommon import languages
from cswcommon.errors import UserError

type InputPath = Path | zipfile.Path  # A file, or a member of a ZIP archive.
type TextReader = Callable[[Any, str], Iterator[str]]  # From a path and an encoding to the texts of that file.

MAX_LINE_CHARACTERS = 1_000_000
LINE_BATCH_SIZE = 250
COMPRESSION_SUFFIXES = (".gz", ".xz", ".bz2", ".zst")
_READ_BLOCK_BYTES = 1 << 20
_BYTE_ORDER_MARK = "\ufeff"
_READ_ERRORS = (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)
# The decompressors that xopen chooses depend on the platform and the Python version, so these match by name.
_OPTIONAL_READ_ERRORS = ("IsalError", "ZstdError", "error")
_ENCODING_HINT = "Save it as UTF-8, or name its encoding with --encoding (such as latin-1 or utf-16)."


class MissingLanguageFileError(UserError):
    """A path prefix has no file for a language."""


def strip_compression_suffix(path: Path) -> Path:
    """Return `path` without a final suffix like `.gz`."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSION_SUFFIXES else path


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path` that names its format, like `.csv` for `a.CSV.gz`."""
    return strip_compression_suffix(path).suffix.lower()


@contextmanager
def open_bytes(path: InputPath) -> Iterator[Any]:
    """Open `path` as a decompressed binary stream. A read error inside the block is raised as `UserError`."""
    try:
        with path.open("rb") if isinstance(path, zipfile.Path) else xopen(path, "rb", threads=0) as stream:
            yield stream
    except Exception as error:
        if not isinstance(error, _READ_ERRORS) and type(error).__name__ not in _OPTIONAL_READ_ERRORS:
            raise
        if system_message := getattr(error, "strerror", None):
            raise UserError(f"Cannot read {path}: {system_message}.") from error
        raise UserError(f"Cannot read {path}: it is corrupt or truncated ({error}). Copy it again.") from error


def create_decoder(encoding: str) -> codecs.IncrementalDecoder:
    """Return an incremental decoder for `encoding`, the value of `--encoding`."""
    try:
        return codecs.getincrementaldecoder(encoding)()
    except LookupError as error:
        raise UserError(f"--encoding {encoding} is unknown. Try utf-8, utf-16 or latin-1.") from error


def read_text_blocks(path: Path, encoding: str) -> Iterator[str]:
    """Yield the text of `path` in nonempty blocks, without a BOM, for formats whose lines may have any length."""
    decoder = create_decoder(encoding)
    is_first_block = True
    with open_bytes(path) as stream:
        try:
            while block := stream.read(_READ_BLOCK_BYTES):
                text = decoder.decode(block)
                yield from filter(None, [text.removeprefix(_BYTE_ORDER_MARK) if is_first_block else text])
                is_first_block = False
            decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise UserError(f"{path}: not valid {encoding}. {_ENCODING_HINT}") from error


def read_line_batches(stream: Any, name: str, encoding: str = "utf-8") -> Iterator[list[str]]:
    """Yield the lines of the binary `stream`, without LF, in batches as they arrive. `name` is for error messages."""
    decoder = create_decoder(encoding)
    line_count = 0
    incomplete_line = ""
    is_at_end = False
    while not is_at_end:
        block = stream.read1(_READ_BLOCK_BYTES)
        is_at_end = not block
        try:
            text = incomplete_line + decoder.decode(block, final=is_at_end)
        except UnicodeError as error:
            valid_bytes = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            line_number = line_count + valid_bytes.count(b"\n") + 1
            raise UserError(f"{name}, line {line_number}: not valid {encoding}. {_ENCODING_HINT}") from error
        if not line_count:
            text = text.removeprefix(_BYTE_ORDER_MARK)
        lines = _split_checked_lines(text, name, line_count + 1)
        if is_at_end and not line_count and lines[0].rstrip("\r").count("\r") > 1:
            raise UserError(f"{name} ends its lines with CR alone, as classic Mac OS did. Save it with LF or CRLF.")
        if not is_at_end or not lines[-1]:  # Only the stream's last line may lack an LF.
            incomplete_line = lines.pop()
        line_count += len(lines)
        if lines:
            yield lines


def _split_checked_lines(text: str, name: str, first_line_number: int) -> list[str]:
    """Split `text`, a part of the file `name`, at LF. Raise `UserError` for a NUL or an overlong line."""
    if "\0" in text:
        line_number = first_line_number + text.count("\n", 0, text.index("\0"))
        raise UserError(f"{name}, line {line_number}: a NUL byte, which text never has. {_ENCODING_HINT}")
    lines = text.split("\n")
    longest_line = max(lines, key=len)
    if len(longest_line) > MAX_LINE_CHARACTERS:
        raise UserError(
            f"{name}, line {first_line_number + lines.index(longest_line)}: longer than the limit of "
            f"{MAX_LINE_CHARACTERS:,} characters. Put one sentence on each line."
        )
    return lines


def read_lines(path: InputPath, encoding: str = "utf-8") -> Iterator[str]:
    """Return an iterator over the lines of `path`, without LF. The file is opened on the first iteration."""

    def read_batches() -> Iterator[list[str]]:
        with open_bytes(path) as stream:
            yield from read_line_batches(stream, str(path), encoding)

    return chain.from_iterable(read_batches())


def read_parallel_batches(
    paths: Sequence[InputPath], encoding: str = "utf-8", read_texts: TextReader = read_lines
) -> Iterator[list[list[str]]]:
    """Yield batches with equally many lines from each of `paths`. Blank lines at the files' ends are ignored.

    `read_texts` reads the lines of one file. Raise `UserError` if the files have different numbers of lines.
    """
    readers = [read_texts(path, encoding) for path in paths]
    pending_blank_count = 0  # Blank rows that are yielded only if text follows them.
    while any(sides := [list(islice(reader, LINE_BATCH_SIZE)) for reader in readers]):
        row_count = _count_rows_before_trailing_blanks(sides)
        if row_count > min(map(len, sides)):
            descriptions = (f"{path} has {_count_lines(read_texts(path, encoding)):,} lines" for path in paths)
            raise UserError(f"{' but '.join(descriptions)}. Each line must translate the same line of the other.")
        if row_count:
            yield [[""] * pending_blank_count + side[:row_count] for side in sides]
            pending_blank_count = 0
        pending_blank_count += max(map(len, sides)) - row_count


def read_parallel_lines(paths: Sequence[Path], encoding: str = "utf-8") -> Iterator[tuple[str, ...]]:
    """Return an iterator over tuples of corresponding lines of `paths`, as `read_parallel_batches` reads them."""
    return chain.from_iterable(zip(*sides, strict=True) for sides in read_parallel_batches(paths, encoding))


def _count_rows_before_trailing_blanks(sides: Sequence[list[str]]) -> int:
    """Return the 1-based position of the last row that has text in any of `sides`, or 0."""
    for index in reversed(range(max(map(len, sides)))):
        if any(index < len(side) and side[index].strip() for side in sides):
            return index + 1
    return 0


def _count_lines(lines: Iterator[str]) -> int:
    """Count `lines`, except for the blank ones at the end."""
    return max((line_number for line_number, line in enumerate(lines, 1) if line.strip()), default=0)


def find_language_file(prefix: str, language: str) -> Path:
    """Return the file of `language` with the path `prefix`: `data/train` finds `data/train.fr` or `train.fra.gz`."""
    dotted_prefix = Path(prefix.removesuffix(".") + ".")
    directory_entries = sorted(dotted_prefix.parent.iterdir()) if dotted_prefix.parent.is_dir() else []
    suffixes = {
        path: strip_compression_suffix(path).name.removeprefix(dotted_prefix.name).removesuffix(".txt")
        for path in directory_entries
        if path.name.startswith(dotted_prefix.name)
    }
    codes = languages.find_matching_codes(language, suffixes.values())
    matches = [path for path, suffix in suffixes.items() if suffix in codes]
    if not matches:
        raise MissingLanguageFileError(
            f"Found no file {dotted_prefix}{language}, compressed or not. Check the path and --langs."
        )
    if len(matches) > 1:
        raise UserError(f"{matches[0]} and {matches[1]} could both be the {language} text. Move one of them.")
    return matches[0]
