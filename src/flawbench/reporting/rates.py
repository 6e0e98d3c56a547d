"""Rates and their intervals as text."""

from flawbench.analysis.rates import Estimate, Rate
from flawbench.core.formatting import format_percent


def format_fraction(rate: Rate) -> str:
    return f"{rate.k}/{rate.n}" if rate.n else "n/a"


def format_rate(rate: Rate | Estimate) -> str:
    """Return the count, percentage and interval of `rate`, such as `20/24 83% (55-95)`."""
    if not rate.n:
        return "n/a"
    low, high = format_percent(rate.low)[:-1], format_percent(rate.high)[:-1]
    if isinstance(rate, Rate):
        return f"{format_fraction(rate)} {format_percent(rate.rate)} ({low}-{high})"
    return f"{format_percent(rate.rate)} ({low} to {high})"
