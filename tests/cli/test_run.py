"""`run`, through real litellm against the mock server. The bench has 6 flaws and 3 twins."""

import csv
import io
import os
import re
import subprocess
import sys

import pytest

from flawbench.inference.reviewer_registry import OUTDATED_NOTE

from support import sample_bench
from support.fake_provider import HANG
from support.paths import REPOSITORY


def get_counts(metrics, *names):
    return [(metrics[name]["k"], metrics[name]["n"]) for name in names]


def test_readme_commands_print_the_scorecard(bench, provider, spawn):
    provider.script = sample_bench.review_correctly
    assert spawn("build").wait() == 0
    process = spawn("run", "--model", "gpt", "--repeats", "2")
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert "12/12 100%" in stdout
    assert "0/6 0%" in stdout
    assert "- gpt may comment with low confidence: the bench is too small.\n" in stdout
    assert max(map(len, stdout.splitlines())) <= 80
    assert stderr.startswith("gpt: 18 ")
    assert "Traceback" not in stderr
    assert "Warning" not in stderr


@pytest.mark.parametrize(
    ("model", "path", "header", "key"),
    [
        ("gpt", "/chat/completions", "authorization", "Bearer openai-test-key"),
        ("claude", "/messages", "x-api-key", "anthropic-test-key"),
        ("gemini", ":generateContent", "x-goog-api-key", "gemini-test-key"),
    ],
)
def test_provider_needs_only_its_api_key(bench, provider, flawbench, model, path, header, key):
    provider.script = sample_bench.review_correctly
    metrics = flawbench("run", "--model", model, "--repeats", 2, "--format", "json").metrics
    assert get_counts(metrics, "catch", "phantom", "false_flag", "no_verdict") == [(12, 12), (0, 12), (0, 6), (0, 18)]
    assert metrics["net_catch"]["rate"] == 1
    assert metrics["tokens"]["output"] == 18 * 50
    assert metrics["cost"] > 0
    assert provider.requests[0].path.endswith(path)
    assert provider.requests[0].headers[header] == key


@pytest.mark.parametrize(
    ("script", "expected", "net"),
    [
        (sample_bench.report_nothing, [(0, 6), (0, 6), (0, 3)], 0),
        (sample_bench.flag_everything, [(6, 6), (6, 6), (3, 3)], 0),
        (sample_bench.give_wrong_reason, [(0, 6), (0, 6), (0, 3)], 0),
    ],
)
def test_poor_reviewers_have_zero_net_catch(bench, provider, flawbench, script, expected, net):
    provider.script = script
    metrics = flawbench("run", "-m", "gpt", "--format", "json").metrics
    assert get_counts(metrics, "catch", "phantom", "false_flag") == expected
    assert metrics["net_catch"]["rate"] == net


def test_reviewer_that_times_out_has_no_rates(bench, provider, flawbench):
    provider.script = lambda request: HANG
    metrics = flawbench("run", "-m", "gpt", "--timeout", 0.2, "--concurrency", 9, "--format", "json", code=3).metrics
    assert get_counts(metrics, "catch", "false_flag", "no_verdict") == [(0, 0), (0, 0), (9, 9)]
    assert metrics["catch"]["rate"] is metrics["net_catch"]["rate"] is metrics["cost"] is None
    assert metrics["no_verdict_causes"]["timeout"] >= 6


