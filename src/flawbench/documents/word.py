"""Conversion of a Word document to Markdown, with tracked changes accepted, comments dropped and clauses numbered."""

import re
from collections.abc import Iterator
from functools import cache, partial
from io import BytesIO
from itertools import groupby
from typing import Any

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsmap, qn
from lxml import etree

from flawbench.core.errors import BenchError
from flawbench.documents.notation import to_roman, to_subscript, to_superscript, wrap_in_marker
from flawbench.documents.word_symbols import decode_font_text, decode_symbol, format_equation

MAX_PARAGRAPHS = 200_000

type _Element = Any  # python-docx does not type its XML layer

_ENABLED = "[not(@w:val='0' or @w:val='false')]"
# A text box is stored twice, the second time as a fallback for older applications.
_IS_REMOVED = "ancestor::w:del or ancestor::w:moveFrom or ancestor::*[local-name()='Fallback']"
_VISIBLE_RUNS = etree.XPath(
    f"(.//w:r[not(ancestor::m:oMath)] | .//m:oMath)[not({_IS_REMOVED} or w:rPr/w:vanish{_ENABLED})]", namespaces=nsmap
)
_MATH = qn("m:oMath")
_SCRIPT_CONVERTERS = {"superscript": to_superscript, "subscript": to_subscript}


@cache
def _qualify_path(*tags: str) -> str:
    return "/".join(qn(f"w:{tag}") for tag in tags)


def _get_value(element: _Element, *path: str) -> str | None:
    """Return the `w:val` attribute at `path` under `element`: "" if it is unset, None if there is no such child."""
    child = None if element is None else element.find(_qualify_path(*path))
    return None if child is None else str(child.get(_qualify_path("val"), ""))


def _index_children(root: _Element, tag: str, attribute: str) -> dict[str | None, _Element]:
    children = () if root is None else root.iterchildren(_qualify_path(tag))
    return {child.get(_qualify_path(attribute)): child for child in children}


def _get_inherited_value(chain: list[_Element], *path: str) -> str | None:
    return next((value for element in chain if (value := _get_value(element, *path)) is not None), None)


def _is_enabled(value: str | None) -> bool:
    return value in ("", "1", "true", "on")


def _get_run_text(run: _Element) -> str:
    if run.tag == _MATH:
        return format_equation(run) + ("\n" if run.getparent().tag == qn("m:oMathPara") else "")
    if (fonts := run.find(_qualify_path("rPr", "rFonts"))) is not None:
        for text_element in run.iterchildren(_qualify_path("t")):
            text_element.text = decode_font_text(text_element.text or "", fonts.get(_qualify_path("ascii"), ""))
        fonts.clear()  # a text box's runs may be read twice
    for symbol_element in run.findall(_qualify_path("sym")):
        text = OxmlElement("w:t")
        text.text = decode_symbol(
            symbol_element.get(_qualify_path("font"), ""), int(symbol_element.get(_qualify_path("char"), "0"), 16)
        )
        run.replace(symbol_element, text)
    return str(run.text)


