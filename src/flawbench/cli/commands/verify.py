"""`flawbench verify`."""

import sys
from pathlib import Path

import click

from flawbench.api import Bench
from flawbench.cli.exit_codes import INCOMPLETE, SUCCESS
from flawbench.cli.options import add_reviewer_options, add_spending_options, pass_bench
from flawbench.cli.output import add_output_options, write_output
from flawbench.cli.terminal import print_stderr
from flawbench.core.formatting import format_count
from flawbench.inference.estimates import Spending
from flawbench.reporting.renderers import SCORECARD_RENDERERS
from flawbench.reporting.summary import format_incomplete_judging


@click.command("verify")
@add_reviewer_options
@click.option("--judge", metavar="MODEL", help="Default: [judge] model, or else a model of the selected runs.")
@click.option(
    "--execute", is_flag=True, help="Also test findings on code, by running model-written tests in a sandbox."
)
@click.option("--all", "verify_all", is_flag=True, help="Verify every flag, even if a random sample would do.")
@add_spending_options
@add_output_options(SCORECARD_RENDERERS)
@pass_bench
def verify_command(
    bench: Bench,
    models: tuple[str, ...],
    lenses: tuple[str, ...],
    judge: str | None,
    execute: bool,
    verify_all: bool,
    spending: Spending,
    output_format: str,
    output_path: Path | None,
) -> None:
    """Have a judge rule on unresolved catches and unverified flags, and save the rulings with the bench.

    The judge also gets cases whose answer is known, and its rulings count only if it passes them.
    """
    result = bench.verify(models, lenses, judge=judge, execute=execute, verify_all=verify_all, spending=spending)
    print_stderr(f"Saved {format_count(result.ruling_count, 'new ruling')}.")
    overview = bench.build_overview(models, lenses)
    overview.scorecard = result.scorecard
    write_output(SCORECARD_RENDERERS[output_format](overview, "verify"), output_path)
    if not result.complete:
        print_stderr(format_incomplete_judging(result.scorecard))
    sys.exit(SUCCESS if result.complete else INCOMPLETE)
