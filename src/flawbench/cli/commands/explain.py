"""`flawbench explain`."""

import click

from flawbench.api import Bench
from flawbench.cli.options import add_reviewer_options, pass_bench
from flawbench.cli.terminal import print_stdout
from flawbench.reporting.formats.terminal import render_terminal
from flawbench.reporting.rulings import build_explanation_blocks


@click.command("explain")
@click.argument("flaw")
@add_reviewer_options
@pass_bench
def explain_command(bench: Bench, flaw: str, models: tuple[str, ...], lenses: tuple[str, ...]) -> None:
    """Show why each review did or did not catch FLAW: an id, or SOURCE:ID."""
    print_stdout(render_terminal(build_explanation_blocks(bench.explain_flaw(flaw, models, lenses))))
