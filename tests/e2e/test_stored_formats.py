"""Data stored by a release loads completely in every later one. Never regenerate these files: add a directory."""

import json
import shutil

import pytest

from support.paths import DATA_DIRECTORY


def test_keys_runs_and_labels_of_format_1(root, flawbench):
    shutil.copytree(DATA_DIRECTORY / "format-1", root, dirs_exist_ok=True)
    (metrics,) = flawbench("report", "--format", "json").json["reviewers"]
    counts = {name: (metrics[name]["k"], metrics[name]["n"]) for name in ("catch", "false_flag", "no_verdict")}
    assert counts == {"catch": (4, 6), "false_flag": (2, 4), "no_verdict": (2, 12)}
    assert (metrics["model"], metrics["answered_by"], metrics["overruled"]) == ("gpt", ["gpt-6.2-sol"], 4)
    assert metrics["no_verdict_causes"] == {"cut_off": 2}
    assert metrics["tokens"]["output"] == 600


# Sentences for people to read. Their wording is not part of the format.
MESSAGE_KEYS = {"notes", "reasons", "reason", "warnings"}


def list_values(value, path=""):
    """Yield (path, value) for every leaf of a JSON value, except messages."""
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in MESSAGE_KEYS:
                yield from list_values(child, f"{path}/{key}")
    else:
        yield path, value


@pytest.fixture
def litellm_bench(root):
    """A bench with labels, runs and a baseline; `expected/` holds the JSON that the release printed for it."""
    shutil.copytree(DATA_DIRECTORY / "format-1-litellm", root, dirs_exist_ok=True)
    return root


@pytest.mark.parametrize("arguments", [["report"], ["gate", "-m", "gpt"], ["checklist", "-m", "gpt"]])
def test_a_released_bench_gives_the_released_json(litellm_bench, provider, flawbench, arguments):
    expected = dict(list_values(json.loads((litellm_bench / "expected" / f"{arguments[0]}.json").read_bytes())))
    actual = dict(list_values(flawbench(*arguments, "--format", "json", code=None).json))
    assert {path: actual.get(path, "absent") for path in expected} == pytest.approx(expected)
    assert provider.requests == []


def test_rerunning_a_released_bench_sends_no_request(litellm_bench, provider, flawbench):
    stored_runs = {path: path.read_bytes() for path in litellm_bench.glob("runs/*/replies.jsonl")}
    flawbench("run", "-m", "gpt", "-m", "silent")
    assert provider.requests == []
    assert {path: path.read_bytes() for path in litellm_bench.glob("runs/*/replies.jsonl")} == stored_runs
