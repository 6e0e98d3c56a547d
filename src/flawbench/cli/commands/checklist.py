"""`flawbench checklist`."""

import sys
from pathlib import Path
from typing import get_args

import click

from flawbench.api import Bench
from flawbench.cli.exit_codes import CHECK_FAILED, INCOMPLETE, SUCCESS
from flawbench.cli.options import add_spending_options, pass_bench
from flawbench.cli.output import add_output_options, write_output
from flawbench.cli.terminal import print_stdout
from flawbench.core.formatting import format_count
from flawbench.inference.estimates import Spending
from flawbench.reporting.renderers import CHECKLIST_RENDERERS
from flawbench.workflows.checklist.results import Probe

_EXIT_CODES = {"passed": SUCCESS, "untested": SUCCESS, "failed": CHECK_FAILED, "incomplete": INCOMPLETE}


@click.command("checklist")
@click.option("--model", "-m", metavar="M", help="A model's name or litellm id.")
@click.option("--lens", "-l", default="checklist", show_default=True, metavar="L", help="A lens's name or path.")
@click.option("--repeats", type=int, metavar="N", help="Reviews of each item. Default: as many as the evidence needs.")
@click.option("--save-baseline", is_flag=True, help="Accept these statuses, in a file to commit.")
@click.option("--probe", "probes", type=click.Choice(get_args(Probe)), multiple=True, help="Also run this experiment.")
@click.option("--add-ids", is_flag=True, help="Write stable ids onto the lens's plain bullets, and stop.")
@add_output_options(CHECKLIST_RENDERERS)
@add_spending_options
@pass_bench
def checklist_command(
    bench: Bench,
    model: str | None,
    lens: str,
    repeats: int | None,
    save_baseline: bool,
    probes: tuple[str, ...],
    add_ids: bool,
    output_format: str,
    output_path: Path | None,
    spending: Spending,
) -> None:
    """Test that each rule of a checklist fires on its flaw and not on the clean twin.

    Exits 1 if a rule has stopped working, and 3 if there are too few verdicts to say.
    """
    if add_ids:
        lines = bench.add_rule_ids(lens, dry_run=spending.dry_run)
        summary = f"{'Would add' if spending.dry_run else 'Added'} ids to {format_count(len(lines), 'bullet')}."
        advice = (
            "Remove the id from any that is not a rule." if lines else "Every bullet has one, or is part of a rule."
        )
        print_stdout("\n".join([*lines, f"{summary} {advice}"]))
        return
    if model is None:
        raise click.UsageError("Missing option '--model' / '-m'.")
    result = bench.checklist(
        model, lens, repeats=repeats, probes=probes, save_baseline=save_baseline, spending=spending
    )
    write_output(CHECKLIST_RENDERERS[output_format](result), output_path)
    sys.exit(_EXIT_CODES[result.outcome])
