"""Calls to the Codex CLI. Each has a private home directory that shares only the user's login."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from flawbench.core.files import write_file
from flawbench.core.records import Item, Record
from flawbench.inference.backends import BackendCall, FatalError, SendFunction
from flawbench.inference.backends.agent_errors import API_BILLING_VARIABLES, handle_agent_error
from flawbench.inference.backends.isolation import create_temporary_directory, extend_sandbox, run_isolated
from flawbench.inference.backends.placeholders import check_out_item
from flawbench.sandbox.bubblewrap import Sandbox
from flawbench.sandbox.processes import ProcessResult
from flawbench.storage.run_log import BackendResponse

_ARGUMENTS = ("exec", "--skip-git-repo-check", "--ephemeral", "--sandbox", "read-only", "--json")
_DISABLED_FEATURES = (
    "shell_tool", "view_image", "multi_agent", "multi_agent_v2", "goals", "sleep_tool", "apps", "plugins",
    "image_generation", "code_mode", "code_mode_only", "unified_exec", "browser_use", "computer_use", "tool_suggest",
    "hooks", "unbounded_connection_retries", "shell_snapshot",
)  # fmt: skip
_CONFIG = {
    "web_search": "disabled",
    "features": dict.fromkeys(_DISABLED_FEATURES, False),
    "agents": {"enabled": False},
    "skills": {"include_instructions": False, "bundled": {"enabled": False}},
    "tools": {"experimental_request_user_input": {"enabled": False}},
}
# A model's catalog entry grants it tools regardless of `_CONFIG`.
_CATALOG_OVERRIDES: dict[str, Any] = {
    "tool_mode": "direct",
    "apply_patch_tool_type": None,
    "multi_agent_version": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
_NON_TOOL_ITEM_TYPES = ("agent_message", "reasoning", "error", "todo_list")
_CATALOG_TIMEOUT = 60.0  # seconds


class _Usage(Record, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0  # included in `input_tokens`


class _Item(Record, frozen=True):
    type: str
    text: str = ""


class _Event(Record, frozen=True):
    type: str
    item: _Item | None = None
    usage: _Usage = _Usage()
    message: str = ""
    error: Any = None


class _Catalog(Record, frozen=True):
    models: list[dict[str, Any]]


def create_sender(
    program: str, model_id: str | None, sandbox: Sandbox | None, bench_root: Path | None = None
) -> SendFunction:
    """Return the function that sends one call through `program`, to `model_id` or else the CLI's default model.

    With `bench_root`, each call runs in a checkout of its item, which the agent may read.
    """
    login_path = (Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "auth.json").resolve()
    catalog_lock = asyncio.Lock()
    catalog: _Catalog | None = None

    async def run_codex(
        arguments: Sequence[str], home: Path, stdin: str, timeout: float, item: Item | None = None
    ) -> ProcessResult:
        with create_temporary_directory() as directory:
            if bench_root and item:
                await check_out_item(bench_root, item, directory)
            return await run_isolated(
                [program, *arguments],
                directory,
                sandbox and extend_sandbox(sandbox, writable=[home, login_path]),
                stdin=stdin,
                timeout=timeout,
                variables={"HOME": str(home), "USERPROFILE": str(home), "CODEX_HOME": str(home / ".codex")},
                excluded_variables=API_BILLING_VARIABLES,
            )

    async def send_call(call: BackendCall) -> BackendResponse:
        nonlocal catalog
        with _create_private_home(login_path) as home:
            async with catalog_lock:
                if catalog is None:
                    process_result = await run_codex(["debug", "models", "--bundled"], home, "", _CATALOG_TIMEOUT)
                    catalog = _parse_catalog(process_result, is_required=sandbox is None)
            entry = _select_entry(catalog, model_id)
            config: dict[str, Any] = dict(_CONFIG)
            if bench_root:  # `--sandbox read-only` denies the shell writes and the network
                config["features"] = config["features"] | {"shell_tool": True}
            if catalog.models:
                config["model_catalog_json"] = str(home / "models.json")
                write_file(home / "models.json", msgspec.json.encode(catalog))
            write_file(home / ".codex" / "config.toml", tomli_w.dumps(config))
            # Codex does not report its model, so it is always told which one to use.
            slug, message_path = model_id or entry.get("slug"), home / "last.txt"
            arguments = [*_ARGUMENTS, *(("--model", slug) if slug else ()), "-o", str(message_path), "-"]
            process_result = await run_codex(arguments, home, call.prompt, call.timeout, call.item)
            last_message = message_path.read_text("utf-8", "replace") if message_path.exists() else ""
        return _parse_output(
            process_result, last_message, slug, entry.get("default_reasoning_level"), bench_root is not None
        )

    return send_call


@contextmanager
def _create_private_home(login_path: Path) -> Iterator[Path]:
    """Yield a home directory that has only the login at `login_path`. A renewed login is saved there."""
    with create_temporary_directory() as home:
        private_path = home / ".codex" / "auth.json"
        private_path.parent.mkdir()
        login = login_path.read_bytes() if login_path.is_file() else None
        if login is not None:
            try:
                private_path.symlink_to(login_path)  # so that concurrent calls see a renewal
            except OSError:  # Windows allows no symbolic links by default
                private_path.write_bytes(login)
        try:
            yield home
        finally:
            is_copy = login is not None and private_path.is_file() and not private_path.is_symlink()
            if is_copy and (renewed_login := private_path.read_bytes()) != login:
                write_file(login_path, renewed_login)


def _parse_catalog(process_result: ProcessResult, is_required: bool) -> _Catalog:
    """Return the model catalog without tools. If there is none, raise FatalError if `is_required`."""
    try:
        entries = msgspec.json.decode(process_result.stdout, type=_Catalog).models
    except msgspec.DecodeError:
        if is_required:
            raise FatalError("`codex debug models` failed, so its tools cannot be disabled. Update Codex.") from None
        entries = []
    return _Catalog([entry | _CATALOG_OVERRIDES for entry in entries])


def _select_entry(catalog: _Catalog, model_id: str | None) -> dict[str, Any]:
    """Return the entry of `model_id` or else of the default model, or {} if `catalog` has none."""
    field, value = ("slug", model_id) if model_id else ("visibility", "list")
    entries = (entry for entry in catalog.models if entry.get(field) == value)
    return min(entries, key=lambda entry: entry.get("priority", 0), default={})


def _parse_output(
    process_result: ProcessResult, last_message: str, model_id: str | None, effort: str | None, has_shell: bool
) -> BackendResponse:
    events = []
    for line in process_result.stdout.split("\n"):
        with suppress(msgspec.DecodeError):
            events.append(msgspec.json.decode(line, type=_Event))
    items = [event.item for event in events if event.item]
    allowed_types = (*_NON_TOOL_ITEM_TYPES, "command_execution") if has_shell else _NON_TOOL_ITEM_TYPES
    tool_type = next((item.type for item in items if item.type not in allowed_types), None)
    if not tool_type and (process_result.exit_code or not events or events[-1].type != "turn.completed"):
        # Only the last error counts: earlier ones were retried, and stderr also holds unrelated warnings.
        errors = [event.error or event.message for event in events if event.error or event.message]
        error = errors[-1] if errors else process_result.stderr
        return handle_agent_error(" ".join(map(str, error.values())) if isinstance(error, dict) else str(error))
    messages = [item.text for item in items if item.type == "agent_message"]
    return BackendResponse(
        text=last_message or "".join(messages[-1:]),
        cause="spoiled" if tool_type else None,
        detail=f"it used a tool: {tool_type}" if tool_type else f"reasoning effort: {effort}" if effort else "",
        answered_by=model_id,
        input_tokens=events[-1].usage.input_tokens,
        cached_tokens=events[-1].usage.cached_input_tokens,
        output_tokens=events[-1].usage.output_tokens,
    )
