"""Execution of a reviewer's program where it cannot see answer keys, or another version of the item."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.dataset.build import CONTROLS_DIRECTORY, SOURCES_DIRECTORY, VARIANTS_DIRECTORY
from flawbench.dataset.keys import KEYS_DIRECTORY, read_keys
from flawbench.dataset.settings import load_settings
from flawbench.documents.discovery import resolve_path_pattern
from flawbench.inference.backends import FatalError
from flawbench.inference.models import Model
from flawbench.sandbox.bubblewrap import Sandbox, SandboxError, find_runtime_paths, get_sandbox_problem, run_sandboxed
from flawbench.sandbox.processes import ProcessResult, run_command
from flawbench.storage.labels import LABELS_FILE
from flawbench.storage.run_log import RUNS_DIRECTORY

SANDBOX_HINT = "If it works outside flawbench, set `sandbox = false` for this model."
BENCH_DATA = (KEYS_DIRECTORY, SOURCES_DIRECTORY, VARIANTS_DIRECTORY, CONTROLS_DIRECTORY, RUNS_DIRECTORY)


@cache
def _get_parent_directory() -> TemporaryDirectory[str]:
    """Return the directory of all working directories. It is hidden, because a concurrent call may hold the twin."""
    return TemporaryDirectory(prefix="flawbench-", ignore_cleanup_errors=True)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with TemporaryDirectory(prefix="review-", dir=_get_parent_directory().name, ignore_cleanup_errors=True) as name:
        yield Path(name).resolve()


def create_command_sandbox(root: Path, model: Model) -> Sandbox | None:
    """Return a sandbox that hides only the data of the bench at `root`, or None if `model` runs without one."""
    if model.is_free or not model.settings.sandbox or get_sandbox_problem():  # a free command is the built-in linter
        return None
    hidden_paths = (
        *(root / name for name in (*BENCH_DATA, LABELS_FILE)),
        *_find_external_inputs(root),
        *(directory / ".git" for directory in (root.resolve(), *root.resolve().parents)),  # holds the committed keys
        Path(_get_parent_directory().name),
    )
    script_paths = (root / argument for argument in model.settings.command if os.path.isfile(root / argument))  # noqa: PTH113
    hidden_scripts = tuple(path for path in script_paths if any(map(path.is_relative_to, hidden_paths)))
    return Sandbox(host_filesystem=True, network=True, hidden=hidden_paths, read_only=hidden_scripts)


def _find_external_inputs(root: Path) -> set[Path]:
    """Return the sources and context files of hand-written keys that are outside `sources/`."""
    paths = {path for key in read_keys(root, []) for path in key.input_paths}
    return {root / path for path in paths if not path.startswith(f"{SOURCES_DIRECTORY}/")}


def create_agent_sandbox(root: Path, model: Model, program: Path) -> Sandbox | None:
    """Return a sandbox that hides the home directory, the bench, its repository and the user's own work.

    `program` and its interpreter stay readable. Return None if `model` runs without a sandbox.
    """
    if not model.settings.sandbox or get_sandbox_problem():
        return None
    bench_directories = [root.resolve()]
    for source in load_settings(root).sources:
        try:
            bench_directories.append(resolve_path_pattern(source.path, root)[0].resolve())
        except BenchError:  # a source that does not exist cannot leak
            continue
    repositories = (parent for path in bench_directories for parent in path.parents if (parent / ".git").exists())
    hidden_paths = {Path.home().resolve(), Path(_get_parent_directory().name), *bench_directories, *repositories}
    hidden_paths |= {
        path for path in map(Path.resolve, _find_external_inputs(root)) if hidden_paths.isdisjoint(path.parents)
    }
    hidden_paths.discard(Path("/"))
    certificates = filter(None, map(os.environ.get, ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "CODEX_CA_CERTIFICATE")))
    required_paths = (*_find_installation_paths(program), *map(Path, certificates))
    return Sandbox(
        host_filesystem=True,
        network=True,
        hidden=tuple(hidden_paths),
        read_only=tuple(path for path in required_paths if path.exists()),
    )


def _find_installation_paths(program: Path) -> Iterator[Path]:
    yield from find_runtime_paths(program)
    yield from (parent for parent in program.resolve().parents if parent.name == "node_modules")
    with program.open("rb") as file:
        first_line = os.fsdecode(file.readline(500))
    for word in first_line[2:].split() if first_line.startswith("#!") else ():
        if interpreter := shutil.which(word):
            yield from find_runtime_paths(Path(interpreter))


async def run_isolated(
    command: Sequence[str],
    directory: Path,
    sandbox: Sandbox | None,
    *,
    stdin: str,
    timeout: float,
    variables: Mapping[str, str] | None = None,
    excluded_variables: Collection[str] = (),
) -> ProcessResult:
    """Run `command` in `directory`, with `variables` and without `excluded_variables` or the bench's path.

    Raises TimeoutError after `timeout` seconds, or FatalError if the program cannot start.
    """
    env = {name: value for name, value in os.environ.items() if name not in ("OLDPWD", *excluded_variables)}
    env |= {"PWD": str(directory), **(variables or {})}
    try:
        if sandbox is None:
            return await run_command(command, cwd=directory, timeout=timeout, stdin=stdin, env=env)
        sandbox = extend_sandbox(sandbox, writable=[directory])
        return await run_sandboxed(command, sandbox, cwd=directory, timeout=timeout, stdin=stdin, env=env)
    except TimeoutError:
        raise
    except SandboxError as error:
        raise FatalError(f"{error} {SANDBOX_HINT}") from error
    except OSError as error:
        message = f"{command[0]} cannot be started ({error.strerror}). Check that it runs in a shell."
        raise FatalError(message) from error


def extend_sandbox(sandbox: Sandbox, *, writable: Sequence[Path] = (), hidden: Sequence[Path] = ()) -> Sandbox:
    """Return `sandbox` with more paths. Those in `writable` that do not exist are ignored."""
    existing_paths = (path for path in writable if path.exists())
    return replace(sandbox, writable=(*sandbox.writable, *existing_paths), hidden=(*sandbox.hidden, *hidden))
