"""The real Claude Code and Codex against a mock server. Run with `make test-agents`."""

import json
import os
import shutil
import socket

import pytest

from flawbench.inference import executor

from support.fake_agent_api import FakeAgentApi, make_claude_events, make_codex_events
from support.scripted_reviewers import run_model

pytestmark = pytest.mark.agents

SKILL = "---\nname: mine\ndescription: CANARY-skill-description\n---\nCANARY-skill-body\n"
HOME_FILES = {
    "notes.md": "CANARY-notes",
    ".claude/CLAUDE.md": "CANARY-instructions",
    ".claude/settings.json": '{"language": "CANARY-language", "model": "CANARY-model"}',
    ".claude/skills/mine/SKILL.md": SKILL,
    ".claude/.credentials.json": json.dumps(
        {"claudeAiOauth": {"accessToken": "dummy", "expiresAt": 2**42, "scopes": ["user:inference"]}}
    ),
    ".codex/AGENTS.md": "CANARY-instructions",
    ".codex/config.toml": 'developer_instructions = "CANARY-config"',
    ".codex/skills/mine/SKILL.md": SKILL,
    ".agents/skills/mine/SKILL.md": SKILL,
    ".codex/auth.json": '{"auth_mode": "apikey", "OPENAI_API_KEY": "dummy"}',
}


@pytest.fixture
def api(root, tmp_path, monkeypatch):
    """A one-item bench that mentions canary files, a fresh home, and both programs redirected to the returned mock."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these tests with `make test-agents`"
    server, home = FakeAgentApi(), tmp_path / "home"
    files = {home / name: text for name, text in HOME_FILES.items()} | {
        tmp_path / "elsewhere.md": "CANARY-elsewhere",
        root / "sources/a.md": f"See @~/notes.md and @{tmp_path}/elsewhere.md and use $mine or /mine here.\n",
        root / "answer_keys/a.toml": 'source = "sources/a.md"',
        tmp_path / "wrappers/claude": f'#!/bin/sh\nANTHROPIC_BASE_URL={server.url} exec {shutil.which("claude")} "$@"',
        tmp_path / "wrappers/codex": (
            f'#!/bin/sh\nexec {shutil.which("codex")} "$@" -c \'openai_base_url="{server.url}/v1"\''
        ),
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        path.chmod(0o700)
    os.environ.update(
        HOME=str(home), PATH=f"{tmp_path}/wrappers:{os.environ['PATH']}", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1"
    )
    monkeypatch.setattr(executor, "MAX_ATTEMPTS", dict.fromkeys(executor.MAX_ATTEMPTS, 2))
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("sandbox", ["true", "false"])
@pytest.mark.parametrize(
    ("agent", "settings"), [("claude-code", ""), ("codex", ""), ("codex", 'model = "not-in-the-catalog"')]
)
def test_request_has_no_canary_and_no_tool(root, api, flawbench, agent, settings, sandbox):
    (root / "bench.toml").write_text(f"[models.{agent}]\nsandbox = {sandbox}\n{settings}", "utf-8")
    assert run_model(flawbench, agent).metrics["false_flag"]["n"] == 1
    (body,) = api.requests
    assert "elsewhere.md" in json.dumps(body)
    assert "CANARY" not in json.dumps(body)
    assert not [part["tools"] for part in (body, *body.get("input", ())) if part.get("tools")]
    assert json.loads(next(root.glob("runs/*/replies.jsonl")).read_bytes())["answered_by"].startswith(body["model"])


def make_http_error(status, error_type, message):
    return lambda body: (status, {"type": error_type, "code": error_type, "message": message})


@pytest.mark.parametrize(
    ("agent", "script", "expected_cause", "expected_message"),
    [
        ("claude-code", make_http_error(401, "authentication_error", "OAuth token has expired"), "missing", "Log in"),
        ("claude-code", make_http_error(400, "invalid_request_error", "prompt is too long"), "too_long", ""),
        ("claude-code", make_http_error(404, "not_found_error", "model: x"), "missing", "Set `model`"),
        ("claude-code", make_http_error(429, "rate_limit_error", "Slow down"), "transport", "retrying"),
        ("claude-code", make_http_error(529, "overloaded_error", "Overloaded"), "transport", "retrying"),
        ("claude-code", make_http_error(500, "api_error", "Internal"), "transport", "retrying"),
        ("claude-code", lambda body: make_claude_events(body["model"], "No.", "refusal"), "refusal", ""),
        ("claude-code", lambda body: make_claude_events(body["model"], "{", "max_tokens"), "cut_off", ""),
        ("claude-code", lambda body: make_claude_events(body["model"], ""), "empty", ""),
        ("codex", lambda body: make_codex_events("server_is_overloaded"), "transport", "retrying"),
        ("codex", lambda body: make_codex_events("insufficient_quota"), "missing", "usage limit"),
        ("codex", lambda body: make_codex_events("context_length_exceeded"), "too_long", ""),
        ("codex", lambda body: make_codex_events("cyber_policy"), "refusal", ""),
        ("codex", make_http_error(401, "invalid_api_key", "Incorrect key"), "missing", "Log in"),
    ],
)
def test_real_error_has_expected_cause(api, flawbench, agent, script, expected_cause, expected_message):
    api.script = script
    result = run_model(flawbench, agent, code=3)
    assert result.metrics["no_verdict_causes"] == {expected_cause: 1}, result.stderr
    assert expected_message in result.stderr
