import os

import pytest

from flawbench.inference.backends import truncate_error
from flawbench.inference.secrets import collect_secrets, load_bench_env, redact_settings

from support.fake_provider import HttpResponse
from support.scripted_reviewers import run_model

SECRET = "tok9f8e7d6c5b4a"


@pytest.mark.parametrize(
    "setting",
    [
        ["curl", "-H", f"Authorization: Token {SECRET}"],
        ["curl", "-H", f"Authorization: Bearer {SECRET}"],
        ["curl", "-u", f"me:{SECRET}"],
        ["bot", "--key", SECRET],
        ["bot", f"--api-key={SECRET}"],
        f"https://bot.example/review?code={SECRET}",
        f"https://me:{SECRET}@bot.example/",
        {"headers": {"X-Functions-Key": SECRET}},
    ],
)
def test_inline_secret_is_redacted_and_collected(setting):
    secrets = set()
    assert SECRET not in str(redact_settings(setting, secrets))
    assert any(SECRET in secret for secret in secrets)


@pytest.mark.parametrize("setting", [{"model_key": "strong"}, ["python", "-u", "bot.py"], ["bot", "--sort-key=line"]])
def test_non_secret_setting_is_not_redacted(setting):
    assert redact_settings(setting, set()) == setting


def test_ordinary_word_in_environment_is_not_a_secret():
    os.environ.update(SORT_KEY="message", DEPLOY_KEY=SECRET)
    assert {"message", SECRET} & set(collect_secrets([], None)) == {SECRET}


def test_truncated_error_contains_no_partial_key():
    assert truncate_error(f"{SECRET} {'x ' * 995}") == " ".join("x" * 995)


def test_dotenv_variables_are_removed_on_exit(root):
    (root / ".env").write_text(f"CUSTOM_KEY={SECRET}", "utf-8")
    with load_bench_env(root):
        assert os.environ["CUSTOM_KEY"] == SECRET
    assert "CUSTOM_KEY" not in os.environ


def test_secrets_are_never_stored_or_printed(bench, provider, flawbench):
    os.environ["CUSTOM"] = "named-in-settings"
    secrets = ["named-in-settings", "typed-in-header", "in-the-address"]
    (bench / "bench.toml").write_text(
        f'[models.custom]\nmodel = "openai/m"\napi_key_env = "CUSTOM"\n'
        f'api_base = "{provider.url}/v1?token={secrets[2]}"\n'
        f'params = {{ extra_headers = {{ X-Api-Key = "{secrets[1]}" }} }}',
        "utf-8",
    )
    responses = [
        HttpResponse(400, {"error": {"message": str(secrets)}}),
        HttpResponse(500, str(secrets)),
        f"CLEAN. {secrets}",
    ]
    provider.script = lambda request: responses[request.number % 3]
    result = run_model(flawbench, "custom", code=3)
    stored_text = "".join(path.read_text("utf-8") for path in bench.glob("runs/*/*"))
    assert "[secret]" in stored_text
    assert not [secret for secret in secrets if secret in stored_text + result.stdout + result.stderr]
