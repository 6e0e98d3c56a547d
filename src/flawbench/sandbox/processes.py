"""Subprocess execution without a shell. The whole process group is killed when the command ends."""

import asyncio
import os
import signal
import sys
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import Popen
from tempfile import TemporaryFile
from typing import Any

from flawbench.core.records import Record


class ProcessResult(Record, frozen=True):
    exit_code: int
    stdout: str
    stderr: str


def run_async[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but also works in a thread with a running event loop, as in a notebook or an async test."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(asyncio.run, coroutine).result()
    return asyncio.run(coroutine)


async def run_command(
    command: Sequence[str], *, cwd: Path, timeout: float, stdin: str = "", env: Mapping[str, str] | None = None
) -> ProcessResult:
    """Run `command`, with each `{python}` argument replaced by the current interpreter.

    Raises TimeoutError after `timeout` seconds, or OSError if the process cannot start.
    """
    arguments = [sys.executable if argument == "{python}" else argument for argument in command]
    # Files instead of pipes: an orphaned child process would keep a pipe open and block the read.
    with TemporaryFile() as stdin_file, TemporaryFile() as stdout_file, TemporaryFile() as stderr_file:
        stdin_file.write(stdin.encode(errors="replace"))
        stdin_file.seek(0)
        # Popen instead of asyncio's subprocess API, which starts a process in several steps and can hang if it is
        # cancelled between them.
        with (
            Popen(
                arguments,
                cwd=cwd,
                env=env,
                stdin=stdin_file,
                stdout=stdout_file,
                stderr=stderr_file,
                start_new_session=True,
            ) as process,
            ThreadPoolExecutor(1) as executor,
        ):
            try:
                exit_code = await asyncio.wait_for(asyncio.wrap_future(executor.submit(process.wait)), timeout)
            finally:
                _kill_process_group(process.pid)
        stdout_file.seek(0)
        stderr_file.seek(0)
        return ProcessResult(
            exit_code, stdout_file.read().decode("utf-8-sig", "replace"), stderr_file.read().decode(errors="replace")
        )


def _kill_process_group(pid: int) -> None:
    if sys.platform == "win32":
        import psutil

        with suppress(psutil.Error):
            parent = psutil.Process(pid)
            for process in [*parent.children(recursive=True), parent]:
                process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
