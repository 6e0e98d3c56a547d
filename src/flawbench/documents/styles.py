"""The subset of CSS that affects a page's text: visibility, strikethrough, vertical alignment and list numbering."""

import re
from collections import defaultdict

from lxml.html import HtmlElement

_DECLARATION = re.compile(
    r"(?<![\w-])(display|visibility|text-decoration|vertical-align|list-style)(?:-line|-type)?\s*:([^;!]*)"
)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_SIMPLE_SELECTOR = re.compile(r"[\w-]*(?:[.#][\w-]+)?")
_SELECTOR_NAME = re.compile(r"[.#]?[\w-]+")


def _parse_declarations(css: str) -> dict[str, str]:
    return {name: value.strip() for name, value in _DECLARATION.findall(css.lower())}


class StyleSheet:
    """Resolves rules whose selector is a single tag, class or id.

    A property that a more complex rule may override is left unset, so that no visible text is dropped.
    """

    def __init__(self, css: str) -> None:
        self._rules: dict[str, dict[str, str]] = defaultdict(dict)
        self._possible_overrides: dict[tuple[str, str], set[str]] = defaultdict(set)
        open_selectors: list[str] = []
        tokens = re.split(r"([{}])", _COMMENT.sub("", css))
        for text, brace in zip(tokens[::2], tokens[1::2], strict=False):
            if brace == "{":
                open_selectors.append(text.rpartition(";")[2])
            elif open_selectors:
                for selector in open_selectors.pop().split(","):
                    self._add_rule(selector.strip(), _parse_declarations(text), is_conditional=bool(open_selectors))

    def _add_rule(self, selector: str, declarations: dict[str, str], is_conditional: bool) -> None:
        if _SIMPLE_SELECTOR.fullmatch(selector) and not is_conditional:
            self._rules[selector] |= declarations
        elif declarations:
            for name in _SELECTOR_NAME.findall(re.split(r"[\s>+~]", selector)[-1]):
                for property_name, value in declarations.items():
                    self._possible_overrides[name, property_name].add(value)

    def compute_style(self, element: HtmlElement) -> dict[str, str]:
        """Return the properties that apply to `element` unambiguously, including those of its inline style."""
        tag = str(element.tag)
        names = [f".{class_name}" for class_name in element.get("class", "").split()]
        names += [f"#{element_id}" for element_id in element.get("id", "").split()]
        values = defaultdict(set)
        for selector in (*names, *(tag + name for name in names)):
            for property_name, value in self._rules.get(selector, {}).items():
                values[property_name].add(value)
        values |= {
            property_name: {value}
            for property_name, value in self._rules.get(tag, {}).items()
            if property_name not in values
        }
        for property_name, candidates in values.items():
            candidates.update(*(self._possible_overrides.get((name, property_name), ()) for name in (tag, *names)))
        unambiguous = {
            property_name: candidates.pop() for property_name, candidates in values.items() if len(candidates) == 1
        }
        return unambiguous | _parse_declarations(element.get("style", ""))
