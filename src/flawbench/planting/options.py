"""Options and results of the planting commands."""

import sys
from collections.abc import Sequence

from flawbench.core.records import KeyFile, Record

UNLIMITED = sys.maxsize


class SamplingOptions(Record, frozen=True, kw_only=True):
    """Options for sampling sources and drawing flaws. Numeric values persist for later `plant` commands."""

    seed: int | None = None
    sources: int | None = None  # sample size
    flaws: int | None = None  # maximum flaws per source
    add: Sequence[str] = ()  # name patterns of parts to add to the sample
    only: Sequence[str] = ()  # like `add`, but first remove the sources that the user has not modified
    resample: bool = False


class FixDescription(Record, frozen=True, kw_only=True):
    """User-supplied answer-key fields for a real fix."""

    rule: str | None = None
    expect: str | None = None
    kind: str | None = None
    keywords: tuple[str, ...] = ()


class PlantResult(Record, frozen=True):
    """The result of a planting command."""

    keys: tuple[KeyFile, ...]  # the keys that were written
    lines: tuple[str, ...]  # messages for the user
    failure_count: int = 0  # sources for which a drafting model gave no usable reply
