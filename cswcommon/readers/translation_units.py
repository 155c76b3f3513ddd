"""Formats that label each text with its language: TMX, XLIFF, WMT's XML, and gettext PO."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cswcommon import language_registry, languages
from cswcommon.errors import UserError
from cswcommon.readers.columns import SAMPLE_ROW_COUNT, MissingColumnsError
from cswcommon.readers.lines import open_bytes, read_lines
from cswcommon.readers.tables import Record

logger = logging.getLogger(__name__)

type _Unit = dict[str, str]  # The texts of one sentence, by the file's own language codes.
type _Element = Any  # An lxml element.

_XML_LANG_ATTRIBUTE = "{http://www.w3.org/XML/1998/namespace}lang"
_PAIRED_MARKUP_TAGS = {"bpt", "ept", "bx", "ex", "sc", "ec"}  # The original document's markup, like <b> and </b>.
_STANDALONE_MARKUP_TAGS = {"ph", "x", "it", "ut"}  # Like <br/>, which may be all that separates two words.
_BREAK = "\0"  # Stands for standalone markup. XML cannot contain it.
# Any character but whitespace, `_BREAK`, and those of Thai, Lao, Tibetan, Myanmar, Khmer, Chinese and Japanese.
_SPACED_WORD_CHARACTER = r"(?![\u0e00-\u109f\u1780-\u17ff\u3000-\u9fff])[^\s\0]"
_WORD_BREAK_PATTERN = re.compile(rf"(?<={_SPACED_WORD_CHARACTER})(?<![(\[«“¿¡/-])\0+(?=\w)(?={_SPACED_WORD_CHARACTER})")
_UNTRANSLATED_STATES = {"new", "needs-translation"}


def read_xml_records(path: Path, langs: Sequence[str], columns: Sequence[str] | None, _: str) -> Iterator[Record]:
    """Yield a record for each unit of the TMX, XLIFF or WMT file `path`, in the encoding that it declares."""
    etree = import_module("lxml.etree")
    try:
        root_tag = _get_local_tag(next(_parse_elements(path, None, "start")))
        if root_tag == "tmx":
            units = _read_tmx_units(path)
        elif root_tag == "xliff":
            units = _read_xliff_units(path, langs)
        elif root_tag == "dataset":
            units = _read_wmt_units(path)
        else:
            raise UserError(
                f"{path} has the root element <{root_tag}>, so it is not TMX, XLIFF or a WMT test set. If it holds "
                "the <seg> elements of one language, give two such files joined by a comma."
            )
        yield from _select_languages(path, units, langs, columns)
    except etree.XMLSyntaxError as error:
        raise UserError(f"{path} is not well-formed XML: {error.msg}.") from error


def read_po_records(path: Path, langs: Sequence[str], columns: Sequence[str] | None, encoding: str) -> Iterator[Record]:
    """Yield a record for each translated message of the catalog `path`. Fuzzy and obsolete ones are skipped."""
    try:
        catalog = import_module("polib").pofile("\n".join(read_lines(path, encoding)) + "\n")
    except OSError as error:
        raise UserError(f"{path} is not a valid PO file: {error}.") from error
    source_code, target_code = _complete_direction(None, catalog.metadata.get("Language", "").partition("@")[0], langs)
    units = []
    for entry in catalog.translated_entries():
        plural_forms = entry.msgstr_plural
        if not plural_forms:
            units.append({source_code: entry.msgid, target_code: entry.msgstr})
        elif set(plural_forms) == {0, 1}:  # With other plural rules, the forms do not correspond to the source's.
            units.append({source_code: entry.msgid, target_code: plural_forms[0]})
            units.append({source_code: entry.msgid_plural, target_code: plural_forms[1]})
    logger.info("%s: msgid is %s, and msgstr is %s.", path, source_code, target_code)
    yield from _select_languages(path, iter(units), langs, columns)


def _complete_direction(source_code: str | None, target_code: str | None, langs: Sequence[str]) -> tuple[str, str]:
    """Return a bilingual file's source and target codes. One that it does not declare is the other of `langs`."""

    def find_other_languages(code: str) -> list[str]:
        return [language for language in langs if not languages.find_matching_codes(language, [code])] or [*langs]

    if not target_code:
        target_code = find_other_languages(source_code)[-1] if source_code else langs[-1]
    return source_code or find_other_languages(target_code)[0], target_code


