"""Clients of the OpenAI, Anthropic and Gemini batch APIs.

litellm cannot create Anthropic jobs, nor list those of Anthropic and Gemini, so the job endpoints are called
directly. litellm still builds each request body and parses each response, exactly as for a single call.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote

import httpx
import msgspec

from flawbench.core.records import Record
from flawbench.inference.litellm_loader import import_litellm
from flawbench.storage.batch_jobs import BatchRecord

type Json = dict[str, Any]

_PAGE_SIZE = 100
_MAX_CLOCK_SKEW = 86_400  # seconds; an older job cannot be the one that is searched for


class JobStatus(Record, frozen=True):
    state: Literal["running", "ended", "cancelled"]
    description: str  # the provider's name for the state, and its error if any
    payload: Json


class BatchResult(Record, frozen=True):
    """The outcome of one request: a response body, or an error."""

    custom_id: str
    status: int
    body: Json


class BatchApi(ABC):
    """Methods raise httpx.HTTPError, or ValueError, LookupError or TypeError for a response in an unknown format."""

    max_job_bytes = 100_000_000
    max_job_requests = 50_000
    stores_token = True  # whether the provider keeps a label with each job

    def __init__(self, client: httpx.AsyncClient, completion_url: str, model: str) -> None:
        self._client, self._completion_url, self._model = client, completion_url, model

    @staticmethod
    def build_auth_headers(api_key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {api_key}"}

    @abstractmethod
    def encode_request(self, custom_id: str, body: Json) -> bytes: ...

    @abstractmethod
    async def create_job(self, token: str, requests: Sequence[bytes]) -> str:
        """Submit the encoded `requests`, and return the job's id."""

    @abstractmethod
    async def find_jobs(self, job: BatchRecord) -> list[str]:
        """Return the ids of the provider's jobs that may be `job`."""

    @abstractmethod
    async def get_status(self, job_id: str) -> JobStatus: ...

    @abstractmethod
    def iter_results(self, job_id: str, status: JobStatus, token: str) -> AsyncIterator[BatchResult]: ...

    @abstractmethod
    def convert_response(self, body: Json) -> Any:
        """Return the litellm ModelResponse for the `body` of a successful result."""

    async def _request_json(self, method: str, url: str, **options: Any) -> Json:
        response = await self._client.request(method, url, **options)
        return msgspec.json.decode(response.raise_for_status().content, type=dict[str, Any])

    async def _post_encoded(self, url: str, body: object) -> Json:
        content = msgspec.json.encode(body)
        return await self._request_json("POST", url, content=content, headers={"Content-Type": "application/json"})

    async def _iter_json_lines(self, url: str) -> AsyncIterator[Json]:
        response = await self._client.get(url)
        for line in response.raise_for_status().content.split(b"\n"):
            if line.strip():
                yield msgspec.json.decode(line, type=dict[str, Any])

    async def _iter_listed_jobs(self, url: str, cursor_name: str, job: BatchRecord) -> AsyncIterator[Json]:
        """Yield the jobs at `url`, newest first, until they are older than `job`."""
        parameters: dict[str, str | int] = {"limit": _PAGE_SIZE}
        while True:
            page = await self._request_json("GET", url, params=parameters)
            for listed_job in page["data"]:
                if _parse_time(listed_job["created_at"]) < job.timestamp - _MAX_CLOCK_SKEW:
                    return
                yield listed_job
            if not (page.get("has_more") and page["data"]):
                return
            parameters[cursor_name] = page["data"][-1]["id"]


def _parse_time(value: str | float) -> float:
    return datetime.fromisoformat(value).timestamp() if isinstance(value, str) else value


