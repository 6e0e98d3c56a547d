"""Gives a formula one form, whether it is written in LaTeX, in Unicode symbols or in plain text."""

import re
import unicodedata

# Each symbol, with the LaTeX commands that produce it.
_COMMANDS_BY_SYMBOL = {
    "≤": "le leq leqslant", "≥": "ge geq geqslant", "≠": "ne neq", "<": "lt langle", ">": "gt rangle", "±": "pm",
    "→": "to rightarrow longrightarrow mapsto", "←": "gets leftarrow", "⇒": "implies Rightarrow Longrightarrow",
    "⇔": "iff Leftrightarrow Longleftrightarrow", "∞": "infty", "=": "coloneqq triangleq", "t": "top intercal",
    "ε": "varepsilon", "φ": "varphi", "θ": "vartheta", "l": "ell", "∧": "land", "∨": "lor", "∅": "varnothing",
}  # fmt: skip
_SYMBOLS_BY_COMMAND = {name: symbol for symbol, names in _COMMANDS_BY_SYMBOL.items() for name in names.split()}
# A symbol becomes the name of its LaTeX command, or its plain-text form. Multiplication is often left implicit.
_SYMBOL_SPELLINGS = {
    "≤": "<=", "≥": ">=", "⩽": "<=", "⩾": ">=", "⟨": "<", "⟩": ">", "→": ">", "←": "<", "⇒": "=>", "⇔": "<=>",
    "±": "+/", "∞": "infinity", "≈": "approx", "≡": "equiv", "∝": "propto", "∈": "in", "⊂": "subset", "⊆": "subseteq",
    "∪": "cup", "∩": "cap", "∑": "sum", "σ": "sigma", "λ": "lambda", "∏": "prod", "∫": "int", "√": "sqrt",
    "∂": "partial", "∇": "nabla", "∀": "forall", "∃": "exists", "∘": "circ", "⊙": "odot", "⊗": "otimes", "⊕": "oplus",
    "∅": "emptyset", "∧": "wedge", "∨": "vee", "⊤": "t", "\u0338": "\ue002",
    **dict.fromkeys("×·⋅∗⋆∼‖∥∣", ""),
}  # fmt: skip
_LAYOUT_COMMAND = re.compile(
    r"(?:math|text)[a-z]*|[bB]igg?[lrm]?|[dt]?frac|(?:wide)?(?:hat|tilde)|(?:over|under)(?:line|brace|set)|bar|vec"
    r"|operatorname|boldsymbol|bm|bf|rm|it|emph|mbox|left|right|q?quad|(?:no)?limits|displaystyle|nonumber"
    r"|[lc]?dots|times|cdot|ast|star|sim|prime|mid|[lr]?[vV]ert|colon"
)
_MARKUP = re.compile(
    r"(?=[\\<( *_{×·⋅x])(?:"  # the possible first characters, which spares most positions the alternatives
    r"(?<=\d) ?(?P<product>[×·⋅*x]|\\times|\\cdot) ?(?=\d)"
    # PDF converters italicize the separator of a number, as in `0 _._ 5`. LaTeX braces it.
    r"|(?<=\d) ?[*_{]{1,2}(?P<separator>[.,])[*_}]{1,2} ?(?=\d)"
    r"|\\(?:tag|label|begin|end|[hv]space)\*?\{[^{}]{0,80}\}|\\(?P<command>[a-zA-Z]+)|\\[!,;:]"
    r"|</?(?:sup|sub|span|i|b|em|strong|br|math)\b[^<>]{0,200}>|(?<=\])\((?:#|https?://)[^()\s]{0,300}\))"
)
_GREEK_LETTER_NAME = re.compile(r"GREEK SMALL LETTER (\w+)")
DECIMAL_POINT_PLACEHOLDER = "\ue000"
_PRODUCT_PLACEHOLDER = "\ue001"


def remove_markup(text: str) -> str:
    """Replace LaTeX commands, HTML tags and link targets with their symbols or spaces, preserving the length."""
    return _MARKUP.sub(_replace_markup, text)


def _replace_markup(match: re.Match[str]) -> str:
    replacement = (
        DECIMAL_POINT_PLACEHOLDER if match["separator"] == "." else _PRODUCT_PLACEHOLDER if match["product"] else ""
    )
    if (command := match["command"]) and not _LAYOUT_COMMAND.fullmatch(command):
        replacement = _SYMBOLS_BY_COMMAND.get(command, command)
    return replacement.ljust(len(match[0]))


def spell_symbol(character: str) -> str:
    """Return the plain-text form of a case-folded mathematical symbol or Greek letter; otherwise `character`."""
    if character in _SYMBOL_SPELLINGS:
        return _SYMBOL_SPELLINGS[character]
    match = _GREEK_LETTER_NAME.fullmatch(unicodedata.name(character, ""))
    return match[1].lower() if match else character
