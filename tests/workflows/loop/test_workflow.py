"""Scripted reviewers and fixers, through the command line. Comments derive the expected values."""

import json
import re

import pytest

from flawbench import Bench

from support import sample_bench
from support.fake_provider import FakeReply

SETTINGS = """
[models.reviewer]
model = "openai/reviewer"
api_base = "{url}/v1"
input_price = 0
output_price = 200

[models.fixer]
model = "openai/fixer"
api_base = "{url}/v1"
input_price = 0
output_price = 400
"""  # every reply is 50 tokens: a review costs $0.01 and a fix $0.02

EYES_FINDING = sample_bench.FINDINGS["eyes"] | {"severity": "critical"}
BOLT_FINDING = sample_bench.FINDINGS["bolt"]
CORRECTIONS = {
    EYES_FINDING["quote"]: "narrowed her green eyes against the glare",
    BOLT_FINDING["quote"]: "drew the bolt and slept behind a locked door",
}
# The sentences that the fixer appends for each quoted passage, and the reviewer's explanation for each of those.
APPENDED_SENTENCES = {
    EYES_FINDING["quote"]: ["Ravens circled overhead", "A kettle sang indoors"],
    "Ravens circled overhead": ["Snow lay on the roofs", "Her brother waved twice"],
    "A kettle sang indoors": ["Noon struck somewhere", "The ferry had sunk"],
}
EXPLANATIONS = {
    "Ravens circled overhead": "Wrong birds for a coastline.",
    "A kettle sang indoors": "Nobody could hear it outside.",
    "Snow lay on the roofs": "The season is summer.",
    "Her brother waved twice": "She has no siblings.",
    "Noon struck somewhere": "Dawn only just broke.",
    "The ferry had sunk": "That vessel sails later.",
}


def get_primary_text(request):
    return re.search(r"<document[^>]*>\n(.*?)\n</document>", request.prompt, re.S)[1]


def get_finding_quotes(request):
    findings_json = re.search(r'<document name="findings.json">\n(.*?)\n</document>', request.prompt, re.S)[1]
    return [finding["quote"] for finding in json.loads(findings_json)]


def make_edits_reply(pairs):
    return {"edits": [{"find": old, "replace": new} for old, new in pairs]}


def report_first_flaw(request):
    return {
        "findings": [
            finding for finding in (EYES_FINDING, BOLT_FINDING) if finding["quote"] in get_primary_text(request)
        ][:1]
    }


def fix_all_findings(request):
    return make_edits_reply((quote, CORRECTIONS[quote]) for quote in get_finding_quotes(request))


def flag_every_addition(request):
    induced_findings = [
        {"quote": quote, "explanation": explanation, "severity": "critical"}
        for quote, explanation in EXPLANATIONS.items()
    ]
    return {
        "findings": [
            finding for finding in (EYES_FINDING, *induced_findings) if finding["quote"] in get_primary_text(request)
        ]
    }


def append_sentences(request):
    """Fix nothing, and append new paragraphs once for each finding."""
    text = get_primary_text(request)
    sentences = [
        sentence
        for quote in get_finding_quotes(request)
        for sentence in APPENDED_SENTENCES.get(quote, ())
        if sentence not in text
    ]
    return text + "".join(f"\n{sentence}.\n" for sentence in sentences or [f"Time passed, page {len(text)}"])


@pytest.fixture
def run_loop(flawbench, provider, root):
    """Return a function that runs `loop` with two scripts, on one item that contains both flaws."""
    sample_bench.create_bench(root, 1, SETTINGS.format(url=provider.url))
    key_path = root / "answer_keys" / "mara.toml"
    key_path.write_text(key_path.read_text("utf-8").replace("class =", 'variant = "both"\nclass ='), "utf-8")

    def run_scripts(review_script, fix_script, *options, output_format="json", code=0):
        provider.script = lambda request: (review_script if request.model == "reviewer" else fix_script)(request)
        return flawbench(
            "loop", "--model", "reviewer", "--fixer", "fixer", "-y", "--format", output_format, *options, code=code
        )

    return run_scripts


