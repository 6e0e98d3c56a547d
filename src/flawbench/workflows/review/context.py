"""Select the context files that accompany each reviewed section."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from flawbench.core.records import Record
from flawbench.core.tokens import estimate_tokens
from flawbench.workflows.review.calibration import ReviewerCalibration
from flawbench.workflows.review.inputs import InputFile, Section
from flawbench.workflows.review.panel import ReviewTask

# The budget for other changed files in one request. Without it, the cost is quadratic in the size of the patch.
MAX_CONTEXT_TOKENS = 24_000


class _IndexedFile(Record, frozen=True):
    file: InputFile
    stem: str
    directory: str
    words: frozenset[str]
    token_count: int


def _index_file(file: InputFile) -> _IndexedFile:
    path, words = PurePosixPath(file.path), frozenset(re.findall(r"[\w-]+", file.text))
    return _IndexedFile(file, path.stem, str(path.parent), words, estimate_tokens(file.text))


class ContextSelector:
    """Selects one reviewer's context: all `configured_files`, then the most relevant `changed_files` that fit."""

    def __init__(
        self,
        calibration: ReviewerCalibration,
        changed_files: Sequence[InputFile],
        configured_files: Sequence[InputFile],
    ) -> None:
        self._calibration, self._configured_files = calibration, configured_files
        configured_paths = {file.path for file in configured_files}
        self._candidates = [
            _index_file(file)
            for file in changed_files
            if calibration.is_in_scope(file) and file.path not in configured_paths
        ]

    def build_tasks(self, file: InputFile, sections: Sequence[Section]) -> list[ReviewTask]:
        """Return one task for each of the `sections` of `file`, all with the same context."""
        context = [configured for configured in self._configured_files if configured.path != file.path]
        remaining_tokens, is_truncated = MAX_CONTEXT_TOKENS, False
        for candidate in self._rank_candidates(file):
            if candidate.token_count <= remaining_tokens:
                context.append(candidate.file)
                remaining_tokens -= candidate.token_count
            else:
                is_truncated = True
        return [ReviewTask(self._calibration, file, section, tuple(context), is_truncated) for section in sections]

    def _rank_candidates(self, file: InputFile) -> list[_IndexedFile]:
        """Sort the other changed files: first those that mention or are mentioned in `file`, then its siblings."""
        if not (candidates := [candidate for candidate in self._candidates if candidate.file.path != file.path]):
            return []
        target = _index_file(file)
        return sorted(
            candidates,
            key=lambda candidate: (
                candidate.stem not in target.words and target.stem not in candidate.words,
                candidate.directory != target.directory,
            ),
        )
