"""Placebo edits: replace a phrase with a synonym."""

import re
from random import Random

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.prose.base import get_span, shuffle_copy
from flawbench.planting.operators.prose.layout import fit_to_layout, match_case
from flawbench.planting.operators.prose.parsed import ParsedDocument

_BEFORE_PRONOUN = r"(?=\s+(?:he|she|they|we|I|you|it)\b)"
_BEFORE_NUMBER = r"(?=\s+(?:[$£€]?\d|(?:two|three|four|five|six|ten|twenty|thirty|sixty)\b))"

# Each entry is (phrase, pattern that must follow it for the replacement to be safe, synonym).
_GENERAL_SYNONYMS = (
    ("although", _BEFORE_PRONOUN, "though"),
    ("for example", ",", "for instance"),
    ("for instance", ",", "for example"),
    ("in spite of", "", "despite"),
    ("despite", "", "in spite of"),
    ("anybody", "", "anyone"),
    ("anyone", "", "anybody"),
    ("everybody", "", "everyone"),
    ("everyone", "", "everybody"),
    ("somebody", r"\s+(?:else|who|had|was)\b", "someone"),
    ("someone", r"\s+(?:else|who|had|was)\b", "somebody"),
    ("no one", r"\s+(?:else|had|was|could|would)\b", "nobody"),
    ("nobody", r"\s+(?:else|had|was|could|would)\b", "no one"),
    ("almost", r"\s+(?:all|every|always)\b", "nearly"),
    ("nearly", r"\s+(?:all|every|always)\b", "almost"),
)
_FICTION_SYNONYMS = (
    ("till", _BEFORE_PRONOUN, "until"),
    ("immediately", r"[.;]", "at once"),
    ("each other", r"[,.;]", "one another"),
    ("could hardly", "", "could scarcely"),
    ("could scarcely", "", "could hardly"),
    ("could barely", "", "could hardly"),
    ("he replied", r"[,.]", "he answered"),
    ("she replied", r"[,.]", "she answered"),
    ("as if", _BEFORE_PRONOUN, "as though"),
    ("as though", _BEFORE_PRONOUN, "as if"),
    ("for a while", r"[,.]", "for a time"),
    ("seemed", r"\s+to\s+(?:be|have)\b", "appeared"),
)
_REPORT_SYNONYMS = (
    ("prior to", r"\s+(?:the|any|such)\b", "before"),
    ("in the event that", "", "if"),
    ("in order to", r"\s+(?!the\b)", "to"),
    ("approximately", _BEFORE_NUMBER, "roughly"),
    ("roughly", _BEFORE_NUMBER, "approximately"),
    ("not less than", _BEFORE_NUMBER, "at least"),
    ("therefore", "", "thus"),
    ("mainly", "", "chiefly"),
)
_CONTRACT_SYNONYMS = (
    *_REPORT_SYNONYMS[:3],
    ("set forth", r"\s+in\b", "set out"),
    ("set out", r"\s+in\b", "stated"),
    ("with respect to", "", "with regard to"),
    ("in accordance with", "", "in conformity with"),
    ("is responsible for", "", "bears responsibility for"),
)
_SYNONYMS_BY_GENRE = {
    "fiction": _GENERAL_SYNONYMS + _FICTION_SYNONYMS,
    "report": _GENERAL_SYNONYMS + _REPORT_SYNONYMS,
    "contract": _GENERAL_SYNONYMS + _CONTRACT_SYNONYMS,
}
# After these words the synonym is ungrammatical: "the till she kept", "not nearly all", "the same as if".
_BLOCKING_PREFIX = re.compile(r"\b(?:the|an?|not|very|so|same|as|such)\Z")
_MIN_REPEAT_DISTANCE = 200  # characters; a closer repetition of the synonym would be a style defect


def find_synonym_change(document: ParsedDocument, rng: Random) -> Splice | None:
    """Return a random change that replaces a phrase with its synonym, or None if none is safe."""
    for phrase, lookahead, synonym in shuffle_copy(_SYNONYMS_BY_GENRE.get(document.genre, ()), rng):
        pattern = rf"[{phrase[0]}{phrase[0].upper()}](?<![\w-].){phrase[1:]}(?![\w-])(?={lookahead})"
        for match in shuffle_copy(re.finditer(pattern, document.masked_text), rng):
            span = get_span(match)
            if _is_replaceable(document, span, synonym) and (
                change := fit_to_layout(document, Splice(span, match_case(match[0], synonym)))
            ):
                return change
    return None


def _is_replaceable(document: ParsedDocument, span: Span, synonym: str) -> bool:
    """Return whether `synonym` can replace `span` without introducing a defect.

    Dialogue has a character's style, a quotation must stay verbatim, and a capital may indicate a defined term.
    """
    is_proper_noun = (
        document.masked_text[span.start].isupper() and document.get_sentence(span.start).start != span.start
    )
    context = document.lowercase_text[max(0, span.start - _MIN_REPEAT_DISTANCE) : span.end + _MIN_REPEAT_DISTANCE]
    is_repetition = len(synonym) > 2 and synonym in context
    is_blocked = _BLOCKING_PREFIX.search(document.get_text_before(span.start))
    return (
        document.is_narration(span)
        and document.is_markup_free(span)
        and not (is_proper_noun or is_repetition or is_blocked)
    )