def get_arms(result):
    return {arm["arm"]: arm for arm in result.json["arms"]}


def get_series(arm, name):
    return [row[name] for row in arm["rounds"]]


def test_loop_converges_when_all_flaws_are_fixed(run_loop, provider):
    result = run_loop(report_first_flaw, fix_all_findings, "--rounds", 5)
    full_arm, changes_arm, terse_arm = get_arms(result).values()
    # The reviewer reports `eyes`, then `bolt`, then nothing, so there is no fourth round.
    assert (
        get_series(full_arm, "criticals")
        == get_series(full_arm, "new")
        == get_series(full_arm, "planted_caught")
        == [1, 1, 0]
    )
    assert get_series(full_arm, "planted_left") == [1, 0, 0]
    assert get_series(full_arm, "planted_restored") == [1, 2, 2]
    assert get_series(full_arm, "cost") == [0.03, 0.03, 0.01]
    assert (full_arm["verdict"], full_arm["stopped_paying_after"]) == ("converged", 2)
    assert full_arm["texts"][0]["text"] == sample_bench.make_chapter("Mara")
    # `bolt` is outside the region of the first fix, so the other arms filter it out.
    for arm in (changes_arm, terse_arm):
        assert (get_series(arm, "criticals"), get_series(arm, "out_of_scope")) == ([1, 0], [0, 1])
        assert get_series(arm, "planted_left") == [1, 1]
        assert (arm["verdict"], arm["stopped_paying_after"]) == ("converged", 1)
    # `full` sends 3 reviews and 2 fixes, `changes` shares all its requests with it, and `terse` sends 2 and 1.
    assert len(provider.requests) == result.json["calls"] == 8
    assert result.json["cost"] == 0.11


def test_loop_diverges_when_every_fix_causes_findings(run_loop):
    full_arm, changes_arm, terse_arm = get_arms(run_loop(flag_every_addition, append_sentences, "--rounds", 3)).values()
    # Each finding adds two sentences, and each sentence causes a finding: 1, then 1 + 2, then 1 + 2 + 4.
    assert get_series(full_arm, "criticals") == [1, 3, 7]
    assert (get_series(full_arm, "new"), get_series(full_arm, "repeated"), get_series(full_arm, "fix_induced")) == (
        [1, 0, 0],
        [0, 1, 3],
        [0, 2, 4],
    )
    # The first two sentences have 23 and 21 characters, the next four 21, 23, 21 and 18; each adds 3 separators.
    initial_length = full_arm["texts"][0]["characters"]
    assert get_series(full_arm, "characters")[:2] == [initial_length + 50, initial_length + 50 + 95]
    assert get_series(full_arm, "growth")[0] == pytest.approx(50 / initial_length, abs=1e-6)
    for arm in (changes_arm, terse_arm):
        assert get_series(arm, "criticals") == [1, 2, 4]
        assert (get_series(arm, "fix_induced"), get_series(arm, "out_of_scope")) == ([0, 2, 4], [0, 1, 3])
    for arm in (full_arm, changes_arm, terse_arm):
        assert get_series(arm, "planted_left") == [2, 2, 2]
        assert (arm["verdict"], arm["stopped_paying_after"]) == ("diverged", 0)


def test_counts_sum_over_texts_and_clean_text_stops_early(run_loop):
    result = run_loop(report_first_flaw, fix_all_findings, "--controls", 1, "--arm", "full")
    assert (result.json["texts"], result.json["planted"], list(get_arms(result))) == (2, 2, ["full"])
    assert get_series(get_arms(result)["full"], "calls") == [3, 2, 1]


