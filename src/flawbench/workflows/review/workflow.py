"""Run one review: gate the reviewers, send the requests, merge the findings and build the report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from flawbench.analysis.grading import filter_by_severity
from flawbench.core.errors import BenchError
from flawbench.core.formatting import format_count, format_names
from flawbench.core.languages import PROSE, detect_language
from flawbench.core.records import NoVerdict, Review, Span
from flawbench.documents import SkippedPath, format_skipped_paths
from flawbench.scoring.change_scope import compute_patch_scope
from flawbench.scoring.changes import Changes
from flawbench.scoring.deduplication import MAX_FINDINGS_PER_BLOCK
from flawbench.scoring.reply_parser import parse_reply
from flawbench.storage.private_store import ensure_private_directory
from flawbench.workflows.execution.workflow import require_sandbox
from flawbench.workflows.review.books import BookIndex
from flawbench.workflows.review.calibration import ReviewerCalibration
from flawbench.workflows.review.context import MAX_CONTEXT_TOKENS, ContextSelector
from flawbench.workflows.review.cuts import iter_unranked_notes, rank_cuts
from flawbench.workflows.review.execution import execute_findings
from flawbench.workflows.review.feedback import FeedbackStore
from flawbench.workflows.review.inputs import InputFile, Section, get_file_type, list_boilerplate_titles
from flawbench.workflows.review.merge import FindingMerger, is_entirely_new, limit_findings
from flawbench.workflows.review.messages import (
    detect_model_substitutions,
    format_failure,
    format_rejection,
    warn_about_replays,
)
from flawbench.workflows.review.panel import ReviewerFinding, ReviewTask, filter_spans_in_scope, locate_findings
from flawbench.workflows.review.patch import MAX_PART_LINES, split_patch
from flawbench.workflows.review.pull_request import build_diff_tasks, describe_patch, is_documentation
from flawbench.workflows.review.request import (
    ReviewContext,
    ReviewOptions,
    load_calibration,
    read_context_files,
    read_inputs,
    resolve_blocking_policy,
    select_reviewers,
)
from flawbench.workflows.review.result import (
    CoverageGap,
    MergedFinding,
    PatchSegment,
    ReviewReport,
    ReviewStatus,
    SectionResult,
    SkippedFile,
)
from flawbench.workflows.review.rounds import ChangeHistory

_NO_REVIEWER_REASON = "outside the `files` of every reviewer"

type _SectionSelection = list[tuple[InputFile, list[Section]]]


class ReviewSession:
    """The state of one review. The constructor reads and validates the inputs, and sends no request."""

    def __init__(self, context: ReviewContext, options: ReviewOptions) -> None:
        self._context, self._options = context, options
        if options.execute:
            require_sandbox()
        self._inputs, patch_inputs = read_inputs(context, options)
        self._patch = patch_inputs.patch if patch_inputs else None
        self._change: ChangeHistory | None = None
        if patch_inputs or options.change:
            self._change = ChangeHistory(context.root, options.change, self._inputs.files, patch_inputs)
        self._reviewers = select_reviewers(context.registry, options, self._change)
        self._panel = [load_calibration(context, reviewer) for reviewer in self._reviewers]
        self._policy = resolve_blocking_policy(options, context.settings, len(self._panel))
        self._scopes = self._compute_scopes()
        self._notes = self._change.validate_panel(self._reviewers) if self._change else []
        self._gaps = [
            CoverageGap(rejected.name, "", None, "blocked", format_rejection(rejected))
            for rejected in self._inputs.rejected
        ]
        self._skipped_files: list[SkippedFile] = []
        self._excused_paths: set[str] = set()  # not sent to a reviewer in scope, so a later round must consider them
        self._add_skipped(self._inputs.skipped)
        if self._patch and not (self._patch.branch or options.change):
            self._notes.append("HEAD is detached, so each commit counts as a new change. Name it with --change.")

    def _add_skipped(self, skipped: Sequence[SkippedPath]) -> None:
        self._skipped_files += [SkippedFile(entry.name, entry.reason) for entry in skipped]
        self._notes += format_skipped_paths(skipped)

    def _compute_scopes(self) -> dict[str, list[Changes]]:
        """Diff each file against its base text and against its last reviewed text.

        Both are needed: lines merged in from the base have changed since the last round, but are not the author's.
        """
        files = self._inputs.files
        scopes: dict[str, list[Changes]] = {file.path: [] for file in files}
        reviewed_texts = [self._change.read_reviewed_text(file) if self._change else None for file in files]
        for old_texts in ([file.base_text for file in files], reviewed_texts):
            texts = {file.path: (old, file.text) for file, old in zip(files, old_texts, strict=True) if old is not None}
            for path, changes in compute_patch_scope(texts).items():
                scopes[path].append(changes)
        return scopes

    def run_review(self) -> ReviewReport:
        """Send the requests, save the round and return the report."""
        selection = self._select_sections()
        if self._enforce_round_cap(selection):
            return self._build_report("round_cap")
        changed_line_count, segments = self._measure_patch()
        section_results, findings = self._execute_tasks(list(self._build_tasks(selection)))
        findings = self._limit_findings(findings)
        feedback = FeedbackStore(self._context.root)
        if embedding_model := self._context.settings.review.embedding_model:
            explanations = [finding.located.finding.explanation for finding in findings]
            feedback.load_embeddings(self._context.runner, embedding_model, explanations)
        reviewers_by_section = defaultdict(set)
        for result in section_results:
            if result.outcome != "no_verdict":
                reviewers_by_section[result.path, result.section].add(result.reviewer)
        merge_findings = partial(
            FindingMerger, findings, reviewers_by_section, self._scopes, self._policy, feedback, self._change
        )
        merger = merge_findings({})
        if self._options.execute:
            test_writers = {calibration.summary.name: calibration.summary.model for calibration in self._panel}
            merger = merge_findings(
                execute_findings(self._context, merger.open_findings, self._inputs.files, test_writers)
            )
        for finding in merger.open_findings:
            if finding.execution and finding.execution.is_incomplete:
                reason = f"A finding was not tested. {finding.execution.reason} Run the command again to retry."
                self._gaps.append(CoverageGap(finding.path, finding.section, None, "incomplete", reason))
        self._notes += self._describe_withheld_blocks(merger.open_findings)
        gap_paths = {gap.path for gap in self._gaps} | self._excused_paths
        completed_files = [file for file, _ in selection if file.path not in gap_paths]
        report = replace(
            self._build_report("reviewed" if section_results else "nothing_to_review"),
            changed_lines=changed_line_count,
            parts=segments,
            findings=[replace(finding, part=_find_part(finding, segments)) for finding in merger.new_findings],
            earlier=list(merger.list_earlier_findings(self._inputs.files, {file.key for file in completed_files})),
            set_aside=Counter(finding.aside for finding in merger.set_aside if finding.aside),
            aside=merger.set_aside if self._options.show_all else [],
        )
        feedback.save_findings([*report.open_findings, *report.aside])
        # An incomplete round is not saved, so that running the same command again completes it.
        if self._change and reviewers_by_section and not any(gap.status == "incomplete" for gap in self._gaps):
            self._change.save_round(self._reviewers, completed_files, merger.tracked_findings)
        flag_counts = Counter(
            (finding.path, finding.section, comment.reviewer)
            for finding in report.open_findings
            for comment in finding.voices
        )
        section_results = [
            replace(result, flags=flag_counts[result.path, result.section, result.reviewer])
            for result in section_results
        ]
        cuts = rank_cuts(report.open_findings)
        notes = [*report.notes, *iter_unranked_notes(report.open_findings, cuts)]
        return replace(report, status=_compute_status(report), readings=section_results, cuts=cuts, notes=notes)

    def _describe_withheld_blocks(self, findings: Sequence[MergedFinding]) -> Iterator[str]:
        """Yield a note if a reviewer's lack of `may_block` affects, or could affect, the exit code."""
        if not (self._policy.fail_on and self._policy.requires_may_block):
            return
        advice = "To block on its findings anyway, pass --fail-on major."
        for reviewer in (calibration.summary for calibration in self._panel):
            if reviewer.decision != "block" and not reviewer.may_block:
                # A reviewer of low confidence does not block alone even with --fail-on.
                sentences = [*reviewer.may_block_reasons, *[advice] * (reviewer.decision == "post")]
                yield f"{reviewer.name} may not block a merge. {' '.join(sentences)}"
        unrestricted_policy = replace(self._policy, requires_may_block=False)
        trusted_names = {calibration.summary.name for calibration in self._panel if calibration.summary.may_block}
        for finding in findings:
            if not finding.blocks and unrestricted_policy.is_blocking(finding):
                yield from (
                    f"{comment.reviewer} has not earned blocking on text like {finding.path}. {advice}"
                    for comment in finding.voices
                    if comment.reviewer in trusted_names and not comment.may_block
                )

    def _build_report(self, status: ReviewStatus) -> ReviewReport:
        return ReviewReport(
            status=status,
            change=self._change.id if self._change else None,
            round=self._change.round_number if self._change else None,
            base=self._patch.base if self._patch else None,
            agree=self._policy.agree,
            reviewers=[calibration.summary for calibration in self._panel],
            not_reviewed=self._gaps,
            skipped=self._skipped_files,
            notes=list(dict.fromkeys(self._notes)),
        )

    def _select_sections(self) -> _SectionSelection:
        """Return each file to review with its sections, and record the files that are in no reviewer's scope."""
        selection, unassigned = [], []
        for file in self._inputs.files:
            if not (sections := [section for section in file.sections if self._needs_review(file, section)]):
                continue
            if not any(calibration.is_in_scope(file) for calibration in self._panel):
                unassigned.append(SkippedPath(file.path, _NO_REVIEWER_REASON))
                continue
            selection.append((file, sections))
            if not self._scopes[file.path] and (titles := list_boilerplate_titles(file)):
                self._skipped_files.append(
                    SkippedFile(file.path, f"front or back matter at {format_names(titles)}; the rest is reviewed")
                )
                self._notes.append(f"Left out the front or back matter of {file.path}: {format_names(titles)}.")
        if selection or self._patch:
            self._add_skipped(unassigned)
        else:
            reason = f"The file is {_NO_REVIEWER_REASON}. Select another reviewer with --model or --lens."
            self._gaps += [CoverageGap(entry.name, "", None, "blocked", reason) for entry in unassigned]
        return selection

    def _needs_review(self, file: InputFile, section: Section) -> bool:
        """Return whether `section` has changed, or contains an earlier finding whose status must be checked."""
        scopes = self._scopes[file.path]
        if filter_spans_in_scope([section.span], scopes) if scopes else not section.is_boilerplate:
            return True
        previous_findings = self._change.get_previous_findings(file.key) if self._change else []
        return any(
            tracked.finding.section == section.title or tracked.passage in file.to_document(section.span).text
            for tracked in previous_findings
            if not tracked.finding.aside
        )

    def _enforce_round_cap(self, selection: _SectionSelection) -> bool:
        """If this round exceeds `max_rounds`, record a gap for each file and return True.

        Prose has no cap, nor has an advisory review unless `--max-rounds` is given: it cannot hold up a merge.
        """
        if self._options.advisory and not self._options.max_rounds:
            return False
        max_rounds, change = self._options.max_rounds or self._context.settings.review.max_rounds, self._change
        is_all_prose = all(detect_language(file.path) == PROSE for file, _ in selection)
        if not change or change.round_number <= max_rounds or change.is_replay or is_all_prose:
            return False
        reason = (
            f"This change has had {format_count(change.round_number - 1, 'round')}. "
            f"To continue, pass --max-rounds {change.round_number}."
        )
        self._gaps += [CoverageGap(file.path, "", None, "round_cap", reason) for file, _ in selection]
        return True

    def _measure_patch(self) -> tuple[int | None, list[PatchSegment]]:
        """Return the number of changed lines, and the patch's segments if that exceeds `MAX_PART_LINES`."""
        if not self._patch:
            return None, []
        diffs_by_path = {
            path: min(scopes, key=lambda diff: diff.changed_line_count) for path, scopes in self._scopes.items()
        }
        if (line_count := sum(diff.changed_line_count for diff in diffs_by_path.values())) <= MAX_PART_LINES:
            return line_count, []
        note = f"This patch changes {line_count:,} lines, over the recommended {MAX_PART_LINES}. Split it."
        self._notes.append(note)
        self._context.runner.reporter.log_message(note)
        return line_count, split_patch(self._inputs.files, diffs_by_path)

    def _build_tasks(self, selection: _SectionSelection) -> Iterator[ReviewTask]:
        configured_files = read_context_files(self._context, self._options)
        reviewed_paths = [file.path for file, _ in selection]
        if self._options.context and not self._patch and reviewed_paths in ([file.path] for file in configured_files):
            raise BenchError(
                f"--context: {reviewed_paths[0]} is the file under review, and cannot be its own context. "
                "Remove it from --context, or give another file, such as a summary of the other chapters."
            )
        changed_files = [file for file in self._inputs.files if detect_language(file.path)] if self._patch else []
        books = BookIndex(self._context.root, self._context.settings.plant, self._inputs.files)
        selectors = {
            calibration: ContextSelector(calibration, changed_files, configured_files) for calibration in self._panel
        }
        diff_files: dict[ReviewerCalibration, list[InputFile]] = defaultdict(list)
        for file, sections in selection:
            file_panel = self._select_panel(file)
            if self._policy.fail_on and 0 < len(file_panel) < self._policy.agree:
                self._notes.append(
                    f"Too few reviewers cover {get_file_type(file.path)} files for a finding in them to block."
                )
            for calibration in file_panel:
                name = calibration.summary.name
                if reason := calibration.get_block_reason(file):
                    self._gaps.append(CoverageGap(file.path, "", name, "blocked", reason))
                    continue
                if self._patch and calibration.is_benched_on_diffs(file):
                    diff_files[calibration].append(file)
                    continue
                for task in selectors[calibration].build_tasks(file, sections):
                    if reason := calibration.get_block_reason(file, task.section):
                        self._gaps.append(CoverageGap(file.path, task.section.title, name, "blocked", reason))
                    elif calibration.reads_earlier_chapters:
                        yield replace(task, earlier_chapters=books.list_earlier_chapters(file, task.section))
                    else:
                        yield task
        if self._patch and diff_files:
            pull_request = describe_patch(self._patch)
            for calibration, files in diff_files.items():
                for task in build_diff_tasks(calibration, pull_request, files, changed_files, configured_files):
                    whole_item = Section("", Span(0, task.get_conditions(task.file, task.section).length))
                    if reason := calibration.get_block_reason(task.file, whole_item):
                        self._gaps.append(CoverageGap(task.file.path, "", calibration.summary.name, "blocked", reason))
                    else:
                        yield task

    def _select_panel(self, file: InputFile) -> list[ReviewerCalibration]:
        """Return the reviewers that must review `file`. If a reviewer is excused from it, list it as skipped."""
        panel, skip_reason = [], None
        for calibration in self._panel:
            if not calibration.is_in_scope(file):
                continue
            is_unbenched = calibration.is_unbenched_type(file)
            if is_unbenched and self._patch and calibration.is_benched_on_diffs() and is_documentation(file):
                skip_reason = "documentation, which a pull-request bench does not test"
            elif is_unbenched and self._options.advisory:
                skip_reason = f"{calibration.summary.name} was never benched on {get_file_type(file.path)} files"
            else:
                panel.append(calibration)
        if skip_reason and not panel:
            self._excused_paths.add(file.path)
            self._add_skipped([SkippedPath(file.path, skip_reason)])
        return panel

    def _execute_tasks(self, tasks: Sequence[ReviewTask]) -> tuple[list[SectionResult], list[ReviewerFinding]]:
        """Send the request of each task. Return one result per task, and all findings."""
        if not tasks:
            return [], []
        runner, min_severity = self._context.runner, self._context.settings.min_severity
        requests = [task.build_request(is_entirely_new(task.file, self._change)) for task in tasks]
        self._notes += warn_about_replays(tasks, requests, runner)
        runner.confirm_cost(requests)
        # Between the two steps: a dry run must write nothing, and replies must be git-ignored before they are stored.
        ensure_private_directory(self._context.root)
        runner.execute_requests(requests)
        results = runner.get_results(requests)
        section_results = []
        findings: list[ReviewerFinding] = []
        with runner.reporter.track_progress("Locating findings", len(tasks)) as advance:
            for task, result in zip(tasks, results, strict=True):
                request, outcome = result.request, result.outcome
                name, path, title = task.calibration.summary.name, task.file.path, task.section.title
                untested = task.calibration.get_untested_reason(task.get_conditions(task.file, task.section))
                section_result = SectionResult(
                    path=path, section=title, reviewer=name, outcome="no_verdict", untested=untested
                )
                if isinstance(outcome, NoVerdict):
                    reason = format_failure(outcome, request, runner)
                    self._gaps.append(CoverageGap(path, title, name, "incomplete", reason))
                    # The findings of a reply that failed validation are still counted, as set aside.
                    (unvalidated,) = runner.get_results([replace(request, parser=parse_reply)])
                    if isinstance(unvalidated.outcome, Review):
                        review = filter_by_severity(unvalidated.outcome, min_severity)
                        findings += locate_findings(task, request.item, review, self._scopes)
                else:
                    review = filter_by_severity(outcome, min_severity)
                    findings += locate_findings(task, request.item, review, self._scopes)
                    section_result = replace(
                        section_result, outcome="flagged" if review.is_flagged else "praised", score=review.score
                    )
                section_results.append(section_result)
                advance("")
        if any(task.is_context_truncated for task in tasks):
            self._notes.append(
                f"Only the most relevant changed files, up to {MAX_CONTEXT_TOKENS:,} tokens, were sent as context."
            )
        self._notes += detect_model_substitutions(tasks, results)
        return section_results, findings

    def _limit_findings(self, findings: Sequence[ReviewerFinding]) -> list[ReviewerFinding]:
        """Apply the cap per location. Dropping a reportable finding blocks the review, as it might have blocked."""
        retained_findings, dropped_counts = limit_findings(findings, self._scopes, self._change)
        for (path, name, is_reportable), count in dropped_counts.items():
            reason = (
                f"{format_count(count, 'finding')} dropped, over the limit of {MAX_FINDINGS_PER_BLOCK} per location."
            )
            if is_reportable:
                self._gaps.append(CoverageGap(path, "", name, "blocked", f"{reason} Have a human review the file."))
            else:
                self._notes.append(f"{path}, by {name}: {reason} Each would have been set aside.")
        return retained_findings


def _find_part(finding: MergedFinding, segments: Sequence[PatchSegment]) -> int | None:
    """Return the part number of the segment nearest to `finding` in its file."""
    line = finding.line or 0
    file_segments = (segment for segment in segments if segment.path == finding.path)
    nearest = min(file_segments, key=lambda segment: max(segment.line - line, line - segment.end_line), default=None)
    return nearest.part if nearest else None


def _compute_status(report: ReviewReport) -> ReviewStatus:
    gap_statuses = {gap.status for gap in report.not_reviewed}
    if "blocked" in gap_statuses:
        return "blocked"
    if any(finding.blocks for finding in report.open_findings):
        return "findings_block"
    return "incomplete" if gap_statuses else report.status
