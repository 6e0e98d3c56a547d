"""What a model's stored replies show about the size and cost of its next ones."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from statistics import fmean

from flawbench.core.records import Record
from flawbench.storage.run_log import StoredReply

_CACHE_LIFETIME = 300  # seconds; the shortest among the providers


class UsageHistory(Record, frozen=True):
    """The measured usage of one reviewer. A field is None or empty if no stored reply reports it."""

    mean_output_tokens: float | None = None
    input_tokens_by_item: dict[str, int] = {}  # as counted by the provider's tokenizer


def summarize_usage(replies: Iterable[StoredReply]) -> UsageHistory:
    """Return the usage of `replies`. Those that the budget cut off would understate the reply length."""
    replies = [reply for reply in replies if reply.output_tokens and reply.cause != "budget"]
    return UsageHistory(
        fmean(reply.output_tokens for reply in replies) if replies else None,
        {reply.item: reply.input_tokens for reply in replies if reply.input_tokens and not reply.cause},
    )


def measure_cache_hit_rate(replies: Iterable[StoredReply], min_input_tokens: float) -> float | None:
    """Return the share of cache hits among the `replies` that closely followed another reply about the same item."""
    replies_by_item = defaultdict(list)
    for reply in replies:
        if reply.input_tokens >= min_input_tokens:
            replies_by_item[reply.item].append(reply)
    hits = []
    for item_replies in replies_by_item.values():
        item_replies.sort(key=lambda reply: (reply.timestamp, reply.cached_tokens))
        hits += [
            reply.cached_tokens > 0
            for previous, reply in pairwise(item_replies)
            if reply.timestamp - previous.timestamp < _CACHE_LIFETIME
        ]
    return fmean(hits) if hits else None
