"""Conversion of Word equations and symbol-font characters to text."""

from docx.oxml.ns import qn
from lxml import etree

from flawbench.documents.notation import format_fraction, format_operand, format_root, to_subscript, to_superscript

UNKNOWN_SYMBOL = "[symbol]"

_PRIVATE_USE_OFFSET = 0xF000  # Word may add this to a character's code in a symbol font
_SYMBOL_ROWS = {
    0x20: " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼",
    0xA0: "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑",
}
_FONTS = {
    "symbol": {
        code: character for first_code, row in _SYMBOL_ROWS.items() for code, character in enumerate(row, first_code)
    },
    "wingdings": {0x20: " ", 0x6F: "☐", 0xA8: "☐", 0xE0: "→", 0xFB: "✗", 0xFC: "✓", 0xFD: "☒", 0xFE: "☑"},
}
_REMOVED_TAGS = (qn("w:del"), qn("w:moveFrom"))
_SEPARATORS = {"m": "; ", "mr": ", ", "eqArr": "; "}


def decode_symbol(font: str, code: int) -> str:
    """Return the Unicode character for `code` in `font`, or `UNKNOWN_SYMBOL`."""
    if font.lower() in _FONTS:
        return _FONTS[font.lower()].get(code % _PRIVATE_USE_OFFSET, UNKNOWN_SYMBOL)
    return chr(code) if 0x100 <= code < 0xD800 else UNKNOWN_SYMBOL


def decode_font_text(text: str, font: str) -> str:
    """Convert `text` in a symbol `font` to Unicode. For example, "m" in the Symbol font is the micro sign."""
    if font.lower() not in _FONTS:
        return text
    return "".join(
        decode_symbol(font, ord(character)) if 0x20 <= ord(character) % _PRIVATE_USE_OFFSET <= 0xFF else character
        for character in text
    )


def format_equation(element: etree._Element) -> str:
    """Return an Office Math `element` as one line of text."""
    name = etree.QName(element).localname
    if name == "t":
        return element.text or ""
    if element.tag in _REMOVED_TAGS or name.endswith("Pr"):
        return ""
    children = [(etree.QName(child).localname, format_equation(child)) for child in element.iterchildren("*")]
    parts = dict(children)

    def get_property(key: str, default: str) -> str:
        property_element = element.find(f"{qn(f'm:{name}Pr')}/{qn(f'm:{key}')}")
        return default if property_element is None else property_element.get(qn("m:val"), default)

    base = parts.get("e", "")
    scripts = to_subscript(parts.get("sub", "")) + to_superscript(parts.get("sup", ""))
    match name:
        case "f" if get_property("type", "bar") == "noBar":
            return f"{parts.get('num', '')}; {parts.get('den', '')}"
        case "f":
            return format_fraction(parts.get("num", ""), parts.get("den", ""))
        case "sSup" | "sSub" | "sSubSup":
            return base + scripts
        case "sPre":
            return scripts + base
        case "rad":
            return format_root(base, parts.get("deg", ""))
        case "nary":
            return f"{get_property('chr', '∫')}{scripts} {base}"
        case "d":
            inner = get_property("sepChr", "|").join(text for tag, text in children if tag == "e")
            return get_property("begChr", "(") + inner + get_property("endChr", ")")
        case "func":
            return f"{parts.get('fName', '')} {format_operand(base)}"
        case "limLow" | "limUpp":
            return base + (to_subscript if name == "limLow" else to_superscript)(parts.get("lim", ""))
        case "acc" | "bar":
            return format_operand(base) + get_property("chr", "\u0302" if name == "acc" else "\u0305")
    return _SEPARATORS.get(name, "").join(text for tag, text in children if not tag.endswith("Pr"))
