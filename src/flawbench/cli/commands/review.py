"""`flawbench review`."""

import sys
from pathlib import Path
from typing import Any

import click

from flawbench.api import Bench
from flawbench.cli.exit_codes import CHECK_FAILED, INCOMPLETE, SUCCESS
from flawbench.cli.options import add_reviewer_options, add_spending_options, pass_bench
from flawbench.cli.output import add_output_options, write_output
from flawbench.cli.terminal import print_stderr
from flawbench.core.records import SEVERITIES
from flawbench.reporting.renderers import REVIEW_RENDERERS
from flawbench.reporting.review import format_review_headline, format_unreviewed_files
from flawbench.workflows.review.result import ReviewStatus

_EXIT_CODES: dict[ReviewStatus, int] = {
    "reviewed": SUCCESS,
    "nothing_to_review": SUCCESS,
    "findings_block": CHECK_FAILED,
    "blocked": CHECK_FAILED,
    "round_cap": CHECK_FAILED,
    "incomplete": INCOMPLETE,
}


@click.command("review")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--diff", metavar="BASE", help="Report only on what has changed since the branch left BASE.")
@add_reviewer_options
@click.option("--context", multiple=True, metavar="PATH", help="Show this beside each text. Repeatable.")
@click.option("--untracked", is_flag=True, help="With --diff, also send files that git does not track.")
@click.option(
    "--change", metavar="ID", help="The name that rounds are counted under. Default: the branch, with --diff."
)
@click.option(
    "--max-rounds", type=click.IntRange(1), metavar="N", help="Rounds before code goes to a human. Default: 2."
)
@click.option("--agree", type=click.IntRange(1), metavar="N", help="Reviewers that must agree for a finding to block.")
@click.option("--fail-on", type=click.Choice(SEVERITIES), help="The lowest severity that blocks. Default: major.")
@click.option("--advisory", is_flag=True, help="No finding blocks. What was not reviewed still does.")
@click.option("--all", "show_all", is_flag=True, help="Also show folded, invented and out-of-scope findings.")
@click.option("--execute", is_flag=True, help="Test each finding on code in a sandbox, and set aside refuted ones.")
@add_output_options(REVIEW_RENDERERS)
@add_spending_options
@pass_bench
def review_command(bench: Bench, output_format: str, output_path: Path | None, **options: Any) -> None:
    """Have benched reviewers read real work: files, directories or books, or with --diff a branch's changes.

    The gate decides first whether each reviewer may comment. It never approves anything: a human does.
    """
    report = bench.review(**options)
    write_output(REVIEW_RENDERERS[output_format](report), output_path)
    if output_path or output_format not in ("table", "markdown"):
        print_stderr("\n".join([format_review_headline(report), *format_unreviewed_files(report)]))
    sys.exit(_EXIT_CODES[report.status])
