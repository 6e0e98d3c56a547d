"""Selection of the reviewers to run together. These records are the schema of `panel` in `report --format json`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import combinations, product
from typing import Literal, NamedTuple

from flawbench.analysis.gate_checks import (
    check_false_findings,
    check_false_flags,
    compute_false_findings_per_item,
    compute_worst_case_net_catch,
    find_worst_false_flag_rate,
)
from flawbench.analysis.grading import (
    ControlTrial,
    FlawTrial,
    GradedReview,
    GradedRun,
    RunGrader,
    filter_verdicts,
    format_reviewer_name,
)
from flawbench.analysis.open_outcomes import resolve_open_outcomes
from flawbench.analysis.rates import Estimate, Rate, Tally, compute_net_rate, compute_rate
from flawbench.analysis.scorecard import ClassMetrics, ReviewerMetrics, Scorecard, compute_class_metrics
from flawbench.analysis.set_cover import find_minimum_cover
from flawbench.core.records import Record, collect_flaws
from flawbench.dataset.settings import GateSettings
from flawbench.scoring.deduplication import compute_duplicate_score, make_located_finding
from flawbench.storage.scope import Scope

MIN_RELIABLE_NET_CATCH = Fraction(1, 2)  # catch rate minus phantom rate, over the reviews of one flaw

# `noisy` makes too many false findings, and `untested` has too few verdicts on controls. Neither is ever suggested.
# `unverified` would be dropped only because of findings or catches that are still open.
MemberStatus = Literal["needed", "redundant", "catches_nothing", "noisy", "untested", "unverified"]


class FlawKey(Record, frozen=True, order=True):
    source: str
    id: str


class PanelMember(Record, frozen=True, kw_only=True):
    """One reviewer's contribution to the panel."""

    model: str
    lens: str
    advice: Literal["keep", "drop", "undecided"]
    standing: MemberStatus
    catches: list[FlawKey]
    only_it: list[FlawKey]  # the `catches` that other usable reviewers were rated on and missed
    read_alone: list[FlawKey]  # the `catches` that no other usable reviewer was rated on
    adds: list[FlawKey]  # the `catches` that the rest of the suggested panel does not have
    no_verdict: Rate  # over its reviews
    no_verdict_on: list[FlawKey]  # the flaws in its scope that have too few verdicts to be rated
    below_gate: bool  # its net catch, on the classes that it claims, is too low for it to comment
    worst_false_flag: Rate
    false_findings_per_item: float
    adds_false_flags: Rate  # its reviews of controls that raise a flag while the rest of the panel raises none
    cost_per_pass: float | None
    claims: list[ClassMetrics]

    @property
    def name(self) -> str:
        return format_reviewer_name(self.model, self.lens)


class VoteMetrics(Record, frozen=True):
    """The rates of several reviewers, combined by voting."""

    catch: Rate
    net_catch: Estimate
    false_flag: Rate


class PanelRecommendation(Record, frozen=True, kw_only=True):
    members: list[PanelMember]
    usable: list[str]
    suggested: list[str]
    proven_cheapest: bool
    cost_per_pass: float | None
    covered: int
    flaws: int
    together: VoteMetrics  # the suggested panel, where one flag is enough
    voters: list[str]  # the usable reviewers that catch at least one flaw
    any_flags: VoteMetrics  # the voters, on the items that at least two of them reviewed
    two_agree: VoteMetrics
    nobody: list[FlawKey]  # flaws that no usable reviewer catches
    unsettled: list[FlawKey]  # also uncaught, but a usable reviewer has no verdict on them
    everybody: list[FlawKey]  # flaws that every usable reviewer rated on them catches
    single_reviews: bool  # some catches are based on a single review


class _SelectionWeight(NamedTuple):
    """What the suggested panel minimizes, in order of priority. An unknown cost ranks above every known cost."""

    unpriced_count: int
    cost: float
    false_findings_per_item: int  # rounded, so that only a large difference outranks the false-flag rate
    false_flag_rate: float
    member_count: int
    miss_rate: float
    no_verdict_rate: float


