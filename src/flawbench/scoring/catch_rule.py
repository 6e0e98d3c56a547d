"""The catch rule. Start at `ItemGrader.find_catches`."""

from collections.abc import Hashable, Iterable, Sequence, Set
from functools import cache, cached_property
from itertools import pairwise
from typing import Literal

from flawbench.core.languages import PROSE, detect_language
from flawbench.core.records import DOCUMENT_BREAK, Finding, Flaw, Item, Record, Review, Span, Target
from flawbench.dataset.provenance import has_weak_key, is_real_fix
from flawbench.scoring.derived_key_matching import DerivedKeyMatcher
from flawbench.scoring.generic_findings import (
    MIN_REPETITIONS,
    compute_covered_length,
    find_generic_findings,
    has_many_defect_families,
)
from flawbench.scoring.keyword_matching import AnchorContext, FindingLocation, FlawMatcher, MatchScore, UnresolvedCause
from flawbench.scoring.language_rule import apply_language_rule
from flawbench.scoring.quote_location import CandidateSpans, QuoteLocator, compute_distance
from flawbench.scoring.terms import extract_terms
from flawbench.scoring.weights import CERTAIN_STRENGTH, Features

# "Near" means within both limits. The first applies in a single-line paragraph, the second in code.
NEAR_CHARACTERS = 160
NEAR_LINES = 3

# A finding that exceeds one of these limits is too broad to have a location.
_MAX_QUOTED_CHARACTERS = 1500
_MAX_QUOTED_FRACTION = 0.8
_MAX_PASSAGE_CLUSTERS = 6

_WEAK_KEY_NEAR_CHARACTERS = 800

_CLOSE_CALL_MIN_STRENGTH = 0.4
_CLOSE_CALL_MAX_STRENGTH = 1.5
_CONTEXT_CHARACTERS = 300  # on each side of an anchor
_MIN_SEPARATION = 20  # characters between two quoted passages that count as distinct
_MAX_UNCHECKED_FINDINGS = 3  # more findings near one flaw are checked for enumerating defect families

type CatchOutcome = Literal["caught", "unresolved", "missed"]

UNRESOLVED_CAUSE_DESCRIPTIONS: dict[UnresolvedCause, str] = {
    "weak_key": "the key was derived from a commit or pair, and may not state the defect",
    "other_language": "the keyword rule cannot compare the languages of the finding and the key",
    "borderline": "the finding matches only part of the key",
    "ambiguous_quote": "the quote occurs several times, and only some occurrences are near the flaw",
}


class FindingRuling(Record, frozen=True):
    """The evaluation of one finding against one flaw."""

    finding_index: int
    is_near: bool
    is_named: bool
    matched_words: tuple[str, ...]  # the reviewer's words that matched the answer key
    strength: float  # see `MatchScore.strength`
    is_catch: bool
    is_close_call: bool  # near, with a strength close enough to the threshold to merit a second opinion
    features: Features | None = None  # the inputs of `strength`
    unresolved_cause: UnresolvedCause | None = None  # set if the finding can be neither credited nor ruled out

    @property
    def outcome(self) -> CatchOutcome:
        return "caught" if self.is_catch else "unresolved" if self.unresolved_cause else "missed"


