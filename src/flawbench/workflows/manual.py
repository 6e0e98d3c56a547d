"""`export` and `import`: prompts and replies as files, for a chat window or a human reviewer."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path, PurePosixPath
from random import Random
from typing import Final

import msgspec

from flawbench.analysis.grading import RunGrader
from flawbench.analysis.scorecard import Scorecard, build_scorecard
from flawbench.core.errors import BenchError
from flawbench.core.files import compute_digest, read_text, write_file
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import Document, Item, NoVerdict, Record
from flawbench.dataset.build import Dataset
from flawbench.dataset.settings import Settings
from flawbench.inference.models import Model, is_reserved
from flawbench.inference.prompts import render_prompt_file
from flawbench.inference.reviewer_registry import DEFAULT_MANUAL_MODEL as DEFAULT_MANUAL_MODEL
from flawbench.inference.reviewer_registry import ReviewerRegistry
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.runner import ReviewRequest, Runner
from flawbench.scoring.reply_parser import parse_reply
from flawbench.storage.pending_prompts import (
    PendingPrompt,
    find_unanswered_prompts,
    iter_task_logs,
    read_pending_prompts,
)
from flawbench.storage.run_log import RequestKey, RunLog, RunStore, StoredReply, resolve_attempts
from flawbench.storage.run_selection import RunSelection, iterate_requests
from flawbench.storage.scope import slugify_name
from flawbench.workflows.run import create_plan, create_requests

PROMPT_SUFFIX, REPLY_SUFFIX = ".prompt.txt", ".reply.txt"
_MANUAL_BACKEND: Final = "hand"
_MIN_SHARED_LINE_RATIO = 0.6  # of the shorter document
_PROMPT_ID = re.compile(r"[0-9a-f]{10}")


class ImportResult(Record, frozen=True):
    scorecard: Scorecard
    saved_count: int
    missing: list[str]  # each prompt file that still has no verdict, with the cause
    warnings: list[str]
    has_tasks: bool = False  # some prompts belong to another command, which can now continue


def register_manual_reviewers(
    registry: ReviewerRegistry, settings: Settings, model: str, lenses: Sequence[str]
) -> list[Reviewer]:
    """Register `model` as a manual model, and return its reviewer for each of `lenses`."""
    if is_reserved(model, settings) or any(
        run_log.version.backend != _MANUAL_BACKEND for run_log in registry.run_store.list_run_logs(model)
    ):
        raise BenchError(f"`{model}` names a model that flawbench calls itself. Choose another, such as {model}-chat.")
    registry.register_model(Model(model, _MANUAL_BACKEND))
    return registry.get_reviewers([model], lenses)


def export_prompts(
    runner: Runner,
    reviewers: Sequence[Reviewer],
    dataset: Dataset,
    output_directory: Path,
    repeats: int | None,
    fresh: bool,
) -> list[list[Path]]:
    """Write the prompts that have no verdict to `output_directory`, and return their paths by batch."""
    requests = []
    for reviewer in reviewers:
        run_log = runner.get_run_log(reviewer)
        plan = create_plan(run_log, reviewer, dataset, repeats, fresh)
        run_log.add_plan(plan, runner.reporter.log_message)
        requests += runner.find_pending_requests(create_requests(reviewer, plan, dataset))
    return [
        _write_batch(
            output_directory / f"batch-{batch_number:02}",
            {
                _compute_prompt_id(request.reviewer.version.id, request.request_key): render_prompt_file(
                    request.item.documents, request.reviewer.lens
                )
                for request in batch
            },
        )
        for batch_number, batch in enumerate(_split_into_batches(requests), 1)
    ]


def check_output_directory(output_directory: Path) -> None:
    if output_directory.exists() and any(output_directory.iterdir()):
        raise BenchError(f"{output_directory} is not empty. Import its replies first, or choose another --output.")


def export_task_prompts(root: Path, run_store: RunStore, model: str, output_directory: Path) -> list[list[Path]]:
    """Write the unanswered task prompts of `model`, and return their paths by batch.

    A batch holds one task and shows a source once, because a task's prompt can reveal a key or a twin.
    """
    paths_by_batch: list[list[Path]] = []
    for run_log in (run_log for run_log in iter_task_logs(root, run_store) if run_log.version.model == model):
        batches: dict[int, dict[str, str]] = defaultdict(dict)
        prompt_counts: Counter[str] = Counter()
        for prompt in sorted(find_unanswered_prompts(run_log), key=lambda prompt: prompt.request_key):
            prompt_counts[prompt.source] += 1
            prompt_id = _compute_prompt_id(run_log.version.id, prompt.request_key)
            batches[prompt_counts[prompt.source]][prompt_id] = prompt.text or ""
        for texts_by_id in batches.values():
            name = f"{slugify_name(run_log.version.lens)}-task-{len(paths_by_batch) + 1:02}"
            paths_by_batch.append(_write_batch(output_directory / name, texts_by_id))
    return paths_by_batch


def _write_batch(directory: Path, texts_by_id: dict[str, str]) -> list[Path]:
    paths = []
    for prompt_id, text in sorted(texts_by_id.items()):  # so that modification times reveal nothing about the items
        paths.append(directory / (prompt_id + PROMPT_SUFFIX))
        write_file(paths[-1], text)
    return paths


def _compute_prompt_id(version_id: str, request_key: RequestKey) -> str:
    """Return the stem of a prompt's files. Import recomputes it, so the export needs no index that reveals items."""
    return compute_digest(version_id, request_key)[:10]


