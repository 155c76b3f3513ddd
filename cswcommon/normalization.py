"""Text normalization, the only change that either program makes to a user's text."""

import re
import unicodedata

_WHITESPACE_PATTERN = re.compile("[ \t\n\r\f\v\x85\u2028\u2029]+")

# The body of a character class, for both `regex` and Arrow's RE2: scripts written without spaces.
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


def normalize_text(text: str) -> str:
    """Return `text` in NFC, stripped, with one space for each run of ordinary whitespace. No-break spaces stay."""
    if "  " in text or not text.isprintable():
        text = _WHITESPACE_PATTERN.sub(" ", text)
    return unicodedata.normalize("NFC", text.strip(" "))
