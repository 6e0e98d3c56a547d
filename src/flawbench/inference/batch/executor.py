"""Submission and collection of one model's batch jobs.

A job's requests are saved before it is submitted, and its id directly after. If the process dies in between, the
next command finds the job at the provider by its token, so no request is submitted twice.
"""

import asyncio
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import httpx
from msgspec.structs import astuple, replace

from flawbench.core.formatting import format_count
from flawbench.inference.allowance import BUDGET_STOP_REASON, Allowance, Reservation, attribute_cut_off
from flawbench.inference.backends import BackendCall, FatalError, RetryableError, truncate_error
from flawbench.inference.batch.apis import BatchResult, JobStatus, format_custom_id
from flawbench.inference.batch.connection import BatchConnection
from flawbench.inference.budget import BudgetReservation
from flawbench.inference.executor import RequestExecutor, ResponseCallback
from flawbench.storage.batch_jobs import BATCHES_FILE, BatchEntry, BatchRecord, append_batch_record, read_open_jobs
from flawbench.storage.run_log import BackendResponse, RequestKey, RunLog

INITIAL_POLL_INTERVAL = 1.0  # seconds
MAX_SUBMISSIONS = 2  # of one request, by one command
_MAX_POLL_INTERVAL = 60.0
_MAX_API_ATTEMPTS = 6
_LISTING_DELAY_POLLS = 10  # a job may still be in creation for this many initial poll intervals after a lost response
_MAX_CREATION_SECONDS = 3_600  # including the upload
_MAX_JOB_AGE = 30 * 86_400  # seconds; providers have deleted the results by then
_API_ERRORS = (httpx.HTTPError, ValueError, LookupError, TypeError)


class _NotFoundError(FatalError):
    pass


@dataclass(eq=False)
class BatchCall:
    call: BackendCall
    on_response: ResponseCallback
    run_log: RunLog
    request_key: RequestKey


@dataclass
class _Job:
    record: BatchRecord
    # By index within the job. Holds only the calls that this command requested.
    calls: dict[int, tuple[BatchCall, Reservation, BudgetReservation | None]] = field(default_factory=dict)


