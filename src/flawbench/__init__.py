"""Test an AI reviewer on planted flaws and clean controls before you trust it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flawbench.api import Bench
    from flawbench.core.errors import BenchError, DryRun
    from flawbench.inference.estimates import Spending

__all__ = ["Bench", "BenchError", "DryRun", "Spending"]

_MODULES = {"Bench": "api", "BenchError": "core.errors", "DryRun": "core.errors", "Spending": "inference.estimates"}


def __getattr__(name: str) -> object:
    """Import a public name on first access, so that `--help` starts without loading the package."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