def test_all_metrics_of_an_inconsistent_reviewer(bench, provider, flawbench):
    """It always catches `eyes`, catches `bolt` in the first repeat only, and on Mara's twin invents a quote."""
    seen_prompts = set()

    def review_inconsistently(request):
        with provider.lock:
            is_first_repeat = request.prompt not in seen_prompts
            seen_prompts.add(request.prompt)
        flaw = sample_bench.find_flaw_id(request.prompt)
        if not flaw and sample_bench.get_character_name(request.prompt) == "Mara":
            return sample_bench.make_flawed_reply(
                {"quote": "Purple zeppelins waltzed by", "explanation": "Out of place."}
            )
        return sample_bench.review_correctly(request) if flaw == "eyes" or is_first_repeat else sample_bench.CLEAN

    provider.script = review_inconsistently
    metrics = flawbench("run", "-m", "gpt", "--repeats", 2, "--format", "json").metrics
    measures = "catch", "false_flag", "invented_quotes", "repeat_agreement"
    assert get_counts(metrics, *measures) == [(9, 12), (2, 6), (2, 11), (6, 9)]
    assert metrics["net_catch"]["rate"] == 0.75
    assert {row["class"]: row["catch"]["k"] for row in metrics["classes"]} == {"continuity": 6, "logic": 3}
    assert get_counts(metrics["on_flawed"], "called_fine") + get_counts(metrics["on_clean"], "called_fine") == [
        (3, 12),
        (4, 6),
    ]
    assert metrics["on_flawed"]["mean_score"] == (9 * 4 + 3 * 8) / 12
    assert metrics["findings_per_1000_clean_words"] == pytest.approx(
        2000 / (6 * len(sample_bench.make_chapter("Mara").split()))
    )
    row = next(row for row in metrics["flaws"] if (row["source"], row["id"]) == ("sources/mara.md", "bolt"))
    assert (row["class"], row["caught"], row["n"], row["phantom"]) == ("logic", 1, 2, 0)
    assert "3 sources" in metrics["notes"][0]

    rows = list(csv.DictReader(io.StringIO(flawbench("report", "--format", "csv").stdout)))
    assert [(row["class"], row["catch_k"]) for row in rows] == [("", "9"), ("continuity", "6"), ("logic", "3")]
    assert "| 9/12 75%" in flawbench("report", "--format", "markdown").stdout
    assert max(map(len, flawbench("report").stdout.splitlines())) <= 80


def test_variant_and_twin_requests_differ_only_by_the_edit(bench, provider, flawbench):
    flawbench("run", "-m", "gpt")
    prompts = [request.prompt for request in provider.requests if "# Mara" in request.prompt]
    twin = next(prompt for prompt in prompts if not sample_bench.find_flaw_id(prompt))
    assert twin.replace("her green eyes", "her brown eyes") in prompts
    assert "sources" not in twin
    assert str(bench) not in twin
    assert {key for request in provider.requests for key in request.body} == {"model", "messages"}


def test_only_missing_reviews_are_requested(bench, provider, flawbench):
    def run_and_count_requests(*options):
        initial_count = len(provider.requests)
        metrics = flawbench("run", "-m", "gpt", "--format", "json", *options).metrics
        return len(provider.requests) - initial_count, metrics

    provider.script = sample_bench.review_correctly
    assert run_and_count_requests()[0] == 9
    assert run_and_count_requests()[0] == 0
    assert run_and_count_requests("--repeats", 2)[0] == 9
    source = bench / "sources" / "mara.md"
    source.write_text(source.read_text("utf-8") + "\nThe end.\n", "utf-8")
    request_count, metrics = run_and_count_requests()
    assert (request_count, metrics["catch"]["n"]) == (6, 12)
    assert any(re.search(r"\b6 \w+ replies", note) for note in metrics["notes"])
    assert run_and_count_requests("--fresh")[0] == 18
    (bench / "lenses" / "default.md").write_text("Find mistakes.", "utf-8")
    assert OUTDATED_NOTE in flawbench("report").output
    assert run_and_count_requests()[0] == 9
    assert len(list((bench / "runs").glob("gpt--default--*"))) == 2


def test_editing_an_answer_key_regrades_without_requests(bench, provider, flawbench):
    provider.script = sample_bench.give_wrong_reason
    flawbench("run", "-m", "gpt")
    key_path = bench / "answer_keys" / "mara.toml"
    edited = key_path.read_text("utf-8").replace("Her eyes are green earlier and brown here.", "It is a slow sentence.")
    key_path.write_text(edited.replace('"eye colour", "green", "brown"', '"slow", "tightened"'), "utf-8")
    assert flawbench("report", "--format", "json").metrics["catch"]["k"] == 1
    assert len(provider.requests) == 9


def test_missing_api_key_fails_before_any_request(bench, provider, flawbench):
    del os.environ["ANTHROPIC_API_KEY"]
    result = flawbench("run", "-m", "gpt", "-m", "claude", code=2)
    (line,) = result.stderr.splitlines()
    assert all(name in line for name in ("claude", "ANTHROPIC_API_KEY", ".env"))
    assert provider.requests == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_api_key_is_read_from_the_env_file(bench, provider, flawbench, encoding):
    del os.environ["OPENAI_API_KEY"]
    (bench / ".env").write_bytes('OPENAI_API_KEY="from-the-file"\r\n'.encode(encoding))
    flawbench("run", "-m", "gpt")
    assert provider.requests[0].headers["authorization"] == "Bearer from-the-file"


