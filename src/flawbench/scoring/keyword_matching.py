"""Scores how well an explanation names a flaw's problem, using the flaw's `expect`, class and keywords."""

import re
from collections.abc import Hashable, Iterator, Set
from functools import lru_cache
from heapq import nlargest
from math import log1p, sqrt
from typing import Literal, NamedTuple

from msgspec.structs import replace

from flawbench.core.records import Edit, Finding, Flaw
from flawbench.dataset.provenance import is_operator_flaw
from flawbench.scoring.stance import (
    compute_style_score,
    extract_asserted_terms,
    find_prescribed_terms,
    find_rejected_terms,
    has_absence_claim,
    has_fault_claim,
    is_editorial,
)
from flawbench.scoring.terms import EDITORIAL_TERMS, FAMILY_TERMS, VAGUE_TERMS, Terms, extract_terms
from flawbench.scoring.weights import CERTAIN_STRENGTH, STRENGTH_THRESHOLD, Features, MatchFeatures, compute_strength

# The similarity at or above which two explanations state the same problem.
SIMILARITY_THRESHOLD = 0.3

_RESTATED_TERM_FACTOR = 0.5  # a term copied from the passage identifies the subject, not the problem
_BIGRAM_WEIGHT = 0.5
_MAX_SUBJECT_ONLY_STRENGTH = 0.8  # naming only the subject is never a catch, but may be a close call
_LONG_EXPLANATION_WEIGHT = 20  # a longer explanation may mention both the edit and the anchor by chance
_MIN_TOTAL_WEIGHT = 4.0  # without this floor, one shared term would match a very short text
_MAX_KEYWORD_GAP = 2  # the number of other terms allowed among the terms of a keyword
MAX_TEXT_LENGTH = 5000
_MIN_COMPLETE_KEYWORDS = 5  # a describing model is asked for keywords that cover every correct wording
_MIN_EXCERPTED_SENTENCES = 3
_MAX_EXCERPTS = 3
_MIN_UNRESOLVED_STRENGTH = 0.65
_MIN_DIAGNOSIS_TERMS = 4
_LOGICAL_OPERATOR = re.compile(r"&&|\|\||\b(?:and|or)\b")
_LOGICAL_OPERATOR_KEYWORDS = ("always true", "wrong operator")
_SENTENCE_END = re.compile(r"[.!?]\s+(?=[A-Z])")

# Why the words of a finding can neither credit it nor rule it out.
type UnresolvedCause = Literal["weak_key", "other_language", "borderline", "ambiguous_quote"]


class MatchScore(NamedTuple):
    """How well one finding names one flaw."""

    strength: float = 0.0  # from 0 to 2
    words_by_term: dict[str, str] = {}  # the matched terms, each with the reviewer's original word
    features: Features | None = None  # None if the finding is not a match under any weights
    unresolved_cause: UnresolvedCause | None = None
    is_near: bool = True  # False if the location is what leaves the finding unresolved

    @property
    def is_match(self) -> bool:
        return self.strength >= STRENGTH_THRESHOLD and not self.unresolved_cause


class AnchorContext:
    """The terms visible at a flaw's location, which a reviewer can repeat without having noticed the flaw."""

    def __init__(self, edited_text: str, surrounding_text: str, anchor_text: str) -> None:
        self.edited_terms = extract_terms(edited_text[:MAX_TEXT_LENGTH]).weights.keys()
        self.anchor_terms = extract_terms(anchor_text[:MAX_TEXT_LENGTH]).weights.keys()
        surrounding_terms = extract_terms(surrounding_text[:MAX_TEXT_LENGTH])
        self.surrounding_terms, self.trigrams = surrounding_terms.weights.keys(), surrounding_terms.trigrams


class FindingLocation(NamedTuple):
    """A finding's location relative to one flaw."""

    quoted_text: str
    context: AnchorContext
    is_on_anchor: bool
    has_edit_and_anchor: bool