class ItemGrader:
    """Applies the catch rule to reviews of one item. Reuse an instance: it caches its analysis of the item."""

    def __init__(self, item: Item) -> None:
        self.locator = QuoteLocator(item)
        self._targets = item.targets
        self._is_prose = detect_language(item.source) == PROSE
        self._primary_length = len(DOCUMENT_BREAK.join(document.text for document in item.reviewed_documents))
        self._matchers: dict[str, FlawMatcher | DerivedKeyMatcher] = {}
        self._weak_key_ids = {target.flaw.id for target in item.targets if has_weak_key(target.flaw)}
        self._anchor_contexts: dict[tuple[str, tuple[Span, ...]], AnchorContext] = {}
        self._near_zones: dict[str, list[Span]] = {}
        # Cached per instance, because callers evaluate the same review once for each flaw.
        self._score_near_findings = cache(self._score_near_findings)  # type: ignore[method-assign]

    def find_catches(self, review: Review) -> dict[str, tuple[int, ...]]:
        """Apply the catch rule: a finding catches a flaw if it is near the flaw and names the problem.

        Return the indices of the catching findings by flaw id. Flaws that were not caught are omitted.
        """
        indices_by_flaw = {}
        for flaw_id, near_scores in self._score_near_findings(review).items():
            if indices := tuple(index for index, score in near_scores.items() if score.is_match):
                indices_by_flaw[flaw_id] = indices
        return indices_by_flaw

    def find_unresolved(self, review: Review) -> dict[str, dict[int, UnresolvedCause]]:
        """Return the cause of each finding that is neither credited nor ruled out, by flaw id, then finding index.

        Flaws without such a finding are omitted. A flaw that another finding catches is included, and is caught.
        """
        causes_by_flaw = {}
        for flaw_id, scores in self._score_near_findings(review).items():
            if causes := {index: score.unresolved_cause for index, score in scores.items() if score.unresolved_cause}:
                causes_by_flaw[flaw_id] = causes
        return causes_by_flaw

    def evaluate_findings(self, review: Review, target: Target) -> list[FindingRuling]:
        """Return one ruling for each finding of `review`, including those that are not near `target`."""
        near_scores = self._score_near_findings(review).get(target.flaw.id, {})
        catching_indices = self.find_catches(review).get(target.flaw.id, ())
        finding_rulings = []
        for index, finding in enumerate(review.findings):
            score = near_scores.get(index) or self._score_match(finding, self._find_specific_passages(finding), target)
            finding_rulings.append(
                FindingRuling(
                    finding_index=index,
                    is_near=index in near_scores and score.is_near,
                    is_named=score.is_match or score.unresolved_cause == "ambiguous_quote",
                    matched_words=tuple(dict.fromkeys(score.words_by_term.values())),
                    strength=score.strength,
                    is_catch=index in catching_indices,
                    is_close_call=index in near_scores and _is_borderline(score, target.flaw),
                    features=score.features,
                    unresolved_cause=score.unresolved_cause if index in near_scores else None,
                )
            )
        return finding_rulings

    def has_close_call(self, review: Review, flaw: Flaw) -> bool:
        """Return whether a finding near `flaw` has a strength close to the threshold."""
        return any(_is_borderline(score, flaw) for score in self._score_near_findings(review).get(flaw.id, {}).values())

    def is_near(self, finding: Finding, target: Target) -> bool:
        """Return whether `finding` points near an edit or an anchor of `target`."""
        return self._has_near_passage(self._find_specific_passages(finding), target)

    def has_invented_quote(self, finding: Finding) -> bool:
        """Return whether `finding` has a quote that does not occur in the item."""
        return bool(finding.quote.strip()) and not self.locator.find_passages(finding)

    def _score_near_findings(self, review: Review) -> dict[str, dict[int, MatchScore]]:
        """Score each finding against the flaws that it is near. The keys are flaw id, then finding index."""
        scores_by_flaw: dict[str, dict[int, MatchScore]] = {}
        findings = review.findings if self._targets else ()
        passages_by_finding = [self._find_specific_passages(finding) for finding in findings]
        for index, (finding, passages) in enumerate(zip(findings, passages_by_finding, strict=True)):
            near_scores = self._score_near_flaws(finding, passages)
            for flaw_id, score in (near_scores or self._score_possibly_near_flaws(finding, passages)).items():
                scores_by_flaw.setdefault(flaw_id, {})[index] = score
        all_scores = (score for scores in scores_by_flaw.values() for score in scores.values())
        if any(score.unresolved_cause or score.strength >= _CLOSE_CALL_MIN_STRENGTH for score in all_scores):
            guess_indices = self._find_guesses(findings, passages_by_finding)
            for scores in scores_by_flaw.values():
                is_enumeration = len(scores) > _MAX_UNCHECKED_FINDINGS and has_many_defect_families(
                    findings[index].explanation for index in scores
                )
                for index in scores.keys() if is_enumeration else scores.keys() & guess_indices:
                    scores[index] = MatchScore(0.0, scores[index].words_by_term)
        return scores_by_flaw

    def _score_near_flaws(self, finding: Finding, passages: list[CandidateSpans]) -> dict[str, MatchScore]:
        """Score `finding` against each flaw that its `passages` are near, by flaw id."""
        near_targets = [target for target in self._targets if self._has_near_passage(passages, target)]
        scores = {target.flaw.id: self._score_match(finding, passages, target) for target in near_targets}
        # Each term counts only for the best-matched flaw, so a second flaw needs different terms.
        used_terms_by_variant: dict[Hashable, set[str]] = {}
        for target in sorted(near_targets, key=lambda target: -scores[target.flaw.id].strength):
            if used_terms := used_terms_by_variant.setdefault(_get_variant_key(target.flaw), set()):
                scores[target.flaw.id] = self._score_match(finding, passages, target, used_terms)
            if scores[target.flaw.id].is_match:
                used_terms.update(scores[target.flaw.id].words_by_term)
        return scores

    def _score_possibly_near_flaws(self, finding: Finding, passages: list[CandidateSpans]) -> dict[str, MatchScore]:
        """Return an unresolved score for each flaw that `finding` may point at, although it is not near."""
        scores = {}
        is_ambiguous = any(len(candidates) > 1 for candidates in passages)
        for target in self._targets:
            is_weak_key = target.flaw.id in self._weak_key_ids
            if not (is_ambiguous or is_weak_key):
                continue
            spans = [span for candidates in passages for span in candidates]
            cause: UnresolvedCause = "ambiguous_quote"
            near_passages = [(span,) for span in spans if self._has_near_passage([(span,)], target)]
            if not near_passages and is_weak_key:
                # A derived key has no anchors where the defect shows, which is usually in the same function.
                cause, anchors = "weak_key", _get_anchor_spans(target)
                near_passages = [
                    (span,)
                    for span in spans
                    if any(compute_distance(span, anchor) <= _WEAK_KEY_NEAR_CHARACTERS for anchor in anchors)
                ]
            if near_passages:
                score = self._score_match(finding, list(near_passages[:1]), target)
                if score.is_match or (score.unresolved_cause and score.words_by_term):
                    scores[target.flaw.id] = score._replace(unresolved_cause=cause, is_near=False)
        return scores

    def _score_match(
        self, finding: Finding, passages: list[CandidateSpans], target: Target, excluded_terms: Set[str] = frozenset()
    ) -> MatchScore:
        if target.flaw.id not in self._matchers:
            self._matchers[target.flaw.id] = (
                DerivedKeyMatcher(target.flaw, self._is_prose)
                if target.flaw.id in self._weak_key_ids
                else FlawMatcher(target.flaw, self._is_prose)
            )
        location = FindingLocation(
            quoted_text=self._get_quoted_text(finding, passages),
            context=self._get_anchor_context(passages, target),
            is_on_anchor=any(
                compute_distance(span, anchor) == 0
                for candidates in passages
                for span in candidates
                for anchor in _get_anchor_spans(target)
            ),
            has_edit_and_anchor=len(passages) > 1 and _has_edit_and_anchor(passages, target),
        )
        score = self._matchers[target.flaw.id].score_finding(finding, location, excluded_terms)
        return apply_language_rule(score, finding, target.flaw)

    def _find_guesses(self, findings: Sequence[Finding], passages_by_finding: list[list[CandidateSpans]]) -> list[int]:
        """Return the indices of generic findings that together cover over 50% of the primary document.

        At that coverage, one of them would match a flaw by chance.
        """
        quoted_length = compute_covered_length(
            candidates[0] for passages in passages_by_finding for candidates in passages
        )
        is_mostly_quoted = quoted_length > max(_MAX_QUOTED_CHARACTERS, _MAX_QUOTED_FRACTION * self._primary_length)
        min_count = 2 if is_mostly_quoted else MIN_REPETITIONS

        def is_widespread(indices: Sequence[int]) -> bool:
            zones = (
                self._compute_near_zone(candidates[0]) for index in indices for candidates in passages_by_finding[index]
            )
            return len(indices) >= min_count and compute_covered_length(zones) > self._primary_length / 2

        if not is_widespread(range(len(findings))):
            return []
        explanations_with_quotes = [
            (finding.explanation, self._get_quoted_text(finding, passages))
            for finding, passages in zip(findings, passages_by_finding, strict=True)
        ]
        generic_indices = find_generic_findings(explanations_with_quotes, self._item_terms, min_count)
        return generic_indices if is_widespread(generic_indices) else []

    @cached_property
    def _item_terms(self) -> Set[str]:
        return extract_terms(self.locator.text).weights.keys()

    def _get_quoted_text(self, finding: Finding, passages: list[CandidateSpans]) -> str:
        return finding.quote or self._join_span_texts(candidates[0] for candidates in passages)

    def _get_anchor_context(self, passages: list[CandidateSpans], target: Target) -> AnchorContext:
        """Return the context of the anchors adjacent to `passages`.

        Distant anchors are not part of the surrounding text: mentioning one shows that the reviewer noticed the flaw.
        """
        anchors = _get_anchor_spans(target)
        adjacent_anchors = tuple(
            anchor
            for anchor in anchors
            if any(compute_distance(anchor, candidates[0]) <= _CONTEXT_CHARACTERS for candidates in passages)
        )
        cache_key = target.flaw.id, adjacent_anchors
        if cache_key not in self._anchor_contexts:
            self._anchor_contexts[cache_key] = AnchorContext(
                edited_text=self._join_span_texts(edit for edit in target.edits if edit in adjacent_anchors),
                surrounding_text=self._join_span_texts(
                    Span(max(start - _CONTEXT_CHARACTERS, 0), end + _CONTEXT_CHARACTERS)
                    for start, end in adjacent_anchors
                ),
                anchor_text=self._join_span_texts(anchors),
            )
        return self._anchor_contexts[cache_key]

    def _find_specific_passages(self, finding: Finding) -> list[CandidateSpans]:
        """Return the passages of `finding`, or [] if they are too long, too scattered, or most of the document."""
        passages = self.locator.find_passages(finding)
        total_length = sum(candidates[0].end - candidates[0].start for candidates in passages)
        if total_length <= 2 * NEAR_CHARACTERS and len(passages) <= _MAX_PASSAGE_CLUSTERS:
            return passages
        spans = sorted(candidates[0] for candidates in passages)
        gap_count = sum(compute_distance(left, right) > NEAR_CHARACTERS for left, right in pairwise(spans))
        length_in_primary = sum(span.end - span.start for span in spans if span.start < self._primary_length)
        # The length limit is raised for a flaw that is itself long, and for a single line number, which cannot
        # select less than a line.
        max_anchor_length = max(
            (span.end - span.start for target in self._targets for span in _get_anchor_spans(target)), default=0
        )
        is_single_line = not finding.quote and (finding.end_line or finding.line) == finding.line
        max_length = max(_MAX_QUOTED_CHARACTERS * (2 if is_single_line else 1), max_anchor_length + NEAR_CHARACTERS)
        is_too_broad = (
            gap_count >= _MAX_PASSAGE_CLUSTERS
            or length_in_primary > _MAX_QUOTED_FRACTION * self._primary_length
            or total_length > max_length
        )
        return [] if is_too_broad else passages

    def _has_near_passage(self, passages: list[CandidateSpans], target: Target) -> bool:
        """Return whether any passage is near `target`. Every candidate span of an ambiguous passage must be near."""
        if (zones := self._near_zones.get(target.flaw.id)) is None:
            zones = [self._compute_near_zone(anchor) for anchor in _get_anchor_spans(target)]
            self._near_zones[target.flaw.id] = zones
        # Equivalent to any(all(any(...))), without the generator overhead: this runs for each finding and flaw.
        for candidates in passages:
            for start, end in candidates:
                for zone_start, zone_end in zones:
                    if start <= zone_end and zone_start <= end:
                        break
                else:
                    break
            else:
                return True
        return False

    def _compute_near_zone(self, anchor: Span) -> Span:
        """Extend `anchor` by the near limits, without crossing a form feed, which separates documents."""
        text = self.locator.text
        before = text[max(anchor.start - NEAR_CHARACTERS, 0) : anchor.start].rpartition("\f")[2]
        after = text[anchor.end : anchor.end + NEAR_CHARACTERS].partition("\f")[0]
        lines_before, lines_after = before.split("\n")[-NEAR_LINES - 1 :], after.split("\n")[: NEAR_LINES + 1]
        return Span(anchor.start - len("\n".join(lines_before)), anchor.end + len("\n".join(lines_after)))

    def _join_span_texts(self, spans: Iterable[Span]) -> str:
        return " ".join(self.locator.text[start:end] for start, end in spans)


