"""The judge starts on finished sources while other reviews are in flight, and is asked nothing extra."""

import re
import shutil
import threading

from support import sample_bench
from support.scripted_reviewers import run_model


def test_judging_overlaps_with_reviews_and_sends_the_same_prompts(bench, provider, flawbench):
    for path in (bench / "answer_keys").iterdir():
        path.write_text(path.read_text("utf-8").replace("[[flaw]]", '[[flaw]]\ndescribed_by = "gpt"'), "utf-8")
    judge_called, overlaps = threading.Event(), []

    def respond(request):
        if "<comments>" in request.prompt:
            judge_called.set()
            ids = re.findall(r'^\{"id":(\d+)', request.prompt, re.MULTILINE)
            return {"rulings": [{"id": int(number), "answer": "unsure"} for number in ids]}
        if "# Mara" in request.prompt and not sample_bench.find_flaw_id(request.prompt):
            overlaps.append(judge_called.wait(30))
        return sample_bench.flag_everything(request)

    provider.script = respond
    run_model(flawbench, "gpt", "--judge", "gpt", code=None)
    assert overlaps == [True]
    overlapped_prompts = sorted(request.prompt for request in provider.requests)

    provider.requests.clear()
    shutil.rmtree(bench / "runs")
    for path in bench.glob("rulings*"):
        path.unlink()
    run_model(flawbench, "gpt", "--judge", "gpt", "--budget", 100, code=None)  # a budget disables the overlap
    assert sorted(request.prompt for request in provider.requests) == overlapped_prompts
