"""Git commands for building test repositories."""

import subprocess


def run_git(directory, *arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *arguments]
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, encoding="utf-8").stdout


def commit_all(directory, message="Work"):
    """Commit every file in `directory` and return the commit hash."""
    run_git(directory, "add", "--all")
    run_git(directory, "commit", "--message", message)
    return run_git(directory, "rev-parse", "HEAD").strip()
