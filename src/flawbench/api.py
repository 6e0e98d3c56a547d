"""The Python API. The command line is a thin layer over `Bench`."""

from collections.abc import Callable, Sequence
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Concatenate, Literal

from flawbench.analysis.compare import Comparison, compare_runs, compare_with_baseline_run, resolve_run_name
from flawbench.analysis.gate import GateResult, evaluate_gate
from flawbench.analysis.grading import GradedRun, RunGrader
from flawbench.analysis.rulings import LabelCandidate
from flawbench.analysis.scorecard import Scorecard, build_scorecard
from flawbench.core.errors import BenchError
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import Item, Severity
from flawbench.dataset.build import SOURCES_DIRECTORY, Dataset, build_dataset, write_items
from flawbench.dataset.keys import KEYS_DIRECTORY, find_key_paths
from flawbench.dataset.origins import find_unvetted_sources
from flawbench.dataset.settings import SETTINGS_FILE, load_settings
from flawbench.inference.estimates import Spending
from flawbench.inference.lenses import DEFAULT_LENS
from flawbench.inference.models import ReviewFunction, create_function_model
from flawbench.inference.reviewer_registry import NO_RESULTS_MESSAGE, ReviewerRegistry
from flawbench.inference.runner import Runner
from flawbench.planting.locking import lock_answer_keys
from flawbench.planting.options import FixDescription, PlantResult, SamplingOptions
from flawbench.storage.labels import REAL_WORK_RULINGS, LabelStore, Ruling
from flawbench.storage.rulings import RulingStore
from flawbench.storage.run_log import RunStore
from flawbench.workflows.checklist.results import ChecklistResult
from flawbench.workflows.explain import FlawExplanation, explain_flaw
from flawbench.workflows.key_warnings import iter_key_warnings
from flawbench.workflows.loop.result import LoopResult
from flawbench.workflows.manual import (
    DEFAULT_MANUAL_MODEL,
    ImportResult,
    check_output_directory,
    export_prompts,
    export_task_prompts,
    import_replies,
    register_manual_reviewers,
)
from flawbench.workflows.overview import Overview
from flawbench.workflows.review.result import ReviewReport
from flawbench.workflows.verify.workflow import VerifyResult, verify_runs

type Names = str | Sequence[str]

DEFAULT_PROOF_TIMEOUT = 120.0
DEFAULT_LOOP_ROUNDS, DEFAULT_LOOP_ITEMS = 4, 6


