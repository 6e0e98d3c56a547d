"""The `leave-one-out` and `no-item` probes. Their replies are private, so they never affect a rate or a status."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from flawbench.core.records import Document
from flawbench.dataset.items import make_item
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.runner import Runner
from flawbench.workflows.checklist.pairs import Corpus, Side
from flawbench.workflows.checklist.results import BROKEN_STATUSES, LeaveOneOutResult, NoItemResult, RuleResult
from flawbench.workflows.checklist.rounds import Experiment
from flawbench.workflows.checklist.rule_outcomes import RuleEvaluator
from flawbench.workflows.checklist.rules import Rule, normalize_rule_id

NO_ITEM_REPEATS = 5


def create_leave_one_out_experiments(runner: Runner, main: Experiment) -> Iterator[Experiment]:
    """Yield, for each rule of `main`, an experiment on the checklist without that rule.

    Sides that fail in `main` get the strict threshold; otherwise removing any rule could appear to fix a flaky one.
    """
    main_evaluator, lens = main.evaluator, main.reviewer.lens
    failed_sides = {side.key for side in main.sides if main_evaluator.evaluate_side(side).decision in ("fail", "flaky")}
    lines = lens.text.split("\n")
    for rule_id, rule in main_evaluator.rules.items():
        text = "\n".join(lines[: rule.start] + lines[rule.end :]).strip()
        reviewer = Reviewer(main.reviewer.model, replace(lens, text=text))
        evaluator = RuleEvaluator(
            runner.get_run_log(reviewer, private=True),
            main_evaluator.samples[-1:],
            main_evaluator.run_grader,
            [other_rule for other_rule in main_evaluator.rules.values() if other_rule is not rule],
            main_evaluator.repeats,
            failed_sides,
        )
        sides = [side for side in main.sides if side.rule_id != rule_id or side.target]
        yield Experiment(reviewer, evaluator, sides, is_private=True)


def evaluate_leave_one_out(
    removed_rule: Rule, experiment: Experiment, corpus: Corpus, main_results: Sequence[RuleResult]
) -> LeaveOneOutResult:
    """Compare `experiment`, which lacks `removed_rule`, with the `main_results` of the full checklist."""
    evaluator, main_statuses = experiment.evaluator, {rule.id: rule.status for rule in main_results}
    results = [evaluator.evaluate_rule(rule, corpus.pairs[rule_id]) for rule_id, rule in evaluator.rules.items()]
    own_pairs = corpus.pairs[normalize_rule_id(removed_rule.id)]
    decisions = {evaluator.evaluate_side(pair.red).decision for pair in own_pairs}
    return LeaveOneOutResult(
        rule=removed_rule.id,
        disturbs=[rule.id for rule in results if rule.status == "works" and main_statuses[rule.id] in BROKEN_STATUSES],
        supports=[rule.id for rule in results if rule.status in BROKEN_STATUSES and main_statuses[rule.id] == "works"],
        still_caught=True if decisions == {"pass"} else False if decisions - {None, "pass"} else None,
        complete=None not in decisions and all(rule.status != "incomplete" for rule in results),
    )


def create_no_item_experiment(runner: Runner, main: Experiment) -> Experiment:
    """Return an experiment in which an empty file is the green of every rule of `main`."""
    main_evaluator = main.evaluator
    name = "untitled" + (PurePosixPath(main.sides[0].item.primary_document.name).suffix if main.sides else ".txt")
    item = make_item(name, [Document(name, "")])
    evaluator = RuleEvaluator(
        runner.get_run_log(main.reviewer, private=True),
        main_evaluator.samples[-1:],
        main_evaluator.run_grader,
        main_evaluator.rules.values(),
        main_evaluator.repeats or NO_ITEM_REPEATS,
    )
    return Experiment(main.reviewer, evaluator, [Side(rule_id, item) for rule_id in evaluator.rules], is_private=True)


def evaluate_no_item(experiment: Experiment) -> NoItemResult:
    evaluator = experiment.evaluator
    results = {evaluator.rules[side.rule_id].id: evaluator.evaluate_side(side) for side in experiment.sides}
    fire_counts = {rule_id: result.fire_count for rule_id, result in results.items()}
    return NoItemResult(fire_counts, all(result.decision for result in results.values()))
