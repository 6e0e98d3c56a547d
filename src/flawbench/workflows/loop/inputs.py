"""The texts of a loop: bench items or the user's files. They are read once, and only copies are revised."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path

from flawbench.analysis.grading import is_planted
from flawbench.core.errors import BenchError
from flawbench.core.files import compute_digest, read_bytes
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import Document, Item, Record, Target
from flawbench.dataset.items import make_item
from flawbench.dataset.pull_requests import list_file_items
from flawbench.documents import (
    DiscoveredFile,
    discover_files,
    extract_text,
    format_skipped_paths,
    get_text_path,
    read_parts,
)
from flawbench.documents.discovery import get_base_directory
from flawbench.documents.splitting import is_within_token_limit
from flawbench.storage.scope import Scope
from flawbench.workflows.loop.contract import Contract

MAX_TEXTS = 1_000
MAX_CONTRACT_TOKENS = 50_000


class LoopInput(Record, frozen=True):
    name: str
    item: Item
    targets: tuple[Target, ...] = ()  # the flaws that `item` contains, of the classes that the lens claims


def _build_bench_input(item: Item, scope: Scope) -> LoopInput:
    targets = tuple(
        target for target in item.targets if is_planted(item, target.flaw) and scope.covers_class(target.flaw.kind)
    )
    return LoopInput(f"{item.source} ({', '.join(target.flaw.id for target in targets) or 'clean'})", item, targets)


def _select_round_robin(candidates: Sequence[LoopInput], count: int) -> list[LoopInput]:
    candidates_by_source = defaultdict(list)
    for candidate in candidates:
        candidates_by_source[candidate.item.source].append(candidate)
    return [candidate for candidate in chain(*zip_longest(*candidates_by_source.values())) if candidate][:count]


def select_bench_inputs(
    items: Sequence[Item], scope: Scope, flawed_count: int, control_count: int, seed: int
) -> list[LoopInput]:
    """Select items round-robin by source. A larger count extends the selection, so stored replies stay usable."""
    candidates = sorted(
        (_build_bench_input(item, scope) for item in list_file_items(items) if scope.covers_item(item)),
        key=lambda candidate: compute_digest(seed, candidate.item.id),
    )
    inputs = [
        *_select_round_robin([candidate for candidate in candidates if candidate.targets], flawed_count),
        *_select_round_robin([candidate for candidate in candidates if candidate.item.control], control_count),
    ]
    if not inputs:
        raise BenchError("No bench item matches this model and lens. Name a file or another lens, or increase --items.")
    return inputs


def _discover_files(path: str | Path, root: Path, reporter: ProgressReporter) -> Sequence[DiscoveredFile]:
    discovery = discover_files([path], get_base_directory(path, root))
    if not discovery.files:
        raise BenchError(
            *format_skipped_paths(discovery.skipped), f"{path}: there is no text to read. Name another file."
        )
    for line in format_skipped_paths(discovery.skipped):
        reporter.log_message(line)
    return discovery.files


def load_file_inputs(
    paths: Sequence[str | Path],
    root: Path,
    items: Sequence[Item],
    scope: Scope,
    max_tokens: int,
    reporter: ProgressReporter,
) -> list[LoopInput]:
    """Load `paths`, with one input per chapter of a book. A text equal to one of `items` gets its key and context."""
    items_by_text = {item.primary_document.text: item for item in list_file_items(items)}
    inputs: dict[str, LoopInput] = {}
    for file in chain.from_iterable(_discover_files(path, root, reporter) for path in paths):
        for part in read_parts(file.path, max_tokens, file.name):
            if part.text in items_by_text:
                loop_input = _build_bench_input(items_by_text[part.text], scope)
            else:
                name = f"{file.name}, {part.title}" if part.title else file.name
                loop_input = LoopInput(name, make_item(file.name, [Document(get_text_path(file.name).name, part.text)]))
            if not scope.covers_item(loop_input.item):
                raise BenchError(
                    f"{file.name}: this model and lens read only {', '.join(scope.globs)}. "
                    "Omit the file, or change their `files`."
                )
            inputs.setdefault(loop_input.item.id, loop_input)
            if len(inputs) > MAX_TEXTS:
                raise BenchError(f"The paths exceed the limit of {MAX_TEXTS:,} texts for one loop. Name fewer files.")
    return list(inputs.values())


def load_contract(path: str | Path, root: Path, reporter: ProgressReporter) -> Contract:
    """Load the requirements document at `path`."""
    file, *other_files = _discover_files(path, root, reporter)
    if other_files:
        raise BenchError(f"{path}: --contract must name one file; got {len(other_files) + 1} files.")
    text = extract_text(read_bytes(file.path, file.name), file.name)
    if not is_within_token_limit(text, MAX_CONTRACT_TOKENS):
        raise BenchError(f"{file.name}: over the limit of {MAX_CONTRACT_TOKENS:,} tokens for a contract. Shorten it.")
    return Contract(Document(get_text_path(file.name).name, text))
