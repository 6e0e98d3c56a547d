"""Operators that make a constant contradict its comment, documentation, error message or neighbors."""

import re
from collections.abc import Iterator
from itertools import pairwise

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.checks import get_branch
from flawbench.planting.operators.code.conditions import ERROR_EXIT
from flawbench.planting.operators.code.nodes import Node, get_group_span, get_span, split_binary, split_words
from flawbench.planting.operators.code.parsed import MAX_WITNESS_DISTANCE, ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

_KIND = "wrong-constant"
_NUMBER = r"(?<![\w.\-/#^])\d+(?:\.\d+)?(?![\d\-/^]|\.\d)"
_UNIT_FACTORS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "kb": 1024, "kib": 1024, "mb": 1024**2}
_DOCUMENTED_DEFAULT = (
    r"(?i)\bdefaults?(?: value)?(?: to| is|:|=)? ?[`\"']*(?P<value>true|false|\d+(?:\.\d+)?)\b(?!\.\d)"
)
_INTEGER = r"(?:0x[\da-fA-F]+|0|[1-9]\d{0,9})"
_ENUMERATION_ENTRY = re.compile(
    rf"(?:(?:pub )?const )?(?P<name>[A-Z]\w+)(?:: \w+)? += (?P<value>{_INTEGER});?\Z|(?P<key>{_INTEGER}): "
)
_QUANTITY_NAME = r"max|min|size|len|default|timeout|count|limit|width|height|version|major"
_OPPOSITE_BOOLEANS = {"True": "False", "False": "True", "true": "false", "false": "true"}


