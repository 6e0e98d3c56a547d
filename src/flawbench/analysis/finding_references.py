"""References to findings on the command line: `FINDING`, or `FINDING:FLAW` for a ruling against one flaw."""

import re
from collections import defaultdict
from collections.abc import Sequence

from flawbench.analysis.assessment import VERDICT_ONLY_FINDING
from flawbench.analysis.grading import GradedReview, GradedRun, RunGrader
from flawbench.analysis.rulings import LabelCandidate, create_flag_candidate
from flawbench.core.errors import BenchError
from flawbench.core.files import compute_digest
from flawbench.core.records import Finding
from flawbench.storage.labels import compute_finding_id

_SHELL_SAFE_ID = re.compile(r"[A-Za-z0-9_.-]{1,60}")


def format_flaw_reference(flaw_id: str) -> str:
    """Return `flaw_id`, or its digest if it is long or any shell would need it quoted."""
    return flaw_id if _SHELL_SAFE_ID.fullmatch(flaw_id) else compute_digest(flaw_id)[:8]


class FindingIndex:
    """The findings of `graded_runs`, by id."""

    def __init__(self, run_grader: RunGrader, graded_runs: Sequence[GradedRun]) -> None:
        self._run_grader = run_grader
        self._matches_by_id: dict[str, list[tuple[GradedReview, Finding]]] = defaultdict(list)
        for graded in (graded for graded_run in graded_runs for graded in graded_run.reviews):
            if graded.review and graded.review.is_flagged:
                for finding in graded.review.findings or (VERDICT_ONLY_FINDING,):
                    self._matches_by_id[compute_finding_id(graded.item.source, finding)].append((graded, finding))

    def find_candidate(self, reference: str, default_flaw: str | None, is_catch_label: bool) -> LabelCandidate:
        """Return the label candidate for `reference`.

        For a catch label, the flaw is the one in `reference`, `default_flaw`, or else the only flaw that the finding
        can refer to. For any other label, the finding must be a flag on a control, or match no flaw of its item.
        """
        finding_id, _, flaw_name = reference.partition(":")
        if not (matches := self._matches_by_id.get(finding_id)):
            raise BenchError(
                f"There is no finding `{finding_id}`. `explain FLAW` and `label --list` show the ids. "
                "Label a finding from `review` as `accepted` or `dismissed`."
            )
        if is_catch_label:
            return self._find_catch_candidate(finding_id, flaw_name or default_flaw)
        if flaw_name:
            raise BenchError(f"`{reference}` names a flaw, so its ruling must be `caught` or `missed`.")
        flags = [
            (graded.item, assessment)
            for graded, finding in matches
            for assessment in graded.assessments
            if assessment.finding == finding
        ]
        if flags:  # a label on unedited text covers every variant
            item, assessment = min(flags, key=lambda flag: (bool(flag[0].twin), flag[1].authority == "label"))
            return create_flag_candidate(self._run_grader, item, assessment)
        raise BenchError(
            f"Finding {finding_id} is about a keyed flaw, not on a clean control. Label it `caught` or `missed`."
        )

    def _find_catch_candidate(self, finding_id: str, flaw_name: str | None) -> LabelCandidate:
        options = [
            (graded.item, finding, target)
            for graded, finding in self._matches_by_id[finding_id]
            for target in graded.item.targets
        ]
        if flaw_name:
            names = {flaw_name, flaw_name.rpartition(":")[2]}  # an id, or SOURCE:ID
            selected = [
                (item, finding, target)
                for item, finding, target in options
                if names & {target.flaw.id, format_flaw_reference(target.flaw.id)}
            ]
        else:
            selected = [
                (item, finding, target)
                for item, finding, target in options
                if self._run_grader.get_item_grader(item).is_near(finding, target)
            ] or options
        if len({target.flaw.id for *_, target in selected}) != 1:
            flaw_ids = ", ".join(sorted({target.flaw.id for *_, target in options})) or "none"
            raise BenchError(
                f"Specify the flaw of finding {finding_id} with --flaw, or as {finding_id}:FLAW. "
                f"Its item's flaws: {flaw_ids}."
            )
        item, finding, target = selected[0]
        return LabelCandidate(item, finding, target.flaw)
