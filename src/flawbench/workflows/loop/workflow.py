"""Execution of a loop, one step at a time over all texts and arms. A rerun replays stored replies at no cost."""

from collections.abc import Hashable, Sequence
from pathlib import Path

from msgspec.structs import replace

from flawbench.core.errors import BenchError, suggest_value
from flawbench.core.files import compute_digest
from flawbench.core.formatting import format_count
from flawbench.core.records import Item, Record
from flawbench.dataset.settings import Settings
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.runner import Runner
from flawbench.storage.private_store import PrivateStore
from flawbench.storage.run_log import StoredReply
from flawbench.storage.samples import allocate_sample, get_attempted_samples
from flawbench.workflows.loop.arms import ARMS, FIXER_LENS, build_arm_lens
from flawbench.workflows.loop.inputs import LoopInput, load_contract, load_file_inputs, select_bench_inputs
from flawbench.workflows.loop.latest import save_latest_loop
from flawbench.workflows.loop.result import LoopResult, sum_costs, summarize_arm
from flawbench.workflows.loop.state import LoopConfig, LoopState, compute_attempts_cost

MAX_ROUNDS = 50
_SAMPLES_FILENAME = "loops.jsonl"


class LoopOptions(Record, frozen=True):
    """The options of the `loop` command."""

    paths: Sequence[str | Path]
    rounds: int
    items: int
    controls: int
    arms: Sequence[str]
    contract: str | Path | None
    fresh: bool


class LoopSamples(Record, frozen=True):
    """The samples that a loop uses, stored so that a rerun resumes with the same ones."""

    loop: str  # a digest of the reviewer and fixer versions
    review_sample: int
    fix_sample: int
    finished: bool = False


def run_loop(
    root: Path,
    settings: Settings,
    runner: Runner,
    reviewer: Reviewer,
    fixer_model: str,
    items: Sequence[Item],
    options: LoopOptions,
) -> LoopResult:
    """Run a review loop on `options.paths`, or on a selection of the bench `items` if there are no paths."""
    _validate_options(options)
    reporter = runner.reporter
    if options.paths:
        inputs = load_file_inputs(options.paths, root, items, reviewer.scope, settings.plant.max_tokens, reporter)
    else:
        inputs = select_bench_inputs(items, reviewer.scope, options.items, options.controls, settings.seed)
    contract = None if options.contract is None else load_contract(options.contract, root, reporter)
    arm_reviewers = {arm: replace(reviewer, lens=build_arm_lens(arm, reviewer.lens, bool(contract))) for arm in ARMS}
    fixer, sample_store = (
        Reviewer(runner.get_model(fixer_model), FIXER_LENS),
        PrivateStore(root, _SAMPLES_FILENAME, LoopSamples),
    )
    samples = _allocate_samples(runner, list(arm_reviewers.values()), fixer, sample_store.read_records(), options.fresh)
    config = LoopConfig(
        reviewers={arm: arm_reviewers[arm] for arm in ARMS if arm in (options.arms or ARMS)},
        fixer=fixer,
        review_sample=samples.review_sample,
        fix_sample=samples.fix_sample,
        max_rounds=options.rounds,
        min_severity=settings.min_severity,
        contract=contract,
    )
    executor = _LoopExecutor(runner, config, inputs)
    executor.run_steps(send_requests=False)
    if projected_requests := [request for state in executor.states for request in state.iter_projected_requests()]:
        reporter.log_message(
            f"{format_count(len(inputs), 'text')}, {format_count(len(config.reviewers), 'arm')}, up to "
            f"{format_count(options.rounds, 'round')}. The estimate assumes that every round runs and no text grows."
        )
    runner.confirm_cost(projected_requests)
    if projected_requests:
        sample_store.add_records([samples])
        executor.run_steps(send_requests=True)
    result = executor.build_result(reviewer)
    if result.complete and projected_requests:
        sample_store.add_records([replace(samples, finished=True)])
    if any(arm.rounds for arm in result.arms):
        save_latest_loop(root, result)
    return result


