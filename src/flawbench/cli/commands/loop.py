"""`flawbench loop`."""

import sys
from pathlib import Path

import click

from flawbench.api import DEFAULT_LOOP_ITEMS, DEFAULT_LOOP_ROUNDS, Bench
from flawbench.cli.exit_codes import INCOMPLETE
from flawbench.cli.options import add_single_reviewer_options, add_spending_options, pass_bench
from flawbench.cli.output import add_output_options, write_output
from flawbench.cli.terminal import print_stderr
from flawbench.inference.estimates import Spending
from flawbench.reporting.renderers import LOOP_RENDERERS
from flawbench.workflows.loop.arms import ARMS


@click.command("loop")
@click.argument("paths", nargs=-1, metavar="[FILE]...")
@add_single_reviewer_options
@click.option("--fixer", metavar="F", help="The model that revises the text. Default: the reviewer's.")
@click.option(
    "--rounds", type=int, default=DEFAULT_LOOP_ROUNDS, show_default=True, metavar="N", help="Each a review and a fix."
)
@click.option("--items", type=int, metavar="N", help=f"Flawed bench items to use. Default: {DEFAULT_LOOP_ITEMS}.")
@click.option("--controls", type=int, default=0, metavar="N", help="Clean bench items to add.")
@click.option("--arm", "arms", type=click.Choice(ARMS), multiple=True, help="Repeatable. Default: all three.")
@click.option("--contract", metavar="FILE", help="The requirements, to check which criticals cite them.")
@click.option("--fresh", is_flag=True, help="Start a new sample, and request every round again.")
@add_spending_options
@add_output_options(LOOP_RENDERERS)
@pass_bench
def loop_command(
    bench: Bench,
    paths: tuple[str, ...],
    model: str,
    lens: str,
    fixer: str | None,
    rounds: int,
    items: int | None,
    controls: int,
    arms: tuple[str, ...],
    contract: str | None,
    fresh: bool,
    spending: Spending,
    output_format: str,
    output_path: Path | None,
) -> None:
    """Review, fix and review again, to see whether it converges. Works on copies of bench items, or of FILE.

    The arms are a fresh full pass each round (full), findings on the last fix only (changes), and the same with
    no explanations (terse). Requests only the missing replies.
    """
    if paths and (items is not None or controls):
        raise click.UsageError("--items and --controls draw from the bench. Omit them, or name no file.")
    result = bench.loop(
        model,
        fixer,
        paths,
        lens=lens,
        rounds=rounds,
        items=DEFAULT_LOOP_ITEMS if items is None else items,
        controls=controls,
        arms=arms,
        contract=contract,
        fresh=fresh,
        spending=spending,
    )
    write_output(LOOP_RENDERERS[output_format](result), output_path)
    if not result.complete:
        print_stderr("The loop is incomplete. Run the same command to request only the missing replies.")
        sys.exit(INCOMPLETE)
