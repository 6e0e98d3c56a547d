"""`flawbench plant`."""

import sys
from pathlib import Path
from typing import Any

import click

from flawbench.api import Bench
from flawbench.cli.exit_codes import INCOMPLETE
from flawbench.cli.options import add_spending_options, pass_bench
from flawbench.cli.terminal import print_stdout
from flawbench.inference.estimates import Spending
from flawbench.inference.lenses import DEFAULT_LENS
from flawbench.planting.options import UNLIMITED, FixDescription, SamplingOptions
from flawbench.planting.plant import format_candidate_list, list_decline_reasons

_DESCRIPTION_OPTIONS = ("rule", "expect", "keywords", "kind")
# The option that selects each mode, and the other options that the mode accepts.
_MODE_OPTIONS = {
    "list_sources": set(),
    "why": set(),
    "show": set(),
    "refresh": {"dry_run", "yes"},
    "draft": {*Spending.__struct_fields__, "judge", "hard", "lens"},
    "commit": {*_DESCRIPTION_OPTIONS, "describe", "repository", "file", "context"},
    "history": {"describe", "repository"},
    "pair": {*_DESCRIPTION_OPTIONS, "describe"},
    "describe": set(Spending.__struct_fields__),
}
_OPERATOR_OPTIONS = {"seed", "sources", "flaws", "all_sources", "add", "only", "resample"}


@click.command("plant")
@click.option("--seed", type=int, metavar="N", help="Draw new flaws with this seed.")
@click.option("--sources", type=click.IntRange(1), metavar="N", help="Fill the sample up to N.")
@click.option("--flaws", type=click.IntRange(1, 100), metavar="N", help="Draw up to N from each source.")
@click.option("--all", "all_sources", is_flag=True, help="Include every chapter and file.")
@click.option("--add", multiple=True, metavar="NAME", help="Include this file, chapter or glob. Repeatable.")
@click.option("--only", multiple=True, metavar="NAME", help="Like --add, and drop the other sources.")
@click.option("--resample", is_flag=True, help="Replace the sample with a new one.")
@click.option("--list", "list_sources", is_flag=True, help="List what can be sampled; * marks what is.")
@click.option("--show", is_flag=True, help="List the flaws, with the text before and after.")
@click.option("--why", is_flag=True, help="Show what each operator that skips a source requires.")
@click.option("--refresh", is_flag=True, help="Update sources from your files, first showing which keys go stale.")
@click.option("--draft", metavar="MODEL", help="Have a model propose flaws, and keep those that a judge confirms.")
@click.option("--judge", metavar="MODEL", help="The judge of the drafts. Default: [judge] model, or the drafter.")
@click.option("--hard", metavar="PROBE", help="Draft subtler flaws where this model catches everything.")
@click.option("--lens", default=DEFAULT_LENS, metavar="L", help="The lens of the --hard model.")
@click.option("--history", type=click.IntRange(1), metavar="N", help="Mine git history for up to N real bugs.")
@click.option("--commit", multiple=True, metavar="SHA", help="Plant this fix, or those in a range A..B. Repeatable.")
@click.option(
    "--repo",
    "repository",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="The repository of the commits.",
)
@click.option("--file", metavar="PATH", help="Which of the commit's files is the flawed one.")
@click.option("--context", is_flag=True, help="Show the commit's other files with it.")
@click.option(
    "--pair", nargs=2, type=click.Path(path_type=Path), metavar="BAD GOOD", help="Turn two files into a flaw."
)
@click.option("--describe", metavar="MODEL", help="Have a model write the keys of the commits and pairs.")
@click.option("--rule", metavar="ID", help="The checklist rule that should catch the commit or pair.")
@click.option("--expect", metavar="TEXT", help="What a correct review says about it.")
@click.option("--keyword", "keywords", multiple=True, metavar="WORD", help="A term that names it. Repeatable.")
@click.option("--class", "kind", metavar="CLASS", help="Its class.")
@add_spending_options
@pass_bench
def plant_command(bench: Bench, spending: Spending, **options: Any) -> None:
    """Write answer keys for your own work. A key or source that you wrote or changed is never overwritten."""
    mode = _select_mode()
    if mode in ("list_sources", "why"):
        print_stdout(
            "\n".join(
                (format_candidate_list if mode == "list_sources" else list_decline_reasons)(bench.root, bench.settings)
            )
        )
        return
    if mode == "show":
        print_stdout("\n".join(bench.format_flaws()))
        return
    description = FixDescription(
        rule=options["rule"], expect=options["expect"], keywords=options["keywords"], kind=options["kind"]
    )
    if mode == "refresh":
        result = bench.refresh_sources(force=spending.yes, dry_run=spending.dry_run)
    elif mode == "draft":
        result = bench.draft_flaws(
            options["draft"], spending, judge=options["judge"], probe=options["hard"], lens=options["lens"]
        )
    elif mode == "describe":
        result = bench.describe_flaws(options["describe"], spending)
    elif mode == "history":
        result = bench.plant_history(options["history"], repository=options["repository"])
    elif mode == "commit":
        result = bench.plant_commit(
            options["commit"],
            description,
            repository=options["repository"],
            file=options["file"],
            context=options["context"],
        )
    elif mode == "pair":
        bad_path, good_path = (
            bench.root / path if (bench.root / path).exists() and not path.exists() else path
            for path in options["pair"]
        )
        result = bench.plant_pair(bad_path, good_path, description)
    else:
        result = bench.plant(
            SamplingOptions(
                seed=options["seed"],
                sources=UNLIMITED if options["all_sources"] else options["sources"],
                flaws=options["flaws"],
                add=options["add"],
                only=options["only"],
                resample=options["resample"],
            )
        )
    print_stdout("\n".join(result.lines))
    if options["describe"] and mode != "describe":
        result = bench.describe_flaws(options["describe"], spending)
        print_stdout("\n".join(result.lines))
    if result.failure_count:
        sys.exit(INCOMPLETE)


def _select_mode() -> str | None:
    """Return the key of `_MODE_OPTIONS` that the command line selects, or None for the operators.

    Rejects an option that the mode would ignore, such as a `--dry-run` that would still write files.
    """
    context = click.get_current_context()
    flags = {
        str(option.name): option.opts[0]
        for option in context.command.params
        if context.get_parameter_source(str(option.name)) is click.core.ParameterSource.COMMANDLINE
    }
    mode = next((name for name in _MODE_OPTIONS if name in flags), None)
    allowed_names = {mode, *_MODE_OPTIONS[mode]} if mode else _OPERATOR_OPTIONS
    if "describe" in allowed_names & flags.keys() and mode != "describe":
        allowed_names = allowed_names | _MODE_OPTIONS["describe"] - {"dry_run"}
    for name, flag in flags.items():
        if name not in allowed_names and name != "yes":
            if mode:
                raise click.UsageError(f"{flag} cannot be combined with {flags[mode]}.")
            mode_flags = " or ".join(f"--{other}" for other, names in _MODE_OPTIONS.items() if name in names)
            raise click.UsageError(f"{flag} needs {mode_flags}.")
    if "lens" in flags and "hard" not in flags:
        raise click.UsageError("--lens needs --hard.")
    if len(size_flags := [flags[name] for name in ("sources", "all_sources", "only") if name in flags]) > 1:
        raise click.UsageError(f"Choose one of {' and '.join(size_flags)}.")
    return mode
