"""One model's access to the command's budget and spending guard."""

from functools import lru_cache

from msgspec.structs import replace

from flawbench.core.records import Record
from flawbench.core.tokens import count_tokens, estimate_tokens
from flawbench.inference.backends import BackendCall
from flawbench.inference.budget import Budget, BudgetReservation
from flawbench.inference.models import Model
from flawbench.inference.pricing import get_pricing
from flawbench.inference.spending_guard import GuardedCall, SpendingGuard
from flawbench.storage.run_log import BackendResponse

BUDGET_STOP_REASON = "the remaining budget cannot cover another call. Rerun to resume."

_count_cached_tokens = lru_cache(maxsize=64)(count_tokens)  # consecutive calls share their documents


class Reservation(Record, frozen=True):
    """What one call in flight may spend. At most one of the two limits applies to a command."""

    budget: BudgetReservation | None = None
    guard: tuple[float, GuardedCall] | None = None

    def limit_call(self, call: BackendCall) -> BackendCall:
        return replace(call, max_tokens=self.budget.output_tokens) if self.budget else call


class Allowance:
    def __init__(self, model: Model, budget: Budget, guard: SpendingGuard, is_batch: bool = False) -> None:
        self.pricing = get_pricing(model, is_batch)
        self.uses_budget = budget.has_limit and not model.is_free
        self.uses_guard = not budget.has_limit and not model.is_free
        self._model, self._budget, self._guard = model, budget, guard

    async def reserve_call(self, call: BackendCall, expects_cache_hit: bool) -> Reservation | None:
        """Wait until `call` fits beside those in flight. Return None if it does not fit even on its own."""
        if self.uses_budget:
            reserved = await self._budget.reserve_call(
                self.pricing, _count_input(call), self._model.settings.max_tokens
            )
            return Reservation(budget=reserved) if reserved else None
        if self.uses_guard:
            guarded_call = self._describe_call(call, expects_cache_hit)
            cost = await self._guard.reserve_call(guarded_call)
            return None if cost is None else Reservation(guard=(cost, guarded_call))
        return Reservation()

    def try_reserve_call(self, call: BackendCall) -> Reservation | None:
        """Reserve `call` if it fits now, or else return None."""
        if self.uses_budget:
            reserved = self._budget.try_reserve_call(self.pricing, _count_input(call), self._model.settings.max_tokens)
            return Reservation(budget=reserved) if reserved else None
        guarded_call = self._describe_call(call, expects_cache_hit=False)
        cost = self._guard.try_reserve_call(guarded_call)
        return None if cost is None else Reservation(guard=(cost, guarded_call))

    def restore_reservation(self, call: BackendCall, reserved: BudgetReservation | None) -> Reservation:
        """Count `call`, which an earlier command submitted with `reserved`, against this command's budget."""
        if not self.uses_budget:
            return Reservation()  # the user approved it then
        if reserved is None:
            input_tokens = _count_input(call)
            output_tokens = int(self._model.settings.max_tokens or self.pricing.max_output_tokens or 0)
            cost = self.pricing.compute_cost(input_tokens, output_tokens) or 0
            reserved = BudgetReservation(cost, input_tokens + output_tokens, output_tokens)
        self._budget.add_reservation(reserved)
        return Reservation(budget=reserved)

    def release_reservation(self, reservation: Reservation, billed_response: BackendResponse | None) -> None:
        """Replace `reservation` with the usage in `billed_response`, which is None if the call was not billed."""
        if reservation.budget:
            self._budget.release_reservation(reservation.budget, self.pricing, billed_response)
        if reservation.guard:
            self._guard.release_reservation(*reservation.guard, billed_response)

    def _describe_call(self, call: BackendCall, expects_cache_hit: bool) -> GuardedCall:
        input_tokens = estimate_tokens(call.documents_text) + estimate_tokens(call.instructions)
        return GuardedCall(
            (self._model.name, call.expects_review),
            self.pricing,
            input_tokens,
            self._model.settings.max_tokens,
            expects_cache_hit,
        )


def _count_input(call: BackendCall) -> int:
    return _count_cached_tokens(call.documents_text) + _count_cached_tokens(call.instructions)


def attribute_cut_off(response: BackendResponse, reserved: BudgetReservation | None) -> BackendResponse:
    """Return `response` with the cause `budget` if it was cut off by a cap that the remaining budget lowered."""
    if response.cause == "cut_off" and reserved and reserved.is_reduced:
        return replace(response, cause="budget", detail="cut off to keep within the budget")
    return response
