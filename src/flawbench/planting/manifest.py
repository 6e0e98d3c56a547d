"""The record of the files that `plant` wrote, which distinguishes them from files that the user wrote or edited."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from pathlib import Path, PurePosixPath

import msgspec

from flawbench.core.errors import BenchError
from flawbench.core.files import (
    DecodedFile,
    compute_digest,
    encode_indented_json,
    read_decoded_file,
    read_text,
    write_file,
)
from flawbench.core.records import KeyFile, Record
from flawbench.dataset.build import SOURCES_DIRECTORY
from flawbench.dataset.items import build_items
from flawbench.dataset.keys import KEYS_DIRECTORY, read_keys, render_key

CONTEXT_DIRECTORY = f"{SOURCES_DIRECTORY}/context"  # copies of the files that planted keys show as context
MANIFEST_FILE = f"{KEYS_DIRECTORY}/planted.json"


class ManifestEntry(Record, frozen=True, kw_only=True, omit_defaults=True):
    """One sampled source."""

    source: str
    original: str
    title: str = ""
    outside: bool = False
    copied: str | None = None  # digest of the copied text; None for a file that is used in place
    key: str | None = None
    written: str | None = None  # digest of the key as it was generated
    drawn: str | None = None  # digest of the inputs from which the flaws were drawn


class _SettingOverride(Record, frozen=True):
    """A command-line value, and the value in bench.toml that it overrode."""

    value: int
    configured_value: int = msgspec.field(name="instead_of")


class _ManifestFile(Record, frozen=True, omit_defaults=True):
    entries: tuple[ManifestEntry, ...] = ()
    choices: dict[str, _SettingOverride] = {}
    changes: dict[str, str] = {}  # from the path of a generated key with a `[change]` to the digest of its files


class Manifest:
    """The sampled sources and all answer keys of a bench.

    Changes are staged until `save`, so that a command that fails midway leaves the bench unchanged.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        problems: list[str] = []
        self.keys = {key.path: key for key in read_keys(root, problems)}
        if problems:
            raise BenchError(*problems)
        try:
            text = read_text(root / MANIFEST_FILE) if (root / MANIFEST_FILE).exists() else "{}"
            self._saved = msgspec.json.decode(text, type=_ManifestFile)
        except msgspec.DecodeError as error:
            raise BenchError(
                f"{MANIFEST_FILE} is corrupt ({error}). Restore it, or delete it to treat every key as hand-written."
            ) from error
        self.entries = {entry.source: entry for entry in self._saved.entries}
        self._overrides = dict(self._saved.choices)
        self._change_digests = dict(self._saved.changes)
        self._pending: dict[str, str | None] = {}  # None marks a deletion
        self._staged_paths: set[str] = set()  # lowercased, for case-insensitive file systems
        self._file_cache: dict[str, DecodedFile] = {}
        self._key_paths_by_file: dict[str, set[str]] = defaultdict(set)
        for key in self.keys.values():
            self._index_key(key)

    def resolve_setting(self, name: str, override: int | None, configured_value: int) -> int:
        """Return the effective value of the setting `name`.

        A command-line `override` persists until another is given or `configured_value`, from bench.toml, changes.
        """
        if override is not None:
            self._overrides[name] = _SettingOverride(override, configured_value)
        elif name in self._overrides and self._overrides[name].configured_value != configured_value:
            del self._overrides[name]
        return self._overrides[name].value if name in self._overrides else configured_value

    def has_file(self, path: str) -> bool:
        return self._pending[path] is not None if path in self._pending else (self.root / path).exists()

    def read_file(self, path: str) -> DecodedFile:
        """Return the content of `path`, staged changes included."""
        if (text := self._pending.get(path)) is not None:
            return DecodedFile(text, "utf-8")
        if path not in self._file_cache:
            self._file_cache[path] = read_decoded_file(self.root / path, path)
        return self._file_cache[path]

    def stage_file(self, path: str, text: str) -> None:
        self._pending[path] = text
        self._staged_paths.add(path.lower())

    def stage_key(self, key: KeyFile, comment: str = "") -> None:
        """Stage `key`, with `comment` as its first line."""
        self.stage_file(key.path, (f"# {' '.join(comment.split())}\n" if comment else "") + render_key(key))
        self.keys[key.path] = key
        self._index_key(key)

    def _index_key(self, key: KeyFile) -> None:
        for path in key.input_paths:
            self._key_paths_by_file[path].add(key.path)

    def get_keys_using(self, source: str) -> list[KeyFile]:
        """Return the keys that use `source` as their source or as context."""
        keys = (self.keys[path] for path in sorted(self._key_paths_by_file.get(source, ())) if path in self.keys)
        return [key for key in keys if source in key.input_paths]

    def allocate_path(self, preferred_path: str, text: str | None = None) -> str:
        """Return `preferred_path`, with a numeric suffix if it is in use. A file with the same `text` is reused."""
        return next(
            path
            for path in _iter_numbered_paths(PurePosixPath(preferred_path))
            if path not in self.entries
            and (self.read_file(path).text == text if text and self.has_file(path) else not self._is_path_in_use(path))
        )

    def _is_path_in_use(self, path: str) -> bool:
        return self.has_file(path) or path.lower() in self._staged_paths

    def allocate_key_path(self, source: str, tag: str = "") -> str:
        return self.allocate_path(get_key_path(source, tag))

    def is_key_unmodified(self, entry: ManifestEntry) -> bool:
        """Return whether the key of `entry` is absent or unchanged since it was generated, and so safe to overwrite."""
        return (
            not (entry.key and self.has_file(entry.key))
            or compute_digest(self.read_file(entry.key).text) == entry.written
        )

    def is_source_unmodified(self, entry: ManifestEntry) -> bool:
        """Return whether the source of `entry` is absent or unchanged since it was copied."""
        return not self.has_file(entry.source) or compute_digest(self.read_file(entry.source).text) == entry.copied

    def remove_entry(self, entry: ManifestEntry) -> bool:
        """Remove `entry` and its files and return True, unless the user edited them or another key uses them."""
        has_other_keys = any(key.path != entry.key for key in self.get_keys_using(entry.source))
        if (
            has_other_keys
            or not self.is_key_unmodified(entry)
            or (entry.copied and not self.is_source_unmodified(entry))
        ):
            return False
        for path in filter(None, [entry.key, entry.copied and entry.source]):
            self._pending[path] = None
            self.keys.pop(path, None)
        del self.entries[entry.source]
        return True

    def stage_change_key(self, key: KeyFile, comment: str) -> None:
        """Stage a generated key of diff items, and record its digest so that later edits can be detected."""
        self.stage_key(key, comment)
        self._change_digests[key.path] = self._compute_change_digest(key)

    def remove_change_key(self, key: KeyFile) -> bool:
        """Remove `key` and its files and return True, unless the user edited them or another key uses them."""
        is_shared = any(other.path != key.path for path in key.input_paths for other in self.get_keys_using(path))
        if is_shared or self._change_digests.get(key.path) != self._compute_change_digest(key):
            return False
        self._pending |= dict.fromkeys([key.path, *key.input_paths])
        self._staged_paths -= {path.lower() for path in (key.path, *key.input_paths)}
        del self.keys[key.path], self._change_digests[key.path]
        return True

    def _compute_change_digest(self, key: KeyFile) -> str:
        return compute_digest(
            [self.has_file(path) and self.read_file(path).text for path in (key.path, *key.input_paths)]
        )

    def validate_key(self, key: KeyFile, texts: Mapping[str, str]) -> list[str]:
        """Return the errors that `build` would report for `key` if the paths in `texts` had that content."""
        problems: list[str] = []
        build_items([key], self.create_reader(texts), True, problems)
        return problems

    def create_reader(self, texts: Mapping[str, str]) -> Callable[[str], DecodedFile]:
        """Return a `read_file` function for which the paths in `texts` have that content."""
        return lambda path: DecodedFile(texts[path], "utf-8") if path in texts else self.read_file(path)

    def save(self) -> None:
        """Write the staged changes and the manifest file, and delete the context copies that no key uses any more."""
        for path in [*self._key_paths_by_file, *self._pending]:
            if path.startswith(f"{CONTEXT_DIRECTORY}/") and not self.get_keys_using(path):
                self._pending[path] = None
        for path in self._pending:
            resolved = (self.root / path).resolve()
            if not any(
                resolved.is_relative_to((self.root / directory).resolve())
                for directory in (SOURCES_DIRECTORY, KEYS_DIRECTORY)
            ):
                raise BenchError(f"{path} resolves outside the bench, so nothing was written. Check {MANIFEST_FILE}.")
        for path, text in self._pending.items():
            if text is None:
                (self.root / path).unlink(missing_ok=True)
            elif not (self.root / path).exists() or read_text(self.root / path) != text:
                write_file(self.root / path, text)
        content = _ManifestFile(tuple(self.entries.values()), self._overrides, self._change_digests)
        if content != self._saved:
            write_file(self.root / MANIFEST_FILE, encode_indented_json(content))


def slugify(text: str) -> str:
    """Return `text` as a file name component that is valid on every platform."""
    return re.sub(r"[^\w.-]+", "-", text).strip("-.")[-80:].lstrip("-.") or "file"


def get_key_path(source: str, tag: str = "") -> str:
    """Return the default key path for `source`. A directory that the stem repeats, as in a chapter, is omitted."""
    path = PurePosixPath(source.removeprefix(f"{SOURCES_DIRECTORY}/"))
    directories = path.parts[:-2] if path.stem.startswith(path.parent.name) else path.parts[:-1]
    return f"{KEYS_DIRECTORY}/{slugify('-'.join([*directories, path.stem]))}{tag and '.' + slugify(tag)}.toml"


def _iter_numbered_paths(path: PurePosixPath) -> Iterator[str]:
    yield str(path)
    yield from (str(path.with_stem(f"{path.stem}-{number}")) for number in count(2))