class FlawMatcher:
    """Scores findings against the answer key of one flaw."""

    def __init__(self, flaw: Flaw, is_prose: bool) -> None:
        self._is_code_operator_key = not is_prose and is_operator_flaw(flaw)
        expected = extract_terms(flaw.expect)
        self._original_inflections = set(_iter_original_inflections(flaw))
        corrections = [*_iter_overwritten_words(flaw), *self._original_inflections]
        implied_keywords = _LOGICAL_OPERATOR_KEYWORDS if any(map(_is_logical_operator_edit, flaw.edits)) else ()
        keyword_texts = (flaw.kind.replace("_", " "), *flaw.keywords, *corrections, *implied_keywords)
        keywords = [extract_terms(text) for text in keyword_texts]
        self._has_complete_keywords = bool(flaw.described_by) and len(flaw.keywords) >= _MIN_COMPLETE_KEYWORDS
        self._has_keywords = bool(flaw.keywords)
        self._is_editorial = is_editorial(flaw.kind, expected)
        self._rejected_terms = find_rejected_terms(flaw.expect)
        self._weights = {term: weight for terms in (*keywords, expected) for term, weight in terms.weights.items()}
        self._bigrams = set().union(*(terms.bigrams for terms in (expected, *keywords)))
        self._total_weight = _compute_total_weight(expected)
        self._keywords = {
            tuple(term for term in keyword.sequence if term not in EDITORIAL_TERMS)
            for keyword in keywords
            if not VAGUE_TERMS.issuperset(keyword.weights.keys() - EDITORIAL_TERMS)
        } | {(term,) for keyword in keywords for term in EDITORIAL_TERMS.intersection(keyword.weights)}
        correction_terms = {term for word in corrections for term in extract_terms(word).weights}
        self._correction_terms = correction_terms - (VAGUE_TERMS - FAMILY_TERMS)
        self._planted_terms = {term for edit in flaw.edits for term in _find_planted_terms(edit)} - VAGUE_TERMS
        self._deleted_terms = {term for edit in flaw.edits for term in _find_deleted_terms(edit)} - VAGUE_TERMS

    def score_finding(
        self, finding: Finding, location: FindingLocation, excluded_terms: Set[str] = frozenset()
    ) -> MatchScore:
        """Score the explanation of `finding`, ignoring the `excluded_terms` that already matched another flaw."""
        explanation = finding.explanation[:MAX_TEXT_LENGTH]
        score = self._score_text(finding, explanation, location, excluded_terms)
        if score.strength:
            # Background and advice dilute the sentence that names the problem, so the best sentence counts too.
            for sentence in _select_sentences(explanation, score.words_by_term):
                excerpt = replace(finding, explanation=sentence)
                sentence_score = self._score_text(excerpt, sentence, location, excluded_terms)
                if (sentence_score.is_match, sentence_score.strength) > (score.is_match, score.strength):
                    score = sentence_score._replace(words_by_term=score.words_by_term)
        if score.is_match and self._rejected_terms and self._rejected_terms & find_prescribed_terms(explanation):
            return score._replace(unresolved_cause="borderline")
        # An operator's key names the edit, whereas a reviewer may describe only its effect on this program.
        if self._is_code_operator_key and not score.is_match and self._is_own_diagnosis(finding, location):
            return score._replace(unresolved_cause="borderline")
        return score

    def _is_own_diagnosis(self, finding: Finding, location: FindingLocation) -> bool:
        """Return whether `finding` quotes the flaw and explains a defect in terms of this code, not of style."""
        if not (finding.quote and location.is_on_anchor):
            return False
        explanation = finding.explanation[:MAX_TEXT_LENGTH]
        terms, quote_terms = extract_terms(explanation), extract_terms(location.quoted_text[:MAX_TEXT_LENGTH])
        restated_terms = self._find_restated_terms(terms, quote_terms, location.context)
        added_terms = terms.weights.keys() - restated_terms - VAGUE_TERMS - FAMILY_TERMS
        is_fault_claimed = has_fault_claim(explanation, terms, added_terms)
        return bool(
            len(added_terms) >= _MIN_DIAGNOSIS_TERMS
            and terms.weights.keys() & location.context.surrounding_terms - VAGUE_TERMS
            and not compute_style_score(finding, terms, restated_terms.union(self._weights), is_fault_claimed)
        )

    def _score_text(
        self, finding: Finding, explanation: str, location: FindingLocation, excluded_terms: Set[str]
    ) -> MatchScore:
        explanation_terms = extract_asserted_terms(explanation, self._weights.keys())
        if not (shared_terms := (explanation_terms.weights.keys() & self._weights.keys()) - excluded_terms):
            return MatchScore()
        words_by_term = explanation_terms.get_surface_forms(shared_terms)
        quote_terms = extract_terms(location.quoted_text[:MAX_TEXT_LENGTH])
        restated_terms = self._find_restated_terms(explanation_terms, quote_terms, location.context)
        # Novel terms match the key and were not copied from the item. Added terms need not match the key.
        novel_terms = shared_terms - restated_terms
        added_terms = explanation_terms.weights.keys() - restated_terms - VAGUE_TERMS
        shared_bigrams = {
            bigram for bigram in explanation_terms.bigrams & self._bigrams if shared_terms.issuperset(bigram)
        } - quote_terms.bigrams

        is_specific = novel_terms - VAGUE_TERMS or (
            shared_terms - VAGUE_TERMS and not is_echo(explanation_terms, quote_terms)
        )
        if not is_specific or is_defect_enumeration(explanation_terms, restated_terms, self._weights.keys()):
            return MatchScore(0.0, words_by_term)

        # To state the planted word and supply the word that it overwrote is to report their conflict.
        is_contrast = bool(
            self._correction_terms & novel_terms - location.context.surrounding_terms
            and not self._planted_terms.isdisjoint(explanation_terms.weights)
        )
        is_fault_claimed = (
            self._is_editorial or is_contrast or has_fault_claim(explanation, explanation_terms, added_terms)
        )
        keyword_count = self._count_keywords(
            explanation_terms, shared_terms, novel_terms - location.context.anchor_terms, shared_bigrams
        )
        # Restated terms count only if the explanation makes a claim about them.
        term_weights = {
            term: min(explanation_terms.weights[term], self._weights[term])
            for term in (shared_terms if is_fault_claimed or keyword_count else novel_terms)
        }
        overlap = sum(
            weight * (1 if term in novel_terms else _RESTATED_TERM_FACTOR) for term, weight in term_weights.items()
        ) + _BIGRAM_WEIGHT * len(shared_bigrams)
        relevant_terms = _drop_trailing_sentences(explanation, explanation_terms, words_by_term)
        explanation_weight = _compute_total_weight(relevant_terms)
        edited_terms = location.context.edited_terms
        unrelated_terms = (added_terms - shared_terms).intersection(relevant_terms.sequence)
        features = MatchFeatures(
            overlap=overlap / sqrt(explanation_weight * self._total_weight) / SIMILARITY_THRESHOLD,
            coverage=min(sum(term_weights.values()) / self._total_weight, 1) / SIMILARITY_THRESHOLD,
            keyword_count=keyword_count * sqrt(_MIN_TOTAL_WEIGHT / explanation_weight),
            has_defect_family=bool(novel_terms & (FAMILY_TERMS | EDITORIAL_TERMS) - VAGUE_TERMS),
            has_correction=bool(
                self._correction_terms & (shared_terms - edited_terms if edited_terms else novel_terms)
            ),
            has_absence_claim=(
                bool(self._deleted_terms & (shared_terms - novel_terms)) and has_absence_claim(explanation)
            ),
            has_edit_and_anchor=location.has_edit_and_anchor * min(_LONG_EXPLANATION_WEIGHT / explanation_weight, 1),
            unrelated_terms=log1p(sum(term[0].isalpha() for term in unrelated_terms)),
            style_score=0
            if self._is_editorial or is_contrast
            else compute_style_score(finding, explanation_terms, restated_terms.union(self._weights), is_fault_claimed),
            is_off_anchor=not location.is_on_anchor,
        )
        # A single shared term without a fault claim is likely a coincidence.
        has_detail = novel_terms - VAGUE_TERMS and (is_fault_claimed or len(shared_terms) > 1)
        is_creditable = bool(
            has_detail
            or keyword_count
            or features.has_correction
            or features.has_absence_claim
            or location.has_edit_and_anchor
        )
        strength = compute_strength(features)
        if is_creditable and strength >= STRENGTH_THRESHOLD:
            lacks_keyword = self._has_complete_keywords and not keyword_count and strength < CERTAIN_STRENGTH
            return MatchScore(strength, words_by_term, features, "borderline" if lacks_keyword else None)
        # Without keywords, a key has one wording, and a fault claim that quotes the flaw may be another.
        may_be_paraphrase = (
            not self._has_keywords
            and is_fault_claimed
            and finding.quote
            and location.is_on_anchor
            and not features.style_score
        )
        return MatchScore(
            strength if is_creditable else min(strength, _MAX_SUBJECT_ONLY_STRENGTH),
            words_by_term,
            features if is_creditable else None,
            "borderline" if strength >= _MIN_UNRESOLVED_STRENGTH or may_be_paraphrase else None,
        )

    def _find_restated_terms(self, explanation_terms: Terms, quote_terms: Terms, context: AnchorContext) -> set[str]:
        """Return the terms that the reviewer could have copied from the quote, the edit or the surrounding text."""
        copied_trigrams = explanation_terms.trigrams & context.trigrams
        restated_terms = set(quote_terms.weights).union(context.edited_terms, *copied_trigrams)
        if self._original_inflections:
            corrections = self._original_inflections - quote_terms.surface_forms
            restated_terms -= {word.term for word in explanation_terms.words if word.surface_form in corrections}
        return restated_terms

    def _count_keywords(
        self,
        explanation_terms: Terms,
        shared_terms: set[str],
        novel_terms: set[str],
        shared_bigrams: set[tuple[str, str]],
    ) -> int:
        """Count the matched keywords that the flaw's passages do not supply, once per set of novel terms."""
        distinct_matches: set[Hashable] = set()
        for keyword in self._keywords:
            if shared_terms.issuperset(keyword) and has_keyword(explanation_terms, keyword):
                novel_keyword_terms = frozenset(novel_terms.intersection(keyword))
                if novel_keyword_terms - VAGUE_TERMS or len(novel_keyword_terms) > 1:
                    distinct_matches.add(novel_keyword_terms)
                elif keyword in shared_bigrams:
                    distinct_matches.add(keyword)
        return len(distinct_matches)