class BatchExecutor:
    """`executor` is the model's executor of single calls, whose checks and stop reason apply here too."""

    def __init__(
        self, connection: BatchConnection, executor: RequestExecutor, allowance: Allowance, log: Callable[[str], None]
    ) -> None:
        self._connection, self._api = connection, connection.api
        self._executor, self._allowance, self._log = executor, allowance, log
        self._submission_counts: Counter[BatchCall] = Counter()

    async def execute_calls(self, calls: Sequence[BatchCall], may_submit: bool) -> list[BatchCall]:
        """Collect the `calls` that are in open jobs, and if `may_submit` submit and collect the others.

        Returns the calls that are in no job and have no response.
        """
        jobs = self._load_jobs(calls)
        submitted_calls = {call for job in jobs for call, _, _ in job.calls.values()}
        pending_calls = [call for call in calls if call not in submitted_calls]
        try:
            for job in jobs:
                self._log(f"resuming a batch job of {format_count(job.record.request_count, 'request')}.")
            while not self._executor.stop_reason:
                if may_submit:
                    pending_calls = await self._submit_calls(pending_calls, jobs)
                if not jobs:
                    break
                pending_calls += await self._collect_jobs(jobs)
                jobs = []
        except FatalError as error:
            self._executor.stop_model(str(error))
            for job in jobs:  # they may still be billed
                for _, reservation, _ in job.calls.values():
                    self._allowance.release_reservation(reservation, BackendResponse())
        if pending_calls and may_submit and self._allowance.uses_budget:
            self._executor.stop_model(BUDGET_STOP_REASON)
        return pending_calls

    def _load_jobs(self, calls: Sequence[BatchCall]) -> list[_Job]:
        calls_by_key = {(call.run_log, call.request_key): call for call in calls}
        jobs: dict[str, _Job] = {}
        for run_log in dict.fromkeys(call.run_log for call in calls):
            for record in read_open_jobs(run_log):
                job = jobs.setdefault(record.token, _Job(record))
                job.record = record if record.job_id else job.record
                for entry in record.entries:
                    if call := calls_by_key.get((run_log, entry.request_key)):
                        reserved = BudgetReservation(*entry.reservation) if entry.reservation else None
                        job.calls[entry.index] = (
                            call,
                            self._allowance.restore_reservation(call.call, reserved),
                            reserved,
                        )
        return [job for job in jobs.values() if job.calls]

    async def _submit_calls(self, calls: Sequence[BatchCall], jobs: list[_Job]) -> list[BatchCall]:
        """Submit the `calls` that the spending limit admits, append their jobs to `jobs`, and return the others."""
        job, requests, byte_count = _create_job(), list[bytes](), 0
        deferred_calls: list[BatchCall] = []
        for position, call in enumerate(calls):
            if response := self._executor.checker.check_context_window(call.call):
                call.on_response(response, 0)
                continue
            size = len(self._connection.encode_call(job.record.token, call.call)) + 64  # with an index and a cap
            if requests and (
                byte_count + size > self._api.max_job_bytes or len(requests) >= self._api.max_job_requests
            ):
                await self._submit_job(job, requests, jobs)
                job, requests, byte_count = _create_job(), [], 0
            if requests or jobs:
                reservation = self._allowance.try_reserve_call(call.call)
            else:  # with nothing of its own to collect, this model waits for the others' reservations
                reservation = await self._allowance.reserve_call(call.call, expects_cache_hit=False)
            if not reservation:
                deferred_calls = list(calls[position:])
                break
            job.calls[len(requests)] = call, reservation, reservation.budget
            custom_id = format_custom_id(job.record.token, len(requests))
            requests.append(self._connection.encode_call(custom_id, reservation.limit_call(call.call)))
            byte_count += size
        if requests:
            await self._submit_job(job, requests, jobs)
        if deferred_calls and jobs:
            self._log(
                f"{format_count(len(deferred_calls), 'request')} will follow later, to keep within the spending limit."
            )
        return deferred_calls

    async def _submit_job(self, job: _Job, requests: Sequence[bytes], jobs: list[_Job]) -> None:
        job.record = replace(job.record, timestamp=round(time.time(), 3), request_count=len(requests))
        entries_by_log = defaultdict(list)
        for index, (call, _, reserved) in job.calls.items():
            entries_by_log[call.run_log].append(
                BatchEntry(index, *call.request_key, astuple(reserved) if reserved else None)
            )
            self._submission_counts[call] += 1
        for run_log, entries in entries_by_log.items():
            append_batch_record(run_log, replace(job.record, entries=tuple(entries)))
        jobs.append(job)
        try:
            job_id = await self._api.create_job(job.record.token, requests)
        except _API_ERRORS as error:
            if (
                isinstance(error, httpx.HTTPStatusError)
                and error.response.status_code < 500
                and error.response.status_code != 408
            ):
                self._abandon_job(job)
                raise FatalError(f"the batch job was refused: {self._describe_error(error)}") from None
            self._log(f"checking whether the batch job was created, after {self._describe_error(error)}")
            return
        self._save_job_id(job, job_id)
        self._log(
            f"submitted batch job {job_id} with {format_count(len(requests), 'request')}. It can take up to a day. "
            "You can stop this command: the same one collects the results."
        )

    def _save_job_id(self, job: _Job, job_id: str) -> None:
        job.record = replace(job.record, job_id=job_id)
        _append_outcome(job, BatchRecord(token=job.record.token, timestamp=round(time.time(), 3), job_id=job_id))

    def _abandon_job(self, job: _Job) -> list[BatchCall]:
        """Record that the provider does not have `job`, and return its calls."""
        _append_outcome(job, BatchRecord(token=job.record.token, timestamp=round(time.time(), 3), is_abandoned=True))
        for _, reservation, _ in job.calls.values():
            self._allowance.release_reservation(reservation, None)
        calls, job.calls = [call for call, _, _ in job.calls.values()], {}
        return calls

    async def _collect_jobs(self, jobs: Sequence[_Job]) -> list[BatchCall]:
        """Wait for `jobs`, store their results, and return the calls to submit again."""
        outcomes = await asyncio.gather(*map(self._collect_job, jobs), return_exceptions=True)
        retry_calls = []
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
            retry_calls += outcome
        return retry_calls

    async def _collect_job(self, job: _Job) -> list[BatchCall]:
        record = job.record
        for job_id in [record.job_id] if record.job_id else await self._find_job_ids(record):
            is_verified = bool(record.job_id) or self._api.stores_token
            if is_verified and not record.job_id:
                self._save_job_id(job, job_id)
            status, results = await self._wait_for_results(job_id, record)
            if not is_verified and any(custom_id.startswith(record.token) for custom_id in results):
                self._save_job_id(job, job_id)
            if job.record.job_id:
                return self._store_results(job, status, results)
        calls = self._abandon_job(job)
        if any(self._submission_counts[call] >= MAX_SUBMISSIONS for call in calls):
            raise FatalError("the provider did not create the batch job. Rerun later.")
        return calls

    async def _find_job_ids(self, record: BatchRecord) -> list[str]:
        job_ids = await self._call_api(lambda: self._api.find_jobs(record))
        if not (job_ids and self._api.stores_token) and time.time() - record.timestamp < _MAX_CREATION_SECONDS:
            await asyncio.sleep(_LISTING_DELAY_POLLS * INITIAL_POLL_INTERVAL)
            job_ids = await self._call_api(lambda: self._api.find_jobs(record))
        return job_ids

    async def _wait_for_results(self, job_id: str, record: BatchRecord) -> tuple[JobStatus, dict[str, BatchResult]]:
        async def read_results() -> dict[str, BatchResult]:
            return {result.custom_id: result async for result in self._api.iter_results(job_id, status, record.token)}

        interval = INITIAL_POLL_INTERVAL
        try:
            while (status := await self._call_api(lambda: self._api.get_status(job_id))).state == "running":
                await asyncio.sleep(interval)
                interval = min(_MAX_POLL_INTERVAL, 1.5 * interval)
            return status, await self._call_api(read_results)
        except _NotFoundError:
            if time.time() - record.timestamp > _MAX_JOB_AGE:
                return JobStatus("ended", "deleted by the provider", {}), {}
            raise FatalError(
                f"this account has no batch job {job_id}. Use the key that submitted it, or give it up by deleting "
                f"the lines with {record.token} from runs/*/{BATCHES_FILE}."
            ) from None

    def _store_results(self, job: _Job, status: JobStatus, results: dict[str, BatchResult]) -> list[BatchCall]:
        """Store one response for each call of `job`, and return the calls to submit again."""
        responses = {
            index: self._connection.convert_result(result, call.call)
            for index, (call, _, _) in job.calls.items()
            if (result := results.get(format_custom_id(job.record.token, index)))
        }
        if len(responses) > 1 and not any(responses.values()):  # the job stays open, so that its results are not lost
            raise FatalError(f"the results of batch job {job.record.job_id} have an unknown format. Upgrade and rerun.")
        retry_calls = []
        for index in list(job.calls):
            call, reservation, reserved = job.calls.pop(index)
            missing = BackendResponse(cause="transport", detail=f"no result in the batch job ({status.description})")
            response = responses.get(index, missing) or BackendResponse(cause="rejected", detail="malformed result")
            result = results.get(format_custom_id(job.record.token, index))
            self._allowance.release_reservation(reservation, response if result and result.status == 200 else None)
            response = self._executor.checker.sanitize_response(call.call, attribute_cut_off(response, reserved))
            call.on_response(replace(response, batch=job.record.token), 0)
            is_retryable = response.cause == "transport" and status.state != "cancelled"
            if is_retryable and self._submission_counts[call] < MAX_SUBMISSIONS:
                retry_calls.append(call)
        return retry_calls

    async def _call_api[T](self, send_request: Callable[[], Awaitable[T]]) -> T:
        """Retry a read-only request. Raises FatalError if it keeps failing."""
        attempt_count = 0
        while True:
            try:
                return await send_request()
            except _API_ERRORS as error:
                attempt_count += 1
                status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 500
                if status == 404:
                    raise _NotFoundError("the server has no batch API (HTTP 404).") from None
                if attempt_count == _MAX_API_ATTEMPTS or (status < 500 and status not in (408, 429)):
                    reason = self._describe_error(error)
                    raise FatalError(f"its batch job could not be read. Rerun to collect it. {reason}") from None
                await asyncio.sleep(INITIAL_POLL_INTERVAL * 2**attempt_count)

    def _describe_error(self, error: Exception) -> str:
        description = truncate_error(f"{type(error).__name__}: {error}")
        if isinstance(error, httpx.HTTPStatusError):
            try:
                description = self._connection.handle_error(error.response.status_code, error.response.text).detail
            except (FatalError, RetryableError) as classified_error:
                description = str(classified_error)
        return self._executor.checker.sanitize_message(description)


def _create_job() -> _Job:
    return _Job(BatchRecord(token=secrets.token_hex(8), timestamp=0))


def _append_outcome(job: _Job, record: BatchRecord) -> None:
    for run_log in dict.fromkeys(call.run_log for call, _, _ in job.calls.values()):
        append_batch_record(run_log, record)
