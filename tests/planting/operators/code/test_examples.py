from random import Random

import pytest

from flawbench.core.files import DecodedFile
from flawbench.core.records import Finding, KeyFile, Review
from flawbench.dataset.edits import apply_splices
from flawbench.dataset.items import build_items
from flawbench.planting.operators.base import build_flaw
from flawbench.planting.operators.code import OPERATORS, PLACEBOS
from flawbench.planting.operators.code.grammars import get_grammar
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.scoring.catch_rule import ItemGrader
from flawbench.scoring.keyword_matching import find_weak_keywords

EXAMPLES = [
    pytest.param(operator, example, id=f"{operator.id}-{index}-{example.filename}")
    for operator in OPERATORS + PLACEBOS
    for index, example in enumerate(operator.examples)
]
# By operator id: correct findings on its first example, worded independently of `expect`.
CORRECT_EXPLANATIONS = {
    "timing-unsafe-comparison": (
        "Comparing the signature with == is open to a timing attack.",
        "Use a constant-time comparison such as hmac.compare_digest.",
    ),
    "removed-escaping": (
        "name is not escaped, so this is an XSS hole.",
        "User input can inject HTML and scripts here.",
    ),
    "removed-lock": (
        "total is incremented without the lock, so concurrent calls lose updates.",
        "Race condition: reset takes _lock but add does not.",
    ),
    "write-under-read-lock": (
        "The map is written while only the read lock is held, a data race.",
        "Put needs the exclusive lock; concurrent writers corrupt the map.",
    ),
    "leak-on-error-path": ("p is leaked when g fails.", "The error path returns without freeing the buffer."),
    "removed-guard": (
        "user defaults to None, so calling f() raises AttributeError.",
        "Possible None dereference; check the argument before reading .name.",
    ),
    "removed-inline-guard": ("This crashes when user is None, which is the default.", "Missing None check on user."),
    "removed-optional-chain": ("options is optional, so this throws a TypeError.", "options may be undefined here."),
    "forced-unwrap": ("This panics on text that is not a number.", "Bad input crashes it; return the error with `?`."),
    "backward-counter": ("The indices come out as 0, -1, -2, all negative.", "This should increment the index."),
    "lost-default": ("The caller's size is ignored and 10 is used.", "With && the default is never applied."),
    "endless-delegation": ("Infinite recursion; it should call super.send.", "Any call ends in a StackOverflowError."),
    "stuck-flag": ("found never becomes True, so stop() is never called.", "This should set the flag to True."),
    "mutable-default": ("The list is created once and shared across calls.", "Mutable default argument."),
    "dropped-error": (
        "Returns nil when g fails, so the caller cannot tell that anything went wrong.",
        "The error is swallowed; return err.",
    ),
    "ignored-result": ("A flush failure is silently ignored and Ok is returned.", "Propagate this error with `?`."),
    "dropped-rethrow": (
        "After rolling back, the exception is swallowed and done() runs as if the save worked.",
        "The except block should re-raise.",
    ),
    "unthrown-error": (
        "The exception is constructed but never raised.",
        "Missing `raise`: negative values are accepted.",
    ),
    "empty-handler": (
        "All failures of save() are silently ignored.",
        "except: pass hides every error from the caller.",
    ),
    "loop-bound": ("The last iteration raises IndexError.", "The loop runs one step too far and reads past the end."),
    "index-bound": ("When i equals len(xs) the access is out of range.", "Off by one: this should be >=."),
    "last-element": (
        "This index is past the end, so last is always undefined.",
        "The final element is at length - 1.",
    ),
    "first-position": (
        "A name at index 0 is treated as absent.",
        "This misses a match on the first element; use >= 0.",
    ),
    "zero-boundary": (
        "Zero is rejected although only negative numbers should be.",
        "The check also refuses 0, which the message allows.",
    ),
    "inverted-check": (
        "The condition is backwards: name is read only when user is None.",
        "This dereferences None; it should be `is not None`.",
    ),
    "inverted-default": (
        "A size given by the caller is overwritten, and None is returned unchanged.",
        "The None check is the wrong way round.",
    ),
    "inverted-error-check": (
        "It returns early on success and carries on after a failure.",
        "The condition is flipped; it should be err != nil.",
    ),
    "inverted-validation": (
        "This raises for valid ints and accepts everything else.",
        "The type check is inverted; a `not` is missing.",
    ),
    "inverted-once": (
        "load() only runs when ready is already true, so it never initialises.",
        "The condition should be negated.",
    ),
    "inverted-predicate": (
        "It returns True when there is no body, the opposite of its name.",
        "The logic is reversed.",
    ),
    "broken-short-circuit": (
        "With `or`, user.admin is evaluated when user is None and crashes.",
        "Wrong boolean operator: this should be `and`.",
    ),
    "impossible-condition": (
        "mode cannot equal both values, so this is always false.",
        "This can never be true; use `or`.",
    ),
    "wrong-direction": ("i is decremented, so the loop never ends.", "Infinite loop: the counter should go up."),
    "added-ends": (
        "Elapsed time should subtract the start from the end.",
        "This adds two timestamps instead of taking the difference.",
    ),
    "contrary-predicate": ("Equality is inverted: equal ids give False.", "__eq__ uses != where it should use ==."),
    "widened-mask": ("A bitwise OR makes this always true.", "Testing a flag needs &, not |."),
    "mistaken-equality": ("Strings are compared by reference; use equals().", "== tests identity, not content."),
    "lost-total": ("total is overwritten each time round.", "This keeps only the last size; it should be +=."),
    "wrong-clamp": ("This can never be positive; max was meant.", "min should be max, or the result goes negative."),
    "swapped-arguments": ("The arguments are in the wrong order.", "source and target are swapped in this call."),
    "crossed-values": ("host and port are swapped.", "The two assignments are mixed up."),
    "wrong-field": (
        "low() returns the wrong field; it should return _low.",
        "Copy-paste slip: this gives the high value.",
    ),
    "self-comparison": (
        "a.y is compared with itself, which is always true.",
        "Copy-paste slip: both sides are the same.",
    ),
    "unstored-argument": ("self.n is never set, so f raises AttributeError.", "This assigns n to itself."),
    "missing-await": ("The coroutine is never awaited, so nothing is saved.", "Missing await."),
    "dropped-result": ("The sum is computed but the function returns None.", "The return statement is missing."),
    "fall-through": (
        "There is no return after the error, so serve() still runs.",
        "Execution continues after the 400 is written.",
    ),
    "unused-copy": ("Strings are immutable, so the stripped value is lost.", "The result of strip() is discarded."),
    "never-released": ("The file is never closed.", "File descriptor leak: add defer r.Close()."),
    "unmanaged-resource": ("The handle is not closed; use a with block.", "This leaks the file."),
    "against-comment": ("150 seconds is not 5 minutes; it should be 300.", "The value does not match the comment."),
    "against-documentation": (
        "The docstring says the default is 3, but it is 2.",
        "The default disagrees with the documentation.",
    ),
    "against-message": (
        "The limit is 32 but the error says 64.",
        "The threshold is inconsistent with the error message.",
    ),
    "repeated-code": ("APPEND and WRITE have the same value.", "Duplicate flag value; it should be 4."),
    "broken-series": ("152 is not a power of 5.", "Typo in the table: it should be 125."),
    "sql-from-strings": (
        "name is interpolated into the query, which allows SQL injection.",
        "Use a parameterized query for this user input.",
    ),
}
UNRELATED_EXPLANATIONS = (
    "This could use a clearer name.",
    "There may be a bug here.",
    "Add a test and a type annotation.",
)


