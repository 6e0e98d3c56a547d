"""`flawbench label`."""

from itertools import zip_longest

import click

from flawbench.analysis.rulings import LabelCandidate
from flawbench.api import Bench
from flawbench.cli.options import add_reviewer_options, pass_bench
from flawbench.cli.terminal import print_stdout
from flawbench.reporting.formats.terminal import render_terminal
from flawbench.reporting.rulings import build_candidate_blocks
from flawbench.storage.labels import RULINGS, Ruling


@click.command("label")
@click.argument("arguments", nargs=-1, metavar="[FINDING RULING]...")
@click.option("--flaw", metavar="ID", help="The flaw that the finding is about, if that is ambiguous.")
@click.option("--note", metavar="TEXT", help="Your reason, stored with the ruling.")
@click.option("--share", is_flag=True, help="Put a ruling on real work, with its quote, in the bench's labels.jsonl.")
@click.option("--list", "list_only", is_flag=True, help="List the findings to label, with ids, without prompting.")
@add_reviewer_options
@pass_bench
def label_command(
    bench: Bench,
    arguments: tuple[str, ...],
    flaw: str | None,
    note: str | None,
    share: bool,
    list_only: bool,
    models: tuple[str, ...],
    lenses: tuple[str, ...],
) -> None:
    """Record your own ruling on FINDING, an id that `explain`, `review` or --list shows.

    RULING is caught or missed for a flaw; real or false for a flag on a clean control; accepted or dismissed for
    a finding on real work. FINDING:FLAW names the flaw. Several pairs, as the HTML report writes them, are recorded
    together, or not at all if one is invalid. With no arguments it prompts for the closest calls, then the
    unchecked flags.
    """
    if rulings := _parse_rulings(arguments):
        if len(rulings) == 1:
            labels_path = bench.label_finding(*rulings[0], models, lenses, flaw=flaw, note=note, share=share)
        else:
            labels_path = bench.label_findings(rulings, models, lenses, flaw=flaw, note=note)
        for reference, ruling in rulings:
            print_stdout(f"Recorded in {labels_path.as_posix()}: {reference} is {ruling}.")
        return
    candidates = bench.find_label_candidates(models, lenses)
    if not candidates:
        print_stdout("There is no close call or unchecked flag.")
    for number, candidate in enumerate(candidates, 1):
        print_stdout(
            render_terminal(["-" * 20 + f" {number} of {len(candidates)}", *build_candidate_blocks(candidate)])
        )
        choice = "s" if list_only else _prompt_for_choice(candidate)
        if choice == "q":
            break
        if choice != "s":
            bench.label_candidate(candidate, is_correct=choice == "y")


def _parse_rulings(arguments: tuple[str, ...]) -> list[tuple[str, Ruling]]:
    """Return `arguments` as pairs of a finding reference and a ruling."""
    rulings: list[tuple[str, Ruling]] = []
    for reference, ruling in zip_longest(arguments[::2], arguments[1::2]):
        if ruling not in RULINGS:
            actual = f"; got `{ruling}`" if ruling else ""
            raise click.UsageError(f"Give a ruling after the finding {reference}: {', '.join(RULINGS)}{actual}.")
        rulings.append((reference, ruling))
    return rulings


def _prompt_for_choice(candidate: LabelCandidate) -> str:
    """Return "y", "n", "s" or "q"."""
    question = "Does it name this problem?" if candidate.flaw else "Is this a real defect in your text?"
    choices = click.Choice(list("ynsq"), case_sensitive=False)
    return str(click.prompt(f"{question} Yes, no, skip or quit", "s", type=choices, err=True))
