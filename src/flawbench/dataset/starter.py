"""Locates the starter bench."""

from pathlib import Path


def get_starter_directory() -> Path:
    """Return the starter bench in the installed package or, in a checkout, the repository root."""
    package_directory = Path(__file__).parents[1]
    packaged_starter = package_directory / "starter"
    return packaged_starter if packaged_starter.is_dir() else package_directory.parents[1]
