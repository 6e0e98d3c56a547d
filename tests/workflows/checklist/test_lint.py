import pytest

AGENT_FILE_TEXT = """\
---
name: code-reviewer
description: Use this: it reviews code
tools:
  - Read
---
You review code.

1. Run git diff.
2. Read the changes.

## 1. Resources

- [2b] Files are closed,
  on every path.
  1. also in tests
- Names are clear.

```
- [9z] An example, and no rule.
```

## Output format

If all is well, reply with LGTM.
"""


def test_agent_file_is_checked_in_its_own_directory(project, run_checklist, root):
    project.add_pair("2b")
    (root / ".claude/agents").mkdir(parents=True)
    (root / ".claude/agents/reviewer.md").write_text(AGENT_FILE_TEXT, "utf-8")
    result = run_checklist("--lens", ".claude/agents/reviewer.md")
    assert result["statuses"] == {"2b": "works"}
    assert [note.split(":")[0] for note in result["notes"]] == [f"reviewer.md, line {line}" for line in (17, 23, 25)]
    assert "reply format" in result["notes"][1]
    assert "code-reviewer" not in project.provider.requests[0].prompt


@pytest.mark.parametrize(
    ("line", "expects_warning"),
    [
        ("Format your review as a Markdown table.", True),
        ("Respond only in YAML.", True),
        ("End by saying nothing else: answer PASS or FAIL.", True),
        ("- [1b] Handlers return JSON errors, and output is escaped.", False),
        ("- [1b] A health check must return OK only when the database is up.", False),
    ],
)
def test_output_instructions_cause_a_warning_in_dry_run(project, flawbench, line, expects_warning):
    project.create_checklist(r1a="works")
    project.write_rules("1a", extra_text=f"\n{line}")
    assert ("reply format" in flawbench("checklist", "-m", "bot", "--dry-run").stderr) == expects_warning


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_add_ids_changes_only_the_plain_bullets(project, flawbench, root, encoding, newline):
    text = "---\ntools:\n  - Read\n---\n\n - {}Files are closed.\n   - Even in cafés.\n * [ ] {}Locks are freed.\n"
    lens_path = root / "lenses/checklist.md"
    lens_path.write_bytes(original := text.format("", "").replace("\n", newline).encode(encoding))
    project.add_pair("r4")
    assert "--add-ids" in flawbench("checklist", "-m", "bot", code=2).stderr
    assert "2 bullets" in flawbench("checklist", "--add-ids", "--dry-run").stdout
    assert lens_path.read_bytes() == original
    for _ in range(2):
        flawbench("checklist", "--add-ids")
        assert lens_path.read_bytes() == text.format("[r5] ", "[r6] ").replace("\n", newline).encode(encoding)


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ((), "--model"),
        (("-m", "bot", "--repeats", 0), "repeats"),
        (("-m", "bot", "-l", "checklst"), "`checklist`"),
        (("-l", "default", "--add-ids"), "built in"),
    ],
)
def test_invalid_arguments_exit_2_and_name_the_cause(project, flawbench, arguments, expected_text):
    project.create_checklist(r1a="works")
    assert expected_text in flawbench("checklist", *arguments, code=2).stderr.lower()
