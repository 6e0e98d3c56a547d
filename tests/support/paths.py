"""Locations in the checkout."""

from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
DATA_DIRECTORY = REPOSITORY / "tests" / "data"