class OpenAiBatchApi(BatchApi):
    def _build_url(self, *segments: str) -> str:
        base_url = self._completion_url.rstrip("/").removesuffix("/chat/completions")
        return "/".join([base_url, *(quote(segment, safe="") for segment in segments)])

    def encode_request(self, custom_id: str, body: Json) -> bytes:
        # The current name of the limit, which every OpenAI model accepts. A job has no second try with another.
        body = {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in body.items()}
        return msgspec.json.encode(
            {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}
        )

    async def create_job(self, token: str, requests: Sequence[bytes]) -> str:
        files = {"file": (f"flawbench-{token}.jsonl", b"\n".join(requests) + b"\n", "application/jsonl")}
        file = await self._request_json("POST", self._build_url("files"), data={"purpose": "batch"}, files=files)
        job = {
            "input_file_id": file["id"],
            "endpoint": "/v1/chat/completions",
            "completion_window": "24h",
            "metadata": {"flawbench": token},
        }
        return str((await self._post_encoded(self._build_url("batches"), job))["id"])

    async def find_jobs(self, job: BatchRecord) -> list[str]:
        listed_jobs = self._iter_listed_jobs(self._build_url("batches"), "after", job)
        return [
            listed["id"] async for listed in listed_jobs if (listed.get("metadata") or {}).get("flawbench") == job.token
        ]

    async def get_status(self, job_id: str) -> JobStatus:
        job = await self._request_json("GET", self._build_url("batches", job_id))
        errors = [str(error.get("message")) for error in (job.get("errors") or {}).get("data") or []]
        description = ": ".join([job["status"], *errors[:1]])
        if job["status"] == "cancelled":
            return JobStatus("cancelled", description, job)
        return JobStatus(
            "ended" if job["status"] in ("completed", "failed", "expired") else "running", description, job
        )

    async def iter_results(self, job_id: str, status: JobStatus, token: str) -> AsyncIterator[BatchResult]:
        for file_id in filter(None, (status.payload.get(name) for name in ("output_file_id", "error_file_id"))):
            async for row in self._iter_json_lines(self._build_url("files", file_id, "content")):
                response = row.get("response") or {}
                body = response.get("body") or {"error": row.get("error")}
                yield BatchResult(row["custom_id"], response.get("status_code") or 500, body)

    def convert_response(self, body: Json) -> Any:
        litellm = import_litellm()
        return litellm.utils.convert_to_model_response_object(body, litellm.ModelResponse())


class AnthropicBatchApi(BatchApi):
    stores_token = False
    _STATUS_BY_ERROR: Mapping[str, int] = {
        "invalid_request_error": 400, "authentication_error": 401, "billing_error": 402, "permission_error": 403,
        "not_found_error": 404, "request_too_large": 413,
    }  # fmt: skip

    @staticmethod
    def build_auth_headers(api_key: str) -> dict[str, str]:
        return {"x-api-key": api_key}

    def encode_request(self, custom_id: str, body: Json) -> bytes:
        return msgspec.json.encode({"custom_id": custom_id, "params": body})

    async def create_job(self, token: str, requests: Sequence[bytes]) -> str:
        body = {"requests": list(map(msgspec.Raw, requests))}
        return str((await self._post_encoded(f"{self._completion_url}/batches", body))["id"])

    async def find_jobs(self, job: BatchRecord) -> list[str]:
        # A job has no label, so any of the right size is a candidate. The ids in its results will tell.
        listed_jobs = self._iter_listed_jobs(f"{self._completion_url}/batches", "after_id", job)
        return [
            listed["id"] async for listed in listed_jobs if sum(listed["request_counts"].values()) == job.request_count
        ]

    async def get_status(self, job_id: str) -> JobStatus:
        job = await self._request_json("GET", f"{self._completion_url}/batches/{quote(job_id, safe='')}")
        if job["processing_status"] != "ended":
            return JobStatus("running", job["processing_status"], job)
        return (
            JobStatus("cancelled", "cancelled", job)
            if job.get("cancel_initiated_at")
            else JobStatus("ended", "ended", job)
        )

    async def iter_results(self, job_id: str, status: JobStatus, token: str) -> AsyncIterator[BatchResult]:
        # Not `results_url`: the API key must go only to the configured server.
        async for row in self._iter_json_lines(f"{self._completion_url}/batches/{quote(job_id, safe='')}/results"):
            result = row["result"]
            if result["type"] == "succeeded":
                yield BatchResult(row["custom_id"], 200, result["message"])
            else:
                error = result.get("error") or {}
                error_type = (error.get("error") or error).get("type", "")
                yield BatchResult(row["custom_id"], self._STATUS_BY_ERROR.get(error_type, 500), result)

    def convert_response(self, body: Json) -> Any:
        litellm = import_litellm()
        return litellm.AnthropicConfig().transform_parsed_response(body, httpx.Response(200), litellm.ModelResponse())


