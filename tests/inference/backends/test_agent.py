import os
import sys

import pytest

from support import sample_bench
from support.sandbox import requires_sandbox
from support.scripted_reviewers import REVIEWER_SCRIPT_PREFIX, has_perfect_score, run_model


@pytest.fixture
def install_program(tmp_path):
    """Puts a fake agent CLI on PATH. The CLI asserts that it gets an empty directory and no API key."""

    def write_program(name, script, directory_check="not os.listdir()"):
        path = tmp_path / name
        checks = f"arguments = sys.argv[1:]\nassert ({directory_check}) and 'ANTHROPIC_API_KEY' not in os.environ\n"
        path.write_text(f"#!{sys.executable} -S\n{REVIEWER_SCRIPT_PREFIX}{checks}{script}", "utf-8")
        path.chmod(0o755)

    os.environ["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    os.environ["HOME"] = str(tmp_path / "home")
    (tmp_path / "home").mkdir()
    os.environ["ANTHROPIC_API_KEY"] = "would-be-billed"
    return write_program


def make_claude_script(**fields):
    output = {"type": "result", "subtype": "success", "usage": {"input_tokens": 9}, "modelUsage": {"c-1": {}}} | fields
    return (
        "assert arguments[arguments.index('--tools') + 1] == ''\n"
        f"print(json.dumps({{'result': json.dumps(reply), **{output}}}))"
    )


def make_codex_script(*item_types, last_event="turn.completed"):
    return (
        "if arguments[0] == 'debug':\n"
        "    sys.exit(print(json.dumps({'models': [{'slug': 'g-1', 'visibility': 'list'}]})))\n"
        "assert 'read-only' in arguments and 'g-1' in arguments\n"
        f"for item_type in {[*item_types, 'agent_message']}:\n"
        "    print(json.dumps({'type': 'item.completed', 'item': {'type': item_type, 'text': json.dumps(reply)}}))\n"
        f"print(json.dumps({{'type': {last_event!r}, 'usage': {{'input_tokens': 9}}}}))"
    )


@pytest.mark.parametrize(
    ("model", "program", "script"),
    [("claude-code", "claude", make_claude_script()), ("codex", "codex", make_codex_script("reasoning"))],
    ids=["claude", "codex"],
)
def test_agent_is_graded_and_large_run_needs_confirmation(bench, flawbench, install_program, model, program, script):
    install_program(program, script)
    metrics = run_model(flawbench, model).metrics
    assert has_perfect_score(metrics)
    assert (metrics["tokens"]["input"], metrics["cost"]) == (81, None)
    assert "207 calls on your subscription" in flawbench("run", "-m", model, "--repeats", 24, code=2).stderr


@pytest.mark.parametrize(
    ("model", "program", "script", "expected_cause"),
    [
        ("claude-code", "claude", make_claude_script(num_turns=3), "spoiled"),
        ("claude-code", "claude", make_claude_script(num_turns=2, stop_reason="refusal", is_error=True), "refusal"),
        ("claude-code", "claude", make_claude_script(stop_reason="tool_use"), "spoiled"),
        ("claude-code", "claude", make_claude_script(is_error=True), "transport"),
        (
            "claude-code",
            "claude",
            make_claude_script(is_error=True, result="Not logged in. Please run /login"),
            "missing",
        ),
        ("codex", "codex", make_codex_script("command_execution"), "spoiled"),
        ("codex", "codex", make_codex_script(last_event="turn.failed"), "transport"),
    ],
    ids=range(7),
)
def test_tool_use_or_failure_gives_no_verdict(root, flawbench, install_program, model, program, script, expected_cause):
    sample_bench.create_bench(root, sources=1)
    install_program(program, script)
    assert run_model(flawbench, model, code=3).metrics["no_verdict_causes"] == {expected_cause: 3}


@requires_sandbox
@pytest.mark.parametrize(
    ("model", "program", "script", "login"),
    [
        ("claude-code", "claude", make_claude_script(), ".claude/.credentials.json"),
        ("codex", "codex", make_codex_script(), ".codex/auth.json"),
    ],
    ids=["claude", "codex"],
)
def test_agent_reaches_only_its_login(root, flawbench, install_program, tmp_path, model, program, script, login):
    sample_bench.create_bench(root, sources=1)
    home = tmp_path / "home"
    canaries = [home / "notes.md", home / ".claude/projects/chat.jsonl", home / ".codex/AGENTS.md"]
    for path in (*canaries, home / login):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("old", "utf-8")
    paths = [str(path) for path in (*canaries, root / "answer_keys/mara.toml", root / "sources/mara.md")]
    checks = f"assert not any(map(os.path.exists, {paths}))\n(pathlib.Path.home() / {login!r}).write_text('renewed')\n"
    install_program(program, checks + script)
    assert run_model(flawbench, model).metrics["catch"]["k"] == 2
    assert (home / login).read_text("utf-8") == "renewed"


@requires_sandbox
@pytest.mark.parametrize(
    ("agent", "program", "script"),
    [
        ("claude-code", "claude", make_claude_script(num_turns=4).replace("== ''", "== 'Read,Grep,Glob'")),
        ("codex", "codex", make_codex_script("command_execution")),
    ],
    ids=["claude", "codex"],
)
def test_agent_may_read_a_checkout_only_in_the_sandbox(root, flawbench, install_program, agent, program, script):
    sample_bench.create_bench(root, sources=1)
    install_program(program, script, "arguments[0] == 'debug' or sorted(os.listdir()) == ['.git', 'mara.md']")
    (root / "bench.toml").write_text(settings := f'[models.bot]\nagent = "{agent}"\ncheckout = true\n', "utf-8")
    assert run_model(flawbench, "bot").metrics["catch"]["k"] == 2
    (root / "bench.toml").write_text(f"{settings}sandbox = false", "utf-8")
    assert "`checkout` needs the sandbox" in flawbench("run", "-m", "bot", "--fresh", code=2).stderr
