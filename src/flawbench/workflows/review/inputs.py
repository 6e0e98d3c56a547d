"""Read the user's live files and divide them into the sections that reviewers receive."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.files import format_relative_path, read_bytes, replace_surrogates
from flawbench.core.languages import PROSE, detect_language
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import Document, Record, Span
from flawbench.documents import SkippedPath, discover_files, extract_text, get_text_path, read_parts
from flawbench.documents.books import get_reading_order
from flawbench.documents.chapters import count_prose_characters, extract_title, find_gutenberg_body
from flawbench.documents.discovery import format_skip_reason, get_base_directory, get_directory, resolve_path_pattern
from flawbench.documents.screening import NON_CONTENT_REASONS, SECRET
from flawbench.documents.splitting import is_within_token_limit, split_text
from flawbench.planting.bench_files import is_bench_file
from flawbench.repository import git


class Section(Record, frozen=True):
    """A chapter, or a whole file."""

    title: str
    span: Span
    is_boilerplate: bool = False  # a licence, title page or table of contents: reviewed only if it has changed


class InputFile(Record, frozen=True, kw_only=True):
    path: str  # with forward slashes, relative to the repository root if there is one
    text: str
    sections: tuple[Section, ...]
    location: Path | None = None  # its absolute path
    base_text: str | None = None  # the text at the base revision of a diff
    base_path: str | None = None  # the path at that revision

    @property
    def key(self) -> str:
        """The file's identifier across rounds, which a rename does not change."""
        return self.base_path or self.path

    def to_document(self, span: Span | None = None) -> Document:
        """Return `span`, or the whole text, as a document named by the base name, as on the bench."""
        text = self.text[span.start : span.end] if span else self.text
        return Document(get_text_path(self.path).name, text, self.path)


class ReviewInputs(Record, frozen=True, kw_only=True):
    files: list[InputFile]
    rejected: list[SkippedPath] = []  # need a review, but cannot be sent to a model
    skipped: list[SkippedPath] = []  # need no review, such as generated or vendored files


def get_file_type(name: str) -> str:
    """Return the language, suffix or base name of `name`. A reviewer may review only types that it was benched on."""
    return detect_language(name) or PurePosixPath(name).suffix.lower() or PurePosixPath(name).name


def read_input_file(path: Path, name: str, max_tokens: int, split_chapters: bool) -> InputFile:
    """Read `path` as `name`. Prose over `max_tokens` is split into chapters even without `split_chapters`."""
    text = extract_text(read_bytes(path, name), name)
    if split_chapters or (detect_language(name) == PROSE and not is_within_token_limit(text, max_tokens)):
        sections = tuple(_split_sections(path, name, text, max_tokens))
    else:
        sections = (Section("", Span(0, len(text))),)
    return InputFile(path=name, text=text, sections=sections, location=path.absolute())


def _split_sections(path: Path, name: str, text: str, max_tokens: int) -> Iterator[Section]:
    """Yield uniquely titled sections that together cover every line of `text`."""
    end, previous_title = 0, None
    sections: list[Section] = []
    for part in read_parts(path, max_tokens, name):
        body = part.text if text.startswith(part.text, text.find(part.text.rstrip(), end)) else part.text.rstrip()
        if (start := text.find(body, end)) < 0:
            raise BenchError(f"{name}: the file changed while it was being read. Run the command again.")
        sections += _split_gap(text, Span(end, start), previous_title, max_tokens)
        end, previous_title = start + len(body), part.title or "the text"
        sections.append(Section(part.title, Span(start, end)))
    sections += _split_gap(text, Span(end, len(text)), previous_title, max_tokens)
    # Titles can repeat: a book in several volumes has more than one "Chapter I".
    title_counts, chapter_number = Counter(section.title for section in sections), 0
    for section_number, section in enumerate(sections, 1):
        chapter_number += not section.is_boilerplate
        suffix = f"text {section_number}" if section.is_boilerplate else chapter_number
        is_unique = title_counts[section.title] == 1
        yield section if is_unique else replace(section, title=f"{section.title} ({suffix})".strip())


