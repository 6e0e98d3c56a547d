"""Merge the panel's findings: group duplicates, then classify each as new, set aside or from an earlier round."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from flawbench.core.records import SEVERITIES, FileLocation, Record, Severity
from flawbench.dataset.items import make_item
from flawbench.documents import is_plain_text
from flawbench.scoring.deduplication import DensityLimiter, group_duplicates, match_duplicates, relocate_finding
from flawbench.scoring.quote_location import QuoteLocator
from flawbench.storage.labels import compute_finding_id
from flawbench.workflows.execution.result import ExecutionResult
from flawbench.workflows.review.calibration import ReviewerCalibration
from flawbench.workflows.review.feedback import FeedbackStore
from flawbench.workflows.review.inputs import InputFile
from flawbench.workflows.review.panel import ReviewerFinding, ScopesByPath, filter_spans_in_scope
from flawbench.workflows.review.result import EarlierFinding, MergedFinding, ReviewerComment, SetAsideReason
from flawbench.workflows.review.rounds import ChangeHistory, TrackedFinding

_DEFAULT_SEVERITY: Severity = "major"


class BlockingPolicy(Record, frozen=True):
    """A finding blocks a merge if `agree` reviewers rate it `fail_on` or higher. With no `fail_on`, none blocks."""

    agree: int
    fail_on: Severity | None
    requires_may_block: bool  # only reviewers that have earned `may_block` count

    def is_blocking(self, finding: MergedFinding) -> bool:
        """Apply the policy to `finding`. A low-confidence reviewer never blocks alone."""
        min_rank = SEVERITIES.index(self.fail_on) if self.fail_on else len(SEVERITIES)
        votes = [
            comment
            for comment in finding.voices
            if _rank_severity(comment.severity) >= min_rank and (comment.may_block or not self.requires_may_block)
        ]
        return len(votes) >= max(self.agree, 1 + all(comment.low_confidence for comment in votes))


def _rank_severity(severity: Severity | None) -> int:
    return SEVERITIES.index(severity or _DEFAULT_SEVERITY)


def is_entirely_new(file: InputFile, change: ChangeHistory | None) -> bool:
    """Return whether `file` has no earlier version. Only then is a finding without a location certainly in scope."""
    return not file.base_text and not (change and change.has_reviewed(file))


def _is_reportable(finding: ReviewerFinding, scopes: ScopesByPath, change: ChangeHistory | None) -> bool:
    file = finding.file
    if file.path not in scopes or finding.calibration.get_block_reason(file, finding.section):
        return False
    return is_entirely_new(file, change) or bool(
        filter_spans_in_scope(finding.located.spans, scopes[file.path], finding.located.finding.explanation)
    )


def limit_findings(
    findings: Sequence[ReviewerFinding], scopes: ScopesByPath, change: ChangeHistory | None
) -> tuple[list[ReviewerFinding], Counter[tuple[str, str, bool]]]:
    """Cap the findings per location for deduplication, preferring reportable findings and then severe ones.

    Return the retained findings in their original order, and the number dropped per (path, reviewer, is_reportable).
    Exact duplicates do not count towards the cap.
    """
    distinct = list(
        {
            (finding.calibration, finding.file.path, finding.section.span, finding.located): finding
            for finding in findings
        }.values()
    )
    is_reportable = [not finding.is_invented and _is_reportable(finding, scopes, change) for finding in distinct]
    priorities = [
        (is_reportable[index], _rank_severity(finding.located.finding.severity))
        for index, finding in enumerate(distinct)
    ]
    limiters: dict[object, DensityLimiter] = defaultdict(DensityLimiter)
    retained_indices = []
    dropped_counts: Counter[tuple[str, str, bool]] = Counter()
    for index in sorted(range(len(distinct)), key=priorities.__getitem__, reverse=True):
        finding = distinct[index]
        if limiters[finding.calibration, finding.file.path, finding.section.span].try_add_finding(finding.located):
            retained_indices.append(index)
        else:
            dropped_counts[finding.file.path, finding.calibration.summary.name, is_reportable[index]] += 1
    return [distinct[index] for index in sorted(retained_indices)], dropped_counts


def _group_duplicates(findings: Sequence[ReviewerFinding]) -> list[list[ReviewerFinding]]:
    """Return groups of duplicates in text order. A finding with an invented quote adds no vote to a real one."""
    groups: list[list[ReviewerFinding]] = []
    for is_invented in (False, True):
        subset = [finding for finding in findings if finding.is_invented is is_invented]
        index_groups = group_duplicates(
            [finding.located for finding in subset], [finding.calibration for finding in subset]
        )
        groups += [[subset[index] for index in indices] for indices in index_groups]
    return sorted(groups, key=lambda group: group[0].located.spans[:1])


class FindingMerger:
    """Merges `findings` into `new_findings`, `set_aside` and `tracked_findings`.

    `reviewers_by_section` maps (path, section title) to the reviewers that gave a verdict on that section.
    `executions` maps finding ids to the results of their tests; a refuted finding is set aside.
    """

    def __init__(
        self,
        findings: Sequence[ReviewerFinding],
        reviewers_by_section: dict[tuple[str, str], set[str]],
        scopes: ScopesByPath,
        policy: BlockingPolicy,
        feedback: FeedbackStore,
        change: ChangeHistory | None,
        executions: Mapping[str, ExecutionResult],
    ) -> None:
        self._executions = executions
        self._reviewers_by_section, self._scopes = reviewers_by_section, scopes
        self._policy, self._feedback, self._change = policy, feedback, change
        self._previous_findings = change.previous_round.findings if change and change.previous_round else []
        self._recurring_by_previous_id: dict[str, MergedFinding] = {}
        self.new_findings: list[MergedFinding] = []
        self.set_aside: list[MergedFinding] = []
        self.tracked_findings = list(self._previous_findings)
        findings_by_path = defaultdict(list)
        for finding in findings:
            findings_by_path[finding.file.path].append(finding)
        path_order = {path: index for index, path in enumerate(scopes)}
        for path in sorted(findings_by_path, key=lambda path: path_order.get(path, len(path_order))):
            self._merge_file(findings_by_path[path][0].file, findings_by_path[path])

    def _merge_file(self, file: InputFile, findings: Sequence[ReviewerFinding]) -> None:
        locator = QuoteLocator(make_item(file.path, [file.to_document()]))
        groups = _group_duplicates(findings)
        previous_by_group = self._match_previous_findings(file, groups, locator)
        for index, group in enumerate(groups):
            merged, passage, aside_reason = self._merge_group(file, group)
            previous = previous_by_group.get(index)
            if previous or not aside_reason:
                duplicates, is_critical = [finding.located for finding in group], merged.severity == "critical"
                is_dismissed = self._feedback.is_dismissed(duplicates, [file.path, file.key], locator, is_critical)
                aside_reason = "folded" if is_dismissed else None
            if (execution := self._executions.get(merged.id)) and execution.outcome == "refuted":
                aside_reason = "refuted"
            is_blocking = not aside_reason and self._policy.is_blocking(merged)
            merged = replace(merged, aside=aside_reason, blocks=is_blocking, execution=execution)
            if aside_reason:
                self.set_aside.append(merged)
            elif not previous:
                self.new_findings.append(merged)
            if previous:
                self._recurring_by_previous_id[previous.finding.id] = merged
            elif aside_reason in (None, "folded"):
                round_number = self._change.round_number if self._change else 1
                self.tracked_findings.append(TrackedFinding(round_number, file.key, passage, merged))

    def _match_previous_findings(
        self, file: InputFile, groups: Sequence[Sequence[ReviewerFinding]], locator: QuoteLocator
    ) -> dict[int, TrackedFinding]:
        """Map the index of each of `groups` that repeats a finding of an earlier round to that finding."""
        previous_findings = [tracked for tracked in self._previous_findings if tracked.file_key == file.key]
        group_indices = [index for index, group in enumerate(groups) if not group[0].is_invented]
        matches = match_duplicates(
            [relocate_finding(tracked.finding.to_finding(), locator) for tracked in previous_findings],
            [groups[index][0].located for index in group_indices],
        )
        return {group_indices[new_index]: previous_findings[old_index] for new_index, old_index in matches.items()}

    def _merge_group(
        self, file: InputFile, group: Sequence[ReviewerFinding]
    ) -> tuple[MergedFinding, str, SetAsideReason | None]:
        """Return the merged finding, the passage that it refers to, and the reason to set it aside, if any.

        The text is that of the most trusted reviewer whose quote is in scope.
        """

        def is_reportable(finding: ReviewerFinding) -> bool:
            return _is_reportable(finding, self._scopes, self._change)

        ranked = sorted(
            group, key=lambda member: (not is_reportable(member), member.calibration.summary.decision != "post")
        )
        primary = ranked[0]
        comments: dict[ReviewerCalibration, ReviewerComment] = {}
        for member in sorted(ranked, key=lambda member: -_rank_severity(member.located.finding.severity)):
            comments.setdefault(
                member.calibration, member.calibration.build_comment(member.located.finding, member.conditions)
            )
        finding, spans = primary.located.finding, primary.located.spans
        span = next(iter(filter_spans_in_scope(spans, self._scopes.get(file.path, ())) or spans), None)
        location = FileLocation(file.to_document(), span) if span and is_plain_text(file.path) else None
        severities = [comment.severity for comment in comments.values() if comment.severity]
        section_reviewers = self._reviewers_by_section.get((file.path, primary.section.title), set())
        merged = MergedFinding(
            id=compute_finding_id(file.path, finding),
            path=file.path,
            section=primary.section.title,
            line=location.line if location else None,
            end_line=location.end_line if location else None,
            quote=finding.quote,
            explanation=finding.explanation,
            severity=max(severities, key=_rank_severity, default=None),
            kind=primary.calibration.resolve_class(finding),
            rule=finding.rule,
            voices=[comments.pop(primary.calibration), *comments.values()],
            readers=len(section_reviewers | {member.calibration.summary.name for member in group}),
        )
        aside_reason: SetAsideReason | None = None
        if primary.is_invented:
            aside_reason = "invented"
        elif not is_reportable(primary):
            aside_reason = "out_of_scope" if spans else "unplaced"
        return merged, file.text[span.start : span.end] if span else "", aside_reason

    @property
    def open_findings(self) -> list[MergedFinding]:
        """The new findings, and the earlier ones that recurred."""
        return [*self.new_findings, *(merged for merged in self._recurring_by_previous_id.values() if not merged.aside)]

    def list_earlier_findings(self, files: Sequence[InputFile], completed_keys: set[str]) -> Iterator[EarlierFinding]:
        """Yield the current status of each finding of an earlier round, except folded ones.

        `completed_keys` are the keys of the files on which every reviewer gave a verdict.
        """
        texts = {file.key: file.text for file in files}
        for tracked in self._previous_findings:
            is_in_change = self._change is not None and self._change.has_file(tracked.file_key)
            text = texts.get(tracked.file_key)
            passage_changed = not is_in_change if text is None else tracked.passage not in text
            if recurring := self._recurring_by_previous_id.get(tracked.finding.id):
                if not recurring.aside:
                    yield EarlierFinding(tracked.round, "back", passage_changed, recurring)
            elif not tracked.finding.aside:
                is_resolved = tracked.file_key in completed_keys or not is_in_change
                finding = replace(tracked.finding, blocks=False)
                yield EarlierFinding(tracked.round, "gone" if is_resolved else "unchecked", passage_changed, finding)
