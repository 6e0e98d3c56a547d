"""Operators that invert a condition."""

import re
from collections.abc import Iterator

from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.checks import (
    CRASH_KEYWORDS,
    NULL_LITERAL,
    find_check,
    find_guarded_use,
    get_branch,
    get_negated_operand,
    invert_condition,
    iter_checks,
    iter_implied_terms,
    normalize_condition,
)
from flawbench.planting.operators.code.nodes import (
    DOTTED_NAME,
    Node,
    get_name,
    get_span,
    split_last_segment,
    split_words,
)
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

_KIND = "inverted-condition"
_INVERTED_KEYWORDS = "inverted, negated"
ERROR_EXIT = r"raise\b|throw\b|panic!?\(|bail!|(?:return )?Err\(|return\b.*(?:Errorf|errors\.New)\("

# Regex for a normalized condition, the value at which validation fails, and regex for a matching error message.
_VALIDATION_PATTERNS = (
    (rf".* (?:is|===?) {NULL_LITERAL}|.*\.is_none\(\)", True,
     r"\b(?:not be|n't be|is) (?:None|null|nil)|\brequired\b|missing|not found|^\W*no |NullPointer"),
    (r".*(?:[eE]mpty\(\)| ===? (?:0|\"\"|''))", True, r"(?:not be|is|non).empty|^\W*(?:empty|no) |at least one"),
    (r"isinstance\(.*|.* instanceof .*|typeof .*|Array\.isArray\(.*|callable\(.*", False,
     r"must be|[eE]xpected|should be|not an? |requires"),
    (r"\S+ in \S+|.*\.(?:has|contains\w*|includes)\(.*|ok|exists|found", False,
     r"(?i)unknown|not found|unsupported|invalid|must be|no such|missing|not exist|unrecogni"),
    (r".*(?:[vV]alid|exists|is_?file|is_?dir)\w*\(.*", False, r"(?i)invalid|not (?:a |valid|exist|found)|no such"),
    (r".* ===? .*", False, r"(?i)mismatch|(?:not|n't|must) (?:match|equal)|(?:must|should) (?:be|have) the same"),
    (r".* ===? -?[1-9]\d*", False, r"(?i)\bexpected|must (?:be|have)|exactly"),
    (r".* <=? 0", True, r"(?i)negative|positive"),
    (r".* >=? .*", True, r"(?i)too (?:long|large|big|many|deep)|exceed|overflow"),
    (r".* <=? .*", True, r"(?i)too (?:short|small|few)|at least|not enough"),
)  # fmt: skip
_ARGUMENT_USE = r"\w\((?:[^()\n]*, )?§+[,)]"
_NEGATIVE_WORD = r"(?i)\b(?:not|no|must|required|requires|missing|invalid|unsupported)\b"


