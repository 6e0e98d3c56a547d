"""The command backend: the prompt on stdin, a copy of the item in a temporary directory, the reply on stdout."""

import os
import shutil
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from flawbench.core.errors import BenchError
from flawbench.core.files import write_file
from flawbench.core.records import Item, NoVerdict
from flawbench.inference.backends import BackendCall, SendFunction, truncate_error
from flawbench.inference.backends.isolation import (
    create_command_sandbox,
    create_temporary_directory,
    extend_sandbox,
    run_isolated,
)
from flawbench.inference.backends.placeholders import (
    CHANGE_PLACEHOLDERS,
    CHECKOUT_PLACEHOLDERS,
    check_out_item,
    find_placeholders,
    get_document_path,
    list_target_documents,
    render_item_patch,
    substitute_placeholders,
    write_documents,
)
from flawbench.inference.models import Model
from flawbench.sandbox.processes import ProcessResult
from flawbench.scoring.failure_detection import find_failure_line
from flawbench.scoring.harmless_fields import STDERR_FIELD, remove_harmless_fields
from flawbench.scoring.reply_parser import parse_reply
from flawbench.storage.run_log import BackendResponse

MAX_REPLY_CHARACTERS = 2_000_000


@asynccontextmanager
async def connect_backend(root: Path, model: Model) -> AsyncIterator[SendFunction]:
    # The command runs in a temporary directory, so arguments that name a file in the bench are made absolute.
    command = [
        str((root / argument).absolute()) if os.path.isfile(root / argument) else argument  # noqa: PTH113 - never raises
        for argument in model.settings.command
    ]
    if command[0] != "{python}" and not shutil.which(command[0]):
        raise BenchError(
            f"{model.name}: there is no program `{model.settings.command[0]}`, or it is not executable. "
            'Check `command`: it is a list such as ["mybot", "review", "{file}"].'
        )
    valid_names = ("file", "python", *CHANGE_PLACEHOLDERS)
    placeholders = find_placeholders(model.settings.command, valid_names, f"{model.name}, `command`")
    sandbox = create_command_sandbox(root, model)

    async def send_call(call: BackendCall) -> BackendResponse:
        item = call.item
        with create_temporary_directory() as directory, ExitStack() as stack:
            values = {"repo": str(directory)}
            if placeholders & CHECKOUT_PLACEHOLDERS:
                values["base"] = await check_out_item(root, item, directory)
            else:
                write_documents(item, directory)
            writable_paths = []
            if "diff" in placeholders:  # outside `directory`, where it would be an untracked file
                writable_paths.append(stack.enter_context(create_temporary_directory()))
                values["diff"] = str(writable_paths[0] / "change.diff")
                write_file(Path(values["diff"]), render_item_patch(item))
            # A file name from a pull request must not be read as an option.
            values_by_file = [
                values
                | {
                    "path": f"./{document.name}" if document.name.startswith("-") else document.name,
                    "file": str(get_document_path(document, directory)),
                }
                for document in list_target_documents(item, model.settings.files)
            ]
            process_result = await run_isolated(
                _render_command(command, values_by_file),
                directory,
                sandbox and extend_sandbox(sandbox, writable=writable_paths, hidden=_find_history(root, item)),
                stdin=call.prompt,
                timeout=call.timeout,
            )
        text, stderr = process_result.stdout, process_result.stderr
        for prefix in (f"{directory.as_uri()}/", f"{directory}{os.sep}"):
            text, stderr = text.replace(prefix, ""), stderr.replace(prefix, "")
        if len(text) > MAX_REPLY_CHARACTERS:
            return BackendResponse(cause="unreadable", detail=f"over the limit of {MAX_REPLY_CHARACTERS:,} characters")
        if failure := _find_failure(ProcessResult(process_result.exit_code, text, stderr), call.item, model):
            return BackendResponse(text=text, cause="crashed", detail=failure)
        return BackendResponse(text=text)

    yield send_call


def _render_command(command: Sequence[str], values_by_file: Sequence[Mapping[str, str]]) -> list[str]:
    """Substitute the first file's values. A last argument of `{file}` or `{path}` is repeated for each other file."""
    arguments = [substitute_placeholders(argument, values_by_file[0]) for argument in command]
    if command[-1] in ("{file}", "{path}"):
        arguments[-1:] = [substitute_placeholders(command[-1], values) for values in values_by_file]
    return arguments


def _find_history(root: Path, item: Item) -> list[Path]:
    """Return the git directory that `item` came from, if it exists: its later commits hold the fix."""
    repository = item.pull_request and item.pull_request.repository
    return [root / repository / ".git"] if repository and (root / repository / ".git").is_dir() else []


def _find_failure(result: ProcessResult, item: Item, model: Model) -> str | None:
    """Return how the exit code or stderr of `result` shows that the command failed, or None if they do not."""
    if not (result.exit_code or result.stderr.strip()):
        return None
    harmless_fields = model.settings.harmless_fields
    review = parse_reply(remove_harmless_fields(result.stdout, harmless_fields), item)
    is_flagged = not isinstance(review, NoVerdict) and review.is_flagged
    if result.exit_code:
        # A linter exits non-zero when it has findings. In the sandbox, a signal shows as 128 plus its number.
        is_killed = result.exit_code < 0 or result.exit_code - 128 in signal.valid_signals()
        if is_flagged and not is_killed:
            return None
        return f"exit {result.exit_code}: {truncate_error(result.stderr or result.stdout)}"
    if is_flagged or isinstance(review, NoVerdict):
        return None
    # Linters log their progress to stderr, and SARIF has its own way to report a failure.
    is_log_expected = review.verdict == "clean" or STDERR_FIELD in harmless_fields or '"runs"' in result.stdout
    if line := find_failure_line(result.stderr, is_log_expected):
        hint = "" if is_log_expected else f' If it is harmless, add "{STDERR_FIELD}" to `harmless_fields`.'
        return f'no findings, and on stderr: "{truncate_error(line)}".{hint}'
    return None