def _is_borderline(score: MatchScore, flaw: Flaw) -> bool:
    # A real line has several real defects, and the complaints about them share most of their terms.
    max_strength = CERTAIN_STRENGTH if is_real_fix(flaw) else _CLOSE_CALL_MAX_STRENGTH
    return score.is_near and _CLOSE_CALL_MIN_STRENGTH <= score.strength < max_strength


def _get_anchor_spans(target: Target) -> tuple[Span, ...]:
    """Return the spans that locate `target`. Its edits count as anchors."""
    return target.edits + target.anchors


def _has_edit_and_anchor(passages: list[CandidateSpans], target: Target) -> bool:
    """Return whether one passage touches an edit of `target` and a distinct passage touches one of its anchors."""
    spans = [candidates[0] for candidates in passages if len(candidates) == 1]
    edit_spans = [span for span in spans if any(compute_distance(span, edit) == 0 for edit in target.edits)]
    anchor_spans = [span for span in spans if any(compute_distance(span, anchor) == 0 for anchor in target.anchors)]
    return any(compute_distance(edit, anchor) > _MIN_SEPARATION for edit in edit_spans for anchor in anchor_spans)


def _get_variant_key(flaw: Flaw) -> Hashable:
    """Return a key that is equal for the flaws of one variant.

    On a twin, only those flaws compete for a finding's terms, so a phantom is exactly as easy to score as a catch.
    """
    return flaw.variant or (flaw.id,) if flaw.edits else None
