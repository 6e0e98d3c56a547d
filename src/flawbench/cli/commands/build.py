"""`flawbench build`."""

import click

from flawbench.api import DEFAULT_PROOF_TIMEOUT, Bench
from flawbench.cli.options import FiniteFloatRange, pass_bench
from flawbench.cli.terminal import print_stdout
from flawbench.core.formatting import format_command, format_count
from flawbench.core.records import collect_flaws


@click.command("build")
@click.option("--prove", is_flag=True, help="Run each flaw's test in a temporary copy, and drop survivors.")
@click.option(
    "--timeout",
    type=FiniteFloatRange(0, min_open=True),
    default=DEFAULT_PROOF_TIMEOUT,
    metavar="S",
    help="For each test.",
)
@pass_bench
def build_command(bench: Bench, prove: bool, timeout: float) -> None:
    """Write the flawed items and their clean controls. A bench with no keys is planted first."""
    items = bench.build(prove=prove, timeout=timeout).items
    flaw_count, control_count = len(collect_flaws(items)), sum(bool(item.control) for item in items)
    print_stdout(
        f"Built {format_count(len(items) - control_count, 'flawed item')} with "
        f"{format_count(flaw_count, 'flaw')} in items/, "
        f"and {format_count(control_count, 'clean control')} in controls/."
    )
    if not bench.registry.has_run((), ()):
        print_stdout(f"Next: `{format_command(bench.root, 'run --model MODEL')}`. Add --dry-run to see only the cost.")
