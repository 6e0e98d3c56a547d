"""`flawbench run`."""

import sys
from pathlib import Path

import click

from flawbench.api import Bench
from flawbench.cli.exit_codes import INCOMPLETE, SUCCESS
from flawbench.cli.options import add_reviewer_options, add_sample_options, add_spending_options, pass_bench
from flawbench.cli.output import add_output_options, write_output
from flawbench.cli.terminal import print_stderr
from flawbench.inference.estimates import Spending
from flawbench.reporting.renderers import SCORECARD_RENDERERS
from flawbench.reporting.summary import format_incomplete_judging


@click.command("run")
@add_reviewer_options
@add_sample_options
@click.option(
    "--judge", metavar="MODEL", help="Rules on catches and flags. Default: [judge] model, or one of this run."
)
@click.option("--no-judge", is_flag=True, help="Send only the reviews: describe no key and verify nothing.")
@click.option("--batch", is_flag=True, help="Use the providers' batch APIs: half the price, results within a day.")
@add_spending_options
@add_output_options(SCORECARD_RENDERERS)
@pass_bench
def run_command(
    bench: Bench,
    models: tuple[str, ...],
    lenses: tuple[str, ...],
    repeats: int | None,
    fresh: bool,
    judge: str | None,
    no_judge: bool,
    spending: Spending,
    output_format: str,
    output_path: Path | None,
) -> None:
    """Have reviewers read the items, and print the scorecard. Requests only the missing reviews.

    With no --model it runs the models of bench.toml, or else ruff.
    """
    if judge and no_judge:
        raise click.UsageError("--judge and --no-judge cannot be combined.")
    overview = bench.run_with_overview(
        models, lenses, repeats=repeats, fresh=fresh, judge=False if no_judge else judge, spending=spending
    )
    result = overview.scorecard
    if output_format != "table" or any(metrics.attempts.total for metrics in result.reviewers):
        write_output(SCORECARD_RENDERERS[output_format](overview, "run"), output_path)
        if not result.judging_complete:
            print_stderr(format_incomplete_judging(result))
        if any(metrics.no_verdict.k for metrics in result.reviewers):
            condition = " without --fresh" * fresh
            print_stderr(f"Incomplete: some reviews have no verdict. A later run{condition} requests only those.")
    sys.exit(SUCCESS if result.complete else INCOMPLETE)