def test_lens_runs_on_its_files_and_is_rated_on_its_classes(bench, provider, flawbench):
    provider.script = sample_bench.review_correctly
    lens = '---\nfiles: ["mara.md", "ines.*"]\nclasses: [continuity]\n---\nCheck the details.'
    (bench / "lenses" / "details.md").write_text(lens, "utf-8")
    narrow, wide = flawbench("run", "-m", "gpt", "-l", "details", "-l", "default", "--format", "json").json["reviewers"]
    assert (
        get_counts(narrow, "catch", "false_flag")
        == get_counts(wide["shared"], "catch", "false_flag")
        == [(2, 2), (0, 2)]
    )
    assert "3 other items" in narrow["notes"][0]
    assert not any("classes" in request.prompt for request in provider.requests)


def test_min_severity_applies_to_catches_and_false_flags(bench, provider, flawbench):
    provider.script = lambda request: (
        sample_bench.review_correctly(request)
        if sample_bench.find_flaw_id(request.prompt)
        else sample_bench.make_flawed_reply(sample_bench.NITPICK)
    )
    assert get_counts(flawbench("run", "-m", "gpt", "--format", "json").metrics, "catch", "false_flag") == [
        (6, 6),
        (3, 3),
    ]
    (bench / "bench.toml").write_text('min_severity = "critical"', "utf-8")
    assert get_counts(flawbench("report", "--format", "json").metrics, "catch", "false_flag") == [(3, 6), (0, 3)]


def test_verdict_without_findings_is_a_flag_but_not_a_catch(bench, provider, flawbench):
    provider.script = lambda request: "BUG"
    metrics = flawbench("run", "-m", "gpt", "--format", "json").metrics
    assert get_counts(metrics, "catch", "false_flag") == [(0, 6), (3, 3)]
    assert any("BUG" in note for note in metrics["notes"])


def test_flaw_already_in_the_source_has_no_phantom_and_no_control(bench, provider, flawbench):
    existing_flaw = (
        '[[flaw]]\nid = "real"\nclass = "x"\nanchors = ["little else that was hers"]\nexpect = "A cliché."\n'
    )
    (bench / "answer_keys" / "mara.toml").write_text(f'source = "sources/mara.md"\n{existing_flaw}', "utf-8")
    provider.script = sample_bench.review_correctly
    metrics = flawbench("run", "-m", "gpt", "--format", "json").metrics
    assert get_counts(metrics, "catch", "phantom", "false_flag") == [(4, 5), (0, 4), (0, 2)]


@pytest.mark.parametrize(
    ("arguments", "expected_value"),
    [
        (["run", "-m", "claud"], "`claude`"),
        (["run", "-m", "gpt", "-l", "defualt"], "`default`"),
        (["run", "-m", "gpt", "--repeats", 0], "1,000"),
        (["run", "-m", "gpt", "--budget", "nan"], "--budget"),
        (["run"], "*.py"),
        (["report"], "flawbench run"),
        (["-C", "nowhere", "run"], "nowhere"),
        (["-C", "lenses", "run"], "flawbench init"),
    ],
)
def test_bad_input_exits_2_and_names_the_value(bench, flawbench, arguments, expected_value):
    assert expected_value in flawbench(*arguments, code=2).output


def test_launcher_without_dependencies_prints_the_install_command():
    process = subprocess.run(
        [sys.executable, "-S", "-E", REPOSITORY / "bench.py"], capture_output=True, encoding="utf-8"
    )
    assert process.returncode == 2
    assert "-m pip install" in process.stderr
    assert "Traceback" not in process.stderr


def test_lenses_with_the_same_file_name_have_separate_results(bench, provider, flawbench):
    for directory, script in (("poor", sample_bench.report_nothing), ("good", sample_bench.review_correctly)):
        (bench / directory).mkdir()
        (bench / directory / "SKILL.md").write_text(f"Be {directory}.", "utf-8")
        provider.script = script
        flawbench("run", "-m", "gpt", "-l", f"{directory}/SKILL.md")
    catch_counts = [
        flawbench("report", "-l", f"{directory}/SKILL.md", "--format", "json").metrics["catch"]["k"]
        for directory in ("poor", "good")
    ]
    assert catch_counts == [0, 6]


def test_duplicate_source_is_excluded(bench, provider, flawbench):
    (bench / "old").mkdir()
    (bench / "old" / "mara.md").write_text(sample_bench.make_chapter("Mara"), "utf-8")
    (bench / "answer_keys" / "old.toml").write_text(
        sample_bench.make_answer_key("Mara").replace("sources/", "old/"), "utf-8"
    )
    result = flawbench("run", "-m", "gpt", "--format", "json")
    assert result.metrics["catch"]["n"] == 6
    assert "old/mara.md" in result.output
