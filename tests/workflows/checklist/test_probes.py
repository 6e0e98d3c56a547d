from support.fake_provider import FakeReply


def test_leave_one_out_reports_effect_of_each_rule(project, run_checklist, flawbench, root):
    def handle_request(request):
        has_rule = {rule_id: f"[{rule_id}]" in request.prompt for rule_id in ("1a", "1b", "2a", "2b", "3a")}
        is_missed = {
            "def f1a": has_rule["2a"] or not has_rule["1a"],
            "def f1b": not has_rule["1b"] or not has_rule["3a"],
            "def f2a": not has_rule["2a"],
        }
        return (
            FakeReply()
            if any(is_missed[name] for name in is_missed if name in request.prompt)
            else project.handle_request(request)
        )

    project.create_checklist(r1a="works", r1b="works", r2a="works", r2b="works")
    project.write_rules("1a", "1b", "2a", "2b", "3a")
    project.provider.script = handle_request
    arguments = ("--probe", "leave-one-out", "--repeats", 1)
    result = run_checklist(*arguments, exit_code=1)
    assert [[entry[key] for key in ("disturbs", "supports", "still_caught")] for entry in result["leave_one_out"]] == [
        [[], [], False],
        [[], [], False],
        [["1a"], [], False],
        [[], [], True],
        [[], ["1b"], None],
    ]
    request_count, output = project.request_count, flawbench("checklist", "-m", "bot", *arguments, code=1).output
    assert "2a disturbs 1a" in output
    assert result["leave_one_out"][3]["complete"]
    assert project.request_count == request_count
    assert len(list(root.glob("runs/*/replies.jsonl"))) == 1
    assert run_checklist("--repeats", 1, exit_code=1)["rules"] == result["rules"]


def test_leave_one_out_applies_strict_threshold_to_failed_sides(project, run_checklist):
    def handle_request(request):
        fires = "[2a]" not in request.prompt and project.prompt_counts[request.prompt] < 3
        reply = project.handle_request(request)
        return reply if fires else FakeReply()

    project.create_checklist(r1a="works")
    project.write_rules("1a", "2a")
    project.provider.script = handle_request
    assert run_checklist("--probe", "leave-one-out", exit_code=1)["leave_one_out"][1]["disturbs"] == []


def test_no_item_probe_detects_rule_that_fires_on_empty_file(project, run_checklist, flawbench):
    project.create_checklist(r1a="works", r1b="works")
    invented_reply = {"findings": [{"quote": "x = y", "explanation": "Not looked after.", "rule": "1b"}]}
    project.provider.script = lambda request: (
        project.handle_request(request) if "def " in request.prompt else invented_reply
    )
    assert run_checklist("--probe", "no-item")["no_item"]["fired"] == {"1a": {"k": 0, "n": 5}, "1b": {"k": 5, "n": 5}}
    assert "5/5" in flawbench("checklist", "-m", "bot", "--probe", "no-item").output


def test_probe_without_verdicts_is_incomplete(project, run_checklist):
    project.create_checklist(r1a="works")
    project.provider.script = lambda request: project.handle_request(request) if "def " in request.prompt else ""
    assert run_checklist("--probe", "no-item", exit_code=3)["statuses"] == {"1a": "works"}