class GeminiBatchApi(BatchApi):
    max_job_bytes = 19_000_000  # inline requests are limited to 20 MB
    _STATUS_BY_CODE: Mapping[int, int] = {3: 400, 5: 404, 7: 403, 9: 400, 16: 401}  # from google.rpc.Code

    @staticmethod
    def build_auth_headers(api_key: str) -> dict[str, str]:
        return {"x-goog-api-key": api_key}

    @property
    def _base_url(self) -> str:
        return self._completion_url.rpartition("/models/")[0].replace("/v1alpha", "/v1beta")

    def encode_request(self, custom_id: str, body: Json) -> bytes:
        return msgspec.json.encode({"request": body, "metadata": {"key": custom_id}})

    async def create_job(self, token: str, requests: Sequence[bytes]) -> str:
        input_config = {"requests": {"requests": list(map(msgspec.Raw, requests))}}
        body = {"batch": {"display_name": f"flawbench-{token}", "input_config": input_config}}
        return str(
            (await self._post_encoded(f"{self._base_url}/models/{self._model}:batchGenerateContent", body))["name"]
        )

    async def find_jobs(self, job: BatchRecord) -> list[str]:
        parameters: dict[str, str | int] = {"pageSize": _PAGE_SIZE}
        while True:
            page = await self._request_json("GET", f"{self._base_url}/batches", params=parameters)
            for operation in page.get("operations", []):
                if operation["metadata"].get("displayName") == f"flawbench-{job.token}":
                    return [operation["name"]]
            if not page.get("nextPageToken"):
                return []
            parameters["pageToken"] = page["nextPageToken"]

    async def get_status(self, job_id: str) -> JobStatus:
        job = await self._request_json(
            "GET", f"{self._base_url}/batches/{quote(job_id.removeprefix('batches/'), safe='')}"
        )
        state = job["metadata"].get("state", "").rpartition("_")[2].lower()
        description = ": ".join(filter(None, [state, (job.get("error") or {}).get("message")]))
        if state == "cancelled":
            return JobStatus("cancelled", description, job)
        has_ended = job.get("done") or state in ("succeeded", "failed", "expired")
        return JobStatus("ended" if has_ended else "running", description, job)

    async def iter_results(self, job_id: str, status: JobStatus, token: str) -> AsyncIterator[BatchResult]:
        output = status.payload.get("response") or status.payload["metadata"].get("output") or {}
        for index, row in enumerate(output.get("inlinedResponses", {}).get("inlinedResponses", [])):
            # Responses are in request order, and do not always repeat the request's metadata.
            custom_id = (row.get("metadata") or {}).get("key", format_custom_id(token, index))
            if "response" in row:
                yield BatchResult(custom_id, 200, row["response"])
            else:
                yield BatchResult(custom_id, self._STATUS_BY_CODE.get(row.get("error", {}).get("code"), 500), row)

    def convert_response(self, body: Json) -> Any:
        litellm = import_litellm()
        logger = litellm.litellm_core_utils.litellm_logging.Logging(
            self._model, [], False, "completion", datetime.now().astimezone(), "batch", "batch"
        )
        logger.update_environment_variables(litellm_params={}, optional_params={}, model=self._model)
        return litellm.GoogleAIStudioGeminiConfig().transform_response(
            self._model, httpx.Response(200, json=body), litellm.ModelResponse(), logger, {}, [], {}, {}, None
        )


def format_custom_id(token: str, index: int) -> str:
    return f"{token}-{index}"


BATCH_APIS: dict[str, type[BatchApi]] = {
    "openai": OpenAiBatchApi,
    "anthropic": AnthropicBatchApi,
    "gemini": GeminiBatchApi,
}
