"""Loading of API keys, and redaction of secrets from everything that is stored or displayed."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from flawbench.core.errors import BenchError
from flawbench.core.files import read_text, replace_surrogates
from flawbench.documents.credentials import iter_credentials

REDACTED = "[secret]"

_DEFINITE_NAME = r"[\w-]*(?:api.?key|token|secret|password|passwd|credentials?|authorization|cookie|signature)"
# Names such as `sort_key` and `model_key` hold no secret, so for these suffixes the value decides.
_POSSIBLE_NAME = rf"{_DEFINITE_NAME}|[\w-]*(?:key|auth)"
_DEFINITE_NAME_PATTERN = re.compile(rf"{_DEFINITE_NAME}\Z|.*secret", re.IGNORECASE)
_POSSIBLE_NAME_PATTERN = re.compile(rf"(?:{_POSSIBLE_NAME})\Z|.*secret", re.IGNORECASE)
_INLINE_SECRET_PATTERN = re.compile(
    rf"(?:(?<![\w-])(?P<name>{_POSSIBLE_NAME})(?:=|: (?:(?:bearer|basic|token) )?)|\bbearer )(?P<value>[^\s&\"']+)"
    r"|://(?P<userinfo>[^/\s@]+)@|\b(?P<prefixed_key>(?:sk-|gh[pos]_|github_pat_|AIza)[\w-]{16,})"
    r"|[?&](?:code|sig)=(?P<signature>[^\s&\"']+)",
    re.IGNORECASE,
)
_LOGIN_FLAGS = ("-u", "--user")
_MIN_SECRET_LENGTH = 6  # a shorter value is a placeholder, and would match ordinary words
_MIN_DOTENV_VALUE_LENGTH = 4
# Broader than `_POSSIBLE_NAME`, which is part of a model's identity and therefore fixed.
_SECRET_VARIABLE = re.compile(r"key|token|secret|passw|credential|(?:\A|_)(?:pass|pat|auth|dsn)(?:_|\Z)|_pwd", re.I)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")

# The variables of the `.env` file that is loaded, including those that the environment overrides.
_dotenv_values: dict[str, str] = {}


@contextmanager
def load_bench_env(root: Path) -> Iterator[None]:
    """Add the variables in `root/.env` to the environment until the context exits. Existing values take precedence."""
    values: dict[str, str | None] = {}
    if (root / ".env").is_file():
        from io import StringIO

        from dotenv import dotenv_values

        values = dotenv_values(stream=StringIO(read_text(root / ".env")))
    added_variables = {name: value for name, value in values.items() if value and not os.environ.get(name)}
    os.environ.update(added_variables)
    added_values = {name: value.strip() for name, value in values.items() if value and name not in _dotenv_values}
    _dotenv_values.update(added_values)
    try:
        yield
    finally:
        for name in added_variables:
            os.environ.pop(name, None)
        for name in added_values:
            del _dotenv_values[name]


def _is_token_like(value: str) -> bool:
    return len(value) >= 16 or (len(value) >= 8 and any(map(str.isdigit, value)))


def _is_secret(name: str, value: object) -> bool:
    if _DEFINITE_NAME_PATTERN.match(name):
        return True
    return bool(_POSSIBLE_NAME_PATTERN.match(name)) and _is_token_like(str(value))


def read_api_key(variable: str, model_name: str) -> str:
    """Return the API key in the environment `variable`. Raises BenchError if it is missing or malformed."""
    if not re.fullmatch(r"[A-Za-z_]\w*", variable) or _INLINE_SECRET_PATTERN.search(variable):
        raise BenchError(f"{model_name}: `api_key_env` takes the name of a variable, not the key. Put the key in .env.")
    if not (api_key := os.environ.get(variable, "").strip()):
        raise BenchError(f"{model_name} needs a key: set {variable}, in the environment or in the bench's .env file.")
    if not re.fullmatch(r"[!-~]+", api_key):
        raise BenchError(
            f"{model_name}: {variable} contains a space or a non-ASCII character, such as a curly quote. "
            "Paste the key again."
        )
    return api_key


def redact_settings(settings: Any, secrets: set[str]) -> Any:
    """Return a copy of `settings` with each inline secret replaced by `REDACTED`, and add those to `secrets`."""

    def redact_value(secret: object) -> str:
        secrets.update(str(secret).split()[-1:])  # drops a scheme such as "Bearer"
        return REDACTED

    def redact_match(match: re.Match[str]) -> str:
        secret = match[match.lastgroup or 0]
        is_ordinary_value = match["name"] and not _is_secret(match["name"], secret)
        return match[0] if is_ordinary_value else match[0].replace(secret, redact_value(secret))

    if isinstance(settings, dict):
        return {
            name: redact_value(value) if _is_secret(name, value) else redact_settings(value, secrets)
            for name, value in settings.items()
        }
    if isinstance(settings, list | tuple):
        return [
            redact_value(value) if _is_secret_argument(str(flag), str(value)) else redact_settings(value, secrets)
            for flag, value in zip(["", *settings], settings, strict=False)
        ]
    if not isinstance(settings, str):
        return settings
    text = _INLINE_SECRET_PATTERN.sub(redact_match, settings)
    for credential in () if text.isalnum() else list(iter_credentials(text)):  # `version` is often a commit hash
        text = text.replace(credential, redact_value(credential))
    return text


def _is_secret_argument(flag: str, value: str) -> bool:
    """Return whether the command-line argument `value` is a secret, given the preceding argument `flag`."""
    is_login = flag in _LOGIN_FLAGS and re.fullmatch(r"[^:/\\]+:[^/\\].*", value)
    return bool(is_login) or (flag.startswith("-") and _is_secret(flag, value))


def collect_secrets(inline_secrets: Iterable[str], key_variable: str | None) -> list[str]:
    """Return `inline_secrets` and the secrets in the environment and `.env`, in their usual encodings, longest first.

    A value that may be an ordinary word is left to `redact_text`, because redacting it would corrupt replies.
    """
    secrets = {*inline_secrets, os.environ.get(key_variable or "", "").strip()}
    for name, value in os.environ.items():
        secrets.update(_URL_PASSWORD.findall(value))
        is_secret_name = _POSSIBLE_NAME_PATTERN.match(name) or _SECRET_VARIABLE.search(name)
        if is_secret_name and _is_token_like(value) and not os.path.lexists(value):
            secrets.add(value.strip())
    for name, value in _dotenv_values.items():
        secrets.update(_URL_PASSWORD.findall(value))
        if _SECRET_VARIABLE.search(name) or not (_is_model_variable(name) or re.fullmatch(r"[A-Za-z]{,15}", value)):
            secrets.update([value, *value.splitlines()])
    encoded_secrets = {
        encoded
        for secret in secrets
        for encoded in (secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace"), unquote(secret))
        if len(secret) >= _MIN_SECRET_LENGTH
    }
    return sorted(encoded_secrets, key=len, reverse=True)


def _is_model_variable(name: str) -> bool:
    """Return whether the variable `name` holds a model id, which is stored as `answered_by` to detect changes."""
    return name.upper().endswith(("MODEL", "MODEL_ID", "MODEL_NAME"))


def redact_text(text: str, secrets: Iterable[str], item_text: str) -> str:
    """Return `text` with `secrets`, values from `.env` and anything shaped like a credential replaced by `REDACTED`.

    A secret that occurs in `item_text` is kept: it is a quote, not a leak, and redacting it would change the grade.
    `item_text` is empty if `text` is an error message.
    """
    for secret in secrets:
        if secret in text and secret not in item_text:
            text = text.replace(secret, REDACTED)
    for name, value in _dotenv_values.items():
        if value and value in text and not _is_model_variable(name):
            # In a review, a short value or a word is redacted only after its variable's name.
            is_redacted_anywhere = not item_text and len(value) >= _MIN_DOTENV_VALUE_LENGTH
            prefix = r"(?<!\w)" if is_redacted_anywhere else rf"\b{re.escape(name)}\W{{1,6}}"
            text = re.sub(
                rf"({prefix}){re.escape(value)}(?!\w)",
                lambda match: match[0] if match[0] in item_text else match[1] + REDACTED,
                text,
            )
    for credential in list(iter_credentials(text, item_text)):
        text = text.replace(credential, REDACTED)
    return replace_surrogates(text)
