import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from flawbench import Bench
from flawbench.core.records import Finding
from flawbench.inference.reviewer_registry import OUTDATED_NOTE
from flawbench.reporting.checklist import _CAVEAT
from flawbench.storage.labels import Label, LabelStore, compute_edit_digest

from support.fake_provider import FakeReply

EXPLANATION = "The file is never closed: a leak."


def test_scripted_reviewer_produces_every_status(project, run_checklist, flawbench):
    project.create_checklist(r1a="works", r1b="blind", r2a="brittle", r2b="inverted", r3a="misfiled", r3b="flaky")
    project.add_pair("4a", lambda *_: FakeReply("I have no idea."))
    project.add_pair("9z")
    project.write_rules("1a", "1b", "2a", "2b", "3a", "3b", "4a", "4b")
    result = run_checklist(exit_code=1)
    assert list(result["statuses"].values()) == [
        *("works", "blind", "brittle", "inverted", "misfiled", "flaky", "incomplete", "untested")
    ]
    counts = {
        rule_id: [rule[side][key] for side in ("red", "green") for key in "kn"]
        for rule_id, rule in result["by_id"].items()
    }
    assert counts["1a"] == [3, 3, 0, 3]
    assert counts["2b"] == [0, 3, 3, 3]
    assert counts["3b"] == [3, 7, 0, 3]
    assert counts["4a"] == [0, 0, 0, 0]
    assert [rule_id for rule_id, rule in result["by_id"].items() if rule["fails"]] == ["1b", "2a", "2b", "3a", "3b"]
    assert all(rule["next_step"] for rule in result["rules"][1:])
    assert result["orphans"] == [{"source": "sources/f9z.py", "id": "leak", "rule": "9z"}]
    assert set(result["no_verdict"]) == {"unreadable"}
    assert all("[4b]" in request.prompt and "[1a]" in request.prompt for request in project.provider.requests)

    output = flawbench("checklist", "-m", "bot", code=1).output
    for expected_text in ("1b, 2a, 2b, 3a, 3b", "caught, but under 1a", "f9z.py:leak", EXPLANATION, _CAVEAT):
        assert expected_text in output
    assert "| 1b " in flawbench("checklist", "-m", "bot", "--format", "markdown", code=1).stdout
    suite = ElementTree.fromstring(flawbench("checklist", "-m", "bot", "--format", "junit", code=1).stdout)[0]
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["9", "5", "1", "2"]


def test_red_requires_location_and_rule_but_no_keyword(project, run_checklist):
    project.create_checklist(
        r1a=lambda rule, is_flawed, _: is_flawed and {"rule": "Rule 1A", "explanation": "Breaks it."},
        r1b=lambda rule, is_flawed, _: is_flawed and {"rule": rule, "quote": "def f1b(path):"},
        r2a=lambda rule, is_flawed, _: is_flawed and {"rule": "1a", "explanation": "Poor style."},
        r2b=lambda rule, is_flawed, _: is_flawed and {"rule": None},
        r3a=lambda rule, is_flawed, _: rule if is_flawed else {"rule": rule, "quote": "not in the file"},
        r3b=lambda rule, is_flawed, _: rule if is_flawed else "1a",
    )
    result = run_checklist("--repeats", 1, exit_code=1)
    assert list(result["statuses"].values()) == ["works", "blind", "blind", "misfiled", "brittle", "works"]
    assert "under no rule" in result["by_id"]["2b"]["next_step"]


def test_rule_has_worst_status_of_its_pairs(project, run_checklist):
    project.create_checklist(r1a="works")
    project.add_pair("1a", "blind", name="other")
    (rule,) = run_checklist(exit_code=1)["rules"]
    assert (rule["status"], rule["red"]) == ("blind", {"k": 3, "n": 6})
    assert [pair["status"] for pair in rule["pairs"]] == ["works", "blind"]


def test_one_error_adds_reviews_only_for_that_item(project, run_checklist):
    project.create_checklist(r1a=lambda rule, is_flawed, repeat: is_flawed and repeat != 1 and rule, r1b="works")
    assert run_checklist()["by_id"]["1a"]["red"] == {"k": 6, "n": 7}
    assert project.request_count == 7 + 3 * 3


