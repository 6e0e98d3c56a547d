"""`provisional`, `may_block` and the strata, at the gate, in `compare`, in the panel and in `review`."""

from types import SimpleNamespace

import pytest
from gate import simulate_gate

from flawbench import Bench

from support import sample_bench
from support.git import commit_all, run_git

INVENTED_FINDINGS = [
    {"quote": sample_bench.FILLER[index % 4], "explanation": f"Problem number {index}.", "severity": "critical"}
    for index in range(30)
]
PYTHON_KEY = """source = "sources/total.py"
[[flaw]]
id = "last"
class = "off-by-one"
find = "prices[:]"
replace = "prices[:-1]"
expect = "The slice skips the last price."
"""


def review_correctly(prompt):
    return sample_bench.review_correctly(SimpleNamespace(prompt=prompt))


def run_scripts(root, lens="default", **scripts):
    """Run each of `scripts`, a function of the prompt, and return the bench."""
    bench = Bench(root)
    for name, script in scripts.items():
        bench.add_model(name, lambda prompt, _, script=script: script(prompt), "1")
    bench.run(list(scripts), lens)
    return bench


def edit_keys(root, old, new, names=sample_bench.NAMES[:8]):
    for path in (root / "answer_keys" / f"{name.lower()}.toml" for name in names):
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


@pytest.fixture(autouse=True)
def bench(root, monkeypatch):
    monkeypatch.chdir(root)
    return sample_bench.create_bench(root, sources=8)


def flag_controls(prompt):
    is_flawed = sample_bench.find_flaw_id(prompt)
    return review_correctly(prompt) if is_flawed else sample_bench.make_flawed_reply(sample_bench.NITPICK)


def test_unverified_flags_make_the_decision_provisional_until_they_are_ruled_on(root, flawbench):
    edit_keys(root, "class =", 'origin = "operator:example"\nclass =')
    bench = Bench(root)
    for name, script in {"flags": flag_controls, "tidy": review_correctly}.items():
        bench.add_model(name, lambda prompt, _, script=script: script(prompt), "1")
    bench.run(["flags", "tidy"], judge=False)
    result = bench.gate("flags")
    assert (result.decision, result.provisional, result.best_case.decision) == ("block", True, "post")
    assert result.next_command == "flawbench verify --model flags --lens default"
    assert result.next_command in " ".join(flawbench("gate", "-m", "flags", code=1).output.split())
    assert bench.compare("tidy", "flags").provisional
    assert bench.build_overview().panel.members[0].advice == "undecided"
    for candidate in bench.find_label_candidates("flags"):
        bench.label_candidate(candidate, is_correct=True)
    result = bench.gate("flags")
    assert (result.decision, result.provisional, result.next_command) == ("post", False, None)


def test_planted_flaws_do_not_compensate_for_missed_real_fixes(root):
    edit_keys(root, 'id = "bolt"', 'id = "bolt"\norigin = "commit:0123456789ab"', sample_bench.NAMES[:3])

    def miss_real_fixes(prompt):
        is_real = "forgot the bolt" in prompt and sample_bench.get_character_name(prompt) in sample_bench.NAMES[:3]
        return sample_bench.CLEAN if is_real else review_correctly(prompt)

    result = run_scripts(root, mine=miss_real_fixes).gate("mine")
    assert (result.net_catch, result.decision) == (13 / 16, "block")


def test_a_failed_language_is_not_reviewed_and_the_others_are(root):
    (root / "sources/total.py").write_text("total = sum(prices[:])\n", "utf-8")
    (root / "answer_keys/total.toml").write_text(PYTHON_KEY, "utf-8")
    (root / "app.py").write_text("count = 1\n", "utf-8")
    (root / "draft.md").write_text(sample_bench.make_chapter("Runa"), "utf-8")
    bench = run_scripts(root, mine=review_correctly)
    result = bench.gate("mine")
    assert result.decision == "post_low_confidence"
    assert {stratum.name: stratum.decision for stratum in result.strata if stratum.by == "language"} == {
        "prose": "post",
        "python": "block",
    }
    report = bench.review(["app.py", "draft.md"], "mine")
    assert ([gap.path for gap in report.not_reviewed], [row.path for row in report.readings]) == (
        ["app.py"],
        ["draft.md"],
    )


def test_results_on_short_texts_do_not_apply_to_long_ones(root):
    padding = "The harbour was quiet. " * 400 + "\n\n"
    (root / "draft.md").write_text(f"# Runa\n\n{padding}", "utf-8")

    def read_beginning(prompt):
        return review_correctly(prompt[:3000])

    report = run_scripts(root, mine=read_beginning).review("draft.md", "mine")
    assert "untested at this length" in report.readings[0].untested
    source = root / "sources/mara.md"
    source.write_text(source.read_text("utf-8").replace("On the quay", f"{padding}On the quay"), "utf-8")
    assert run_scripts(root, mine=read_beginning).review("draft.md", "mine").status == "blocked"


