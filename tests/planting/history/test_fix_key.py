import pytest
from msgspec.structs import replace

from flawbench.core.records import Flaw
from flawbench.dataset.provenance import has_weak_key
from flawbench.planting.history.fix_key import Fix, derive_fix_key
from flawbench.planting.options import FixDescription


def derive_key(flawed_text="x = 1\n", fixed_text="x = 2\n", name="a.py", description=None, **fix_fields):
    fix = Fix(name=name, flawed_text=flawed_text, fixed_text=fixed_text, **fix_fields)
    return derive_fix_key(Flaw(id="f", kind="", origin="pair"), fix, description or FixDescription())


@pytest.mark.parametrize(
    ("flawed_text", "fixed_text", "expected_keyword"),
    [
        ("subtract(cost, income)", "subtract(income, cost)", "argument order"),
        ("send()\nlog()", "log()\nsend()", "too early"),
        ("if n < size:", "if n <= size:", "off-by-one"),
        ("if ready:", "if not ready:", "inverted"),
        ("if (a && b) stop()", "if (a || b) stop()", "always true"),
        ("if timeout:", "if timeout is not None:", "falsy"),
        ("n = options.n || 2", "n = options.n ?? 2", "falsy"),
        ("use(row)", "if row is None:\n    return\nuse(row)", "null check"),
        ("use(row)", "if closed:\n    return\nuse(row)", "guard"),
        ("search(name)", "search(re.escape(name))", "unescaped"),
        ("save()", "await save()", "not awaited"),
    ],
)
def test_edit_shape_names_the_defect(flawed_text, fixed_text, expected_keyword):
    assert expected_keyword in derive_key(flawed_text, fixed_text).keywords


def test_expect_omits_whitespace_changes_and_long_code():
    assert derive_key("def f(n):\n    return n * 3\n", "\ndef f(n):\n    return n * 2\n").expect == (
        "`return n * 3` should be `return n * 2`."
    )
    assert derive_key(fixed_text=f"x = {'compute(value) * ' * 9}2\n", message="Scale x").expect == "Scale x."


def test_message_loses_trailers_references_and_maintenance_entries():
    flaw = derive_key(
        message="fix(core): keep the port (#12) [skip ci]\n\n* chore: run the linter\n* Proxies need it. Fixes #7\n\n"
        "<!-- template -->\nCo-authored-by: A <a@example.com>"
    )
    assert flaw.expect == "Keep the port. `x = 1` should be `x = 2`."
    assert flaw.commit_message == "Keep the port. Proxies need it."


def test_added_tests_and_changelog_entries_become_keywords():
    other_changes = {
        "tests/test_a.py": ("def test_old(): ...\n", "def test_old(): ...\ndef test_empty_host(): ...\n"),
        "a.test.js": ("", "it('keeps the port', () => {})\n"),
        "CHANGES.md": ("- Old.\n", "- Proxies see\n  the port. #12\n- Old.\n"),
    }
    assert derive_key(other_changes=other_changes).keywords == ("empty host", "keeps the port", "Proxies see the port.")


def test_key_is_weak_only_while_expect_is_the_derived_one():
    assert has_weak_key(flaw := derive_key())
    assert not has_weak_key(replace(flaw, expect=f"Wrong factor. {flaw.expect}"))
    assert not has_weak_key(
        derive_key(description=FixDescription(expect="`a` should be `b`.", kind="k", keywords=("c",)))
    )
    assert has_weak_key(Flaw(id="format-1", kind="real-fix", origin="commit:abc", expect="Fix it. `a` is missing."))


def test_cut_passage_gets_editorial_keywords():
    flawed_text = "She left. By this she meant to show that she was angry.\n"
    assert "superfluous" in derive_key(flawed_text, "She left.\n", "a.md").keywords
    assert not derive_key(flawed_text, "She stayed.\n", "a.md").keywords


@pytest.mark.parametrize(("expect", "expected_weak"), [("`a` is missing.", True), ("It leaks. `a` is missing.", False)])
def test_format_1_pair_key_is_weak_unless_the_user_added_text(expect, expected_weak):
    assert has_weak_key(Flaw(id="f", kind="real-fix", origin="pair", expect=expect)) == expected_weak