def recommend_panel(
    graded_runs: Sequence[GradedRun], scores: Scorecard, run_grader: RunGrader, thresholds: GateSettings
) -> PanelRecommendation:
    """Suggest the cheapest set of reviewers that catches every flaw that any usable reviewer catches.

    `scores` is the scorecard of `graded_runs`. Reviewers are identified by their index in both.
    """
    metrics, indices = scores.reviewers, range(len(graded_runs))
    ratings = [_rate_flaws(graded_run) for graded_run in graded_runs]
    caught_flaws = [{flaw for flaw, is_caught in rating.items() if is_caught} for rating in ratings]
    unrated_flaws = [
        set(map(_get_flaw_key, graded_runs[index].all_trials)) - ratings[index].keys() for index in indices
    ]
    exclusions = [_find_exclusion(graded_runs[index], metrics[index], thresholds) for index in indices]
    costs = [_compute_cost_per_pass(graded_runs[index], metrics[index]) for index in indices]
    usable = [index for index in indices if not exclusions[index]]
    selected, is_optimal = _select_members(
        {index: caught_flaws[index] for index in usable},
        {index: _compute_selection_weight(graded_runs[index], costs[index]) for index in usable},
    )
    ratings_by_flaw: dict[FlawKey, dict[int, bool]] = {}
    for index in usable:
        for flaw, is_caught in ratings[index].items():
            ratings_by_flaw.setdefault(flaw, {})[index] = is_caught

    def build_member(index: int) -> PanelMember:
        graded_run = graded_runs[index]
        other_members = [other for other in selected if other != index]
        other_ratings = {
            flaw: [is_caught for other, is_caught in ratings_by_flaw.get(flaw, {}).items() if other != index]
            for flaw in caught_flaws[index]
        }
        status = exclusions[index] or _classify_member(index in selected, ratings[index])
        claims = list(_iter_claimed_class_metrics(graded_run))
        if status in ("redundant", "catches_nothing"):
            best_ratings = _rate_flaws(resolve_open_outcomes(graded_run, is_favourable=True))
            possible_catches = {flaw for flaw, is_caught in best_ratings.items() if is_caught}
            if possible_catches.difference(*(caught_flaws[member] for member in selected)):
                status = "unverified"
        # The bench cannot show that a lens is useless if it has no flaw of a class that the lens looks for.
        has_untested_claim = status != "noisy" and any(not claim.catch.n for claim in claims)
        is_undecided = status in ("untested", "unverified") or has_untested_claim
        net_catch = compute_worst_case_net_catch(graded_run.trials)
        return PanelMember(
            model=metrics[index].model,
            lens=metrics[index].lens,
            advice="keep" if status == "needed" else "undecided" if is_undecided else "drop",
            standing=status,
            catches=sorted(caught_flaws[index]),
            only_it=sorted(flaw for flaw, results in other_ratings.items() if results and not any(results)),
            read_alone=sorted(flaw for flaw, results in other_ratings.items() if not results),
            adds=sorted(caught_flaws[index].difference(*(caught_flaws[other] for other in other_members))),
            no_verdict=_compute_no_verdict_rate(graded_run),
            no_verdict_on=sorted(unrated_flaws[index]),
            below_gate=net_catch is not None and round(net_catch, 9) < thresholds.post_low_confidence,
            worst_false_flag=_get_worst_false_flag_rate(metrics[index]),
            false_findings_per_item=compute_false_findings_per_item(graded_run.sampled_reviews),
            adds_false_flags=_compute_added_flag_rate(graded_run, [graded_runs[other] for other in other_members]),
            cost_per_pass=costs[index],
            claims=claims,
        )

    voters = [graded_runs[index] for index in usable if caught_flaws[index]]
    pending_flaws = {flaw for index in usable for flaw in unrated_flaws[index]}
    final_ratings = {flaw: results.values() for flaw, results in ratings_by_flaw.items() if flaw not in pending_flaws}
    selected_costs = [costs[index] for index in selected]
    return PanelRecommendation(
        members=[build_member(index) for index in indices],
        usable=[metrics[index].name for index in usable],
        suggested=[metrics[index].name for index in selected],
        proven_cheapest=is_optimal,
        cost_per_pass=None if None in selected_costs else sum(cost or 0 for cost in selected_costs),
        covered=sum(any(results.values()) for results in ratings_by_flaw.values()),
        flaws=len(collect_flaws(run_grader.items)),
        together=_compute_vote([graded_runs[index] for index in selected], run_grader, min_reviewers=1, min_votes=1),
        voters=[graded_run.name for graded_run in voters],
        any_flags=_compute_vote(voters, run_grader, min_reviewers=2, min_votes=1),
        two_agree=_compute_vote(voters, run_grader, min_reviewers=2, min_votes=2),
        nobody=sorted(flaw for flaw, results in final_ratings.items() if not any(results)),
        unsettled=sorted(pending_flaws.difference(*(caught_flaws[index] for index in usable))),
        everybody=sorted(flaw for flaw, results in final_ratings.items() if len(results) > 1 and all(results)),
        single_reviews=any(
            trial.catches.k == trial.catches.n == 1 for graded_run in voters for trial in graded_run.all_trials
        ),
    )


