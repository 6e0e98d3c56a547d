"""Model prices and context limits. Limits are read from litellm's price map; costs are computed by litellm."""

from functools import cache, lru_cache

import msgspec

from flawbench.core.records import Record
from flawbench.core.tokens import find_litellm_directory
from flawbench.inference.litellm_loader import import_litellm
from flawbench.inference.models import Model

_CUSTOM_BATCH_PRICE_FACTOR = 0.5  # the discount of all three batch APIs; applied to prices from bench.toml
_DEFAULT_MIN_CACHED_TOKENS = 1_024


class TokenUsage(Record, frozen=True):
    """The tokens of one call. `cached_tokens` and `cache_write_tokens` are included in `input_tokens`."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    cache_write_tokens: int = 0


class ModelPricing(Record, frozen=True):
    """The used fields of a price map entry, and how the model is billed. Costs are in dollars per token."""

    litellm_provider: str = ""
    input_cost_per_token: float | None = None
    output_cost_per_token: float | None = None
    cache_read_input_token_cost: float | None = None
    cache_creation_input_token_cost: float | None = None
    prompt_cache_min_tokens: float | None = None
    supports_prompt_cache_breakpoint: bool | None = None
    max_input_tokens: float | None = None
    max_output_tokens: float | None = None
    deprecation_date: str | None = None

    litellm_model: str | None = None  # set if litellm computes the cost; otherwise the two base prices apply
    service_tier: str | None = None
    is_batch: bool = False

    @property
    def is_known(self) -> bool:
        return self.input_cost_per_token is not None and self.output_cost_per_token is not None

    def can_cache(self, prefix_tokens: float) -> bool:
        """Return whether the provider caches a prompt prefix of `prefix_tokens` tokens."""
        min_tokens = self.prompt_cache_min_tokens or _DEFAULT_MIN_CACHED_TOKENS
        return self.cache_read_input_token_cost is not None and prefix_tokens >= min_tokens

    def compute_cost(
        self, input_tokens: float, output_tokens: float, cached_tokens: float = 0, cache_write_tokens: float = 0
    ) -> float | None:
        """Return the cost of one call in dollars, or None if the price is unknown.

        The cost is not linear: a long prompt selects a higher price tier for the whole call.
        """
        if self.input_cost_per_token is None or self.output_cost_per_token is None:
            return None
        if self.litellm_model:
            usage = TokenUsage(*map(round, (input_tokens, output_tokens, cached_tokens, cache_write_tokens)))
            if (cost := _compute_litellm_cost(self, usage)) is not None:
                return cost
        cost = input_tokens * self.input_cost_per_token + output_tokens * self.output_cost_per_token
        return cost * _CUSTOM_BATCH_PRICE_FACTOR if self.is_batch else cost

    def compute_output_price(self, input_tokens: float) -> float:
        """Return the price of one output token after a prompt of `input_tokens` tokens, or 0 if it is unknown."""
        return ((self.compute_cost(input_tokens, 1_000) or 0) - (self.compute_cost(input_tokens, 0) or 0)) / 1_000


@lru_cache(maxsize=1 << 14)
def _compute_litellm_cost(pricing: ModelPricing, usage: TokenUsage) -> float | None:
    """Return litellm's cost, which includes scheduled price changes and tiers, or None if litellm has none."""
    litellm = import_litellm()
    litellm_usage = litellm.Usage(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        total_tokens=usage.input_tokens + usage.output_tokens,
        cache_read_input_tokens=usage.cached_tokens,
        cache_creation_input_tokens=usage.cache_write_tokens if pricing.cache_creation_input_token_cost else 0,
    )
    try:
        if pricing.is_batch:
            model, provider = litellm.get_llm_provider(pricing.litellm_model)[:2]
            return float(sum(litellm.cost_calculator.batch_cost_calculator(litellm_usage, model, provider))) or None
        costs = litellm.cost_per_token(
            pricing.litellm_model,
            usage.input_tokens,
            usage.output_tokens,
            usage_object=litellm_usage,
            service_tier=pricing.service_tier,
        )
    except Exception:  # litellm raises a plain Exception for a model that it cannot resolve
        return None
    return float(sum(costs))


@cache
def _load_pricing(model_id: str) -> ModelPricing:
    price_map = (find_litellm_directory() / "model_prices_and_context_window_backup.json").read_bytes()
    return _find_entry(model_id, msgspec.json.decode(price_map, type=dict[str, msgspec.Raw]))


def _find_entry(model_id: str, entries: dict[str, msgspec.Raw]) -> ModelPricing:
    """Return the entry for `model_id`, or for the id without its `provider/` prefix if the provider matches."""
    provider, _, unprefixed_id = model_id.partition("/")
    if model_id in entries:
        return msgspec.json.decode(entries[model_id], type=ModelPricing, strict=False)
    pricing = _find_entry(unprefixed_id, entries) if unprefixed_id else ModelPricing()
    return pricing if pricing.litellm_provider.startswith(provider) else ModelPricing()


def get_pricing(model: Model, is_batch: bool = False) -> ModelPricing:
    """Return the pricing of `model`. Values in `model.settings` override those in the price map."""
    settings = model.settings
    pricing = _load_pricing(settings.model or "") if model.backend == "provider" else ModelPricing()
    overrides: dict[str, object] = {"max_input_tokens": settings.context_window} if settings.context_window else {}
    if model.is_free or settings.input_price is not None:
        overrides["input_cost_per_token"] = (settings.input_price or 0) / 1e6
        overrides["output_cost_per_token"] = (settings.output_price or 0) / 1e6
    elif pricing.is_known:
        service_tier = settings.params.get("service_tier")
        overrides |= {"litellm_model": settings.model, "service_tier": service_tier and str(service_tier)}
    return msgspec.structs.replace(pricing, is_batch=is_batch, **overrides)


def get_provider_name(model: Model) -> str:
    """Return litellm's name for the provider of `model` without importing litellm, or "" if it is not known."""
    if model.backend != "provider":
        return ""
    prefix, separator, _ = (model.settings.model or "").partition("/")
    return prefix if separator else _load_pricing(prefix).litellm_provider
