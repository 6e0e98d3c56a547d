"""The result of executing one finding. It is the schema of `execution` in `review --format json`."""

from typing import Literal

from flawbench.core.records import Edit, Record


class ExecutionResult(Record, frozen=True):
    outcome: Literal["confirmed", "refuted", "inconclusive"]
    reason: str
    test: str = ""
    edits: tuple[Edit, ...] = ()  # the fix; if refuted, the edits that introduce the claimed defect
    output: str = ""  # of the run that failed
    is_test_error: bool = False  # the test itself could not run
    is_incomplete: bool = False  # the request for a test failed, so running the command again may decide it
