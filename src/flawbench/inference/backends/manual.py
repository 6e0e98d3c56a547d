"""The manual backend. Its replies arrive through `export` and `import`, so sending a call is a fatal error."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from flawbench.inference.backends import BackendCall, FatalError, SendFunction
from flawbench.inference.models import Model
from flawbench.storage.run_log import BackendResponse


@asynccontextmanager
async def connect_backend(root: Path, model: Model) -> AsyncIterator[SendFunction]:
    async def send_call(call: BackendCall) -> BackendResponse:
        raise FatalError(
            f"it is a manual reviewer. Use `flawbench export --model {model.name}`, then `flawbench import`."
        )

    yield send_call
