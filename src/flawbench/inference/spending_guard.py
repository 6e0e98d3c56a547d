"""The spending limit of a command that has no budget: the larger of $5 and 1.5 times the approved estimate.

Unlike a budget, the guard does not cap replies. It limits the calls in flight by what their replies may cost.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from flawbench.core.records import Record
from flawbench.inference.estimates import MAX_UNCONFIRMED_COST, CostEstimate
from flawbench.inference.pricing import ModelPricing
from flawbench.storage.run_log import BackendResponse

APPROVAL_MARGIN = 1.5
PILOT_CALL_COUNT = 3  # the replies that are needed before the reply length counts as known
_INPUT_TOKEN_MARGIN = 1.5  # covers a different tokenizer, until the provider has reported a count
_OUTPUT_TOKEN_MARGIN = 1.5
_UNKNOWN_MAX_OUTPUT_TOKENS = 16_000

# A model's name, and whether the call is a review. The replies to its other tasks say nothing about a review's length.
type CallKind = tuple[str, bool]


@dataclass
class _ModelUsage:
    """The replies to one kind of call during this command, and the calls that remain."""

    estimate: CostEstimate | None = None
    remaining_call_count: int = 0
    reply_count: int = 0
    output_tokens: int = 0
    max_output_tokens: int = 0
    max_cost: float = 0
    input_scale: float = 0  # the largest ratio of reported to estimated input tokens
    cache_hit_count: int = 0
    cache_miss_count: int = 0

    def get_mean_output_tokens(self) -> float:
        if self.reply_count:
            return self.output_tokens / self.reply_count
        return self.estimate.output_tokens / self.estimate.call_count if self.estimate else 0

    def estimate_remaining_cost(self) -> float:
        """Return the estimate for the remaining calls, corrected by the length of the replies so far."""
        if not self.estimate or not self.estimate.cost:
            return 0
        input_cost = self.estimate.cost - self.estimate.output_tokens * self.estimate.output_price
        call_cost = input_cost / self.estimate.call_count + self.get_mean_output_tokens() * self.estimate.output_price
        return self.remaining_call_count * call_cost


class GuardedCall(Record, frozen=True):
    """What the guard needs to know about one call."""

    kind: CallKind
    pricing: ModelPricing
    input_tokens: int
    max_output_tokens: int | None
    expects_cache_hit: bool = False


class SpendingGuard:
    def __init__(self) -> None:
        self.spent_cost = 0.0
        self.needs_approval = False  # no priced call is admitted until `approve_cost` is called
        self._approved_cost = self._refused_cost = 0.0
        self._reservations: list[float] = []
        self._usage: dict[CallKind, _ModelUsage] = defaultdict(_ModelUsage)
        self._waiters: list[asyncio.Event] = []

    @property
    def limit(self) -> float:
        return max(MAX_UNCONFIRMED_COST, APPROVAL_MARGIN * self._approved_cost)

    def set_estimates(self, estimates: Mapping[CallKind, CostEstimate], is_approved: bool) -> None:
        """Register the calls that the command expects to send next."""
        for kind, estimate in estimates.items():
            usage = self._usage[kind]
            usage.estimate, usage.remaining_call_count = estimate, estimate.call_count
        if is_approved:
            new_cost = sum(estimate.cost or 0 for estimate in estimates.values())
            self._approved_cost = max(self._approved_cost, self.spent_cost + new_cost)

    def estimate_total_cost(self) -> float:
        """Return the cost so far plus that of the remaining calls, re-estimated from the replies so far."""
        remaining_cost = sum(usage.estimate_remaining_cost() for usage in self._usage.values())
        return self.spent_cost + max(remaining_cost, self._refused_cost)

    def approve_cost(self, cost: float) -> None:
        self._approved_cost, self._refused_cost, self.needs_approval = max(self._approved_cost, cost), 0, False

    def knows_review_length(self, model: str) -> bool:
        usage = self._usage[model, True]
        return usage.reply_count >= PILOT_CALL_COUNT or bool(usage.estimate and usage.estimate.is_measured)

    def can_afford(self, cost: float) -> bool:
        return self.spent_cost + sum(self._reservations) + cost <= self.limit

    async def reserve_call(self, call: GuardedCall) -> float | None:
        """Wait until `call` fits beside those in flight, and return its reservation. None if approval is needed."""
        while (reservation := self.try_reserve_call(call)) is None and not self.needs_approval:
            self._waiters.append(asyncio.Event())
            await self._waiters[-1].wait()
        return reservation

    def try_reserve_call(self, call: GuardedCall) -> float | None:
        """Reserve the cost that `call` may have if that fits within the limit, or else return None."""
        usage = self._usage[call.kind]
        output_limit = call.max_output_tokens or call.pricing.max_output_tokens or _UNKNOWN_MAX_OUTPUT_TOKENS
        if call.pricing.is_batch:
            likely_output = reserved_output = _OUTPUT_TOKEN_MARGIN * usage.get_mean_output_tokens()
        else:
            likely_output = max(usage.max_output_tokens, usage.get_mean_output_tokens())
            # The first replies may have any length. Each one that arrives makes a much longer one less likely.
            reserved_output = max(_OUTPUT_TOKEN_MARGIN * likely_output, output_limit / (1 + usage.reply_count) ** 2)
        cost = self._compute_cost(call, usage, min(reserved_output, output_limit))
        if cost > 0 and not self.needs_approval:
            if usage.reply_count >= PILOT_CALL_COUNT and self.estimate_total_cost() > APPROVAL_MARGIN * self.limit:
                self.needs_approval = True  # the limit is sure to be reached, so ask before spending up to it
            elif self._reservations and not self.can_afford(cost):
                return None
            elif not self.can_afford(likely_cost := self._compute_cost(call, usage, min(likely_output, output_limit))):
                self.needs_approval, self._refused_cost = True, likely_cost
        if cost > 0 and self.needs_approval:
            return None
        self._reservations.append(cost)
        return cost

    def _compute_cost(self, call: GuardedCall, usage: _ModelUsage, output_tokens: float) -> float:
        if not call.pricing.is_known:
            return usage.max_cost  # some backends report a cost although the price map has none
        input_tokens = call.input_tokens * (round(usage.input_scale, 1) or _INPUT_TOKEN_MARGIN)
        miss_cost = call.pricing.compute_cost(input_tokens, 0, cache_write_tokens=input_tokens) or 0
        hit_cost = call.pricing.compute_cost(input_tokens, 0, cached_tokens=input_tokens) or 0
        hit_rate = usage.cache_hit_count / (usage.cache_hit_count + usage.cache_miss_count + 1) * call.expects_cache_hit
        output_cost = output_tokens * call.pricing.compute_output_price(input_tokens)
        return hit_rate * hit_cost + (1 - hit_rate) * miss_cost + output_cost

    def release_reservation(self, reservation: float, call: GuardedCall, response: BackendResponse | None) -> None:
        """Replace `reservation` with the cost of `response`, which is None if the call was not billed."""
        self._reservations.remove(reservation)
        if response:
            self._record_response(call, response)
        while self._waiters:
            self._waiters.pop(0).set()

    def _record_response(self, call: GuardedCall, response: BackendResponse) -> None:
        usage = self._usage[call.kind]
        if response.cost is None:  # a timeout, or a server that reports no usage
            self.spent_cost += self._compute_cost(call, usage, usage.get_mean_output_tokens())
        else:
            self.spent_cost += response.cost
            usage.max_cost = max(usage.max_cost, response.cost)
        if response.output_tokens:
            usage.reply_count += 1
            usage.remaining_call_count = max(0, usage.remaining_call_count - 1)
            usage.output_tokens += response.output_tokens
            usage.max_output_tokens = max(usage.max_output_tokens, response.output_tokens)
            usage.input_scale = max(usage.input_scale, response.input_tokens / call.input_tokens)
            if call.expects_cache_hit:
                usage.cache_hit_count += response.cached_tokens > 0
                usage.cache_miss_count += response.cached_tokens == 0
