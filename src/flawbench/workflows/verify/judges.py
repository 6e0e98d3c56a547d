"""Selection of the judge. Without a named one, text goes only to models that the user named as reviewers."""

import re
from collections.abc import Sequence

from flawbench.inference.models import Model
from flawbench.storage.run_log import RunLog

_FAMILY_ALIASES = {"codex": "gpt", "o": "gpt", "chatgpt": "gpt", "gemma": "gemini"}
_KNOWN_FAMILY = re.compile("claude|gpt|gemini|llama|mistral|qwen|deepseek|grok")
_PLACEHOLDER = re.compile(r"\{(file|diff|repo|base|path|text)\}")
_LINTER_OUTPUT = re.compile(r'"(?:runs|diagnostics|location)"\s*:')  # SARIF, rdjson and rdjsonl


def can_follow_prompt(model: Model, run_logs: Sequence[RunLog]) -> bool:
    """Return whether `model` may be a judge by default. `run_logs` hold its reviews, which can reveal a linter.

    A function is usually a mock, and a command or endpoint that takes the file is a bot with a prompt of its own.
    """
    if model.backend in ("provider", "agent", "hand"):
        return True
    if model.backend == "function" or _PLACEHOLDER.search(repr((model.settings.command, model.settings.request))):
        return False
    texts = [
        reply.text
        for run_log in run_logs
        if run_log.version.model == model.name
        for attempts in run_log.read_attempts().values()
        for reply in attempts
    ]
    return any(texts) and not any(map(_LINTER_OUTPUT.search, texts))


def get_family(model: Model) -> str:
    """Return the family of `model`, such as `gpt`: the name in its model id, whichever provider serves it."""
    model_id = (model.settings.model or model.settings.agent or model.name).lower().rpartition("/")[2]
    if known := _KNOWN_FAMILY.search(model_id):
        return known[0]
    prefix = re.split(r"[^a-z]", model_id)[0]
    return _FAMILY_ALIASES.get(prefix, prefix)


def select_default_judge(reviewer: Model, candidates: Sequence[Model]) -> Model | None:
    """Return the one of `candidates` that judges `reviewer`: another family, or else its own model, or else any.

    A model with `files` judges only itself, because it must not be sent other files. A manual model comes last.
    """
    eligible = (model for model in candidates if model.name == reviewer.name or not model.settings.files)
    return min(
        eligible,
        key=lambda model: (
            model.backend == "hand",
            model.backend in ("command", "endpoint"),
            get_family(model) == get_family(reviewer) or model.backend == "hand",
            model.name != reviewer.name,
        ),
        default=None,
    )