def test_verdict_is_undecided_if_criticals_are_still_decreasing(run_loop):
    def report_all_flaws(request):
        return {
            "findings": [
                finding for finding in (EYES_FINDING, BOLT_FINDING) if finding["quote"] in get_primary_text(request)
            ]
        }

    def fix_first_finding(request):
        return make_edits_reply([(quote := get_finding_quotes(request)[0], CORRECTIONS[quote])])

    full_arm = get_arms(run_loop(report_all_flaws, fix_first_finding, "--rounds", 2))["full"]
    assert (get_series(full_arm, "criticals"), get_series(full_arm, "repeated"), full_arm["verdict"]) == (
        [2, 1],
        [0, 1],
        "undecided",
    )


def test_finding_on_unchanged_text_next_to_fix_is_new(run_loop):
    adjacent_finding = {"quote": "On the quay Mara", "explanation": "No quay has been mentioned.", "severity": "major"}
    replies = [EYES_FINDING, adjacent_finding]

    def review_script(request):
        return {"findings": [replies["brown" not in get_primary_text(request)]]}

    def fix_script(request):
        return make_edits_reply([(quote := get_finding_quotes(request)[0], CORRECTIONS.get(quote, "Outside, Mara"))])

    changes_arm = get_arms(run_loop(review_script, fix_script, "--rounds", 2, "--arm", "changes"))["changes"]
    assert (get_series(changes_arm, "new"), get_series(changes_arm, "fix_induced")) == ([1, 1], [0, 0])


def test_planted_flaw_in_reworded_sentence_is_not_fix_induced(run_loop):
    def review_script(request):
        if "in the sun" in get_primary_text(request):
            return {"findings": [EYES_FINDING | {"quote": "narrowed her brown eyes in the sun"}]}
        return {"findings": [{"quote": "against the glare", "explanation": "A tired phrase.", "severity": "minor"}]}

    def fix_script(request):
        return make_edits_reply(
            [("brown", "green") if "in the sun" in get_primary_text(request) else ("against the glare", "in the sun")]
        )

    full_arm = get_arms(run_loop(review_script, fix_script, "--rounds", 2, "--arm", "full"))["full"]
    assert (
        get_series(full_arm, "new"),
        get_series(full_arm, "planted_caught"),
        get_series(full_arm, "planted_left"),
    ) == ([1, 1], [0, 1], [2, 1])
    assert full_arm["stopped_paying_after"] is None


def test_terse_arm_neither_requests_nor_forwards_explanations(run_loop, provider):
    run_loop(report_first_flaw, fix_all_findings, "--rounds", 1, "--arm", "terse")
    review, fix = (request.prompt for request in provider.requests)
    assert '"explanation"' not in review
    assert EYES_FINDING["quote"] in fix.partition("findings.json")[2] and EYES_FINDING["explanation"] not in fix


def test_terse_arm_matches_repeats_by_overlapping_quote(run_loop):
    def review_script(request):
        quotes = [EYES_FINDING["quote"], *(["It hurt"] if "It hurt" in get_primary_text(request) else [])]
        return {"findings": [{"quote": quote, "severity": "critical"} for quote in reversed(quotes)]}

    def fix_script(request):
        return make_edits_reply(
            [("the glare.", "the glare. Badly." if "It hurt" in get_primary_text(request) else "the glare. It hurt.")]
        )

    terse_arm = get_arms(run_loop(review_script, fix_script, "--rounds", 2, "--arm", "terse"))["terse"]
    assert [finding["origin"] for finding in terse_arm["texts"][0]["rounds"][1]["findings"]] == [
        "fix_induced",
        "repeated",
    ]


