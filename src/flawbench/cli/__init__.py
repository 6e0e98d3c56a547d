"""The command line's entry point: dispatches to a command, and maps each error to a message and an exit code."""

import io
import signal
import sys
from pathlib import Path

import click

from flawbench.cli.commands import COMMANDS, load_command
from flawbench.cli.exit_codes import BAD_INPUT, INTERRUPTED, SUCCESS
from flawbench.core.errors import BenchError, DryRun


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load_command(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, entry.summary) for name, entry in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        from flawbench.cli.terminal import print_stderr, print_stdout

        try:
            return super().invoke(ctx)
        except DryRun as estimate:
            print_stdout(str(estimate))
            ctx.exit(SUCCESS)
        except BenchError as error:
            print_stderr("\n".join(error.problems))
            ctx.exit(BAD_INPUT)
        except BrokenPipeError:
            raise
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            print_stderr(
                f"{location}{error.strerror or error}. Saved data is intact; fix that and run the command again."
            )
            ctx.exit(BAD_INPUT)
        except UnicodeError as error:
            print_stderr(f"A file name is invalid in this system's encoding ({error}). Rename it, or set PYTHONUTF8=1.")
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt, click.Abort:
            print_stderr("Stopped. Saved data is intact; run the same command, without --fresh, to resume.")
            ctx.exit(INTERRUPTED)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-C",
    "root",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="The bench directory. Default: the current one.",
)
@click.version_option(package_name="flawbench")
@click.pass_context
def flawbench(ctx: click.Context, root: Path) -> None:
    """Test an AI reviewer on planted flaws and clean controls before you trust it.

    Exit codes: 0 done or passed; 1 a gate or checklist failed; 2 bad input or settings; 3 incomplete.
    """
    ctx.obj = root


def _handle_sigterm(signal_number: int, frame: object) -> None:
    """Treat SIGTERM as Ctrl-C, so that no reviewer's process outlives a cancelled job."""
    import asyncio

    try:
        event_loop = asyncio.get_running_loop()
    except RuntimeError:
        raise KeyboardInterrupt from None
    # Raise between two callbacks of the event loop: inside one, a process that was just started would be orphaned.
    event_loop.call_soon_threadsafe(signal.default_int_handler, signal_number, None)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Redirected output is input for another program, so it is UTF-8 in every locale.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    signal.signal(signal.SIGTERM, _handle_sigterm)
    flawbench(prog_name="flawbench")
