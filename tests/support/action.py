"""Runs the shell steps of `action.yml` as GitHub would."""

import os
import subprocess

import yaml

from support.paths import REPOSITORY


def run_action_step(step_id, directory, **env):
    steps = yaml.safe_load((REPOSITORY / "action.yml").read_text("utf-8"))["runs"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("id") == step_id)
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    return subprocess.run(command, cwd=directory, env=os.environ | env, capture_output=True, encoding="utf-8")
