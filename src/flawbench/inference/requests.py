"""The runner's input and output records."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flawbench.core.records import Item, NoVerdict, Record, Review
from flawbench.inference.models import Model
from flawbench.inference.reviewers import Reviewer
from flawbench.scoring.reply_parser import REPLY_FORMAT, parse_reply
from flawbench.storage.run_log import ReplyParser, RequestKey, StoredReply


class ReviewRequest[T = Review](Record, frozen=True):
    """A request for one review of `item`. If `parser` returns NoVerdict for its reply, a later run resends it."""

    reviewer: Reviewer
    item: Item
    repeat: int = 0
    sample: int = 0
    private: bool = False  # stored under runs/private/ and excluded from the rates
    parser: ReplyParser[T] = parse_reply  # type: ignore[assignment]  # matches the default of T

    @property
    def expects_review(self) -> bool:
        return self.reviewer.lens.reply_format == REPLY_FORMAT

    @property
    def request_key(self) -> RequestKey:
        return RequestKey(self.sample, self.item.id, self.repeat)


class RequestResult[T = Review](Record, frozen=True):
    """The stored state of one request."""

    request: ReviewRequest[T]
    outcome: T | NoVerdict  # the first usable reply as parsed by `request.parser`, or else the last failure
    attempts: tuple[StoredReply, ...]  # oldest first; each has its cost, token counts and `answered_by`
    storage_key: tuple[Path, RequestKey]  # equal for requests that share their attempts, so totals can count them once


def is_batched(request: ReviewRequest[Any], batch: bool) -> bool:
    """Return whether `--batch` applies to `request`. Private tasks, such as judging, are sent directly."""
    return batch and request.reviewer.model.backend == "provider" and not request.private


def group_by_model(
    requests: Sequence[ReviewRequest[Any]], batch: bool = False
) -> list[tuple[Model, list[ReviewRequest[Any]]]]:
    """Return the `requests` of each model. With `batch`, those that it applies to form a group of their own."""
    requests_by_model = defaultdict(list)
    for request in requests:
        requests_by_model[request.reviewer.model.name, is_batched(request, batch)].append(request)
    return [(group[0].reviewer.model, group) for group in requests_by_model.values()]