@operator(
    id="inverted-check",
    kind=_KIND,
    roles="if",
    requirement="a check for null, emptiness, a key or a type, and a use that depends on it",
    examples=(
        "py: def f(user):\n    if user «is not→is» None:\n        return user.name",
        "py: def f(key):\n    if key «not in→in» ages:\n        return 0\n    return ages[key]",
        "py: def f(user):\n    if user is not None:\n        user = load()\n        return user.name",
        "py: def f(self):\n    if «→not »self.user:\n        return self.user.name",
        "py: name = user.name \\\n    if «→not »user else ''",
        "py: def f(key):\n    if key in ages:\n        ages[key] = 0",
        "java: void f(A a) { if (open && a «!=→==» null) list.add(a); }",
        "py: if a is not None:\n    show(a)\nelse:\n    log(a)",
        "rb: def f(user)\n  return '' if «→!»user.nil?\n  user.name\nend",
        "php: <?php function f($user) { if (null «===→!==» $user) return ''; return $user->name; }",
        "c: int f(struct u *user) { if (user «==→!=» NULL) return 0; return user->id; }",
        "cpp: int f(U* user) { if (user «!=→==» nullptr) return user->id; return 0; }",
        "cs: class A { int F(U user) { if (user «==→!=» null) return 0; return user.Id; } }",
        "kt: fun f(user: U?): Int { if (user == null) return 0\n  return user.id }",
        "js: function f(user) {\n  return «user→!user» ? user.name : '';\n}",
        "ts: function f(cb: unknown) {\n  if (typeof cb «===→!==» 'function') cb();\n}",
        "go: func f(xs []int) int {\n\tif len(xs) «==→!=» 0 {\n\t\treturn 0\n\t}\n\treturn xs[0]\n}",
        "java: class A { int f(Object o) { if («!(o instanceof A)→o instanceof A») return 0; return ((A) o).n; } }",
        "java: void f(R r) { if (r.getCause() «!=→==» null) r.getCause().print(); }",
        "java: A f(Iterator<A> all) { if («!all.hasNext()→all.hasNext()») return null; return all.next(); }",
        "ts: class A { f() { if («→!»this.#timer) this.#timer.stop(); } }",
        "rs: fn f(v: &[u8]) -> u8 { if «v.is_empty()→!v.is_empty()» { return 0; } v[0] }",
    ),
)
def invert_check(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Invert a check, so that the use that it guards runs only when that use fails."""
    if not (branch := get_branch(code, node)):
        return
    for term, value in iter_implied_terms(branch):
        for check in iter_checks(code, term):
            region = branch.regions[value]
            use_span = find_guarded_use(code, check, region) if check.safe_value == value else None
            # Passing a value as an argument only when it is null is also provably wrong, unless the other branch uses
            # it too.
            if not use_span and check.safe_value == value and check.failure_state == "null":
                is_exclusive = not code.search_name(check.subject, "§", branch.regions[not value])
                use_span = (
                    find_guarded_use(code, check._replace(use_pattern=_ARGUMENT_USE), region) if is_exclusive else None
                )
            if use_span and (change := invert_condition(code, term)):
                yield make_proposal(
                    [change],
                    [code.get_line_span(use_span.end)],
                    f"The check on `{check.subject}` is inverted: its use fails when it is "
                    f"{check.failure_state}, and is "
                    "skipped otherwise.",
                    f"{_INVERTED_KEYWORDS}, "
                    f"{CRASH_KEYWORDS.get(check.failure_state, 'KeyError, TypeError, ClassCastException')}",
                )


@operator(
    id="inverted-default",
    kind=_KIND,
    roles="if",
    requirement="a default that is assigned when a value is missing",
    examples=(
        "py: def f(size=None):\n    if size «is→is not» None:\n        size = 10\n    return size",
        "py: def f(size=None):\n    if size is not None:\n        size = 10\n    return size",
        "js: if (!this.started) { this.started = true; run(); }",
        "js: function f(options) {\n  if («!options→options») options = {};\n  return options;\n}",
        "go: func f(c *C) {\n\tif c.seen «==→!=» nil {\n\t\tc.seen = map[int]bool{}\n\t}\n}",
        "java: class A { B get() { if (b «==→!=» null) { b = new B(); } return b; } }",
        "rs: fn f(&mut self) { if «self.b.is_none()→self.b.is_some()» { self.b = Some(1); } }",
    ),
)
def invert_default(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Invert the check that assigns a default to a missing value."""
    branch = get_branch(code, node)
    check = branch and find_check(code, branch.condition)
    if not branch or not check or check.safe_value or check.failure_state not in ("null", "missing", "empty"):
        return
    assignment = code.search_name(
        check.subject, rf"\A[^§]*§+ = (?!(?:{NULL_LITERAL}|[tT]rue)\b)[^§]*\Z", branch.consequence
    )
    if assignment and (change := invert_condition(code, branch.condition)):
        yield make_proposal(
            [change],
            [code.get_line_span(assignment.start + code.mark_name(check.subject, assignment).index("§"))],
            f"The check on `{check.subject}` is inverted: a given value is overwritten, and a missing one stays.",
            f"{_INVERTED_KEYWORDS}, overwrites, overwritten, never initialized",
        )


@operator(
    id="inverted-error-check",
    kind=_KIND,
    roles="if",
    requirement="a check on an error, whose branch propagates that error",
    examples=(
        "go: func f() error {\n\tif err := g(); err «!=→==» nil {\n\t\treturn err\n\t}\n\treturn h()\n}",
        "js: read((err, data) => {\n  if («err→!err») return done(err);\n  use(data);\n});",
        "py: def f(error):\n    if error «is not→is» None:\n        raise error",
        "java: void f(Throwable ex) { if (ex «==→!=» null) done(); else fail(ex); }",
        "js: if (this.onError) remove(this.onError);",
        "go: func f() {\n\tif err != nil {\n\t\tretry()\n\t}\n}",
    ),
)
def invert_error_check(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Invert a check whose branch propagates the checked error."""
    branch = get_branch(code, node)
    check = branch and find_check(code, branch.condition)
    if not branch or not check or check.failure_state != "null" or not is_error_name(check.subject):
        return
    error_region = branch.regions[check.safe_value]
    propagation = code.search_name(check.subject, r"\A[^§]*?((?:\b(?:return|raise|throw)\b|\w\().*§)", error_region)
    if propagation and (change := invert_condition(code, branch.condition)):
        yield make_proposal(
            [change],
            [code.get_line_span(propagation.end)],
            f"The check on `{check.subject}` is inverted: success takes the error path, and a failure is ignored.",
            f"{_INVERTED_KEYWORDS}, on success, returns early",
        )


def is_error_name(name: str) -> bool:
    """Return True for a name such as `err` or `self.last_error`, False for a handler such as `onError`.

    A nested attribute such as `this.events.error` counts as a handler.
    """
    is_variable = name.count(".") < 2 and split_last_segment(name)[:1] != ["on"]
    return is_variable and split_words(name)[-1:] in (["err"], ["error"], ["ex"], ["exc"], ["exception"], ["throwable"])


@operator(
    id="inverted-validation",
    kind=_KIND,
    roles="if",
    requirement="a validation whose error message says what it rejects",
    examples=(
        "py: def f(n):\n    if «not isinstance(n, int)→isinstance(n, int)»:\n        raise TypeError('must be int')",
        "py: def f(n):\n    if n.ready:\n        raise ValueError('no')",
        "js: function f(path) {\n  if («!path→path») throw new Error('path is required');\n}",
        'go: func f(n int) {\n\tif n «>→<=» limit {\n\t\tpanic("too large")\n\t}\n}',
        'java: class A { void f(int n) { if (n «<→>=» 0) throw new E("negative size"); } }',
        "rs: fn f(x: f64) -> R { if «→!»x.is_finite() { Ok(x) } else { Err(must_be_finite()) } }",
        'rs: fn f(a: u8, b: u8) -> R { if a «!=→==» b { return Err(e("length mismatch")); } Ok(()) }',
    ),
)
def invert_validation(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Invert a validation whose error message describes the rejected case."""
    if not (branch := get_branch(code, node)) or re.search(
        r"&&|\|\||\b(?:and|or)\b", code.get_masked_text(branch.condition)
    ):
        return
    text, is_equivalent = normalize_condition(branch.condition)
    alternative = node.field("alternative")
    else_block = (
        code.get_children(alternative)[-1] if alternative and alternative.kind() == "else_clause" else alternative
    )
    # `failing_value` is the value of `text` for which `block` runs.
    for block, failing_value in ((branch.consequence, is_equivalent), (else_block, not is_equivalent)):
        statements = code.get_statements(block)
        if not block or not 1 <= len(statements) <= 2 or not re.match(ERROR_EXIT, code.get_masked_text(statements[-1])):
            continue
        messages = code.find_descendants(block, "string") or statements[-1:]
        message = next(
            (candidate for candidate in messages if _is_matching_message(text, failing_value, candidate.text())), None
        )
        if message and (change := invert_condition(code, branch.condition)):
            yield make_proposal(
                [change],
                [code.get_line_span(get_span(message).start)],
                f"The check is inverted, and rejects valid input. It should be {code.format_quote(branch.condition)}.",
                f"{_INVERTED_KEYWORDS}, valid, accepts invalid, raises, throws",
            )


def _is_matching_message(condition: str, value: bool, message: str) -> bool:
    """Return whether `message` describes the case in which `condition` evaluates to `value`."""
    message_words = split_words(message)
    subject_words = re.fullmatch(rf"{DOTTED_NAME}(?:\(\))?", condition) and not value and split_words(condition)[-1:]
    searchable_text = f"{message} {' '.join(message_words)}"
    return bool(
        subject_words and subject_words[0] in message_words and re.search(_NEGATIVE_WORD, searchable_text)
    ) or any(
        value == failing_value
        and re.fullmatch(condition_pattern, condition)
        and re.search(message_pattern, searchable_text)
        for condition_pattern, failing_value, message_pattern in _VALIDATION_PATTERNS
    )


@operator(
    id="inverted-once",
    kind=_KIND,
    roles="if",
    requirement="a step that runs once, behind a flag that it sets",
    examples=(
        "py: if «not ready→ready»:\n    load()\n    ready = True",
        "go: func f() {\n\tif «!c.closed→c.closed» {\n\t\tc.closed = true\n\t\tstop()\n\t}\n}",
        "js: if (!ready) { load(); }",
    ),
)
def invert_once_flag(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Invert the test of a flag that makes a block run only once."""
    branch = get_branch(code, node)
    flag = branch and get_negated_operand(branch.condition)
    for statement in code.get_statements(branch.consequence) if branch else ():
        if branch and flag and code.search_name(flag.text(), r"\A§+ = [tT]rue;?\Z", statement):
            yield make_proposal(
                [make_splice(branch.condition, flag.text())],
                [statement],
                f"The check on `{flag.text()}` is inverted: the block runs only when the flag is already set.",
                f"{_INVERTED_KEYWORDS}, never runs, already set",
            )


@operator(
    id="inverted-predicate",
    kind=_KIND,
    roles="function",
    requirement="a one-line `is_x` or `has_x` that tests `x`",
    examples=(
        "py: def has_body(self):\n    return self.body «is not→is» None",
        "java: boolean isOpen() { return «→!»channel.isOpen(); }",
        "rs: fn is_text(&self) -> bool { self.as_text().«is_some→is_none»() }",
        "rs: fn is_text(&self) -> bool { «→!»matches!(self, Value::Text(_)) }",
        "js: function isOpen() { return !closed; }",
    ),
)
def invert_predicate(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Negate the result of a single-expression `is_x` or `has_x` function."""
    verb, *subject_words = split_words(get_name(node)) or [""]
    if verb not in ("is", "has") or not subject_words or not (expression := code.get_only_expression(node)):
        return
    text, is_equivalent = normalize_condition(expression)
    match = re.fullmatch(rf"({DOTTED_NAME})(?:\(\w*\))?(?:\.is_some\(\)|( (?:is|===?) {NULL_LITERAL}))?", text)
    variant_match = re.fullmatch(r"matches!\(\*?self, ([\w:]+)[^|]*\)", text)
    tests_subject = (variant_match and is_equivalent and split_last_segment(variant_match[1]) == subject_words) or (
        match
        and split_last_segment(match[1]) in (subject_words, [verb, *subject_words], ["as", *subject_words])
        and is_equivalent != bool(match[2])
    )
    if tests_subject and (change := invert_condition(code, expression)):
        yield make_proposal(
            [change],
            [code.get_header_span(node)],
            f"The result of `{get_name(node)}` is inverted: it answers the opposite of its name.",
            _INVERTED_KEYWORDS,
        )
