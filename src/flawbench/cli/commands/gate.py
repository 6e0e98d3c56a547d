"""`flawbench gate`."""

import sys
from pathlib import Path

import click

from flawbench.analysis.gate import DECISIONS, Decision
from flawbench.api import Bench
from flawbench.cli.exit_codes import CHECK_FAILED, SUCCESS
from flawbench.cli.options import add_single_reviewer_options, pass_bench
from flawbench.cli.output import add_output_options, write_output
from flawbench.reporting.renderers import GATE_RENDERERS


@click.command("gate")
@add_single_reviewer_options
@click.option(
    "--require",
    type=click.Choice(DECISIONS[1:]),
    default=DECISIONS[1],
    show_default=True,
    help="Exit 1 below this decision.",
)
@add_output_options(GATE_RENDERERS)
@pass_bench
def gate_command(
    bench: Bench, model: str, lens: str, require: Decision, output_format: str, output_path: Path | None
) -> None:
    """Decide whether a reviewer may comment: post, post_low_confidence or block."""
    result = bench.gate(model, lens)
    write_output(GATE_RENDERERS[output_format](result, require), output_path)
    sys.exit(SUCCESS if result.is_at_least(require) else CHECK_FAILED)
