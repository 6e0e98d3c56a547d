"""`flawbench export`."""

from pathlib import Path

import click

from flawbench.api import Bench
from flawbench.cli.options import add_lenses_option, add_sample_options, pass_bench
from flawbench.cli.terminal import print_stdout
from flawbench.core.formatting import format_count
from flawbench.workflows.manual import DEFAULT_MANUAL_MODEL, PROMPT_SUFFIX, REPLY_SUFFIX


@click.command("export")
@click.option(
    "--model", "-m", default=DEFAULT_MANUAL_MODEL, show_default=True, metavar="NAME", help="The reviewer's name."
)
@add_lenses_option
@add_sample_options
@click.option(
    "--output", "-o", "output_directory", type=click.Path(file_okay=False, path_type=Path), required=True, metavar="DIR"
)
@pass_bench
def export_command(
    bench: Bench, model: str, lenses: tuple[str, ...], repeats: int | None, fresh: bool, output_directory: Path
) -> None:
    """Write blind prompts, for a chat window or a person, in batches that never show a source twice.

    If another command, such as verify, saved prompts for the model, it writes those instead.
    """
    batches = bench.export_prompts(output_directory, model, lenses, repeats=repeats, fresh=fresh)
    if not batches:
        print_stdout("Every prompt has a reply already. --fresh starts a new sample.")
        return
    print_stdout(
        f"Wrote {format_count(sum(map(len, batches)), 'prompt')} to {output_directory}, "
        f"in {format_count(len(batches), 'batch', 'batches')}.\n"
        "Give each batch to a reviewer who has seen no other, such as a new chat.\n"
        f"Save the reply to NAME{PROMPT_SUFFIX} beside it as NAME{REPLY_SUFFIX}, "
        f"then run `flawbench import {output_directory}`."
    )
