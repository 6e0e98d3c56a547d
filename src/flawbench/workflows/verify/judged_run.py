"""`run` with a judge: the reviews, then descriptions for weak keys, then rulings on whatever is left open."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from flawbench.analysis.grading import RunGrader
from flawbench.core.records import collect_flaws
from flawbench.dataset.build import Dataset
from flawbench.dataset.provenance import has_weak_key
from flawbench.inference.decoys import DECOYS
from flawbench.inference.runner import ReviewRequest, Runner
from flawbench.storage.private_store import ensure_private_directory, get_private_directory
from flawbench.storage.run_selection import RunSelection
from flawbench.workflows.run import PlannedRun, save_plans
from flawbench.workflows.verify.overlap import JudgeOverlap
from flawbench.workflows.verify.workflow import Verifier, assign_judges

# Created by the first `run` that may use a judge. Without it, a rerun that needs no review sends nothing, so that
# upgrading flawbench never makes an unchanged command spend money.
_STARTED_FILE = "judging-started"


class JudgedRun:
    def __init__(
        self,
        root: Path,
        runner: Runner,
        reload_dataset: Callable[[], Dataset],
        create_grader: Callable[[], RunGrader],
        judge: str | None,
    ) -> None:
        """`judge` is the model that the user named, if any."""
        self._root, self._runner, self._judge = root, runner, judge
        self._reload_dataset, self._create_grader = reload_dataset, create_grader

    def execute_runs(self, planned_runs: Sequence[PlannedRun]) -> bool:
        """Execute the reviews and the judges' requests. Return whether a named judge completed its work."""
        runner, run_selections = self._runner, [planned.run_selection for planned in planned_runs]
        review_requests = [request for planned in planned_runs for request in planned.requests]
        pending_items = list(dict.fromkeys(request.item for request in runner.find_pending_requests(review_requests)))
        is_enabled = bool(self._judge or pending_items) or (get_private_directory(self._root) / _STARTED_FILE).exists()
        verifiers = self._create_verifiers(run_selections) if is_enabled else []
        describe_requests = self._create_describe_requests(verifiers)
        estimated = {verifier.model.name: verifier.estimate_requests(pending_items) for verifier in verifiers}
        task_requests = [*describe_requests, *(request for group in estimated.values() for request in group)]
        runner.confirm_cost([*review_requests, *task_requests], suggest_batch=True)
        save_plans(runner, planned_runs)
        if is_enabled and (task_requests or self._create_grader().unvetted_sources):
            (ensure_private_directory(self._root) / _STARTED_FILE).touch()
        overlap = self._create_overlap(verifiers, review_requests, describe_requests)
        runner.execute_requests([*review_requests, *describe_requests], overlap.select_requests if overlap else None)
        if not is_enabled:
            return True
        # A command's replies have now shown whether it can be a judge.
        verifiers = self._create_verifiers(run_selections)
        if not describe_requests and (describe_requests := self._create_describe_requests(verifiers)):
            runner.run_requests(describe_requests)
        if describe_requests and not self._apply_descriptions(describe_requests, planned_runs):
            return not self._judge
        for verifier in verifiers:
            verifier.verify_runs(is_cost_confirmed=bool(estimated.get(verifier.model.name)))
        return not self._judge or all(verifier.is_complete for verifier in verifiers)

    def _create_overlap(
        self,
        verifiers: Sequence[Verifier],
        review_requests: Sequence[ReviewRequest[Any]],
        describe_requests: Sequence[ReviewRequest[Any]],
    ) -> JudgeOverlap | None:
        def prepare_grader() -> RunGrader:
            if describe_requests:
                self._rewrite_keys(describe_requests)
            return self._create_grader()

        if not verifiers:
            return None
        pending_reviews, pending_descriptions = map(
            self._runner.find_pending_requests, (review_requests, describe_requests)
        )
        return JudgeOverlap(verifiers, pending_reviews, pending_descriptions, prepare_grader)

    def _create_verifiers(self, run_selections: Sequence[RunSelection]) -> list[Verifier]:
        """Unless a judge is named, nothing is spent on a decoy, and no prompt is saved for a manual model."""
        selected = [run for run in run_selections if self._judge or run.run_log.version.model not in DECOYS]
        return [
            Verifier(self._runner, self._create_grader, model, selections, is_requested=bool(self._judge))
            for model, selections in assign_judges(self._runner, selected, self._judge)
            if self._judge or model.backend != "hand"
        ]

    def _create_describe_requests(self, verifiers: Sequence[Verifier]) -> list[ReviewRequest[Any]]:
        if not verifiers or not any(has_weak_key(flaw) for flaw in collect_flaws(self._create_grader().items).values()):
            return []
        from flawbench.planting.history.describe import create_describe_requests

        requests: list[ReviewRequest[Any]] = []
        assigned_sources: set[str] = set()
        for verifier in verifiers:
            sources = verifier.find_sources() - assigned_sources
            candidates = create_describe_requests(self._root, self._runner, verifier.model.name)
            requests += verifier.drop_futile_requests([entry for entry in candidates if entry.item.source in sources])
            assigned_sources |= sources
        return requests

    def _apply_descriptions(self, requests: Sequence[ReviewRequest[Any]], planned_runs: Sequence[PlannedRun]) -> bool:
        """Rewrite the keys from the replies to `requests`. Return False if a manual model has yet to answer."""
        dataset = self._rewrite_keys(requests)  # a description can exclude a flaw
        save_plans(self._runner, [planned.restrict_to(dataset) for planned in planned_runs])
        pending_requests = self._runner.find_pending_requests(requests)
        return not any(request.reviewer.model.backend == "hand" for request in pending_requests)

    def _rewrite_keys(self, requests: Sequence[ReviewRequest[Any]]) -> Dataset:
        from flawbench.planting.history.describe import apply_descriptions

        for model in dict.fromkeys(request.reviewer.model.name for request in requests):
            if (result := apply_descriptions(self._root, self._runner, model)).keys:
                self._runner.reporter.log_message(f"{result.lines[0]} `flawbench plant --show` lists the keys.")
        return self._reload_dataset()
