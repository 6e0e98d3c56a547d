"""Builds the dataset from sources and answer keys, and writes it to `items/` and `controls/`."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

import msgspec

from flawbench.core.errors import BenchError
from flawbench.core.files import DecodedFile, read_decoded_file, write_file
from flawbench.core.records import Item, KeyFile, Record
from flawbench.dataset.items import BuiltItem, build_items
from flawbench.dataset.keys import read_keys
from flawbench.dataset.proofs import EXCLUSION_REASONS, compute_proof_key, load_proofs

VARIANTS_DIRECTORY = "items"
CONTROLS_DIRECTORY = "controls"
SOURCES_DIRECTORY = "sources"
MAX_SOURCE_CHARACTERS = 4_000_000

_FILENAME_HASH_LENGTH = 12


class Dataset(Record, frozen=True):
    """The items of a bench, with the answer keys that they were built from."""

    keys: tuple[KeyFile, ...]  # as written, including the flaws that their proof excluded
    items: tuple[Item, ...]
    files: dict[str, bytes]  # the content of each item's file, by path relative to the bench
    notes: tuple[str, ...]  # a message for each excluded flaw or source


def build_dataset(root: Path, rules_by_class: Mapping[str, str | int] | None = None) -> Dataset:
    """Build the dataset for the answer keys under `root`, without writing any file.

    A flaw without a `rule` gets that of its class in `rules_by_class`. Raise one `BenchError` that lists every problem.
    """
    problems: list[str] = []
    keys = read_keys(root, problems)
    proofs = load_proofs(root)
    notes: list[str] = []

    @cache
    def read_source(source: str) -> DecodedFile:
        decoded_file = read_decoded_file(root / source, source)
        if not decoded_file.raw.strip():
            raise BenchError(f"{source} is empty. Add text to it, or remove its answer key.")
        if len(decoded_file.raw) > MAX_SOURCE_CHARACTERS:
            raise BenchError(
                f"{source} has {len(decoded_file.raw):,} characters, over the limit of {MAX_SOURCE_CHARACTERS:,}. "
                "Split the file."
            )
        return decoded_file

    def exclude_failed_proofs(key: KeyFile) -> KeyFile:
        reasons_by_flaw = {
            flaw: reason
            for flaw in key.flaws
            if (flaw.test or key.test)
            and (
                reason := EXCLUSION_REASONS.get(proofs.get(compute_proof_key(key, flaw, read_source(key.source).text)))
            )
        }
        notes.extend(
            f'{key.path}: flaw "{flaw.id}" is excluded because {reason}' for flaw, reason in reasons_by_flaw.items()
        )
        return msgspec.structs.replace(key, flaws=tuple(flaw for flaw in key.flaws if flaw not in reasons_by_flaw))

    problems.extend(_iter_key_conflicts(keys))
    defective_sources = {key.source for key in keys for flaw in key.flaws if not flaw.edits}
    key_groups = defaultdict(list)
    for key in _drop_excluded_flaws(_assign_rules(keys, rules_by_class or {}), notes):
        key_groups[
            key.source, (*key.context, *key.earlier), len(key.earlier), key.name, key.pull_request, key.changed_files
        ].append(key)
    built_items: list[BuiltItem] = []
    for (source, context, _, _, pull_request, _), group in key_groups.items():
        try:
            has_other_fixes = bool(pull_request and pull_request.other_fixes)
            is_clean = defective_sources.isdisjoint([source, *context]) and not has_other_fixes
            built_items += build_items([exclude_failed_proofs(key) for key in group], read_source, is_clean, problems)
        except BenchError as error:
            problems.append(f"{group[0].path}: {error}")
    if problems:
        raise BenchError(*problems)
    built_items = _drop_duplicate_sources(built_items, notes)
    files = {_compute_item_path(built): built.content for built in built_items}
    return Dataset(tuple(keys), tuple(built.item for built in built_items), files, tuple(notes))


def _assign_rules(keys: Sequence[KeyFile], rules_by_class: Mapping[str, str | int]) -> list[KeyFile]:
    rules = {flaw_class.casefold(): str(rule) for flaw_class, rule in rules_by_class.items()}
    replace = msgspec.structs.replace
    return [
        replace(
            key, flaws=tuple(replace(flaw, rule=flaw.rule or rules.get(flaw.kind.casefold())) for flaw in key.flaws)
        )
        if rules
        else key
        for key in keys
    ]


def _drop_excluded_flaws(keys: Sequence[KeyFile], notes: list[str]) -> Iterator[KeyFile]:
    """Yield `keys` without the flaws that have `excluded` set. A key that has only such flaws is omitted."""
    for key in keys:
        notes.extend(
            f'{key.path}: flaw "{flaw.id}" is excluded: {flaw.excluded}' for flaw in key.flaws if flaw.excluded
        )
        if (flaws := tuple(flaw for flaw in key.flaws if not flaw.excluded)) or not key.flaws:
            yield msgspec.structs.replace(key, flaws=flaws)


def _drop_duplicate_sources(built_items: Sequence[BuiltItem], notes: list[str]) -> list[BuiltItem]:
    """Drop each source with the same item ids as an earlier one: its replies would count as independent samples."""
    item_ids_by_source = defaultdict(list)
    for built in built_items:
        item_ids_by_source[built.item.source].append(built.item.id)
    first_source_by_item_ids: dict[frozenset[str], str] = {}
    for source, item_ids in item_ids_by_source.items():
        if (original := first_source_by_item_ids.setdefault(frozenset(item_ids), source)) != source:
            notes.append(f"{source} is excluded: its text and edits duplicate those of {original}.")
    unique_sources = set(first_source_by_item_ids.values())
    return [built for built in built_items if built.item.source in unique_sources]


def _iter_key_conflicts(keys: Sequence[KeyFile]) -> Iterator[str]:
    """Yield an error message for each contradictory field and each duplicate flaw id in `keys`."""
    key_paths_by_flaw: dict[tuple[str, str], str] = {}
    for key in keys:
        if key.outside and key.flaws:
            yield f"{key.path}: an outside control cannot have flaws. Remove `outside`, or its flaws."
        for field, paths in (("context", key.context), ("earlier", key.earlier)):
            if key.source in paths:
                yield f"{key.path}: `{field}` contains the source, {key.source}. Remove it from `{field}`."
        for flaw in key.flaws:
            if other_path := key_paths_by_flaw.get((key.source, flaw.id)):
                yield f'{key.path}, flaw "{flaw.id}": {other_path} already uses this id. Rename one of the flaws.'
            key_paths_by_flaw[key.source, flaw.id] = key.path


def _compute_item_path(built: BuiltItem) -> str:
    directory = CONTROLS_DIRECTORY if built.item.control else VARIANTS_DIRECTORY
    suffix = ".diff" if built.item.pull_request else PurePosixPath(built.item.primary_document.name).suffix
    return f"{directory}/{_compute_filename(_normalize_newlines(built.content), suffix)}"


def _normalize_newlines(content: bytes) -> bytes:
    """Return `content` with LF line endings, so that a CRLF checkout gives an item the same file name."""
    return content.replace(b"\r\n", b"\n")


def _compute_filename(content: bytes, suffix: str) -> str:
    return hashlib.sha256(content).hexdigest()[:_FILENAME_HASH_LENGTH] + suffix


def write_items(root: Path, dataset: Dataset) -> None:
    """Write the files of `dataset` under `root`, and delete stale generated files.

    File names are content hashes, so a name that matches its content identifies an unmodified generated file.
    """
    for name, content in dataset.files.items():
        if not (root / name).is_file() or (root / name).read_bytes() != content:
            write_file(root / name, content)
    for directory in (VARIANTS_DIRECTORY, CONTROLS_DIRECTORY):
        for path in (root / directory).glob("[0-9a-f]" * _FILENAME_HASH_LENGTH + "*"):
            is_stale = f"{directory}/{path.name}" not in dataset.files and path.is_file()
            # Earlier releases hashed the content with its own line endings.
            contents = (content := path.read_bytes(), _normalize_newlines(content)) if is_stale else ()
            if any(path.name == _compute_filename(content, path.suffix) for content in contents):
                path.unlink(missing_ok=True)


def find_unkeyed_sources(root: Path, dataset: Dataset) -> list[str]:
    """Return the sorted relative paths of the non-hidden files in `sources/` that no answer key references."""
    referenced_paths = {path for key in dataset.keys for path in key.input_paths}
    paths = (path.relative_to(root) for path in (root / SOURCES_DIRECTORY).rglob("*") if path.is_file())
    visible_paths = (path for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts))
    return sorted({path.as_posix() for path in visible_paths} - referenced_paths)
