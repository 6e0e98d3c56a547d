"""All saved results, for `report`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from flawbench.analysis.gate import GateResult, evaluate_gate, get_lens_argument
from flawbench.analysis.grading import GradedRun, RunGrader
from flawbench.analysis.panel import PanelRecommendation, recommend_panel
from flawbench.analysis.scorecard import Scorecard
from flawbench.core.errors import BenchError
from flawbench.core.progress import ProgressReporter
from flawbench.dataset.settings import Settings
from flawbench.inference.reviewer_registry import ReviewerRegistry, is_selected
from flawbench.workflows.checklist.results import ChecklistResult
from flawbench.workflows.checklist.workflow import load_saved_checklists
from flawbench.workflows.detailed_report import DetailedReport, build_detailed_report
from flawbench.workflows.loop.latest import load_latest_loop
from flawbench.workflows.loop.result import LoopResult
from flawbench.workflows.review.feedback import AcceptanceRate, FeedbackStore


@dataclass
class Overview:
    """The scorecard and the other results, which are computed on first use because not every format includes them."""

    root: Path
    settings: Settings
    registry: ReviewerRegistry
    run_grader: RunGrader
    reporter: ProgressReporter
    models: Sequence[str]
    lenses: Sequence[str]
    graded_runs: Sequence[GradedRun] = ()  # empty if only `checklist` or `loop` has run
    scorecard: Scorecard = field(default_factory=lambda: Scorecard([]))

    @cached_property
    def panel(self) -> PanelRecommendation:
        return recommend_panel(self.graded_runs, self.scorecard, self.run_grader, self.settings.gate)

    @cached_property
    def gates(self) -> list[GateResult | None]:
        """The gate's result for each of `graded_runs`, or None if its model or lens can no longer be loaded."""
        return list(map(self._evaluate_gate, self.graded_runs))

    def _evaluate_gate(self, graded_run: GradedRun) -> GateResult | None:
        model = graded_run.run_selection.run_log.version.model
        try:
            reviewer = self.registry.get_reviewer(model, get_lens_argument(graded_run))
        except BenchError:
            return None
        return evaluate_gate(self.registry, self.run_grader, reviewer, self.settings.gate)

    @cached_property
    def checklists(self) -> list[ChecklistResult]:
        return list(
            load_saved_checklists(self.root, self.registry, self.run_grader, self.settings, self.models, self.lenses)
        )

    @cached_property
    def loop(self) -> LoopResult | None:
        result = load_latest_loop(self.root)
        return result if result and is_selected(result.model, result.lens, self.models, self.lenses) else None

    @cached_property
    def acceptance_rates(self) -> list[AcceptanceRate]:
        return FeedbackStore(self.root).compute_acceptance_rates()

    @cached_property
    def detailed_report(self) -> DetailedReport:
        return build_detailed_report(
            self.root,
            self.run_grader,
            self.graded_runs,
            self.scorecard,
            self.gates,
            self.settings.gate,
            self.reporter,
        )
