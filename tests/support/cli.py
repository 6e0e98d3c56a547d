"""The result of one command-line invocation."""

import json
from dataclasses import dataclass


@dataclass
class CliResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def metrics(self):
        """The metrics of the only reviewer in a JSON scorecard."""
        (metrics,) = self.json["reviewers"]
        return metrics

    @property
    def output(self):
        """stdout and stderr with whitespace collapsed, so that assertions do not depend on line wrapping."""
        return " ".join(f"{self.stdout} {self.stderr}".split())
