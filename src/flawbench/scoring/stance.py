"""Classifies whether an explanation reports a defect, denies one, approves, or only comments on style."""

import re
from collections.abc import Set
from functools import lru_cache
from itertools import chain

from flawbench.core.records import Finding
from flawbench.scoring import vocabulary
from flawbench.scoring.terms import EDITORIAL_TERMS, FAMILY_TERMS, NEGATION_TERM, Terms, extract_terms, stem_words

_PROBLEM_TERMS = stem_words(vocabulary.FAULT_WORDS) | FAMILY_TERMS
_STYLE_TERMS = stem_words(vocabulary.STYLE_WORDS) | EDITORIAL_TERMS
_EDITORIAL_CLASS_TERMS = stem_words(vocabulary.EDITORIAL_CLASSES) | EDITORIAL_TERMS
_GENERIC_DEFECT_TERMS = stem_words("wrong incorrect bug mistake flaw defect issue problem")
# Negating an excluded family reports a defect instead of denying it: "no null check", "no motive".
_DENIABLE_FAMILIES = FAMILY_TERMS - {
    "~null",
    "~motive",
    "~unintroduced",
    "~timeline",
    "~reference",
    "~mutable",
    "~constant",
}
_FAULT_TERMS = _PROBLEM_TERMS - (FAMILY_TERMS - _DENIABLE_FAMILIES) - {"~viewpoint"}
_CLAIM_TERMS = _PROBLEM_TERMS | stem_words("nothing nobody nowhere") | {NEGATION_TERM}
_SAFEGUARD_TERMS = stem_words("check guard protection handling detection prevention resolution test safe")

_DENIAL = re.compile(
    r"(?:\b(?:no|not|never|nothing|cannot|free of|avoids|prevents)|n['’]t) (?=((?:[\w'’-]+ ?){1,6}))", re.I
)
# A denial that follows the defect's name cancels its whole clause.
_DISMISSAL = re.compile(
    r"\b(?:none found|ruled out|(?:is|are)(?: not|n['’]t) (?:an? )?(?:issue|problem|concern|risk|bug))\b", re.I
)
_NEGATING_TERMS = stem_words("nothing free avoids prevents ruled") | {NEGATION_TERM, "~null"}
_FILLER_TERMS = stem_words("real actual really obvious apparent see find found risk sign evidence data memory resource")
_APPROVAL = re.compile(
    r"\b(?:(?:is|are|looks?|seems?|reads?|works?|all|stays?|remains?) (?:\w+ly )?"
    r"(?:correct|right(?! [a-z])|fine|good|great|ok|okay|safe|sound|consistent|accurate|well)"
    r"|(?<!to )(?<!be )(?:correctly|properly|rightly|nicely)|as (?:intended|expected)|lgtm"
    r"|well[ -](?:done|written|handled|chosen)|^(?:good|great|nice|lovely|excellent|i (?:like|love)))\b"
)
_APPROVAL_TERMS = stem_words(
    "correct right rightly fine good great ok okay safe sound consistent accurate well properly nice intended "
    "expected lgtm lovely excellent like love"
)
_CONTRAST = re.compile(r"\b(?:but|however|yet|although|though|except|whereas|while|until|unless)\b", re.I)
_CLAUSE_BOUNDARY = re.compile(rf"[.;!?] |{_CONTRAST.pattern}", re.I)
_ADVICE = re.compile(rf"(?:[.!?]['’\"”]?|;) (?i:{'|'.join(vocabulary.ADVICE_VERBS.split())}) ")
_OBJECTION_WORDS = frozenset(vocabulary.OBJECTION_WORDS.split())
_ABSENCE = re.compile(
    r"\b(?:never|nothing|nobody|nowhere|missing|un(?:defined|explained|introduced|checked)|first (?:mention|appear)\w*"
    r"|there(?: is|['’]s| was| are) no"
    r"|(?:no|not|\w+n['’]t) (?:\w+ )?(?:such|exist|defin|mention|introduc|establish)\w*)\b"
    r"|^(?:what|who|which)\b",
    re.I,
)
# Putting a phrase of the text in quotation marks indicates a comment on wording, not on content.
_QUOTED_PHRASE = re.compile(r"['\"‘“](?<![^ ].)([^\W\d][^'\"’”]{0,80})")
_CHANGE_REQUEST = re.compile(r"\b(?:should|must|ought|needs?|ensure|instead|only|rather)\b")
_PRESCRIPTION = re.compile(r"\b(?:should|must|ought to) (?:be |have been |use |read )?(?!not\b)((?:\S+ ?){1,3})", re.I)
_REJECTION = re.compile(r"(?:, not|\binstead of|\brather than) ((?:[^\s,;]+ ?){1,3})", re.I)


