"""The workload for Inspect AI, with the cheapest scorer that checks both location and keywords."""

import json
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import generate

JOB = json.loads(Path(__file__).with_name("items.json").read_text("utf-8"))


@scorer(metrics=[mean()])
def score_catch():
    async def score_sample(state, target):
        findings = json.loads(state.output.completion)["findings"]
        explanations = " ".join(finding["explanation"] for finding in findings if finding["quote"] == target.text)
        return Score(value=int(any(keyword in explanations for keyword in JOB["keywords"])))

    return score_sample


@task
def create_review_task(repeats=1):
    samples = [
        Sample(f"{item['text']}\n{lens}", target=item["anchor"])
        for item in JOB["items"]
        for lens in JOB["lenses"].values()
    ]
    return Task(samples, solver=generate(), scorer=score_catch(), epochs=repeats)