def _normalize_names(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _with_keys_locked[**P, R](method: Callable[Concatenate[Bench, P], R]) -> Callable[Concatenate[Bench, P], R]:
    @wraps(method)
    def call_with_lock(bench: Bench, /, *arguments: P.args, **options: P.kwargs) -> R:
        with lock_answer_keys(bench.root, bench.reporter.log_message):
            return method(bench, *arguments, **options)

    return call_with_lock


class Bench:
    """A bench directory. Settings are read on construction; keys and sources on first use and by each `build`."""

    def __init__(self, root: str | PathLike[str] = ".", reporter: ProgressReporter | None = None) -> None:
        self.root = Path(root)
        if not self.root.is_dir():
            raise BenchError(f"There is no directory {self.root}. Check the path.")
        self.reporter = reporter or ProgressReporter()
        self.settings = load_settings(self.root)
        harmless_fields = {name: model.harmless_fields for name, model in self.settings.models.items()}
        self.registry = ReviewerRegistry(self.root, self.settings, RunStore(self.root, harmless_fields))
        self._cached_dataset: Dataset | None = None

    @property
    def dataset(self) -> Dataset:
        """The items and keys, assembled on first use."""
        if self._cached_dataset is None:
            if not find_key_paths(self.root):
                raise BenchError(
                    f"There is no bench in {self.root.resolve()}: {KEYS_DIRECTORY}/ has no keys. "
                    "Run `flawbench init` for the starter, or `flawbench init PATH` for your own work."
                )
            self._cached_dataset = build_dataset(self.root, self.settings.checklist.rules)
        return self._cached_dataset

    def add_model(self, name: str, function: ReviewFunction, version: str | None = None) -> None:
        """Register `function(prompt, documents)` as a model. With no `version`, each finished run is resampled."""
        self.registry.register_model(create_function_model(name, function, version))

    @_with_keys_locked
    def plant(self, options: SamplingOptions | None = None) -> PlantResult:
        """Sample the user's files or commits into `sources/`, and write their keys."""
        if self.settings.plant.item_format == "diff":
            from flawbench.planting.history.plant import plant_pull_requests as plant_flaws
        else:
            from flawbench.planting.plant import plant_flaws

        return self._invalidate_dataset(
            plant_flaws(self.root, self.settings, options or SamplingOptions(), self.reporter)
        )

    @_with_keys_locked
    def plant_history(self, count: int, *, repository: Path | None = None) -> PlantResult:
        """Mine real fixes from git history, without a model, until the bench has `count` of them."""
        from flawbench.planting.history.plant import plant_history

        return self._invalidate_dataset(plant_history(self.root, self.settings, count, repository, self.reporter))

    @_with_keys_locked
    def refresh_sources(self, *, force: bool = False, dry_run: bool = False) -> PlantResult:
        """Update sources from the user's files. Without `force`, skip those whose manual keys would become stale."""
        from flawbench.planting.refresh import refresh_sources

        return self._invalidate_dataset(refresh_sources(self.root, self.settings, self.reporter, force, dry_run))

    @_with_keys_locked
    def draft_flaws(
        self,
        model: str,
        spending: Spending | None = None,
        *,
        judge: str | None = None,
        probe: str | None = None,
        lens: str = DEFAULT_LENS,
    ) -> PlantResult:
        """Have `model` propose flaws, and keep those that `judge` confirms: by default `[judge] model`, or `model`.

        With `probe`, ask for subtler flaws, and keep only those that this model misses with `lens`.
        """
        from flawbench.workflows.draft.workflow import DraftRoles, draft_flaws

        roles = DraftRoles(
            self.registry.get_model(model),
            self.registry.get_model(judge or self.settings.judge.model or model),
            self.registry.get_reviewer(probe, lens) if probe else None,
        )
        return self._invalidate_dataset(draft_flaws(self.root, self.settings, self._create_runner(spending), roles))

    def format_flaws(self) -> list[str]:
        """Return the lines of `plant --show`. With no keys yet, they show what `plant` would write."""
        from flawbench.planting.listing import format_flaw_list

        self._reload_dataset(Spending(dry_run=True))
        lines = format_flaw_list(self.dataset.items)
        if self._needs_planting():
            self._cached_dataset = None
            lines.append("This is a preview. `flawbench plant` writes these keys.")
        return lines

    @_with_keys_locked
    def describe_flaws(self, model: str, spending: Spending | None = None) -> PlantResult:
        """Have `model` write `expect`, `keywords`, a class and anchors for the keys derived from a commit or pair."""
        from flawbench.planting.history.describe import describe_flaws

        return self._invalidate_dataset(describe_flaws(self.root, self._create_runner(spending), model))

    @_with_keys_locked
    def plant_commit(
        self,
        revision: Names,
        description: FixDescription | None = None,
        *,
        repository: Path | None = None,
        file: str | None = None,
        context: bool = False,
    ) -> PlantResult:
        """Turn each commit or range into flaws. A file item is `file`, by default the most changed code file."""
        from flawbench.planting.history.plant import plant_commits

        revisions, description = _normalize_names(revision), description or FixDescription()
        return self._invalidate_dataset(
            plant_commits(self.root, self.settings, revisions, description, repository, file, context)
        )

    @_with_keys_locked
    def plant_pair(
        self, bad: str | PathLike[str], good: str | PathLike[str], description: FixDescription | None = None
    ) -> PlantResult:
        """Turn the difference between the files `bad` and `good` into a flaw."""
        from flawbench.planting.history.fixes import plant_pair

        return self._invalidate_dataset(plant_pair(self.root, Path(bad), Path(good), description or FixDescription()))

    @_with_keys_locked
    def build(self, *, prove: bool = False, timeout: float = DEFAULT_PROOF_TIMEOUT) -> Dataset:
        """Write `items/` and `controls/`, planting first if there are no keys.

        With `prove`, first run the keys' tests, each for at most `timeout` seconds.
        """
        if prove:
            from flawbench.planting import proofs

            self._plant_if_no_keys()
            self.reporter.log_message("\n".join(proofs.prove_flaws(self.root, self.settings, timeout, self.reporter)))
        self._reload_dataset()
        write_items(self.root, self.dataset)
        for warning in iter_key_warnings(self.root, self.dataset):
            self.reporter.log_message(warning)
        return self.dataset

    def run(
        self,
        models: Names = (),
        lenses: Names = (),
        *,
        repeats: int | None = None,
        fresh: bool = False,
        judge: str | Literal[False] | None = None,
        spending: Spending | None = None,
    ) -> Scorecard:
        """Rebuild the items, request the missing reviews of each of `models` with each of `lenses`, and score them.

        `judge` describes weak keys and rules on what is open. It defaults to `[judge] model`, or else to a model of
        this run. False sends only the reviews.
        """
        return self.run_with_overview(
            models, lenses, repeats=repeats, fresh=fresh, judge=judge, spending=spending
        ).scorecard

    def run_with_overview(
        self,
        models: Names = (),
        lenses: Names = (),
        *,
        repeats: int | None = None,
        fresh: bool = False,
        judge: str | Literal[False] | None = None,
        spending: Spending | None = None,
    ) -> Overview:
        """Like `run`, and also return the gate's decisions and the panel advice for the reviewers of this run."""
        from flawbench.workflows.run import execute_runs, plan_runs
        from flawbench.workflows.verify.judged_run import JudgedRun

        spending, models, lenses = spending or Spending(), _normalize_names(models), _normalize_names(lenses)
        self._reload_dataset(spending)
        reviewers = self.registry.get_reviewers(models, lenses)
        if not spending.dry_run:
            write_items(self.root, self.dataset)
        runner, is_complete = self._create_runner(spending), True
        planned_runs = plan_runs(runner, reviewers, self.dataset, repeats, fresh)
        if judge is False:
            execute_runs(runner, planned_runs)
        else:
            judged_run = JudgedRun(
                self.root, runner, self.build, self._create_grader, judge or self.settings.judge.model
            )
            is_complete = judged_run.execute_runs(planned_runs)
        run_grader = self._create_grader()
        result = Overview(self.root, self.settings, self.registry, run_grader, self.reporter, models, lenses)
        result.graded_runs = [run_grader.grade_run(planned.run_selection) for planned in planned_runs]
        result.scorecard = Scorecard(build_scorecard(result.graded_runs).reviewers, is_complete)
        return result

    def verify(
        self,
        models: Names = (),
        lenses: Names = (),
        *,
        judge: str | None = None,
        execute: bool = False,
        verify_all: bool = False,
        spending: Spending | None = None,
    ) -> VerifyResult:
        """Have `judge` rule on the unresolved catches and unverified flags of the latest runs, and save the rulings.

        With `execute`, also test findings on code in a sandbox. With `verify_all`, never verify only a sample.
        """
        if not (run_selections := self.registry.select_latest_runs(_normalize_names(models), _normalize_names(lenses))):
            raise BenchError(NO_RESULTS_MESSAGE)
        return verify_runs(
            self.root,
            self.dataset.keys,
            self._create_runner(spending),
            self._create_grader,
            run_selections,
            self.settings.gate,
            judge=judge or self.settings.judge.model,
            execute=execute,
            is_sampled=not verify_all,
        )

    def export_prompts(
        self,
        output_directory: str | PathLike[str],
        model: str = DEFAULT_MANUAL_MODEL,
        lenses: Names = (),
        *,
        repeats: int | None = None,
        fresh: bool = False,
    ) -> list[list[Path]]:
        """Write the prompts that the manual reviewer `model` has not answered, and return their paths by batch.

        If another command saved task prompts for `model`, reviews are written only with `lenses`, `repeats` or `fresh`.
        """
        reviewers = register_manual_reviewers(self.registry, self.settings, model, _normalize_names(lenses))
        run_store, directory = self.registry.run_store, Path(output_directory)
        check_output_directory(directory)
        batches = export_task_prompts(self.root, run_store, model, directory)
        if batches and not (lenses or repeats or fresh):
            return batches
        return batches + export_prompts(self._create_runner(), reviewers, self.build(), directory, repeats, fresh)

    def import_replies(self, paths: Sequence[str | PathLike[str]], note: str | None = None) -> ImportResult:
        """Save and score the replies to exported prompts in `paths`. `note` is displayed with the scorecard."""
        return import_replies(
            self.root, self.registry.run_store, self._create_grader, list(map(Path, paths)), note, self.reporter
        )

    def scorecard(self, models: Names = (), lenses: Names = ()) -> Scorecard:
        """Grade the saved replies against the current keys and labels. Calls no model."""
        return build_scorecard(self._grade_latest_runs(self._create_grader(), models, lenses))

    def build_overview(
        self, models: Names = (), lenses: Names = (), judge: str | None = None, spending: Spending | None = None
    ) -> Overview:
        """Return the scorecard, the panel advice and the latest other results. Calls no model except `judge`."""
        models, lenses = _normalize_names(models), _normalize_names(lenses)
        run_grader = self._create_grader()
        result = Overview(self.root, self.settings, self.registry, run_grader, self.reporter, models, lenses)
        if self.registry.has_run(models, lenses) or not (result.checklists or result.loop):
            result.graded_runs = self._grade_latest_runs(run_grader, models, lenses)
            result.scorecard = build_scorecard(result.graded_runs)
        if judge:
            from flawbench.workflows.judge import apply_judge

            runner = self._create_runner(spending)
            result.scorecard = apply_judge(self.root, result.scorecard, result.graded_runs, run_grader, runner, judge)
        return result

    def explain_flaw(self, flaw: str, models: Names = (), lenses: Names = ()) -> FlawExplanation:
        """Return why each latest review did or did not catch `flaw`, an id or SOURCE:ID. Calls no model."""
        models, lenses = _normalize_names(models), _normalize_names(lenses)
        return explain_flaw(self.dataset.items, self._create_grader, self.registry, flaw, models, lenses)

    def label_finding(
        self,
        finding: str,
        ruling: Ruling,
        models: Names = (),
        lenses: Names = (),
        *,
        flaw: str | None = None,
        note: str | None = None,
        share: bool = False,
    ) -> Path:
        """Record `ruling` on the finding with the id `finding`. Return the labels file, relative to the bench."""
        from flawbench.workflows.label import label_real_finding

        if ruling in REAL_WORK_RULINGS:
            return label_real_finding(self.root, finding, ruling, note, share)
        return self.label_findings([(finding, ruling)], models, lenses, flaw=flaw, note=note)

    def label_findings(
        self,
        rulings: Sequence[tuple[str, Ruling]],
        models: Names = (),
        lenses: Names = (),
        *,
        flaw: str | None = None,
        note: str | None = None,
    ) -> Path:
        """Record each (finding, ruling) on the bench's reviews, or none if any is invalid. Return the labels file."""
        from flawbench.workflows.label import label_bench_findings

        run_grader = self._create_grader()
        graded_runs = self._grade_latest_runs(run_grader, models, lenses)
        return label_bench_findings(run_grader, graded_runs, rulings, flaw, note)

    def find_label_candidates(self, models: Names = (), lenses: Names = ()) -> list[LabelCandidate]:
        """Return the close calls and the unlabelled flags on controls, in the order in which to label them."""
        from flawbench.workflows.label import collect_label_candidates

        run_grader = self._create_grader()
        return collect_label_candidates(run_grader, self._grade_latest_runs(run_grader, models, lenses))

    def label_candidate(self, candidate: LabelCandidate, *, is_correct: bool) -> None:
        """Record whether the finding of `candidate` names its flaw or, on a control, a real defect."""
        from flawbench.workflows.label import record_candidate_ruling

        record_candidate_ruling(self.root, candidate, is_correct)

    def gate(self, model: str, lens: str = DEFAULT_LENS) -> GateResult:
        """Decide from saved replies whether `model` with `lens` may comment. Calls no model."""
        return evaluate_gate(
            self.registry, self._create_grader(), self.registry.get_reviewer(model, lens), self.settings.gate
        )

    def compare(self, a: str, b: str | None = None) -> Comparison:
        """Compare the run `b` against `a`. With no `b`, compare the latest run of `a` against its previous one."""
        if not b:
            return compare_with_baseline_run(self.registry, self._create_grader(), a)
        return compare_runs(self._create_grader(), *(resolve_run_name(self.registry, name) for name in (a, b)))

    def review(
        self,
        paths: str | Path | Sequence[str | Path] = (),
        models: Names = (),
        lenses: Names = (),
        *,
        diff: str | None = None,
        context: Names = (),
        untracked: bool = False,
        change: str | None = None,
        max_rounds: int | None = None,
        agree: int | None = None,
        fail_on: Severity | None = None,
        advisory: bool = False,
        show_all: bool = False,
        execute: bool = False,
        spending: Spending | None = None,
    ) -> ReviewReport:
        """Review `paths`, or the changes since the revision `diff`, with the reviewers that pass the gate."""
        from flawbench.workflows.review.request import ReviewContext, ReviewOptions
        from flawbench.workflows.review.workflow import ReviewSession

        runner = self._create_runner(spending)
        options = ReviewOptions(
            paths=[paths] if isinstance(paths, str | Path) else paths,
            models=_normalize_names(models),
            lenses=_normalize_names(lenses),
            diff=diff,
            context=_normalize_names(context),
            untracked=untracked,
            change=change,
            max_rounds=max_rounds,
            agree=agree,
            fail_on=fail_on,
            advisory=advisory,
            show_all=show_all,
            execute=execute,
        )
        review_context = ReviewContext(
            self.root, self.settings, self.registry, self._create_grader(), self.gate, runner
        )
        return ReviewSession(review_context, options).run_review()

    def checklist(
        self,
        model: str,
        lens: str = "checklist",
        *,
        repeats: int | None = None,
        probes: Names = (),
        save_baseline: bool = False,
        spending: Spending | None = None,
    ) -> ChecklistResult:
        """Test each rule of `lens` on its pairs, requesting only the reviews needed to decide its status."""
        from flawbench.workflows.checklist.workflow import run_checklist

        self._reload_dataset(spending)
        return run_checklist(
            self.root,
            self.registry,
            self._create_runner(spending),
            self._create_grader(),
            self.settings,
            model=model,
            lens=lens,
            repeats=repeats,
            probe_names=_normalize_names(probes),
            update_baseline=save_baseline,
        )

    def add_rule_ids(self, lens: str = "checklist", *, dry_run: bool = False) -> list[str]:
        """Write stable ids onto the plain bullets of `lens`, and return those lines."""
        from flawbench.workflows.checklist.workflow import assign_rule_ids

        items = self.dataset.items if find_key_paths(self.root) else ()
        return assign_rule_ids(self.root, self.registry.run_store, items, lens, write=not dry_run)

    def loop(
        self,
        model: str,
        fixer: str | None = None,
        paths: Names = (),
        *,
        lens: str = DEFAULT_LENS,
        rounds: int = DEFAULT_LOOP_ROUNDS,
        items: int = DEFAULT_LOOP_ITEMS,
        controls: int = 0,
        arms: Names = (),
        contract: str | Path | None = None,
        fresh: bool = False,
        spending: Spending | None = None,
    ) -> LoopResult:
        """Alternate reviews and fixes on copies of `paths`, or else of bench items. `fixer` defaults to `model`."""
        from flawbench.workflows.loop.workflow import LoopOptions, run_loop

        if not paths:
            self._reload_dataset(spending)
        bench_items = self.dataset.items if find_key_paths(self.root) or not paths else ()
        options = LoopOptions(_normalize_names(paths), rounds, items, controls, _normalize_names(arms), contract, fresh)
        runner, reviewer = self._create_runner(spending), self.registry.get_reviewer(model, lens)
        return run_loop(self.root, self.settings, runner, reviewer, fixer or model, bench_items, options)

    def _create_grader(self, items: Sequence[Item] | None = None) -> RunGrader:
        items = self.dataset.items if items is None else items
        unvetted_sources = find_unvetted_sources(self.root, self.dataset.keys)
        return RunGrader(
            items, LabelStore(self.root), self.settings.min_severity, RulingStore(self.root), unvetted_sources
        )

    def _create_runner(self, spending: Spending | None = None) -> Runner:
        return Runner(
            self.root, self.registry.run_store, self.registry.get_model, spending or Spending(), self.reporter
        )

    def _grade_latest_runs(self, run_grader: RunGrader, models: Names, lenses: Names) -> list[GradedRun]:
        """Grade the latest run of each selected reviewer. Empty `models` or `lenses` select all."""
        if not (run_selections := self.registry.select_latest_runs(_normalize_names(models), _normalize_names(lenses))):
            raise BenchError(NO_RESULTS_MESSAGE)
        graded_runs = []
        with self.reporter.track_progress("Grading", len(run_selections)) as advance:
            for run_selection in run_selections:
                graded_runs.append(run_grader.grade_run(run_selection))
                advance("")
        return graded_runs

    def _invalidate_dataset(self, result: PlantResult) -> PlantResult:
        """Drop the cached dataset, whose keys planting has changed, and return `result`."""
        self._cached_dataset = None
        return result

    def _needs_planting(self) -> bool:
        is_initialized = (self.root / SETTINGS_FILE).exists() or (self.root / SOURCES_DIRECTORY).is_dir()
        return is_initialized and not find_key_paths(self.root)

    def _plant_if_no_keys(self) -> None:
        if self._needs_planting():
            self.reporter.log_message("\n".join(self.plant().lines))

    @_with_keys_locked
    def _reload_dataset(self, spending: Spending | None = None) -> None:
        from flawbench.planting.plant import sync_keys_with_settings

        is_dry_run = bool(spending and spending.dry_run)
        if is_dry_run and self._needs_planting():
            from flawbench.planting.preview import preview_dataset

            self._cached_dataset = preview_dataset(self.root, self.settings, self.reporter)
            return
        self._plant_if_no_keys()
        self._cached_dataset = None
        if not is_dry_run and sync_keys_with_settings(self.root, self.settings, self.dataset.keys, self.reporter):
            self._cached_dataset = None
        for note in self.dataset.notes:
            self.reporter.log_message(note)
