"""Cost estimates that are shown before requests are sent, and the thresholds that require confirmation."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.formatting import format_count, format_dollars
from flawbench.core.records import Item, Record
from flawbench.inference.lenses import Lens
from flawbench.inference.models import Model
from flawbench.inference.pricing import ModelPricing, get_pricing, get_provider_name
from flawbench.inference.prompts import get_prefix_key, get_shared_prefix_length, render_instructions, render_item
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.usage_history import measure_cache_hit_rate, summarize_usage
from flawbench.storage.run_log import StoredReply

TYPICAL_OUTPUT_TOKENS = 1_000  # per reply, including some reasoning tokens
MAX_UNCONFIRMED_COST = 5  # dollars
MAX_UNCONFIRMED_SUBSCRIPTION_CALLS = 200
BATCH_PROVIDERS = ("openai", "anthropic", "gemini")
_MIN_SHOWN_CACHE_SAVING = 0.5  # dollars
_MIN_BATCH_SAVING = 1  # dollars; a smaller saving is not worth a wait of hours
_AGENT_OVERHEAD_TOKENS = {"codex": 11_000, "claude-code": 2_000}  # the program's own prompt, added to each call


class Spending(Record, frozen=True, kw_only=True):
    """The options of every command that calls a model."""

    dry_run: bool = False
    budget: float | None = None  # dollars
    token_budget: int | None = None
    yes: bool = False
    concurrency: int | None = None
    timeout: float | None = None  # seconds
    batch: bool = False  # send the bench's reviews through the providers' batch APIs

    def __post_init__(self) -> None:
        for name, minimum in (("budget", 0), ("token_budget", 0), ("concurrency", 1), ("timeout", 1e-9)):
            if (value := getattr(self, name)) is not None and not value >= minimum:  # the negation also rejects NaN
                raise BenchError(f"`{name}` must be >= {minimum:g}, or None; got {value}.")


class CostEstimate(Record, frozen=True, kw_only=True):
    model: str
    call_count: int
    input_tokens: int
    output_tokens: int
    cost: float | None  # dollars, after the discount for cached prompts
    uses_subscription: bool = False
    is_batch: bool = False
    batch_cost: float | None = None  # set if `--batch` is available and would save enough
    cache_saving: float = 0  # dollars that `cost` is below the cost without a prompt cache
    output_price: float = 0  # dollars per token
    is_measured: bool = False  # whether `output_tokens` is derived from stored replies

    def __str__(self) -> str:
        prefix = f"{self.model}: {format_count(self.call_count, 'call')}"
        if self.cost == 0:
            return f"{prefix}, $0."
        unpriced_text = "on your subscription" if self.uses_subscription else "cost unknown"
        cost_text = unpriced_text if self.cost is None else f"about {format_dollars(self.cost)}"
        if self.is_batch and self.cost:
            cost_text += " at the batch price"
        text = f"{prefix}, about {self.input_tokens:,} tokens in and {self.output_tokens:,} out, {cost_text}."
        if self.cache_saving >= _MIN_SHOWN_CACHE_SAVING:
            text += f" That is after {format_dollars(self.cache_saving)} saved by the prompt cache."
        if self.batch_cost is not None:
            text += f" With --batch, about {format_dollars(self.batch_cost)}, with results within a day."
        return text


class _CallGroup(Record, frozen=True):
    """The calls that have the same item and lens."""

    call_count: int
    input_tokens: float
    output_tokens: float
    prefix_tokens: float  # the cacheable tokens that these calls share with others, or 0
    is_first: bool  # whether one of these calls is the first with its prefix


def supports_batch(model: Model) -> bool:
    return get_provider_name(model) in BATCH_PROVIDERS


def estimate_cost(
    model: Model,
    calls: Sequence[tuple[Reviewer, Item]],
    token_counter: Callable[[str], int],
    stored_replies: Mapping[Lens, Sequence[StoredReply]],
    *,
    is_batch: bool = False,
    suggest_batch: bool = False,
) -> CostEstimate:
    """Return the estimated token usage and cost of sending `calls` to `model`.

    `stored_replies` holds the earlier replies of `model` for each lens in `calls`. They replace the default reply
    length, and calibrate `token_counter` and the cache hit rate.
    """
    pricing = get_pricing(model, is_batch)
    groups = _group_calls(model, calls, token_counter, stored_replies)
    all_replies = [reply for replies in stored_replies.values() for reply in replies]
    min_prefix = min((group.prefix_tokens for group in groups if group.prefix_tokens), default=float("inf"))
    hit_rate = measure_cache_hit_rate(all_replies, min_prefix)
    hit_rate = 1.0 if hit_rate is None else hit_rate
    cost, batch_cost = _sum_costs(groups, pricing, hit_rate), None
    if suggest_batch and cost and cost > _MIN_BATCH_SAVING and supports_batch(model):
        batch_pricing = get_pricing(model, is_batch=True)
        batch_cost = _sum_costs(groups, batch_pricing, hit_rate) or 0
        # Cache hits within a batch are not guaranteed, so the batch must be cheaper even if half of them miss.
        if cost - batch_cost < _MIN_BATCH_SAVING or (_sum_costs(groups, batch_pricing, hit_rate / 2) or 0) > cost:
            batch_cost = None
    uncached_cost = _sum_costs([replace(group, prefix_tokens=0) for group in groups], pricing, 0)
    input_tokens = round(sum(group.call_count * group.input_tokens for group in groups))
    return CostEstimate(
        model=model.name,
        call_count=len(calls),
        input_tokens=input_tokens,
        output_tokens=round(sum(group.call_count * group.output_tokens for group in groups)),
        cost=cost,
        uses_subscription=model.backend == "agent",
        is_batch=is_batch,
        batch_cost=batch_cost,
        cache_saving=(uncached_cost or 0) - (cost or 0),
        output_price=pricing.compute_output_price(input_tokens / max(1, len(calls))),
        is_measured=any(reply.output_tokens for reply in all_replies),
    )


def _group_calls(
    model: Model,
    calls: Sequence[tuple[Reviewer, Item]],
    token_counter: Callable[[str], int],
    stored_replies: Mapping[Lens, Sequence[StoredReply]],
) -> list[_CallGroup]:
    pricing, overhead = get_pricing(model), _AGENT_OVERHEAD_TOKENS.get(model.settings.agent or "", 0)
    items = {item.id: item for _, item in calls}
    count_tokens_once = cache(token_counter)
    book_tokens, document_tokens = {}, {}
    for item in items.values():
        text = render_item(item, pricing.max_input_tokens)
        prefix_length = get_shared_prefix_length(text)
        book_tokens[item.id] = count_tokens_once(text[:prefix_length]) if prefix_length else 0
        document_tokens[item.id] = book_tokens[item.id] + token_counter(text[prefix_length:])
    count_lens_tokens = cache(lambda lens: token_counter(render_instructions(lens)) + overhead)
    histories = {lens: summarize_usage(replies) for lens, replies in stored_replies.items()}
    token_pairs = [
        (reported_tokens, document_tokens[item_id] + count_lens_tokens(lens))
        for lens, history in histories.items()
        for item_id, reported_tokens in history.input_tokens_by_item.items()
        if item_id in items
    ]
    scale = sum(pair[0] for pair in token_pairs) / sum(pair[1] for pair in token_pairs) if token_pairs else 1
    model_history = summarize_usage(reply for replies in stored_replies.values() for reply in replies)
    call_counts_by_prefix = Counter(get_prefix_key(item) for _, item in calls)
    groups, seen_prefix_keys = [], set()
    for (item_id, lens), call_count in Counter((item.id, reviewer.lens) for reviewer, item in calls).items():
        output_tokens = histories[lens].mean_output_tokens or model_history.mean_output_tokens or TYPICAL_OUTPUT_TOKENS
        prefix_key = get_prefix_key(items[item_id])
        prefix_tokens = scale * (book_tokens[item_id] or document_tokens[item_id])
        groups.append(
            _CallGroup(
                call_count,
                input_tokens=scale * (document_tokens[item_id] + count_lens_tokens(lens)),
                output_tokens=min(output_tokens, model.settings.max_tokens or output_tokens),
                prefix_tokens=prefix_tokens
                if call_counts_by_prefix[prefix_key] > 1 and pricing.can_cache(prefix_tokens)
                else 0,
                is_first=prefix_key not in seen_prefix_keys,
            )
        )
        seen_prefix_keys.add(prefix_key)
    return groups


def _sum_costs(groups: Sequence[_CallGroup], pricing: ModelPricing, cache_hit_rate: float) -> float | None:
    if not pricing.is_known:
        return None
    cost = 0.0
    for group in groups:
        hit_count = (group.call_count - group.is_first) * cache_hit_rate
        hit_cost = pricing.compute_cost(group.input_tokens, group.output_tokens, cached_tokens=group.prefix_tokens)
        miss_cost = pricing.compute_cost(
            group.input_tokens, group.output_tokens, cache_write_tokens=group.prefix_tokens
        )
        cost += hit_count * (hit_cost or 0) + (group.call_count - hit_count) * (miss_cost or 0)
    return cost


def check_price_known(model: Model, spending: Spending, warn: Callable[[str], None]) -> None:
    """Raise BenchError if `spending.budget` is set and `model` is an HTTP model without a price.

    A program or function without a price only causes a call to `warn`; a budget of 0 sends it nothing.
    """
    if spending.budget is not None and not get_pricing(model).is_known:
        hint = "Set `input_price` and `output_price` for it in bench.toml, or use --token-budget."
        if model.backend in ("provider", "endpoint"):
            raise BenchError(f"The price of {model.name} is unknown, so --budget cannot be enforced. {hint}")
        if spending.budget > 0:
            warn(f"{model.name} has no price, so --budget does not limit it. {hint}")


def get_confirmation_reason(estimates: Sequence[CostEstimate], spending: Spending) -> str | None:
    """Return why the user must confirm `estimates`, or None if no confirmation is required."""
    cost = sum(estimate.cost or 0 for estimate in estimates)
    subscription_calls = sum(estimate.call_count for estimate in estimates if estimate.uses_subscription)
    if spending.yes or spending.token_budget is not None:
        return None
    if cost > MAX_UNCONFIRMED_COST and spending.budget is None:
        return f"This may cost about {format_dollars(cost)}."
    if subscription_calls > MAX_UNCONFIRMED_SUBSCRIPTION_CALLS:
        return f"This makes {subscription_calls:,} calls on your subscription."
    return None
