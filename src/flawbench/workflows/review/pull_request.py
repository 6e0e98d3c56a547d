"""Sends a patch as diff items to a reviewer that was benched on them."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from flawbench.core.languages import PROSE, detect_language
from flawbench.core.records import Document, FileChange, PullRequest
from flawbench.core.unified_diff import count_changed_lines
from flawbench.dataset.pull_requests import MAX_CHANGED_FILES, MAX_CHANGED_LINES, sort_changed_documents
from flawbench.documents import is_plain_text
from flawbench.documents.screening import contains_secret
from flawbench.repository.patches import Patch, read_title
from flawbench.workflows.review.calibration import ReviewerCalibration
from flawbench.workflows.review.inputs import InputFile
from flawbench.workflows.review.panel import ReviewTask


def describe_patch(patch: Patch) -> PullRequest:
    title = read_title(patch)
    return PullRequest(
        title="" if contains_secret(title.encode()) else title,
        repository=str(patch.repository_root),
        base=patch.base,
        commit=patch.head,
    )


def is_documentation(file: InputFile) -> bool:
    """Return whether a diff item shows `file` beside the code, although flaws are planted only in code."""
    return detect_language(file.path) == PROSE and is_plain_text(file.path)


def _create_document(file: InputFile, pull_request: PullRequest) -> Document:
    # The diff of a change that removes a secret would disclose it, so that file is shown as new.
    if not (file.base_path and file.base_text) or contains_secret(file.base_text.encode(errors="replace")):
        return Document(file.path, file.text, change=FileChange(pull_request, None, ""))
    return Document(file.path, file.text, change=FileChange(pull_request, file.base_path, file.base_text))


def _split_files(files: Sequence[InputFile]) -> Iterator[list[InputFile]]:
    """Group `files` within the size of the benched changes. A single larger file forms its own group."""
    group: list[InputFile] = []
    group_line_count = 0
    for file in files:
        line_count = count_changed_lines(file.base_text or "", file.text)
        if group and (group_line_count + line_count > MAX_CHANGED_LINES or len(group) == MAX_CHANGED_FILES):
            yield group
            group, group_line_count = [], 0
        group.append(file)
        group_line_count += line_count
    yield group


def build_diff_tasks(
    calibration: ReviewerCalibration,
    pull_request: PullRequest,
    reviewed_files: Sequence[InputFile],
    changed_files: Sequence[InputFile],
    configured_files: Sequence[InputFile],
) -> Iterator[ReviewTask]:
    """Yield a task for each of `reviewed_files`. The tasks of one group share a request.

    The other `changed_files`, such as documentation or code that an earlier round reviewed, are shown where they fit.
    """
    reviewed_paths = {file.path for file in reviewed_files}
    other_files = [
        file
        for file in changed_files
        if file.path not in reviewed_paths
        and calibration.is_in_scope(file)
        and (is_documentation(file) or calibration.is_benched_on_diffs(file))
    ]
    for group in _split_files([*reviewed_files, *other_files]):
        paths = {file.path for file in group}
        context = [file for file in configured_files if file.path not in paths]
        documents = (
            *sort_changed_documents(_create_document(file, pull_request) for file in group),
            *(replace(file.to_document(), name=file.path) for file in context),
        )
        for index, file in enumerate(file for file in group if file.path in reviewed_paths):
            others = tuple(other for other in (*group, *context) if other is not file)
            yield ReviewTask(calibration, file, file.sections[0], others, False, documents, is_duplicate=index > 0)
