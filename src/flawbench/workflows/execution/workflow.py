"""Decide findings on code by execution.

A finding is confirmed if its test fails on the code as it is, passes with the fix, and the project's tests still pass.
It is refuted if its test passes on the code as it is, and fails once the claimed defect is introduced.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from flawbench.core.errors import BenchError
from flawbench.core.records import Document, Finding, NoVerdict, Record
from flawbench.documents.screening import contains_secret
from flawbench.inference.runner import Runner
from flawbench.sandbox.bubblewrap import get_sandbox_problem
from flawbench.sandbox.processes import ProcessResult
from flawbench.workflows.execution.reproduction import (
    REPRODUCTION_PROMPT,
    Reproduction,
    apply_edits,
    build_claim_item,
    parse_reproduction,
)
from flawbench.workflows.execution.result import ExecutionResult
from flawbench.workflows.execution.runtimes import (
    ASSERTION_FAILED,
    FILE_NOT_RUN,
    TEST_PASSED,
    Runtime,
    detect_test_command,
    find_runtime,
    is_executable_language,
)
from flawbench.workflows.execution.workspace import Project, Workspace

TEST_TIMEOUT, SUITE_TIMEOUT = 60.0, 600.0  # seconds
_MAX_OUTPUT_CHARACTERS = 1_500
# A passed test in the output of pytest, of a TAP producer, or of the Node.js, Mocha, Jest and Vitest reporters.
_PASSED_TEST = re.compile(r"^\s*(?:PASSED|PASS|ok \d+(?: -)?|[✔✓]) +(.+?)(?: +(?:# time=|\()?[\d.]+ ?m?s\)?)?$", re.M)


class Claim(Record, frozen=True):
    """A finding on one whole file. `document.path` is relative to `project.root`."""

    document: Document
    finding: Finding
    project: Project = Project()


def require_sandbox() -> None:
    """Raise BenchError unless model-written code can be isolated on this machine."""
    if problem := get_sandbox_problem():
        raise BenchError(f"--execute runs model-written code, and does so only in a sandbox, but {problem}.")


def execute_claims(runner: Runner, model: str, claims: Sequence[Claim]) -> list[ExecutionResult]:
    """Have `model` write a test and edits for each of `claims`, and run them. Retry a test that cannot run."""
    require_sandbox()
    results = {claim: _find_obstacle(claim) for claim in claims}
    pending: dict[Claim, tuple[Reproduction, str] | None] = {claim: None for claim in claims if not results[claim]}
    for _ in range(2):
        if not pending:
            break
        items = [build_claim_item(claim.document, claim.finding, attempt) for claim, attempt in pending.items()]
        replies = runner.run_task(model, "reproduce", REPRODUCTION_PROMPT, items, parse_reproduction)
        round_results = _run_reproductions(dict(zip(pending, replies, strict=True)), runner)
        results |= round_results
        pending = {
            claim: (Reproduction(result.test), result.output)
            for claim, result in round_results.items()
            if result.is_test_error
        }
    return [result for claim in claims if (result := results[claim])]


def _find_obstacle(claim: Claim) -> ExecutionResult | None:
    if not is_executable_language(claim.document.path):
        return ExecutionResult("inconclusive", "Only Python, JavaScript and TypeScript can be executed.")
    if find_runtime(claim.document.path, claim.project.root) is None:
        return ExecutionResult("inconclusive", "Node.js is not installed.")
    return None


def _run_reproductions(
    replies: Mapping[Claim, Reproduction | NoVerdict], runner: Runner
) -> dict[Claim, ExecutionResult]:
    results = {}
    reproductions_by_project: dict[Project, dict[Claim, Reproduction]] = defaultdict(dict)
    for claim, reply in replies.items():
        if isinstance(reply, NoVerdict):
            reason = f"The model gave no usable test ({reply.cause.replace('_', ' ')})."
            results[claim] = ExecutionResult("inconclusive", reason, is_incomplete=True)
        elif reply.untestable:
            results[claim] = ExecutionResult("inconclusive", f"No test can decide it: {reply.untestable}")
        else:
            reproductions_by_project[claim.project][claim] = reply
    with runner.reporter.track_progress("Running tests", len(replies) - len(results)) as advance:
        for project, reproductions in reproductions_by_project.items():
            with TemporaryDirectory(prefix="flawbench-", ignore_cleanup_errors=True) as directory:
                executor = ClaimExecutor(project, Path(directory))
                for claim, reproduction in reproductions.items():
                    results[claim] = executor.execute_claim(claim.document, reproduction)
                    advance("")
    return results


class ClaimExecutor:
    """Runs reproductions in one project, using the empty scratch `directory`."""

    def __init__(self, project: Project, directory: Path) -> None:
        self._project, self._directory = project, directory
        self._workspace: Workspace | None = None
        self._baselines: dict[Document, ProcessResult] = {}

    def execute_claim(self, document: Document, reproduction: Reproduction) -> ExecutionResult:
        try:
            return self._decide_claim(self._get_workspace(), document, reproduction)
        except TimeoutError:
            reason = f"A test ran for over {TEST_TIMEOUT:g} s, or the project's tests for over {SUITE_TIMEOUT:g} s."
        except (OSError, BenchError) as error:
            reason = f"The tests could not start: {error}"
        return ExecutionResult("inconclusive", reason, reproduction.test, reproduction.edits)

    def _get_workspace(self) -> Workspace:
        if self._workspace is None:
            self._workspace = Workspace(self._project, Path(mkdtemp(dir=self._directory)))
        return self._workspace

    def _decide_claim(self, workspace: Workspace, document: Document, reproduction: Reproduction) -> ExecutionResult:
        runtime = find_runtime(document.path, self._project.root)
        assert runtime
        test, edits, edited_text = reproduction.test, reproduction.edits, apply_edits(document, reproduction.edits)
        command = [str(runtime.executable), *runtime.harness_arguments, runtime.test_name, document.path]
        runs: list[ProcessResult] = []
        # Each version runs twice, to detect a test with a random result.
        for text, other_text in [(document.text, edited_text), (edited_text, document.text)] * 2:
            files = {document.path: _append_as_comment(text, other_text, runtime), runtime.test_name: test}
            runs.append(run := workspace.run_command(command, files, TEST_TIMEOUT))
            if run.exit_code not in (TEST_PASSED, ASSERTION_FAILED):
                cause = "never ran the file" if run.exit_code == FILE_NOT_RUN else "could not run"
                output = _format_output(run) or f"The test {cause}."
                return ExecutionResult("inconclusive", f"The test {cause}.", test, edits, output, is_test_error=True)
        exit_codes = [run.exit_code for run in runs]
        if exit_codes == [TEST_PASSED, ASSERTION_FAILED] * 2:
            reason = "Its test passes on the code as it is, and fails once the claimed defect is introduced."
            return ExecutionResult("refuted", reason, test, edits, _format_output(runs[1]))
        if exit_codes != [ASSERTION_FAILED, TEST_PASSED] * 2:
            reason = "The edits do not consistently change the result of the test."
            return ExecutionResult("inconclusive", reason, test, edits, _format_output(runs[1]))
        suite_command = self._project.test or detect_test_command(document.path, workspace.snapshot)
        if suite_command and (failure := self._check_suite(workspace, suite_command, document, edited_text)):
            return ExecutionResult("inconclusive", failure[0], test, edits, _format_output(failure[1]))
        suite_summary = "It breaks no test of the project." if suite_command else "No tests of the project were found."
        reason = f"Its test fails on the code as it is, and passes with a fix. {suite_summary}"
        return ExecutionResult("confirmed", reason, test, edits, _format_output(runs[0]))

    def _check_suite(
        self, workspace: Workspace, command: Sequence[str], document: Document, fixed_text: str
    ) -> tuple[str, ProcessResult] | None:
        """Return None if every test of the project that passes on `document` passes on `fixed_text`, or the cause."""
        fixed_run = workspace.run_command(command, {document.path: fixed_text}, SUITE_TIMEOUT)
        if not fixed_run.exit_code:
            return None
        # Some tests fail regardless of the fix, such as those that need the network.
        if document not in self._baselines:
            self._baselines[document] = workspace.run_command(command, {document.path: document.text}, SUITE_TIMEOUT)
        baseline = self._baselines[document]
        passed_before, passed_after = (Counter(_PASSED_TEST.findall(run.stdout)) for run in (baseline, fixed_run))
        if not baseline.exit_code or passed_before - passed_after:
            return "The fix breaks the project's own tests, so the behaviour may be intended.", fixed_run
        if not passed_before:
            return "The project's own tests do not run in the sandbox. Set `test` under [[sources]].", baseline
        return None


def _append_as_comment(text: str, other_text: str, runtime: Runtime) -> str:
    """Return `text` with `other_text` in comments, so that a test that searches the source finds both versions."""
    return "".join([text, "\n", *(f"{runtime.comment_prefix} {line}\n" for line in other_text.splitlines())])


def _format_output(run: ProcessResult) -> str:
    output = (run.stdout + run.stderr).strip()[-_MAX_OUTPUT_CHARACTERS:]
    return "The output is withheld: it may contain a secret." if contains_secret(output.encode()) else output