def _perturb_literal(value: str) -> str:
    """Return a literal that differs from `value`, has the same format, and fits every type that `value` fits."""
    if value in _OPPOSITE_BOOLEANS:
        return _OPPOSITE_BOOLEANS[value]
    if "." in value:
        return f"{float(value) * 2 or 1:.{len(value.partition('.')[2])}f}"
    number = int(value)
    return str(number // 2 if number > 9 else number - 1 if number > 2 else number + 1)


def _has_stated_value(comment: str, value: str) -> bool:
    """Return whether the only number in `comment` equals `value`, directly or after unit conversion."""
    quantities = re.findall(rf"({_NUMBER}) ?([a-z]*)", comment.lower())
    if len(quantities) != 1:
        return False
    stated_value, factor = float(quantities[0][0]), _UNIT_FACTORS.get(quantities[0][1].removesuffix("s"))
    return float(value) in (
        (stated_value, stated_value * factor, stated_value * factor * 1000) if factor else (stated_value,)
    )


@operator(
    id="against-comment",
    kind=_KIND,
    roles="number",
    requirement="a number that is assigned or tested beside a comment which states it",
    examples=(
        "py: TIMEOUT = «300→150»  # 5 minutes",
        "js: // Give up after 3 attempts.\nconst attempts = «3→2»;",
        "go: const wait = «30→15» * time.Second // 30 seconds",
        "java: class A {\n  /** Holds 16 entries. */\n  static final int SIZE = «16→8»;\n}",
        "rs: /// At most 64 levels.\nconst DEPTH: u8 = «64→32»;",
        "js: // A frame holds at most 125 bytes.\nif (size > «125→62») fail();",
        "py: TIMEOUT = 300  # see RFC 300",
        "py: TIMEOUT = 300  # long enough",
    ),
)
def contradict_comment(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Change a number that an adjacent comment states."""
    if not re.fullmatch(r"[1-9]\d*|\d+\.\d+", value := node.text()) or float(value) in (0, 1):
        return
    line, (start, end) = code.get_line_span(get_span(node).start), get_span(node)
    prefix, suffix = code.get_masked_text(Span(line.start, start)), code.get_masked_text(Span(end, line.end))
    is_assigned = re.search(r"\w *(?::?=|:) \Z", prefix) and re.fullmatch(r"(?: \* [\w.]+)*[;,]?\s*", suffix)
    # A single-digit number in a condition may match its comment by coincidence.
    is_compared = (
        float(value) > 9 and re.fullmatch(r"if \(?[\w.()]+ [<>=!]=*=? ", prefix) and re.match(r"[):]| \{", suffix)
    )
    if not (is_assigned or is_compared):
        return
    for comment in (
        Span(line.start + len(code.get_masked_text(line).rstrip()), line.end),
        code.get_documentation_span(node),
    ):
        comment_text = code.text[comment.start : comment.end]
        if (
            len(comment_text) < 250
            and _has_stated_value(comment_text, value)
            and not re.search(r"(?i)\b(?:rfc|e\.g|section|http)", comment_text)
        ):
            witness = Span(comment.end - len(comment_text.lstrip()), comment.end)
            yield make_proposal(
                [make_splice(node, _perturb_literal(value))],
                [witness],
                f"The value {_perturb_literal(value)} contradicts its comment, {code.format_quote(witness)}, "
                f"which calls for {value}.",
                f"comment, should be {value}",
            )


@operator(
    id="against-documentation",
    kind=_KIND,
    roles="function",
    requirement="a parameter whose default is stated in the function's documentation",
    examples=(
        'py: def f(tries=«3→2»):\n    """tries: how often. Defaults to 3."""',
        'py: def f(strict=«True→False», deep=True):\n    """strict: defaults to True.\n    deep: slow."""',
        'py: def f(tries=3, depth=3):\n    """Defaults to 3."""',
        "ts: /** @param size Default is 10. */\nfunction f(size: number = «10→5») {}",
    ),
)
def contradict_documentation(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Change a parameter default that the function's documentation states."""
    documentation = code.get_documentation_span(node)
    for default_match in code.find_matches(_DOCUMENTED_DEFAULT, documentation):
        parameters = {parameter.name: parameter for parameter in code.get_parameters(node)}
        # The documented default belongs to the last parameter entry that starts before it.
        entry_names = re.findall(
            r"(?m)^[\s*/\"]*(?:[:@]param (?:\{.*\} )?\[?)?(\w+)(?=[:\]]| [:(-]| [A-Z])",
            code.text[documentation.start : default_match.start()] + "X",
        )
        parameter = parameters.get(entry_names[-1]) if entry_names else None
        if parameter and parameter.default.lower() == default_match["value"].lower():
            end, new_default = parameter.span.end, _perturb_literal(parameter.default)
            yield make_proposal(
                [make_splice(Span(end - len(parameter.default), end), new_default)],
                [code.get_line_span(default_match.start())],
                f"`{parameter.name}` defaults to {new_default}, which contradicts the documented {parameter.default}.",
                "documented, docstring, docs, JSDoc",
            )


@operator(
    id="against-message",
    kind=_KIND,
    roles="if",
    requirement="a limit that its error message repeats",
    examples=(
        "py: if len(name) > «64→32»:\n    raise ValueError('a name has at most 64 characters')",
        'go: func f() error {\n\tif len(xs) != «3→2» {\n\t\treturn errors.New("want 3 fields")\n\t}\n}',
        "py: if len(name) > 64:\n    raise ValueError('too long')",
    ),
)
def contradict_message(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Change a limit that the error message of its check states."""
    branch = get_branch(code, node)
    binary = branch and split_binary(branch.condition)
    if not branch or not binary or not re.fullmatch(r"[2-9]|[1-9]\d+", value := binary.right.text()):
        return
    for message in (
        code.find_descendants(branch.consequence, "string")
        if re.search(ERROR_EXIT, code.get_masked_text(branch.consequence))
        else ()
    ):
        if value in re.findall(_NUMBER, message.text()) and _perturb_literal(value) not in split_words(message.text()):
            yield make_proposal(
                [make_splice(binary.right, _perturb_literal(value))],
                [code.get_line_span(get_span(message).start)],
                f"The check on `{binary.left.text()}` uses {_perturb_literal(value)}, which contradicts the "
                f"{value} in its message.",
                f"message, limit, should be {value}",
            )


@operator(
    id="repeated-code",
    kind=_KIND,
    roles="pair",
    requirement="three or more consecutive constants or keys that form a sequence",
    examples=(
        "py: READ = 1\nWRITE = 2\nAPPEND = «4→2»",
        "go: const (\n\tOpText = 1\n\tOpData = 2\n\tOpPing = «3→2»\n)",
        "js: const names = {\n  200: 'OK',\n  201: 'Created',\n  «202→201»: 'Accepted',\n};",
        "py: WIDTH = 10\nRETRIES = 3\nDEPTH = 7",
    ),
)
def duplicate_enumeration_value(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Give the third of three sequential constants or keys the value of the second."""
    entries = [
        entry
        for neighbor in code.get_neighbors(node, 2, 0)
        if (entry := _ENUMERATION_ENTRY.match(code.text, *get_span(neighbor)))
    ]
    if len(entries) < 3 or code.text.count("\n", entries[0].start(), entries[2].start()) != 2:
        return
    group_name = "value" if entries[2]["name"] else "key"
    low, middle, high = (int(entry[group_name] or "-1", 0) for entry in entries)
    name = entries[2]["name"]
    is_sequence = (middle - low, high - middle) == (1, 1) or (middle, high) == (2 * low, 4 * low) > (0, 0)
    # Duplicate `case` values do not compile, and a quantity such as a size may legitimately equal its neighbor.
    may_be_case_label = (
        name and code.grammar.is_typed and (f"case {name}" in code.masked_text or code.identifier_counts[name] > 1)
    )
    if (
        is_sequence
        and low >= 0
        and not may_be_case_label
        and not re.search(_QUANTITY_NAME, "".join(entry[0] for entry in entries), re.I)
    ):
        duplicate_value = entries[1][group_name]
        yield make_proposal(
            [make_splice(get_group_span(entries[2], group_name), duplicate_value)],
            [code.get_line_span(entries[1].start())],
            f"`{name}` has the same value as `{entries[1]['name']}`, {duplicate_value}, so the two cannot be "
            "told apart; "
            f"it should be {entries[2][group_name]}."
            if name
            else f"The key {duplicate_value} is duplicated, so one entry overwrites the other and "
            f"{entries[2][group_name]} is missing.",
            "duplicate, same value, collides, twice",
        )


@operator(
    id="broken-series",
    kind=_KIND,
    roles="number",
    requirement="a table of powers",
    examples=(
        "rs: const FIVES: [u32; 6] = [1, 5, 25, «125→152», 625, 3125];",
        "py: SIZES = [1, 5, 20, 125, 600, 3000]",
    ),
)
def corrupt_power_table(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Transpose or drop a digit of one entry in a table of powers."""
    if len(value := node.text()) < 3 or len(literals := code.get_neighbors(node, 3, 2)) < 6:
        return
    if not all(re.fullmatch(r"[1-9]\d{0,18}", literal.text()) for literal in literals):
        return
    numbers = [int(literal.text()) for literal in literals]
    table_span = Span(get_span(literals[0]).start, get_span(literals[-1]).end)
    ratio = numbers[1] // numbers[0]
    is_geometric = ratio > 1 and all(current == previous * ratio for previous, current in pairwise(numbers))
    if is_geometric and re.fullmatch(r"[\d,\s]+", code.get_masked_text(table_span)):
        new_value = value[:-1] if value[-1] == value[-2] else value[:-2] + value[-1] + value[-2]
        yield make_proposal(
            [make_splice(node, new_value)],
            [table_span],
            f"The table holds powers of {ratio}, but has {new_value} where {value} belongs.",
            f"typo, power, sequence, should be {value}",
        )


@operator(
    id="stuck-flag",
    kind=_KIND,
    roles="pair",
    requirement="a flag that is initialized, is reassigned exactly once and is tested",
    examples=(
        "py: found = False\nfor x in xs:\n    if x.bad:\n        found = «True→False»\nif found:\n    stop()",
        "ts: let seen = false;\non(() => {\n  seen = «true→false»;\n});\nend(() => {\n  if (!seen) fail();\n});",
        "ts: let open = false;\non(() => {\n  open = «true→false»;\n});\neach((x) => open && send(x));",
        "java: void f() {\n  boolean first = true;\n  for (A a : all) {\n    if (!first) gap();\n"
        "    first = «false→true»;\n  }\n}",
        "js: let seen = false;\nseen = true;\nseen = check();\nif (seen) stop();",
    ),
)
def freeze_flag(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace the only assignment that changes a flag with an assignment of its initial value."""
    pattern = re.compile(r"((?:self\.|this\.#?)?(\w+)) = ([tT]rue|[fF]alse)")
    if not (match := pattern.fullmatch(code.text, *get_span(node))):
        return
    name, start, old_value, new_value = match[1], match.start(), match[3], _perturb_literal(match[3])
    initialization = code.search_name(
        name, rf"§+(?:: \w+)? :?= {new_value}\b(?=;|\n)", Span(max(start - MAX_WITNESS_DISTANCE, 0), start)
    )
    test_pattern = r"(?:\b(?:if|while) (?:\(|not )?!?|&& !?)§+(?![.(])|§+ (?:&&|\?) "
    test_span = initialization and code.search_name(
        name, test_pattern, Span(initialization.end, start + MAX_WITNESS_DISTANCE)
    )
    # A field initialized to true here may be false elsewhere, so only a local variable may be stuck at true.
    function = code.find_ancestor(node, "function")
    is_local = initialization and function and get_span(function).start < initialization.start and "." not in name
    if (
        initialization
        and test_span
        and (is_local or new_value.lower() == "false")
        and len(re.findall(rf"\b{match[2]} *[:|&]?= (?!{new_value}\b)", code.masked_text)) == 1
    ):
        correct_value, stuck_value = old_value.lower(), new_value.lower()
        yield make_proposal(
            [make_splice(get_group_span(match, 3), new_value)],
            [code.get_line_span(initialization.start), code.get_line_span(test_span.start)],
            f"The flag `{name}` is set to {stuck_value} where it should be {correct_value}, so it never "
            "changes and its test "
            "always goes the same way.",
            f"never {correct_value}, always {stuck_value}, stays {stuck_value}, left {stuck_value}, leaves "
            f"{stuck_value}, remains {stuck_value}, never set, "
            f"should be {correct_value}, never runs",
        )
