"""Seeded simulation of the gate on a bench of the default size, with one repeat.

Each simulated run is graded directly from drawn outcomes, and passed to the gate's own `evaluate_run`.
"""

from collections import Counter
from itertools import product
from random import Random

from tabulate import tabulate

from flawbench.analysis.assessment import FindingAssessment
from flawbench.analysis.gate import DECISIONS, evaluate_run
from flawbench.analysis.grading import ControlTrial, FlawTrial, GradedReview, GradedRun
from flawbench.core.records import Document, Finding, Flaw, Item, Review
from flawbench.dataset.settings import GateSettings, PlantSettings
from flawbench.storage.run_log import RequestKey
from flawbench.storage.run_selection import RunSelection
from flawbench.storage.scope import Scope

RUN_COUNT = 4_000
DEFAULTS = PlantSettings()
FINDING = Finding(explanation="A finding.", severity="major")


def _create_review(source: str, name: str, control: str | None, *, is_flagged: bool) -> GradedReview:
    item = Item(id=f"{source}:{name}", source=source, documents=(Document(source, "text"),), control=control)
    return GradedReview(
        item=item,
        request_key=RequestKey(0, item.id, 0),
        attempts=(),
        failure_causes=(),
        outcome=Review((FINDING,) * is_flagged),
        caught={name: (0,)} if is_flagged and not control else {},
        assessments=(FindingAssessment(finding=FINDING, status="refuted"),) if is_flagged and control else (),
    )


def simulate_run(
    random: Random, catch_rate: float, false_flag_rate: float, outside_count: int, correlation: float
) -> GradedRun:
    """Draw one run. `correlation` is that between the catches of two flaws of one source."""
    sources = [f"{index}.py" for index in range(DEFAULTS.sources)]
    control_sources = [
        *((source, "own") for source in sources),
        *((source, "placebo") for source in sources[: DEFAULTS.placebos]),
        *((f"outside-{index}.py", "outside") for index in range(outside_count)),
    ]
    controls = {
        (source, kind): _create_review(source, kind, kind, is_flagged=random.random() < false_flag_rate)
        for source, kind in control_sources
    }
    trials = []
    for source in sources:
        concentration = 1 / correlation - 1 if correlation else 0
        probability = (
            random.betavariate(catch_rate * concentration, (1 - catch_rate) * concentration)
            if correlation
            else catch_rate
        )
        for flaw_id in map(str, range(DEFAULTS.flaws)):
            graded = _create_review(source, flaw_id, None, is_flagged=random.random() < probability)
            trials.append(FlawTrial(source, Flaw(id=flaw_id, kind="logic"), [graded], [controls[source, "own"]]))
    return GradedRun(
        RunSelection(None, Scope(), (0,)),
        [*controls.values(), *(trial.flawed_reviews[0] for trial in trials)],
        trials,
        [ControlTrial(graded.item, [graded]) for graded in controls.values()],
        [],
    )


def simulate_gate(
    catch_rate: float, false_flag_rate: float, outside_count: int, correlation: float, run_count: int
) -> dict[str, float]:
    """Return the share of `run_count` runs with each decision, and with `may_block`."""
    random, counts = Random(1), Counter()
    for _ in range(run_count):
        graded_run = simulate_run(random, catch_rate, false_flag_rate, outside_count, correlation)
        outcome = evaluate_run(graded_run, GateSettings())
        counts.update([outcome.decision, *["may_block"] * outcome.may_block])
    return {name: counts[name] / run_count for name in (*DECISIONS[::-1], "may_block")}


if __name__ == "__main__":
    scenarios = [
        *product([0.9], [0.1, 0.4], [DEFAULTS.outside, 0], [0, 0.2]),
        (0.9, 0.02, DEFAULTS.outside, 0),
        (0.7, 0.1, DEFAULTS.outside, 0),
    ]
    headers = ["Catches", "False flags", "Outside controls", "Source correlation", *DECISIONS[::-1], "may_block"]
    rows = [[*scenario, *simulate_gate(*scenario, RUN_COUNT).values()] for scenario in scenarios]
    print(tabulate(rows, headers, "github", floatfmt=".3f"))
