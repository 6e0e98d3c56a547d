"""One model's connection to its batch API: calls in, backend responses out."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx
import msgspec
from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.inference.backends import BackendCall, FatalError, RetryableError, handle_http_error, truncate_error
from flawbench.inference.backends.provider import ProviderClient
from flawbench.inference.backends.provider_replies import parse_response
from flawbench.inference.batch.apis import BATCH_APIS, BatchResult
from flawbench.inference.litellm_loader import import_litellm
from flawbench.inference.models import Model
from flawbench.inference.pricing import get_pricing
from flawbench.storage.run_log import BackendResponse

_HTTP_TIMEOUT = 300  # seconds, for each read or write
_DOCUMENTS, _INSTRUCTIONS = "<flawbench-documents>", "<flawbench-instructions>"
_FORWARDED_HEADERS = ("anthropic-version", "anthropic-beta")
_OPENAI_HEADER_VARIABLES = {"OpenAI-Organization": "OPENAI_ORGANIZATION"}


class BatchConnection:
    def __init__(self, model: Model, http_client: httpx.AsyncClient, sample_call: BackendCall) -> None:
        self._model, self._provider, self._pricing = model, ProviderClient(model), get_pricing(model, is_batch=True)
        self._templates: dict[tuple[bool, bool, int | None], dict[str, Any]] = {}
        template, provider = self._get_template(sample_call), self._provider
        if provider.provider not in BATCH_APIS or not {"messages", "contents"} & template["raw_request_body"].keys():
            raise BenchError(f"{model.name} cannot be called through a batch API. Run it without --batch.")
        api_type = BATCH_APIS[provider.provider]
        headers = {name: value for name, value in template["raw_request_headers"].items() if name in _FORWARDED_HEADERS}
        if provider.provider == "openai":
            headers |= {name: os.environ[key] for name, key in _OPENAI_HEADER_VARIABLES.items() if os.environ.get(key)}
        fallback_key = os.environ.get("GOOGLE_API_KEY") if provider.provider == "gemini" else None
        if not (api_key := provider.api_key or model.settings.params.get("api_key") or fallback_key):
            raise BenchError(f"{model.name}: --batch needs an API key. Set {provider.key_variable}.")
        http_client.headers.update(headers | api_type.build_auth_headers(api_key))
        http_client.headers.update(model.settings.params.get("extra_headers") or {})
        model_id = import_litellm().get_llm_provider(model.settings.model)[0]
        self.api = api_type(http_client, template["raw_request_api_base"].partition("?")[0], model_id)

    def _get_template(self, call: BackendCall) -> dict[str, Any]:
        """Return the request that litellm would send for `call`, with placeholders for the prompt. Sends nothing."""
        key = call.has_shared_prefix, call.expects_review, call.max_tokens
        if key not in self._templates:
            litellm = import_litellm()
            arguments = self._provider.build_arguments(
                replace(call, documents_text=_DOCUMENTS, instructions=_INSTRUCTIONS)
            )
            arguments.pop("api_key", None)
            template = litellm.utils.return_raw_request(litellm.types.utils.CallTypes.completion, arguments)
            if not template.get("raw_request_body"):
                raise BenchError(f"{self._model.name}: {truncate_error(str(template.get('error')))}")
            self._templates[key] = template
        return self._templates[key]

    def encode_call(self, custom_id: str, call: BackendCall) -> bytes:
        body = dict(self._get_template(call)["raw_request_body"])
        body |= body.pop("extra_body", None) or {}
        head, _, rest = self.api.encode_request(custom_id, body).partition(_DOCUMENTS.encode())
        middle, _, tail = rest.partition(_INSTRUCTIONS.encode())
        documents, instructions = (msgspec.json.encode(text)[1:-1] for text in (call.documents_text, call.instructions))
        return b"".join([head, documents, middle, instructions, tail])

    def convert_result(self, result: BatchResult, call: BackendCall) -> BackendResponse | None:
        """Return the response for `result`, or None if it is malformed. The cause `transport` allows a retry."""
        if result.status == 200:
            try:
                return parse_response(self.api.convert_response(result.body), call.prompt, self._pricing)
            except Exception:  # litellm raises exceptions of many types for a malformed response
                return None
        try:
            return self.handle_error(result.status, msgspec.json.encode(result.body).decode())
        except RetryableError as error:
            return BackendResponse(cause="transport", detail=str(error))
        except FatalError as error:
            return BackendResponse(cause="rejected", detail=str(error))

    def handle_error(self, status: int, message: str) -> BackendResponse:
        return handle_http_error(status, {}, message, self._provider.key_variable)


@asynccontextmanager
async def connect_batch_api(model: Model, sample_call: BackendCall) -> AsyncIterator[BatchConnection]:
    async with httpx.AsyncClient(timeout=_HTTP_TIMEOUT) as http_client:
        yield BatchConnection(model, http_client, sample_call)