def _split_gap(text: str, gap: Span, previous_title: str | None, max_tokens: int) -> Iterator[Section]:
    """Yield sections for `gap`, a range of `text` outside every chapter."""
    if not text[gap.start : gap.end].strip():
        return
    content = find_gutenberg_body(text)
    section_title = f"After {previous_title}" if previous_title else "Opening"
    for start, end in pairwise(sorted({*gap, *(offset for offset in content if gap.start < offset < gap.end)})):
        if (body := text[start:end]).strip():
            is_boilerplate = not (content.start <= start < content.end and count_prose_characters(body))
            for chunk_start, chunk_end in split_text(body, PROSE, max_tokens):
                yield Section(section_title, Span(start + chunk_start, start + chunk_end), is_boilerplate)


def list_boilerplate_titles(file: InputFile) -> list[str]:
    """Return the quoted first line of each boilerplate section of `file`."""
    return [
        f'"{extract_title(file.to_document(section.span).text):.40}"'
        for section in file.sections
        if section.is_boilerplate
    ]


def read_paths(
    paths: Sequence[str | Path], root: Path, max_tokens: int, reporter: ProgressReporter, split_chapters: bool
) -> ReviewInputs:
    """Read the files that `paths` (files, directories and globs) match, except those of the bench at `root`."""
    root = root.resolve()
    names_by_path: dict[Path, str] = {}
    rejected: list[SkippedPath] = []
    skipped: list[SkippedPath] = []
    repository_roots: dict[Path, Path | None] = {}
    for argument in paths:
        start, _ = resolve_path_pattern(argument, base := get_base_directory(argument, root))
        directory = get_directory(start)
        if directory not in repository_roots:
            repository_roots[directory] = git.find_repository_root(directory)
        display_root = repository_roots[directory] or _choose_display_root(start, root)
        discovery = discover_files([argument], base, lambda path: is_bench_file(path, root))
        for discovered_file in discovery.files:
            names_by_path[discovered_file.path] = _format_path(discovered_file.path, display_root)
        for skipped_file in discovery.skipped:
            path = (base.resolve() if start.is_relative_to(base.resolve()) else start.parent) / skipped_file.name
            entry = SkippedPath(_format_path(path, display_root) + "/" * path.is_dir(), skipped_file.reason)
            (skipped if start.is_dir() and not _needs_review(path, skipped_file.reason) else rejected).append(entry)
    files: dict[str, InputFile] = {}
    with reporter.track_progress("Reading", len(names_by_path)) as advance:
        for path, name in names_by_path.items():
            name = (
                replace_surrogates(path.as_posix()) if name in files else name
            )  # two repositories may share a relative path
            try:
                files[name] = read_input_file(path, name, max_tokens, split_chapters)
            except BenchError as error:
                (rejected if path.stat().st_size else skipped).append(
                    SkippedPath(name, format_skip_reason(error, name))
                )
            advance("")
    ordered_files = [files[name] for name in sorted(files, key=get_reading_order)]
    return ReviewInputs(files=ordered_files, rejected=rejected, skipped=skipped)


def _choose_display_root(start: Path, root: Path) -> Path:
    """Return the directory that paths outside a repository are relative to: the nearest that contains `start`."""
    return next(base for base in (root, Path.cwd().resolve(), start.parent) if start.is_relative_to(base))


def _format_path(path: Path, display_root: Path) -> str:
    return (
        format_relative_path(path, display_root)
        if path.is_relative_to(display_root)
        else replace_surrogates(path.as_posix())
    )


def _needs_review(path: Path, skip_reason: str) -> bool:
    """Return whether a file that discovery skipped is a document or code, unlike `.env` or a Word lock file."""
    if skip_reason in NON_CONTENT_REASONS or path.name.startswith((".", "~$")):
        return False
    return skip_reason != SECRET or detect_language(path.name) is not None
