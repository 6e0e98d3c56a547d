"""Sends a judge's requests and saves its rulings: first on catches, whose misses become flags, then on flags."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from flawbench.analysis.assessment import VERDICT_ONLY_FINDING, FlagRulingIndex
from flawbench.analysis.gate import select_pooled_samples
from flawbench.analysis.grading import GradedReview, RunGrader
from flawbench.analysis.scorecard import Scorecard, build_scorecard
from flawbench.core.errors import BenchError, DryRun
from flawbench.core.formatting import format_count
from flawbench.core.languages import is_prose
from flawbench.core.records import REVIEWER_CAUSES, Finding, Item, KeyFile, NoVerdict, Record
from flawbench.dataset.settings import GateSettings
from flawbench.inference.lenses import Lens
from flawbench.inference.models import Model
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.runner import ReviewRequest, Runner
from flawbench.storage.rulings import Question, StoredRuling, create_execution_ruling
from flawbench.storage.run_selection import RunSelection
from flawbench.workflows.verify.cases import Answers, JudgeContext, JudgeRequest
from flawbench.workflows.verify.catches import CATCH_LENS, create_catch_requests, create_estimated_catch_requests
from flawbench.workflows.verify.flags import FLAG_LENS, FlagScope, create_estimated_flag_requests, create_flag_requests
from flawbench.workflows.verify.judges import can_follow_prompt, select_default_judge

_QUESTIONS: tuple[Question, ...] = ("catch", "flag")


class VerifyResult(Record, frozen=True):
    scorecard: Scorecard
    ruling_count: int  # saved by this call, without probes
    complete: bool  # every request has a usable reply, and the judge passed calibration


class Verifier:
    """One judge, for the reviews of `run_selections`."""

    def __init__(
        self,
        runner: Runner,
        create_grader: Callable[[], RunGrader],
        model: Model,
        run_selections: Sequence[RunSelection],
        *,
        is_requested: bool,
        is_sampled: bool = True,
    ) -> None:
        """`is_requested` is true if the user asked for rulings. Otherwise only what `run` leaves open is sent."""
        self.model, self.run_selections = model, run_selections
        self.ruling_count, self.is_complete = 0, True
        self._runner, self._create_grader = runner, create_grader
        self._is_requested, self._is_sampled = is_requested, is_sampled

    def find_sources(self, items: Sequence[Item] | None = None) -> set[str]:
        """Return the sources that the judge may be shown: those that its reviewers read."""
        items = self._create_grader().items if items is None else items
        return {item.source for item in items if any(run.scope.covers_item(item) for run in self.run_selections)}

    def _create_context(self, run_grader: RunGrader, question: Question) -> JudgeContext:
        lens = CATCH_LENS if question == "catch" else FLAG_LENS
        return JudgeContext(Reviewer(self.model, lens), question, run_grader.rulings)

    def _create_scope(self, run_grader: RunGrader) -> FlagScope:
        sources = self.find_sources(run_grader.items)
        sources = sources if self._is_requested else sources & run_grader.unvetted_sources
        return FlagScope(sources=sources, is_requested=self._is_requested, is_sampled=self._is_sampled)

    def _grade_reviews(self, run_grader: RunGrader) -> list[list[GradedReview]]:
        return [run_grader.grade_run(run).reviews for run in self.run_selections if run.plans]

    def create_due_requests(
        self, run_grader: RunGrader, reviews_by_run: Sequence[Sequence[GradedReview]], question: Question
    ) -> list[JudgeRequest]:
        """Return the requests on `question` that the reviews need, given the saved rulings. Sends nothing."""
        context = self._create_context(run_grader, question)
        if question == "flag":
            return create_flag_requests(run_grader, reviews_by_run, context, self._create_scope(run_grader))
        sources, reviews = self.find_sources(run_grader.items), list(chain.from_iterable(reviews_by_run))
        return create_catch_requests(run_grader, reviews, context, sources, is_requested=self._is_requested)

    def estimate_requests(self, unreviewed_items: Sequence[Item] = ()) -> list[ReviewRequest[Answers]]:
        """Return the due requests, and substitutes for those that reviews of `unreviewed_items` will probably need."""
        run_grader = self._create_grader()
        sources = self.find_sources(unreviewed_items)
        reviews_by_run = [
            [graded for graded in reviews if graded.item.source not in sources]
            for reviews in self._grade_reviews(run_grader)
        ]
        due = [
            entry for question in _QUESTIONS for entry in self.create_due_requests(run_grader, reviews_by_run, question)
        ]
        due = [entry for entry in due if entry.request.item.source not in sources]
        due += create_estimated_catch_requests(run_grader.items, self._create_context(run_grader, "catch"), sources)
        flag_sources = sources & self._create_scope(run_grader).sources
        due += create_estimated_flag_requests(run_grader.items, self._create_context(run_grader, "flag"), flag_sources)
        return self.drop_futile_requests([entry.request for entry in due])

    def verify_runs(self, *, is_cost_confirmed: bool) -> None:
        """Send the due requests, and save the rulings."""
        reviews_by_run: list[list[GradedReview]] | None = None
        for question in _QUESTIONS:
            if reviews_by_run is None:
                run_grader = self._create_grader()
                reviews_by_run = self._grade_reviews(run_grader)
            due = self.create_due_requests(run_grader, reviews_by_run, question)
            if requests := self.drop_futile_requests([entry.request for entry in due]):
                if not is_cost_confirmed and self.model.name not in self._runner.stop_reasons:
                    self._runner.confirm_cost(requests)
                self._runner.execute_requests(requests)
            rulings: list[StoredRuling] = []
            for entry, result in zip(due, self._runner.get_results([entry.request for entry in due]), strict=True):
                if isinstance(result.outcome, NoVerdict):
                    self.is_complete = False
                else:
                    rulings += entry.create_rulings(result.outcome)
            run_grader.rulings.add_rulings(rulings)
            if rulings:  # they change the grades
                reviews_by_run = None
            self.ruling_count += sum(ruling.expected is None for ruling in rulings)
            if self.model.backend == "hand" and not self.is_complete:
                return  # these replies would change the prompts on flags
        calibrations = (self._create_context(run_grader, question).calibration for question in _QUESTIONS)
        self.is_complete &= all(calibration.passed for calibration in calibrations if calibration)

    def drop_futile_requests[T](self, requests: list[ReviewRequest[T]]) -> list[ReviewRequest[T]]:
        """Return [] if nobody asked for this judge, and all its earlier replies to `requests` were its own failures."""
        if self._is_requested:
            return requests
        outcomes = [result.outcome for result in self._runner.get_results(requests) if result.attempts]
        is_futile = all(isinstance(outcome, NoVerdict) and outcome.cause in REVIEWER_CAUSES for outcome in outcomes)
        return [] if outcomes and is_futile else requests


def assign_judges(
    runner: Runner, run_selections: Sequence[RunSelection], judge: str | None
) -> list[tuple[Model, list[RunSelection]]]:
    """Group `run_selections` by their judge: `judge`, or else a model of these runs. Runs with none are omitted."""
    if judge:
        return [(runner.get_model(judge), list(run_selections))]
    run_logs = [run_selection.run_log for run_selection in run_selections]
    models = {name: runner.get_model(name) for name in dict.fromkeys(run_log.version.model for run_log in run_logs)}
    # A name whose settings were removed would resolve to a provider that the user never named.
    candidates = [
        model
        for model in models.values()
        if any(
            (log.version.model, log.version.backend, log.version.settings)
            == (model.name, model.backend, model.identity)
            for log in run_logs
        )
        and can_follow_prompt(model, run_logs)
    ]
    selections_by_judge = defaultdict(list)
    for run_selection in run_selections:
        if selected := select_default_judge(models[run_selection.run_log.version.model], candidates):
            selections_by_judge[selected.name].append(run_selection)
    return [(models[name], selections) for name, selections in selections_by_judge.items()]


def verify_runs(
    root: Path,
    keys: Sequence[KeyFile],
    runner: Runner,
    create_grader: Callable[[], RunGrader],
    run_selections: Sequence[RunSelection],
    gate_settings: GateSettings,
    *,
    judge: str | None,
    execute: bool,
    is_sampled: bool,
) -> VerifyResult:
    """Have a judge rule on what is open in `run_selections` and, with `execute`, test the findings on code."""
    if execute:
        from flawbench.workflows.execution.workflow import require_sandbox

        require_sandbox()
    pooled_selections = [_add_pooled_samples(runner, run, gate_settings) for run in run_selections]
    if not (assignments := assign_judges(runner, pooled_selections, judge)):
        raise BenchError(
            "No selected reviewer can act as a judge. Add `--judge MODEL`, or set `[judge] model` in bench.toml."
        )
    verifiers = [
        Verifier(runner, create_grader, model, selections, is_requested=True, is_sampled=is_sampled)
        for model, selections in assignments
    ]
    requests = [request for verifier in verifiers for request in verifier.estimate_requests()]
    try:
        runner.confirm_cost(requests)
    except DryRun as estimate:
        lines = [str(estimate)]
        for verifier in verifiers if execute else ():
            try:
                _execute_findings(root, keys, runner, create_grader(), verifier)
            except DryRun as execution_estimate:
                lines.append(f"For --execute: {execution_estimate}")
        raise DryRun("\n".join(lines)) from None
    for verifier in verifiers:
        verifier.verify_runs(is_cost_confirmed=bool(requests))
        if execute and (verifier.is_complete or verifier.model.backend != "hand"):
            _execute_findings(root, keys, runner, create_grader(), verifier)
    run_grader = create_grader()
    return VerifyResult(
        build_scorecard([run_grader.grade_run(run_selection) for run_selection in run_selections]),
        sum(verifier.ruling_count for verifier in verifiers),
        all(verifier.is_complete for verifier in verifiers),
    )


def _add_pooled_samples(runner: Runner, run_selection: RunSelection, gate_settings: GateSettings) -> RunSelection:
    """Add the earlier samples that the gate counts, since what is open in them keeps its decision provisional."""
    version = run_selection.run_log.version
    reviewer = Reviewer(runner.get_model(version.model), Lens(version.lens, ""))
    pooled_samples = select_pooled_samples(run_selection.run_log, reviewer, gate_settings).samples
    return replace(run_selection, samples=tuple(sorted({*run_selection.samples, *pooled_samples})))


def _execute_findings(
    root: Path,
    keys: Sequence[KeyFile],
    runner: Runner,
    run_grader: RunGrader,
    verifier: Verifier,
) -> None:
    """Test each distinct finding on code that no label, key or earlier test has decided, and save the results."""
    from flawbench.workflows.execution.bench_claims import execute_bench_findings

    model = verifier.model.name
    queued = FlagRulingIndex()
    findings: list[tuple[Item, Finding]] = []
    reviews = [
        graded for selection in verifier.run_selections for graded in run_grader.grade_run(selection).sampled_reviews
    ]
    for graded in sorted(reviews, key=lambda graded: graded.item.control != "own"):
        item = graded.item
        for assessment in () if is_prose(item.source) else graded.assessments:
            finding = assessment.finding
            is_decided = assessment.status != "unverified" and assessment.authority != "judge"
            if (
                not is_decided
                and finding != VERDICT_ONLY_FINDING
                and not run_grader.assessor.find_flag_ruling(item, finding, queued)
            ):
                queued.add_ruling(create_execution_ruling(item, finding, is_real=None, model=model, evidence=""))
                findings.append((item, finding))
    results = execute_bench_findings(root, keys, runner, model, findings)
    rulings = [
        create_execution_ruling(
            item,
            finding,
            is_real=result.outcome == "confirmed",
            model=model,
            evidence=f"{result.reason}\n\n{result.test}",
        )
        for (item, finding), result in zip(findings, results, strict=True)
        if result.outcome != "inconclusive"
    ]
    run_grader.rulings.add_rulings(rulings)
    verifier.ruling_count += len(rulings)
    verifier.is_complete &= not any(result.is_incomplete for result in results)
    for reason, count in Counter(result.reason for result in results if result.outcome == "inconclusive").items():
        runner.reporter.log_message(f"Execution proved nothing about {format_count(count, 'finding')}: {reason}")
