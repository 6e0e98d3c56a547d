"""Operators that remove a defense against a timing attack or an injection."""

import re
from collections.abc import Iterator

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.checks import get_negated_operand
from flawbench.planting.operators.code.nodes import DOTTED_NAME, Node, get_span
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

# Only languages whose equality operator compares strings by value.
_CONSTANT_TIME_CALL = r"[\w.:\\]*(?:compare_digest|constant_time_compare|hash_equals|secure_compare)\("
_SECRET_NAME = r"(?i)sig|mac|token|digest|secret|hash|password"
_ESCAPING_CALL = re.compile(
    r"[\w.:\\]*(?<![a-zA-Z])(?:escape|escape_?[hH]tml|html_?[eE]scape|EscapeString|htmlspecialchars|HtmlEncode)"
    rf"\((?P<value>{DOTTED_NAME})\)"
)
_HTML_TAG = r"</?(?:a|b|p|li|td|div|span|title|pre|code|h[1-6])[ >]"


@operator(
    id="timing-unsafe-comparison",
    kind="timing-attack",
    roles="call",
    requirement="a constant-time comparison of a signature, a token or a hash",
    examples=(
        "py: def f(signature):\n    return «hmac.compare_digest(signature, hmac.digest(k, m))"
        "→signature == hmac.digest(k, m)»",
        "py: if «not compare_digest(token, expected)→token != expected»:\n    deny()",
        "php: <?php if («hash_equals($mac, $given)→$mac === $given») allow();",
        "py: ok = compare_digest(a, b)",
    ),
)
def remove_constant_time_comparison(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace a constant-time comparison of a secret with the equality operator."""
    if not re.match(_CONSTANT_TIME_CALL, code.text[get_span(node).start : get_span(node).start + 80]):
        return
    arguments, parent = code.get_children(node.field("arguments")), node.parent()
    if len(arguments) != 2 or not parent or not re.search(_SECRET_NAME, " ".join(map(code.get_masked_text, arguments))):
        return
    is_negated = get_negated_operand(parent) is not None
    symbol = ("!=" if is_negated else "==") + "=" * (code.grammar.parser == "php")
    target = get_span(parent if is_negated else node)
    yield make_proposal(
        [make_splice(target, f"{arguments[0].text()} {symbol} {arguments[1].text()}")],
        [code.get_line_span(target.start)],
        f"{code.format_quote(arguments[0])} is compared with `{symbol}`, which is not constant-time, so timing "
        "leaks the secret.",
        "timing attack, constant time, side channel, compare_digest",
    )


@operator(
    id="removed-escaping",
    kind="html-injection",
    roles="call",
    requirement="a value that is escaped on the line that writes it into HTML",
    examples=(
        'py: def f(name):\n    return "<p>" + «escape(name)→name» + "</p>"',
        "js: const row = `<td>${«escapeHtml(user.name)→user.name»}</td>`;",
        "py: pattern = re.escape(name) + '<p>'",
        "py: text = escape(name)",
    ),
)
def remove_escaping(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Write a value into HTML without its escaping call."""
    match = _ESCAPING_CALL.fullmatch(code.text, *get_span(node))
    if not match or re.match(r"(?i)(?:re|regexp?)\.", match[0]):
        return
    for tag in code.find_matches(_HTML_TAG, code.get_line_span(match.start())):
        yield make_proposal(
            [make_splice(node, match["value"])],
            [Span(*tag.span())],
            f"`{match['value']}` is written into HTML without escaping, which allows cross-site scripting.",
            "XSS, cross-site scripting, unescaped, HTML injection, not escaped",
        )
        return
