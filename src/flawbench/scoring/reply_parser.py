"""Parses the replies of models and linters. An unparseable reply is a `NoVerdict`, never a clean review."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from flawbench.core.records import Item, NoVerdict, Review
from flawbench.scoring.failure_detection import REFUSAL_PATTERN, create_refusal, find_failure
from flawbench.scoring.json_escapes import escape_text_fields, restore_backslashes
from flawbench.scoring.json_scanner import Fragment, scan_reply
from flawbench.scoring.reply_fields import extract_wrapped_reply, parse_review, parse_standalone_finding

# Part of every reviewer's version: any change to this text invalidates all stored replies.
REPLY_FORMAT = """\
Reply with one JSON object in this form, and nothing else:

{"findings": [{"quote": "<the passage, copied exactly>", "explanation": "<what is wrong, and why>", \
"severity": "<critical, major or minor>", "class": "<the kind of problem>", "rule": "<rule id>"}], \
"verdict": "<clean or flawed>", "score": <1 to 10>}

- Give one finding for each problem. If you find none, leave the list empty: that is a fine answer.
- quote: the sentence or the line or two where the problem shows, long enough to occur only once. \
If two passages conflict, quote both, joined by " ... ". If something is missing, quote the place that needs it.
- explanation: one or two sentences that say specifically what is wrong. Do not draft a fix.
- severity: decide it after you have explained the finding.
- class: a word or two.
- rule: if the instructions number their rules, the id of the rule behind the finding. Otherwise leave it out.
- verdict: "flawed" if you report a problem, otherwise "clean".
- score: the quality of the document, from 1 (worst) to 10 (best)."""

_PLACEHOLDER = re.compile(r"<?what is wrong,? and why\.?>?|…|\.\.\.", re.I)
_ECHOED_EXAMPLE = NoVerdict("unreadable", "the reply repeats the format example")
_REVIEW_FIELD = re.compile(
    r"""[{,]\s*["'“]?(?:findings|issues|problems|flaws|bugs|diagnostics|runs|quote|explanation|verdict)["'”]?\s*:""",
    re.I,
)
_VERDICT_LABEL = r"^[ \t>#*_`\"]*(?i:(?:final |my )?(?:verdict|answer|result)[ *_]*(?:is|:)[ *_`\"]*)?"
# In lower case the word must stand alone: "Clean up the loop" is not a verdict.
_BARE_VERDICT = re.compile(
    rf"{_VERDICT_LABEL}(?:(BUG|FLAWED|CLEAN)\b(?![ *_`\"]*(?:or|/|\||\?|UP\b))"
    r"|(?i:(bug|flawed|clean))[*_`\"]*(?:[.!:]|, (?:no|nothing|I|the|line)\b|[ \t]*$| [-–—]))"
    r"|[.:!] [*_`]*(BUG|FLAWED|CLEAN)[*_`.\s]*\Z",
    re.M,
)
_FLAWED_KEYWORD = re.compile(r"(?<![Nn]o )(?<!not a )\b(?:BUG|FLAWED)\b")
_MAX_REPAIR_LENGTH = 50_000


def iter_json_values(text: str) -> Iterator[Any]:
    """Yield the well-formed JSON objects and arrays in `text`, in order, skipping thinking blocks."""
    return (fragment.value for fragment in scan_reply(text).fragments if not fragment.is_malformed)


def parse_reply(text: str, item: Item) -> Review | NoVerdict:
    """Parse the reply `text`. JSON that the reply quotes from `item` is ignored."""
    text = text.strip().removeprefix("\ufeff")
    fragments, prose, is_complete = scan_reply(text)
    if not is_complete:
        return NoVerdict("cut_off", "the reply ends before its answer")
    if not fragments and not prose.strip("` \n"):
        return NoVerdict("empty")
    # What is not well-formed JSON must be accounted for too, or a logged `{'error': …}` would be overlooked.
    other_text = "\n".join([prose, *(text[part.start : part.end] for part in fragments if part.is_malformed)])
    if len(fragments) > 1 or _BARE_VERDICT.search(prose) or (fragments and len(prose) > len("```json\n\n```")):
        fragments = [fragment for fragment in fragments if not _is_incidental_json(fragment, text, item)]
    answer = _select_answer(fragments, text)
    if answer is None:
        wrapped_text = len(fragments) == 1 and extract_wrapped_reply(fragments[0].value)
        answer = parse_reply(wrapped_text, item) if wrapped_text else _parse_bare_verdict(prose)
    if isinstance(answer, NoVerdict):
        return answer
    findings = tuple(
        restore_backslashes(finding, item)
        for finding in answer.findings
        if not _PLACEHOLDER.fullmatch(finding.explanation)
    )
    if not findings and (answer.findings or (not answer.verdict and "<clean or flawed>" in text)):
        return _ECHOED_EXAMPLE
    if not findings:
        values = [fragment.value for fragment in fragments if not fragment.is_malformed]
        has_verdict = answer.verdict is not None or _parse_bare_verdict(prose) == Review(verdict="clean")
        if failure := find_failure(values, "" if answer.verdict == "flawed" else other_text, has_verdict):
            return failure
    return replace(answer, findings=findings)


def _is_incidental_json(fragment: Fragment, text: str, item: Item) -> bool:
    """Return whether `fragment` is quoted from `item`, or is a `[]` in the middle of a line."""
    if fragment.value == []:
        return not _is_at_line_start(fragment, text)
    if fragment.is_malformed:
        return False
    compact_json = "".join(text[fragment.start : fragment.end].split())
    # Checking the first key avoids stripping whitespace from the whole item for every reply.
    first_key = compact_json.partition(":")[0].lstrip("[{")
    return any(
        first_key in document.text and compact_json in "".join(document.text.split()) for document in item.documents
    )


def _is_at_line_start(fragment: Fragment, text: str) -> bool:
    return not text[max(fragment.start - 20, 0) : fragment.start].rstrip(" \t").rpartition("\n")[2]


def _select_answer(fragments: list[Fragment], text: str) -> Review | NoVerdict | None:
    """Return the last answer in `fragments`, since a model may write a draft first; None if there is no answer."""
    answers: list[tuple[Fragment, Review | NoVerdict]] = []
    malformed_answer: Fragment | None = None
    for fragment in fragments:
        if fragment.is_malformed:
            has_review_field = _REVIEW_FIELD.search(text, fragment.start, fragment.end + 20)
            if not malformed_answer and (has_review_field or fragment.end == len(text)):
                malformed_answer = fragment
        elif malformed_answer and not (_is_at_line_start(fragment, text) and _has_findings_field(fragment.value)):
            continue  # well-formed findings and lists inside a malformed answer are not answers
        elif (review := parse_review(fragment.value)) is not None:
            answers.append((fragment, review))
            malformed_answer = None
    if malformed_answer:
        return _repair_answer(text[malformed_answer.start :], malformed_answer.end == len(text))
    if len(answers) <= 1:
        return answers[0][1] if answers else None
    full_reviews = [(fragment, review) for fragment, review in answers if not parse_standalone_finding(fragment.value)]
    reviews_with_findings = [review for _, review in answers if isinstance(review, Review) and review.findings]
    if full_reviews:
        line_start_reviews = [review for fragment, review in full_reviews if _is_at_line_start(fragment, text)]
        last_review = line_start_reviews[-1] if line_start_reviews else full_reviews[-1][1]
        if (
            isinstance(last_review, Review)
            and not last_review.findings
            and any(_has_real_findings(*answer, text) for answer in full_reviews)
        ):
            return NoVerdict("unreadable", "one answer has findings, and a later one has none")
        if (
            isinstance(last_review, NoVerdict)
            or last_review.findings
            or not reviews_with_findings
            or _has_findings_field(full_reviews[-1][0].value)
        ):
            return last_review
    # The reply has one finding per line.
    return Review(tuple(finding for review in reviews_with_findings for finding in review.findings))


def _has_real_findings(fragment: Fragment, review: Review | NoVerdict, text: str) -> bool:
    findings = review.findings if isinstance(review, Review) and _is_at_line_start(fragment, text) else ()
    return any(not _PLACEHOLDER.fullmatch(finding.explanation) for finding in findings)


def _has_findings_field(value: Any) -> bool:
    return isinstance(value, dict) and "findings" in value


def _repair_answer(text: str, is_truncated: bool) -> Review | NoVerdict:
    """Repair errors such as trailing commas and single quotes. The result may have findings, but is never clean."""
    if '"score": <1 to 10>' in text:
        return _ECHOED_EXAMPLE
    body = text.partition("\n```")[0]
    body = body[: max(body.rfind("}"), body.rfind("]")) + 1]
    if len(body) <= _MAX_REPAIR_LENGTH and not is_truncated:
        body = escape_text_fields(body)
    body_without_strings = re.sub(r'"(?:[^"\\\n]|\\.)*+("?)', lambda string: "" if string[1] else string[0], body)
    if (
        is_truncated
        or not body
        or body_without_strings.count("{") > body_without_strings.count("}")
        or body_without_strings.count("[") > body_without_strings.count("]")
    ):
        return NoVerdict("cut_off", "the JSON is never closed")
    if len(body) <= _MAX_REPAIR_LENGTH:
        import json_repair

        try:
            review = parse_review(json_repair.loads(body))
        except RecursionError, ValueError:
            review = None
        # A repair that splits one finding into several has garbled it.
        if isinstance(review, Review) and 0 < len(review.findings) <= (body.count('"explanation"') or len(body)):
            return review
    return NoVerdict("unreadable", "the JSON is malformed")


def _parse_bare_verdict(prose: str) -> Review | NoVerdict:
    # In a list of strengths, "Clean." is not a verdict.
    matches = (match for match in _BARE_VERDICT.finditer(prose) if not re.match(r"\s*[*>] +[*_]*[Cc]lean", match[0]))
    clean_flags = {"".join(match.groups("")).lower() == "clean" for match in matches}
    if len(clean_flags) == 1 and not (True in clean_flags and _FLAWED_KEYWORD.search(prose)):
        return Review(verdict="clean" if clean_flags.pop() else "flawed")
    if REFUSAL_PATTERN.search(prose, 0, 200):
        return create_refusal(prose)
    return NoVerdict("unreadable", "no findings and no verdict")
