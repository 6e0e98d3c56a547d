"""A loopback server that speaks the OpenAI, Anthropic and Gemini formats, and returns scripted replies."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    prompt: str
    model: str
    number: int
    at: float = field(default_factory=time.monotonic)


@dataclass
class FakeReply:
    """A completion with its finish reason and token usage."""

    text: str | None = '{"findings": []}'
    finish: str = "stop"
    refusal: str | None = None
    reasoning: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    cached_tokens: int = 0
    output_tokens: int = 50


@dataclass
class HttpResponse:
    """Any HTTP response."""

    status: int
    body: object = field(default_factory=lambda: {"error": {"message": "mock error"}})
    headers: dict = field(default_factory=dict)


HANG, DROP = object(), object()


class FakeProviderServer:
    """Set `script` to a function from a Request to text, a JSON value, FakeReply, HttpResponse, HANG or DROP."""

    def __init__(self):
        self.script = lambda request: {"findings": []}
        self.route = lambda method, path, content: None  # answers the requests that are not completions
        self.requests = []
        self.closing = threading.Event()
        self.lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def env(self):
        """Points `gpt`, `claude` and `gemini` here."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "openai-test-key",
            "ANTHROPIC_API_BASE": self.url,
            "ANTHROPIC_API_KEY": "anthropic-test-key",
            "GEMINI_API_BASE": self.url,
            "GEMINI_API_KEY": "gemini-test-key",
        }

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        provider = self.server.provider
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if routed_reply := provider.route("POST", self.path, content):
            self._write_response(routed_reply)
            return
        body = json.loads(content)
        in_path = re.search(r"models/([^:]+):", self.path)
        model = in_path[1] if in_path else body.get("model", "")
        headers = {name.lower(): value for name, value in self.headers.items()}
        with provider.lock:
            request = Request(self.path, headers, body, extract_prompt(body), model, len(provider.requests))
            provider.requests.append(request)
        reply = provider.script(request)
        self._write_response(reply if reply is HANG or reply is DROP else build_response(request, reply))

    def do_GET(self):
        self._write_response(self.server.provider.route("GET", self.path, b"") or HttpResponse(404))

    def _write_response(self, reply):
        if reply is HANG:
            self.server.provider.closing.wait()
        if reply is HANG or reply is DROP:
            self.close_connection = True
            return
        data = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)


def build_response(request, reply):
    """Return the HttpResponse for a script's `reply`, in the format of the API that `request` called."""
    if isinstance(reply, HttpResponse):
        return reply
    if not isinstance(reply, FakeReply):
        reply = FakeReply(reply if isinstance(reply, str) else json.dumps(reply))
    build_body = _build_anthropic_body if request.path.endswith("/messages") else _build_openai_body
    build_body = _build_gemini_body if re.search(r"models/[^:]+:", request.path) else build_body
    input_tokens = len(request.prompt) // 4 if reply.input_tokens is None else reply.input_tokens
    return HttpResponse(200, build_body(reply, reply.model or request.model, input_tokens))


def extract_prompt(body):
    parts = [turn.get("content") or turn["parts"] for turn in body.get("messages") or body.get("contents") or []]
    texts = (part if isinstance(part, str) else "".join(block["text"] for block in part) for part in parts)
    return "".join(texts) or body.get("prompt", "")


def _build_openai_body(reply, model, input_tokens):
    message = {"role": "assistant", "content": reply.text, "refusal": reply.refusal}
    message |= {"reasoning_content": reply.reasoning} if reply.reasoning else {}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish}],
        "usage": {
            "prompt_tokens": input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": input_tokens + reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        },
    }


def _build_anthropic_body(reply, model, input_tokens):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": reply.text}] if reply.text else [],
        "stop_reason": "refusal" if reply.refusal else {"stop": "end_turn", "length": "max_tokens"}[reply.finish],
        "usage": {
            "input_tokens": input_tokens - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": reply.output_tokens,
        },
    }


def _build_gemini_body(reply, model, input_tokens):
    finish = "SAFETY" if reply.refusal else {"stop": "STOP", "length": "MAX_TOKENS"}[reply.finish]
    parts = [{"text": reply.text}] if reply.text else []
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}],
        "modelVersion": model,
        "usageMetadata": {
            "promptTokenCount": input_tokens,
            "cachedContentTokenCount": reply.cached_tokens,
            "candidatesTokenCount": reply.output_tokens,
            "totalTokenCount": input_tokens + reply.output_tokens,
        },
    }
