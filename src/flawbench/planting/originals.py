"""The user's original files, their parts as candidate sources, and the order in which those are sampled."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from random import Random

from flawbench.core.errors import BenchError
from flawbench.core.files import read_text, sanitize_filename
from flawbench.core.formatting import format_titled_path
from flawbench.core.languages import is_prose
from flawbench.core.records import Record
from flawbench.dataset.build import SOURCES_DIRECTORY
from flawbench.dataset.settings import SETTINGS_FILE, Settings, SourceSettings
from flawbench.documents import DocumentPart, SkippedPath, discover_files, get_text_path, read_parts
from flawbench.documents.books import (
    MIN_CHAPTER_COUNT,
    MIN_SIMILARITY,
    compute_text_similarity,
    find_chapter_files,
    is_narrative,
)
from flawbench.documents.discovery import format_skip_reason
from flawbench.documents.screening import is_test_file
from flawbench.planting.bench_files import is_bench_file
from flawbench.planting.manifest import CONTEXT_DIRECTORY, Manifest, ManifestEntry, slugify
from flawbench.planting.scratch_runs import resolve_test_root
from flawbench.repository.history import count_recent_changes

_BYTES_PER_TOKEN = 4
_STUB_BYTES = 2000
_CHAPTER_BYTES, _MAX_WEIGHT = 5000, 200
_MIN_REPOSITORY_FILES = 10  # with this many code files, prose files count as documentation


class OriginalFile(Record, frozen=True):
    """A discovered file, with the `[[sources]]` table that matched it."""

    path: Path
    name: str
    source_settings: SourceSettings


class SourceCandidate(Record, frozen=True):
    """A part of an original file that can be sampled as a source."""

    original: OriginalFile
    part: DocumentPart
    source: str  # its path in the bench, if sampled
    is_in_place: bool


def is_code_repository(files: list[OriginalFile]) -> bool:
    """Return whether `files` have so much code that their prose files are documentation."""
    code_file_count = sum(not is_prose(original.name) for original in files)
    return code_file_count > len(files) / 2 or code_file_count >= max(_MIN_REPOSITORY_FILES, len(files) / 10)


class OriginalIndex:
    """The files under `[[sources]]`. They are parsed on demand, so that sampling a large repository is fast."""

    def __init__(self, manifest: Manifest, settings: Settings) -> None:
        self._root, self._max_tokens = manifest.root.resolve(), settings.plant.max_tokens
        self._parts: dict[Path, list[DocumentPart]] = {}
        self._candidates: dict[Path, list[SourceCandidate]] = {}
        self._renamed_parts: dict[Path, list[DocumentPart]] = {}
        self.skipped: list[SkippedPath] = []
        self.files: dict[str, OriginalFile] = {}
        copied_paths = {self._root / entry.source for entry in manifest.entries.values() if entry.copied}
        context_copies = {
            self._root / path
            for key in manifest.keys.values()
            for path in key.input_paths[1:]
            if path.startswith(f"{CONTEXT_DIRECTORY}/")
        }

        def is_excluded(path: Path) -> bool:
            is_copy = path in copied_paths or path in context_copies
            return is_copy or is_bench_file(path, self._root)

        seen_paths: set[Path] = set()
        # Controls first, so that a control inside one of the user's directories is not treated as their own work.
        for source_settings in sorted(settings.sources, key=lambda source_settings: not source_settings.control):
            try:
                discovery = discover_files([source_settings.path], self._root, is_excluded)
            except BenchError as error:  # the stored sample stays valid without its originals
                self.skipped.append(SkippedPath(source_settings.path, format_skip_reason(error, source_settings.path)))
                continue
            self.skipped.extend(discovery.skipped)
            for file in discovery.files:
                name = sanitize_filename(file.name)
                while name in self.files:
                    name = f"_/{name}"
                if file.path not in seen_paths:
                    seen_paths.add(file.path)
                    self.files[name] = OriginalFile(file.path, name, source_settings)

    def read_parts(self, original: OriginalFile) -> list[DocumentPart]:
        """Return the parts of `original`. An unreadable file has none, and is added to `skipped`."""
        if original.path not in self._parts:

            def report_omitted(title: str) -> None:
                self.skipped.append(SkippedPath(f'"{title:.40}" in {original.name}', "front or back matter"))

            try:
                self._parts[original.path] = read_parts(original.path, self._max_tokens, original.name, report_omitted)
                if original.path.suffix.lower() == ".pdf":
                    self._drop_garbled_parts(original)
            except BenchError as error:
                self._parts[original.path] = []
                self.skipped.append(SkippedPath(original.name, format_skip_reason(error, original.name)))
        return self._parts[original.path]

    def _drop_garbled_parts(self, original: OriginalFile) -> None:
        """Leave out the parts whose symbols did not extract. A reviewer would rightly flag them, even as controls."""
        from flawbench.documents.pdf import is_garbled

        parts = self._parts[original.path]
        self._parts[original.path] = [part for part in parts if not is_garbled(part.text)]
        reason = "its formulas or symbols do not extract from the PDF; use the file that it was made from"
        self.skipped += [
            SkippedPath(format_titled_path(original.name, part.title), reason)
            for part in parts
            if is_garbled(part.text)
        ]

    def list_candidates(self, original: OriginalFile) -> list[SourceCandidate]:
        if original.path not in self._candidates:
            needs_renaming = original.source_settings.control and is_prose(original.name)
            parts = self._swap_names(original) if needs_renaming else self.read_parts(original)
            self._candidates[original.path] = [
                self._create_candidate(original, part, number, len(parts)) for number, part in enumerate(parts, 1)
            ]
        return self._candidates[original.path]

    @cached_property
    def _chapter_files(self) -> dict[str, list[str]]:
        """For each file that is a chapter, the names of all the chapter files of its book."""

        def read_chapter(name: str) -> str:
            return "\n".join(part.text for part in self.read_parts(self.files[name]))

        # In a repository, numbered documents are records or posts, and reading them all would be slow.
        prose_names = [name for name in self.files if is_prose(name)]
        books = find_chapter_files(prose_names, read_chapter) if 2 * len(prose_names) > len(self.files) else []
        return {name: book for book in books for name in book}

    def list_book_chapters(self, original: OriginalFile) -> list[SourceCandidate]:
        """Return the chapters of the book that `original` is or belongs to, in reading order. Empty if it is none."""
        if names := self._chapter_files.get(original.name):
            return [candidate for name in names for candidate in self.list_candidates(self.files[name])]
        candidates = self.list_candidates(original) if is_prose(original.name) else []
        is_book = len(candidates) >= MIN_CHAPTER_COUNT and is_narrative(
            "".join(chapter.part.text for chapter in candidates)
        )
        return candidates if is_book else []

    def _create_candidate(
        self, original: OriginalFile, part: DocumentPart, number: int, part_count: int
    ) -> SourceCandidate:
        is_in_sources = original.path.is_relative_to(self._root / SOURCES_DIRECTORY)
        if is_in_sources and part_count == 1 and part.line and part.text == read_text(original.path):
            source_path = original.path.relative_to(self._root).as_posix()
            if source_path == sanitize_filename(source_path):  # otherwise a key could not refer to it
                return SourceCandidate(original, part, source_path, True)
        name = get_text_path(original.name.removeprefix(f"{SOURCES_DIRECTORY}/"))
        if part_count > 1:
            stem = slugify(name.stem)
            name = name.parent / stem / f"{stem}-{number:0{max(2, len(str(part_count)))}}{name.suffix}"
        return SourceCandidate(original, part, f"{SOURCES_DIRECTORY}/{name}", False)

    def _swap_names(self, original: OriginalFile) -> list[DocumentPart]:
        """Return the parts of `original` with character names replaced consistently across its book.

        A book is either one file with several chapters, or the single-part files of one directory.
        """
        from flawbench.planting.operators.prose.renaming import swap_names

        if original.path not in self._renamed_parts and self.read_parts(original):
            book_files = [original]
            if len(self.read_parts(original)) == 1:
                siblings = (file for file in self.files.values() if file.path.parent == original.path.parent)
                siblings = (
                    file
                    for file in siblings
                    if file.source_settings == original.source_settings and is_prose(file.name)
                )
                book_files = [file for file in siblings if len(self.read_parts(file)) == 1]
            texts = [part.text for file in book_files for part in self.read_parts(file)]
            renamed_texts = iter(
                swap_names(texts, original.source_settings.names, Random(sanitize_filename(book_files[0].path.stem)))
            )
            for file in book_files:
                self._renamed_parts[file.path] = [
                    DocumentPart(part.title, next(renamed_texts), part.line) for part in self.read_parts(file)
                ]
        return self._renamed_parts.get(original.path, [])

    def iter_in_sample_order(self, outside: bool, seed: int) -> Iterator[SourceCandidate]:
        """Yield the outside controls, or else the user's own parts, round-robin across the `[[sources]]` paths.

        Files of a lower rank are exhausted first.
        """
        rng = Random(seed)
        files_by_source_path: dict[str, list[OriginalFile]] = defaultdict(list)
        for original in self.files.values():
            if original.source_settings.control == outside:
                files_by_source_path[original.source_settings.path].append(original)
        streams_by_rank: dict[int, list[Iterator[SourceCandidate]]] = defaultdict(list)
        for files in rng.sample(list(files_by_source_path.values()), len(files_by_source_path)):
            is_repository = is_code_repository(files)
            files_by_rank = defaultdict(list)
            for original in files:
                files_by_rank[self._get_rank(original, is_repository)].append(original)
            for rank, group in files_by_rank.items():
                streams_by_rank[rank].append(self._iter_shuffled(group, seed))
        for _, streams in sorted(streams_by_rank.items()):
            queue = deque(streams)
            while queue:
                if candidate := next(stream := queue.popleft(), None):
                    yield candidate
                    queue.append(stream)

    def _get_rank(self, original: OriginalFile, is_repository: bool) -> int:
        """Return the sampling rank of `original`, from 0 (makes the best items) to 2."""
        if is_prose(original.name):
            # Beside a directory of chapters, any other file is a note or an old draft.
            is_beside_book = original.name not in self._chapter_files and any(
                self.files[name].source_settings == original.source_settings for name in self._chapter_files
            )
            return 2 * (is_repository or (is_beside_book and not self.list_book_chapters(original)))
        if is_test_file(original.name):
            return 2
        # A stub offers few mutation sites. A part of a split file lacks its imports, which a reviewer may rightly flag.
        return not _STUB_BYTES <= original.path.stat().st_size <= _BYTES_PER_TOKEN * self._max_tokens

    def _iter_shuffled(self, files: Sequence[OriginalFile], seed: int) -> Iterator[SourceCandidate]:
        """Yield the parts of `files` in a seeded order.

        Each file is weighted by the chapter count that its size suggests, so that a book outweighs short notes.
        Code is weighted by its number of recent commits, because reviewers mostly see the files that change.
        """

        def iter_shuffled_parts(original: OriginalFile, file_index: int) -> Iterator[SourceCandidate]:
            candidates = self.list_candidates(original)
            yield from Random(f"{seed} {file_index}").sample(candidates, len(candidates))

        weighted_streams = []
        code_file = next((original for original in files if not is_prose(original.name)), None)
        change_counts = count_recent_changes(code_file.path.parent) if code_file else Counter()
        for file_index, original in enumerate(files):
            if is_prose(original.name):
                weight = 1 + original.path.stat().st_size // _CHAPTER_BYTES
            else:
                weight = max(change_counts[original.path], 1)
            weighted_streams += [iter_shuffled_parts(original, file_index)] * min(weight, 1 + _MAX_WEIGHT)
        Random(seed).shuffle(weighted_streams)
        yield from filter(None, (next(stream, None) for stream in weighted_streams))
        yield from chain.from_iterable(weighted_streams)

    def find_current_version(self, entry: ManifestEntry, text: str) -> SourceCandidate | None:
        """Return the current version of the sampled `text`, even if chapters were inserted or its file was renamed."""
        if original := self.files.get(entry.original):
            candidates = self.list_candidates(original)
            same_title = [candidate for candidate in candidates if candidate.part.title == entry.title]
            return _find_most_similar(text, candidates) or (
                same_title[0] if len(candidates) == len(same_title) == 1 else None
            )
        comparable_files = (
            file
            for file in self.files.values()
            if file.source_settings.control == entry.outside and is_prose(file.name) == is_prose(entry.source)
        )
        return _find_most_similar(
            text, [candidate for file in comparable_files for candidate in self.list_candidates(file)]
        )

    def get_test_location(self, original: OriginalFile) -> tuple[str, str]:
        """Return the directory in which the test of `original` runs, and the file's path relative to it."""
        directory = resolve_test_root(self._root, original.source_settings)
        if not original.path.is_relative_to(directory):
            raise BenchError(f"{SETTINGS_FILE}: {original.name} is outside `test_root`. Set it to a parent directory.")
        test_path = original.path.relative_to(directory).as_posix()
        return sanitize_filename(to_portable_path(directory, self._root)), sanitize_filename(test_path)

    def get_prose_suffix(self) -> str:
        """Return the most common suffix among the sources derived from the user's own prose."""
        prose_paths = (
            original.path
            for original in self.files.values()
            if not original.source_settings.control and is_prose(original.name)
        )
        suffixes = Counter(get_text_path(path.name).suffix for path in prose_paths)
        return max(suffixes, key=lambda suffix: suffixes[suffix], default=".txt")


def to_portable_path(path: Path, root: Path) -> str:
    """Return `path` relative to `root` if it is under the parent of `root`, so that both can be moved together."""
    return Path(os.path.relpath(path, root) if path.is_relative_to(root.parent) else path).as_posix()


def _find_most_similar(text: str, candidates: Sequence[SourceCandidate]) -> SourceCandidate | None:
    """Return the candidate most similar to `text`, or None if none reaches `MIN_SIMILARITY`."""
    if exact_match := next((candidate for candidate in candidates if candidate.part.text == text), None):
        return exact_match

    def compute_similarity(candidate: SourceCandidate) -> float:
        return compute_text_similarity(text, candidate.part.text)

    best = max(candidates, key=compute_similarity, default=None)
    return best if best and compute_similarity(best) >= MIN_SIMILARITY else None
