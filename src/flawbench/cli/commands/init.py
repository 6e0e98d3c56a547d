"""`flawbench init`."""

from pathlib import Path

import click

from flawbench.cli.terminal import print_stdout
from flawbench.planting.init import init_bench


@click.command("init")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--control", "controls", multiple=True, metavar="PATH", help="Published work, to add as controls. Repeatable."
)
@click.option("--pull-requests", is_flag=True, help="Make the items diffs from your git history, real bugs included.")
@click.pass_obj
def init_command(root: Path, paths: tuple[str, ...], controls: tuple[str, ...], pull_requests: bool) -> None:
    """Create a bench here, from your files, directories or globs, or else from the starter."""
    print_stdout("\n".join(init_bench(root, paths, controls, pull_requests)))
