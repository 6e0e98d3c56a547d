"""Determine from stored replies whether each rule fired, and derive the statuses of pairs and rules."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from flawbench.analysis.grading import GradedReview, RunGrader
from flawbench.core.records import Finding, Item, Record
from flawbench.storage.run_log import RequestKey, RunLog, StoredReply
from flawbench.workflows.checklist.pairs import Pair, Side, SideKey
from flawbench.workflows.checklist.results import BROKEN_STATUSES, FireCount, PairResult, RuleResult, RuleStatus
from flawbench.workflows.checklist.rules import Rule, find_cited_rules, normalize_rule_id
from flawbench.workflows.checklist.sequential import SideDecision, StoppingRule


class Observation(NamedTuple):
    """The result of one review of one side."""

    firing_finding: Finding | None
    is_caught: bool = False  # the flaw was caught, under any rule or none
    cited_ids: frozenset[str] = frozenset()  # the rules that the catching findings cite


class SideResult(Record, frozen=True):
    observations: list[Observation]
    correct_count: int
    decision: SideDecision | None
    required_reviews: int  # the minimum number of further reviews before a decision

    @property
    def fire_count(self) -> FireCount:
        fired = sum(observation.firing_finding is not None for observation in self.observations)
        return FireCount(fired, len(self.observations))


class RuleEvaluator:
    """Evaluates `rules` on every verdict in `samples` of `run_log`, whichever command or checkout requested it.

    No verdict is excluded, so no choice of options can hide an incorrect review. The sides in `strict_sides` get the
    strict pass threshold. A red whose rule is not in `rules` is correct if its flaw is caught under any rule or none.
    """

    def __init__(
        self,
        run_log: RunLog,
        samples: Sequence[int],
        run_grader: RunGrader,
        rules: Iterable[Rule],
        repeats: int | None,
        strict_sides: Collection[SideKey] = (),
    ) -> None:
        self.run_log, self.samples, self.run_grader = run_log, samples, run_grader
        self.rules = {normalize_rule_id(rule.id): rule for rule in rules}
        self.repeats, self._strict_sides = repeats, strict_sides
        # Keyed on the item itself: items with the same id can have different sources and targets.
        self._grade_cache: dict[Item, dict[StoredReply, GradedReview]] = defaultdict(dict)
        self._observation_cache: dict[tuple[SideKey, StoredReply], Observation] = {}
        self.reload_replies()

    def reload_replies(self) -> None:
        """Load the replies that were stored since the last call."""
        self._replies_by_item: dict[str, list[StoredReply]] = defaultdict(list)
        for request_key, replies in self.run_log.read_attempts().items():
            if request_key.sample in self.samples:
                # Two checkouts may each have stored a reply for one key, and a git merge may have duplicated a line.
                self._replies_by_item[request_key.item].extend(dict.fromkeys(replies))

    def grade_attempts(self, item: Item) -> dict[StoredReply, GradedReview]:
        """Return each distinct stored reply to `item` with its grade."""
        replies, grades = self._replies_by_item.get(item.id, ()), self._grade_cache[item]
        for reply in replies:
            if reply not in grades:
                grades[reply] = self.run_grader.grade_review(
                    item, RequestKey(reply.sample, item.id, reply.repeat), [reply]
                )
        return {reply: grades[reply] for reply in replies}

    def evaluate_side(self, side: Side) -> SideResult:
        observations = []
        for reply, graded in self.grade_attempts(side.item).items():
            if graded.review:
                if (key := (side.key, reply)) not in self._observation_cache:
                    self._observation_cache[key] = self._observe_review(side, graded.review.findings, graded)
                observations.append(self._observation_cache[key])
        if side.rule_id in self.rules:
            correct_count = sum(bool(observation.firing_finding) == bool(side.target) for observation in observations)
        else:
            correct_count = sum(observation.is_caught for observation in observations)
        stopping_rule = StoppingRule(self.repeats, side.key in self._strict_sides)
        counts = correct_count, len(observations) - correct_count
        return SideResult(
            observations,
            correct_count,
            stopping_rule.decide_side(*counts),
            stopping_rule.count_required_reviews(*counts),
        )

    def _observe_review(self, side: Side, findings: Sequence[Finding], graded: GradedReview) -> Observation:
        citations = [find_cited_rules(finding, self.rules) for finding in findings]
        candidates = (finding for finding, ids in zip(findings, citations, strict=True) if side.rule_id in ids)
        firing_finding = next((finding for finding in candidates if self._is_firing(side, finding, graded)), None)
        catch_indices = graded.caught.get(side.target.flaw.id, ()) if side.target else ()
        cited_ids = frozenset(rule_id for index in catch_indices for rule_id in citations[index])
        return Observation(firing_finding, bool(catch_indices), cited_ids)

    def _is_firing(self, side: Side, finding: Finding, graded: GradedReview) -> bool:
        """Return whether `finding`, which cites the rule of `side`, fires it. Labels and rulings take precedence."""
        is_near = self.run_grader.get_item_grader(side.item).is_near
        if side.target:
            assert graded.review
            assessment = graded.catch_assessments.get(side.target.flaw.id, {}).get(
                graded.review.findings.index(finding)
            )
            is_ruled = assessment and assessment.authority != "keyword_rule" and assessment.outcome != "unresolved"
            return assessment.outcome == "caught" if assessment and is_ruled else is_near(finding, side.target)
        (status,) = (assessment.status for assessment in self.run_grader.assessor.assess_findings(side.item, [finding]))
        near_flaws = [
            target.flaw
            for target in side.item.targets
            if normalize_rule_id(target.flaw.rule or "") == side.rule_id and is_near(finding, target)
        ]
        # A change that needed other fixes is known to be clean only where the pair's own flaw was.
        if status == "unverified" and side.item.pull_request and side.item.pull_request.other_fixes and not near_flaws:
            return False
        return status != "confirmed" and all(flaw.edits for flaw in near_flaws)

    def evaluate_rule(self, rule: Rule, pairs: Sequence[Pair]) -> RuleResult:
        """Return the result of `rule`, whose status is the worst among its `pairs`."""
        results = [self._evaluate_pair(pair) for pair in pairs]
        green_counts = {pair.green.key: result.green for pair, result in zip(pairs, results, strict=True)}
        pair_statuses = {result.status for result in results}
        status_order: tuple[RuleStatus, ...] = (*BROKEN_STATUSES, "incomplete", "works")
        return RuleResult(
            id=rule.id,
            text=rule.text,
            status=next((status for status in status_order if status in pair_statuses), "untested"),
            red=_sum_fire_counts([result.red for result in results]),
            green=_sum_fire_counts(green_counts.values()),
            pairs=results,
        )

    def _evaluate_pair(self, pair: Pair) -> PairResult:
        red, green = self.evaluate_side(pair.red), self.evaluate_side(pair.green)
        misses = (observation for observation in red.observations if not observation.firing_finding)
        other_ids = {rule_id for miss in misses for rule_id in miss.cited_ids}
        return PairResult(
            source=pair.source,
            id=pair.flaw_id,
            status=_classify_pair(red, green),
            red=red.fire_count,
            green=green.fire_count,
            filed_under=[rule.id for rule_id, rule in self.rules.items() if rule_id in other_ids],
            said_of_green=next(filter(None, (observation.firing_finding for observation in green.observations)), None),
        )


def _classify_pair(red: SideResult, green: SideResult) -> RuleStatus:
    if "flaky" in (red.decision, green.decision):
        return "flaky"
    if red.decision is None or green.decision is None:
        return "incomplete"
    if red.decision == "pass":
        return "works" if green.decision == "pass" else "brittle"
    if green.decision == "fail":
        return "inverted"
    misses = [observation for observation in red.observations if not observation.firing_finding]
    return "misfiled" if 2 * sum(miss.is_caught for miss in misses) > len(misses) else "blind"


def _sum_fire_counts(counts: Collection[FireCount]) -> FireCount:
    return FireCount(sum(count.k for count in counts), sum(count.n for count in counts))