def is_defect_enumeration(explanation_terms: Terms, restated_terms: Set[str], key_terms: Set[str]) -> bool:
    """Return whether the explanation lists so many defect families that the right one would occur by chance."""
    added_terms = explanation_terms.weights.keys() - restated_terms
    other_family_count = len((added_terms & FAMILY_TERMS) - key_terms)
    return other_family_count >= 5 or (
        other_family_count >= 2 and other_family_count * (other_family_count + 2) >= len(added_terms - VAGUE_TERMS)
    )


def _select_sentences(explanation: str, words_by_term: dict[str, str]) -> list[str]:
    """Return the sentences of a long `explanation` that have the most of the matched words, and at least two."""
    sentences = _SENTENCE_END.split(explanation)
    if len(sentences) < _MIN_EXCERPTED_SENTENCES:
        return []
    specific_terms = words_by_term.keys() - VAGUE_TERMS
    counts = {sentence: len(specific_terms & extract_terms(sentence).weights.keys()) for sentence in sentences}
    return [sentence for sentence in nlargest(_MAX_EXCERPTS, counts, key=counts.__getitem__) if counts[sentence] > 1]


def _is_logical_operator_edit(edit: Edit) -> bool:
    """Return whether `edit` only exchanges a conjunction and a disjunction."""
    return edit.find != edit.replace and _LOGICAL_OPERATOR.split(edit.find) == _LOGICAL_OPERATOR.split(edit.replace)