def _validate_options(options: LoopOptions) -> None:
    if not 1 <= options.rounds <= MAX_ROUNDS:
        raise BenchError(f"`rounds` must be between 1 and {MAX_ROUNDS}; got {options.rounds:,}.")
    if min(options.items, options.controls) < 0:
        raise BenchError(
            f"`items` and `controls` must be >= 0; got items={options.items}, controls={options.controls}."
        )
    for arm in options.arms:
        if arm not in ARMS:
            raise BenchError(f"There is no arm `{arm}`. {suggest_value(arm, ARMS)}")


def _allocate_samples(
    runner: Runner, arm_reviewers: Sequence[Reviewer], fixer: Reviewer, history: Sequence[LoopSamples], fresh: bool
) -> LoopSamples:
    """Allocate the reviewer's and the fixer's sample, continuing from their latest entry in `history`."""
    loop_id = compute_digest(arm_reviewers[0].version.id, fixer.version.id)
    previous = next(
        (entry for entry in reversed(history) if entry.loop == loop_id), LoopSamples(loop_id, 0, 0, finished=True)
    )

    def allocate_for(reviewers: Sequence[Reviewer], previous_sample: int) -> int:
        used_samples = get_attempted_samples(runner.get_run_log(reviewer, private=True) for reviewer in reviewers)
        unversioned = reviewers[0].model.is_unversioned
        return allocate_sample(
            previous_sample, used_samples, fresh=fresh, unversioned=unversioned, finished=previous.finished
        )

    return LoopSamples(
        loop_id, allocate_for(arm_reviewers, previous.review_sample), allocate_for([fixer], previous.fix_sample)
    )


class _LoopExecutor:
    def __init__(self, runner: Runner, config: LoopConfig, inputs: Sequence[LoopInput]) -> None:
        self._runner, self._config, self._inputs = runner, config, inputs
        self.states = [LoopState(config, arm, loop_input) for loop_input in inputs for arm in config.reviewers]
        self._attempts_by_storage_key: dict[Hashable, Sequence[StoredReply]] = {}

    def run_steps(self, *, send_requests: bool) -> None:
        """Advance all states in lockstep, so that an exhausted budget leaves complete rounds.

        Without `send_requests`, each state advances only as far as its stored replies allow.
        """
        max_rounds = self._config.max_rounds
        for step_index in range(2 * max_rounds):
            requests_by_state = {
                state: state.pending_request
                for state in self.states
                if state.pending_request and state.step_index == step_index
            }
            if not (requests := list(requests_by_state.values())):
                continue
            label = f"Round {step_index // 2 + 1} of {max_rounds}, {'fixes' if step_index % 2 else 'reviews'}"
            if send_requests:
                self._runner.reporter.log_message(f"{label}.")
                self._runner.execute_requests(requests)
            with self._runner.reporter.track_progress(label, len(requests)) as advance_progress:
                for state, request in requests_by_state.items():
                    (result,) = self._runner.get_results([request])
                    self._attempts_by_storage_key[result.storage_key] = result.attempts
                    state.apply_result(result)
                    advance_progress("")

    def build_result(self, reviewer: Reviewer) -> LoopResult:
        config, planted_count = self._config, sum(len(loop_input.targets) for loop_input in self._inputs)
        arms = [
            summarize_arm(
                arm,
                [state.build_history() for state in self.states if state.arm == arm],
                config.max_rounds,
                has_planted_flaws=bool(planted_count),
                has_contract=bool(config.contract),
            )
            for arm in config.reviewers
        ]
        text_rounds = (text_round for arm in arms for history in arm.texts for text_round in history.rounds)
        return LoopResult(
            model=reviewer.model.name,
            lens=reviewer.lens.name,
            fixer=config.fixer.model.name,
            rounds=config.max_rounds,
            texts=len(self._inputs),
            planted=planted_count,
            contract=config.contract.document.name if config.contract else None,
            complete=all(arm.verdict != "incomplete" for arm in arms),
            calls=sum(map(len, self._attempts_by_storage_key.values())),
            cost=sum_costs(map(compute_attempts_cost, self._attempts_by_storage_key.values())),
            unrated=any(
                reported.finding.severity is None for text_round in text_rounds for reported in text_round.findings
            ),
            arms=arms,
        )
