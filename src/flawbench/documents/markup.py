"""Conversion of HTML to Markdown."""

import re
from collections.abc import Callable
from typing import Any

import lxml.html
from lxml import etree
from markdownify import MarkdownConverter

from flawbench.core.errors import BenchError
from flawbench.core.files import decode_file
from flawbench.documents.notation import (
    format_fraction,
    format_root,
    to_roman,
    to_subscript,
    to_superscript,
    wrap_in_marker,
)
from flawbench.documents.styles import StyleSheet

MAX_DEPTH = 200

# The EPUB and DPUB-ARIA vocabularies, EPUB 2 guide types, and Project Gutenberg's class.
NON_BODY_ROLES = frozenset(
    {"frontmatter", "backmatter", "cover", "titlepage", "title-page", "halftitlepage", "copyright-page",
     "toc", "dedication", "imprint", "colophon", "acknowledgments", "acknowledgements", "pagebreak",
     "pagenum", "pg-boilerplate"}
)  # fmt: skip
_DROPPED_TAGS = frozenset(
    {"head", "script", "style", "nav", "noscript", "template", "svg", "img", "del", "annotation", "annotation-xml"}
)
_VERTICAL_ALIGN_TAGS = {"super": "sup", "sub": "sub"}
_MATHML_FORMATTERS: dict[tuple[str, int], Callable[..., str]] = {
    ("msup", 2): lambda base, superscript: base + to_superscript(superscript),
    ("msub", 2): lambda base, subscript: base + to_subscript(subscript),
    ("msubsup", 3): lambda base, subscript, superscript: base + to_subscript(subscript) + to_superscript(superscript),
    ("mfrac", 2): format_fraction,
    ("mroot", 2): format_root,
}
_LIST_TYPES = {"decimal": "1", "lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A",
               "lower-roman": "i", "upper-roman": "I"}  # fmt: skip
_LABEL_ATTRIBUTE = "data-flawbench-label"
_XML_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*>")
_SELF_CLOSING_TAG = re.compile(r"<(title|script|style)\b[^<>]*/>")  # valid XHTML, but HTML treats it as unclosed


class _Converter(MarkdownConverter):
    def convert_sup(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return to_superscript(text)

    def convert_sub(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return to_subscript(text)

    def convert_strike(self, el: Any, text: str, parent_tags: set[str]) -> str:
        return text if {"s", "strike"} & parent_tags else wrap_in_marker(text, "~~")

    def convert_li(self, el: Any, text: str, parent_tags: set[str]) -> str:
        label = el.get(_LABEL_ATTRIBUTE, "-") + " "
        return label + text.strip().replace("\n", "\n" + " " * len(label)) + "\n" if text.strip() else "\n"


_CONVERTER = _Converter(
    heading_style="atx",
    bullets="-",
    strip=["a"],
    escape_asterisks=False,
    escape_underscores=False,
    table_infer_header=True,
    wrap=True,
    wrap_width=None,
    bs4_options="lxml",
)


def convert_html(data: bytes, location: str, read_style_sheet: Callable[[str], str] = lambda href: "") -> str:
    """Convert the HTML in `data` to Markdown. `read_style_sheet(href)` returns the CSS of a linked style sheet."""
    source = _SELF_CLOSING_TAG.sub("", _XML_DECLARATION.sub("", decode_file(data, location).text))
    parser = lxml.html.HTMLParser(huge_tree=True)
    page = lxml.html.document_fromstring(source if source.strip() else "<p></p>", parser)
    # The parser silently drops all content after it reaches its depth limit.
    fatal_errors = parser.error_log.filter_from_fatals()
    sheets = page.xpath("(//style | //link[@rel='stylesheet'])[not(@media) or @media='all' or @media='screen']")
    styles = StyleSheet("\n".join(sheet.text or read_style_sheet(sheet.get("href", "")) for sheet in sheets))
    for element in page.xpath("//*")[1:]:
        roles = f"{element.get('epub:type', '')} {element.get('role', '').removeprefix('doc-')}".split()
        roles += {"pg-boilerplate", "pagenum"}.intersection(element.get("class", "").split())
        if element.tag == "img" and re.fullmatch(r"\W?[^\W\d_]", initial := element.get("alt", "")):
            element.tag, element.text = "span", initial  # a drop capital
        if element.tag in _DROPPED_TAGS or element.get("hidden") is not None or not NON_BODY_ROLES.isdisjoint(roles):
            element.drop_tree()
        elif style := styles.compute_style(element):
            _apply_style(style, element)
    etree.strip_tags(page, "span", "abbr", "font")  # they do not affect the text, and slow the converter
    if fatal_errors or page.xpath("/*" * MAX_DEPTH):
        raise BenchError(f"{location}: tags nest over {MAX_DEPTH} deep. Close them, or save the file as plain text.")
    for ordered_list in page.iter("ol"):
        _label_list_items(ordered_list)
    for math_element in reversed(page.xpath("//math//*")):
        _flatten_mathml(math_element)
    return _CONVERTER.convert(lxml.html.tostring(page, encoding="unicode")).strip()


def _apply_style(style: dict[str, str], element: lxml.html.HtmlElement) -> None:
    """Express `style` as tags on `element`. A hidden `<body>` is kept: it is hidden only until a script shows it."""
    if element.tag != "body" and (style.get("display") == "none" or style.get("visibility") == "hidden"):
        element.drop_tree()
        return
    if list_type := next(filter(None, map(_LIST_TYPES.get, style.get("list-style", "").split())), None):
        element.set("type", list_type)
    if element.tag in ("span", "a", "small", "font", "i", "em", "b", "strong"):
        element.tag = _VERTICAL_ALIGN_TAGS.get(style.get("vertical-align", ""), element.tag)
    if "line-through" in style.get("text-decoration", "") and element.tag not in ("ol", "ul", "table", "tr"):
        strike_element = element.makeelement("strike")
        strike_element.text, element.text = element.text, None
        strike_element.extend(list(element))
        element.append(strike_element)


def _label_list_items(ordered_list: lxml.html.HtmlElement) -> None:
    """Label each item of `ordered_list` as a browser does, because the text may cite "paragraph (b)"."""

    def parse_integer(value: str | None, default: int) -> int:
        return int(value) if value and re.fullmatch(r" *-?\d{1,9} *", value) else default

    items = ordered_list.xpath("li | div/li")
    step = 1 if ordered_list.get("reversed") is None else -1
    number = parse_integer(ordered_list.get("start"), 1 if step == 1 else len(items)) - step
    for item in items:
        number, list_type = (
            parse_integer(item.get("value"), number + step),
            item.get("type") or ordered_list.get("type", "1"),
        )
        label = {"a": _to_letters, "i": to_roman}.get(list_type.lower(), str)(number) if number > 0 else str(number)
        item.set(_LABEL_ATTRIBUTE, f"{label.upper() if list_type.isupper() else label}.")


def _to_letters(number: int) -> str:
    return _to_letters((number - 1) // 26) + chr(ord("a") + (number - 1) % 26) if number else ""


def _flatten_mathml(element: lxml.html.HtmlElement) -> None:
    """Replace the content of a MathML `element` with text. Its children must already be flattened."""
    parts = [child.text_content().strip() for child in element.iterchildren("*")]
    formatter = _MATHML_FORMATTERS.get((str(element.tag), len(parts)))
    text = formatter(*parts) if formatter else "".join(parts) or element.text_content()
    element.clear(keep_tail=True)
    element.text = format_root(text) if element.tag == "msqrt" else text
