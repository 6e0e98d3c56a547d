"""Detection of environment variables that redirect a provider's calls to another server."""

import os
from collections.abc import Callable, Sequence

from flawbench.core.errors import BenchError
from flawbench.core.files import compute_digest
from flawbench.inference.models import Model
from flawbench.inference.pricing import get_provider_name

DEFAULT_SERVER = "default"
_VARIABLE_PREFIXES = {
    "vertex_ai": ("VERTEXAI", "VERTEX"),
    "ollama_chat": ("OLLAMA",),
    "huggingface": ("HF", "HUGGINGFACE"),
}


def list_base_url_variables(model: Model) -> list[str]:
    """Return the names of the variables that litellm reads for the URL of `model`."""
    if not (provider := get_provider_name(model)) or model.settings.api_base:
        return []
    provider = next((name for name in ("vertex_ai", "bedrock") if provider.startswith(name)), provider)
    prefixes = _VARIABLE_PREFIXES.get(provider, (provider.upper(),))
    names = [f"{prefix}_{suffix}" for prefix in prefixes for suffix in ("BASE_URL", "API_BASE")]
    return [*names, "AWS_BEDROCK_RUNTIME_ENDPOINT"] if provider == "bedrock" else names


def get_server_id(model: Model) -> str | None:
    """Return an id of the server that the environment selects for `model`, or None if no variable can select one.

    The id is a digest, because it is stored and the URL may be private. Credentials in the URL are not part of it.
    """
    if not (variables := list_base_url_variables(model)):
        return None
    url = next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)
    return compute_digest(url.split("://")[-1].split("?")[0].split("@")[-1].rstrip("/"))[:8] if url else DEFAULT_SERVER


def check_stored_servers(model: Model, stored: Sequence[tuple[str, bool]], warn: Callable[[str], None]) -> None:
    """Compare the current server of `model` with those of the replies that a command is about to reuse.

    `stored` holds, for each reply, its server id and whether the command would add replies to its sample. Raises
    BenchError if that would mix two servers in one sample.
    """
    current_id = get_server_id(model)
    mismatches = [is_extended for server_id, is_extended in stored if current_id not in (None, server_id)]
    if not mismatches:
        return
    variables = list_base_url_variables(model)
    set_variable = next((name for name in variables if os.environ.get(name)), None)
    cause = (
        f"than {set_variable} now selects" if set_variable else f"than the default; {' or '.join(variables)} was set"
    )
    message = (
        f"{model.name}: its saved replies came from another server {cause}. Restore the variable, or to measure the "
        "current server add --fresh or give the model a new `version` in bench.toml."
    )
    if any(mismatches):
        raise BenchError(message)
    warn(message)