def _format_number(number: int, style: str) -> str:
    if style.endswith("Letter"):
        text = chr(ord("a") + (number - 1) % 26) * min((number + 25) // 26, 9)
    elif style.endswith("Roman"):
        text = to_roman(number)
    else:
        text = f"{number:02}" if style == "decimalZero" else str(number)
    return text.upper() if style.startswith("upper") else text


class _Numbering:
    """Computes clause numbers, which cross-references cite. Word stores only the numbering rules."""

    def __init__(self, root: _Element) -> None:
        self._lists, self._schemes = (
            _index_children(root, "num", "numId"),
            _index_children(root, "abstractNum", "abstractNumId"),
        )
        self._counts: dict[str | None, dict[int, int]] = {}
        self._started_levels: set[tuple[str | None, int]] = set()

    def generate_label(self, list_id: str | None, depth: int) -> str:
        """Advance the counter of `list_id` at `depth`, and return the paragraph's label."""
        scheme_id = _get_value(self._lists.get(list_id), "abstractNumId")
        levels = _index_children(self._schemes.get(scheme_id), "lvl", "ilvl")
        overrides = _index_children(self._lists.get(list_id), "lvlOverride", "ilvl")
        for override in overrides.values():
            levels |= _index_children(override, "lvl", "ilvl")
        if (level := levels.get(str(depth))) is None:
            return ""
        if _get_value(level, "numFmt") == "bullet":
            return "- "

        def get_start_value(level_index: int) -> int:
            return int(_get_value(levels.get(str(level_index)), "start") or 1)

        counts = {
            level_index: count for level_index, count in self._counts.get(scheme_id, {}).items() if level_index <= depth
        }
        restart = (
            None if (list_id, depth) in self._started_levels else _get_value(overrides.get(str(depth)), "startOverride")
        )
        counts[depth] = int(restart) if restart else counts.get(depth, get_start_value(depth) - 1) + 1
        self._counts[scheme_id] = counts
        self._started_levels.add((list_id, depth))

        def format_placeholder(match: re.Match[str]) -> str:
            level_index = int(match[1]) - 1
            style = (
                "decimal"
                if _get_value(level, "isLgl") is not None
                else _get_value(levels.get(str(level_index)), "numFmt")
            )
            return _format_number(counts.setdefault(level_index, get_start_value(level_index)), style or "decimal")

        return (re.sub(r"%(\d)", format_placeholder, _get_value(level, "lvlText") or "") + " ").lstrip()


class _Reader:
    def __init__(self, data: bytes) -> None:
        document = docx.Document(BytesIO(data))
        related_parts = {
            relationship.reltype: relationship.target_part
            for relationship in document.part.rels.values()
            if not relationship.is_external
        }

        def parse_part(relationship_type: str) -> _Element:
            return parse_xml(related_parts[relationship_type].blob) if relationship_type in related_parts else None

        self.body = document.element.body
        self._styles = _index_children(document.styles.element, "style", "styleId")
        self._numbering = _Numbering(parse_part(RELATIONSHIP_TYPE.NUMBERING))
        self._note_texts = {
            "footnoteReference": _index_children(parse_part(RELATIONSHIP_TYPE.FOOTNOTES), "footnote", "id"),
            "endnoteReference": _index_children(parse_part(RELATIONSHIP_TYPE.ENDNOTES), "endnote", "id"),
        }

    def iter_blocks(self, parent: _Element) -> Iterator[str]:
        """Yield each paragraph and table under `parent` as Markdown."""
        pending_text = ""
        for child in parent:
            if child.tag == _qualify_path("p"):
                pending_text += self._format_paragraph(child)
                # If a paragraph mark is deleted, the text continues in the next paragraph.
                if all(_get_value(child, "pPr", "rPr", change) is None for change in ("del", "moveFrom")):
                    prefix = self._generate_prefix(child)
                    if pending_text.strip() or prefix.strip("#- "):
                        yield (prefix + pending_text.strip()).strip()
                    pending_text = ""
            elif child.tag == _qualify_path("tbl"):
                yield self._format_table(child)
            elif child.tag not in (_qualify_path("del"), _qualify_path("moveFrom")):
                yield from self.iter_blocks(child)
        if pending_text.strip():
            yield pending_text.strip()

    def _format_table(self, table: _Element) -> str:
        rows = [
            [" ".join(" ".join(self.iter_blocks(cell)).split()) for cell in row.xpath("w:tc | w:sdt/w:sdtContent/w:tc")]
            for row in table.xpath("(w:tr | w:sdt//w:sdtContent/w:tr)[not(w:trPr/w:del)]")
        ]
        rows[1:1] = [["---"] * len(first) for first in rows[:1]]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)

    def _format_paragraph(self, paragraph: _Element) -> str:
        fragments = []
        for is_italic, runs in groupby(_VISIBLE_RUNS(paragraph), lambda run: _is_enabled(_get_value(run, "rPr", "i"))):
            text = "".join(
                self._format_runs(list(run_group), *formatting)
                for formatting, run_group in groupby(runs, self._get_run_formatting)
            )
            fragments.append(wrap_in_marker(text, "*") if is_italic else text)
        return "".join(fragments)

    def _get_run_formatting(self, run: _Element) -> tuple[bool, str | None]:
        """Return whether `run` is struck through, and its vertical alignment."""
        if run.find(_qualify_path("rPr")) is None:
            return False, None
        chain = self._get_style_chain(run, "rPr", "rStyle")
        is_struck = any(_is_enabled(_get_inherited_value(chain, "rPr", tag)) for tag in ("strike", "dstrike"))
        return is_struck, _get_inherited_value(chain, "rPr", "vertAlign")

    def _format_runs(self, runs: list[_Element], is_struck: bool, alignment: str | None) -> str:
        if alignment in _SCRIPT_CONVERTERS:
            text = _SCRIPT_CONVERTERS[alignment]("".join(map(_get_run_text, runs))) + "".join(
                map(self._pop_notes, runs)
            )
        else:
            text = "".join(_get_run_text(run) + self._pop_notes(run) for run in runs)
        return wrap_in_marker(text, "~~") if is_struck else text

    def _pop_notes(self, run: _Element) -> str:
        notes = (
            texts.pop(note_id, ())
            for tag, texts in self._note_texts.items()
            for note_id in _index_children(run, tag, "id")
        )
        return "".join(f"^[{' '.join(self.iter_blocks(note))}]" for note in notes)

    def _get_style_chain(self, element: _Element, *path: str) -> list[_Element]:
        """Return `element`, its style, and that style's ancestors, in order of precedence."""
        chain = [element]
        style = self._styles.get(_get_value(element, *path))
        while style is not None and style not in chain:
            chain.append(style)
            style = self._styles.get(_get_value(style, "basedOn"))
        return chain

    def _generate_prefix(self, paragraph: _Element) -> str:
        get_inherited = partial(_get_inherited_value, self._get_style_chain(paragraph, "pPr", "pStyle"))
        heading = re.fullmatch(r"heading ([1-6])", (get_inherited("name") or "").lower())
        label = self._numbering.generate_label(
            get_inherited("pPr", "numPr", "numId"), int(get_inherited("pPr", "numPr", "ilvl") or 0)
        )
        return ("#" * int(heading[1]) + " " if heading else "") + label


def convert_word(data: bytes, location: str) -> str:
    """Return the .docx file in `data` as Markdown. `location` identifies the file in error messages."""
    reader = _Reader(data)
    if reader.body.xpath("count(.//w:p)") > MAX_PARAGRAPHS:
        raise BenchError(f"{location}: the document exceeds the limit of {MAX_PARAGRAPHS:,} paragraphs. Split it.")
    return "\n\n".join(reader.iter_blocks(reader.body))