def _iter_overwritten_words(flaw: Flaw) -> Iterator[str]:
    """Yield the one or two words that each edit overwrote. A reviewer that supplies one has noticed the flaw."""
    for edit in flaw.edits:
        replacement_terms = extract_terms(edit.replace).weights
        overwritten = [
            word.surface_form for word in extract_terms(edit.find).words if word.term not in replacement_terms
        ]
        if replacement_terms and len(overwritten) <= 2:
            yield from overwritten


def _find_planted_terms(edit: Edit) -> Set[str]:
    """Return the terms that `edit` adds."""
    return extract_terms(edit.replace).weights.keys() - extract_terms(edit.find).weights.keys()


def _find_deleted_terms(edit: Edit) -> Set[str]:
    """Return the terms that `edit` removes, or an empty set if it also adds any."""
    original_terms = extract_terms(edit.find).weights.keys()
    replacement_terms = extract_terms(edit.replace).weights.keys()
    return original_terms - replacement_terms if replacement_terms <= original_terms else set()


def _iter_original_inflections(flaw: Flaw) -> Iterator[str]:
    """Yield the original words of edits that change only inflection ("turned" to "turns"), which stemming hides."""
    for edit in flaw.edits:
        original, replacement = extract_terms(edit.find), extract_terms(edit.replace)
        if replacement.sequence == original.sequence:
            yield from (
                old.surface_form for old, new in zip(original.words, replacement.words, strict=True) if old != new
            )


def _drop_trailing_sentences(explanation: str, explanation_terms: Terms, words_by_term: dict[str, str]) -> Terms:
    """Return the terms up to the last sentence that matches the key, so that trailing text is not penalized."""
    sentences = _SENTENCE_END.split(explanation)
    count = len(sentences)
    while count > 1 and not any(
        word in sentences[count - 1] for term, word in words_by_term.items() if term not in VAGUE_TERMS
    ):
        count -= 1
    return extract_terms(" ".join(sentences[:count])) if count < len(sentences) else explanation_terms


def is_echo(explanation_terms: Terms, quote_terms: Terms) -> bool:
    """Return whether the explanation only repeats the quote."""
    specific_terms = explanation_terms.weights.keys() - VAGUE_TERMS
    if len(specific_terms) > 3 and specific_terms <= quote_terms.weights.keys():
        return True
    quote_bigrams = quote_terms.bigrams
    return len(quote_bigrams) > 1 and len(quote_bigrams & explanation_terms.bigrams) >= 0.8 * len(quote_bigrams)


def has_keyword(explanation_terms: Terms, keyword: tuple[str, ...]) -> bool:
    """Return whether the terms of `keyword` occur close together in the explanation."""
    if len(keyword) == 1:
        return keyword[0] in explanation_terms.weights
    sequence = [term for word in explanation_terms.words for term in (word.term, *word.parts)]
    window_size, keyword_terms = len(keyword) + _MAX_KEYWORD_GAP, set(keyword)
    return any(
        keyword_terms.issubset(sequence[index : index + window_size])
        for index, term in enumerate(sequence)
        if term in keyword_terms
    )


def _compute_total_weight(terms: Terms) -> float:
    # An editorial term only duplicates the words of its phrase.
    return max(sum(terms.weights.values()) - len(EDITORIAL_TERMS.intersection(terms.weights)), _MIN_TOTAL_WEIGHT)


def find_weak_keywords(flaw: Flaw) -> list[str]:
    """Return the keywords of `flaw` that cannot identify a catch: they are vague, or only repeat the planted text."""
    replacement = extract_terms(" ".join(edit.replace for edit in flaw.edits))
    original_inflections = set(_iter_original_inflections(flaw))

    def is_informative(keyword: Terms) -> bool:
        specific_terms = keyword.weights.keys() - VAGUE_TERMS
        has_new_bigram = specific_terms and keyword.bigrams - replacement.bigrams
        return bool(
            specific_terms - replacement.weights.keys()
            or has_new_bigram
            or original_inflections & keyword.surface_forms
        )

    return [keyword for keyword in flaw.keywords if not is_informative(extract_terms(keyword))]


def compute_similarity(first_text: str, second_text: str) -> float:
    """Return the similarity of two explanations, from 0 to 1. See `SIMILARITY_THRESHOLD`."""
    first_weights, first_bigrams, first_total = _extract_similarity_features(first_text)
    second_weights, second_bigrams, second_total = _extract_similarity_features(second_text)
    shared_terms = first_weights.keys() & second_weights.keys()
    if first_weights and first_weights == second_weights:
        return 1.0
    if shared_terms <= VAGUE_TERMS:
        return 0.0
    overlap = sum([min(first_weights[term], second_weights[term]) for term in shared_terms])
    overlap += _BIGRAM_WEIGHT * len(first_bigrams & second_bigrams)
    return min(overlap / sqrt(first_total * second_total), 1.0)


@lru_cache(maxsize=1500)  # an explanation is compared with every other one on its passage
def _extract_similarity_features(text: str) -> tuple[dict[str, float], set[tuple[str, str]], float]:
    """Return the term weights, the bigrams and the total weight of `text`."""
    terms = extract_terms(text)
    return terms.weights, terms.bigrams, _compute_total_weight(terms)
