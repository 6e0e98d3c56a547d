"""Each guide's commands, run as written, with a provider that knows the answers."""

import json
import re
import shlex
import shutil
from functools import cache

import pytest
import yaml

from flawbench import Bench
from flawbench.inference.prompts import render_documents

from support.git import commit_all, run_git
from support.history_repository import GET_PAGE, PAGES, create_history
from support.judges import answer_cases, is_judge_prompt
from support.paths import REPOSITORY

SAMPLES = REPOSITORY / "tests" / "data"


def judge_catches(prompt):
    """Accept the comments that state the flaw's `expect`. The reviewer raises no other flag to judge."""
    flaw = json.loads(prompt.partition("<flaw>\n")[2].partition("\n</flaw>")[0])
    return answer_cases(prompt, lambda case: "yes" if case["comment"].endswith(flaw["problem"]) else "no")


@pytest.fixture
def run_guide(root, provider, flawbench):
    def run_guide(guide, bench):
        """Return the output of each subcommand of `guide`. Each must exit with 0; the last of a name is kept."""

        @cache
        def index_variants(step):
            return {render_documents(item.documents): item for item in Bench(bench).dataset.items if item.twin}

        def review_correctly(request):
            if is_judge_prompt(request.prompt):
                return judge_catches(request.prompt)
            item = next(
                (item for text, item in index_variants(len(results)).items() if request.prompt.startswith(text)), None
            )
            return {"findings": [make_finding(item, target) for target in item.targets] if item else []}

        def make_finding(item, target):
            start, end = max((*target.edits, *target.anchors), key=lambda span: span.end - span.start)
            return {"quote": item.text[start:end], "explanation": target.flaw.expect, "rule": target.flaw.rule}

        provider.script, results, outputs = review_correctly, [], {}
        page = (REPOSITORY / "docs" / "guides" / f"{guide}.md").read_text("utf-8")
        for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
            arguments = shlex.split(line)[1:]
            results.append(flawbench(*arguments))
            outputs[arguments[2] if arguments[0] == "-C" else arguments[0]] = results[-1].output
        return outputs

    return run_guide


def copy_files(directory, *paths):
    directory.mkdir()
    for path in paths:
        shutil.copy(path, directory)


def test_novel_guide(root, run_guide):
    copy_files(root.parent / "manuscript", *REPOSITORY.glob("sources/ashgill-*.md"))
    outputs = run_guide("novel", root)
    assert any(item.earlier_documents for item in Bench(root).dataset.items)
    assert "Suggested panel" in outputs["run"]
    assert "flawbench verify" not in outputs["verify"]
    assert "Which lens joins the panel?" in (root / "report.html").read_text("utf-8")
    assert "ashgill-4.md" in (root / "book.html").read_text("utf-8")


def test_team_guide(root, run_guide, provider, flawbench):
    history = create_history(root)
    history.commit_changes(
        "bug", "Add paging of orders", {"shop/orders.py": PAGES + GET_PAGE.replace("rows", "orders")}
    )
    (root / "REVIEW.md").write_text("Check that:\n\n- No row is lost in paging.\n- No error is swallowed.\n", "utf-8")
    commit_all(root, "Add the checklist")
    history.commit_changes("fix", "Fix the paging of orders", {"shop/orders.py": ("start + size - 1", "start + size")})
    run_git(root, "switch", "-q", "-c", "more")
    (root / "shop/orders.py").write_text((root / "shop/orders.py").read_text("utf-8") + "\n\nFIRST = 0\n", "utf-8")
    outputs = run_guide("team", root / "bench")
    assert "Next: `flawbench -C bench " in outputs["run"]
    assert "decision: post_low_confidence" in outputs["gate"]  # the history is too short for more
    assert re.search(r"r1 +works", outputs["checklist"])
    assert "0 findings" in outputs["review"]
    request_count = len(provider.requests)
    for command in ("run", "gate", "checklist"):  # as in CI
        flawbench("-C", "bench", command, "--model", "gpt", "--lens", "REVIEW.md")
    assert len(provider.requests) == request_count


def test_team_guide_workflow_uses_inputs_of_the_action():
    page = (REPOSITORY / "docs" / "guides" / "team.md").read_text("utf-8")
    (workflow,) = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    inputs = yaml.safe_load(workflow)["jobs"]["review"]["steps"][-1]["with"]
    assert inputs.keys() <= yaml.safe_load((REPOSITORY / "action.yml").read_text("utf-8"))["inputs"].keys()


def test_contracts_guide(root, run_guide):
    copy_files(
        root.parent / "contracts",
        *REPOSITORY.glob("sources/*agreement*"),
        SAMPLES / "reviews-forecast/sources/lease.md",
    )
    assert "Cannot tell" in run_guide("contracts", root)["compare"]
    assert (root / "scores.csv").read_text("utf-8").count("\ngemini,") > 1