def _get_flaw_key(trial: FlawTrial) -> FlawKey:
    return FlawKey(trial.source, trial.flaw.id)


def _is_reliably_caught(trial: FlawTrial) -> bool | None:
    """Return whether the net catch reaches `MIN_RELIABLE_NET_CATCH`, or None if the variant or twin has no verdict.

    As in the gate, a repeat with no verdict counts as a miss, or on the twin as a phantom.
    """
    catches, phantoms = trial.catches, trial.phantoms
    if not catches.n or (trial.twin_reviews and not phantoms.n):
        return None
    phantom_count = phantoms.k + len(trial.twin_reviews) - phantoms.n
    return (
        Fraction(catches.k, len(trial.flawed_reviews)) - Fraction(phantom_count, len(trial.twin_reviews) or 1)
        >= MIN_RELIABLE_NET_CATCH
    )


def _rate_flaws(graded_run: GradedRun) -> dict[FlawKey, bool]:
    """Map each flaw that has enough verdicts to whether it is reliably caught."""
    return {
        _get_flaw_key(trial): is_caught
        for trial in graded_run.all_trials
        if (is_caught := _is_reliably_caught(trial)) is not None
    }


def _select_members(
    caught_flaws: Mapping[int, set[FlawKey]], weights: Mapping[int, _SelectionWeight]
) -> tuple[list[int], bool]:
    flaw_indices = {flaw: index for index, flaw in enumerate(sorted(set().union(*caught_flaws.values())))}
    sets = {reviewer: [flaw_indices[flaw] for flaw in flaws] for reviewer, flaws in caught_flaws.items()}
    return find_minimum_cover(sets, weights)


def _classify_member(is_selected: bool, ratings: Mapping[FlawKey, bool]) -> MemberStatus:
    if is_selected:
        return "needed"
    if any(ratings.values()):
        return "redundant"
    return "catches_nothing" if ratings else "untested"


def _get_worst_false_flag_rate(metrics: ReviewerMetrics) -> Rate:
    return max(metrics.false_flag_by_control.values(), key=lambda flags: flags.rate or 0, default=Rate(0, 0))


def _is_noisy(graded_run: GradedRun, thresholds: GateSettings) -> bool:
    """Return whether the gate blocks `graded_run` for false flags or false findings, on its verdicts alone."""
    controls = [
        ControlTrial(control.item, verdicts)
        for control in graded_run.controls
        if (verdicts := filter_verdicts(control.reviews))
    ]
    if check_false_findings(graded_run.sampled_reviews, thresholds).allows == "block":
        return True
    # A reviewer that flags every control is excluded under any threshold.
    return bool(controls) and (
        check_false_flags(controls, thresholds).allows == "block"
        or all(graded.flags for control in controls for graded in control.reviews)
    )


def _find_exclusion(graded_run: GradedRun, metrics: ReviewerMetrics, thresholds: GateSettings) -> MemberStatus | None:
    """Return the status that excludes this reviewer from any panel, or None if it is usable."""
    if _is_noisy(graded_run, thresholds):
        return "noisy" if _is_noisy(resolve_open_outcomes(graded_run, is_favourable=True), thresholds) else "unverified"
    review_count = sum(len(control.reviews) for control in graded_run.controls)
    clean_count = metrics.false_flag.n - metrics.false_flag.k
    if not clean_count or (review_count - clean_count) / review_count > thresholds.block_false_flag:
        return "untested"
    return None


def _compute_cost_per_pass(graded_run: GradedRun, metrics: ReviewerMetrics) -> float | None:
    """Return the cost of one review of each item in scope, which does not depend on the number of repeats."""
    priced_requests = {
        graded.request_key for graded in graded_run.reviews if any(reply.cost is not None for reply in graded.attempts)
    }
    if metrics.cost is None or not priced_requests:
        return None
    return metrics.cost / len(priced_requests) * len({graded.item.id for graded in graded_run.reviews})


def _compute_no_verdict_rate(graded_run: GradedRun) -> Rate:
    return compute_rate(Tally(graded.item.source, int(graded.review is None), 1) for graded in graded_run.reviews)


def _compute_selection_weight(graded_run: GradedRun, cost: float | None) -> _SelectionWeight:
    """Use the gate's worst-case rates, so that a missing verdict never lowers the weight."""
    false_flags = find_worst_false_flag_rate(graded_run.controls)
    return _SelectionWeight(
        unpriced_count=cost is None,
        cost=cost or 0,
        false_findings_per_item=round(compute_false_findings_per_item(graded_run.sampled_reviews)),
        false_flag_rate=false_flags.rate or 0,
        member_count=1,
        miss_rate=round(1 - (compute_worst_case_net_catch(graded_run.trials) or 0), 9),
        no_verdict_rate=_compute_no_verdict_rate(graded_run).rate or 0,
    )


