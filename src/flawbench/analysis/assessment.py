"""Applies labels and saved rulings to a review. Precedence: label, execution, calibrated judge, keyword rule."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import cache
from typing import Literal

from msgspec.structs import replace

from flawbench.analysis.known_flaws import KnownFlawIndex
from flawbench.core.records import Finding, Flaw, Item, Record, Review, Target
from flawbench.scoring.catch_rule import CatchOutcome, ItemGrader
from flawbench.scoring.equivalence import MIN_CATCH_SIMILARITY, MIN_FLAG_SIMILARITY
from flawbench.scoring.finding_index import FindingIndex
from flawbench.scoring.quote_location import QuoteLocator
from flawbench.storage.labels import Label, LabelStore, compute_edit_digest
from flawbench.storage.rulings import Answer, RulingStore, StoredRuling, compute_key_digest

# Placeholder for a "flawed" verdict with no findings, so that it can be displayed and labelled like a finding.
# Its text is hashed into stored label ids and must not change.
VERDICT_ONLY_FINDING = Finding(explanation="Called the text flawed, and gave no finding.")

Authority = Literal["label", "execution", "judge", "keyword_rule"]
AUTHORITIES: tuple[Authority, ...] = ("label", "execution", "judge", "keyword_rule")  # highest first
FindingStatus = Literal["confirmed", "refuted", "unverified"]


class CatchAssessment(Record, frozen=True):
    """Whether one finding catches one flaw."""

    outcome: CatchOutcome
    authority: Authority
    evidence: str = ""


_UNRESOLVED_BY_RULE = CatchAssessment("unresolved", "keyword_rule")
_OUTCOMES_BY_ANSWER: dict[Answer, CatchOutcome] = {"yes": "caught", "no": "missed", "unsure": "unresolved"}


class FindingAssessment(Record, frozen=True, kw_only=True):
    """The status of a finding on a control, or of a finding on a flawed item that matches none of its flaws."""

    finding: Finding
    status: FindingStatus = "unverified"
    authority: Authority | None = None  # with `unverified`, the authority that was asked and could not decide
    evidence: str = ""
    is_presumed_false: bool = False  # the text is an outside control, the user wrote its key, or nothing is claimed
    known_flaw: str | None = None  # the id of the keyed flaw that confirms it

    @property
    def is_false(self) -> bool:
        """Whether it counts as false: refuted, or unverified on text that is presumed clean."""
        return self.status == "refuted" or (self.status == "unverified" and self.is_presumed_false)

    @property
    def is_open(self) -> bool:
        """Whether it counts as neither true nor false."""
        return self.status == "unverified" and not self.is_presumed_false


class FlagRulingIndex:
    """Rulings on flags, by item. Of two that match a finding equally well, the one that was added first applies."""

    def __init__(self, rulings: Iterable[StoredRuling] = ()) -> None:
        self._index = FindingIndex[StoredRuling](MIN_FLAG_SIMILARITY)
        self._tiers_by_source: dict[str, set[tuple[bool, bool]]] = {}
        for ruling in rulings:
            self.add_ruling(ruling)

    def add_ruling(self, ruling: StoredRuling) -> None:
        tier = ruling.answer == "unsure", ruling.authority == "judge"
        self._tiers_by_source.setdefault(ruling.source, set()).add(tier)
        self._index.add_entry((ruling.source, ruling.item, tier), ruling.finding, ruling)

    def has_source(self, source: str) -> bool:
        return source in self._tiers_by_source

    def find_ruling(
        self, source: str, item_ids: Set[str], finding: Finding, locator: QuoteLocator
    ) -> StoredRuling | None:
        """Return the ruling on `finding` in `item_ids`. A decision outranks "unsure", and execution a judge."""
        for tier in sorted(self._tiers_by_source.get(source, ())):
            if ruling := self._index.find_value([(source, item_id, tier) for item_id in item_ids], finding, locator):
                return ruling
        return None


class FindingAssessor:
    """Looks up the labels and rulings that apply to a finding, also if its wording differs from theirs."""

    def __init__(
        self,
        items: Sequence[Item],
        labels: LabelStore,
        rulings: RulingStore,
        unvetted_sources: Set[str],
        get_item_grader: Callable[[Item], ItemGrader],
    ) -> None:
        self._unvetted_sources, self._get_item_grader = unvetted_sources, get_item_grader
        self._catch_labels = FindingIndex[Label](MIN_CATCH_SIMILARITY)
        self._flag_labels = FindingIndex[Label](MIN_FLAG_SIMILARITY)
        for label in reversed(labels.list_labels()):
            self._catch_labels.add_entry((label.source, label.flaw, label.edit), label.finding, label)
            if label.ruling in ("real", "false"):
                self._flag_labels.add_entry((label.source, label.item), label.finding, label)
        self._catch_rulings = FindingIndex[StoredRuling](MIN_CATCH_SIMILARITY)
        for ruling in rulings.get_counted_rulings("catch"):
            self._catch_rulings.add_entry((ruling.source, ruling.flaw, ruling.key), ruling.finding, ruling)
        self._flag_rulings = FlagRulingIndex(rulings.get_counted_rulings("flag"))
        self._compute_digests = cache(lambda flaw: (compute_edit_digest(flaw), compute_key_digest(flaw)))
        self._twin_ids = {item.source: item.id for item in items if item.control == "own"}
        self._known_flaw_index = KnownFlawIndex(items)
        self._known_flaws: dict[tuple[str, str], list[tuple[str, Target, ItemGrader]]] = {}

    def assess_catches(self, item: Item, review: Review) -> dict[str, dict[int, CatchAssessment]]:
        """Return assessments by flaw id, then finding index. A miss by the keyword rule is omitted."""
        return self._assess_catches(item.source, item.targets, self._get_item_grader(item), review)

    def _assess_catches(
        self, source: str, targets: Sequence[Target], item_grader: ItemGrader, review: Review
    ) -> dict[str, dict[int, CatchAssessment]]:
        caught, unresolved = item_grader.find_catches(review), item_grader.find_unresolved(review)
        assessments_by_flaw = {}
        for target in targets:
            flaw = target.flaw
            assessments = dict.fromkeys(unresolved.get(flaw.id, ()), _UNRESOLVED_BY_RULE)
            assessments |= dict.fromkeys(caught.get(flaw.id, ()), CatchAssessment("caught", "keyword_rule"))
            edit_digest, key_digest = self._compute_digests(flaw)
            label_group, ruling_group = (source, flaw.id, edit_digest), (source, flaw.id, key_digest)
            has_labels, has_rulings = (
                self._catch_labels.has_group(label_group),
                self._catch_rulings.has_group(ruling_group),
            )
            for index, finding in enumerate(review.findings if has_labels or has_rulings else ()):
                if has_labels and (label := self._catch_labels.find_value([label_group], finding, item_grader.locator)):
                    outcome: CatchOutcome = "caught" if label.ruling == "caught" else "missed"
                    assessments[index] = CatchAssessment(outcome, "label", label.note or "")
                elif (
                    # A judge decides only whether the problem is named. The location is always tested here.
                    has_rulings
                    and (index in assessments or item_grader.is_near(finding, target))
                    and (ruling := self._catch_rulings.find_value([ruling_group], finding, item_grader.locator))
                    # "unsure" overrides nothing. It only records that a judge was asked about an unresolved finding.
                    and (ruling.answer != "unsure" or assessments.get(index) == _UNRESOLVED_BY_RULE)
                ):
                    assessments[index] = CatchAssessment(_OUTCOMES_BY_ANSWER[ruling.answer], "judge", ruling.evidence)
            if assessments:
                assessments_by_flaw[flaw.id] = dict(sorted(assessments.items()))
        return assessments_by_flaw

    def assess_findings(self, item: Item, findings: Sequence[Finding]) -> Iterator[FindingAssessment]:
        """Yield the status of each of `findings`, which report no target of `item` or are flags on a control."""
        if not findings:
            return
        locator = self._get_item_grader(item).locator
        label_groups = [(item.source, item.id), (item.source, None)]
        known_flaws_by_index = self._match_known_flaws(item, findings)
        for index, finding in enumerate(findings):
            is_presumed_false = item.source not in self._unvetted_sources or finding == VERDICT_ONLY_FINDING
            default = FindingAssessment(finding=finding, is_presumed_false=is_presumed_false)
            ruling = self.find_flag_ruling(item, finding, self._flag_rulings)
            is_executed = ruling is not None and ruling.authority == "execution" and ruling.answer != "unsure"
            if label := self._flag_labels.find_value(label_groups, finding, locator):
                status: FindingStatus = "confirmed" if label.ruling == "real" else "refuted"
                yield replace(default, status=status, authority="label", evidence=label.note or "")
            elif index in known_flaws_by_index and not is_executed:
                flaw, authority = known_flaws_by_index[index]
                evidence = f"It matches the flaw {flaw.id}, which this text also contains."
                yield replace(default, status="confirmed", authority=authority, evidence=evidence, known_flaw=flaw.id)
            elif ruling:
                status = "confirmed" if ruling.answer == "yes" else "refuted" if ruling.answer == "no" else "unverified"
                yield replace(default, status=status, authority=ruling.authority, evidence=ruling.evidence)
            else:
                yield default

    def find_flag_ruling(self, item: Item, finding: Finding, rulings: FlagRulingIndex) -> StoredRuling | None:
        """Return the one of `rulings` that applies to `finding` on `item`."""
        if not rulings.has_source(item.source):
            return None
        item_ids = self.get_equivalent_item_ids(item, finding)
        return rulings.find_ruling(item.source, item_ids, finding, self._get_item_grader(item).locator)

    def get_equivalent_item_ids(self, item: Item, finding: Finding) -> set[str]:
        """Return the items on which the claim of `finding` has the same truth value as on `item`.

        These are `item` and, if the finding quotes a passage away from every planted edit, its twin.
        """
        twin_id = item.twin or (self._twin_ids.get(item.source) if item.control == "placebo" else None)
        item_grader = self._get_item_grader(item)
        if twin_id and finding.quote and not any(item_grader.is_near(finding, target) for target in item.targets):
            return {item.id, twin_id}
        return {item.id}

    def _match_known_flaws(self, item: Item, findings: Sequence[Finding]) -> dict[int, tuple[Flaw, Authority]]:
        if (key := (item.source, item.id)) not in self._known_flaws:
            self._known_flaws[key] = [
                (source, target, ItemGrader(replace(item, targets=(target,))))
                for source, target in self._known_flaw_index.iter_known_flaws(item)
            ]
        return {
            index: (target.flaw, assessment.authority)
            for source, target, item_grader in self._known_flaws[key]
            for assessments in self._assess_catches(source, [target], item_grader, Review(tuple(findings))).values()
            for index, assessment in assessments.items()
            if assessment.outcome == "caught"
        }