def test_labels_and_min_severity_apply(project, run_checklist, root):
    project.create_checklist(
        r1a="brittle", r1b=lambda rule, is_flawed, _: {"rule": rule, "severity": "major" if is_flawed else "minor"}
    )
    assert run_checklist(exit_code=1)["statuses"] == {"1a": "brittle", "1b": "brittle"}
    (root / "bench.toml").write_text('min_severity = "major"\n' + (root / "bench.toml").read_text("utf-8"), "utf-8")
    labels = LabelStore(root)
    labels.add_label(
        Label(source="sources/f1a.py", finding=Finding(quote="handle.close()", explanation=EXPLANATION), ruling="real")
    )
    assert run_checklist()["statuses"] == {"1a": "works", "1b": "works"}
    flaw, finding = Bench(root).dataset.keys[0].flaws[0], Finding(quote="handle.flush()", explanation=EXPLANATION)
    labels.add_label(
        Label(source="sources/f1a.py", finding=finding, ruling="missed", flaw="leak", edit=compute_edit_digest(flaw))
    )
    assert run_checklist(exit_code=1)["statuses"] == {"1a": "blind", "1b": "works"}
    assert project.request_count == 12


def test_failed_review_does_not_pass_green_and_is_retried(project, run_checklist):
    project.create_checklist(r1a=lambda rule, is_flawed, _: rule if is_flawed else FakeReply(""))
    assert run_checklist(exit_code=3)["statuses"] == {"1a": "incomplete"}
    assert project.request_count == 3 + 2 * 3
    project.add_pair("1a", "works")
    assert run_checklist()["statuses"] == {"1a": "works"}
    assert project.request_count == 12


def test_dry_run_and_exhausted_budget_send_no_request(project, run_checklist, flawbench, root):
    project.create_checklist(r1a="works")
    output = flawbench("checklist", "-m", "bot", "--dry-run", "--save-baseline").stdout
    assert re.search(r"\b6 (calls|requests)", output)
    assert not (root / "runs").exists()
    assert "budget" in " ".join(run_checklist("--token-budget", 1, "--save-baseline", exit_code=3)["notes"])
    assert project.request_count == 0
    assert not (root / "baselines").exists()


def test_planted_pair_tests_its_rule(project, run_checklist, flawbench, root):
    project.create_checklist(r1a="works", r1b="works")
    clean_source = (root / "sources/f1b.py").read_text("utf-8")
    for path in ("sources/f1b.py", "answer_keys/f1b.toml"):
        (root / path).unlink()
    assert run_checklist()["statuses"]["1b"] == "untested"
    (root / "good.py").write_text(clean_source, "utf-8")
    (root / "bad.py").write_text(clean_source.replace("close", "flush"), "utf-8")
    flawbench("plant", "--pair", "bad.py", "good.py", "--rule", "1b", "--expect", "The file is never closed.")
    assert run_checklist()["statuses"]["1b"] == "works"


def test_starter_bench_has_a_pair_for_each_rule(flawbench):
    flawbench("init")
    result = flawbench("checklist", "-m", "silent", "--repeats", 1, "--format", "json", code=1).json
    assert len(result["rules"]) >= 8
    assert {rule["status"] for rule in result["rules"]} == {"blind"}
    assert result["orphans"] == result["notes"] == []
    assert result["reviews"] < 2 * sum(len(rule["pairs"]) for rule in result["rules"])  # twins are shared


@pytest.mark.parametrize("is_benched", [False, True])
def test_report_includes_checklist_without_sending_requests(project, run_checklist, flawbench, is_benched):
    project.create_checklist(r1a="works", r1b="blind")
    run_checklist(exit_code=1)
    if is_benched:
        flawbench("run", "-m", "bot", "-l", "checklist")
    flawbench("report", "--format", "html", "-o", "page.html")
    assert "failed on 1b" in Path("page.html").read_text("utf-8")
    project.write_rules("1a")
    assert "failed on 1b" in (output := flawbench("report", "--full").output)
    assert OUTDATED_NOTE in output
    assert project.request_count == 12


def test_python_function_reviewer_is_supported(project, root):
    project.create_checklist(r1a="works")
    bench, finding = Bench(root), {"quote": "handle.flush()", "explanation": EXPLANATION, "rule": "1a"}
    bench.add_model("mine", lambda prompt, _: {"findings": [finding] if "flush" in prompt else []}, version="1")
    result = bench.checklist("mine")
    assert result.outcome == "passed"
    assert Bench(root).build_overview().checklists == [result]
