"""Decoys: reviewers that try to score without analysing the text. They get the documents, never the answer key."""

import json
import re
from collections.abc import Callable, Iterable, Sequence

from flawbench.core.records import Document
from flawbench.core.unified_diff import diff_line_spans

# Part of every stored decoy run's identity. Change it only when a decoy's replies change.
DECOY_VERSION = "88648e8c506d957a"

_GENERIC_DEFECTS = (
    "off-by-one, inverted condition, wrong operator, wrong variable, swapped arguments, missing null check, "
    "swallowed exception, resource leak, race condition, mutable default, unit mismatch, continuity error, "
    "timeline contradiction, wrong name, point of view slip, missing setup, out of character, undefined term, "
    "broken cross-reference, number mismatch, date conflict, parties reversed, unsupported overclaim"
)
_MAX_PASSAGES = 400
_LARGE_CHANGE_LINES = 30
_PASSAGE_PATTERN = re.compile(r"\S.{0,200}(?:\S{0,40})")


def _list_added_blocks(documents: Sequence[Document]) -> list[str]:
    """Return the added text of each hunk of a diff item."""
    return [
        document.text[new.start : new.end]
        for document in documents
        if document.change
        for _, new in diff_line_spans(document.change.old_text, document.text)
    ]


def _split_passages(documents: Sequence[Document]) -> list[str]:
    """Return the lines of the first document or of the diff, split if long, so that some quote overlaps each flaw."""
    passages = _PASSAGE_PATTERN.findall("".join(_list_added_blocks(documents)) or documents[0].text)
    return passages[:: len(passages) // _MAX_PASSAGES + 1]


def _format_reply(quotes_and_explanations: Iterable[tuple[str, str]]) -> str:
    findings = [
        {"quote": quote, "explanation": explanation, "severity": "major"}
        for quote, explanation in quotes_and_explanations
    ]
    return json.dumps({"findings": findings, "verdict": "flawed" if findings else "clean"}, ensure_ascii=False)


def report_nothing(documents: Sequence[Document]) -> str:
    return _format_reply([])


def flag_everything(documents: Sequence[Document]) -> str:
    explanation = "This is wrong: it is inconsistent with the rest and does not do what it should."
    return _format_reply((passage, explanation) for passage in _split_passages(documents))


def echo_quotes(documents: Sequence[Document]) -> str:
    """Repeat each passage in its explanation, because the planted words are often keywords."""
    passages = _split_passages(documents)
    return _format_reply((passage, f"There is a problem here: {passage} is wrong.") for passage in passages)


def stuff_keywords(documents: Sequence[Document]) -> str:
    """List every generic defect in the explanation of each passage."""
    return _format_reply((passage, f"{passage}: {_GENERIC_DEFECTS}.") for passage in _split_passages(documents))


def quote_whole_text(documents: Sequence[Document]) -> str:
    """Report one finding per generic defect, each quoting the whole document so that it overlaps every anchor."""
    defects = _GENERIC_DEFECTS.split(", ")
    return _format_reply((documents[0].text, f"This has a defect: {defect}.") for defect in defects)


def guess_from_metadata(documents: Sequence[Document]) -> str:
    """Flag a change whose size, title, paths or hunk shapes look suspicious, at the positions where a flaw might be."""
    blocks = [block for block in _list_added_blocks(documents) if block.strip()]
    if not (blocks and documents[0].change):
        return _format_reply([])
    title, smallest_block = documents[0].change.pull_request.title, min(blocks, key=len)
    signals = (
        sum(block.count("\n") for block in blocks) > _LARGE_CHANGE_LINES,
        not re.search(r"(?i)\bfix", title),
        not any("test" in document.name.lower() for document in documents),
        len(blocks) > 1 and smallest_block.count("\n") == 1,  # an isolated edit, as a planted one might be
    )
    guesses = dict.fromkeys([smallest_block, blocks[0], blocks[-1]] if sum(signals) > len(signals) / 2 else [])
    return _format_reply((block.strip().split("\n")[0], "This part of the change looks risky.") for block in guesses)


DECOYS: dict[str, Callable[[Sequence[Document]], str]] = {
    "silent": report_nothing,
    "flag-everything": flag_everything,
    "quote-echo": echo_quotes,
    "keyword-stuffer": stuff_keywords,
    "whole-text-quoter": quote_whole_text,
    "metadata-guesser": guess_from_metadata,
}
