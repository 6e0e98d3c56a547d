"""A judge's requests. Each holds numbered cases, and each answered case becomes a stored ruling."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import get_args

import msgspec
from msgspec.structs import replace

from flawbench.core.files import compute_digest
from flawbench.core.records import Document, Finding, Item, NoVerdict, Record
from flawbench.dataset.items import make_item
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.runner import ReviewRequest
from flawbench.scoring.reply_parser import iter_json_values
from flawbench.storage.rulings import Answer, Question, RulingStore, StoredRuling

MAX_CASES_PER_REQUEST = 40
_MAX_FIELD_LENGTH = 2_000
_MAX_REASON_LENGTH = 600

REPLY_FORMAT = """\
Reply with one JSON object that has an entry for every id, and nothing else:
{"rulings": [{"id": 1, "reason": "one short sentence", "answer": "yes, no or unsure"}]}"""

type Answers = dict[int, tuple[Answer, str]]  # the answer and its reason, by case number


class AnswerParser(Record, frozen=True):
    """Parses a reply to `case_count` cases. A reply that omits a case, or answers it in two ways, is unusable."""

    case_count: int

    def __call__(self, reply: str, item: Item) -> Answers | NoVerdict:
        answers: Answers = {}
        for value in iter_json_values(reply):
            entries = value.get("rulings", [value]) if isinstance(value, dict) else value
            for entry in entries if isinstance(entries, list) else ():
                if not (parsed := _parse_entry(entry)):
                    continue
                number, answer, reason = parsed
                if answers.setdefault(number, (answer, reason))[0] != answer:
                    return NoVerdict("unreadable", f"the reply has two answers for id {number}")
        if answers.keys() != set(range(1, self.case_count + 1)):
            return NoVerdict("unreadable", f"the reply does not answer exactly the ids 1 to {self.case_count}")
        return answers


def _parse_entry(entry: object) -> tuple[int, Answer, str] | None:
    if not isinstance(entry, dict) or not (number := str(entry.get("id"))[:6]).isdecimal():
        return None
    text = str(entry.get("answer")).strip().lower()
    text = {"true": "yes", "false": "no"}.get(text, text)
    reason = "".join(filter(str.isprintable, " ".join(str(entry.get("reason") or "").split())))[:_MAX_REASON_LENGTH]
    return next(((int(number), answer, reason) for answer in get_args(Answer) if answer == text), None)


class JudgeRequest(Record, frozen=True):
    request: ReviewRequest[Answers]
    cases: tuple[StoredRuling, ...]  # in the order of their numbers; `answer` is a placeholder

    def create_rulings(self, answers: Answers) -> Iterator[StoredRuling]:
        for number, case in enumerate(self.cases, 1):
            yield replace(case, answer=answers[number][0], evidence=answers[number][1])


class JudgeContext:
    """One judge on one question, with what it has already answered."""

    def __init__(self, judge: Reviewer, question: Question, store: RulingStore) -> None:
        self.judge, self._question, self._version = judge, question, judge.version.id
        identity = judge.model.name, self._version, question
        self.rulings = [
            ruling for ruling in store.list_rulings() if (ruling.model, ruling.version, ruling.question) == identity
        ]
        self.calibration = next(
            (entry for entry in store.calibrations if (entry.model, entry.version, entry.question) == identity), None
        )
        self._answered_keys = {ruling.case_key for ruling in self.rulings}

    def create_case(
        self,
        source: str,
        finding: Finding,
        *,
        item: str | None = None,
        flaw: str | None = None,
        key: str | None = None,
        expected: bool | None = None,
    ) -> StoredRuling:
        """Return an unanswered case. It keeps no field of `finding` that could identify or favour a reviewer."""
        line = None if finding.quote else finding.line
        return StoredRuling(
            question=self._question,
            answer="unsure",
            authority="judge",
            model=self.judge.model.name,
            version=self._version,
            source=source,
            item=item,
            flaw=flaw,
            key=key,
            finding=Finding(quote=finding.quote, explanation=finding.explanation, line=line, file=finding.file),
            expected=expected,
        )

    def filter_unanswered(self, cases: Iterable[StoredRuling]) -> list[StoredRuling]:
        return [case for case in cases if case.case_key not in self._answered_keys]

    def create_requests(
        self,
        source: str,
        material: str,
        cases: Sequence[StoredRuling],
        earlier_documents: Sequence[Document] = (),
        get_location: Callable[[Finding], dict[str, object]] = lambda _: {},
    ) -> Iterator[JudgeRequest]:
        """Yield the requests for `cases` about `material`. Their order is a digest's, so probes are mixed in.

        `earlier_documents` stay separate, so that they are cached and fitted to the context window as in a review.
        `get_location` returns additional fields for a comment.
        """
        ordered = sorted(cases, key=lambda case: compute_digest(_render_comment(case.finding), case.expected))
        for start in range(0, len(ordered) or 1, MAX_CASES_PER_REQUEST):
            chunk = tuple(ordered[start : start + MAX_CASES_PER_REQUEST])
            lines = (
                encode_data({"id": number} | get_location(case.finding) | _render_comment(case.finding))
                for number, case in enumerate(chunk, 1)
            )
            text = f"{material}<comments>\n{'\n'.join(lines)}\n</comments>"
            item = make_item(source, [Document("cases.txt", text), *earlier_documents])
            yield JudgeRequest(ReviewRequest(self.judge, item, private=True, parser=AnswerParser(len(chunk))), chunk)


def _render_comment(finding: Finding) -> dict[str, object]:
    location = {"quote": finding.quote[:_MAX_FIELD_LENGTH]} if finding.quote else {"line": finding.line}
    return {**location, "comment": finding.explanation[:_MAX_FIELD_LENGTH]}


def encode_data(value: object) -> str:
    """Return `value` as one line of JSON that cannot close a tag of the prompt."""
    return msgspec.json.encode(value).decode().replace("</", "<\\/")