def collect_proposals(operator, example):
    """Return the parsed example, and the proposals of `operator` keyed by the edited text."""
    code = ParsedCode(example.before, get_grammar(example.filename))
    return code, {
        apply_splices(example.before, proposal.changes): proposal
        for proposal in operator.iter_proposals(code, Random(0))
    }


@pytest.mark.parametrize(("operator", "example"), EXAMPLES)
def test_operator_output_matches_example(operator, example):
    code, proposals = collect_proposals(operator, example)

    if example.after is None:
        assert list(proposals) == []
        return
    assert example.after in list(proposals)
    assert code.is_valid_variant(example.after)
    if operator in OPERATORS:
        flaw = build_flaw(example.before, operator, proposals[example.after])
        assert flaw.expect and flaw.anchors
        assert len(find_weak_keywords(flaw)) <= len(flaw.keywords) - 2
        assert all(anchor in example.before and anchor in example.after for anchor in flaw.anchors)


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda operator: operator.id)
def test_only_correct_explanations_catch_the_flaw(operator):
    example, problems = operator.examples[0], []
    _, proposals = collect_proposals(operator, example)
    flaw = build_flaw(example.before, operator, proposals[example.after])
    key = KeyFile(path="key.toml", source=example.filename, flaws=(flaw,))
    variant = build_items([key], lambda _: DecodedFile(example.before, "utf-8"), True, problems)[0].item
    line = example.after.count("\n", 0, variant.targets[0].edits[0].start) + 1

    credited_explanations = [
        explanation
        for explanation in (*CORRECT_EXPLANATIONS[operator.id], *UNRELATED_EXPLANATIONS)
        if ItemGrader(variant).find_catches(Review((Finding(explanation=explanation, line=line),)))
    ]

    assert problems == []
    assert credited_explanations == list(CORRECT_EXPLANATIONS[operator.id])
