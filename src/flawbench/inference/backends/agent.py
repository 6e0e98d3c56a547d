"""The agent backend: the Codex or Claude Code CLI on the user's subscription.

It runs in an empty directory, without tools or the user's configuration, and in a sandbox if there is one. With
`checkout`, it runs in a checkout of the item, with tools that only read, and the sandbox is required.
"""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from flawbench.core.errors import BenchError
from flawbench.inference.backends import SendFunction, claude_code, codex
from flawbench.inference.backends.isolation import create_agent_sandbox
from flawbench.inference.models import Model
from flawbench.sandbox.bubblewrap import get_sandbox_problem


@asynccontextmanager
async def connect_backend(root: Path, model: Model) -> AsyncIterator[SendFunction]:
    program_name = "codex" if model.settings.agent == "codex" else "claude"
    if not (program_path := shutil.which(program_name)):
        raise BenchError(f"{model.name} needs the `{program_name}` program on PATH. Install it and log in.")
    program = Path(program_path).absolute()
    sandbox = create_agent_sandbox(root, model, program)
    if model.settings.checkout and not sandbox:
        reason = get_sandbox_problem() or "`sandbox` is false"
        raise BenchError(
            f"{model.name}: `checkout` needs the sandbox, or the agent could read the answer keys: {reason}"
        )
    if sandbox and any(program.parent.resolve().is_relative_to(path) for path in sandbox.hidden):
        program = program.resolve()  # the symbolic link is hidden
    create_sender = codex.create_sender if program_name == "codex" else claude_code.create_sender
    yield create_sender(str(program), model.settings.model, sandbox, root if model.settings.checkout else None)
