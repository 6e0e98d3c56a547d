"""Drafts flaws in every source, one step at a time. A rerun replays the stored replies at no cost."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.formatting import format_count
from flawbench.core.records import Document, Flaw, Item, NoVerdict, Record, Review
from flawbench.dataset.items import make_item
from flawbench.dataset.settings import Settings
from flawbench.documents import format_skipped_paths
from flawbench.inference.lenses import Lens
from flawbench.inference.models import Model
from flawbench.inference.pricing import get_pricing
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.runner import ReviewRequest, Runner
from flawbench.planting.drafting.prompts import render_draft_instructions
from flawbench.planting.drafting.proposals import parse_proposals, validate_proposal
from flawbench.planting.drafting.targets import DraftTarget, build_drafter_item, build_target_items, iter_draft_targets
from flawbench.planting.manifest import Manifest, slugify
from flawbench.planting.options import PlantResult
from flawbench.planting.sampling import Sample
from flawbench.scoring.catch_rule import ItemGrader
from flawbench.workflows.draft.checks import STYLE_LENS, create_checks, find_missed_flaws
from flawbench.workflows.verify.flags import FLAG_LENS

_HARD_PROPOSAL_RATIO = 1.5  # proposals per requested flaw, since the probe removes most
_MAX_PROPOSALS = 200  # per reply
_ESTIMATED_EXCERPT_LENGTH = 1_500  # characters per proposal in a style check


class DraftRoles(Record, frozen=True):
    drafter: Model
    judge: Model
    probe: Reviewer | None = None  # set in hard mode


class _Pending(Record, frozen=True):
    """A source whose next step lacks replies."""

    requests: Sequence[ReviewRequest[Any]]
    cause: str
    projected_requests: Sequence[ReviewRequest[Any]] = ()  # placeholders for the later steps, for the cost estimate


class _Finished(Record, frozen=True):
    flaws: Sequence[Flaw]
    notes: Sequence[str]
    proposal_count: int = 0


def draft_flaws(root: Path, settings: Settings, runner: Runner, roles: DraftRoles) -> PlantResult:
    """Write a key with confirmed drafts for each of the user's sources that has none by the same `roles`."""
    manifest = Manifest(root)
    sample = Sample(manifest, settings)
    session = _DraftSession(sample, settings, runner, roles)
    targets = list(filter(session.needs_draft, iter_draft_targets(sample, settings)))
    if not targets and not manifest.keys:
        raise BenchError(
            *format_skipped_paths(sample.originals.skipped),
            "There is no text to draft flaws in."
            + " Run `flawbench plant` first." * (settings.plant.item_format == "diff"),
        )
    states = session.run_steps(targets)
    keys, notes = [], []
    for target, state in zip(targets, states, strict=True):
        if isinstance(state, _Pending):
            notes.append(f"  {target.key.source}: no draft ({state.cause}). Run the command again to retry.")
            continue
        notes += (f"  {target.key.source}, {note}" for note in state.notes)
        if state.flaws:
            key = target.key
            if target.candidate:
                key = replace(sample.create_candidate_key(target.candidate), earlier=key.earlier)
                sample.add_candidate(target.candidate, key.source)
            keys.append(replace(key, path=manifest.allocate_key_path(key.source, session.tag), flaws=(*state.flaws,)))
            manifest.stage_key(keys[-1], "A model drafted these flaws. Delete any that is no real defect.")
    manifest.save()
    proposal_count = sum(state.proposal_count for state in states if isinstance(state, _Finished))
    summary = (
        f"{roles.drafter.name} drafted {format_count(sum(len(key.flaws) for key in keys), 'flaw')} in "
        f"{format_count(len(keys), 'source')}, out of {format_count(proposal_count, 'proposal')}."
    )
    if keys:
        missed = f", and {roles.probe.model.name} missed" if roles.probe else ""
        summary += f" {roles.judge.name} confirmed{missed} each. `flawbench plant --show` lists them."
    lines = (summary, *(f"  {key.path}" for key in keys), *notes)
    return PlantResult(tuple(keys), lines, sum(isinstance(state, _Pending) for state in states))


