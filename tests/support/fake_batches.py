"""The batch APIs of OpenAI, Anthropic and Gemini, as an extension of the fake provider server."""

import json
import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from support.fake_provider import HttpResponse, Request, build_response, extract_prompt

EXPIRED = object()  # a script's result for a request that the provider did not process


@dataclass
class FakeJob:
    provider: str
    id: str
    label: object
    requests: dict  # by custom id
    state: str = "completed"  # or "running", "failed" or "cancelled"
    results: dict | None = None


class FakeBatchApi:
    """Each job's requests go to `server.script`. `on_create(job)` may return a reply that replaces the normal one."""

    def __init__(self, server):
        self._server, self._files = server, {}
        self.jobs = []
        self.on_create = lambda job: None
        server.route = self._route_request

    @property
    def requests(self):
        return [request for job in self.jobs for request in job.requests.values()]

    def _route_request(self, method, url, content):
        path = url.partition("?")[0]
        provider = "anthropic" if path.startswith("/v1/messages") else "openai" if path.startswith("/v1") else "gemini"
        if path == "/v1/files":
            lines = [json.loads(line) for line in content.splitlines() if line.startswith(b"{")]
            self._files[file_id := f"file-{len(self._files)}"] = lines
            return HttpResponse(200, {"id": file_id})
        if method == "POST":
            is_creation = path.endswith(("/batches", ":batchGenerateContent"))
            return self._create_job(provider, path, json.loads(content)) if is_creation else None
        if path.endswith("/batches"):
            jobs = [self._describe_job(job) for job in reversed(self.jobs)]
            return HttpResponse(
                200, {"operations": jobs} if provider == "gemini" else {"data": jobs, "has_more": False}
            )
        job = next((job for job in self.jobs if f"/{job.id}" in path), None)
        if not job:
            return HttpResponse(404)
        if path.endswith(job.id):
            return HttpResponse(200, self._describe_job(job))
        return HttpResponse(200, "\n".join(map(json.dumps, self._list_results(job, "-errors" in path)[::-1])))

    def _create_job(self, provider, path, body):
        if provider == "openai":
            label, bodies = (
                body["metadata"],
                {row["custom_id"]: row["body"] for row in self._files[body["input_file_id"]]},
            )
        elif provider == "anthropic":
            label, bodies = None, {row["custom_id"]: row["params"] for row in body["requests"]}
        else:
            rows = body["batch"]["input_config"]["requests"]["requests"]
            label, bodies = body["batch"]["display_name"], {row["metadata"]["key"]: row["request"] for row in rows}
        assert all(re.fullmatch(r"[\w-]{1,64}", custom_id) for custom_id in bodies)
        path = path.removesuffix("/batches")
        requests = {
            custom_id: Request(path, {}, body, extract_prompt(body), body.get("model", "gemini"), number)
            for number, (custom_id, body) in enumerate(bodies.items(), len(self.requests))
        }
        self.jobs.append(job := FakeJob(provider, f"job{len(self.jobs):03}", label, requests))
        return self.on_create(job) or HttpResponse(200, self._describe_job(job))

    def _describe_job(self, job):
        is_running = job.state == "running"
        if job.provider == "openai":
            files = {"output_file_id": f"{job.id}-output", "error_file_id": f"{job.id}-errors"}
            status = "in_progress" if is_running else job.state
            fields = {"id": job.id, "status": status, "created_at": int(time.time()), "metadata": job.label}
            return fields | (files if job.state == "completed" else {})
        if job.provider == "anthropic":
            now = datetime.now(UTC).isoformat()
            return {
                "id": job.id,
                "created_at": now,
                "cancel_initiated_at": now if job.state == "cancelled" else None,
                "processing_status": "in_progress" if is_running else "ended",
                "request_counts": {"processing": len(job.requests), "succeeded": 0},
            }
        state = "SUCCEEDED" if job.state == "completed" else job.state.upper()
        fields = {"name": f"batches/{job.id}", "metadata": {"displayName": job.label, "state": f"BATCH_STATE_{state}"}}
        if job.state == "completed":
            fields["response"] = {"inlinedResponses": {"inlinedResponses": self._list_results(job)}}
        return fields | ({} if is_running else {"done": True})

    def _list_results(self, job, is_error_file=False):
        if job.results is None:
            replies = {custom_id: self._server.script(request) for custom_id, request in job.requests.items()}
            job.results = {
                custom_id: None
                if reply is EXPIRED or job.state != "completed"
                else build_response(job.requests[custom_id], reply)
                for custom_id, reply in replies.items()
            }
        return [
            _format_result(job.provider, custom_id, response)
            for custom_id, response in job.results.items()
            if job.provider != "openai" or is_error_file != bool(response and response.status == 200)
        ]


def _format_result(provider, custom_id, response):
    if provider == "openai":
        if not response:
            return {"custom_id": custom_id, "response": None, "error": {"code": "batch_expired", "message": "expired"}}
        return {"custom_id": custom_id, "response": {"status_code": response.status, "body": response.body}}
    has_succeeded, is_invalid = response and response.status == 200, response and response.status == 400
    if provider == "anthropic":
        error = {"type": "error", "error": {"type": "invalid_request_error" if is_invalid else "api_error"}}
        failure = {"type": "errored", "error": error} if response else {"type": "expired"}
        return {
            "custom_id": custom_id,
            "result": {"type": "succeeded", "message": response.body} if has_succeeded else failure,
        }
    outcome = {"response": response.body} if has_succeeded else {"error": {"code": 3 if is_invalid else 13}}
    return {"metadata": {"key": custom_id}, **outcome}