def _split_into_batches(requests: Sequence[ReviewRequest]) -> list[list[ReviewRequest]]:
    """Keep each document, even as context, to once per batch: two versions of it would reveal the edit."""
    batches: list[list[ReviewRequest]] = []
    batch_indices_by_name: dict[str, set[int]] = defaultdict(set)
    context_names = {document.name for request in requests for document in request.item.context_documents}
    version_groups = _group_versions({document for request in requests for document in request.item.documents})
    random = Random(compute_digest([request.request_key for request in requests]))
    for request in random.sample(requests, len(requests)):
        item = request.item
        document_names = {PurePosixPath(item.source).name, *(document.name for document in item.documents)}
        names = [
            item.source,
            *document_names & context_names,
            *(version_groups[document] for document in item.documents),
        ]
        excluded_indices = set().union(*(batch_indices_by_name[name] for name in names))
        batch_index = next(index for index in range(len(batches) + 1) if index not in excluded_indices)
        if batch_index == len(batches):
            batches.append([])
        batches[batch_index].append(request)
        for name in names:
            batch_indices_by_name[name].add(batch_index)
    return batches


def _group_versions(documents: set[Document]) -> dict[Document, str]:
    """Return an id for each of `documents`, equal for those with one name and many equal lines, such as two fixes."""
    groups_by_name: dict[str, list[tuple[set[str], list[Document]]]] = defaultdict(list)
    for document in sorted(documents, key=lambda document: (document.name, document.text)):
        lines = {line for line in map(str.strip, document.text.splitlines()) if len(line) > 3}
        merged_lines, members, other_groups = set(lines), [document], []
        for group_lines, group_members in groups_by_name[document.name]:
            if len(lines & group_lines) >= _MIN_SHARED_LINE_RATIO * min(len(lines), len(group_lines)):
                merged_lines |= group_lines
                members += group_members
            else:
                other_groups.append((group_lines, group_members))
        groups_by_name[document.name] = [*other_groups, (merged_lines, members)]
    return {
        document: f"{name}\0{index}"
        for name, groups in groups_by_name.items()
        for index, (_, members) in enumerate(groups)
        for document in members
    }


