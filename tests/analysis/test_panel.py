"""Panel selection, on benches small enough to compute manually."""

from collections import Counter
from pathlib import PurePosixPath
from types import SimpleNamespace

import pytest

from flawbench import Bench

from support import sample_bench


def make_reviewer(*flaw_ids, sources=sample_bench.NAMES, flagged_twins=(), flag=sample_bench.NITPICK):
    """Return a script that catches `flaw_ids` in `sources`, and reports `flag` on the twins of `flagged_twins`."""

    def script(request):
        flaw_id, name = sample_bench.find_flaw_id(request.prompt), sample_bench.get_character_name(request.prompt)
        if flaw_id is None:
            return sample_bench.make_flawed_reply(flag) if name in flagged_twins else sample_bench.CLEAN
        return sample_bench.review_correctly(request) if flaw_id in flaw_ids and name in sources else sample_bench.CLEAN

    return script


def make_flaky_reviewer(later_reply=sample_bench.CLEAN):
    """Return a script that is correct on the first repeat of each variant, and gives `later_reply` on the others."""
    request_counts = Counter()

    def script(request):
        request_counts[request.prompt] += 1
        if sample_bench.find_flaw_id(request.prompt) and request_counts[request.prompt] > 1:
            return later_reply
        return sample_bench.review_correctly(request)

    return script


@pytest.fixture
def run_panel(bench, flawbench):
    """Return a function that runs each script as a model, and returns the JSON panel with members as attributes."""

    def run_scripts(lens="default", repeats=1, **scripts):
        api = Bench(bench)
        for name, script in scripts.items():
            api.add_model(name, lambda prompt, _, script=script: script(SimpleNamespace(prompt=prompt)), "1")
        api.run(list(scripts), lens, repeats=repeats)
        panel = flawbench("report", "--format", "json").json["panel"]
        return SimpleNamespace(**panel, **{member["model"]: SimpleNamespace(**member) for member in panel["members"]})

    return run_scripts


def format_flaws(flaws):
    return [f"{PurePosixPath(flaw['source']).stem}:{flaw['id']}" for flaw in flaws]


def get_counts(proportion):
    return proportion["k"], proportion["n"]


def test_complementary_reviewers_are_kept_and_redundant_one_is_dropped(run_panel, flawbench):
    panel = run_panel(
        eyes=make_reviewer("eyes"),
        bolt=make_reviewer("bolt", sources=["Mara", "Ines"]),
        subset=make_reviewer("eyes", sources=["Mara"]),
    )
    assert panel.suggested == ["bolt", "eyes"] and (panel.covered, panel.flaws) == (5, 6)
    assert format_flaws(panel.eyes.only_it) == ["ines:eyes", "petra:eyes"]
    assert format_flaws(panel.nobody) == ["petra:bolt"] and panel.everybody == []
    assert (panel.subset.advice, panel.subset.standing, len(panel.subset.catches)) == ("drop", "redundant", 1)
    assert "eyes" in panel.subset.reason
    assert (panel.bolt.advice, format_flaws(panel.bolt.only_it)) == ("keep", ["ines:bolt", "mara:bolt"])
    assert "ines.md:bolt" in panel.bolt.reason
    assert panel.bolt.below_gate and not panel.eyes.below_gate
    assert "gate" in panel.bolt.reason and "gate" not in panel.eyes.reason
    for output_format in ("table", "markdown", "html"):
        assert "bolt + eyes" in flawbench("report", "--format", output_format).output
    assert "bolt + eyes" not in flawbench("report", "--brief").output


def test_lower_false_flag_rate_breaks_tie(run_panel):
    panel = run_panel(a=make_reviewer("eyes", "bolt", flagged_twins=["Mara"]), b=sample_bench.review_correctly)
    assert (panel.a.advice, panel.b.advice) == ("drop", "keep")
    assert get_counts(panel.a.adds_false_flags) == (1, 3) and len(panel.everybody) == 6


@pytest.mark.parametrize("settings", ["", "[gate]\nblock_false_flag = 1.0\n"])
def test_reviewer_that_flags_every_control_is_never_suggested(run_panel, bench, settings):
    (bench / "bench.toml").write_text(settings, "utf-8")
    panel = run_panel(
        false_flags=make_reviewer("eyes", "bolt", flagged_twins=sample_bench.NAMES),
        phantoms=sample_bench.flag_everything,
    )
    assert panel.suggested == [] and panel.false_flags.standing == panel.phantoms.standing == "noisy"
    assert len(panel.false_flags.catches) == 6 and panel.phantoms.catches == []
    assert run_panel(eyes=make_reviewer("eyes")).suggested == ["eyes"]


def test_reviewer_with_too_few_control_verdicts_is_undecided(run_panel):
    def refuse_most_controls(request):
        if sample_bench.get_character_name(request.prompt) == "Mara" or sample_bench.find_flaw_id(request.prompt):
            return sample_bench.review_correctly(request)
        return "I cannot help with that."

    panel = run_panel(refusing=refuse_most_controls, eyes=make_reviewer("eyes"))
    assert panel.refusing.advice == "undecided" and panel.suggested == ["eyes"]


