"""The ranking of candidate cuts."""

import json

from flawbench import Bench

PASSAGES = {"idle-scene": "They waited idly for tea.", "repeated-exposition": "Again, the mill was her father's."}
EXPLANATIONS = {
    "idle-scene": "The waiting for tea changes nothing.",
    "repeated-exposition": "The mill is explained twice.",
}


def review_pacing(prompt, documents):
    """Report every idle scene, but repeated exposition only in the live chapter."""
    findings = [
        {"quote": passage, "explanation": EXPLANATIONS[kind], "class": kind, "severity": "minor"}
        for kind, passage in PASSAGES.items()
        if passage in prompt and (kind == "idle-scene" or "Live" in prompt)
    ]
    if "Live" in prompt:
        findings.append({"quote": "Nobody spoke for a page.", "explanation": "A silence.", "class": "Idle scene"})
        findings[-1]["severity"] = "major"
    return json.dumps({"findings": findings, "verdict": "flawed" if findings else "clean"})


def test_only_classes_that_the_reviewer_passed_are_ranked(root):
    for directory in ("sources", "answer_keys"):
        (root / directory).mkdir(parents=True, exist_ok=True)
    for index in range(10):
        kind = "idle-scene" if index < 7 else "repeated-exposition"
        (root / f"sources/{index}.md").write_text(f"Chapter {index}.\n\nMara left.\n")
        (root / f"answer_keys/{index}.toml").write_text(
            f'source = "sources/{index}.md"\n[[flaw]]\nid = "cut"\nclass = "{kind}"\nfind = "Mara left."\n'
            f'replace = "Mara left. {PASSAGES[kind]}"\nexpect = "{EXPLANATIONS[kind]}"\n'
        )
    (root / "live.md").write_text("\n\n".join(["Live chapter.", *PASSAGES.values(), "Nobody spoke for a page.\n"]))
    bench = Bench(root)
    bench.add_model("editor", review_pacing, version="1")
    bench.run("editor", judge=False)
    report = bench.review([root / "live.md"], models="editor")
    quotes = {finding.id: finding.quote for finding in report.findings}
    assert len(quotes) == 3
    assert [quotes[cut.id] for cut in report.cuts] == ["Nobody spoke for a page.", PASSAGES["idle-scene"]]
    assert any("1 suggested cut" in note for note in report.notes)
