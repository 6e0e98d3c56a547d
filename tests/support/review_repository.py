"""A git repository that is also a bench of prose and Python, and the scripted reviewers for `review` tests."""

import re

from support import sample_bench
from support.git import commit_all, run_git

OFF_BY_ONE_FINDING = {"quote": "range(len(prices) - 1)", "explanation": "The loop skips the last price."}
# The scripted reviewers report one of these findings on every line that contains its marker.
MARKER_FINDINGS = {
    "LEAK": {"explanation": "The file handle is opened and never closed.", "severity": "major", "class": "leak"},
    "SHORT": {"explanation": "The slice drops the final row.", "severity": "critical", "class": "Off-by-one error"},
    "NIT": {"explanation": "This variable name says nothing.", "severity": "minor", "class": "naming"},
}
LEAK_LINE = "log = open(b)  # LEAK"
# Arguments for `ReviewRepository.edit_file`.
LEAK_EDIT = ("app.py", "step_20 = 20", LEAK_LINE)
SLICE_EDIT = ("app.py", "step_40 = 40", "rows = rows[:-1]  # SHORT")
# The documented text that `review` prints for anything that was not reviewed.
NOT_REVIEWED_TEXT = "not reviewed: hand to a human"


def review_markers(request):
    """Reply to `request`. `first` and `second` catch every bench flaw, `partial` all but `bolt`, and `blind` none."""
    if request.model == "blind" or (request.model == "partial" and sample_bench.find_flaw_id(request.prompt) == "bolt"):
        return sample_bench.CLEAN
    if OFF_BY_ONE_FINDING["quote"] in request.prompt:
        return sample_bench.make_flawed_reply(OFF_BY_ONE_FINDING)
    matches = re.finditer(rf"^.*\b({'|'.join(MARKER_FINDINGS)})\b.*$", request.prompt, re.M)
    findings = [{"quote": match[0].strip(), **MARKER_FINDINGS[match[1]]} for match in matches]
    return sample_bench.make_flawed_reply(*findings) if findings else sample_bench.review_correctly(request)


def get_lines(report):
    return [finding["line"] for finding in report["findings"]]


def get_locations(report):
    return [(finding["path"], finding["line"]) for finding in report["findings"]]


def get_paths(report, field="findings"):
    return [entry["path"] for entry in report[field]]


class ReviewRepository:
    def __init__(self, root, flawbench, provider):
        self.root, self.flawbench, self.provider = root, flawbench, provider

    def run_git(self, *arguments):
        return run_git(self.root, *arguments)

    def write_file(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def edit_file(self, name, old, new):
        text = (self.root / name).read_text("utf-8")
        assert old in text
        self.write_file(name, text.replace(old, new))

    def commit_files(self, files=()):
        """Write `files`, a mapping from name to content, and commit the whole working tree."""
        for name, content in dict(files).items():
            self.write_file(name, content)
        commit_all(self.root)

    def run_bench(self, *models, lens="default"):
        """Bench `models`, and clear the provider's request log."""
        self.flawbench("run", *(f"--model={model}" for model in models), "--lens", lens)
        self.provider.requests.clear()

    def review_paths(self, *arguments, exit_code=0):
        """Run `review` and return its JSON report."""
        return self.flawbench("review", "--format", "json", *arguments, code=exit_code).json

    def review_diff(self, *arguments, exit_code=0):
        """Run `review --diff main` and return its JSON report."""
        return self.review_paths("--diff", "main", *arguments, exit_code=exit_code)
