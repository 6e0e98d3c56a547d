"""Reply parsers for workflows that act on findings.

These workflows discard findings that they cannot locate. A reply that flags the text and has only such findings would
then count as clean, so it is rejected as `NoVerdict` instead.
"""

from flawbench.core.records import Finding, Item, NoVerdict, Review
from flawbench.scoring.change_scope import drop_other_files
from flawbench.scoring.quote_location import QuoteLocator
from flawbench.scoring.reply_parser import parse_reply


def parse_scoped_review(reply_text: str, item: Item) -> Review | NoVerdict:
    """Parse a review whose findings are filtered by changed region: if it flags `item`, one must be locatable."""
    return _parse_and_validate(reply_text, item, allow_document_level=False)


def parse_whole_text_review(reply_text: str, item: Item) -> Review | NoVerdict:
    """Parse a review of a text that is entirely in scope, where a finding with no quote or line is also reported."""
    return _parse_and_validate(reply_text, item, allow_document_level=True)


def has_location(finding: Finding) -> bool:
    """Return whether `finding` gives a quote or a line number, valid or not."""
    return bool(finding.quote.strip() or finding.line)


def _parse_and_validate(reply_text: str, item: Item, *, allow_document_level: bool) -> Review | NoVerdict:
    review = parse_reply(reply_text, item)
    if isinstance(review, NoVerdict) or not (review := drop_other_files(review, item)).is_flagged:
        return review
    if not review.findings:
        return NoVerdict("unreadable", "the verdict is `flawed`, but the reply has no findings")
    locator = QuoteLocator(item)
    for finding in review.findings:
        if locator.locate_finding(finding) or (allow_document_level and not has_location(finding)):
            return review
    return NoVerdict("unreadable", "none of the reply's findings can be located in the text")