def extract_asserted_terms(explanation: str, key_terms: Set[str]) -> Terms:
    """Return the terms of `explanation` without its approvals and its denials of the defect in `key_terms`."""
    explanation_terms = extract_terms(explanation)
    present_terms = explanation_terms.weights.keys()
    if not present_terms.isdisjoint(_NEGATING_TERMS) and (
        present_terms & _DENIABLE_FAMILIES & key_terms or not present_terms.isdisjoint(_GENERIC_DEFECT_TERMS)
    ):
        if _DISMISSAL.search(explanation):
            return extract_terms(
                " ".join(clause for clause in _CLAUSE_BOUNDARY.split(explanation) if not _DISMISSAL.search(clause))
            )
        for denial in _DENIAL.finditer(explanation):
            if _is_defect_denial(denial, key_terms):
                if contrast := _CONTRAST.search(explanation, denial.end()):
                    return extract_terms(explanation[contrast.end() :])
                prefix = extract_terms(explanation[: denial.start()])
                has_problem = _PROBLEM_TERMS & prefix.weights.keys() or _CONTRAST.search(explanation)
                return prefix if has_problem else extract_terms("")
    if (
        not present_terms.isdisjoint(_APPROVAL_TERMS)
        and NEGATION_TERM not in present_terms
        and present_terms.isdisjoint(_FAULT_TERMS)
    ):
        lower = explanation.lower()
        if _APPROVAL.search(lower) and not (_CONTRAST.search(lower) or _CHANGE_REQUEST.search(lower)):
            return extract_terms("")
    return explanation_terms


def _is_defect_denial(denial: re.Match[str], key_terms: Set[str]) -> bool:
    words = [word for word in extract_terms(denial[1]).words if word.term not in _FILLER_TERMS]
    if not words or "safe" in words[0].surface_form or any(word.term in _SAFEGUARD_TERMS for word in words[1:2]):
        return False
    if denial.string.startswith("?", denial.end(1)):
        return False
    prefix = denial.string[max(denial.start() - 9, 0) : denial.start()]
    if re.search(r"(?:\bnot|n['’]t|\bnothing|\bnever) $", prefix, re.I):
        return False  # "nothing prevents a race"
    return words[0].term in _GENERIC_DEFECT_TERMS or (
        words[0].term in _DENIABLE_FAMILIES and words[0].term in key_terms
    )


def has_fault_claim(explanation: str, explanation_terms: Terms, added_terms: Set[str]) -> bool:
    """Return whether `explanation` negates, objects, asks, names a fault, or adds a number or an operator."""
    return (
        not _CLAIM_TERMS.isdisjoint(explanation_terms.weights)
        or any(not term[0].isalpha() for term in added_terms)
        or "?" in explanation
        or _has_objection(explanation)
    )


def _has_objection(explanation: str) -> bool:
    return not _OBJECTION_WORDS.isdisjoint(explanation.lower().replace(",", " ").replace(".", " ").split())


def has_absence_claim(explanation: str) -> bool:
    return bool(_ABSENCE.search(explanation))


@lru_cache(maxsize=1000)
def _extract_class_terms(kind: str | None) -> list[str]:
    return extract_terms((kind or "")[:100]).sequence


def compute_style_score(
    finding: Finding, explanation_terms: Terms, known_terms: Set[str], is_fault_claimed: bool
) -> int:
    """Return the number of style or advice indicators in `finding` minus its fault indicators, clamped to 0..3.

    `known_terms`, those of the key and the quote, are exempt: style words are correct for a style flaw.
    The reviewer's own class and severity can only raise this penalty, so they never help a finding.
    """
    text = finding.explanation
    score = len(
        _STYLE_TERMS.intersection(chain(explanation_terms.weights, _extract_class_terms(finding.kind))) - known_terms
    )
    advice = _ADVICE.search(text)
    score += (
        bool(advice)
        + any(extract_terms(phrase).weights.keys() <= known_terms for phrase in _QUOTED_PHRASE.findall(text))
        + (" would " in text)
    )
    score += finding.severity == "minor" and not is_fault_claimed
    if score:
        fault_terms = _FAULT_TERMS.intersection(explanation_terms.weights)
        score -= len(fault_terms.difference(extract_terms(advice[0]).weights if advice else ())) + _has_objection(text)
    return min(max(score, 0), 3)


def is_editorial(kind: str, expected_terms: Terms) -> bool:
    """Return whether a flaw of class `kind` with `expected_terms` is a fault of the writing, and not of its content."""
    return not (
        _EDITORIAL_CLASS_TERMS.isdisjoint(_extract_class_terms(kind))
        and EDITORIAL_TERMS.isdisjoint(expected_terms.weights)
    )


def find_rejected_terms(expect: str) -> set[str]:
    """Return the terms that `expect` contrasts with its prescription: "added" in "should be subtracted, not added"."""
    prescribed_terms = find_prescribed_terms(expect)
    return _find_head_terms(_REJECTION, expect) - prescribed_terms if prescribed_terms else set()


def find_prescribed_terms(text: str) -> set[str]:
    """Return the first term after each "should" or "must" in `text`."""
    return _find_head_terms(_PRESCRIPTION, text)


def _find_head_terms(pattern: re.Pattern[str], text: str) -> set[str]:
    return {term for phrase in pattern.findall(text) for term in extract_terms(phrase).sequence[:1]}
