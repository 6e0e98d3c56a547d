"""The state machine of one text in one arm. It builds requests and consumes their results, and performs no I/O."""

from collections.abc import Iterator, Sequence
from itertools import product

from msgspec.structs import replace

from flawbench.analysis.grading import filter_by_severity
from flawbench.core.files import compute_digest
from flawbench.core.records import Document, Finding, Item, NoVerdict, Record, Review, Severity, Span
from flawbench.dataset.items import make_item
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.runner import RequestResult, ReviewRequest
from flawbench.scoring.catch_rule import ItemGrader
from flawbench.scoring.changes import compute_changes
from flawbench.scoring.deduplication import LocatedFinding, make_located_finding, match_duplicates, relocate_finding
from flawbench.scoring.quote_location import QuoteLocator
from flawbench.storage.run_log import StoredReply
from flawbench.workflows.loop.arms import FINDINGS_FILENAME, ArmName, build_findings_document
from flawbench.workflows.loop.contract import Contract
from flawbench.workflows.loop.fix_parser import parse_fix
from flawbench.workflows.loop.flaw_status import FlawStatus, determine_flaw_status, relocate_target
from flawbench.workflows.loop.inputs import LoopInput
from flawbench.workflows.loop.result import (
    FindingOrigin,
    ReportedFinding,
    StepFailure,
    TextHistory,
    TextRound,
    sum_costs,
)
from flawbench.workflows.reply_validation import parse_scoped_review, parse_whole_text_review

# Substitutes for the findings of future rounds in a cost estimate.
_PLACEHOLDER_FINDINGS = Document(FINDINGS_FILENAME, "a passage and what is wrong with it\n" * 30)
_SHARED_STEP_COUNT = 3  # review, fix, review: the scope filter first changes a request at the second fix

type StepOutput = Review | str  # a review, or the fixed text


class LoopConfig(Record, frozen=True, kw_only=True):
    """The settings that all states of one loop share."""

    reviewers: dict[ArmName, Reviewer]
    fixer: Reviewer
    review_sample: int
    fix_sample: int
    max_rounds: int
    min_severity: Severity
    contract: Contract | None


def compute_attempts_cost(attempts: Sequence[StoredReply]) -> float | None:
    """Return the total cost of `attempts`, or None if unknown. A failed attempt with no cost was not billed."""
    return sum_costs(reply.cost for reply in attempts if reply.cost is not None or reply.cause is None)


