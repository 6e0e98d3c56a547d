"""`pending.json`, in a private run log: the task prompts of a manual model that await `export` and `import`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from flawbench.core.errors import BenchError
from flawbench.core.files import encode_indented_json, read_bytes, write_file
from flawbench.core.records import Record
from flawbench.storage.private_store import get_private_directory
from flawbench.storage.run_log import RequestKey, RunLog, RunStore, read_version

PENDING_FILE = "pending.json"


class PendingPrompt(Record, frozen=True, kw_only=True):
    request_key: RequestKey
    source: str
    attempt_count: int  # when the prompt was saved; a further attempt is its reply
    text: str | None  # None if the latest command did not need it: it can still be imported, but is not exported


def read_pending_prompts(run_log: RunLog) -> list[PendingPrompt]:
    """Return every prompt that was saved in `run_log`, including those that have a reply."""
    if not (path := run_log.directory / PENDING_FILE).exists():
        return []
    try:
        return msgspec.json.decode(read_bytes(path), type=list[PendingPrompt])
    except ValueError as error:
        raise BenchError(f"{path} is corrupt ({error}). Delete it, and rerun the command that needs it.") from error


def save_pending_prompts(run_log: RunLog, prompts: Iterable[PendingPrompt], *, withdraw_others: bool) -> None:
    """Add `prompts`. The caller must hold the write lock of `run_log`."""
    earlier = (
        msgspec.structs.replace(prompt, text=None) if withdraw_others else prompt
        for prompt in read_pending_prompts(run_log)
    )
    prompts_by_key = {prompt.request_key: prompt for prompt in (*earlier, *prompts)}
    write_file(run_log.directory / PENDING_FILE, encode_indented_json(list(prompts_by_key.values())))


def iter_task_logs(root: Path, run_store: RunStore) -> Iterator[RunLog]:
    """Yield the private run logs in which prompts were saved."""
    for path in sorted(get_private_directory(root).glob(f"*/{PENDING_FILE}")):
        yield run_store.get_run_log(read_version(path.with_name("reviewer.json")), private=True)


def find_unanswered_prompts(run_log: RunLog) -> list[PendingPrompt]:
    attempts = run_log.read_attempts()
    return [
        prompt
        for prompt in read_pending_prompts(run_log)
        if prompt.text and len(attempts.get(prompt.request_key, ())) <= prompt.attempt_count
    ]
