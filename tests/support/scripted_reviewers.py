"""Helpers for tests that run a reviewer against the sample bench."""

from support.paths import REPOSITORY

# The start of a reviewer script. It reads `prompt` from stdin and computes the correct `reply`.
REVIEWER_SCRIPT_PREFIX = f"""
import json, os, pathlib, sys, types
sys.path.insert(0, {str(REPOSITORY / "tests")!r})
from support import sample_bench
prompt = sys.stdin.read()
reply = sample_bench.review_correctly(types.SimpleNamespace(prompt=prompt))
"""


def run_model(flawbench, model, *options, code=0):
    """Run `flawbench run` for `model` with JSON output, and return the CliResult."""
    return flawbench("run", "-m", model, "--format", "json", *options, code=code)


def has_perfect_score(metrics):
    """Return whether `metrics` show all 6 flaws of the sample bench caught, and none of its 3 controls flagged."""
    return [(metrics[name]["k"], metrics[name]["n"]) for name in ("catch", "false_flag")] == [(6, 6), (0, 3)]