def test_contract_separates_cited_from_invented_criticals(run_loop, root, provider):
    (root / "brief.md").write_text(
        "# Brief\n\n1. The heroine's eyes must stay one colour.\n2. Doors are shut at night.\n"
    )

    def review_script(request):
        citing_finding = EYES_FINDING | {"rule": "The heroine's eyes must stay one colour."}
        return {
            "findings": [
                citing_finding,
                BOLT_FINDING | {"rule": "Every door must have two locks."},
                sample_bench.NITPICK,
            ]
        }

    full_arm = get_arms(run_loop(review_script, append_sentences, "--rounds", 1, "--contract", "brief.md"))["full"]
    assert [get_series(full_arm, name) for name in ("findings", "criticals_cited", "criticals_invented")] == [
        [3],
        [1],
        [1],
    ]
    assert all("Doors are shut at night" in request.prompt for request in provider.requests)


def test_input_file_needs_no_key_and_is_never_modified(run_loop, root):
    draft_path = root / "draft.md"
    original_bytes = (
        sample_bench.make_chapter("Tove")
        .replace("her green eyes", "her brown eyes")
        .replace("\n", "\r\n")
        .encode("utf-16")
    )
    draft_path.write_bytes(original_bytes)
    files_before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    full_arm = get_arms(run_loop(flag_every_addition, append_sentences, "draft.md", "--rounds", 3))["full"]
    assert (get_series(full_arm, "criticals"), get_series(full_arm, "planted_left")) == ([1, 3, 7], [None] * 3)
    assert full_arm["stopped_paying_after"] == 1  # only round 1 has a finding on the original text
    private_directory = root / "runs" / "private"
    files_after = {
        path: path.read_bytes() for path in root.rglob("*") if path.is_file() and private_directory not in path.parents
    }
    assert {path: data for path, data in files_after.items() if not path.name.startswith(".git")} == files_before
    assert "draft.md" in run_loop(flag_every_addition, append_sentences, "draft.md", "-o", "draft.md", code=2).stderr
    (root / "alias.md").hardlink_to(draft_path)  # the same file under another path, like a case variant on macOS
    assert "alias.md" in run_loop(flag_every_addition, append_sentences, "draft.md", "-o", "alias.md", code=2).stderr
    assert draft_path.read_bytes() == original_bytes


def test_built_item_given_as_file_uses_its_key(run_loop, flawbench, root):
    flawbench("build")
    assert run_loop(report_first_flaw, fix_all_findings, next((root / "items").glob("*.md"))).json["planted"] == 2


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (FakeReply(json.dumps(make_edits_reply(CORRECTIONS.items())), finish="length"), "cut_off"),
        (sample_bench.make_chapter("Mara")[:900], "cut_off"),
        ("", "empty"),
        ({"edits": []}, "empty"),
        ("I'm sorry, but I can't help with that.", "refusal"),
    ],
)
def test_failed_fix_is_incomplete_and_rerun_retries_only_that_request(run_loop, provider, reply, cause):
    result = run_loop(report_first_flaw, lambda request: reply, "--arm", "changes", code=3)
    changes_arm = get_arms(result)["changes"]
    assert (changes_arm["verdict"], changes_arm["rounds"], changes_arm["texts"][0]["failure"]["cause"]) == (
        "incomplete",
        [],
        cause,
    )
    assert (
        get_arms(run_loop(report_first_flaw, fix_all_findings, "--arm", "changes"))["changes"]["verdict"] == "converged"
    )
    assert [request.model for request in provider.requests] == ["reviewer", "fixer", "fixer", "reviewer"]


@pytest.mark.parametrize(
    "reply",
    [
        '{"findings": [',
        "",
        FakeReply(None, refusal="No."),
        "BUG",
        {"findings": [EYES_FINDING | {"quote": "Nothing like this is there"}]},
        {"findings": [{"explanation": "The ending is inconsistent.", "line": 9_999}]},
    ],
)
def test_failed_review_is_incomplete(run_loop, reply):
    def review_script(request):
        return report_first_flaw(request) if "brown" in get_primary_text(request) else reply

    for arm in get_arms(run_loop(review_script, fix_all_findings, code=3)).values():
        failure = arm["texts"][0]["failure"]
        assert (arm["verdict"], failure["round"], failure["step"]) == ("incomplete", 2, "review")
    output = run_loop(review_script, fix_all_findings, output_format="table", code=3).output
    assert "converged" not in output and all(f"{arm}: incomplete" in output for arm in ("full", "changes", "terse"))


