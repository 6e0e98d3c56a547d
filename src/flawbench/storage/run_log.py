"""`runs/`: one directory per reviewer version, holding its definition, its run plans and its raw replies."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from flawbench.core.errors import BenchError
from flawbench.core.files import compute_digest, encode_indented_json, read_bytes, write_file
from flawbench.core.jsonl import JsonlLog
from flawbench.core.records import Cause, Item, NoVerdict, Record
from flawbench.scoring.harmless_fields import remove_harmless_fields
from flawbench.storage.scope import Scope, slugify_name

RUNS_DIRECTORY = "runs"
PRIVATE_DIRECTORY = "private"
FORMAT_VERSION = 1

# These values are stored in `reviewer.json` and hashed into version ids, so they must never change.
BackendName = Literal["provider", "agent", "command", "endpoint", "function", "hand"]

type ReplyParser[T] = Callable[[str, Item], T | NoVerdict]


class ReviewerVersion(Record, frozen=True, kw_only=True):
    """The contents of `reviewer.json`: everything that determines a reviewer's replies."""

    format: int = FORMAT_VERSION
    model: str
    lens: str
    backend: BackendName = msgspec.field(name="lane")
    settings: dict[str, Any]
    template: str

    @property
    def id(self) -> str:
        return compute_digest(self.model, self.lens, self.backend, self.settings, self.template)[:8]


class RunPlan(Record, frozen=True, kw_only=True, omit_defaults=True):
    """A line of `plans.jsonl`: the reviews that one `run` or `export` requested."""

    timestamp: float = msgspec.field(name="at")  # Unix time
    sample: int
    first_pooled_sample: int = msgspec.field(
        name="since", default=0
    )  # the first sample known to come from the same reviewer
    repeats: int
    items: tuple[str, ...]
    flaws: tuple[tuple[str, str], ...]  # (source, flaw id), stored to detect flaws that are removed later
    scope: Scope = Scope()
    lens_path: str | None = None
    note: str | None = None  # who wrote the replies, for a manual run


class RequestKey(NamedTuple):
    """Identifies one request within a run log. All attempts of the request share it."""

    sample: int
    item: str
    repeat: int


class BackendResponse(Record, frozen=True, kw_only=True, omit_defaults=True):
    """The result of one backend call. If `cause` is set, the call failed, regardless of `text`."""

    text: str = ""
    cause: Cause | None = None
    detail: str = ""
    answered_by: str | None = None
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    server: str | None = None  # identifies the base URL that the environment selected for a provider
    batch: str | None = None  # the token of the batch job that returned this response


class StoredReply(BackendResponse, frozen=True, kw_only=True, omit_defaults=True):
    """A line of `replies.jsonl`: one attempt of a request."""

    sample: int
    item: str
    repeat: int
    timestamp: float = msgspec.field(name="at")  # Unix time
    retries: int = 0  # the number of retryable errors before this attempt


@lru_cache(maxsize=1 << 14)
def _parse_cached(parser: ReplyParser[Any], text: str, item: Item) -> Any:
    """Cached because a reply is parsed twice: to decide whether to resend its request, and to grade it."""
    return parser(text, item)


def resolve_attempts[T](
    attempts: Sequence[BackendResponse], item: Item, parser: ReplyParser[T]
) -> tuple[T | NoVerdict, list[Cause]]:
    """Return the first verdict in `attempts` (or else the last failure), and the causes of the failures up to it."""
    outcome: T | NoVerdict = NoVerdict("missing")
    causes: list[Cause] = []
    for attempt in attempts:
        if attempt.cause:
            outcome = NoVerdict(attempt.cause, attempt.detail)
        else:
            outcome = _parse_cached(parser, attempt.text, item)
        if not isinstance(outcome, NoVerdict):
            break
        causes.append(outcome.cause)
    return outcome, causes


