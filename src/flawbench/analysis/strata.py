"""The gate's decision for each language and text length, so that one part of a bench cannot compensate for another."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from flawbench.analysis.gate_checks import (
    FLOAT_TOLERANCE,
    MIN_STRATUM_FLAWS,
    Decision,
    compute_rate_without_worst,
    compute_worst_case_net_catch,
    get_lowest_decision,
    rate_false_flags,
    rate_net_catch,
    tally_catches,
    tally_flags,
)
from flawbench.analysis.grading import ControlTrial, FlawTrial, GradedRun
from flawbench.analysis.merge_blocking import iter_severity_problems, list_control_reviews, tally_false_blocks
from flawbench.analysis.rates import Rate, compute_rate
from flawbench.core.records import Item, Record
from flawbench.dataset.origins import get_language
from flawbench.dataset.settings import GateSettings

Dimension = Literal["language", "length"]

_LENGTH_BOUNDS = (8_000, 32_000)
_LENGTH_NAMES = ("under 8,000 characters", "8,000 to 32,000 characters", "over 32,000 characters")


class Stratum(Record, frozen=True, kw_only=True):
    """The gate's result on the items of one language or one range of lengths."""

    by: Dimension
    name: str
    decision: Decision
    may_block: bool
    net_catch: float | None
    catch: Rate
    false_flag: Rate

    @property
    def description(self) -> str:
        return f"{self.name} files" if self.by == "language" else f"texts of {self.name}"

    @property
    def summary(self) -> str:
        return (
            f"On {self.description} it caught {self.catch.k}/{self.catch.n} known flaws and flagged clean text in "
            f"{self.false_flag.k}/{self.false_flag.n} reviews"
        )


def get_reviewed_length(item: Item) -> int:
    return sum(len(document.text) for document in item.reviewed_documents)


def get_length_name(character_count: int) -> str:
    return _LENGTH_NAMES[bisect_right(_LENGTH_BOUNDS, character_count)]


def get_trial_item(trial: FlawTrial) -> Item:
    """Return the twin of `trial` if it has one, so that all flaws of a source have the same length."""
    return (trial.twin_reviews or trial.flawed_reviews)[0].item


def iter_strata(
    graded_run: GradedRun, thresholds: GateSettings, ceiling: Decision, may_block: bool
) -> Iterator[Stratum]:
    """Yield the strata that have flaws. None exceeds `ceiling` and `may_block`, the results of the whole bench."""
    classifiers: dict[Dimension, Callable[[Item], str]] = {
        "language": get_language,
        "length": lambda item: get_length_name(get_reviewed_length(item)),
    }
    for dimension, classify_item in classifiers.items():
        names = {classify_item(get_trial_item(trial)) for trial in graded_run.trials}
        for name in sorted(names, key=_LENGTH_NAMES.index if dimension == "length" else str):
            trials = [trial for trial in graded_run.trials if classify_item(get_trial_item(trial)) == name]
            controls = [control for control in graded_run.controls if classify_item(control.item) == name]
            decision, is_blocking_earned = ceiling, may_block
            if len(names) > 1:
                decision = get_lowest_decision([ceiling, *_iter_limits(trials, controls, thresholds)])
                is_blocking_earned &= decision != "block" and _has_earned_blocking(trials, controls, thresholds)
            yield Stratum(
                by=dimension,
                name=name,
                decision=decision,
                may_block=is_blocking_earned,
                net_catch=compute_worst_case_net_catch(trials),
                catch=compute_rate(tally_catches(trials)),
                false_flag=compute_rate(tally_flags(controls)),
            )


def _is_too_small(trials: Sequence[FlawTrial], controls: Sequence[ControlTrial]) -> bool:
    return len(trials) < MIN_STRATUM_FLAWS or not controls


def _iter_limits(
    trials: Sequence[FlawTrial], controls: Sequence[ControlTrial], thresholds: GateSettings
) -> Iterator[Decision]:
    yield rate_net_catch(compute_worst_case_net_catch(trials) or 0, thresholds)
    yield rate_false_flags(compute_rate_without_worst(tally_flags(controls)), thresholds)
    # One flagged control cannot block a stratum, but it is no evidence for `post` either.
    if _is_too_small(trials, controls) or all(tally.k for tally in tally_flags(controls)):
        yield "post_low_confidence"


def _has_earned_blocking(
    trials: Sequence[FlawTrial], controls: Sequence[ControlTrial], thresholds: GateSettings
) -> bool:
    false_blocks = tally_false_blocks(list_control_reviews(controls))
    return not (
        _is_too_small(trials, controls)
        or all(tally.k for tally in false_blocks)
        or compute_rate_without_worst(false_blocks) > thresholds.may_block_false_flag + FLOAT_TOLERANCE
        or any(iter_severity_problems(trials, "flaws", thresholds))
    )
