"""Compute the result of one check from its stored replies. This module sends no request."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from flawbench.analysis.grading import GradedReview, RunGrader
from flawbench.core.files import compute_digest
from flawbench.core.formatting import format_count
from flawbench.core.records import NoVerdict
from flawbench.storage.run_log import RunLog
from flawbench.workflows.checklist.baseline import Baseline, BaselineRule, compare_with_baseline, resolve_lens_path
from flawbench.workflows.checklist.history import CheckRecord
from flawbench.workflows.checklist.pairs import Corpus, SideKey
from flawbench.workflows.checklist.results import ChecklistOutcome, ChecklistResult, RuleResult, RuleStatus
from flawbench.workflows.checklist.rule_outcomes import RuleEvaluator
from flawbench.workflows.checklist.rules import find_cited_rules, normalize_rule_id
from flawbench.workflows.checklist.sequential import ERROR_PENALTY

MAX_PREVIOUS_SAMPLES = 10  # how many earlier runs of an unversioned reviewer are searched for failures

NEXT_STEPS: dict[RuleStatus, str] = {
    "works": "",
    "blind": "It misses its flaw. Fix its wording, or delete it.",
    "brittle": "It also fires on the clean twin. Narrow it, or fix the twin if the twin does violate it.",
    "inverted": "It misses its flaw and fires on the twin. Check that the pair is not reversed, then rewrite it.",
    "misfiled": "Its flaw is caught, but under {others}. Merge or separate the rules, or change the pair's `rule`.",
    "flaky": "It fires inconsistently. Quarantine it, rewrite it, or turn it into a deterministic check.",
    "untested": (
        "It has no pair. Map a flaw class to it under [checklist.rules] in bench.toml, or add one: "
        "flawbench plant --pair BAD GOOD --rule {id}"
    ),
    "incomplete": "It has too few verdicts. Run the same command again.",
}
_NO_RULE_CITED_STEP = (
    "Its flaw is caught, but under no rule of this checklist. Have the reviewer give each finding's rule id."
)


def create_evaluator(run_log: RunLog, check: CheckRecord, corpus: Corpus, run_grader: RunGrader) -> RuleEvaluator:
    """Return the evaluator of `check`.

    A side that an unversioned reviewer failed in an earlier run gets the strict threshold until it has passed it.
    """
    strict_sides: set[SideKey] = set()
    previous_samples = range(-1, check.samples[-1], -1)[-MAX_PREVIOUS_SAMPLES:] if check.is_unversioned else ()
    for sample in previous_samples:
        evaluator = RuleEvaluator(run_log, [sample], run_grader, check.rules, check.repeats, frozenset(strict_sides))
        for side in corpus.sides:
            result = evaluator.evaluate_side(side)
            error_count = len(result.observations) - result.correct_count
            if result.decision == "pass":
                strict_sides.discard(side.key)
            # That run may have had fewer --repeats, so a high error rate counts even without a decision.
            elif result.decision or (error_count and ERROR_PENALTY * error_count >= result.correct_count):
                strict_sides.add(side.key)
    return RuleEvaluator(run_log, check.samples, run_grader, check.rules, check.repeats, strict_sides)


def evaluate_checklist(
    evaluator: RuleEvaluator,
    check: CheckRecord,
    corpus: Corpus,
    old_baseline: Baseline | None,
    quarantine: Sequence[str | int],
) -> tuple[ChecklistResult, Baseline]:
    """Return the result of `check`, and the baseline that would accept it. `quarantine` has `[LENS:]ID` entries."""
    version = evaluator.run_log.version
    rule_results = [
        _add_next_step(evaluator.evaluate_rule(rule, corpus.pairs[rule_id]))
        for rule_id, rule in evaluator.rules.items()
    ]
    items = {side.item.id: side.item for side in corpus.sides}
    attempts = [graded for item in items.values() for graded in evaluator.grade_attempts(item).values()]
    new_baseline = Baseline(
        model=version.model,
        lens_path=resolve_lens_path(version.lens, check.lens_path),
        answered_by=sorted(
            {reply.answered_by for graded in attempts for reply in graded.attempts if reply.answered_by}
        ),
        settings_digest=compute_digest(version.backend, version.settings),
        checklist_digest=compute_digest(version.template),
        corpus_digest=corpus.content_digest,
        rules={rule.id: BaselineRule(rule.status, rule.text) for rule in rule_results},
    )
    entries = (str(entry).rpartition(":") for entry in quarantine)
    quarantined_ids = {normalize_rule_id(rule_id) for lens, _, rule_id in entries if lens in ("", version.lens)}
    rule_results, baseline_diff = compare_with_baseline(
        old_baseline, new_baseline, version.lens, rule_results, quarantined_ids
    )
    removed_rules = baseline_diff.removed if baseline_diff else ()
    has_failure = any(rule.fails for rule in rule_results) or any(rule.fails for rule in removed_rules)
    is_incomplete = has_incomplete_rule(rule_results)
    notes = [*corpus.notes, *_build_notes(evaluator, check, attempts, new_baseline)]
    if unknown_ids := sorted(quarantined_ids - evaluator.rules.keys()):
        notes.append(f"Quarantined in bench.toml, but not in this checklist: {', '.join(unknown_ids)}.")
    if old_baseline and old_baseline.model != version.model:
        notes.append(f"{version.model} has no baseline of its own, so it is compared with {old_baseline.model}'s.")
    result = ChecklistResult(
        model=version.model,
        lens=version.lens,
        outcome="failed" if has_failure else "incomplete" if is_incomplete else get_passing_outcome(rule_results),
        rules=rule_results,
        orphans=corpus.orphans,
        baseline=baseline_diff,
        reviews=sum(graded.review is not None for graded in attempts),
        no_verdict=dict(Counter(graded.outcome.cause for graded in attempts if isinstance(graded.outcome, NoVerdict))),
        notes=notes,
    )
    return result, new_baseline


def has_incomplete_rule(rules: Sequence[RuleResult]) -> bool:
    """Return whether one of `rules` is incomplete and not quarantined."""
    return any(rule.status == "incomplete" and not rule.quarantined for rule in rules)


def get_passing_outcome(rules: Sequence[RuleResult]) -> ChecklistOutcome:
    """Return the outcome of a complete check without failures."""
    return "untested" if all(rule.status == "untested" for rule in rules) else "passed"


def _add_next_step(rule: RuleResult) -> RuleResult:
    other_ids = dict.fromkeys(
        rule_id for pair in rule.pairs if pair.status == "misfiled" for rule_id in pair.filed_under
    )
    template = _NO_RULE_CITED_STEP if rule.status == "misfiled" and not other_ids else NEXT_STEPS[rule.status]
    return replace(rule, next_step=template.format(id=rule.id, others=", ".join(other_ids)))


def _build_notes(
    evaluator: RuleEvaluator, check: CheckRecord, attempts: Sequence[GradedReview], baseline: Baseline
) -> Iterator[str]:
    reviews = [graded.review for graded in attempts if graded.review]
    findings = [finding for review in reviews for finding in review.findings]
    if uncited_count := sum(not find_cited_rules(finding, evaluator.rules) for finding in findings):
        yield (
            "Findings that cite no rule of this checklist fire no rule: "
            f"{uncited_count} of {format_count(len(findings), 'finding')}."
        )
    if verdict_only_count := sum(review.is_flagged and not review.findings for review in reviews):
        yield f"A verdict without findings fires no rule: {format_count(verdict_only_count, 'review')}."
    if len(baseline.answered_by) > 1:
        yield f"More than one model answered: {', '.join(baseline.answered_by)}. Set a new `version` to resample."
    verdict_counts = Counter(graded.item.id for graded in attempts if graded.review)
    if check.repeats and max(verdict_counts.values(), default=0) > check.repeats:
        yield f"Some items have more than {format_count(check.repeats, 'saved review')}, and every saved review counts."
    if check.is_unversioned:
        yield (
            f"{baseline.model} has no version, so each run sends every request again, and a side that has failed needs "
            "a higher score to pass. Set `version` or `watch` in bench.toml, and a rerun sends no request."
        )