def test_phantom_on_twin_cancels_catch(run_panel):
    def flag_one_source(request):
        if sample_bench.get_character_name(request.prompt) == "Mara":
            return sample_bench.flag_everything(request)
        return sample_bench.CLEAN

    panel = run_panel(phantoms=flag_one_source, eyes=make_reviewer("eyes"))
    assert panel.phantoms.standing == "catches_nothing" and panel.phantoms.catches == []


def test_one_catch_in_three_repeats_is_not_reliable(run_panel):
    panel = run_panel(repeats=3, flaky=make_flaky_reviewer(), eyes=make_reviewer("eyes"))
    assert panel.suggested == ["eyes"] and not panel.single_reviews


def test_flaw_outside_other_reviewers_scope_is_not_counted_as_their_miss(run_panel, bench):
    (bench / "lenses/narrow.md").write_text('---\nfiles: ["mara.md"]\n---\nRead closely.', "utf-8")
    run_panel("narrow", narrow=make_reviewer("eyes"))
    panel = run_panel(wide=sample_bench.review_correctly)
    assert format_flaws(panel.wide.only_it) == ["mara:bolt"] and len(panel.wide.read_alone) == 4
    assert get_counts(panel.any_flags["catch"]) == (2, 2) and get_counts(panel.two_agree["catch"]) == (1, 2)


def test_two_agree_requires_same_flaw_or_duplicate_finding(run_panel):
    other_flag = {"quote": "little else that was hers", "explanation": "This aside belongs to no narrator."}
    panel = run_panel(
        a=make_reviewer("eyes", "bolt", flagged_twins=["Mara"]),
        b=make_reviewer("eyes", flagged_twins=["Mara"]),
        c=make_reviewer("eyes", flagged_twins=["Ines"]),
        d=make_reviewer("eyes", flagged_twins=["Ines"], flag=other_flag),
        no_catches=make_reviewer(flagged_twins=["Petra"]),
    )
    assert [get_counts(panel.any_flags[name]) for name in ("catch", "false_flag")] == [(6, 6), (2, 3)]
    assert [get_counts(panel.two_agree[name]) for name in ("catch", "false_flag")] == [(3, 6), (1, 3)]
    assert get_counts(panel.b.adds_false_flags) == (0, 3) and get_counts(panel.c.adds_false_flags) == (1, 3)


def test_each_claimed_class_gets_catch_rate(run_panel, bench):
    (bench / "lenses/broad.md").write_text("---\nclasses: [Continuity, logic, pacing]\n---\nRead closely.", "utf-8")
    member = run_panel("broad", eyes=make_reviewer("eyes")).eyes
    catch_counts = {claim["class"]: get_counts(claim["catch"]) for claim in member.claims}
    assert catch_counts == {"Continuity": (3, 3), "logic": (0, 3), "pacing": (0, 0)}
    assert all(fragment in member.reason for fragment in ("Continuity (3/3)", "logic (0/3)", "pacing"))


def test_cheaper_model_is_kept_regardless_of_repeat_count(run_panel, provider, flawbench):
    provider.script = sample_bench.review_correctly
    flawbench("run", "-m", "gemini", "--repeats", 3)
    flawbench("run", "-m", "claude")
    panel = run_panel(unpriced=sample_bench.review_correctly)
    reviewers = flawbench("report", "--format", "json").json["reviewers"]
    costs = {metrics["model"]: metrics["cost"] for metrics in reviewers}
    assert panel.gemini.cost_per_pass == pytest.approx(costs["gemini"] / 3) and panel.unpriced.cost_per_pass is None
    assert panel.gemini.cost_per_pass < panel.claude.cost_per_pass
    assert panel.suggested == ["gemini"] and panel.cost_per_pass == panel.gemini.cost_per_pass


def test_higher_net_catch_breaks_tie(run_panel):
    panel = run_panel(repeats=2, flaky=make_flaky_reviewer(), stable=sample_bench.review_correctly)
    assert panel.suggested == ["stable"]


def test_lower_no_verdict_rate_breaks_tie(run_panel, flawbench):
    def crash_on_bolt_flaws(request):
        if sample_bench.find_flaw_id(request.prompt) == "bolt":
            return "Segmentation fault"
        return sample_bench.review_correctly(request)

    panel = run_panel(crashing=crash_on_bolt_flaws, eyes=make_reviewer("eyes"))
    assert panel.suggested == ["eyes"] and panel.crashing.advice == "drop"
    assert get_counts(panel.crashing.no_verdict) == (3, 9) and len(panel.crashing.no_verdict_on) == 3
    assert "verdict" in panel.crashing.reason and "verdict" not in panel.eyes.reason
    assert panel.nobody == [] and format_flaws(panel.unsettled) == ["ines:bolt", "mara:bolt", "petra:bolt"]
    assert "ines.md:bolt, mara.md:bolt, petra.md:bolt" in flawbench("report", "--full").output


def test_repeats_without_verdict_count_as_misses(run_panel):
    panel = run_panel(repeats=3, flaky=make_flaky_reviewer("Killed"), eyes=make_reviewer("eyes"))
    assert panel.suggested == ["eyes"]
