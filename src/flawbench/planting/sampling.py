"""The sample: the parts of the user's files that are sources of the bench."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.files import compute_digest
from flawbench.core.formatting import format_titled_path
from flawbench.core.languages import is_prose
from flawbench.core.records import Document, KeyFile
from flawbench.dataset.settings import Settings
from flawbench.documents import is_plain_text
from flawbench.documents.books import format_chapter_name, select_earlier_chapters
from flawbench.documents.screening import is_test_file
from flawbench.planting.ci_checks import CiChecks
from flawbench.planting.manifest import CONTEXT_DIRECTORY, Manifest, ManifestEntry, slugify
from flawbench.planting.originals import OriginalIndex, SourceCandidate

_NEUTRAL_NAME = "document"
_MAX_DEPENDENCY_BYTES = 16_000


class Sample:
    """The sources in a manifest, and the candidates that can be added to it."""

    def __init__(self, manifest: Manifest, settings: Settings) -> None:
        self.manifest = manifest
        self.originals = OriginalIndex(manifest, settings)
        self._book_tokens = settings.plant.book_tokens
        self._prose_suffix = self.originals.get_prose_suffix()
        self._sampled_texts: set[str] | None = None

    def count_sources(self, outside: bool) -> int:
        return sum(entry.outside == outside for entry in self.manifest.entries.values())

    def has_candidate(self, candidate: SourceCandidate) -> bool:
        """Return whether `candidate` is in the bench, possibly in a version from before the user edited it."""
        if self._sampled_texts is None:
            sources = {key.source for key in self.manifest.keys.values()} | set(self.manifest.entries)
            texts = {source: self.manifest.read_file(source).text for source in filter(self.manifest.has_file, sources)}
            self._sampled_texts = set(texts.values())
            for entry in self.manifest.entries.values():
                if entry.source in texts and (
                    current := self.originals.find_current_version(entry, texts[entry.source])
                ):
                    self._sampled_texts.add(current.part.text)
        return candidate.part.text in self._sampled_texts

    def iter_unsampled(self, outside: bool, seed: int) -> Iterator[SourceCandidate]:
        for candidate in self.originals.iter_in_sample_order(outside, seed):
            if not self.has_candidate(candidate) and not self.manifest.get_keys_using(candidate.original.name):
                yield candidate

    def list_candidates(self) -> list[SourceCandidate]:
        return [
            candidate
            for original in self.originals.files.values()
            for candidate in self.originals.list_candidates(original)
        ]

    def find_candidates(self, patterns: Sequence[str]) -> list[SourceCandidate]:
        """Return the candidates that match `patterns`. Raise BenchError for a pattern that matches none."""
        candidates = self.list_candidates() if patterns else []  # listing parses every file
        candidates_by_text: dict[str, SourceCandidate] = {}
        for pattern in patterns:
            if not (matches := [candidate for candidate in candidates if _is_match(candidate, pattern)]):
                raise BenchError(f"Nothing matches `{pattern}`. `flawbench plant --list` shows the choices.")
            candidates_by_text |= {candidate.part.text: candidate for candidate in matches}
        return list(candidates_by_text.values())

    def format_candidates(self) -> list[str]:
        """Return one line per candidate, with "*" marking those in the sample."""
        return [
            f"{'*' if self.has_candidate(candidate) else ' '} "
            f"{format_titled_path(candidate.source, candidate.part.title)}"
            + ", outside control"
            * candidate.original.source_settings.control
            for candidate in self.list_candidates()
        ]

    def iter_dependencies(self, candidate: SourceCandidate) -> Iterator[Document]:
        """Yield the short code files that `candidate` imports."""
        if is_prose(candidate.source):
            return
        from flawbench.planting.operators.code.cross_file import is_dependency

        document = Document(candidate.original.path.name, candidate.part.text, path=candidate.original.name)
        for original in self.originals.files.values():
            if (
                is_dependency(document, original.name)
                and not is_test_file(original.name)
                and original.path.stat().st_size <= _MAX_DEPENDENCY_BYTES
                and len(parts := self.originals.read_parts(original)) == 1
            ):
                yield Document(original.path.name, parts[0].text, path=original.name)

    def list_earlier_chapters(self, candidate: SourceCandidate) -> list[Document]:
        """Return the chapters to show before `candidate`, each with the path that its copy in the bench prefers."""
        chapters = self.originals.list_book_chapters(candidate.original)
        if candidate not in chapters:
            return []
        texts = [chapter.part.text for chapter in chapters]
        # One directory for each version of a book, so that a copy never changes under a key that uses it.
        directory = f"{CONTEXT_DIRECTORY}/{slugify(PurePosixPath(chapters[0].source).stem)}-{compute_digest(texts)[:6]}"
        return [
            Document(format_chapter_name(index), texts[index], f"{directory}/{format_chapter_name(index)}")
            for index in select_earlier_chapters(texts, chapters.index(candidate), self._book_tokens)
        ]

    def create_candidate_key(self, candidate: SourceCandidate) -> KeyFile:
        """Return a key without flaws for the path at which `add_candidate` would store `candidate`."""
        source = candidate.source
        if not candidate.is_in_place:
            source = self.manifest.allocate_path(source, candidate.part.text)
        key = self.create_entry_key(_create_entry(candidate, source))
        return key if self.manifest.get_keys_using(source) else self.attach_earlier_chapters(key, candidate)

    def attach_earlier_chapters(self, key: KeyFile, candidate: SourceCandidate) -> KeyFile:
        """Return `key` with the current chapters before `candidate` as `earlier`, and stage their copies."""
        chapters = self.list_earlier_chapters(candidate)
        for chapter in chapters:
            if not self.manifest.has_file(chapter.path):
                self.manifest.stage_file(chapter.path, chapter.text)
        return replace(key, earlier=tuple(chapter.path for chapter in chapters))

    def create_entry_key(self, entry: ManifestEntry) -> KeyFile:
        """Return a key without flaws for `entry`.

        It copies `name` and `context` from the source's other keys, so that they all share one twin.
        """
        source = entry.source
        # A name such as "emma-12.txt" among "chapter-3.md" would reveal an outside control.
        name = _NEUTRAL_NAME + (self._prose_suffix if entry.outside else PurePosixPath(source).suffix)
        key = KeyFile(
            path=entry.key or self.manifest.allocate_key_path(source),
            source=source,
            name=name if is_prose(source) else None,
            outside=entry.outside,
        )
        if existing_key := next(
            (other for other in self.manifest.get_keys_using(source) if other.source == source), None
        ):
            key = replace(key, name=existing_key.name, context=existing_key.context, earlier=existing_key.earlier)
        original = self.originals.files.get(entry.original)
        # A part of a file cannot replace the whole file in a test.
        if original and original.source_settings.test and is_plain_text(original.name) and not entry.title:
            test_root, test_path = self.originals.get_test_location(original)
            key = replace(key, test=original.source_settings.test, test_root=test_root, test_path=test_path)
        return key

    def create_checks(self, key: KeyFile, candidate: SourceCandidate) -> CiChecks | None:
        """Return the CI checks for the source of `key`, or None if it has none or is only a part of its original."""
        original = candidate.original
        if not original.source_settings.checks or is_prose(original.name) or candidate.part.title:
            return None
        test_root, test_path = self.originals.get_test_location(original)
        located_key = replace(key, test_root=test_root, test_path=test_path)
        return CiChecks(self.manifest.root, located_key, original.source_settings.checks, candidate.part.text)

    def create_entry_checks(self, entry: ManifestEntry, text: str) -> CiChecks | None:
        """Return the CI checks for `entry`, or None if its original no longer has the content `text`."""
        current = self.originals.find_current_version(entry, text)
        if current is None or current.part.text != text:
            return None
        return self.create_checks(self.create_entry_key(entry), current)

    def add_candidate(self, candidate: SourceCandidate, source: str) -> ManifestEntry:
        """Stage `candidate` at the path `source`, and return its new manifest entry."""
        if not candidate.is_in_place:
            self.manifest.stage_file(source, candidate.part.text)
        if self._sampled_texts is not None:
            self._sampled_texts.add(candidate.part.text)
        self.manifest.entries[source] = _create_entry(candidate, source)
        return self.manifest.entries[source]


def _create_entry(candidate: SourceCandidate, source: str) -> ManifestEntry:
    return ManifestEntry(
        source=source,
        original=candidate.original.name,
        title=candidate.part.title,
        outside=candidate.original.source_settings.control,
        copied=None if candidate.is_in_place else compute_digest(candidate.part.text),
    )


def _is_match(candidate: SourceCandidate, pattern: str) -> bool:
    """Match `pattern` against the title, or against whole path components with or without the suffix."""
    pattern = re.sub(r"^\./|/$", "", pattern.replace("\\", "/").lower())
    paths = (candidate.source, str(PurePosixPath(candidate.source).with_suffix("")), candidate.original.name)
    return fnmatchcase(candidate.part.title.lower(), pattern) or any(
        f"/{pattern}/" in f"/{path.lower()}/" or fnmatchcase(f"/{path.lower()}/", f"*/{pattern}/*") for path in paths
    )
