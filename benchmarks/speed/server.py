"""A loopback mock server in the OpenAI format, with overhead low enough not to affect the measurements."""

import asyncio
import json
import re
import threading
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from random import Random

import job
import msgspec


@dataclass
class Scenario:
    """How the server behaves during one measurement, and what it counted."""

    latency: float = 0
    slot_count: int | None = None  # requests beyond this many wait in a queue
    quota: int | None = None  # requests per second, as a token bucket that holds one second's worth
    sends_headers: bool = False

    review_count: int = 0
    judge_count: int = 0
    rejected_count: int = 0
    accepted_times: list[float] = field(default_factory=list)
    _used_quota: float = 0
    _last_time: float = 0

    def __post_init__(self) -> None:
        self.slots = asyncio.Semaphore(self.slot_count) if self.slot_count else nullcontext()

    def admit_request(self) -> tuple[bool, dict[str, object]]:
        """Return whether the quota admits a request now, and the response headers."""
        if not self.quota:
            return True, {}
        now = time.monotonic()
        self._used_quota, self._last_time = max(0, self._used_quota - (now - self._last_time) * self.quota), now
        if is_admitted := self._used_quota + 1 <= self.quota:
            self._used_quota += 1
            self.accepted_times.append(now)
        self.rejected_count += not is_admitted
        headers = {
            "x-ratelimit-limit-requests": self.quota,
            "x-ratelimit-remaining-requests": int(self.quota - self._used_quota),
            "x-ratelimit-reset-requests": f"{self._used_quota / self.quota:.3f}s",
            **({} if is_admitted else {"retry-after": 1}),
        }
        return is_admitted, headers if self.sends_headers else {}


class MockServer:
    def __init__(self) -> None:
        self.scenario = Scenario()
        self._random = Random(1)
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._handle_connection, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _handle_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                request_headers = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", request_headers)[1]))
                scenario = self.scenario
                is_admitted, headers = scenario.admit_request()
                status, response_body = "429 Too Many Requests", b'{"error": {"message": "Rate limit reached."}}'
                if is_admitted:
                    prompt = msgspec.json.decode(body)["messages"][-1]["content"]
                    status, response_body = "200 OK", self._build_completion(prompt, scenario)
                    async with scenario.slots:
                        await asyncio.sleep(scenario.latency)
                headers |= {"Content-Type": "application/json", "Content-Length": len(response_body)}
                header_lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
                writer.write(f"HTTP/1.1 {status}\r\n{header_lines}\r\n".encode() + response_body)
        writer.close()

    def _build_completion(self, prompt: str, scenario: Scenario) -> bytes:
        if "<comments>" in prompt:
            scenario.judge_count += 1
            content = job.generate_rulings(prompt)
        else:
            scenario.review_count += 1
            content = job.generate_reply(prompt, self._random)
        input_tokens = len(prompt) // 4
        completion = {
            "id": f"chatcmpl-{scenario.review_count}",
            "object": "chat.completion",
            "created": 1,
            "model": "mock",
            "choices": [{"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": input_tokens, "completion_tokens": 300, "total_tokens": input_tokens + 300},
        }
        return json.dumps(completion).encode()