class LoopState:
    def __init__(self, config: LoopConfig, arm: ArmName, loop_input: LoopInput) -> None:
        self.arm = arm
        self.step_index = 0  # even steps are reviews and odd steps are fixes
        self.failure: StepFailure | None = None
        self._config, self._input = config, loop_input
        self._original_text = self._previous_text = self._text = loop_input.item.primary_document.text
        self._flaw_statuses: dict[str, FlawStatus] = {target.flaw.id: "there" for target in loop_input.targets}
        self._known_findings: list[Finding] = []  # every distinct finding so far, in its latest wording
        self._rounds: list[TextRound] = []
        self.pending_request: ReviewRequest[StepOutput] | None = self._build_request(0, self._build_item())

    def _is_scoped(self, step_index: int) -> bool:
        """Return whether the review at `step_index` reports only findings on the previous fix."""
        return self.arm != "full" and step_index > 0

    def _build_item(self, *extra_documents: Document) -> Item:
        item, contract = self._input.item, self._config.contract
        documents = [
            replace(item.primary_document, text=self._text),
            *item.context_documents,
            *([contract.document] if contract else []),
            *extra_documents,
        ]
        return make_item(item.source, documents)

    def _build_request(self, step_index: int, item: Item) -> ReviewRequest[StepOutput]:
        """The round index is the request's repeat, so a text that recurs in a later round gets a new reply."""
        config, round_index = self._config, step_index // 2
        if step_index % 2:
            return ReviewRequest(config.fixer, item, round_index, config.fix_sample, private=True, parser=parse_fix)
        parser = parse_scoped_review if self._is_scoped(step_index) else parse_whole_text_review
        return ReviewRequest(
            config.reviewers[self.arm], item, round_index, config.review_sample, private=True, parser=parser
        )

    def iter_projected_requests(self) -> Iterator[ReviewRequest[StepOutput]]:
        """Yield the pending request, then a placeholder for each later step, assuming that the text keeps its size."""
        if not self.pending_request:
            return
        yield self.pending_request
        items = self._build_item(), self._build_item(_PLACEHOLDER_FINDINGS)
        for step_index in range(self.step_index + 1, 2 * self._config.max_rounds):
            sharing_key = self._config.reviewers[self.arm].lens if step_index < _SHARED_STEP_COUNT else self.arm
            placeholder_id = compute_digest(self._input.item.id, sharing_key, step_index)
            yield self._build_request(step_index, replace(items[step_index % 2], id=placeholder_id))

    def apply_result(self, result: RequestResult[StepOutput]) -> None:
        """Advance by one step with the `result` of `pending_request`. After a failure the request stays pending."""
        outcome = result.outcome
        if isinstance(outcome, NoVerdict):
            self.failure = StepFailure(
                self.step_index // 2 + 1, "fix" if self.step_index % 2 else "review", outcome.cause, outcome.detail
            )
            return
        text_round = self._apply_review(outcome) if isinstance(outcome, Review) else self._apply_fix(outcome)
        cost = sum_costs([text_round.cost, compute_attempts_cost(result.attempts)])
        self._rounds.append(replace(text_round, calls=text_round.calls + len(result.attempts), cost=cost))
        self.failure = None
        self.step_index += 1
        if not text_round.findings or self.step_index == 2 * self._config.max_rounds:
            self.pending_request = None
        elif isinstance(outcome, Review):
            findings_document = build_findings_document([reported.finding for reported in text_round.findings])
            self.pending_request = self._build_request(self.step_index, self._build_item(findings_document))
        else:
            self.pending_request = self._build_request(self.step_index, self._build_item())

    def build_history(self) -> TextHistory:
        return TextHistory(
            name=self._input.name,
            characters=len(self._original_text),
            planted=len(self._flaw_statuses),
            rounds=self._rounds,
            failure=self.failure,
            text=self._text,
        )

    def _apply_fix(self, revised_text: str) -> TextRound:
        self._previous_text, self._text = self._text, revised_text
        self._flaw_statuses = {
            target.flaw.id: determine_flaw_status(self._input.item, target, revised_text)
            for target in self._input.targets
        }
        return replace(self._rounds.pop(), flaws=self._flaw_statuses, characters=len(revised_text))

    def _apply_review(self, review: Review) -> TextRound:
        contract = self._config.contract
        targets = tuple(
            relocate_target(self._input.item, target, self._text)
            for target in self._input.targets
            if self._flaw_statuses[target.flaw.id] != "restored"
        )
        item_grader = ItemGrader(replace(self._build_item(), targets=targets))
        locator = item_grader.locator
        findings = filter_by_severity(review, self._config.min_severity).findings
        if self.arm == "terse":  # a reviewer may give explanations despite the reply format
            findings = tuple(replace(finding, explanation="") for finding in findings)
        valid_findings = [
            make_located_finding(finding, locator)
            for finding in findings
            if not item_grader.has_invented_quote(finding)
        ]
        scoped_findings = valid_findings
        if self._is_scoped(self.step_index):
            diff = compute_changes(self._previous_text, self._text)
            scoped_findings = [
                located for located in valid_findings if diff.filter_spans(self._filter_primary_spans(located.spans))
            ]
        catches = item_grader.find_catches(Review(tuple(located.finding for located in scoped_findings)))
        catching_indices = {
            index
            for flaw_id, indices in catches.items()
            if self._flaw_statuses[flaw_id] == "there"
            for index in indices
        }
        repeated_indices = self._record_findings(scoped_findings, locator)

        def classify_origin(index: int, finding: Finding) -> FindingOrigin:
            if index in repeated_indices:
                return "repeated"
            if index not in catching_indices and self._is_quoting_added_text(finding, locator):
                return "fix_induced"
            return "new"

        return TextRound(
            findings=[
                ReportedFinding(
                    finding=located.finding,
                    origin=classify_origin(index, located.finding),
                    cites_contract=contract.is_cited_by(located.finding, self._text) if contract else None,
                )
                for index, located in enumerate(scoped_findings)
            ],
            out_of_scope=len(valid_findings) - len(scoped_findings),
            invented_quotes=len(findings) - len(valid_findings),
            caught=list(catches),
            flaws=self._flaw_statuses,
            characters=len(self._text),
        )

    def _filter_primary_spans(self, spans: Sequence[Span]) -> list[Span]:
        """Remove the `spans` that are in a context document or in the contract."""
        return [span for span in spans if span.start < len(self._text)]

    def _record_findings(self, findings: Sequence[LocatedFinding], locator: QuoteLocator) -> set[int]:
        """Merge `findings` into the known findings, and return the indices of those that repeat an earlier one."""
        earlier_findings = [relocate_finding(finding, locator) for finding in self._known_findings]
        matches = (_match_by_overlap if self.arm == "terse" else match_duplicates)(earlier_findings, findings)
        superseded_indices = set(matches.values())
        self._known_findings = [
            *(finding for index, finding in enumerate(self._known_findings) if index not in superseded_indices),
            *(located.finding for located in findings),
        ]
        return set(matches)

    def _is_quoting_added_text(self, finding: Finding, locator: QuoteLocator) -> bool:
        """Return whether `finding` quotes a passage that was not in the text before the first fix."""
        if self._text == self._original_text:
            return False
        original, current = ("".join(text.split()) for text in (self._original_text, self._text))
        for spans in filter(None, map(self._filter_primary_spans, locator.find_passages(finding))):
            passage = "".join(self._text[spans[0].start : spans[0].end].split())
            if passage not in original:
                return True
            # A fix may add a second copy of an existing passage.
            is_duplicated = current.count(passage) > original.count(passage)
            if is_duplicated and compute_changes(self._original_text, self._text).filter_spans(spans) == spans:
                return True
        return False


def _match_by_overlap(
    earlier_findings: Sequence[LocatedFinding], later_findings: Sequence[LocatedFinding]
) -> dict[int, int]:
    """Map later to earlier indices, one to one, by overlapping spans alone. For findings that have no explanation."""
    matches: dict[int, int] = {}
    for (later_index, later), (earlier_index, earlier) in product(
        enumerate(later_findings), enumerate(earlier_findings)
    ):
        has_overlap = any(first.overlaps(second) for first, second in product(earlier.spans, later.spans))
        if has_overlap and later_index not in matches and earlier_index not in matches.values():
            matches[later_index] = earlier_index
    return matches
