"""`flawbench report`."""

import sys
from contextlib import nullcontext
from pathlib import Path

import click

from flawbench.api import Bench
from flawbench.cli.exit_codes import INCOMPLETE, SUCCESS
from flawbench.cli.options import add_reviewer_options, add_spending_options, pass_bench
from flawbench.cli.output import add_output_options, write_output
from flawbench.core.garbage_collection import disable_gc
from flawbench.inference.estimates import Spending
from flawbench.reporting.overview import DetailLevel
from flawbench.reporting.renderers import OVERVIEW_RENDERERS


@click.command("report")
@add_reviewer_options
@add_output_options(OVERVIEW_RENDERERS)
@click.option("--brief", is_flag=True, help="Only the rates, the gate's decisions and the notes.")
@click.option("--full", is_flag=True, help="Every section. The default, except with --format table.")
@click.option(
    "--judge", metavar="MODEL", help="Show this model's opinion of the borderline rulings. Only verify saves rulings."
)
@add_spending_options
@pass_bench
def report_command(
    bench: Bench,
    models: tuple[str, ...],
    lenses: tuple[str, ...],
    output_format: str,
    output_path: Path | None,
    brief: bool,
    full: bool,
    judge: str | None,
    spending: Spending,
) -> None:
    """Show the scorecard of saved runs, graded against the current keys and labels."""
    if brief and full:
        raise click.UsageError("--brief and --full cannot be combined.")
    detail_level: DetailLevel = "brief" if brief else "full" if full or output_format != "table" else "summary"
    with nullcontext() if judge else disable_gc():  # model calls create reference cycles, which need the collector
        overview = bench.build_overview(models, lenses, judge, spending)
        write_output(OVERVIEW_RENDERERS[output_format](overview, detail_level), output_path)
    sys.exit(SUCCESS if overview.scorecard.judging_complete else INCOMPLETE)
