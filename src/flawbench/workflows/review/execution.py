"""`review --execute`: test the findings on live files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from flawbench.core.records import Document
from flawbench.workflows.execution.result import ExecutionResult
from flawbench.workflows.execution.runtimes import is_executable_language
from flawbench.workflows.execution.workflow import Claim, execute_claims
from flawbench.workflows.execution.workspace import Project, find_configured_test, find_project_root
from flawbench.workflows.review.inputs import InputFile
from flawbench.workflows.review.request import ReviewContext
from flawbench.workflows.review.result import MergedFinding


def execute_findings(
    context: ReviewContext,
    findings: Sequence[MergedFinding],
    files: Sequence[InputFile],
    reviewer_models: Mapping[str, str],
) -> dict[str, ExecutionResult]:
    """Return the result of each finding that is on executable code, by id.

    The judge writes the tests. If none is set, `reviewer_models` maps each finding's reviewer to its own model.
    """
    files_by_path = {file.path: file for file in files}
    claims_by_model: dict[str, dict[str, Claim]] = defaultdict(dict)
    for finding in findings:
        file = files_by_path[finding.path]
        if file.location and is_executable_language(file.path):
            project = _find_project(context, file.location)
            path = file.location.relative_to(project.root or file.location.parent).as_posix()
            claim = Claim(Document(file.location.name, file.text, path), finding.to_finding(), project)
            model = context.settings.judge.model or reviewer_models[finding.voices[0].reviewer]
            claims_by_model[model][finding.id] = claim
    results: dict[str, ExecutionResult] = {}
    for model, claims in claims_by_model.items():
        results |= zip(claims, execute_claims(context.runner, model, list(claims.values())), strict=True)
    return results


def _find_project(context: ReviewContext, path: Path) -> Project:
    """Return the project of the file `path`, with the `test` of the [[sources]] table that contains it."""
    if not (source := find_configured_test(context.root, context.settings, path)):
        return Project(find_project_root(path))
    root = (context.root / Path(source.test_root).expanduser()).resolve() if source.test_root else None
    return Project(root if root and path.is_relative_to(root) else find_project_root(path), source.test)