def _iter_claimed_class_metrics(graded_run: GradedRun) -> Iterator[ClassMetrics]:
    for kind in graded_run.run_selection.scope.classes:
        scope = Scope(classes=(kind,))
        yield compute_class_metrics(
            kind, [trial for trial in graded_run.all_trials if scope.covers_class(trial.flaw.kind)]
        )


def _group_control_verdicts(graded_runs: Iterable[GradedRun]) -> dict[str, list[list[GradedReview]]]:
    """Map each control's item id to one list of verdicts per reviewer that has any."""
    verdicts_by_item: dict[str, list[list[GradedReview]]] = {}
    for graded_run in graded_runs:
        for control in graded_run.controls:
            if verdicts := filter_verdicts(control.reviews):
                verdicts_by_item.setdefault(control.item.id, []).append(verdicts)
    return verdicts_by_item


def _select_repeat(verdict_lists: Iterable[Sequence[GradedReview]], repeat: int) -> list[GradedReview]:
    """Return each reviewer's verdict at index `repeat`, cycling through the lists that are shorter."""
    return [verdicts[repeat % len(verdicts)] for verdicts in verdict_lists]


def _compute_added_flag_rate(graded_run: GradedRun, other_runs: Sequence[GradedRun]) -> Rate:
    other_verdicts, tallies = _group_control_verdicts(other_runs), []
    for item_id, (verdicts,) in _group_control_verdicts([graded_run]).items():
        added_count = sum(
            not any(other.flags for other in _select_repeat(other_verdicts.get(item_id, []), repeat))
            for repeat, graded in enumerate(verdicts)
            if graded.flags
        )
        tallies.append(Tally(verdicts[0].item.source, added_count, len(verdicts)))
    return compute_rate(tallies)


def _compute_vote(
    graded_runs: Sequence[GradedRun], run_grader: RunGrader, min_reviewers: int, min_votes: int
) -> VoteMetrics:
    """Rate `graded_runs` as one reviewer that reports what at least `min_votes` of them report.

    Only items with verdicts from at least `min_reviewers` count. Reviews with the same repeat index vote together.
    """

    def count_votes(
        source: str, verdict_lists: Iterable[list[GradedReview]], has_enough_votes: Callable[[list[GradedReview]], bool]
    ) -> Tally:
        nonempty = [verdicts for verdicts in verdict_lists if verdicts]
        repeat_count = max(map(len, nonempty)) if len(nonempty) >= min_reviewers else 0
        success_count = sum(has_enough_votes(_select_repeat(nonempty, repeat)) for repeat in range(repeat_count))
        return Tally(source, success_count, repeat_count)

    def count_catches(flaw: FlawKey, review_lists: Iterable[list[GradedReview]]) -> Tally:
        return count_votes(
            flaw.source,
            map(filter_verdicts, review_lists),
            lambda reviews: sum(flaw.id in graded.caught for graded in reviews) >= min_votes,
        )

    def is_flagged(reviews: list[GradedReview]) -> bool:
        flagging = [graded for graded in reviews if graded.flags]
        return bool(flagging) if min_votes == 1 else len(flagging) > 1 and _has_duplicate_flag(run_grader, flagging)

    trials_by_flaw: dict[FlawKey, list[FlawTrial]] = {}
    for graded_run in graded_runs:
        for trial in graded_run.all_trials:
            if _is_reliably_caught(trial) is not None:
                trials_by_flaw.setdefault(_get_flaw_key(trial), []).append(trial)
    pairs = [
        (
            count_catches(flaw, (trial.flawed_reviews for trial in trials)),
            count_catches(flaw, (trial.twin_reviews for trial in trials)),
        )
        for flaw, trials in trials_by_flaw.items()
    ]
    false_flags = (
        count_votes(verdict_lists[0][0].item.source, verdict_lists, is_flagged)
        for verdict_lists in _group_control_verdicts(graded_runs).values()
    )
    return VoteMetrics(
        compute_rate(catches for catches, _ in pairs), compute_net_rate(pairs), compute_rate(false_flags)
    )


def _has_duplicate_flag(run_grader: RunGrader, reviews: Sequence[GradedReview]) -> bool:
    """Return whether two of `reviews` have findings that the `review` command would merge."""
    locator = run_grader.get_item_grader(reviews[0].item).locator
    located_flags = [[make_located_finding(finding, locator) for finding in graded.flags] for graded in reviews]
    return any(
        compute_duplicate_score(*pair)
        for first, second in combinations(located_flags, 2)
        for pair in product(first, second)
    )
