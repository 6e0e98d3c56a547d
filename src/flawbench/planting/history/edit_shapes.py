"""Names the defect that a fix corrects, where the shape of the fix's edit implies one."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from flawbench.core.diffs import diff_sequences

_TOKEN = re.compile(r"\w+|[<>!=]=+|&&|\|\||\?\?|\?\.|[^\s\w]")
_NULL_VALUES = frozenset(["None", "null", "nil", "undefined", "nullptr", "NULL"])
_LOGICAL_OPERATORS = frozenset(["&&", "||", "and", "or"])
_CONDITION_TOKENS = _LOGICAL_OPERATORS | {"if", "elif", "unless", "guard", "while", "?"}


class TokenChange(NamedTuple):
    """The code tokens of a fix's changed lines."""

    flawed: list[str]
    fixed: list[str]
    removed: frozenset[str]  # more frequent in `flawed` than in `fixed`
    added: frozenset[str]
    is_move: bool  # the same lines were deleted at one position and inserted at another

    def has_added(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, token, re.I) for token in self.added)


class EditShape(NamedTuple):
    description: str
    keywords: tuple[str, ...]
    is_match: Callable[[TokenChange], bool]


def _is_permutation(change: TokenChange) -> bool:
    return not change.added and not change.removed and change.flawed != change.fixed


def _is_argument_swap(change: TokenChange) -> bool:
    """Return whether the tokens are permuted across a comma, within one pair of parentheses."""
    if not _is_permutation(change):
        return False
    ranges = diff_sequences(change.flawed, change.fixed)
    start, end = ranges[0].old.start, ranges[-1].old.end
    prefix = change.flawed[:start]
    return prefix.count("(") > prefix.count(")") and "," in change.flawed[start:end]


def _is_truthiness_test(change: TokenChange) -> bool:
    if "??" in change.added:
        return "||" in change.removed
    is_comparison_added = change.added & _NULL_VALUES and change.added & {"is", "!=", "!==", "==", "==="}
    return bool(is_comparison_added and _CONDITION_TOKENS & {*change.flawed} and not change.added & {"&&", "||", "if"})


def _is_null_check(change: TokenChange) -> bool:
    has_comparison = any(
        operator in ("is", "not", "==", "===", "!=", "!==") and operand in change.added & _NULL_VALUES
        for operator, operand in pairwise(change.fixed)
    )
    return "?." in change.added or (has_comparison and "err" not in change.added)


def _is_boundary_change(change: TokenChange) -> bool:
    changed_tokens = change.added | change.removed
    return changed_tokens in ({"<", "<="}, {">", ">="}, {"+", "1"}, {"-", "1"}, {"0", "1"})


def _is_inversion(change: TokenChange) -> bool:
    changed_tokens = change.added | change.removed
    inversions = ({"!"}, {"not"}, {"==", "!="}, {"===", "!=="}, {"<", ">"}, {"<=", ">="}, {"<", ">="}, {">", "<="})
    return changed_tokens in inversions or {token.lower() for token in changed_tokens} == {"true", "false"}


# The first match names the defect, so specific shapes precede general ones.
_SHAPES = (
    EditShape("The arguments are swapped", ("swapped", "argument order", "wrong order"), _is_argument_swap),
    EditShape(
        "The order is wrong",
        ("wrong order", "swapped", "too early", "too late"),
        lambda change: change.is_move or _is_permutation(change),
    ),
    EditShape("A bound is off by one", ("off-by-one", "boundary", "inclusive", "exclusive"), _is_boundary_change),
    EditShape("A condition is inverted", ("inverted", "negated"), _is_inversion),
    EditShape(
        "A condition has the wrong logical operator",
        ("wrong operator", "always true", "both", "either"),
        lambda change: bool(change.added and change.removed) and change.added | change.removed <= _LOGICAL_OPERATORS,
    ),
    EditShape(
        "A truthiness test treats an empty or zero value as absent",
        ("truthiness", "truthy", "falsy", "empty", "zero"),
        _is_truthiness_test,
    ),
    EditShape(
        "A comparison is case-sensitive",
        ("case-sensitive", "case-insensitive", "uppercase", "lowercase"),
        lambda change: (
            change.has_added(r"(?:to_?)?(?:lower|upper)(?:_?case)?|casefold|equalfold|\w*ignorecase")
            and "if" not in change.added
        ),
    ),
    EditShape(
        "A special character is not escaped",
        ("unescaped", "special characters", "metacharacters"),
        lambda change: change.has_added(r"\w*escape\w*|quotemeta") or {"\\"} <= change.added <= {"\\", "r"},
    ),
    EditShape(
        "Text is not encoded or decoded",
        ("encoding", "decoded", "non-ASCII", "Unicode"),
        lambda change: change.has_added(r"(?:en|de)code(?:uri(?:component)?)?|(?:un)?quote"),
    ),
    EditShape(
        "Shared state is not synchronized",
        ("race", "concurrent", "lock"),
        lambda change: change.has_added(r"_?r?lock|mutex|atomic|synchronized"),
    ),
    EditShape(
        "A result is not awaited",
        ("not awaited", "promise", "coroutine"),
        lambda change: "await" in change.added and change.added <= {"await", "async", "(", ")"},
    ),
    EditShape(
        "A resource is not released",
        ("leak", "cleanup"),
        lambda change: change.has_added(r"a?close|finally|defer|dispose|clear(?:timeout|interval)"),
    ),
    EditShape(
        "An exception is not handled",
        ("uncaught", "unhandled", "throws", "raises"),
        lambda change: change.has_added("catch|except|rescue"),
    ),
    EditShape(
        "A shared object is not copied",
        ("mutates", "shared", "in place", "aliasing"),
        lambda change: change.has_added(r"(?:deep|structured)?(?:copy|clone)"),
    ),
    EditShape(
        "A null check is missing",
        ("null check", "dereference", "panic", "crash"),
        _is_null_check,
    ),
    EditShape(
        "A guard is missing",
        ("guard", "unchecked", "not checked", "unconditional", "regardless"),
        lambda change: bool(change.added & _CONDITION_TOKENS),
    ),
    EditShape(
        "A return is missing",
        ("missing return", "falls through", "continues"),
        lambda change: change.added - {";"} == {"return"} and not change.removed,
    ),
)


def find_edit_shape(flawed_lines: Sequence[str], fixed_lines: Sequence[str]) -> EditShape | None:
    """Return the shape of the fix that replaces the code in `flawed_lines` with `fixed_lines`, if it has one."""
    flawed, fixed = (_TOKEN.findall("\n".join(lines)) for lines in (flawed_lines, fixed_lines))
    flawed_counts, fixed_counts = Counter(flawed), Counter(fixed)
    change = TokenChange(
        flawed,
        fixed,
        frozenset(flawed_counts - fixed_counts),
        frozenset(fixed_counts - flawed_counts),
        is_move=bool(flawed) and flawed_lines == fixed_lines,
    )
    return next((shape for shape in _SHAPES if shape.is_match(change)), None)
