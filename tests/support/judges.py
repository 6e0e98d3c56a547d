"""Scripted judges for the sample bench, and a reviewer that leaves them something to rule on."""

import json
import re

from support import sample_bench
from support.sample_bench import FILLER, FINDINGS

TRUE_FLAG = {"quote": FILLER[0], "explanation": "A fish market would hardly draw gulls an hour before dawn."}
INVENTED_FLAG = {"quote": FILLER[1], "explanation": "The nets were burned in an earlier scene and cannot hang here."}
# In another language than the key, so the keyword rule cannot decide.
GERMAN_CATCH = {
    "quote": FINDINGS["eyes"]["quote"],
    "explanation": "Die Augenfarbe hat sich geändert, denn am Anfang war sie noch eine andere als hier.",
}
_FLAW_WORDS = {"eyes": re.compile(r"eyes are green|Augenfarbe|eye colour changes"), "bolt": re.compile("left open")}


def mark_as_sampled(root):
    """Make the sources of the sample bench count as text that `plant` sampled."""
    for path in (root / "answer_keys").glob("*.toml"):
        path.write_text(path.read_text("utf-8").replace("[[flaw]]\n", '[[flaw]]\norigin = "operator:test"\n'), "utf-8")


def make_reviewer(*extra_findings, catches=FINDINGS):
    def review(prompt, documents=()):
        flaw_id = sample_bench.find_flaw_id(prompt)
        return {"findings": [*([catches[flaw_id]] if flaw_id else []), *extra_findings]}

    return review


def is_judge_prompt(prompt):
    return "<comments>" in prompt


def parse_cases(prompt):
    return [json.loads(line) for line in prompt.partition("<comments>\n")[2].partition("\n</comments>")[0].splitlines()]


def answer_cases(prompt, get_answer):
    return {
        "rulings": [
            {"id": case["id"], "answer": get_answer(case), "reason": "Checked."} for case in parse_cases(prompt)
        ]
    }


def judge_correctly(prompt, documents=()):
    material = prompt.partition("<comments>")[0]
    flaw_id = sample_bench.find_flaw_id(material)

    def get_answer(case):
        is_flaw = flaw_id and _FLAW_WORDS[flaw_id].search(case["comment"])
        return "yes" if is_flaw or ("<flaw>" not in material and "fish market" in case["comment"]) else "no"

    return answer_cases(prompt, get_answer)
