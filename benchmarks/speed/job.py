"""The workload of every tool: 12 chapters of 25 KB and their flawed variants, each reviewed with 4 lenses."""

import json
import re
from pathlib import Path
from random import Random

LENSES = ("continuity", "logic", "pace", "voice")
CLEAN_LINE, FLAWED_LINE = "The harbour light was green that night.", "The harbour light was amber that night."
KEYWORDS = ["amber", "colour"]
# Words are sampled at the frequencies of real prose, so that compression and matching behave realistically.
WORDS = [
    word
    for path in sorted((Path(__file__).parents[2] / "sources").glob("*.md"))
    for word in re.findall("[a-z]+", path.read_text("utf-8").lower())
    if word not in KEYWORDS
]


def generate_sentence(random: Random, word_count: int) -> str:
    return " ".join(random.choices(WORDS, k=word_count)).capitalize() + "."


def generate_reply(prompt: str, random: Random) -> str:
    """Return four random findings. If `prompt` is flawed, one of them catches the flaw with probability 0.75."""
    lines = [line for line in prompt.split("\n") if len(line) > 60][:200]
    findings = [
        {"quote": line, "explanation": generate_sentence(random, 24), "severity": "minor"}
        for line in random.sample(lines, 4)
    ]
    if FLAWED_LINE in prompt and random.random() < 0.75:
        explanation = f"The light changes colour: it is amber here and green before. {generate_sentence(random, 12)}"
        findings[random.randrange(4)] = {"quote": FLAWED_LINE, "explanation": explanation, "severity": "major"}
    return json.dumps({"findings": findings, "verdict": "flawed", "score": random.randint(3, 8)})


def generate_rulings(prompt: str) -> str:
    """Return a judge's correct answers to the comments in `prompt`."""
    cases = map(json.loads, re.findall(r'^\{"id":.*', prompt, re.MULTILINE))
    answers = ((case["id"], FLAWED_LINE in prompt and "changes colour" in case["comment"]) for case in cases)
    rulings = [{"id": number, "answer": "yes" if is_true else "no"} for number, is_true in answers]
    return json.dumps({"rulings": rulings})


def write_bench(directory: Path, keywords: list[str] = KEYWORDS, is_described: bool = False) -> None:
    """Write a bench to `directory`, and the same items and keywords to `items.json` for the other tools.

    If `is_described`, the keys are marked as written by a model, so that a judge rules on every catch.
    """
    for name in ("sources", "answer_keys", "lenses"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    random, items = Random(1), []
    for index in range(12):
        lines = [generate_sentence(random, 16) for _ in range(310)]
        lines[random.randrange(20, 290)] = CLEAN_LINE
        text = "\n".join(lines) + "\n"
        (directory / "sources" / f"{index}.md").write_text(text, "utf-8")
        (directory / "answer_keys" / f"{index}.toml").write_text(
            f'source = "sources/{index}.md"\n[[flaw]]\nid = "light"\nclass = "continuity"\nfind = "{CLEAN_LINE}"\n'
            f'replace = "{FLAWED_LINE}"\nkeywords = {json.dumps(keywords)}\nexpect = "The light changes colour."\n'
            + 'described_by = "mock"\n'
            * is_described,
            "utf-8",
        )
        items += [{"text": text.replace(CLEAN_LINE, anchor), "anchor": anchor} for anchor in (CLEAN_LINE, FLAWED_LINE)]
    lenses = {name: f"Review this chapter for {name}. Reply with a JSON list of findings." for name in LENSES}
    for name, text in lenses.items():
        (directory / "lenses" / f"{name}.md").write_text(text, "utf-8")
    (directory / "items.json").write_text(json.dumps({"items": items, "lenses": lenses, "keywords": keywords}), "utf-8")
