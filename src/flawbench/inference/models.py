"""Resolution of `--model` names, and the identity that distinguishes the versions of a model."""

import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from flawbench.core.errors import BenchError, suggest_value
from flawbench.core.files import compute_digest, read_bytes
from flawbench.core.records import Document, Record
from flawbench.dataset.settings import SETTINGS_FILE, ModelSettings, Settings
from flawbench.inference import decoys
from flawbench.inference.secrets import redact_settings
from flawbench.storage.run_log import BackendName

# Takes the prompt and its documents; returns the reply as text or as JSON-serializable data.
ReviewFunction = Callable[[str, Sequence[Document]], object]

LINTER_MODEL = "ruff"
_RUFF_RULES = "E9,F,B,BLE,S110,S112,S608,SIM115,PLE"  # likely bugs only; no style rules
AGENT_NAMES = ("codex", "claude-code")
BUILT_IN_MODELS = {
    "gpt": ModelSettings(model="gpt-6.2-sol"),
    "claude": ModelSettings(model="claude-sonnet-5-5"),
    "gemini": ModelSettings(model="gemini/gemini-3.8-flash"),
    **{name: ModelSettings(agent=name) for name in AGENT_NAMES},
    LINTER_MODEL: ModelSettings(
        command=(
            *("{python}", "-I", "-m", "ruff", "check", "--isolated", "--no-cache"),
            *(f"--select={_RUFF_RULES}", "--output-format=sarif", "{file}"),
        ),
        files=("*.py",),
    ),
}

# These settings affect how requests are sent but not the replies, so they are excluded from a model's identity.
_OPERATIONAL_FIELDS = {
    "api_key_env", "files", "concurrency", "timeout", "requests_per_minute", "tokens_per_minute",
    "context_window", "input_price", "output_price", "harmless_fields", "sandbox",
}  # fmt: skip
_BACKEND_FIELDS: dict[BackendName, set[str]] = {
    "provider": {"model", "api_base", "temperature", "max_tokens", "reasoning_effort", "structured_output", "params"},
    "agent": {"agent", "model", "checkout"},
    "command": {"command"},
    "endpoint": {"url", "request", "headers", "reply_path"},
}
# The first of these fields that is set selects the backend.
_BACKEND_BY_SELECTOR: dict[str, BackendName] = {
    "agent": "agent",
    "command": "command",
    "url": "endpoint",
    "model": "provider",
}


class Model(Record, frozen=True):
    name: str
    backend: BackendName
    settings: ModelSettings = ModelSettings()
    identity: dict[str, Any] = {}  # every known input that determines the replies, with secrets redacted
    inline_secrets: frozenset[str] = frozenset()  # the values that were redacted from `identity`
    function: ReviewFunction | None = None
    is_free: bool = False

    @property
    def is_unversioned(self) -> bool:
        """Whether this is a user-defined reviewer without `version` or `watch`, whose changes cannot be detected."""
        is_user_defined = self.backend in ("command", "endpoint", "function")
        return is_user_defined and not (self.settings.version or self.settings.watch)


def is_reserved(name: str, settings: Settings) -> bool:
    """Return whether `name` belongs to a configured model, a built-in model or a decoy."""
    return name in settings.models or name in BUILT_IN_MODELS or name in decoys.DECOYS


def create_function_model(
    name: str, function: ReviewFunction, version: str | None = None, is_free: bool = False
) -> Model:
    identity = {"version": version} if version else {}
    return Model(name, "function", ModelSettings(version=version), identity, function=function, is_free=is_free)


def resolve_model(root: Path, settings: Settings, name: str) -> Model:
    """Return the model for `name`: a configured model, a built-in model or decoy, or else a litellm model id."""
    if name in decoys.DECOYS and name not in settings.models:
        decoy = decoys.DECOYS[name]
        return create_function_model(name, lambda _, documents: decoy(documents), decoys.DECOY_VERSION, is_free=True)
    fields = msgspec.to_builtins(settings.models.get(name, BUILT_IN_MODELS.get(name, ModelSettings(model=name))))
    if not fields.keys() & _BACKEND_BY_SELECTOR.keys() or (name in AGENT_NAMES and "command" not in fields):
        fields = msgspec.to_builtins(BUILT_IN_MODELS.get(name, ModelSettings())) | fields
    is_linter = tuple(fields.get("command", ())) == BUILT_IN_MODELS[LINTER_MODEL].command
    if is_linter:
        from importlib import metadata

        fields["version"] = metadata.version("ruff")
    model_settings = msgspec.convert(fields, ModelSettings)
    location = f"{SETTINGS_FILE}, [models.{name}]"
    secrets: set[str] = set()
    identity_fields = {field: value for field, value in fields.items() if field not in _OPERATIONAL_FIELDS}
    identity = redact_settings(identity_fields, secrets)
    if model_settings.watch:
        identity["watch"] = _hash_watched_files(root, model_settings.watch, location)
    backend = _select_backend(model_settings, set(fields), location)
    return Model(name, backend, model_settings, identity, frozenset(secrets), is_free=is_linter)


def _select_backend(settings: ModelSettings, field_names: set[str], location: str) -> BackendName:
    """Return the backend that `settings` selects. Raises BenchError if the `field_names` that are set conflict."""
    selector = next((field for field in _BACKEND_BY_SELECTOR if getattr(settings, field)), None)
    if selector is None:
        raise BenchError(f"{location}: no backend is configured. Add `model`, `command`, `url` or `agent`.")
    backend = _BACKEND_BY_SELECTOR[selector]
    if invalid_fields := sorted(field_names - _BACKEND_FIELDS[backend] - _OPERATIONAL_FIELDS - {"version", "watch"}):
        raise BenchError(f"{location}: `{invalid_fields[0]}` cannot be combined with `{selector}`. Remove one of them.")
    if settings.agent and settings.agent not in AGENT_NAMES:
        raise BenchError(f"{location}: unknown agent `{settings.agent}`. {suggest_value(settings.agent, AGENT_NAMES)}")
    if token_limits := [name for name in settings.params if re.fullmatch(r"max_(\w+_)?tokens", name)]:
        raise BenchError(
            f"{location}: `{token_limits[0]}` in `params` would bypass the budget. Set `max_tokens` next to `model`."
        )
    if (settings.input_price is None) != (settings.output_price is None):
        raise BenchError(f"{location}: set both `input_price` and `output_price`, or neither.")
    return backend


def _hash_watched_files(root: Path, patterns: Sequence[str], location: str) -> str:
    """Return a digest of the contents of the files under `root` that match `patterns`."""
    from glob import escape, glob

    file_hashes = []
    for pattern in patterns:
        pattern = f"{escape(pattern)}/**" if (root / pattern).is_dir() else pattern
        names = sorted(Path(name).as_posix() for name in glob(pattern, root_dir=root, recursive=True))  # noqa: PTH207
        paths = [root / name for name in names if (root / name).is_file() and "__pycache__" not in name]
        if not paths:
            raise BenchError(f"{location}: the `watch` pattern {pattern} matches no file. Correct the path.")
        # Line endings are normalized, because they can differ between two checkouts of one commit.
        file_hashes += [hashlib.sha256(read_bytes(path).replace(b"\r\n", b"\n")).hexdigest() for path in paths]
    return compute_digest(file_hashes)