class _DraftSession:
    def __init__(self, sample: Sample, settings: Settings, runner: Runner, roles: DraftRoles) -> None:
        self._sample, self._manifest, self._runner, self._roles = sample, sample.manifest, runner, roles
        self._book_tokens = settings.plant.book_tokens
        self._flaw_limit = self._manifest.resolve_setting("flaws", None, settings.plant.flaws)
        self._proposal_limit = round(self._flaw_limit * (_HARD_PROPOSAL_RATIO if roles.probe else 1))
        # These use the model id, so that the report recognizes the model under an alias.
        self._origin = f"draft:{_get_model_id(roles.drafter)}"
        self._probe_id = _get_model_id(roles.probe.model) if roles.probe else None
        self.tag = slugify(f"draft-{roles.drafter.name}" + (f"-hard-{roles.probe.model.name}" if roles.probe else ""))

    def needs_draft(self, target: DraftTarget) -> bool:
        probe = self._roles.probe
        if probe and not probe.scope.covers_file(target.key.source, target.key.name or target.key.source):
            return False
        return all((flaw.origin, flaw.probe) != (self._origin, self._probe_id) for flaw in target.existing_flaws)

    def run_steps(self, targets: Sequence[DraftTarget]) -> list[_Pending | _Finished]:
        """Confirm the cost of all steps once, then advance each of `targets` until it finishes or a request fails."""
        states = list(map(self._evaluate_target, targets))
        pending_states = [state for state in states if isinstance(state, _Pending)]
        self._runner.confirm_cost(
            [request for state in pending_states for request in (*state.requests, *state.projected_requests)]
        )
        active = {index: state for index, state in enumerate(states) if isinstance(state, _Pending)}
        while active:
            self._runner.execute_requests([request for state in active.values() for request in state.requests])
            for index, previous in list(active.items()):
                state = states[index] = self._evaluate_target(targets[index])
                if isinstance(state, _Pending) and state.requests != previous.requests:
                    active[index] = state
                else:
                    del active[index]
        return states

    def _evaluate_target(self, target: DraftTarget) -> _Pending | _Finished:
        """Return the state that the stored replies give `target`. Sends nothing."""
        drafter, probe = self._roles.drafter, self._roles.probe
        instructions = render_draft_instructions(target.classes, self._proposal_limit, probe is not None)
        item = build_drafter_item(self._sample, target, self._book_tokens, get_pricing(drafter).max_input_tokens)
        draft_request = ReviewRequest(
            Reviewer(drafter, Lens("draft", instructions, reply_format="")), item, private=True, parser=parse_proposals
        )
        if probe:
            # A flaw of a class that the probe's lens does not claim is no test of it.
            claimed = [flaw for flaw in target.existing_flaws if probe.scope.covers_class(flaw.kind) and flaw.edits]
            *variants, _ = build_target_items(self._manifest, target, [flaw for flaw in claimed if not flaw.excluded])
            reviews = self._read_outcomes([ReviewRequest(probe, variant, private=True) for variant in variants])
            if isinstance(reviews, _Pending):
                return replace(reviews, projected_requests=[draft_request, *self._iter_projected_checks(target)])
            if missed_count := sum(map(_count_misses, variants, reviews, strict=True)):
                return _Finished((), [f"skipped: the probe already misses {format_count(missed_count, 'flaw')} here."])
        outcomes = self._read_outcomes([draft_request])
        if isinstance(outcomes, _Pending):
            return replace(outcomes, projected_requests=list(self._iter_projected_checks(target)))
        return self._check_proposals(target, outcomes[0][:_MAX_PROPOSALS])

    def _check_proposals(self, target: DraftTarget, proposals: Sequence[dict[str, Any]]) -> _Pending | _Finished:
        flaws: list[Flaw] = []
        reasons: dict[str, str] = {}
        flaw_ids = [f"{self.tag}-{number}" for number in range(1, len(proposals) + 1)]
        probe = self._roles.probe
        for flaw_id, proposal in zip(flaw_ids, proposals, strict=True):
            template = Flaw(id=flaw_id, kind="", variant=self.tag, origin=self._origin, probe=self._probe_id)
            try:
                flaw = validate_proposal(self._manifest, target, proposal, template, flaws)
            except BenchError as error:
                reasons[flaw_id] = str(error).splitlines()[0]
                continue
            if probe and not probe.scope.covers_class(flaw.kind):
                reasons[flaw_id] = f"the probe's lens does not claim the class {flaw.kind}."
            elif len(flaws) >= self._proposal_limit:
                reasons[flaw_id] = f"only {self._proposal_limit} were requested."
            else:
                flaws.append(flaw)
        if flaws:
            variant, twin = build_target_items(self._manifest, target, flaws)
            checks = create_checks(self._roles.judge, variant, twin, is_hard=probe is not None)
            probe_requests = [ReviewRequest(probe, variant, private=True)] if probe else []
            outcomes = self._read_outcomes([*(check.request for check in checks), *probe_requests])
            if isinstance(outcomes, _Pending):
                return outcomes
            for check, answers in zip(checks, outcomes, strict=False):
                reasons = dict(check.iter_failures(answers)) | reasons
            if probe:
                missed_ids = find_missed_flaws(variant, outcomes[-1])
                reasons = {flaw.id: "the probe noticed it." for flaw in flaws if flaw.id not in missed_ids} | reasons
        notes = [
            f"proposal {number} declined: {reasons[flaw_id]}"
            for number, flaw_id in enumerate(flaw_ids, 1)
            if flaw_id in reasons
        ]
        return _Finished([flaw for flaw in flaws if flaw.id not in reasons][: self._flaw_limit], notes, len(proposals))

    def _read_outcomes(self, requests: Sequence[ReviewRequest[Any]]) -> list[Any] | _Pending:
        outcomes = [result.outcome for result in self._runner.get_results(requests)]
        failure = next((outcome for outcome in outcomes if isinstance(outcome, NoVerdict)), None)
        return _Pending(requests, failure.cause) if failure else outcomes

    def _iter_projected_checks(self, target: DraftTarget) -> Iterator[ReviewRequest[Any]]:
        (twin,) = build_target_items(self._manifest, target, ())
        judge = self._roles.judge
        excerpts = [Document("excerpts.txt", target.text[: _ESTIMATED_EXCERPT_LENGTH * self._proposal_limit])]
        yield ReviewRequest(Reviewer(judge, STYLE_LENS), make_item(twin.source, excerpts), private=True)
        yield from (ReviewRequest(Reviewer(judge, FLAG_LENS), twin, repeat, private=True) for repeat in range(2))
        if self._roles.probe:
            yield ReviewRequest(self._roles.probe, twin, private=True)


def _get_model_id(model: Model) -> str:
    return model.settings.model or model.name


def _count_misses(variant: Item, review: Review) -> int:
    grader = ItemGrader(variant)
    return len(variant.targets) - len({*grader.find_catches(review), *grader.find_unresolved(review)})
