import json

import pytest

SOURCE = "def total(sizes) -> int:\n    return sum(sizes)\n\n\ndef measure(start, end):\n    return end - start\n"


@pytest.fixture
def configure(workspace):
    path = workspace.write_file("sums.py", SOURCE)

    def write_settings(assertion):
        check = ["{python}", "-S", "-c", f"from sums import *; assert {assertion}"]
        settings = {"path": str(path), "test_root": str(path.parent), "checks": [check]}
        lines = (f"{name} = {json.dumps(value)}" for name, value in settings.items())
        (workspace.root / "bench.toml").write_text("\n".join(["[[sources]]", *lines]), "utf-8")

    return write_settings


@pytest.mark.parametrize(
    ("assertion", "expected_id"), [("total([1, 2]) == 3", "added-ends"), ("measure(1, 3) == 2", "dropped-result")]
)
def test_flaw_that_passes_the_checks_is_preferred(workspace, configure, flawbench, assertion, expected_id):
    configure(assertion)
    flawbench("plant", "--flaws", 1)
    assert [(flaw["id"], flaw["ci"]) for flaw in workspace.read_flaws()] == [(expected_id, "missed")]


def test_both_groups_are_recorded(workspace, configure, flawbench):
    configure("total([1, 2]) == 3")
    flawbench("plant")
    outcomes = {flaw["id"]: flaw["ci"] for flaw in workspace.read_flaws()}
    assert outcomes == {"added-ends": "missed", "dropped-result": "caught"}


def test_check_that_fails_on_the_source_plants_nothing(workspace, configure, flawbench):
    configure("False")
    assert "AssertionError" in flawbench("plant", code=2).stderr
    assert workspace.read_keys() == {}
