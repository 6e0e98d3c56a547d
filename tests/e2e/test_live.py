"""A real model behind a real OpenAI-compatible server. It is far too small to review well: its replies are the test."""

import os
import socket
import subprocess

import httpx
import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed

from support import sample_bench
from support.paths import REPOSITORY

MODEL = os.environ.get("LIVE_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    program = REPOSITORY / ".venv-live" / "bin" / "transformers"
    process = subprocess.Popen([program, "serve", MODEL, "--host", "127.0.0.1", "--port", str(port)])
    try:
        Retrying(stop=stop_after_delay(600), wait=wait_fixed(1))(httpx.get, f"http://127.0.0.1:{port}/health")
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


@pytest.mark.live
def test_a_tiny_model_is_scored_and_blocked(root, flawbench, server):
    model = f'[models.tiny]\nmodel = "openai/{MODEL}"\napi_base = "{server}"\nmax_tokens = 300\nconcurrency = 1'
    sample_bench.create_bench(root, settings=model)
    result = flawbench("run", "--format", "json", code=None)
    print(flawbench("report").stdout, flawbench("explain", "sources/mara.md:eyes").stdout)
    (metrics,) = result.json["reviewers"]
    assert result.exit_code == (3 if metrics["no_verdict"]["k"] else 0)
    assert metrics["attempts"]["total"] == 9
    assert metrics["attempts"]["failed"] == metrics["attempts"]["bad_replies"], "only the model's own replies may fail"
    assert metrics["tokens"]["output"] > 0
    assert metrics["cost"] is None
    assert flawbench("gate", "--model", "tiny", "--format", "json", code=1).json["decision"] == "block"
