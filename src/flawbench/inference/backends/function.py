"""The function backend: decoys, and Python functions registered through the API."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from pathlib import Path
from threading import Thread

import msgspec

from flawbench.core.errors import BenchError
from flawbench.core.records import Document, FileChange, PullRequest
from flawbench.inference.backends import BackendCall, SendFunction, truncate_error
from flawbench.inference.models import Model
from flawbench.storage.run_log import BackendResponse


def _hide_origin(change: FileChange | None) -> FileChange | None:
    """Return `change` without its repository and commits, which would lead to the fix."""
    return change and FileChange(PullRequest(change.pull_request.title), change.old_path, change.old_text)


@asynccontextmanager
async def connect_backend(root: Path, model: Model) -> AsyncIterator[SendFunction]:
    if (function := model.function) is None:
        raise BenchError(f"{model.name} is a Python function. Run it from the program that defines it.")

    def call_function(call: BackendCall, future: Future[object]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                # Without `path`, which would reveal the source that a key's `name` hides.
                documents = tuple(
                    Document(document.name, document.text, change=_hide_origin(document.change))
                    for document in call.item.documents
                )
                future.set_result(function(call.prompt, documents))
            except Exception as error:
                future.set_exception(error)

    async def send_call(call: BackendCall) -> BackendResponse:
        # One daemon thread per call, so that no call waits for a pool and a hung call does not block interpreter exit.
        future: Future[object] = Future()
        Thread(target=call_function, args=(call, future), daemon=True).start()
        try:
            async with asyncio.timeout(call.timeout):
                reply = await asyncio.wrap_future(future)
                reply = await reply if asyncio.iscoroutine(reply) else reply
            return BackendResponse(text=reply if isinstance(reply, str) else msgspec.json.encode(reply).decode())
        except TimeoutError:
            raise
        except Exception as error:  # an exception in the reviewer is recorded as its result
            return BackendResponse(cause="crashed", detail=truncate_error(f"{type(error).__name__}: {error}"))

    yield send_call
