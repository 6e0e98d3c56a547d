"""`flawbench compare`."""

import sys
from pathlib import Path

import click

from flawbench.api import Bench
from flawbench.cli.exit_codes import CHECK_FAILED, INCOMPLETE
from flawbench.cli.options import pass_bench
from flawbench.cli.output import add_output_options, write_output
from flawbench.reporting.renderers import COMPARISON_RENDERERS


@click.command("compare")
@click.argument("a")
@click.argument("b", required=False)
@click.option("--fail-on-regression", is_flag=True, help="Exit 1 if B is worse, 3 if incomplete or outdated.")
@add_output_options(COMPARISON_RENDERERS)
@pass_bench
def compare_command(
    bench: Bench, a: str, b: str | None, fail_on_regression: bool, output_format: str, output_path: Path | None
) -> None:
    """Test whether B is better or worse than A, on the items that they share.

    Each is MODEL or MODEL/LENS, for its latest run. Add @previous, or @VERSION, for an earlier one.
    With one name, it compares that reviewer's latest run with the one before, skipping reruns that regressed.
    """
    result = bench.compare(a, b)
    write_output(COMPARISON_RENDERERS[output_format](result), output_path)
    if fail_on_regression and result.verdict == "worse":
        sys.exit(CHECK_FAILED)
    if fail_on_regression and (result.b.no_verdict or result.b.outdated or not result.catch.n):
        sys.exit(INCOMPLETE)
