"""`flawbench import`."""

import sys
from pathlib import Path

import click

from flawbench.api import Bench
from flawbench.cli.exit_codes import INCOMPLETE
from flawbench.cli.options import pass_bench
from flawbench.cli.terminal import print_stderr, print_stdout
from flawbench.core.formatting import format_count, truncate_lines
from flawbench.reporting.formats.terminal import render_terminal
from flawbench.reporting.scorecard import build_headline_blocks

_MAX_MISSING_LINES = 20


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--note", metavar="TEXT", help="Who replied, and how. Shown with the scorecard.")
@pass_bench
def import_command(bench: Bench, paths: tuple[Path, ...], note: str | None) -> None:
    """Import the replies to exported prompts, and list those still missing."""
    result = bench.import_replies(paths, note)
    print_stderr(
        "\n".join([*result.warnings, f"Saved {format_count(result.saved_count, 'new reply', 'new replies')}."])
    )
    if any(metrics.attempts.total for metrics in result.scorecard.reviewers):
        print_stdout(render_terminal(build_headline_blocks(result.scorecard)))
    if result.has_tasks:
        print_stdout("To apply the replies to task prompts, run the command that saved those prompts again.")
    if result.missing:
        print_stdout(
            "\n".join(
                [
                    f"\nStill without a verdict ({len(result.missing)}):",
                    *truncate_lines(result.missing, _MAX_MISSING_LINES),
                ]
            )
        )
        sys.exit(INCOMPLETE)
