"""`label`: record the user's rulings, and find the findings that most need one."""

from collections.abc import Sequence
from pathlib import Path

from flawbench.analysis.finding_references import FindingIndex
from flawbench.analysis.grading import GradedRun, RunGrader
from flawbench.analysis.rulings import LabelCandidate, find_close_calls, find_unlabelled_flags
from flawbench.core.errors import BenchError
from flawbench.storage.labels import LABELS_FILE, REAL_WORK_RULINGS, Label, LabelStore, Ruling
from flawbench.workflows.review.feedback import FeedbackStore


def label_real_finding(root: Path, finding_id: str, ruling: Ruling, note: str | None, share: bool) -> Path:
    """Record `ruling` on a finding of `review`, privately unless `share`. Return the file, relative to `root`."""
    directory = FeedbackStore(root).add_label(finding_id, ruling, note, share)
    return (directory / LABELS_FILE).relative_to(root)


def label_bench_findings(
    run_grader: RunGrader,
    graded_runs: Sequence[GradedRun],
    rulings: Sequence[tuple[str, Ruling]],
    flaw_name: str | None,
    note: str | None,
) -> Path:
    """Record each (finding reference, ruling), or none if any is invalid. Return the file, relative to the bench."""
    finding_index, problems = FindingIndex(run_grader, graded_runs), list[str]()
    labels: dict[tuple[str, str | None], Label] = {}
    for reference, ruling in rulings:
        try:
            if ruling in REAL_WORK_RULINGS:
                raise BenchError(f"`{ruling}` is for a finding of `review`. Label {reference} in a command of its own.")
            candidate = finding_index.find_candidate(reference, flaw_name, ruling in ("caught", "missed"))
            label = candidate.create_label(ruling, note)
            if (other_ruling := labels.setdefault((candidate.id, label.flaw), label).ruling) != ruling:
                raise BenchError(f"{reference} is given as both `{other_ruling}` and `{ruling}`. Remove one.")
        except BenchError as error:
            problems += error.problems
    if problems:
        raise BenchError(*problems, *(["No ruling was recorded."] if len(rulings) > 1 else []))
    for label in labels.values():
        run_grader.labels.add_label(label)
    return Path(LABELS_FILE)


def collect_label_candidates(run_grader: RunGrader, graded_runs: Sequence[GradedRun]) -> list[LabelCandidate]:
    """Return the close calls, closest first, followed by the unlabelled flags on controls."""
    return [*find_close_calls(run_grader, graded_runs), *find_unlabelled_flags(run_grader, graded_runs)]


def record_candidate_ruling(root: Path, candidate: LabelCandidate, is_correct: bool) -> None:
    """Record whether the finding of `candidate` is correct: it names its flaw or, on a control, a real defect."""
    ruling: Ruling = ("caught" if is_correct else "missed") if candidate.flaw else ("real" if is_correct else "false")
    LabelStore(root).add_label(candidate.create_label(ruling))
