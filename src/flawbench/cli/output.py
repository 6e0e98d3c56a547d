"""`--format` and `--output`: where a command's result goes."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

import click

from flawbench.cli.options import Callback, Decorator
from flawbench.cli.terminal import print_stderr, print_stdout
from flawbench.core.files import OutputIsInputError, forbid_reading, write_file

_PROTECTED_NAMES = (".gitignore", ".gitattributes", "reviewer.json")


def add_output_options(formats: Iterable[str]) -> Decorator:
    """Add the parameters `output_format` and `output_path`. The first of `formats` is the default."""
    choices = list(formats)
    path_type = click.Path(dir_okay=False, path_type=Path)

    def decorate_callback(callback: Callback) -> Callback:
        @click.option("--format", "output_format", type=click.Choice(choices), default=choices[0], show_default=True)
        @click.option(
            "--output", "-o", "output_path", type=path_type, metavar="FILE", help="Write here and not to the terminal."
        )
        @wraps(callback)
        def call_with_output_checks(**options: Any) -> Any:
            if options["output_format"] == "html" and options["output_path"] is None and sys.stdout.isatty():
                raise click.UsageError("HTML needs a browser. Add --output page.html, and open that file.")
            with _protect_inputs(options["output_path"]):
                return callback(**options)

        return call_with_output_checks

    return decorate_callback


def write_output(text: str, output_path: Path | None) -> None:
    """Write `text` to `output_path`, or to stdout if that is None."""
    if output_path is None:
        print_stdout(text)
    elif output_path.exists() and not output_path.is_file():  # such as /dev/stdout, which must not be replaced
        output_path.write_text(text, "utf-8")
    else:
        write_file(output_path, text)
        print_stderr(f"Wrote {output_path}.")


@contextmanager
def _protect_inputs(output_path: Path | None) -> Iterator[None]:
    """Reject an `output_path` that is one of the user's inputs. Commands read all inputs before sending requests."""
    if output_path and output_path.is_file():
        from flawbench.documents.screening import SECRET, get_name_skip_reason, is_flawbench_report
        from flawbench.planting.bench_files import is_bench_input

        real_path = output_path.resolve()
        if (
            ".git" in real_path.parts
            or real_path.name in _PROTECTED_NAMES
            or any(get_name_skip_reason(path.name, is_explicit=True) == SECRET for path in (output_path, real_path))
        ):
            raise click.UsageError(f"{output_path} holds credentials or settings. Give --output another name.")
        with output_path.open("rb") as file:
            if is_flawbench_report(
                file.read(1000)
            ):  # a generated page in an input directory is read only to be skipped
                output_path = None
        if output_path and is_bench_input(output_path, click.get_current_context().obj):
            raise click.UsageError(f"{output_path} is a file that the bench depends on. Give --output another name.")
    try:
        with forbid_reading(output_path):
            yield
    except OutputIsInputError:
        raise click.UsageError(
            f"{output_path} is a file that this command reads. Give --output another name."
        ) from None
