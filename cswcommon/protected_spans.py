"""Patterns for text that is never translated: URLs, email addresses, handles, hashtags and emoji."""

import regex

from cswcommon.normalization import UNSPACED_SCRIPTS

_URL_CHARACTER = rf'[^\s\p{{Z}}()<>"，。、！？）{UNSPACED_SCRIPTS}]'
# A URL excludes trailing punctuation, but may contain balanced parentheses.
_PARENTHESIZED = rf"\({_URL_CHARACTER}{{0,63}}\)"
# A script without spaces ends a URL, except at the start of a path segment or a query value.
_URL_SEGMENT = rf"{_PARENTHESIZED}|[/=][{UNSPACED_SCRIPTS}]+"
_URL_LAST_CHARACTER = rf"[^\s\p{{Z}}\p{{P}}\p{{S}}{UNSPACED_SCRIPTS}]|[/=_#-]"
_URL_PATH = rf"(?:{_URL_SEGMENT}|{_URL_CHARACTER})*(?:{_URL_SEGMENT}|{_URL_LAST_CHARACTER})"
_DOMAIN = r"[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63}){0,6}"
_HANDLE_NAME = "[\\p{L}\\p{N}_][\\p{L}\\p{M}\\p{N}_\u200c\u200d]*"

# Valid for both `regex` and Arrow's RE2. The alternatives are a URL with a scheme, an email address, a host with a
# path, a bare domain, and a handle or hashtag.
PROTECTED_SPAN_REGEX = (
    rf"(?i:(?:https?|ftp)://|www\.){_URL_PATH}"
    rf"|(?:mailto:)?[\p{{Latin}}0-9][\p{{Latin}}0-9._%+-]{{0,63}}(?:'[a-z]{{1,32}})?@{_DOMAIN}\.[A-Za-z0-9-]+"
    rf"|(?:{_DOMAIN}\.[a-z]{{2,6}}|[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{3}})(?::[0-9]{{2,5}})?/{_URL_PATH}"
    rf"|{_DOMAIN}\.(?:com|org|net|edu|gov|io)\b"
    rf"|[@＠]{_HANDLE_NAME}(?:[.@-][a-z0-9_]+)*|[#＃]{_HANDLE_NAME}"
)
# A cheap test that every text with a protected span passes.
PROTECTED_SPAN_PREFILTER_REGEX = r"[@#＠＃]|://|[0-9]/|\.[a-z]{2}|(?i:www\.)"
# A flag is spelled out, because `\X` would count all the preceding regional indicators, which takes quadratic time.
_FLAG_REGEX = r"\p{Regional_Indicator}{1,2}+[\p{GCB=Extend}\p{GCB=SpacingMark}\u200d]*+"
EMOJI_REGEX = rf"(?:{_FLAG_REGEX}|(?=\p{{Extended_Pictographic}}|[0-9#*]\ufe0f?\u20e3)\X)"

# The lookahead excludes the gender-neutral ending of words like niñ@s.
PROTECTED_SPAN_PATTERN = regex.compile(rf"(?!(?<=\p{{Latin}})@s?\b)(?:{PROTECTED_SPAN_REGEX})")
# A word that has a language: a run of letters outside protected spans, or one character of a script without spaces.
WORD_PATTERN = regex.compile(
    rf"{PROTECTED_SPAN_PATTERN.pattern}(*SKIP)(*FAIL)"
    rf"|(?=\p{{L}})(?:[{UNSPACED_SCRIPTS}]\p{{M}}*|(?:(?![{UNSPACED_SCRIPTS}])[\p{{L}}\p{{M}}\u200c\u200d])+)"
)
