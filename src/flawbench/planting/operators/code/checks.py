"""Recognizes conditions that guard a later use of a value, which is the most common witness in code."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.code.nodes import DOTTED_NAME, Node, get_span, split_binary, strip_parentheses
from flawbench.planting.operators.code.parsed import MAX_WITNESS_DISTANCE, ParsedCode

AND_OPERATORS, OR_OPERATORS = ("and", "&&"), ("or", "||")
NULL_LITERAL = r"(?:None|null|undefined|nil|NULL|nullptr)"
LENGTH_EXPRESSION = (
    rf"(?:(?:len|\\?count)\((?P<argument>{DOTTED_NAME})\)"
    rf"|(?P<receiver>{DOTTED_NAME})\.(?:length(?:\(\))?|size(?:\(\))?|len\(\)|Length|Count))"
)
# In patterns for `ParsedCode.search_name`, `§+` matches the name that is searched for.
ASSIGNMENT = r"§+(?:, *[\w.]+)* *(?::=|[|?&]*=(?!=))|\b(?:for|as) +§+"

DEREFERENCE = r"§+(?:(?:\.(?!\.)|->)[\w$]+|\[|\()|\b(?:len|iter)\(§+\)|\bfor [\w, ]+ (?:in|of) §+(?=[:)\]])"
END_ELEMENT_ACCESS = r"§+(?:\[(?:0|-1|(?:len\(§+\)|§+\.l\w+(?:\(\))?) ?- ?1)\]|\.(?:get|charAt)\(0\))"
_LENGTH_TEST = r"(?:len\(§+\)|§+\.(?:len|size)\w*(?:\(\))?) *(?:[=!]=|[<>])|§+\.is_?[eE]mpty|\b(?:switch|match)\b.*§"
_READ_ACCESS = r"§+(?! *=[^=])"
_REASSIGNMENT_OR_TEST = (
    rf"{ASSIGNMENT}|(?:\b(?:if|elif|while|assert|not|and|or|typeof|isinstance|hasattr)\b|!|&&|\|\|)[ (]*§+"
    r"(?![.\[(§]|->)|§+ *(?:&&|\|\||\?(?!\.)|[=!]=|(?:is|and|or|instanceof)\b)|&§"
)

# Answer-key keywords for an unguarded use, by `Check.failure_state`.
CRASH_KEYWORDS = {
    "null": "null check, dereference, undefined, AttributeError, TypeError, NullPointerException, panics",
    "empty": "empty, IndexError, NoSuchElementException, panics",
    "zero": "division by zero, ZeroDivisionError",
}
_OPPOSITE_OPERATORS = {"==": "!=", "===": "!==", "is": "is not", "in": "not in", "<": ">=", ">": "<="}
_OPPOSITE_OPERATORS |= {opposite: symbol for symbol, opposite in _OPPOSITE_OPERATORS.items()}
_OPPOSITE_METHODS = {"is_some": "is_none", "is_none": "is_some", "is_ok": "is_err", "is_err": "is_ok"}


class _Idiom(NamedTuple):
    """A common form of guard condition, and the use that it guards."""

    condition: str  # regex for the normalized condition; group `value` is the checked expression
    safe_value: bool  # the value of the condition for which the use succeeds
    failure_state: str  # the state of the subject otherwise; appears in answer keys
    use_pattern: str  # pattern for `ParsedCode.search_name`
    subject: str = "{value}"  # format string for the expression that `use_pattern` searches for


_VALUE, _KEY = rf"(?P<value>{DOTTED_NAME})", r"(?P<key>[\w.$]+|\"[^\"]*\"|'[^']*')"
_TRUTHINESS_IDIOM = _Idiom(_VALUE, True, "null", DEREFERENCE)
_IDIOMS = (
    _Idiom(rf"{_VALUE} (?:is|===?) {NULL_LITERAL}", False, "null", DEREFERENCE),
    _Idiom(rf"(?P<value>{DOTTED_NAME}\.get[A-Z]\w*\(\)) == null", False, "null", DEREFERENCE),
    _Idiom(rf"{NULL_LITERAL} ===? {_VALUE}", False, "null", DEREFERENCE),
    _Idiom(rf"{_VALUE}\.nil\?", False, "null", DEREFERENCE),
    _Idiom(rf"\\?isset\((?P<value>{DOTTED_NAME}\[{_KEY}\])\)", True, "missing", _READ_ACCESS),
    _Idiom(rf"{_VALUE}\.isPresent\(\)", True, "empty", r"§+\.get\(\)"),
    _Idiom(rf"{_VALUE}\.hasNext\(\)", True, "empty", r"§+\.next\(\)"),
    _Idiom(rf"typeof {_VALUE} ===? .undefined.", False, "null", DEREFERENCE),
    _Idiom(rf"{_VALUE}\.is_some\(\)", True, "null", r"§+(?:\.as_\w+\(\))?\.(?:unwrap|expect)\("),
    _Idiom(rf"{_VALUE}\.is_none\(\)", False, "null", r"§+(?:\.as_\w+\(\))?\.(?:unwrap|expect)\("),
    _Idiom(rf"{_VALUE}\.(?:isEmpty|is_empty|empty)\(\)", False, "empty", END_ELEMENT_ACCESS),
    _Idiom(rf"{LENGTH_EXPRESSION} ===? 0", False, "empty",
           rf"{END_ELEMENT_ACCESS}|/ *(?:\w+\()?(?:len\(§+\)|§+\.(?:len|size))"),
    _Idiom(rf"{_VALUE} ===? (?:\"\"|'')", False, "empty", END_ELEMENT_ACCESS),
    _Idiom(rf"{LENGTH_EXPRESSION}(?: > 0)?", True, "empty", END_ELEMENT_ACCESS),
    _Idiom(rf"{_VALUE} ===? 0", False, "zero", r"[/%] *(?:\w+\()?§+(?![.§\[(])"),
    _Idiom(rf"{_VALUE} ===? -1", False, "-1", r"(?:\[|\b(?:substring|slice|splice|charAt)\()(?:\w*[,:] ?)?§+(?![.(])"),
    _Idiom(rf"{_KEY} in {_VALUE}", True, "missing", _READ_ACCESS, "{value}[{key}]"),
    _Idiom(rf"{_VALUE}\.(?:has|containsKey)\({_KEY}\)", True, "missing", _READ_ACCESS, "{value}.get({key})"),
    _Idiom(rf"hasattr\({_VALUE}, .(?P<key>\w+).\)", True, "missing", _READ_ACCESS, "{value}.{key}"),
    _Idiom(rf"typeof {_VALUE} ===? .function.|(?:callable|isFunction)\((?P<argument>{DOTTED_NAME})\)", True,
           "not callable", r"§+(?:\.call|\.apply)?\("),
    _Idiom(rf"Array\.isArray\({_VALUE}\)", True, "of the wrong type", r"§+\.(?:map|forEach|join|push|filter)\("),
    _Idiom(rf"typeof {_VALUE} ===? .string.|isinstance\((?P<argument>{DOTTED_NAME}), str\)", True, "of the wrong type",
           r"§+\.(?:encode|split|lower|strip|trim|toLowerCase|startswith|startsWith|replace)\("),
    _Idiom(rf"isinstance\({_VALUE}, str\)", False, "of the wrong type", r"§+\.decode\("),
    _Idiom(rf"isinstance\({_VALUE}, (?:bytes|dict|Mapping)\)", True, "of the wrong type",
           r"§+\.(?:decode|items|get|keys|values)\("),
    _Idiom(rf"{_VALUE} instanceof (?P<key>[\w.]+)", True, "of the wrong type", r"§+", "({key}) {value}"),
    _Idiom(rf"{_VALUE} instanceof (?P<key>[\w.]+)", True, "of the wrong type", r"§+", "({key}){value}"),
)  # fmt: skip


class Check(NamedTuple):
    """A condition that matched an `_Idiom`. `safe_value` accounts for any negation in the source."""

    subject: str
    safe_value: bool
    failure_state: str
    use_pattern: str


class Branch(NamedTuple):
    """An `if` statement or a conditional expression."""

    condition: Node
    consequence: Node
    regions: dict[bool, Span]  # by condition value: the code that runs only for that value


def get_negated_operand(node: Node) -> Node | None:
    """Return the operand of `node` if it is a `not` or `!` expression."""
    children = node.children()
    return children[1] if len(children) == 2 and children[0].text() in ("not", "!") else None


def normalize_condition(node: Node) -> tuple[str, bool]:
    """Return the text of `node` without negations, and whether that text is equivalent to `node`."""
    node, is_equivalent = strip_parentheses(node), True
    while operand := get_negated_operand(node):
        node, is_equivalent = strip_parentheses(operand), not is_equivalent
    if binary := split_binary(node):
        left, symbol, right = (part.text() for part in binary)
        is_negative = symbol in ("!=", "!==", "is not", "not in")
        return f"{left} {_OPPOSITE_OPERATORS[symbol] if is_negative else symbol} {right}", is_equivalent != is_negative
    return node.text(), is_equivalent


def find_check(code: ParsedCode, condition: Node) -> Check | None:
    """Return the first check that `condition` matches, or None."""
    return next(iter_checks(code, condition), None)


def iter_checks(code: ParsedCode, condition: Node) -> Iterator[Check]:
    """Yield a check for each idiom that `condition` matches."""
    text, is_equivalent = normalize_condition(condition)
    for idiom in (*_IDIOMS, _TRUTHINESS_IDIOM) if code.grammar.has_truthiness else _IDIOMS:
        if match := re.fullmatch(idiom.condition, text):
            groups = match.groupdict()
            value = groups.get("value") or groups.get("argument") or groups["receiver"]
            subject = idiom.subject.format(value=value, key=groups.get("key"))
            yield Check(subject, idiom.safe_value == is_equivalent, idiom.failure_state, idiom.use_pattern)


def find_guarded_use(code: ParsedCode, check: Check, region: Span) -> Span | None:
    """Return the first use of `check.subject` in `region` that depends on `check` alone."""
    use_span = code.search_name(
        check.subject, check.use_pattern, Span(region.start, min(region.end, region.start + MAX_WITNESS_DISTANCE))
    )
    if use_span is None:
        return None
    retest = code.search_name(
        check.subject, _REASSIGNMENT_OR_TEST, Span(region.start, code.get_line_span(use_span.end).end)
    )
    if check.failure_state == "empty" and code.search_name(
        check.subject, _LENGTH_TEST, Span(region.start, use_span.end)
    ):
        return None
    # In `x = x.strip()` the use is evaluated before the assignment.
    is_self_assignment = (
        retest
        and retest.start == code.get_line_span(use_span.start).start
        and code.get_masked_text(retest).endswith(" =")
    )
    return use_span if retest is None or is_self_assignment else None


def get_branch(code: ParsedCode, node: Node) -> Branch | None:
    """Return `node` as a `Branch`, or None if it has no condition or no consequence."""
    if (
        code.grammar.parser == "python"
        and node.kind() == "conditional_expression"
        and len(children := code.get_children(node)) == 3
    ):
        consequence, condition, else_expression = children
        return Branch(
            strip_parentheses(condition), consequence, {True: get_span(consequence), False: get_span(else_expression)}
        )
    condition_node, body = node.field("condition"), node.field("consequence") or node.field("body")
    alternative = node.field("alternative")
    if condition_node is None or body is None:
        return None
    end = get_span(node).end
    following_span = code.get_following_span(node) if code.has_final_exit(body) else Span(end, end)
    false_region = Span(get_span(alternative).start, end) if alternative else following_span
    return Branch(strip_parentheses(condition_node), body, {True: get_span(body), False: false_region})


def iter_terms(condition: Node, symbols: tuple[str, ...]) -> Iterator[Node]:
    """Yield the terms of `condition` that `symbols` join, such as `a`, `b` and `c` of `a and b and c`."""
    pending = [condition]
    while pending:
        term = strip_parentheses(pending.pop())
        if (binary := split_binary(term)) and binary.operator.text() in symbols:
            pending += [binary.right, binary.left]
        else:
            yield term


def iter_implied_terms(branch: Branch) -> Iterator[tuple[Node, bool]]:
    """Yield `(term, value)` for each term that must equal `value` whenever the whole condition does."""
    for value, symbols in ((True, AND_OPERATORS), (False, OR_OPERATORS)):
        for term in iter_terms(branch.condition, symbols):
            yield term, value


def invert_condition(code: ParsedCode, condition: Node) -> Splice | None:
    """Return the splice that negates `condition` idiomatically, or None if there is no idiomatic form."""
    if operand := get_negated_operand(condition):
        return Splice(get_span(condition), strip_parentheses(operand).text())
    text = condition.text()
    if binary := split_binary(condition):
        symbol = binary.operator.text()
        if symbol == "instanceof" or (symbol == "in" and code.grammar.negation == "!"):
            return Splice(get_span(condition), f"!({text})")
        if symbol == ">" and binary.right.text() == "0" and re.fullmatch(LENGTH_EXPRESSION, binary.left.text()):
            return Splice(get_span(binary.operator), "===" if "===" in code.text else "==")
        return Splice(get_span(binary.operator), _OPPOSITE_OPERATORS[symbol]) if symbol in _OPPOSITE_OPERATORS else None
    if method_match := re.search(rf"\.({'|'.join(_OPPOSITE_METHODS)})\(\)\Z", text):
        return Splice(get_span(condition), f"{text[: method_match.start()]}.{_OPPOSITE_METHODS[method_match[1]]}()")
    is_atomic = code.has_role(condition, "call") or re.fullmatch(rf"{DOTTED_NAME}|matches!\(.*\)", text)
    return Splice(get_span(condition), code.grammar.negation + text) if is_atomic else None
