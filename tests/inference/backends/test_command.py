import json
import os

import psutil
import pytest

from support import sample_bench
from support.sandbox import requires_sandbox
from support.scripted_reviewers import REVIEWER_SCRIPT_PREFIX, has_perfect_score, run_model


def configure_bot(bench, script, settings=""):
    (bench / "bot.py").write_text(REVIEWER_SCRIPT_PREFIX + script, "utf-8")
    command = '["{python}", "-S", "bot.py", "{file}", "$HOME; exit"]'
    (bench / "bench.toml").write_text(f"[models.bot]\ncommand = {command}\n{settings}", "utf-8")


def test_command_runs_without_shell_on_isolated_copy(bench, flawbench):
    configure_bot(
        bench,
        "path = pathlib.Path(sys.argv[1])\n"
        "assert os.listdir() == [path.name] and path.read_text('utf-8') in prompt and sys.argv[2] == '$HOME; exit'\n"
        "print(json.dumps(reply))",
    )
    assert has_perfect_score(run_model(flawbench, "bot").metrics)


@pytest.mark.parametrize(
    "report_expression",
    [
        "{'version': '2.1.0', 'runs': [{'results': [{'message': {'text': message}, 'locations': [{'physicalLocation': "
        "{'artifactLocation': {'uri': path.as_uri()}, 'region': {'startLine': number}}}]} "
        "for message, number in diagnostics]}]}",
        "{'diagnostics': [{'message': message, 'location': {'path': str(path), 'range': {'start': {'line': number}}}} "
        "for message, number in diagnostics]}",
    ],
    ids=["sarif", "rdjson"],
)
def test_linter_output_with_nonzero_exit_is_graded(bench, flawbench, report_expression):
    configure_bot(
        bench,
        "path = pathlib.Path(sys.argv[1])\n"
        "lines = list(enumerate(path.read_text('utf-8').splitlines(), 1))\n"
        "diagnostics = [(finding['explanation'], number) for finding in reply['findings']\n"
        "               for number, line in lines if finding['quote'] in line]\n"
        f"print(json.dumps({report_expression}))\nsys.exit(bool(diagnostics))",
    )
    assert has_perfect_score(run_model(flawbench, "bot").metrics)
    assert "review-" not in next(bench.glob("runs/*/replies.jsonl")).read_text("utf-8")


def test_nonzero_exit_without_findings_is_a_crash(bench, flawbench):
    configure_bot(bench, "print(json.dumps(sample_bench.CLEAN)); sys.exit('no licence')")
    metrics = run_model(flawbench, "bot", code=3).metrics
    assert metrics["false_flag"]["n"] == 0
    assert metrics["no_verdict_causes"]["crashed"] >= 6


def test_timeout_kills_child_processes(root, flawbench, tmp_path):
    sample_bench.create_bench(root, sources=1)
    script = f"sh -c 'echo >> {tmp_path / 'children'}; sleep 600; : {tmp_path}' & wait"
    (root / "bench.toml").write_text(f"[models.bot]\ncommand = {json.dumps(['sh', '-c', script])}", "utf-8")
    assert run_model(flawbench, "bot", "--timeout", 1, code=3).metrics["no_verdict_causes"] == {"timeout": 3}
    assert (tmp_path / "children").exists()
    assert not psutil.wait_procs(find_processes(tmp_path), timeout=10)[1]


def find_processes(marker):
    """Return the running shells that have `marker` in an argument. A sandboxed process does not know its host PID."""
    processes = psutil.process_iter(["cmdline", "name"])
    return [
        process
        for process in processes
        if process.info["name"] == "sh" and str(marker) in " ".join(process.info["cmdline"] or ())
    ]


def test_sigterm_kills_running_commands(root, spawn, tmp_path):
    sample_bench.create_bench(root, sources=1)
    os.mkfifo(tmp_path / "started")
    command = json.dumps(["sh", "-c", f"echo $$ > '{tmp_path / 'started'}'; sleep 600; :"])
    (root / "bench.toml").write_text(f"[models.bot]\ncommand = {command}\nconcurrency = 1", "utf-8")
    process = spawn("run")
    (tmp_path / "started").read_text("utf-8")
    assert (children := find_processes(tmp_path))
    process.terminate()
    assert process.wait() == 130
    assert not find_processes(tmp_path) or not psutil.wait_procs(children, timeout=10)[1]


@pytest.mark.parametrize(("settings", "expected_catches"), [("", 0), ('version = "1"', 6), ('watch = ["bot.py"]', 0)])
def test_changed_command_is_resampled_unless_version_is_unchanged(bench, flawbench, settings, expected_catches):
    configure_bot(bench, "print(json.dumps(reply))", settings)
    assert has_perfect_score(run_model(flawbench, "bot").metrics)
    configure_bot(bench, "print(json.dumps(sample_bench.CLEAN))", settings)
    metrics = run_model(flawbench, "bot").metrics
    assert (metrics["catch"]["k"], metrics["catch"]["n"]) == (expected_catches, 6)


@pytest.mark.parametrize(
    ("reply", "stderr", "settings", "expected_code"),
    [
        ({"findings": []}, "Error: 401", "", 3),
        ({"findings": []}, "Zeitlimit erreicht", "", 3),
        ({"findings": [], "verdict": "clean"}, "Error: 401", 'harmless_fields = ["stderr"]', 3),
        ({"findings": [], "verdict": "clean"}, "Loading", "", 0),
        ({"findings": [], "ms": 1}, "Loading", 'harmless_fields = ["stderr", "ms"]', 0),
    ],
)
def test_stderr_next_to_empty_list_is_not_clean(root, flawbench, reply, stderr, settings, expected_code):
    sample_bench.create_bench(root, sources=1)
    command = json.dumps(["sh", "-c", f"echo '{json.dumps(reply)}'; echo '{stderr}' >&2"])
    (root / "bench.toml").write_text(f"[models.bot]\ncommand = {command}\n{settings}", "utf-8")
    assert (stderr in run_model(flawbench, "bot", code=expected_code).stderr) is bool(expected_code)


@requires_sandbox
@pytest.mark.parametrize(("settings", "expected_code"), [("", 0), ("sandbox = false", 3)])
def test_command_cannot_read_bench_data_or_concurrent_items(root, flawbench, settings, expected_code):
    sample_bench.create_bench(root, sources=1)
    for name in (".git/objects/key", "chapter.md"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(sample_bench.make_chapter("Ines"), "utf-8")
    (root / "answer_keys/chapter.toml").write_text('source = "chapter.md"', "utf-8")
    script = f"""test -f '{root}/bench.toml' && test $(ls .. | wc -l) = 1 && ! grep -rsq eyes '{root}/' && echo CLEAN"""
    (root / "check.sh").write_text(script.replace("eyes", "'gree[n] eyes'"), "utf-8")
    (root / "bench.toml").write_text(f'[models.bot]\ncommand = ["sh", "check.sh"]\n{settings}', "utf-8")
    run_model(flawbench, "bot", code=expected_code)
