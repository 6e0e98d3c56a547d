import pytest

from support import sample_bench
from support.scripted_reviewers import run_model


def find_replies_file(bench):
    (path,) = bench.glob("runs/*/replies.jsonl")
    return path


def test_write_error_keeps_stored_replies(bench, provider, flawbench, spawn):
    import resource

    provider.script = sample_bench.review_correctly
    flawbench("build")
    process = spawn(
        "run", "-m", "gpt", "--repeats", "3", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    )
    stderr = process.communicate()[1]
    assert process.returncode == 2
    assert "File too large" in stderr
    assert "Traceback" not in stderr
    stored_count, sent_count = find_replies_file(bench).read_bytes().count(b"\n"), len(provider.requests)
    assert stored_count > 5
    assert run_model(flawbench, "gpt").metrics["catch"]["k"] == 18
    assert len(provider.requests) - sent_count == 27 - stored_count


@pytest.mark.parametrize(("truncated_bytes", "expected_resends"), [(1, 0), (30, 1)])
def test_truncated_last_line_loses_at_most_one_reply(bench, provider, flawbench, truncated_bytes, expected_resends):
    provider.script = sample_bench.review_correctly
    run_model(flawbench, "gpt")
    path = find_replies_file(bench)
    path.write_bytes(path.read_bytes()[:-truncated_bytes])
    run_model(flawbench, "gpt", "--repeats", 2)
    assert len(provider.requests) == 18 + expected_resends
    assert flawbench("report", "--format", "json").metrics["catch"]["k"] == 12


def test_corrupt_line_is_reported_and_file_is_unchanged(bench, provider, flawbench):
    run_model(flawbench, "gpt")
    path = find_replies_file(bench)
    lines = path.read_bytes().splitlines(keepends=True)
    corrupt_content = b"".join([*lines[:3], lines[3][:20] + b"\n", *lines[4:]])
    path.write_bytes(corrupt_content)
    for command in (["report"], ["run", "-m", "gpt"], ["gate", "-m", "gpt"]):
        assert "replies.jsonl, line 4" in flawbench(*command, code=2).stderr
    assert path.read_bytes() == corrupt_content
