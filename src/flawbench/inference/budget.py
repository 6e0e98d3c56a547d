"""Enforcement of `--budget` and `--token-budget` across concurrent calls."""

import asyncio
from typing import TYPE_CHECKING

from flawbench.core.records import Record

if TYPE_CHECKING:
    from flawbench.inference.pricing import ModelPricing
    from flawbench.storage.run_log import BackendResponse

_INPUT_TOKEN_MARGIN = 1.75  # covers a different tokenizer and the surcharge for cache writes
DEFAULT_MAX_OUTPUT_TOKENS = 16_000
_MIN_OUTPUT_TOKENS = 1_000
_EPSILON = 1e-9  # a reservation sized to the remaining budget must fit despite floating-point error


class BudgetReservation(Record, frozen=True):
    """The maximum cost and token usage of one call in flight."""

    cost: float
    tokens: float
    output_tokens: int
    is_reduced: bool = False  # `output_tokens` was lowered to fit the remaining budget


class Budget:
    """Admits a call only if the limits hold even when every call in flight uses its whole reservation."""

    def __init__(self, max_cost: float | None, max_tokens: int | None) -> None:
        self.has_limit = max_cost is not None or max_tokens is not None
        self._remaining_cost = float("inf") if max_cost is None else max_cost
        self._remaining_tokens = float("inf") if max_tokens is None else float(max_tokens)
        self._reservations: list[BudgetReservation] = []
        self._overruns: dict[ModelPricing, BudgetReservation] = {}
        self._waiters: list[asyncio.Event] = []

    async def reserve_call(
        self, pricing: ModelPricing, input_tokens: int, max_output_tokens: int | None
    ) -> BudgetReservation | None:
        """Wait until a call fits in the budget, and reserve it. Return None if it does not fit even on its own."""
        while not (reservation := self.try_reserve_call(pricing, input_tokens, max_output_tokens)):
            if not self._reservations:
                return None
            self._waiters.append(asyncio.Event())
            await self._waiters[-1].wait()
        return reservation

    def try_reserve_call(
        self, pricing: ModelPricing, input_tokens: int, max_output_tokens: int | None
    ) -> BudgetReservation | None:
        """Reserve a call if it fits beside those in flight, or else return None."""
        if not pricing.is_known and self._remaining_cost <= 0:  # an unknown price cannot be assumed to be 0
            return None
        padded_input = input_tokens * _INPUT_TOKEN_MARGIN
        default_output = int(min(DEFAULT_MAX_OUTPUT_TOKENS, pricing.max_output_tokens or DEFAULT_MAX_OUTPUT_TOKENS))
        target_output = max_output_tokens or default_output
        min_output = max_output_tokens or min(target_output, _MIN_OUTPUT_TOKENS)
        input_cost, output_price = (
            pricing.compute_cost(padded_input, 0) or 0,
            pricing.compute_output_price(padded_input),
        )
        available_cost = self._remaining_cost - sum(active.cost for active in self._reservations)
        available_tokens = self._remaining_tokens - sum(active.tokens for active in self._reservations)
        affordable_output = (available_cost - input_cost) / output_price if output_price else target_output
        output_tokens = int(min(target_output, affordable_output, available_tokens - padded_input))
        overrun = self._overruns.get(pricing, BudgetReservation(0, 0, 0))
        reservation = BudgetReservation(
            cost=max(input_cost + output_tokens * output_price, overrun.cost),
            tokens=max(padded_input + output_tokens, overrun.tokens),
            output_tokens=output_tokens,
            is_reduced=output_tokens < target_output,
        )
        fits = reservation.cost <= available_cost + _EPSILON and reservation.tokens <= available_tokens + _EPSILON
        if not fits or output_tokens < (target_output if self._reservations else min_output):
            return None
        self.add_reservation(reservation)
        return reservation

    def add_reservation(self, reservation: BudgetReservation) -> None:
        """Count `reservation` whether or not it fits, as for a batch job that an earlier command submitted."""
        self._reservations.append(reservation)

    def release_reservation(
        self, reservation: BudgetReservation, pricing: ModelPricing, response: BackendResponse | None
    ) -> None:
        """Replace `reservation` with the usage in `response`, which is None if the call was not billed.

        If `response` reports no usage, the whole reservation is charged.
        """
        self._reservations.remove(reservation)
        if response:
            tokens = response.input_tokens + response.output_tokens or reservation.tokens
            cost = reservation.cost if response.cost is None else response.cost
            self._remaining_cost -= cost
            self._remaining_tokens -= tokens
            # A server that ignored the output limit will do so again, so later calls reserve at least this much.
            if cost > reservation.cost or tokens > reservation.tokens:
                self._overruns[pricing] = BudgetReservation(cost, tokens, 0)
        while self._waiters:
            self._waiters.pop(0).set()
