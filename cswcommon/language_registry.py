"""Look-ups in the IANA language subtag registry and in CLDR, through `langcodes` and its `language_data`.

Both are imported on first use, so a job whose codes all have two letters and match exactly runs without them.
"""

from functools import cache, lru_cache
from importlib import import_module
from typing import Any, Literal, NamedTuple

type NameCategory = Literal["language", "script", "territory"]

_MAX_CODE_LENGTH = 3  # A longer language subtag is a name, or the user's own code.
_ANY_LANGUAGE = "und"
# Stored codes follow the ISO 639-3 tables, which differ from the IANA registry in these entries.
_ISO_639_3_OVERRIDES = {"bih": "bih", "mol": "mol", "chichewa": "ny", "divehi": "dv"}


class LanguageTag(NamedTuple):
    """A parsed BCP 47 tag. A macrolanguage replaces its dominant language, as `ar` does `arb`."""

    language: str
    script: str | None = None
    region: str | None = None
    other_subtags: tuple[str, ...] = ()

    @property
    def has_subtags(self) -> bool:
        return bool(self.script or self.region or self.other_subtags)

    def maximize(self) -> "LanguageTag":
        """Return this tag with the most likely script and region in place of missing ones."""
        likely = import_module("langcodes").Language.make(self.language, script=self.script, territory=self.region)
        return self._replace(script=likely.maximize().script, region=likely.maximize().territory)

    def conflicts_with(self, other: "LanguageTag") -> bool:
        """Return whether `other`, a tag of the same language, has another likely script, stated region or variant."""
        if self.region and other.region and self.region != other.region:
            return True
        return self.maximize().script != other.maximize().script or self.other_subtags != other.other_subtags


@lru_cache(maxsize=4096)
def parse_tag(code: str) -> LanguageTag:
    """Parse the normalized `code`, whose first subtag may be a name. An unknown language is kept as it is."""
    langcodes = import_module("langcodes")
    language, *subtags = code.split("-")
    if len(language) > _MAX_CODE_LENGTH:
        named_code = find_code_by_name(language)
        if named_code and "-" not in named_code:  # CLDR has `hinglish` as hi-Latn, but here it is the user's own code.
            language = named_code
    try:
        tag = langcodes.Language.get("-".join([language, *subtags])).prefer_macrolanguage()
    except ValueError:
        return LanguageTag(language, other_subtags=tuple(subtags))
    other_subtags = (
        *(tag.extlangs or ()),
        *(tag.variants or ()),
        *(tag.extensions or ()),
        *filter(None, [tag.private]),
    )
    return LanguageTag(tag.language or language, tag.script, tag.territory, other_subtags)


def get_shortest_code(language: str) -> str:
    """Return the ISO 639-1 code of a lowercase three-letter code or ISO reference name, or else `language`."""
    if len(language) < _MAX_CODE_LENGTH:
        return language
    codes = _load_codes_by_alpha3() if len(language) == _MAX_CODE_LENGTH else _load_codes_by_reference_name()
    return _ISO_639_3_OVERRIDES.get(language) or codes.get(language, language)


def find_code_by_name(name: str, category: NameCategory = "language") -> str | None:
    """Return the code that has exactly this `name`, in English or else in any language, ignoring case."""
    key = import_module("language_data.names").normalize_name(name)
    for name_language in ("en", _ANY_LANGUAGE):
        if values := _load_name_trie(name_language, category).get(key):
            return values[0].decode()
    return None


def get_english_name(language: str) -> str | None:
    """Return the English name of the language subtag `language`, if it has one."""
    return import_module("language_data.names").code_to_names(language).get("en")


@cache
def _load_name_trie(name_language: str, category: NameCategory) -> Any:
    """Load the trie from names to codes. `langcodes.find` also matches prefixes, so it accepts "English is fun"."""
    path = import_module("language_data.util").data_filename(f"trie/{name_language}/name_to_{category}.marisa")
    return import_module("language_data.names").load_trie(path)


@cache
def _load_codes_by_alpha3() -> dict[str, str]:
    """Map ISO 639-2 codes, both terminological and bibliographic, to current ISO 639-1 codes."""
    tables = import_module("langcodes.data_dicts")
    codes: dict[str, str] = {}
    for code, alpha3 in (*tables.LANGUAGE_ALPHA3.items(), *tables.LANGUAGE_ALPHA3_BIBLIOGRAPHIC.items()):
        replacement = tables.LANGUAGE_REPLACEMENTS.get(code, code)
        if len(code) == 2:
            codes[alpha3] = replacement if len(replacement) == 2 else code
    return codes


@cache
def _load_codes_by_reference_name() -> dict[str, str]:
    """Map the lowercase ISO 639 reference names to current ISO 639-1 codes."""
    return {
        entry["Description"][0].lower(): entry["Subtag"]
        for entry in import_module("language_data.registry_parser").parse_registry()
        if entry.get("Type") == "language" and len(entry["Subtag"]) == 2 and "Deprecated" not in entry
    }
