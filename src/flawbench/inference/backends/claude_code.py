"""Calls to the Claude Code CLI."""

import os
from pathlib import Path
from typing import Any

import msgspec

from flawbench.core.records import Cause, Record
from flawbench.inference.backends import BackendCall, SendFunction
from flawbench.inference.backends.agent_errors import API_BILLING_VARIABLES, handle_agent_error
from flawbench.inference.backends.isolation import create_temporary_directory, extend_sandbox, run_isolated
from flawbench.inference.backends.placeholders import check_out_item
from flawbench.sandbox.bubblewrap import Sandbox
from flawbench.sandbox.processes import ProcessResult
from flawbench.storage.run_log import BackendResponse

# `--restricted` ignores the user's settings files. Without it or the variable, `@PATH` in an item uploads that file.
_ARGUMENTS = ("-p", "--safe-mode", "--restricted", "--strict-mcp-config", "--no-session-persistence")
_READ_ONLY_TOOLS = "Read,Grep,Glob"
_VARIABLES = {"CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1", "CLAUDE_CODE_MAX_RETRIES": "0"}  # the executor retries
_CAUSE_BY_STOP_REASON: dict[str | None, Cause] = {"max_tokens": "cut_off", "refusal": "refusal"}


class _Usage(Record, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0  # not included in `input_tokens`
    cache_creation_input_tokens: int = 0
    server_tool_use: dict[str, Any] | None = None


class _Result(Record, frozen=True):
    is_error: bool = False
    api_error_status: int | None = None
    result: str | None = None
    structured_output: Any = None
    stop_reason: str | None = None
    num_turns: int = 1
    permission_denials: list[Any] = []
    usage: _Usage = _Usage()
    models: dict[str, dict[str, Any]] = msgspec.field(name="modelUsage", default={})


def create_sender(
    program: str, model_id: str | None, sandbox: Sandbox | None, bench_root: Path | None = None
) -> SendFunction:
    """Return the function that sends one call through `program`, to `model_id` or else the CLI's default model.

    With `bench_root`, each call runs in a checkout of its item, which the agent may read.
    """
    tools = ("--tools", _READ_ONLY_TOOLS if bench_root else "")
    command = [program, *_ARGUMENTS, *tools, *(("--model", model_id) if model_id else ()), "--output-format", "json"]
    config_directory = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    if sandbox:
        # The CLI must be able to renew its login, a dotfile. The other entries hold instructions and transcripts.
        entries = [path for path in config_directory.glob("[!.]*") if not path.is_symlink()]
        sandbox = extend_sandbox(sandbox, writable=[config_directory], hidden=entries)

    async def send_call(call: BackendCall) -> BackendResponse:
        with create_temporary_directory() as directory:
            if bench_root:
                await check_out_item(bench_root, call.item, directory)
            process_result = await run_isolated(
                command,
                directory,
                sandbox,
                stdin=call.prompt,
                timeout=call.timeout,
                variables=_VARIABLES,
                excluded_variables=API_BILLING_VARIABLES,
            )
        return _parse_output(process_result, has_tools=bench_root is not None)

    return send_call


def _parse_output(process_result: ProcessResult, has_tools: bool) -> BackendResponse:
    try:
        result = msgspec.json.decode(process_result.stdout, type=_Result)
    except msgspec.DecodeError:
        return handle_agent_error(process_result.stderr or process_result.stdout)
    usage, structured_output = result.usage, result.structured_output
    text = result.result or "" if structured_output is None else msgspec.json.encode(structured_output).decode()
    has_failed = bool(process_result.exit_code or result.is_error)
    cause = _CAUSE_BY_STOP_REASON.get(result.stop_reason)
    if has_failed and "output token maximum" in text:
        cause = "cut_off"
    detail = ""
    if (
        result.permission_denials
        or any((usage.server_tool_use or {}).values())
        or (result.stop_reason == "tool_use" and structured_output is None)
    ):
        cause, detail = "spoiled", "it used a tool"
    elif not cause and has_failed:
        return handle_agent_error(text or process_result.stderr, result.api_error_status)
    elif not (cause or has_tools) and text.strip() and result.num_turns > (1 if structured_output is None else 2):
        # After an empty or cut-off turn the CLI prompts the model again, and prints only the last turn.
        cause, detail = "spoiled", f"it took {result.num_turns} turns, and only the last was returned"
    return BackendResponse(
        text=text,
        cause=cause,
        detail=detail,
        answered_by=max(result.models, key=lambda name: result.models[name].get("outputTokens", 0), default=None),
        input_tokens=usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
        cached_tokens=usage.cache_read_input_tokens,
        output_tokens=usage.output_tokens,
    )
