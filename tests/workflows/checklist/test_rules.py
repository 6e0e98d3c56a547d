import pytest

from flawbench.core.errors import BenchError
from flawbench.core.records import Finding
from flawbench.workflows.checklist.rules import find_cited_rules, parse_rules


def parse_ids(text, referenced_ids=()):
    return [rule.id for rule in parse_rules(text, "lens.md", referenced_ids)]


@pytest.mark.parametrize(
    ("line", "rule_id"),
    [
        *((f"{prefix} Close files.", "2b") for prefix in ("- [2b]", "2b.", "2b)", "* 2b:", "- (2b)", "### 2b", "[2b]")),
        *(
            (f"{prefix} Close files.", "2b")
            for prefix in ("- **2b.**", "- **[2b]**", "1. [2b]", "- [ ] [2b]", "- 2b —")
        ),
        ("- \\[2b\\] Close files.", "2b"),
        ("## Rule 7: close files", "7"),
        ("12. close files", "12"),
        ("- **SEC-4** close files", "SEC-4"),
        ("3.1 Close files.", "3.1"),
        ("- [no-leaks] Close files.", "no-leaks"),
    ],
)
def test_rule_id_formats_are_parsed(line, rule_id):
    (rule,) = parse_rules(f"Check:\n\n{line}\n\n# Thank you.", "lens.md")
    assert (rule.id, rule.text.lower().rstrip(".")) == (rule_id, "close files")


@pytest.mark.parametrize(
    "line",
    [
        *("- [x] Done", "- [docs](https://example.com) help", "- UTF-8 is required", "- 3rd party code is vetted"),
        *("- Note: be kind", "## Python 3", "<!--\n- [2b] Retired\n-->", "~~~\n2b. Example\n~~~", "utf8. That is all"),
    ],
)
def test_lines_without_rule_id_are_ignored(line):
    assert parse_ids(line) == []


def test_ordinals_next_to_explicit_ids_are_ignored_unless_referenced():
    assert parse_ids("1. Read it.\n2. Think.\n\n- [2b] Close files.") == ["2b"]
    assert parse_ids("1. Read it.\n2. Think.\n\n- [2b] Close files.", {"2"}) == ["1", "2", "2b"]
    assert parse_ids("1. One.\n2. Two.\n2b. Slipped in.\n3. Three.") == ["1", "2", "2b", "3"]
    assert parse_ids("  1. One.\n  2. Two.\n  3. Three.".strip()) == ["1", "2", "3"]


def test_rule_text_includes_continuation_lines_and_subsections():
    text = "## R1. Files\n\nClose them.\n\n### Why\nLeaks.\n## Other\n- [a1] One\ntwo.\n\n  Three.\n\nOutro."
    assert [rule.text for rule in parse_rules(text, "")] == ["Files Close them. ### Why Leaks.", "One two. Three."]


def test_duplicate_rule_id_is_rejected():
    with pytest.raises(BenchError, match="id 2B"):
        parse_ids("- [2b] One.\n- [2B] Two.")
    with pytest.raises(BenchError, match="id 1"):
        parse_ids("1. One.\n\nMore:\n\n1. Another.", {"1"})


@pytest.mark.parametrize(
    ("rule", "explanation", "expected"),
    [
        *((rule, "", {"2b"}) for rule in ("2b", "[2B]", "Rule 2b.", "2(b)", "#2b: at most 1 or 2", "checklist [2b]")),
        *((rule, "", {"2b", "1"}) for rule in ("2b, 1", "rules 1 and 2b", "2b … 1", "1/2b")),
        *((rule, "", set()) for rule in ("12b", "2bc", "1.2", "none", "off by 1")),
        (None, "This breaks rule 2b.", {"2b"}),
        (None, "[2b] Not closed.", {"2b"}),
        (None, "It reads items[1] and 2 more.", set()),
        (None, "The slice `[1]` is wrong.", set()),
        ("2", "Unlike rule 2b, …", {"2"}),
    ],
)
def test_citation_formats_are_parsed(rule, explanation, expected):
    assert find_cited_rules(Finding(explanation=explanation, rule=rule), {"1", "2", "2b"}) == expected