class RunLog:
    """The run plans and replies of one reviewer version. Their order comes from their content, not from the files."""

    def __init__(self, directory: Path, version: ReviewerVersion, harmless_fields: Collection[str] = ()) -> None:
        self._harmless_fields = harmless_fields
        self.directory = directory
        self.version = version
        self._plan_log = JsonlLog(directory / "plans.jsonl", RunPlan)
        self._reply_log = JsonlLog(directory / "replies.jsonl", StoredReply)
        self._plans: list[RunPlan] = []
        self._attempts: dict[RequestKey, list[StoredReply]] = defaultdict(list)

    def read_plans(self) -> list[RunPlan]:
        """Return all stored plans, oldest first."""
        if new_plans := self._plan_log.read_new():
            self._plans = sorted({*self._plans, *new_plans}, key=_get_plan_order)
        return self._plans

    def read_attempts(self) -> dict[RequestKey, list[StoredReply]]:
        """Return all stored replies by request key, including those that other processes appended."""
        for reply in self._reply_log.read_new():
            self._index_reply(reply)
        return self._attempts

    def _index_reply(self, reply: StoredReply) -> StoredReply:
        if self._harmless_fields:
            reply = msgspec.structs.replace(reply, text=remove_harmless_fields(reply.text, self._harmless_fields))
        attempts = self._attempts[RequestKey(reply.sample, reply.item, reply.repeat)]
        if not attempts:
            attempts.append(reply)
        elif reply not in attempts:  # a merge can duplicate a line
            insort(attempts, reply, key=lambda attempt: (attempt.timestamp, msgspec.json.encode(attempt)))
        return reply

    @contextmanager
    def lock_for_writing(self, on_wait: Callable[[str], None]) -> Iterator[None]:
        """Acquire the directory's write lock, and load the records that previous lock holders appended.

        `on_wait` receives a message if another process holds the lock.
        """
        from filelock import FileLock, Timeout

        runs_directory = self.directory.parents[1 if self.directory.parent.name == PRIVATE_DIRECTORY else 0]
        self.directory.mkdir(parents=True, exist_ok=True)
        for path, content in (
            (runs_directory / ".gitignore", f"{PRIVATE_DIRECTORY}/\n*.lock\n".encode()),
            (runs_directory / ".gitattributes", b"*.jsonl merge=union\n"),
            (self.directory / "reviewer.json", encode_indented_json(self.version)),
        ):
            if not path.exists():
                write_file(path, content)
        lock = FileLock(self.directory / "writing.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            on_wait(f"Another run is using {self.version.model} with {self.version.lens}. Waiting for its lock.")
            lock.acquire()
        try:
            self.read_plans()
            self.read_attempts()
            yield
        finally:
            lock.release()

    def add_reply(self, reply: StoredReply) -> StoredReply:
        """Append `reply`, and return it without the model's harmless fields. The caller must hold the write lock."""
        self._reply_log.append(reply)
        return self._index_reply(reply)

    def add_plan(self, plan: RunPlan, on_wait: Callable[[str], None]) -> None:
        """Append `plan` under the write lock, unless it differs from the last plan only in its timestamp."""
        if not self.read_plans() or _strip_timestamp(self._plans[-1]) != _strip_timestamp(plan):
            with self.lock_for_writing(on_wait):
                if self._plans and plan.timestamp <= (last_timestamp := self._plans[-1].timestamp):
                    plan = msgspec.structs.replace(plan, timestamp=round(last_timestamp + 0.001, 3))
                self._plan_log.append(plan)
                self._plans.append(plan)


def _get_plan_order(plan: RunPlan) -> tuple[float, bool, bytes]:
    # Earlier releases stored a note as a copy of the annotated plan, with the same timestamp.
    return plan.timestamp, plan.note is not None, msgspec.json.encode(plan)


def _strip_timestamp(plan: RunPlan) -> list[object]:
    fields = msgspec.structs.fields(plan)
    return [getattr(plan, field.name) for field in fields if field.encode_name != "at"]


class RunStore:
    """The run logs of one bench. Each is opened once, so its files are read incrementally."""

    def __init__(self, root: Path, harmless_fields_by_model: Mapping[str, Collection[str]] | None = None) -> None:
        self._harmless_fields_by_model = harmless_fields_by_model or {}
        self._directory = root / RUNS_DIRECTORY
        self._run_logs: dict[Path, RunLog] = {}

    def get_run_log(self, version: ReviewerVersion, private: bool = False) -> RunLog:
        """Return the run log of `version`, under `runs/private/` if `private`. Creates no file."""
        name = f"{slugify_name(version.model)[:40]}--{slugify_name(version.lens)[:40]}--{version.id}"
        directory = self._directory / PRIVATE_DIRECTORY / name if private else self._directory / name
        return self._run_logs.get(directory) or self._open_run_log(directory, version)

    def _open_run_log(self, directory: Path, version: ReviewerVersion) -> RunLog:
        self._run_logs[directory] = RunLog(directory, version, self._harmless_fields_by_model.get(version.model, ()))
        return self._run_logs[directory]

    def list_run_logs(self, model: str | None = None) -> list[RunLog]:
        """Return the run logs that have a plan, only those of `model` if given, sorted by their last plan's time."""
        run_logs = []
        for plans_path in self._directory.glob("*/plans.jsonl"):
            directory = plans_path.parent
            if directory not in self._run_logs:
                self._open_run_log(directory, read_version(directory / "reviewer.json"))
            run_logs.append(self._run_logs[directory])
        selected_logs = (
            run_log for run_log in run_logs if model in (None, run_log.version.model) and run_log.read_plans()
        )
        return sorted(selected_logs, key=lambda run_log: (run_log.read_plans()[-1].timestamp, run_log.directory))


class _FormatHeader(Record, frozen=True):
    format: int


def read_version(path: Path) -> ReviewerVersion:
    """Read the `reviewer.json` at `path`. Raises BenchError if it is corrupt or has a newer format."""
    content = read_bytes(path)
    try:
        if msgspec.json.decode(content, type=_FormatHeader).format > FORMAT_VERSION:
            raise BenchError(f"{path} was written by a newer flawbench. Upgrade to read it.")
        return msgspec.json.decode(content, type=ReviewerVersion)
    except ValueError as error:
        raise BenchError(f"{path} is corrupt ({error}). Restore it, or delete its directory.") from error
