"""A loopback server that speaks the streaming APIs that the real Claude Code and Codex use."""

import json
from compression import zstd
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

CLEAN = '{"findings": [], "verdict": "clean"}'


def make_claude_events(model, text=CLEAN, stop_reason="end_turn"):
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def make_codex_events(error_code=None):
    if error_code:
        last_events = [
            {"type": "response.failed", "response": {"id": "r", "error": {"code": error_code, "message": error_code}}}
        ]
    else:
        item = {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": CLEAN}]}
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        last_events = [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "r", "usage": usage}},
        ]
    return [{"type": "response.created", "response": {"id": "r"}}, *last_events]


class FakeAgentApi(ThreadingHTTPServer):
    """`script(body)` returns a list of events, or (HTTP status, error object). `requests` holds each JSON body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.script = lambda body: make_claude_events(body["model"]) if "messages" in body else make_codex_events()
        Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send_response(426, "text/plain", "")  # makes Codex fall back from its WebSocket

    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(zstd.decompress(content) if self.headers["Content-Encoding"] == "zstd" else content)
        self.server.requests.append(body)
        result = self.server.script(body)
        if isinstance(result, tuple):
            self._send_response(result[0], "application/json", json.dumps({"type": "error", "error": result[1]}))
        else:
            stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in result)
            self._send_response(200, "text/event-stream", stream)

    def _send_response(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass
