"""Scores an explanation against a key that `plant` derived from a commit or pair.

Such a key is not a statement of the defect, so its similarity to the explanation means little. The evidence is the
terms that the explanation shares with the fix, and could not have copied from the flawed text.
"""

import re
from collections.abc import Set
from itertools import pairwise
from math import log, log1p

from flawbench.core.records import Finding, Flaw
from flawbench.scoring.keyword_matching import (
    MAX_TEXT_LENGTH,
    FindingLocation,
    MatchScore,
    has_keyword,
    is_defect_enumeration,
    is_echo,
)
from flawbench.scoring.stance import compute_style_score, extract_asserted_terms, has_fault_claim
from flawbench.scoring.terms import VAGUE_TERMS, Terms, extract_terms
from flawbench.scoring.weights import DERIVED_KEY_WEIGHTS, DerivedKeyFeatures, compute_strength

_QUOTED_CHANGE = re.compile(r"`[^`]*` (?:is missing|should not be there|should be `[^`]*`)\.")
_SENTENCE_END = re.compile(r"[.!?]\s")
_MIN_SUBJECT_TERMS = 3
_MAX_KEYWORD_TERMS = 2  # a longer keyword is a test name or a changelog entry
_MAX_UNRELATED_TERMS = 14  # about one sentence's worth, so that further sentences cost nothing
_MIN_ADDED_TERMS = 2  # an explanation with fewer terms of its own states no problem
_MAX_STYLE_SCORE = 1


class DerivedKeyMatcher:
    """Scores findings against the derived answer key of one flaw."""

    def __init__(self, flaw: Flaw, is_prose: bool) -> None:
        self._may_be_editorial = is_prose
        statement = _QUOTED_CHANGE.sub("", flaw.expect)
        descriptions = [extract_terms(text) for text in (statement, flaw.commit_message, *flaw.keywords)]
        edits = [
            (extract_terms(edit.find[:MAX_TEXT_LENGTH]), extract_terms(edit.replace[:MAX_TEXT_LENGTH]))
            for edit in flaw.edits
        ]
        self._fix_terms = {term for fixed, flawed in edits for term in fixed.weights.keys() - flawed.weights.keys()}
        self._terms = self._fix_terms.union(*(terms.weights for terms in descriptions)) - VAGUE_TERMS
        self._subject_terms = set(extract_terms(_SENTENCE_END.split(statement)[0]).weights) - VAGUE_TERMS
        self._bigrams = set().union(
            *map(_get_part_bigrams, descriptions),
            *(_get_part_bigrams(fixed) - _get_part_bigrams(flawed) for fixed, flawed in edits),
        )
        keywords = {tuple(extract_terms(keyword).sequence) for keyword in flaw.keywords}
        self._keywords = [keyword for keyword in keywords if 0 < len(keyword) <= _MAX_KEYWORD_TERMS]

    def score_finding(
        self, finding: Finding, location: FindingLocation, excluded_terms: Set[str] = frozenset()
    ) -> MatchScore:
        """Score the explanation of `finding`. Any specific complaint that is not credited is unresolved."""
        explanation = finding.explanation[:MAX_TEXT_LENGTH]
        explanation_terms = extract_asserted_terms(explanation, self._terms)
        quote_terms = extract_terms(location.quoted_text[:MAX_TEXT_LENGTH])
        added_terms = explanation_terms.weights.keys() - quote_terms.weights.keys() - VAGUE_TERMS - excluded_terms
        shared_terms = added_terms & self._terms
        words_by_term = explanation_terms.get_surface_forms(shared_terms)
        if (
            (len(added_terms) < _MIN_ADDED_TERMS and not shared_terms)
            or (is_echo(explanation_terms, quote_terms) and added_terms <= location.context.surrounding_terms)
            or is_defect_enumeration(explanation_terms, quote_terms.weights.keys(), self._terms)
        ):
            return MatchScore(0.0, words_by_term)
        is_fault_claimed = has_fault_claim(explanation, explanation_terms, added_terms)
        known_terms = self._terms.union(quote_terms.weights)
        style_score = (
            0
            if self._may_be_editorial
            else compute_style_score(finding, explanation_terms, known_terms, is_fault_claimed)
        )
        if not shared_terms:
            return MatchScore(unresolved_cause="weak_key" if style_score <= _MAX_STYLE_SCORE else None)
        new_terms = added_terms - location.context.surrounding_terms
        features = DerivedKeyFeatures(
            new_terms=log1p(len(shared_terms & new_terms)),
            fix_terms=log1p(len(shared_terms & self._fix_terms)),
            subject_coverage=len(shared_terms & self._subject_terms)
            / max(len(self._subject_terms - quote_terms.weights.keys()), _MIN_SUBJECT_TERMS),
            bigrams=log1p(
                sum(
                    not shared_terms.isdisjoint(bigram)
                    for bigram in _get_part_bigrams(explanation_terms) & self._bigrams
                )
            ),
            has_keyword=any(
                not shared_terms.isdisjoint(keyword) and has_keyword(explanation_terms, keyword)
                for keyword in self._keywords
            ),
            unrelated_terms=log1p(min(len(new_terms - shared_terms), _MAX_UNRELATED_TERMS)),
            key_size=log(len(self._terms) + _MIN_SUBJECT_TERMS),
            style_score=style_score,
            is_off_anchor=not location.is_on_anchor,
        )
        score = MatchScore(compute_strength(features, DERIVED_KEY_WEIGHTS), words_by_term, features)
        return score if score.is_match else score._replace(unresolved_cause="weak_key")


def _get_part_bigrams(terms: Terms) -> set[tuple[str, str]]:
    """Return the bigrams of `terms`, with each identifier split into its parts."""
    return set(pairwise(part for word in terms.words for part in word.parts or (word.term,)))
