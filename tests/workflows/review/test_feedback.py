"""The effect of `accepted` and `dismissed` labels on later reviews and on the report."""

import pytest

from support import sample_bench
from support.fake_provider import HttpResponse
from support.review_repository import (
    LEAK_EDIT,
    SLICE_EDIT,
    get_lines,
    get_paths,
    review_markers,
)


def test_findings_similar_to_dismissed_ones_are_folded(repo, flawbench):
    repo.edit_file(*LEAK_EDIT)
    flawbench("label", repo.review_diff(exit_code=1)["findings"][0]["id"], "dismissed")
    repo.commit_files({"other.py": "out = open(c)  # LEAK\n"})
    report = repo.review_diff()
    assert (get_lines(report), report["earlier"], report["set_aside"]["folded"]) == ([], [], 2)
    assert "2 folded" in flawbench("review", "--diff", "main").output
    folded = [finding for finding in repo.review_diff("--all")["aside"] if finding["aside"] == "folded"]
    flawbench("label", folded[1]["id"], "accepted")
    assert get_paths(repo.review_diff(exit_code=1)) == ["other.py"]


def test_critical_finding_is_folded_only_at_the_dismissed_passage(repo, flawbench):
    repo.edit_file(*SLICE_EDIT)
    flawbench("label", repo.review_diff(exit_code=1)["findings"][0]["id"], "dismissed")
    repo.edit_file("app.py", "step_41 = 41", "cells = cells[:-1]  # SHORT")
    report = repo.review_diff(exit_code=1)
    assert (get_lines(report), report["set_aside"]["folded"]) == ([41], 1)


def test_report_advises_dropping_class_with_low_acceptance_rate(repo, flawbench):
    repo.write_file(
        "many.py", "".join(f"name_{index} = {index}  # NIT\n" for index in range(4)) + "f = open(a)  # LEAK\n"
    )
    findings = repo.review_paths("many.py")["findings"]
    for finding, ruling in zip(findings, ["accepted", *["dismissed"] * 3, "accepted"], strict=True):
        flawbench("label", finding["id"], ruling)
    rows = flawbench("report", "--format", "json").json["acted_on"]
    assert [(row["name"], row["accepted"]["k"], row["accepted"]["n"], row["drop"]) for row in rows] == [
        ("naming", 1, 4, True),
        ("leak", 1, 1, False),
    ]
    assert "naming 1/4 25%" in flawbench("report", "--full").output


def test_shared_label_applies_in_fresh_checkout(repo, flawbench, root):
    repo.edit_file(*LEAK_EDIT)
    flawbench("label", repo.review_diff(exit_code=1)["findings"][0]["id"], "dismissed", "--share")
    repo.commit_files()
    repo.run_git("clean", "-qfdx")
    assert not (root / "runs" / "private").exists()
    assert repo.review_diff()["set_aside"]["folded"] == 1


def test_review_and_bench_findings_reject_the_other_label_type(repo, flawbench):
    finding_id = repo.review_paths("app.py")["findings"][0]["id"]
    assert "dismissed" in flawbench("label", finding_id, "real", code=2).stderr
    assert "`0000`" in flawbench("label", "0000", "accepted", code=2).stderr


def test_acceptance_rate_of_rule_is_per_lens(repo, flawbench, provider):
    provider.script = lambda request: sample_bench.make_flawed_reply(
        {"line": 7, "explanation": "One short.", "rule": "2b"}
    )
    flawbench("label", repo.review_paths("app.py")["findings"][0]["id"], "dismissed")
    (row,) = flawbench("report", "--format", "json").json["acted_on"]
    assert (row["by"], row["name"], row["accepted"]["n"], row["drop"]) == ("rule", "2b of default", 1, True)
    assert "rule 2b of default" in flawbench("report", "--format", "html").stdout


@pytest.mark.parametrize(
    ("status", "vector", "expected_paths"), [(200, [3, 1], []), (200, [0, 1], ["b.py"]), (400, [], ["b.py"])]
)
def test_embedding_model_folds_a_paraphrase(repo, flawbench, provider, status, vector, expected_paths):
    repo.write_file("a.py", "log = open(b)  # LEAK\n")
    flawbench("label", repo.review_paths("a.py")["findings"][0]["id"], "dismissed")
    repo.write_file("b.py", "size = 1  # NIT\n")
    settings = '[review]\nembedding_model = "text-embedding-3-small"\n'
    repo.write_file("bench.toml", (repo.root / "bench.toml").read_text("utf-8") + settings)

    def embed_or_review(request):
        if "input" not in request.body:
            return review_markers(request)
        data = [
            {"object": "embedding", "index": 0, "embedding": [1, 0] if "closed" in request.body["input"][0] else vector}
        ]
        usage = {"prompt_tokens": 9, "total_tokens": 9}
        return HttpResponse(status, {"object": "list", "model": request.model, "data": data, "usage": usage})

    provider.script = embed_or_review
    assert get_paths(repo.review_paths("b.py")) == expected_paths
