import json
import os
from pathlib import Path

from support import sample_bench
from support.fake_provider import HttpResponse
from support.scripted_reviewers import has_perfect_score, run_model


def test_endpoint_renders_request_retries_and_extracts_reply_path(bench, provider, flawbench):
    os.environ["BOT_PASS"] = "open-sesame"
    (bench / "bench.toml").write_text(
        f'[models.bot]\nurl = "{provider.url}/review"\napi_key_env = "BOT_PASS"\n'
        'request = { prompt = "{prompt}", file = { name = "{name}" } }\nreply_path = "out[0].text"',
        "utf-8",
    )
    provider.script = lambda request: (
        HttpResponse(200, {"out": [{"text": json.dumps(sample_bench.review_correctly(request))}]})
        if request.number
        else HttpResponse(503)
    )
    assert has_perfect_score(run_model(flawbench, "bot").metrics)
    assert provider.requests[0].headers["authorization"] == "Bearer open-sesame"
    assert {request.body["file"]["name"] for request in provider.requests} == {"mara.md", "ines.md", "petra.md"}

    provider.script = lambda request: HttpResponse(200, {"other": "shape"})
    assert "`reply_path` out[0].text" in run_model(flawbench, "bot", code=3).stderr


def test_endpoint_gets_the_patch_and_a_checkout(root, provider, flawbench):
    sample_bench.create_bench(root, sources=1)
    request_table = '{ prompt = "{diff}", file = "{repo}/{path}" }'
    (root / "bench.toml").write_text(f'[models.bot]\nurl = "{provider.url}/review"\nrequest = {request_table}', "utf-8")
    checks = []

    def check_request(request):
        lines = Path(request.body["file"]).read_text("utf-8").splitlines()
        checks.append(all(f"\n+{line}\n" in request.body["prompt"] for line in lines))
        return HttpResponse(200, {"findings": [], "verdict": "clean"})

    provider.script = check_request
    run_model(flawbench, "bot")
    assert checks == [True] * 3
