"""A reviewer's bench results, used to annotate and restrict its findings on live files."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from flawbench.analysis.gate import GateResult
from flawbench.analysis.grading import FlawTrial, GradedRun, format_reviewer_name
from flawbench.analysis.quality_scores import calibrate_scores
from flawbench.analysis.rates import Rate, compute_net_rate, compute_rate
from flawbench.analysis.scorecard import compute_false_flag_rate
from flawbench.analysis.strata import Stratum, get_length_name, get_reviewed_length, get_trial_item
from flawbench.core.formatting import format_count
from flawbench.core.languages import PROSE, detect_language, is_prose
from flawbench.core.records import Finding, Item, Record
from flawbench.inference.reviewers import Reviewer
from flawbench.storage.run_selection import RunSelection
from flawbench.workflows.review.inputs import InputFile, Section, get_file_type
from flawbench.workflows.review.result import PanelReviewer, ReviewerComment

# Ignored when class names are compared, so that "continuity error" matches `continuity` and "logic" `wrong-logic`.
_CLASS_STOP_WORDS = frozenset(["wrong", "missing", "error", "bug", "issue", "problem", "flaw", "defect", "fault"])
# Bench results apply to a text of up to this multiple of the longest benched one, and to any text of a page or two.
_MAX_LENGTH_RATIO, _MIN_UNTESTED_LENGTH = 2, 4_000
_MIN_CLASS_FLAWS = 3


class ReviewConditions(Record, frozen=True):
    """The properties of a request that decide which bench results apply to it."""

    path: str
    length: int  # of the reviewed section, in characters
    has_context: bool


class ReviewerCalibration:
    """A reviewer with its gate result. `graded_run` is the run that the gate evaluated, or None if it blocked."""

    def __init__(
        self, reviewer: Reviewer, gate: GateResult, graded_run: GradedRun | None, min_net_catch: float
    ) -> None:
        self._min_net_catch = min_net_catch
        self.reviewer, self._gate = reviewer, gate
        self._trials = graded_run.trials if graded_run else []
        self._all_trials = graded_run.all_trials if graded_run else []
        self._controls = graded_run.controls if graded_run else []
        self._benched_file_types = {
            get_file_type(_get_document_name(trial)) for trial in self._trials if trial.catches.n
        }
        self._diff_file_types = {
            get_file_type(trial.source)
            for trial in self._trials
            if trial.catches.n and get_trial_item(trial).pull_request
        }
        self.reads_earlier_chapters = any(get_trial_item(trial).earlier_documents for trial in self._all_trials)
        self.sample = _compute_review_sample(graded_run.run_selection) if graded_run else 0
        self.summary = PanelReviewer(
            name=format_reviewer_name(gate.model, gate.lens),
            model=gate.model,
            lens=gate.lens,
            version=reviewer.version.id,
            decision=gate.decision,
            reasons=gate.reasons,
            provisional=gate.provisional,
            may_block=gate.may_block,
            may_block_reasons=gate.may_block_reasons,
            next_command=gate.next_command,
            catch=gate.catch,
            false_flag=gate.false_flag,
            overall_false_flag=gate.overall_false_flag,
            scores=calibrate_scores(self._trials),
        )
        self.answered_by = gate.scorecard.answered_by if gate.scorecard else []
        if gate.scorecard:
            self.summary = replace(self.summary, praised_flawed=gate.scorecard.on_flawed.called_fine)

    def is_in_scope(self, file: InputFile) -> bool:
        """Return whether `file` matches the `files` patterns of the reviewer's model and lens."""
        return self.reviewer.scope.covers_file(file.path, file.to_document().name)

    def is_benched_on_diffs(self, file: InputFile | None = None) -> bool:
        """Return whether the bench had diff items with a flaw in the language of `file`, or else in any language."""
        return get_file_type(file.path) in self._diff_file_types if file else bool(self._diff_file_types)

    def is_unbenched_type(self, file: InputFile) -> bool:
        """Return whether the reviewer passed the gate without a flaw in a file of this type."""
        return self.summary.decision != "block" and get_file_type(file.path) not in self._benched_file_types

    def get_block_reason(self, file: InputFile, section: Section | None = None) -> str | None:
        """Return why the reviewer may not comment on the in-scope `file`, or on its `section`; None if it may."""
        if self.summary.decision == "block":
            if self._gate.provisional:
                return f"The gate blocks this reviewer for now, so no request was sent. Run: {self._gate.next_command}"
            # If it has a complete, current run, that command would change nothing.
            needs_run = not self._gate.scorecard or self._gate.scorecard.no_verdict.k
            advice = f" To bench it: {self.reviewer.bench_command}" if needs_run else ""
            return f"The gate blocks this reviewer, so no request was sent.{advice}"
        if self.is_unbenched_type(file):
            # Operators do not apply to data or configuration, so sampling such a file would plant nothing.
            command = (
                "plant --pair BAD GOOD"
                if not detect_language(file.path)
                else "plant --commit FIX"
                if self._diff_file_types
                else "plant"
            )
            advice = "Add one to [[sources]], then run" if command == "plant" else "Add a flaw in one with"
            return (
                f"The reviewer was never benched on {get_file_type(file.path)} files. {advice} "
                f"`flawbench {command}` and `{self.reviewer.bench_command}`; "
                "or exclude them with `files` in the lens, or `[review] exclude`."
            )
        for stratum in self._find_strata(file.path, section.span.end - section.span.start if section else None):
            if stratum.decision == "block":
                advice = f" Unchecked findings count against it. Run: {self._gate.next_command}"
                return f"{stratum.summary}, so no request was sent.{advice * bool(self._gate.next_command)}"
        return None

    def _find_strata(self, path: str, length: int | None) -> list[Stratum]:
        keys = {("language", detect_language(path) or PROSE), ("length", length and get_length_name(length))}
        return [stratum for stratum in self._gate.strata if (stratum.by, stratum.name) in keys]

    def get_untested_reason(self, conditions: ReviewConditions) -> str | None:
        """Return how `conditions` differ from those of the bench, or None if the bench results apply."""
        items = [
            get_trial_item(trial)
            for trial in self._trials
            if is_prose(_get_document_name(trial)) == is_prose(conditions.path)
        ]
        max_length = max(map(get_reviewed_length, items), default=0)
        if conditions.length > max(_MAX_LENGTH_RATIO * max_length, _MIN_UNTESTED_LENGTH):
            return f"untested at this length: the longest benched text has {max_length:,} characters"
        if not conditions.has_context and 2 * sum(map(_has_context, items)) >= len(items) > 0:
            return "untested without context: the bench showed other files beside the text; pass them with --context"
        return None

    def resolve_class(self, finding: Finding) -> str | None:
        """Return the one bench class that matches `finding.kind`, or else the normalized `finding.kind`."""
        finding_terms = _tokenize_class(finding.kind or "")
        matching_classes = {
            trial.flaw.kind for trial in self._all_trials if finding_terms >= _tokenize_class(trial.flaw.kind) > set()
        }
        best_classes = {kind for kind in matching_classes if _tokenize_class(kind) == finding_terms} or matching_classes
        return best_classes.pop() if len(best_classes) == 1 else finding.kind and " ".join(finding.kind.lower().split())

    def build_comment(self, finding: Finding, conditions: ReviewConditions) -> ReviewerComment:
        """Annotate `finding` with the reviewer's bench rates for its rule or class.

        Results on prose do not predict results on code, so only those of the same category as the file are used.
        Results with context are used only if the request had context.
        """
        is_prose_file, flaw_class = is_prose(conditions.path), self.resolve_class(finding)
        untested_reason = self.get_untested_reason(conditions)
        results: Sequence[Stratum | GateResult] = self._find_strata(conditions.path, conditions.length) or [self._gate]

        def is_comparable(item: Item) -> bool:
            is_same_category = is_prose(item.primary_document.name) == is_prose_file
            return not untested_reason and is_same_category and (conditions.has_context or not _has_context(item))

        trials = [trial for trial in self._all_trials if is_comparable(get_trial_item(trial))]
        rule_trials = [trial for trial in trials if finding.rule and trial.flaw.rule == finding.rule]
        class_trials = [trial for trial in trials if trial.flaw.kind == flaw_class]
        catch_rate = compute_rate(trial.catches for trial in rule_trials or class_trials)
        false_flag_rate = compute_false_flag_rate(control for control in self._controls if is_comparable(control.item))
        if catch_rate.n:
            category = f"rule {finding.rule}" if rule_trials else flaw_class
            catch_summary = f"caught {catch_rate.k}/{catch_rate.n} planted {category} flaws"
        elif flaw_class:
            catch_summary = "never tested on this class"
        else:
            overall_rate = compute_rate(trial.catches for trial in trials)
            catch_summary = f"gave no class; caught {overall_rate.k}/{overall_rate.n} planted flaws of all classes"
        false_flag_summary = _format_false_flags(false_flag_rate, "chapter" if is_prose_file else "file")
        return ReviewerComment(
            reviewer=self.summary.name,
            lens=self.summary.lens,
            explanation=finding.explanation,
            severity=finding.severity,
            low_confidence=any(result.decision != "post" for result in results),
            may_block=all(result.may_block for result in results),
            record=untested_reason or f"{catch_summary}; {false_flag_summary}",
            catch=catch_rate,
            false_flag=false_flag_rate,
            passed_class=flaw_class if self._has_passed_class(class_trials) else None,
        )

    def _has_passed_class(self, class_trials: Sequence[FlawTrial]) -> bool:
        """Return whether the net catch on `class_trials` reaches the gate's `post`, with open outcomes against it."""
        net_catch = compute_net_rate(
            (trial.catches, trial.phantoms._replace(k=trial.phantoms.k + trial.unresolved_phantoms.k))
            for trial in class_trials
        )
        return net_catch.n >= _MIN_CLASS_FLAWS and round(net_catch.rate or 0, 9) >= self._min_net_catch


def _compute_review_sample(run_selection: RunSelection) -> int:
    """Return the sample id for replies on live files, so that no reply predates the bench results shown with it.

    The id is the start time of the current bench sample in milliseconds: its number is reused if a run is deleted.
    """
    return round(1000 * min(plan.timestamp for plan in run_selection.plans if plan.sample == run_selection.samples[-1]))


def _format_false_flags(false_flag_rate: Rate, noun: str) -> str:
    if not false_flag_rate.n:
        return f"saw no clean {noun}"
    return f"flags {false_flag_rate.k} in {format_count(false_flag_rate.n, f'clean {noun}')}"


def _get_document_name(trial: FlawTrial) -> str:
    item = get_trial_item(trial)
    return item.source if item.pull_request else item.primary_document.name


def _has_context(item: Item) -> bool:
    """Return whether `item` shows files other than earlier chapters, which `review` supplies by itself."""
    return len(item.documents) > len(item.reviewed_documents) + len(item.earlier_documents)


def _tokenize_class(flaw_class: str) -> set[str]:
    terms = {word.removesuffix("s") for word in re.findall(r"[^\W_]+", flaw_class.lower())}
    return terms - _CLASS_STOP_WORDS or terms
