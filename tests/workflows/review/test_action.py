import json
import sys
from pathlib import Path

from support.action import run_action_step
from support.review_repository import LEAK_EDIT


def test_action_reviews_after_a_failed_step_and_keeps_its_exit_code(repo, tmp_path):
    repo.edit_file(*LEAK_EDIT)
    (tmp_path / "flawbench").symlink_to(Path(sys.executable).parents[1])
    summary_path, sarif_path = tmp_path / "summary.md", tmp_path / "review.sarif"
    request_count = len(repo.provider.requests)
    inputs = {"MODEL": "first", "LENS": "default", "BENCH": ".", "BUDGET": "1", "BASE": "main"}
    settings_path = repo.root / "bench.toml"
    priced_settings = 'version = "1"\ninput_price = 1\noutput_price = 1'
    settings_path.write_text(settings_path.read_text("utf-8").replace('version = "1"', priced_settings), "utf-8")

    process = run_action_step(
        "commands",
        repo.root,
        **inputs,
        STEPS="checklist review",  # the default lens has no rules, so `checklist` exits 2
        SARIF=str(sarif_path),
        RUNNER_TEMP=str(tmp_path),
        GITHUB_STEP_SUMMARY=str(summary_path),
    )

    assert process.returncode == 2
    assert "never closed" in summary_path.read_text("utf-8")
    assert "never closed" in json.dumps(json.loads(sarif_path.read_bytes())["runs"][0]["results"])
    assert len(repo.provider.requests) == request_count + 1
