from xml.etree import ElementTree

import pytest

from support.fake_provider import FakeReply


def get_changed_parts(result):
    return [part for part in ("checklist", "model", "corpus") if result["baseline"][f"{part}_changed"]]


def get_failing_ids(result):
    return [rule["id"] for rule in (*result["rules"], *result["baseline"]["removed"]) if rule["fails"]]


def test_regression_caused_by_new_rule_fails_the_old_rule(project, run_checklist, flawbench):
    def cite_new_rule(request):
        reply = project.handle_request(request)
        reply.text = reply.text.replace('"rule": "1b"', '"rule": "2a"') if "[2a]" in request.prompt else reply.text
        return reply

    project.provider.script = cite_new_rule
    project.create_checklist(r1a="works", r1b="works")
    run_checklist("--save-baseline")
    assert get_changed_parts(run_checklist()) == []
    project.add_pair("2a")
    project.write_rules("1a", "1b", "2a")
    result = run_checklist(exit_code=1)
    assert result["statuses"] == {"1a": "works", "1b": "misfiled", "2a": "works"}
    assert (get_failing_ids(result), get_changed_parts(result)) == (["1b"], ["checklist", "corpus"])
    assert result["by_id"]["1b"]["was"] == "works"
    assert "works to misfiled" in flawbench("checklist", "-m", "bot", code=1).output


def test_baseline_accepts_only_the_broken_rules_it_recorded(project, run_checklist):
    project.create_checklist(r1a="works", r1b="blind")
    assert run_checklist("--save-baseline")["saved_baseline"] == "baselines/checklist.json"
    assert get_failing_ids(run_checklist()) == []
    project.add_pair("2a", "brittle")
    project.write_rules("1a", "1b", "2a", "2b")
    assert get_failing_ids(run_checklist(exit_code=1)) == ["2a"]


def test_removing_pair_or_rule_fails_a_working_rule(project, run_checklist, flawbench, root):
    project.create_checklist(r1a="works", r1b="works", r2a="works")
    run_checklist("--save-baseline")
    (root / "answer_keys/f1a.toml").unlink()
    result = run_checklist(exit_code=1)
    assert (result["statuses"]["1a"], get_failing_ids(result), get_changed_parts(result)) == (
        "untested",
        ["1a"],
        ["corpus"],
    )
    run_checklist("--save-baseline")
    project.write_rules("1a", "1b")
    result = run_checklist(exit_code=1)
    assert (get_failing_ids(result), get_changed_parts(result), result["orphans"][0]["rule"]) == (
        ["2a"],
        ["checklist"],
        "2a",
    )
    suite = ElementTree.fromstring(flawbench("checklist", "-m", "bot", "--format", "junit", code=1).stdout)[0]
    assert suite.get("failures") == "1"


def test_model_without_baseline_is_compared_with_the_first(project, run_checklist):
    project.create_checklist(r1a="works")
    run_checklist("--save-baseline")
    result = run_checklist(model="silent", exit_code=1)
    assert (get_failing_ids(result), get_changed_parts(result)) == (["1a"], ["model"])
    run_checklist("--save-baseline", model="silent")
    assert get_changed_parts(run_checklist(model="silent")) == get_changed_parts(run_checklist()) == []
    project.write_settings(version='version = "2"')
    assert get_changed_parts(run_checklist()) == ["model"]


def test_incomplete_run_exits_3_and_preserves_baseline(project, run_checklist, root):
    project.create_checklist(r1a="works")
    run_checklist("--save-baseline")
    original = (root / "baselines/checklist.json").read_bytes()
    project.write_settings(version='version = "2"')
    project.add_pair("1a", lambda *_: FakeReply(""))
    run_checklist(exit_code=3)
    run_checklist("--save-baseline", exit_code=3)
    assert (root / "baselines/checklist.json").read_bytes() == original


@pytest.mark.parametrize(("entry", "exit_code"), [("1B", 0), ("checklist:1b", 0), ("other:1b", 1), ("7", 1)])
def test_quarantined_rule_is_reported_but_does_not_fail(project, run_checklist, entry, exit_code):
    project.create_checklist(r1b="flaky")
    project.write_settings(f'[checklist]\nquarantine = ["{entry}"]')
    (rule,) = run_checklist(exit_code=exit_code)["rules"]
    assert (rule["status"], rule["quarantined"]) == ("flaky", exit_code == 0)


def test_renumbered_rule_keeps_its_baseline_status(project, run_checklist):
    project.add_pair("1")
    project.add_pair("2", "blind")
    project.write_lens("1. Files are closed.\n2. Locks are released.\n")
    run_checklist("--save-baseline")
    project.write_lens("1. Names are clear.\n2. Files are closed.\n3. Locks are all released.\n")
    result = run_checklist(exit_code=1)
    assert "1 is now 2, 2 is now 3" in result["notes"][0]
    assert [rule["was"] for rule in result["rules"]] == [None, "works", "blind"]
    assert get_failing_ids(result) == ["2"]


def test_renumbering_is_detected_without_baseline(project, run_checklist):
    project.add_pair("1")
    project.write_lens("1. Files are closed.\n")
    run_checklist()
    project.write_lens("1. Names are clear.\n2. Files are closed.\n")
    assert "1 is now 2" in run_checklist()["notes"][0]


def test_corrupt_baseline_fails_before_any_request(project, flawbench, root):
    project.create_checklist(r1a="works")
    (root / "baselines").mkdir()
    (root / "baselines/checklist.json").write_text("<<<<<<< HEAD\n{}", "utf-8")
    assert "baselines/checklist.json" in flawbench("checklist", "-m", "bot", code=2).stderr
    assert project.request_count == 0


def test_renaming_checklist_does_not_disable_baseline(project, run_checklist, flawbench, root):
    project.create_checklist(r1a="works")
    run_checklist("--save-baseline")
    (root / "lenses/checklist.md").rename(root / "lenses/new.md")
    assert "baselines/checklist.json" in flawbench("checklist", "-m", "bot", "-l", "new", code=2).stderr
    (root / "baselines/checklist.json").rename(root / "baselines/new.json")
    assert run_checklist("-l", "new")["by_id"]["1a"]["was"] == "works"


def test_lens_with_same_name_cannot_overwrite_baseline(project, run_checklist, flawbench, root):
    project.create_checklist(r1a="works")
    run_checklist("--save-baseline")
    original = (root / "baselines/checklist.json").read_bytes()
    (root / "checklist.md").write_bytes(b"- [9z] Something else.\n")
    result = flawbench("checklist", "-m", "bot", "-l", root / "checklist.md", "--save-baseline", code=2)
    assert "lenses/checklist.md" in result.output
    assert (root / "baselines/checklist.json").read_bytes() == original


def test_checklist_without_pairs_is_untested(project, run_checklist, flawbench):
    project.add_pair("1a")
    project.write_rules("2b")
    assert run_checklist()["outcome"] == "untested"
    assert "passed" not in flawbench("checklist", "-m", "bot").output


def test_identical_failed_attempts_are_all_counted(project, run_checklist):
    project.create_checklist(r1a=lambda rule, is_flawed, repeat: FakeReply(""))
    for _ in range(3):
        assert run_checklist(exit_code=3)["no_verdict"] == {"empty": project.request_count}