def test_unlocated_finding_is_incomplete_in_scoped_arms(run_loop):
    def review_script(request):
        unlocated = {"findings": [{"explanation": "The ending is inconsistent.", "severity": "critical"}]}
        return report_first_flaw(request) if "brown" in get_primary_text(request) else unlocated

    def fix_script(request):
        return (
            fix_all_findings(request)
            if "brown" in get_primary_text(request)
            else make_edits_reply([("the glare", "the sun")])
        )

    full_arm, changes_arm, terse_arm = get_arms(run_loop(review_script, fix_script, "--rounds", 2, code=3)).values()
    assert (full_arm["verdict"], get_series(full_arm, "criticals")) == ("diverged", [1, 1])
    assert changes_arm["verdict"] == terse_arm["verdict"] == "incomplete"
    # `changes` is retried even though `full` accepted the reply that they share.
    assert get_arms(run_loop(report_first_flaw, fix_script, "--rounds", 2))["changes"]["verdict"] == "converged"


def test_failed_text_is_excluded_from_every_round(run_loop):
    def review_script(request):
        return report_first_flaw(request) if "brown" in get_primary_text(request) else ""

    full_arm = get_arms(
        run_loop(review_script, append_sentences, "--controls", 1, "--rounds", 2, "--arm", "full", code=3)
    )["full"]
    assert (full_arm["verdict"], full_arm["counted"], get_series(full_arm, "criticals")) == ("incomplete", 1, [1, 1])
    assert (
        "1 of 2"
        in run_loop(
            review_script, append_sentences, "--controls", 1, "--rounds", 2, output_format="table", code=3
        ).output
    )


def test_dry_run_estimates_every_round_and_sends_no_request(run_loop, provider, root):
    estimate = run_loop(flag_every_addition, append_sentences, "--rounds", 3, "--dry-run").stdout
    # Reviews: 2 + 2 + 3, as full and changes share two. Fixes: 2 + 3 + 3, as they share one.
    assert "reviewer: 7 " in estimate and "fixer: 8 " in estimate
    assert not provider.requests and not (root / "runs").exists()
    run_loop(flag_every_addition, append_sentences, "--rounds", 3)
    assert len(provider.requests) == 14  # both second fixes gave the same text, so one more review was shared
    assert "$0." in run_loop(flag_every_addition, append_sentences, "--rounds", 3, "--dry-run").stdout


def test_rerun_resumes_after_budget_is_exhausted(run_loop, provider):
    # A request starts only if the budget covers 1,000 output tokens: $0.20 for a review, $0.40 for a fix.
    stopped = run_loop(
        flag_every_addition, append_sentences, "--rounds", 3, "--arm", "full", "--budget", 0.4551, code=3
    )
    assert get_series(get_arms(stopped)["full"], "criticals") == [1, 3] and "budget" in stopped.stderr
    resumed = run_loop(flag_every_addition, append_sentences, "--rounds", 3, "--arm", "full")
    assert get_series(get_arms(resumed)["full"], "criticals") == [1, 3, 7] and len(provider.requests) == 6
    assert run_loop(flag_every_addition, append_sentences, "--rounds", 3, "--arm", "full").json == resumed.json
    run_loop(flag_every_addition, append_sentences, "--rounds", 4, "--arm", "full")
    assert len(provider.requests) == 8
    run_loop(flag_every_addition, append_sentences, "--rounds", 1, "--arm", "full", "--fresh")
    assert len(provider.requests) == 10