def import_replies(
    root: Path,
    run_store: RunStore,
    create_grader: Callable[[], RunGrader],
    paths: Sequence[Path],
    note: str | None,
    reporter: ProgressReporter,
) -> ImportResult:
    """Save the replies in the files and directories `paths`. A reply's file name starts with its prompt's id."""
    all_paths = [child for path in paths for child in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    files = [(match[0], path) for path in all_paths if path.is_file() and (match := _PROMPT_ID.match(path.name))]
    exported = _index_exported_prompts(run_store)
    tasks = {
        _compute_prompt_id(run_log.version.id, prompt.request_key): (run_log, prompt)
        for run_log in iter_task_logs(root, run_store)
        for prompt in read_pending_prompts(run_log)
    }
    warnings = [
        f"{path}: no export of this bench has that name."
        for prompt_id, path in files
        if prompt_id not in exported and prompt_id not in tasks
    ]
    task_files = [(*tasks[prompt_id], path) for prompt_id, path in files if prompt_id in tasks]
    known_files = [(*exported[prompt_id], path) for prompt_id, path in files if prompt_id in exported]
    if not known_files and not task_files:
        raise BenchError(
            f"No exported prompt or reply in {', '.join(map(str, paths))}. "
            f"Save each reply as NAME{REPLY_SUFFIX}, next to its prompt."
        )
    replies = [
        (run_log, request_key, path, read_text(path))
        for run_log, request_key, path in known_files
        if _is_reply_file(path)
    ]
    saved_count, missing_tasks = _import_task_replies(task_files, reporter)
    if not known_files:
        return ImportResult(Scorecard([]), saved_count, missing_tasks, warnings, has_tasks=True)
    run_grader = create_grader()
    items = {item.id: item for item in run_grader.items}
    for run_log, request_key, path, text in replies:
        with run_log.lock_for_writing(reporter.log_message):
            attempts = run_log.read_attempts().get(request_key, [])
            if not text.strip() or any(attempt.text == text for attempt in attempts):
                continue
            item = items.get(request_key.item)
            if item and not isinstance(resolve_attempts(attempts, item, parse_reply)[0], NoVerdict):
                warnings.append(
                    f"{path}: this prompt has a reply already, which is kept. `export --fresh` starts a new sample."
                )
                continue
            run_log.add_reply(StoredReply(text=text, **request_key._asdict(), timestamp=round(time.time(), 6)))
            saved_count += 1
    samples = dict.fromkeys((run_log, request_key.sample) for run_log, request_key, _ in known_files)
    run_selections = [_annotate_sample(run_log, sample, note, reporter) for run_log, sample in samples]
    paths_by_name = {path.name: str(path) for _, path in files}
    missing = [
        line
        for run_selection in run_selections
        for line in _list_missing_verdicts(run_selection, run_grader.items, paths_by_name)
    ]
    graded_runs = [run_grader.grade_run(run_selection) for run_selection in run_selections]
    return ImportResult(build_scorecard(graded_runs), saved_count, missing + missing_tasks, warnings, bool(task_files))


def _import_task_replies(
    files: Sequence[tuple[RunLog, PendingPrompt, Path]], reporter: ProgressReporter
) -> tuple[int, list[str]]:
    """Save the replies among `files`, and return their count and a line for each prompt without one.

    Only the command that saved a prompt can parse its reply. It saves the prompt again if the reply is unusable.
    """
    replies = [(run_log, prompt, read_text(path)) for run_log, prompt, path in files if _is_reply_file(path)]
    saved_count = 0
    for run_log, prompt, text in replies:
        with run_log.lock_for_writing(reporter.log_message):
            attempts = run_log.read_attempts().get(prompt.request_key, [])
            if text.strip() and all(attempt.text != text for attempt in attempts):
                run_log.add_reply(
                    StoredReply(text=text, **prompt.request_key._asdict(), timestamp=round(time.time(), 6))
                )
                saved_count += 1
    unanswered = {run_log: find_unanswered_prompts(run_log) for run_log in {run_log for run_log, _, _ in files}}
    return saved_count, [
        f"{path}: missing"
        for run_log, prompt, path in files
        if path.name.endswith(PROMPT_SUFFIX) and prompt in unanswered[run_log]
    ]


def _index_exported_prompts(run_store: RunStore) -> dict[str, tuple[RunLog, RequestKey]]:
    """Return the run log and request key of every planned manual review, by prompt id."""
    exported = {}
    for run_log in run_store.list_run_logs():
        if run_log.version.backend == _MANUAL_BACKEND:
            version_id = run_log.version.id
            for plan in run_log.read_plans():
                for item_id, repeat in product(plan.items, range(plan.repeats)):
                    request_key = RequestKey(plan.sample, item_id, repeat)
                    exported[_compute_prompt_id(version_id, request_key)] = run_log, request_key
    return exported


def _is_reply_file(path: Path) -> bool:
    """Return False for a prompt, a copy such as `NAME.prompt (1).txt`, and an editor's backup."""
    return not path.name.endswith("~") and ("reply" in path.name or ".prompt" not in path.name)


def _annotate_sample(run_log: RunLog, sample: int, note: str | None, reporter: ProgressReporter) -> RunSelection:
    """Store `note`, if any, in the latest plan of `sample`, and return the selection of that sample."""
    latest_plan = [plan for plan in run_log.read_plans() if plan.sample == sample][-1]
    if note:
        run_log.add_plan(msgspec.structs.replace(latest_plan, note=note), reporter.log_message)
    return RunSelection(run_log, latest_plan.scope, (sample,))


def _list_missing_verdicts(
    run_selection: RunSelection, items: Sequence[Item], paths_by_name: dict[str, str]
) -> list[str]:
    lines = {}
    covered_items = [item for item in items if run_selection.scope.covers_item(item)]
    for item, request_key, attempts in iterate_requests(run_selection, covered_items):
        outcome = resolve_attempts(attempts, item, parse_reply)[0]
        if isinstance(outcome, NoVerdict):
            name = _compute_prompt_id(run_selection.run_log.version.id, request_key) + PROMPT_SUFFIX
            lines[name] = f"{paths_by_name.get(name, name)}: {outcome.cause.replace('_', ' ')}"
    return sorted(lines.values())
