"""The stored review rounds of one change: the panel, the file contents and the findings of each."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from flawbench.analysis.grading import format_reviewer_name
from flawbench.core.errors import BenchError
from flawbench.core.files import compute_digest, format_relative_path, read_bytes, write_file
from flawbench.core.records import Record
from flawbench.inference.reviewers import Reviewer
from flawbench.repository.git import find_merge_base
from flawbench.repository.patches import Patch
from flawbench.storage.private_store import PrivateStore, get_private_directory
from flawbench.workflows.review.inputs import InputFile
from flawbench.workflows.review.patch import PatchInputs
from flawbench.workflows.review.result import MergedFinding


class PanelMember(Record, frozen=True):
    model: str
    lens: str  # the value of `--lens`
    version: str

    @property
    def name(self) -> str:
        return format_reviewer_name(self.model, self.lens)


class TrackedFinding(Record, frozen=True):
    """A finding that later rounds check again."""

    round: int
    file_key: str = msgspec.field(name="key")
    passage: str  # the text that it referred to in that round
    finding: MergedFinding = msgspec.field(name="remark")


class ReviewRound(Record, frozen=True, kw_only=True):
    """A line of a change's log. It supersedes earlier lines with the same or a higher `number`."""

    number: int
    panel: list[PanelMember]
    base: str | None
    head: str | None
    file_digests: dict[str, str] = msgspec.field(name="state")  # from file key to the digest of its text
    reviewed_digests: dict[str, str] = msgspec.field(name="reviewed")  # the same, as of each file's last review
    findings: list[TrackedFinding] = msgspec.field(name="raised")  # of this round and all earlier ones


def _build_panel(reviewers: Iterable[Reviewer]) -> list[PanelMember]:
    return [PanelMember(reviewer.model.name, reviewer.lens.cli_argument, reviewer.version.id) for reviewer in reviewers]


def _compute_file_digests(files: Iterable[InputFile]) -> dict[str, str]:
    return {file.key: compute_digest(file.text) for file in files}


class ChangeHistory:
    """Determines the current round of a change. If `files` have not changed since the last round, it is replayed."""

    def __init__(
        self, root: Path, change_id: str | None, files: Sequence[InputFile], patch_inputs: PatchInputs | None
    ) -> None:
        self._patch = patch = patch_inputs.patch if patch_inputs else None
        self.id = change_id or ((patch.branch or patch.head[:12]) if patch else "")
        self._text_directory = get_private_directory(root) / "texts"
        # One bench may serve several repositories that have a branch of the same name.
        repository_path = format_relative_path(patch.repository_root, root.resolve()) if patch else None
        self._store = PrivateStore(root, f"changes/{compute_digest(self.id, repository_path)}.jsonl", ReviewRound)
        self._file_digests = _compute_file_digests([*files, *(patch_inputs.unselected_files if patch_inputs else ())])
        rounds: list[ReviewRound] = []
        for stored_round in self._store.read_records():
            rounds[stored_round.number - 1 :] = [stored_round]
        if rounds and patch and not change_id and self._is_merged(rounds[-1], patch):
            rounds = []
        self.panel = rounds[-1].panel if rounds else []
        self._replayed_round = rounds.pop() if rounds and self._is_unchanged(rounds[-1]) else None
        self.previous_round = rounds[-1] if rounds else None
        self.round_number = len(rounds) + 1

    def _is_merged(self, last_round: ReviewRound, patch: Patch) -> bool:
        """Return whether `last_round` is in the base. A long-lived branch, such as main, then starts a new change."""
        if last_round.base == patch.base or not last_round.head:
            return False
        is_ancestor = find_merge_base(patch.repository_root, last_round.head, patch.base) == last_round.head
        return is_ancestor or last_round.file_digests.keys().isdisjoint(self._file_digests)

    def _is_unchanged(self, last_round: ReviewRound) -> bool:
        if self._patch:
            return last_round.file_digests == self._file_digests
        return all(last_round.file_digests.get(key, current) == current for key, current in self._file_digests.items())

    @property
    def is_replay(self) -> bool:
        return self._replayed_round is not None

    def has_file(self, file_key: str) -> bool:
        """Return whether the file is still part of the change. Without a diff that is unknown, so return True."""
        return not self._patch or file_key in self._file_digests

    def validate_panel(self, reviewers: Sequence[Reviewer]) -> list[str]:
        """Raise BenchError if the panel differs after round 1. Return a note for each member with a new version."""
        if self.round_number == 1:
            return []
        current_versions = {member.name: member.version for member in _build_panel(reviewers)}
        previous_versions = {member.name: member.version for member in self.panel}
        if current_versions.keys() != previous_versions.keys():
            raise BenchError(
                f"The change `{self.id}` is reviewed by {', '.join(previous_versions)}. Its panel cannot change "
                "between rounds, because a new reviewer would raise new findings. Omit --model and --lens, or start "
                "a new change with --change NAME."
            )
        return [
            f"The lens or settings of {name} have changed since the last round."
            for name, version in previous_versions.items()
            if version != current_versions[name]
        ]

    def get_previous_findings(self, file_key: str) -> list[TrackedFinding]:
        findings = self.previous_round.findings if self.previous_round else []
        return [tracked for tracked in findings if tracked.file_key == file_key]

    def has_reviewed(self, file: InputFile) -> bool:
        return self.previous_round is not None and file.key in self.previous_round.reviewed_digests

    def read_reviewed_text(self, file: InputFile) -> str | None:
        """Return the text of `file` when an earlier round last reviewed it, or None if none did."""
        text_digest = self.previous_round and self.previous_round.reviewed_digests.get(file.key)
        return read_bytes(self._text_directory / text_digest).decode(errors="replace") if text_digest else None

    def save_round(
        self, reviewers: Sequence[Reviewer], reviewed_files: Sequence[InputFile], findings: Iterable[TrackedFinding]
    ) -> None:
        """Store the current round and the texts of `reviewed_files`, unless it equals the replayed round."""
        last_round = self._replayed_round or self.previous_round
        reviewed_digests = _compute_file_digests(reviewed_files)
        # A replay on fewer paths must retain the round's findings in the other files.
        replayed_findings = self._replayed_round.findings if self._replayed_round else []
        retained_findings = [tracked for tracked in replayed_findings if tracked.file_key not in reviewed_digests]
        inherited_digests = last_round.file_digests if last_round and not self._patch else {}
        current_round = ReviewRound(
            number=self.round_number,
            panel=_build_panel(reviewers),
            base=self._patch.base if self._patch else None,
            head=self._patch.head if self._patch else None,
            file_digests=inherited_digests | self._file_digests,
            reviewed_digests=(last_round.reviewed_digests if last_round else {}) | reviewed_digests,
            findings=list({tracked.finding.id: tracked for tracked in (*findings, *retained_findings)}.values()),
        )
        if current_round != self._replayed_round:
            for file in reviewed_files:
                write_file(self._text_directory / reviewed_digests[file.key], file.text)
            self._store.add_records([current_round])