def test_results_with_context_do_not_apply_without_it(root):
    for name in ("sources/notes.md", "notes.md", "draft.md"):
        (root / name).write_text(f"The harbour of {name} lies to the north of the old town.\n", "utf-8")
    edit_keys(root, "source =", 'context = ["sources/notes.md"]\nsource =')
    bench = run_scripts(root, mine=review_correctly)
    assert "without context" in bench.review("draft.md", "mine").readings[0].untested
    assert bench.review("draft.md", "mine", context="notes.md").readings[0].untested is None


def test_many_invented_findings_cost_more_than_none(root):
    def add_inventions(prompt):
        findings = review_correctly(prompt)["findings"]
        return sample_bench.make_flawed_reply(*findings, *INVENTED_FINDINGS) if findings else sample_bench.CLEAN

    bench = run_scripts(root, noisy=add_inventions, tidy=review_correctly)
    assert [bench.gate(name).decision for name in ("noisy", "tidy")] == ["block", "post"]
    assert bench.compare("tidy", "noisy").verdict == "worse"
    assert bench.build_overview().panel.suggested == ["tidy"]


def rate_flaws_minor(prompt):
    findings = [{**finding, "severity": "minor"} for finding in review_correctly(prompt)["findings"]]
    return sample_bench.make_flawed_reply(*findings) if findings else sample_bench.CLEAN


def block_two_controls(prompt):
    if sample_bench.find_flaw_id(prompt) or sample_bench.get_character_name(prompt) not in sample_bench.NAMES[:2]:
        return review_correctly(prompt)
    return sample_bench.make_flawed_reply(INVENTED_FINDINGS[0])


@pytest.mark.parametrize(
    ("script", "may_block"), [(review_correctly, True), (rate_flaws_minor, False), (block_two_controls, False)]
)
def test_review_blocks_only_with_may_block_or_on_request(root, script, may_block):
    finding = {"quote": "The tide runs uphill.", "explanation": "It cannot.", "severity": "critical"}
    bench = run_scripts(
        root, mine=lambda prompt: sample_bench.make_flawed_reply(finding) if "uphill" in prompt else script(prompt)
    )
    assert (bench.gate("mine").decision, bench.gate("mine").may_block) == ("post", may_block)
    run_git(root, "init", "-qb", "main")
    commit_all(root)
    (root / "draft.md").write_text(finding["quote"], "utf-8")
    statuses = [
        bench.review(models="mine", diff="main", untracked=True, **options).status
        for options in ({}, {"fail_on": "major"}, {"agree": 1})
    ]
    assert statuses == ["findings_block" if may_block else "reviewed", "findings_block", "findings_block"]


def test_rerunning_does_not_clear_a_regression(root):
    bench, verdicts = Bench(root), []
    for is_working in (True, False, False, True):
        script = review_correctly if is_working else sample_bench.report_nothing
        bench.add_model("mine", lambda prompt, _, script=script: script(prompt))
        bench.run("mine")
        if verdicts or not is_working:
            verdicts.append(bench.compare("mine").verdict)
    assert verdicts == ["worse", "worse", "cannot_tell"]


@pytest.mark.parametrize("front_matter", ['files: ["mara.md"]', 'classes: ["logic"]'])
@pytest.mark.parametrize("text", ["Find flaws.", "Find other flaws."])
def test_narrowing_the_scope_is_a_regression(root, front_matter, text):
    (root / "lenses/mine.md").write_text("Find flaws.", "utf-8")
    run_scripts(root, "mine", gpt4=review_correctly)
    (root / "lenses/mine.md").write_text(f"---\n{front_matter}\n---\n{text}", "utf-8")
    result = run_scripts(root, "mine", gpt4=review_correctly).compare("gpt4/mine")
    assert (result.verdict, "sources/ines.md:eyes" in result.dropped) == ("worse", True)


def test_class_names_ignore_case(root):
    edit_keys(root, '"continuity"', '"CONTINUITY"', ["Mara"])
    (metrics,) = run_scripts(root, mine=review_correctly).scorecard().reviewers
    assert [row.kind for row in metrics.classes] == ["continuity", "logic"]


def test_panel_is_undecided_on_a_lens_whose_class_has_no_flaw(root):
    (root / "lenses/pace.md").write_text('---\nclasses: ["pacing"]\n---\nCheck the pace.', "utf-8")
    run_scripts(root, mine=review_correctly)
    members = run_scripts(root, "pace", mine=sample_bench.report_nothing).build_overview().panel.members
    assert {member.lens: member.advice for member in members} == {"default": "keep", "pace": "undecided"}


def test_error_rates_on_a_simulated_default_bench():
    assert simulate_gate(0.9, 0.1, 6, 0, 100)["post"] >= 0.85
    assert simulate_gate(0.9, 0.4, 6, 0, 100)["post"] <= 0.05
