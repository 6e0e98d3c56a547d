"""`batches.jsonl`: the batch jobs that hold requests of one reviewer version."""

import os
from collections import defaultdict

import msgspec

from flawbench.core.jsonl import JsonlLog
from flawbench.core.records import Record
from flawbench.storage.run_log import RequestKey, RunLog

BATCHES_FILE = "batches.jsonl"


class BatchEntry(Record, frozen=True, omit_defaults=True):
    """One request of a job."""

    index: int  # within the job
    sample: int
    item: str
    repeat: int
    reservation: tuple[float, float, int, bool] | None = None  # the fields of its BudgetReservation

    @property
    def request_key(self) -> RequestKey:
        return RequestKey(self.sample, self.item, self.repeat)


class BatchRecord(Record, frozen=True, kw_only=True, omit_defaults=True):
    """A line of `batches.jsonl`. A job has one with its `entries` before submission, and one with its outcome after."""

    token: str  # chosen locally; identifies the job at the provider if its id was never saved
    timestamp: float = msgspec.field(name="at")  # Unix time
    request_count: int = 0  # of the whole job, which can span several reviewers
    entries: tuple[BatchEntry, ...] = ()
    job_id: str | None = None
    is_abandoned: bool = False  # the provider never created the job


def append_batch_record(run_log: RunLog, record: BatchRecord) -> None:
    """Append `record` and flush it to the disk. The caller must hold the write lock of `run_log`."""
    path = run_log.directory / BATCHES_FILE
    JsonlLog(path, BatchRecord).append(record)
    with path.open("ab") as file:
        os.fsync(file.fileno())


def read_open_jobs(run_log: RunLog) -> list[BatchRecord]:
    """Return one merged record for each job of `run_log`, with only the entries whose results are not yet stored."""
    records_by_token = defaultdict(list)
    for record in JsonlLog(run_log.directory / BATCHES_FILE, BatchRecord).read_new():
        records_by_token[record.token].append(record)
    jobs = []
    attempts = run_log.read_attempts() if records_by_token else {}
    for token, records in records_by_token.items():
        job = max(records, key=lambda record: len(record.entries))
        job_id = next((record.job_id for record in records if record.job_id), None)
        entries = tuple(
            entry for entry in job.entries if all(reply.batch != token for reply in attempts.get(entry.request_key, ()))
        )
        if entries and (job_id or not any(record.is_abandoned for record in records)):
            jobs.append(msgspec.structs.replace(job, entries=entries, job_id=job_id))
    return jobs
