"""The provider backend: any model that litellm supports."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from flawbench.core.errors import BenchError, suggest_value
from flawbench.core.records import SEVERITIES
from flawbench.inference.backends import BackendCall, SendFunction
from flawbench.inference.backends.provider_replies import get_error_message, handle_error, parse_response
from flawbench.inference.decoys import DECOYS
from flawbench.inference.litellm_loader import import_litellm
from flawbench.inference.models import BUILT_IN_MODELS, Model
from flawbench.inference.pricing import get_pricing
from flawbench.inference.prompts import get_shared_prefix_length
from flawbench.inference.secrets import read_api_key
from flawbench.storage.run_log import BackendResponse

_DEFAULT_KEY_VARIABLES = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "gemini": "GEMINI_API_KEY"}
# These find credentials in profiles, token files and instance roles, so only a call shows whether there are any.
_CLOUD_PROVIDERS = ("azure", "bedrock", "sagemaker", "vertex_ai")


def _create_object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_FINDING_SCHEMA = _create_object_schema(
    quote={"type": "string"},
    explanation={"type": "string"},
    severity={"type": "string", "enum": list(SEVERITIES)},
    **{"class": {"type": "string"}},
    rule={"type": ["string", "null"]},
)
_REVIEW_SCHEMA = _create_object_schema(
    findings={"type": "array", "items": _FINDING_SCHEMA},
    verdict={"type": "string", "enum": ["clean", "flawed"]},
    score={"type": "integer"},
)
_RESPONSE_FORMAT = {"type": "json_schema", "json_schema": {"name": "review", "strict": True, "schema": _REVIEW_SCHEMA}}


class ProviderClient:
    """Builds and sends the litellm calls of one model. Construction validates its settings and API key."""

    def __init__(self, model: Model) -> None:
        settings = model.settings
        self._model, self._pricing = model, get_pricing(model)
        self.provider = _detect_provider(model)
        self.key_variable, self.api_key = _resolve_api_key(model, self.provider)
        self._token_limit_name = "max_tokens"
        setting_names = ("api_base", "temperature", "reasoning_effort")
        parameters = {name: value for name in setting_names if (value := getattr(settings, name)) is not None}
        self._parameters: dict[str, Any] = {"model": settings.model, **parameters, **settings.params}
        if self.provider == "azure" and not self.api_key and (token := os.environ.get("AZURE_AD_TOKEN")):
            self._parameters.setdefault("azure_ad_token", token)  # litellm does not read the variable on this route
        if self.provider.startswith("ollama"):
            # litellm's `ollama/` route drops the reason why a reply ended, so a cut-off reply would look complete.
            self._parameters["model"] = f"ollama_chat/{(settings.model or '').split('/', 1)[-1]}"
            if not self._parameters.setdefault("num_ctx", settings.context_window):
                raise BenchError(
                    f"{model.name}: Ollama silently truncates long prompts. "
                    "Set `context_window` for the model in bench.toml."
                )

    def build_arguments(self, call: BackendCall) -> dict[str, Any]:
        """Return the arguments of `litellm.completion` that determine the request body of `call`."""
        arguments = self._parameters | {"messages": [{"role": "user", "content": self._build_content(call)}]}
        if max_tokens := call.max_tokens or self._model.settings.max_tokens:
            arguments[self._token_limit_name] = max_tokens
        if self._model.settings.structured_output and call.expects_review:
            arguments["response_format"] = _RESPONSE_FORMAT
        return arguments

    def _build_content(self, call: BackendCall) -> str | list[dict[str, Any]]:
        """Return the message content, with a cache marker after the documents if other calls share them.

        Some providers cache only up to a marker and charge for the write. Other servers may reject the marker.
        """
        marker: dict[str, Any]
        if call.has_shared_prefix and self.provider != "openai" and "claude" in (self._model.settings.model or ""):
            marker = {"cache_control": {"type": "ephemeral"}}
        elif call.has_shared_prefix and self._pricing.supports_prompt_cache_breakpoint:
            marker = {"prompt_cache_breakpoint": {"mode": "explicit"}}
        else:
            return call.prompt
        prefix_length = get_shared_prefix_length(call.documents_text)
        cached_texts = filter(None, (call.documents_text[:prefix_length], call.documents_text[prefix_length:]))
        blocks = [{"type": "text", "text": text, **marker} for text in cached_texts]
        return [*blocks, {"type": "text", "text": call.instructions}]

    async def send_call(self, call: BackendCall) -> BackendResponse:
        if call.is_embedding:
            return await self._send_embedding_call(call)
        arguments = self.build_arguments(call)
        try:
            response = await import_litellm().acompletion(
                **{"api_key": self.api_key} | arguments | {"num_retries": 0, "max_retries": 0, "timeout": call.timeout}
            )
        except Exception as error:  # litellm propagates exceptions from many libraries
            is_bad_request = getattr(error, "status_code", None) in (400, 422)
            # Older servers ignore `max_completion_tokens`, so it is used only after a server has asked for it.
            if is_bad_request and "max_tokens" in arguments and "max_completion_tokens" in get_error_message(error):
                self._token_limit_name = "max_completion_tokens"
                return await self.send_call(call)
            return handle_error(error, call, self.provider, self.key_variable)
        call.report_headers(response._hidden_params.get("additional_headers") or {})
        return parse_response(response, call.prompt, self._pricing)

    async def _send_embedding_call(self, call: BackendCall) -> BackendResponse:
        arguments = {"api_key": self.api_key, **self._parameters, "max_retries": 0, "timeout": call.timeout}
        try:
            response = await import_litellm().aembedding(input=[call.item.text], **arguments)
        except Exception as error:  # as in `send_call`
            return handle_error(error, call, self.provider, self.key_variable)
        input_tokens = response.usage.prompt_tokens
        return BackendResponse(
            text=json.dumps(response.data[0]["embedding"] if response.data else []),
            answered_by=response.model,
            input_tokens=input_tokens,
            cost=self._pricing.compute_cost(input_tokens, 0),
        )


@asynccontextmanager
async def connect_backend(root: Path, model: Model) -> AsyncIterator[SendFunction]:
    yield ProviderClient(model).send_call


def _detect_provider(model: Model) -> str:
    litellm = import_litellm()
    try:
        return str(litellm.get_llm_provider(model.settings.model)[1])
    except litellm.BadRequestError as error:
        raise BenchError(
            f"There is no model `{model.settings.model}`: name one from bench.toml, a built-in one, or a litellm "
            f"id such as openai/NAME. {suggest_value(model.name, [*BUILT_IN_MODELS, *DECOYS])}"
        ) from error


def _resolve_api_key(model: Model, provider: str) -> tuple[str | None, str | None]:
    """Return the API key's variable name and value. If the value is None, litellm finds the credentials itself."""
    settings = model.settings
    if settings.api_key_env:
        return settings.api_key_env, read_api_key(settings.api_key_env, model.name)
    if provider.startswith(_CLOUD_PROVIDERS):
        return f"your {provider} credentials", None
    if settings.api_base:
        return None, "none"  # otherwise litellm would send the provider's real key to `api_base`
    validation = import_litellm().validate_environment(settings.model)
    default_variable = _DEFAULT_KEY_VARIABLES.get(provider)
    if default_variable and (os.environ.get(default_variable) is not None or not validation["keys_in_environment"]):
        return default_variable, read_api_key(default_variable, model.name)
    if validation["missing_keys"] and not validation["keys_in_environment"] and not provider.startswith("ollama"):
        read_api_key(validation["missing_keys"][0], model.name)
    return default_variable or f"your {provider} credentials", None
