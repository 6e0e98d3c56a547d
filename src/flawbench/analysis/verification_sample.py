"""The random sample of items that is verified when there are too many flags to verify all.

It depends only on the items, never on their reviews, so rates over it are unbiased for every reviewer.
"""

from collections.abc import Sequence

from flawbench.core.records import Item

MAX_SAMPLED_CONTROLS = 48
MIN_SAMPLED_FLAWED_ITEMS = 4
MAX_SAMPLED_FLAWED_ITEMS = 24
_FLAWED_ITEM_FRACTION = 0.25


def select_verification_sample(items: Sequence[Item]) -> frozenset[str]:
    """Return the ids of the sampled `items`. An id is a content digest, so the order of ids is a random order."""
    control_ids = sorted({item.id for item in items if item.control})
    flawed_ids = sorted({item.id for item in items if not item.control})
    flawed_count = max(MIN_SAMPLED_FLAWED_ITEMS, round(_FLAWED_ITEM_FRACTION * len(flawed_ids)))
    return frozenset(control_ids[:MAX_SAMPLED_CONTROLS] + flawed_ids[: min(flawed_count, MAX_SAMPLED_FLAWED_ITEMS)])
