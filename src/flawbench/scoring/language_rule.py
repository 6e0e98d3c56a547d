"""Limits the keyword rule to what it can establish when the finding or the key is not in English."""

import re
from itertools import pairwise

from flawbench.core.records import Finding, Flaw
from flawbench.scoring.keyword_matching import MAX_TEXT_LENGTH, MatchScore
from flawbench.scoring.language_detection import is_other_language
from flawbench.scoring.terms import NEGATION_TERM, VAGUE_TERMS, extract_terms

_MIN_SHARED_TERMS = 2
_UNSPACED_NEGATION = re.compile("没有|沒有|并无|並無|不存在|ない|ありません|없")


def apply_language_rule(score: MatchScore, finding: Finding, flaw: Flaw) -> MatchScore:
    """Return `score`, marked unresolved if it may be wrong because of the language of `finding` or `flaw`.

    A low score proves nothing without that language's synonyms, and a high one may be that of a denial.
    """
    explanation = finding.explanation[:MAX_TEXT_LENGTH]
    if explanation.strip() == finding.quote.strip() or not any(map(str.isalpha, explanation)):
        return score
    is_finding_other, is_key_other = is_other_language(explanation), is_other_language(flaw.expect)
    if not (is_finding_other or is_key_other):
        return score
    if score.is_match and (not is_finding_other or _is_assertion(score, explanation, flaw.expect)):
        return score
    own_terms = (
        extract_terms(explanation).weights.keys() - extract_terms(finding.quote[:MAX_TEXT_LENGTH]).weights.keys()
    )
    return score._replace(unresolved_cause="other_language") if own_terms - VAGUE_TERMS else score


def _is_assertion(score: MatchScore, explanation: str, expect: str) -> bool:
    """Return whether `explanation` matches several terms of the key, and negates none that `expect` does not."""
    negated_terms = _find_negated_terms(explanation) - _find_negated_terms(expect)
    return (
        len(score.words_by_term.keys() - VAGUE_TERMS) >= _MIN_SHARED_TERMS
        and negated_terms.isdisjoint(score.words_by_term)
        and not _UNSPACED_NEGATION.search(explanation)
    )


def _find_negated_terms(text: str) -> set[str]:
    return {term for previous, term in pairwise(extract_terms(text).sequence) if previous == NEGATION_TERM}
