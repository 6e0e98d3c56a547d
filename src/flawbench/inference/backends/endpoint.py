"""The endpoint backend: POST a JSON body rendered from a template, and extract the reply text at `reply_path`."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any

import httpx
import msgspec

from flawbench.core.errors import BenchError
from flawbench.inference.backends import (
    MAX_REPLY_BYTES,
    BackendCall,
    RetryableError,
    SendFunction,
    handle_http_error,
    truncate_error,
)
from flawbench.inference.backends.isolation import create_temporary_directory
from flawbench.inference.backends.placeholders import (
    CHANGE_PLACEHOLDERS,
    CHECKOUT_PLACEHOLDERS,
    check_out_item,
    find_placeholders,
    list_target_documents,
    render_item_patch,
    substitute_placeholders,
)
from flawbench.inference.models import Model
from flawbench.inference.secrets import read_api_key
from flawbench.scoring.harmless_fields import remove_fields
from flawbench.scoring.reply_fields import iter_error_fields
from flawbench.storage.run_log import BackendResponse


@asynccontextmanager
async def connect_backend(root: Path, model: Model) -> AsyncIterator[SendFunction]:
    settings = model.settings
    url, body_template = settings.url or "", settings.request or {"prompt": "{prompt}"}
    if not re.match(r"https?://[^/\s]", url):
        raise BenchError(f"{model.name}: `url` must start with http:// or https://.")
    valid_names = ("prompt", "instructions", "text", "name", "title", "key", *CHANGE_PLACEHOLDERS)
    placeholders = find_placeholders(_iter_strings(body_template), valid_names, f"{model.name}, `request`")
    if placeholders.isdisjoint(["prompt", "text", "diff", "repo"]):
        raise BenchError(f"{model.name}: `request` does not include the item. Add {{prompt}}, {{text}} or {{diff}}.")
    key_values = {"key": read_api_key(settings.api_key_env, model.name)} if settings.api_key_env else {}
    has_key_placeholder = "{key}" in repr((url, body_template, settings.headers))
    if has_key_placeholder and not key_values:
        raise BenchError(f"{model.name}: {{key}} needs `api_key_env`, the name of the key's variable.")
    headers = ({"Authorization": "Bearer {key}"} if key_values and not has_key_placeholder else {}) | settings.headers

    async def send_call(call: BackendCall) -> BackendResponse:
        if placeholders.isdisjoint(CHECKOUT_PLACEHOLDERS):
            return await post_call(call, {})
        with create_temporary_directory() as directory:
            base = await check_out_item(root, call.item, directory)
            return await post_call(call, {"repo": str(directory), "base": base})

    async def post_call(call: BackendCall, checkout_values: dict[str, str]) -> BackendResponse:
        document = list_target_documents(call.item, settings.files)[0]
        values = checkout_values | {
            "diff": render_item_patch(call.item) if "diff" in placeholders else "",
            "path": document.name,
            "title": call.item.pull_request.title if call.item.pull_request else "",
            "prompt": call.prompt,
            "instructions": call.instructions,
            "text": document.text,
            "name": document.name,
        }
        try:
            async with asyncio.timeout(call.timeout):
                request = client.build_request(
                    "POST",
                    _render_template(url, key_values),
                    json=_render_template(body_template, values | key_values),
                    headers=_render_template(headers, key_values),
                )
                async with aclosing(await client.send(request, stream=True)) as response:
                    call.report_headers(response.headers)
                    content = bytearray()
                    async for chunk in response.aiter_bytes():
                        content += chunk
                        if len(content) > MAX_REPLY_BYTES:
                            detail = f"the response is over the limit of {MAX_REPLY_BYTES:,} bytes"
                            return BackendResponse(cause="unreadable", detail=detail)
        except TimeoutError:
            raise RetryableError("timeout", f"no reply in {call.timeout:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise RetryableError("transport", truncate_error(str(error)) or type(error).__name__) from None
        body = content.decode(response.encoding or "utf-8", "replace")
        if not response.is_success:
            return handle_http_error(response.status_code, response.headers, body, settings.api_key_env)
        return _parse_response(body, settings.reply_path, settings.harmless_fields)

    async with httpx.AsyncClient(timeout=None, limits=httpx.Limits(max_connections=None)) as client:
        yield send_call


def _iter_strings(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, dict | list):
        for value in template.values() if isinstance(template, dict) else template:
            yield from _iter_strings(value)


def _render_template(template: Any, values: Mapping[str, str]) -> Any:
    """Substitute `values` into `template` in one pass, so that placeholders inside the user's text are preserved."""
    if isinstance(template, dict):
        return {name: _render_template(value, values) for name, value in template.items()}
    if isinstance(template, list):
        return [_render_template(value, values) for value in template]
    if isinstance(template, str):
        return substitute_placeholders(template, values)
    return template


def _parse_response(body: str, reply_path: str | None, harmless_fields: Sequence[str]) -> BackendResponse:
    if not reply_path:
        return BackendResponse(text=body)
    segments = re.findall(r"[^$.\[\]/]+", reply_path)
    try:
        parent = value = payload = msgspec.json.decode(body)
        for segment in segments:
            parent, value = value, value[int(segment) if isinstance(value, list) else segment]
    except ValueError, LookupError, TypeError, RecursionError:
        return BackendResponse(
            cause="rejected", detail=f"`reply_path` {reply_path} is not in the response: {truncate_error(body)}"
        )
    if isinstance(payload, dict) and segments:
        envelope = {name: field for name, field in payload.items() if name != segments[0]}
        for name, error in iter_error_fields(remove_fields(envelope, harmless_fields)):
            detail = f"the response reports an error: `{name}`: {truncate_error(repr(error))}"
            return BackendResponse(cause="crashed", detail=detail)
    if value == [] and isinstance(parent, dict):  # whether an empty list is clean depends on the fields next to it
        value = {name: field for name, field in parent.items() if field is not value} | {"findings": []}
    model_id = payload.get("model") if isinstance(payload, dict) else None
    return BackendResponse(
        text=value if isinstance(value, str) else "" if value is None else msgspec.json.encode(value).decode(),
        answered_by=model_id if isinstance(model_id, str) else None,
    )
