"""Options that several commands share."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from flawbench.api import Bench
from flawbench.cli.terminal import TerminalReporter
from flawbench.core.errors import BenchError
from flawbench.core.formatting import format_command
from flawbench.dataset.settings import SETTINGS_FILE
from flawbench.inference.estimates import Spending

type Callback = Callable[..., Any]
type Decorator = Callable[[Callback], Callback]


class FiniteFloatRange(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if not math.isfinite(number):  # "nan" passes every range check
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def pass_bench(callback: Callback) -> Callback:
    """Pass the `Bench` in the directory of `-C` as the first argument."""

    @wraps(callback)
    def call_with_bench(**options: Any) -> Any:
        root = click.get_current_context().obj
        try:
            return callback(Bench(root, TerminalReporter()), **options)
        except BenchError as error:
            if (root / SETTINGS_FILE).exists() or not (settings_paths := sorted(root.glob(f"*/{SETTINGS_FILE}"))):
                raise
            nested_root = settings_paths[0].parent
            hint = f"There is a bench in {nested_root}. To use it, run `{format_command(nested_root, '...')}`."
            raise BenchError(*error.problems, hint) from None

    return call_with_bench


def compose_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that is equivalent to `decorators` written in this order."""

    def decorate_callback(callback: Callback) -> Callback:
        for decorator in reversed(decorators):
            callback = decorator(callback)
        return callback

    return decorate_callback


def add_spending_options(callback: Callback) -> Callback:
    """Add the cost and concurrency options, which `callback` receives as one `spending` argument."""

    @click.option("--dry-run", is_flag=True, help="Show calls, tokens and price; send nothing.")
    @click.option("--budget", type=FiniteFloatRange(0), metavar="USD", help="Stop before this much is spent.")
    @click.option("--token-budget", type=click.IntRange(0), metavar="N", help="Stop before N tokens are used.")
    @click.option("--yes", "-y", is_flag=True, help="Do not ask before a large run.")
    @click.option(
        "--concurrency", type=click.IntRange(1, 1024), metavar="N", help="At most N calls at once to a model."
    )
    @click.option(
        "--timeout", type=FiniteFloatRange(0, min_open=True), metavar="S", help="Seconds to wait for a reply."
    )
    @wraps(callback)
    def call_with_spending(*arguments: Any, **options: Any) -> Any:
        spending = Spending(**{name: options.pop(name) for name in Spending.__struct_fields__ if name in options})
        return callback(*arguments, spending=spending, **options)

    return call_with_spending


add_lenses_option = click.option(
    "--lens", "-l", "lenses", multiple=True, metavar="L", help="A lens's name or path. Repeatable."
)
add_reviewer_options = compose_decorators(
    click.option(
        "--model", "-m", "models", multiple=True, metavar="M", help="A model's name or litellm id. Repeatable."
    ),
    add_lenses_option,
)
add_single_reviewer_options = compose_decorators(
    click.option("--model", "-m", required=True, metavar="M", help="A model's name or litellm id."),
    click.option("--lens", "-l", default="default", show_default=True, metavar="L", help="A lens's name or path."),
)
add_sample_options = compose_decorators(
    click.option("--repeats", type=int, metavar="N", help="Reviews of each item. Default: as last time, or 1."),
    click.option("--fresh", is_flag=True, help="Start a new sample, to detect drift."),
)
