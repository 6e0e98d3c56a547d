"""Turn cumulative water meter readings into bills. Money is in whole cents."""

import csv
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import ROUND_HALF_UP, Decimal

# The dial shows 0 to 99,999 cubic metres and then starts again at zero.
DIAL_SIZE = 100_000
# Each tier is (width in cubic metres, cents per cubic metre). The last is unlimited.
TIERS = ((10, 120), (20, 180), (None, 260))
STANDING_CENTS_PER_DAY = 35
TAX_RATE = Decimal("0.06")
PAYMENT_DAYS = 21


@dataclass(frozen=True)
class Reading:
    day: date
    value: int


def load_readings(path):
    """Read a CSV file with day and value columns. Return readings, oldest first."""
    readings = []
    with open(path, newline="", encoding="utf-8") as handle:
        for row in csv.DictReader(handle):
            value = int(row["value"])
            if not 0 <= value < DIAL_SIZE:
                raise ValueError(f"reading is off the dial: {value}")
            readings.append(Reading(date.fromisoformat(row["day"]), value))
    return sorted(readings, key=lambda r: r.day)


def usage(earlier, later):
    """Cubic metres used between two readings, allowing for one dial rollover."""
    return (later.value - earlier.value) % DIAL_SIZE


def daily_average(earlier, later):
    """Cubic metres per day. Raise ValueError unless the readings are a day or more apart."""
    elapsed = (later.day - earlier.day).days
    if elapsed <= 0:
        raise ValueError("readings must be on different days, oldest first")
    return usage(earlier, later) / elapsed


def volume_charge(volume):
    """Charge each cubic metre at the rate of the tier that it falls in."""
    total = 0
    remaining = volume
    for width, rate in TIERS:
        portion = remaining if width is None else min(remaining, width)
        total += portion * rate
        remaining -= portion
    return total


def tax_on(cents):
    """Tax on an amount, to the nearest cent, with halves rounded up."""
    return int((cents * TAX_RATE).quantize(Decimal(1), rounding=ROUND_HALF_UP))


def make_bill(earlier, later, notes=None):
    """Bill the period between two readings. The caller's notes are not changed."""
    days = (later.day - earlier.day).days
    if days < 1:
        raise ValueError("a bill must cover at least one day")
    notes = list(notes or [])
    if later.value < earlier.value:
        notes.append("meter rolled over")
    subtotal = volume_charge(usage(earlier, later)) + days * STANDING_CENTS_PER_DAY
    return {
        "total": subtotal + tax_on(subtotal),
        "due": later.day + timedelta(days=PAYMENT_DAYS),
        "notes": notes,
    }


def bill_history(readings):
    """One bill for each pair of consecutive readings, given oldest first."""
    return [make_bill(a, b) for a, b in zip(readings, readings[1:])]


def is_overdue(bill, today):
    """A bill may be paid on its due date. It is overdue from the day after."""
    return today > bill["due"]