def _select_languages(
    path: Path, units: Iterator[_Unit], langs: Sequence[str], columns: Sequence[str] | None
) -> Iterator[Record]:
    """Yield the texts in `langs` of each of `units`. If `columns` are codes of the file, exactly those are selected.

    Raise `UserError` if a language is missing, or matches several codes of one unit or codes of different scripts.
    """
    first_units = list(islice(units, SAMPLE_ROW_COUNT))
    file_codes = {code for unit in first_units for code in unit}
    has_explicit_codes = columns is not None and set(columns) <= file_codes
    selected_codes: dict[str, set[str]] = defaultdict(set)

    @cache
    def select_codes(unit_codes: tuple[str, ...]) -> Sequence[str]:
        if columns and has_explicit_codes:
            matches = [[column] for column in columns]
        else:
            matches = [languages.find_matching_codes(language, unit_codes) for language in langs]
        file_codes.update(unit_codes)
        for language, codes in zip(langs, matches, strict=True):
            selected_codes[language].update(codes)
            if len(codes) > 1 or _count_scripts(selected_codes[language]) > 1:
                raise UserError(
                    f"{path}: {language} is ambiguous between {' and '.join(sorted(selected_codes[language]))}. "
                    "Use one of them in --langs, or give the file's exact codes with --columns A,B."
                )
        return [codes[0] if codes else "" for codes in matches]

    for unit_number, unit in enumerate(chain(first_units, units), 1):
        yield unit_number, tuple(unit.get(code, "") if code else "" for code in select_codes(tuple(unit)))
    for language in langs:
        if not selected_codes[language]:
            available = ", ".join(sorted(file_codes)) or "untranslated units"
            raise MissingColumnsError(f"{path} has no {language} text, only: {available}. Check --langs.")
    descriptions = [f"{language} from {' and '.join(sorted(selected_codes[language]))}" for language in langs]
    logger.info("%s: read %s.", path, ", ".join(descriptions))


def _count_scripts(codes: set[str]) -> int:
    """Count the distinct likely scripts of `codes`."""
    if len(codes) == 1:
        return 1
    return len({language_registry.parse_tag(languages.normalize_code(code)).maximize().script for code in codes})


def _parse_elements(path: Path, tags: Sequence[str] | None, event: str = "end") -> Iterator[_Element]:
    """Yield the elements of `path` with the local names `tags`, and free each afterwards.

    Entities are not expanded, and neither a DTD nor the network is accessed.
    """
    with open_bytes(path) as stream:
        events = import_module("lxml.etree").iterparse(
            stream,
            events=(event,),
            tag=tags and [f"{{*}}{tag}" for tag in tags],
            resolve_entities=False,
            load_dtd=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
        )
        for _, element in events:
            yield element
            element.clear()
            for node in (element, *element.iterancestors()):
                while node.getprevious() is not None and node.getparent() is not None:
                    del node.getparent()[0]


def _get_local_tag(element: _Element) -> str:
    """Return the tag of `element` without its namespace."""
    return element.tag.rpartition("}")[2]


def _read_tmx_units(path: Path) -> Iterator[_Unit]:
    for unit in _parse_elements(path, ["tu"]):
        yield {
            variant.get(_XML_LANG_ATTRIBUTE, variant.get("lang", "")): _extract_text(segment, path)
            for variant in unit.iterchildren("{*}tuv")
            for segment in variant.iterchildren("{*}seg")
        }


def _read_xliff_units(path: Path, langs: Sequence[str]) -> Iterator[_Unit]:
    """Yield each translated `<trans-unit>` of XLIFF 1, or `<segment>` of XLIFF 2."""
    complete_direction = cache(lambda source_code, target_code: _complete_direction(source_code, target_code, langs))
    for unit in _parse_elements(path, ["trans-unit", "segment"]):
        source = unit.find("{*}source")
        target = unit.find("{*}target")
        if source is None or target is None or target.get("state") in _UNTRANSLATED_STATES:
            continue
        attributes = {
            key: value for parent in unit.iterancestors("{*}file", "{*}xliff") for key, value in parent.items()
        }
        source_code, target_code = complete_direction(
            source.get(_XML_LANG_ATTRIBUTE) or attributes.get("source-language") or attributes.get("srcLang"),
            target.get(_XML_LANG_ATTRIBUTE) or attributes.get("target-language") or attributes.get("trgLang"),
        )
        yield {source_code: _extract_text(source, path), target_code: _extract_text(target, path)}


def _read_wmt_units(path: Path) -> Iterator[_Unit]:
    """Yield each segment of WMT's XML with the first reference in each language. System outputs are ignored."""
    for document in _parse_elements(path, ["doc"]):
        units: dict[str, _Unit] = defaultdict(dict)
        for side in document.iterchildren("{*}src", "{*}ref"):
            for index, segment in enumerate(side.iter("{*}seg")):
                units[segment.get("id", str(index))].setdefault(side.get("lang", ""), _extract_text(segment, path))
        yield from units.values()


def _extract_text(element: _Element, path: Path) -> str:
    """Return the text inside `element` without inline markup. Standalone markup between words becomes a space."""
    if not len(element):
        return element.text or ""
    return _WORD_BREAK_PATTERN.sub(" ", _join_text(element, path)).replace(_BREAK, "")


def _join_text(element: _Element, path: Path) -> str:
    """Return the text inside `element`, with `_BREAK` for standalone markup and nothing for paired markup."""
    parts = [element.text or ""]
    for child in element:
        if not isinstance(child.tag, str):
            raise UserError(
                f"{path}, line {element.sourceline}: the entity {child.text} is not expanded. Replace it with its text."
            )
        if _get_local_tag(child) in _STANDALONE_MARKUP_TAGS:
            parts.append(_BREAK)
        elif _get_local_tag(child) not in _PAIRED_MARKUP_TAGS:
            parts.append(_join_text(child, path))
        parts.append(child.tail or "")
    return "".join(parts)