def test_verdicts_and_plots_appear_in_each_output_format(run_loop, flawbench):
    table = run_loop(flag_every_addition, append_sentences, "--rounds", 3, output_format="table")
    assert all(fragment in table.output for fragment in ("full: diverged", "1, 3, 7", "2 of 2"))
    assert max(map(len, table.stdout.splitlines())) <= 80
    assert re.search(
        r"\| Fix-induced +\| 0 +\| 2 +\| 4",
        run_loop(flag_every_addition, append_sentences, "--rounds", 3, output_format="markdown").stdout,
    )
    pages = [
        run_loop(flag_every_addition, append_sentences, "--rounds", 3, output_format="html").stdout,
        flawbench("report", "--format", "html").stdout,
    ]
    flawbench("run", "--model", "silent")
    for page in (*pages, flawbench("report", "--format", "html").stdout):
        assert "Critical findings" in page and "<svg" in page and "Ravens" not in page
    assert [metrics["model"] for metrics in flawbench("report", "--format", "json").json["reviewers"]] == ["silent"]


@pytest.mark.parametrize(
    ("arguments", "expected_fragment"),
    [
        (["--rounds", "0"], "1 and 50"),
        (["--items", "0"], "--items"),
        (["nowhere.md"], "nowhere.md"),
        (["--contract", "nowhere.md"], "nowhere.md"),
        (["sources", "--items", "2"], "--items"),
    ],
)
def test_invalid_arguments_exit_2_before_any_request(run_loop, provider, arguments, expected_fragment):
    assert expected_fragment in run_loop(report_first_flaw, fix_all_findings, *arguments, code=2).output
    assert not provider.requests


def create_function_bench(root, fixer_version):
    """Return a bench and its call log. Its reviewer gives no severities, and its fixer returns the clean chapter."""
    api, calls = Bench(root), []

    def review_without_severity(prompt, documents):
        calls.append("review")
        if flaw_id := sample_bench.find_flaw_id(documents[0].text):
            return sample_bench.make_flawed_reply(sample_bench.FINDINGS[flaw_id] | {"severity": None})
        return sample_bench.CLEAN

    def restore_chapter(prompt, documents):
        calls.append("fix")
        return sample_bench.make_chapter(sample_bench.get_character_name(prompt))

    api.add_model("reviewer", review_without_severity, "1")
    api.add_model("fixer", restore_chapter, fixer_version)
    return api, calls


def test_items_are_selected_round_robin_and_unrated_findings_are_critical(bench):
    api, _ = create_function_bench(bench, "1")
    result = api.loop("reviewer", "fixer", items=3, arms="full")
    (full_arm,) = result.arms
    assert len({history.name.split()[0] for history in full_arm.texts}) == 3
    assert result.unrated and [(row.criticals, row.planted_left) for row in full_arm.rounds] == [(3, 0), (0, 0)]


@pytest.mark.parametrize(("fixer_version", "repeated_calls"), [("1", []), (None, ["fix"])])
def test_rerun_of_finished_loop_calls_only_unversioned_model(bench, fixer_version, repeated_calls):
    api, calls = create_function_bench(bench, fixer_version)
    api.loop("reviewer", "fixer", items=1, arms="full")
    assert calls == ["review", "fix", "review"]
    api.loop("reviewer", "fixer", items=1, arms="full")
    assert calls[3:] == repeated_calls


def test_command_backends_review_and_fix_file_without_bench(flawbench, root):
    (root / "calc.py").write_text("def total(prices):\n    return sum(prices) + tax\n")
    (root / "fix.py").write_text("import sys\nprint(open(sys.argv[1]).read().replace('prices):', 'prices, tax):'))\n")
    (root / "bench.toml").write_text('[models.mine]\ncommand = ["{python}", "fix.py", "{file}"]\n')
    result = flawbench("loop", "calc.py", "--model", "ruff", "--fixer", "mine", "--arm", "changes", "--format", "json")
    (arm,) = result.json["arms"]
    assert (get_series(arm, "findings"), arm["verdict"]) == ([1, 0], "converged")
    assert "prices, tax" in arm["texts"][0]["text"] and "prices, tax" not in (root / "calc.py").read_text("utf-8")
