"""Run the `checklist` command, and recompute stored checks for reports."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from flawbench.analysis.grading import RunGrader
from flawbench.core.errors import BenchError, suggest_value
from flawbench.core.records import Item
from flawbench.dataset.settings import Settings
from flawbench.dataset.starter import get_starter_directory
from flawbench.inference.lenses import find_lens_file, load_lens
from flawbench.inference.reviewer_registry import OUTDATED_NOTE, ReviewerRegistry, is_selected
from flawbench.inference.runner import Runner
from flawbench.storage.run_log import RunStore
from flawbench.storage.scope import Scope
from flawbench.workflows.checklist import lint, probes
from flawbench.workflows.checklist.baseline import (
    find_conflicting_lens,
    get_baseline_path,
    load_baseline,
    save_baseline,
    warn_about_orphaned_baselines,
)
from flawbench.workflows.checklist.evaluation import (
    create_evaluator,
    evaluate_checklist,
    get_passing_outcome,
    has_incomplete_rule,
)
from flawbench.workflows.checklist.history import CheckRecord, HistoryEntry, load_history, save_check, select_samples
from flawbench.workflows.checklist.pairs import Corpus, build_corpus, collect_referenced_ids
from flawbench.workflows.checklist.results import ChecklistResult, LeaveOneOutResult, Probe, RuleResult
from flawbench.workflows.checklist.rounds import Experiment, confirm_first_round, run_experiments
from flawbench.workflows.checklist.rules import normalize_rule_id, parse_rules
from flawbench.workflows.run import check_repeats


def run_checklist(
    root: Path,
    registry: ReviewerRegistry,
    runner: Runner,
    run_grader: RunGrader,
    settings: Settings,
    *,
    model: str,
    lens: str,
    repeats: int | None,
    probe_names: Collection[str],
    update_baseline: bool,
) -> ChecklistResult:
    """Test each rule of `lens` on its pairs with `model`, and compare the statuses with the baseline.

    `repeats` replaces the sequential test with a fixed count. `probe_names` selects the probes to run.
    `update_baseline` saves the statuses as the new baseline.
    """
    check_repeats(repeats)
    if unknown_probe := next((name for name in probe_names if name not in get_args(Probe)), None):
        raise BenchError(f"There is no probe `{unknown_probe}`. {suggest_value(unknown_probe, get_args(Probe))}")
    reviewer, lens_path = registry.get_reviewer(model, lens), find_lens_file(root, lens)
    lens_name = reviewer.lens.name
    rules = parse_rules(reviewer.lens.text, str(lens_path), collect_referenced_ids(run_grader.items, reviewer.scope))
    if not rules:
        hint = f" To give its bullets stable ids: flawbench checklist --lens {lens} --add-ids"
        raise BenchError(
            f"{lens_path} has no rules. A rule is a list item or heading that starts with an id, such as `- [2b] …`."
            + (hint if lint.find_plain_bullets(reviewer.lens, rules) else "")
        )
    run_log, old_baseline = runner.get_run_log(reviewer), load_baseline(root, lens_name, model)
    if conflicting_path := find_conflicting_lens(root, lens_name, reviewer.lens.path):
        raise BenchError(
            f"{get_baseline_path(lens_name)} is the baseline of {conflicting_path}, not of {lens_path}. "
            "Rename one of the two checklist files."
        )
    history = load_history(root, registry.run_store)
    checked_paths = {entry.run_log.version.lens: entry.check.lens_path for entry in history}
    orphan_warnings = list(warn_about_orphaned_baselines(root, lens_name, checked_paths))
    if orphan_warnings and not (
        old_baseline or update_baseline
    ):  # otherwise renaming a checklist would disable its baseline
        raise BenchError(*orphan_warnings, f"{lens_path} has no {get_baseline_path(lens_name)}, so it was not checked.")
    lens_history = [entry for entry in history if entry.run_log.version.lens == lens_name]
    last_check = next((entry.check for entry in reversed(lens_history) if entry.run_log is run_log), None)
    check = CheckRecord(
        samples=select_samples(run_log, reviewer, last_check),
        repeats=repeats,
        rules=tuple(rules),
        scope=reviewer.scope,
        lens_path=reviewer.lens.path,
    )
    if old_baseline:
        old_texts = {rule_id: rule.text for rule_id, rule in old_baseline.rules.items()}
    else:
        old_texts = _find_previous_rule_texts(lens_history, check)
    warnings = [*lint.lint_checklist(lens_path, reviewer.lens, rules, old_texts), *orphan_warnings]
    corpus = build_corpus(run_grader.items, rules, reviewer.scope)
    main = Experiment(reviewer, create_evaluator(run_log, check, corpus, run_grader), corpus.sides)

    no_item = [probes.create_no_item_experiment(runner, main)] if "no-item" in probe_names else []
    leave_one_out = (
        list(probes.create_leave_one_out_experiments(runner, main)) if "leave-one-out" in probe_names else []
    )
    confirm_first_round(runner, [main, *no_item, *leave_one_out], warnings)
    last_entry = next((entry for entry in reversed(lens_history) if entry.run_log.version.model == model), None)
    # An unchanged check is not saved again, so that a rerun leaves the working tree clean.
    if not last_entry or last_entry.run_log is not run_log or replace(last_entry.check, timestamp=0) != check:
        save_check(run_log, check, runner.reporter.log_message)
    run_experiments(runner, [main, *no_item])
    if check.is_unversioned and not any(main.plan_requests()):
        save_check(run_log, replace(check, finished=True), runner.reporter.log_message)

    result, new_baseline = evaluate_checklist(
        main.evaluator, check, corpus, old_baseline, settings.checklist.quarantine
    )
    result = replace(result, notes=[*warnings, *result.notes, *runner.stop_reasons.values()])
    if update_baseline and has_incomplete_rule(result.rules):
        note = "The run is incomplete, so the baseline was not saved."
        result = replace(result, outcome="incomplete", notes=[*result.notes, note])
    elif update_baseline:
        baseline_path = save_baseline(root, result.lens, new_baseline)
        result = replace(result, outcome=get_passing_outcome(result.rules), saved_baseline=baseline_path)
    if no_item:
        result = replace(result, no_item=probes.evaluate_no_item(no_item[0]))
    if leave_one_out:
        result = replace(result, leave_one_out=_run_leave_one_out(runner, main, corpus, result.rules))
    probe_results = (result.no_item, *(result.leave_one_out or ()))
    has_incomplete_probe = any(not probe_result.complete for probe_result in probe_results if probe_result)
    return replace(result, outcome="incomplete") if result.outcome != "failed" and has_incomplete_probe else result


def _find_previous_rule_texts(lens_history: Sequence[HistoryEntry], check: CheckRecord) -> dict[str, str]:
    """Map rule id to text for the latest check in `lens_history` whose rules differ from those of `check`."""
    rules = next((entry.check.rules for entry in reversed(lens_history) if entry.check.rules != check.rules), ())
    return {rule.id: rule.text for rule in rules}


def _run_leave_one_out(
    runner: Runner, main: Experiment, corpus: Corpus, main_results: Sequence[RuleResult]
) -> list[LeaveOneOutResult]:
    # Created again, because the sides that fail in `main` were unknown when the cost was estimated.
    experiments = list(probes.create_leave_one_out_experiments(runner, main))
    run_experiments(runner, experiments)
    return [
        probes.evaluate_leave_one_out(rule, experiment, corpus, main_results)
        for rule, experiment in zip(main.evaluator.rules.values(), experiments, strict=True)
    ]


def load_saved_checklists(
    root: Path,
    registry: ReviewerRegistry,
    run_grader: RunGrader,
    settings: Settings,
    models: Sequence[str],
    lenses: Sequence[str],
) -> Iterator[ChecklistResult]:
    """Yield the last check of each selected reviewer, regraded with the current answer keys, labels and baseline.

    No request is sent and no file is written.
    """
    history = load_history(root, registry.run_store)
    latest_entries = {(entry.run_log.version.model, entry.run_log.version.lens): entry for entry in history}
    for (model, lens_name), entry in sorted(latest_entries.items()):
        if not is_selected(model, lens_name, models, lenses):
            continue
        corpus = build_corpus(run_grader.items, entry.check.rules, entry.check.scope)
        evaluator = create_evaluator(entry.run_log, entry.check, corpus, run_grader)
        has_conflict = find_conflicting_lens(root, lens_name, entry.check.lens_path)
        baseline = None if has_conflict else load_baseline(root, lens_name, model)
        result, _ = evaluate_checklist(evaluator, entry.check, corpus, baseline, settings.checklist.quarantine)
        yield result if _is_current(registry, entry) else replace(result, notes=[OUTDATED_NOTE, *result.notes])


def _is_current(registry: ReviewerRegistry, entry: HistoryEntry) -> bool:
    version = entry.run_log.version
    try:
        reviewer = registry.get_reviewer(version.model, entry.check.lens_path or version.lens)
    except BenchError:
        return False
    # No setting describes a Python function, so only its lens can be compared.
    return (
        reviewer.version.template == version.template if version.backend == "function" else reviewer.version == version
    )


def assign_rule_ids(root: Path, run_store: RunStore, items: Sequence[Item], lens_name: str, write: bool) -> list[str]:
    """Assign ids to the plain bullets of the lens and return those lines. The file is modified only if `write`."""
    lens_path, lens = find_lens_file(root, lens_name), load_lens(root, lens_name)
    if not lens_path.resolve().is_relative_to(root.resolve()) and lens_path.is_relative_to(get_starter_directory()):
        raise BenchError(f"The lens `{lens_name}` is built in and cannot be edited. Put your own checklist in lenses/.")
    rules = parse_rules(lens.text, str(lens_path), collect_referenced_ids(items, Scope(files=lens.files)))
    past_ids = {normalize_rule_id(rule.id) for entry in load_history(root, run_store) for rule in entry.check.rules}
    return lint.insert_rule_ids(lens_path, lens, rules, collect_referenced_ids(items, Scope()) | past_ids, write)
