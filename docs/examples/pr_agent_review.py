"""Runs PR-Agent on a patch and prints its findings in flawbench's format.

Usage: python pr_agent_review.py PATCH [PR-Agent settings...], with the Python that has pr-agent installed.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

patch_path, *settings = sys.argv[1:]
with TemporaryDirectory() as directory:
    output_path = Path(directory, "review.json")
    options = ["--diff-file", patch_path, "--json-output", str(output_path)]
    # If the review fails, no file is written and this script fails too, so that it never reads as clean.
    subprocess.run([sys.executable, "-m", "pr_agent.cli", *options, "review", *settings], stdout=sys.stderr, check=True)
    issues = json.loads(output_path.read_bytes())["review"]["key_issues_to_review"]
findings = [
    {
        "file": issue["relevant_file"].strip(),
        "line": issue["start_line"],
        "end_line": issue["end_line"],
        "explanation": issue["issue_content"].strip(),
    }
    for issue in issues
]
print(json.dumps({"findings": findings, "verdict": "flawed" if findings else "clean"}))
