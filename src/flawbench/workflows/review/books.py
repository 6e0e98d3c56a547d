"""Finds the earlier chapters of a section under review, as `plant` does for a bench item."""

import glob
from pathlib import Path

from flawbench.core.languages import is_prose
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import Document
from flawbench.dataset.settings import PlantSettings
from flawbench.documents.books import (
    MIN_CHAPTER_COUNT,
    find_chapter_files,
    format_chapter_name,
    get_reading_order,
    is_narrative,
    select_earlier_chapters,
)
from flawbench.workflows.review.inputs import InputFile, Section, read_paths

type _Chapter = tuple[InputFile, Section]


class BookIndex:
    """The books that the files under review belong to. A chapter file's siblings are read even if not under review."""

    def __init__(self, root: Path, settings: PlantSettings, files: list[InputFile]) -> None:
        self._root, self._settings, self._files = root, settings, files
        self._books_by_location: dict[Path | None, list[_Chapter]] = {}

    def list_earlier_chapters(self, file: InputFile, section: Section) -> tuple[Document, ...]:
        """Return the chapters to show before `section` of `file`, or none if it is in no book."""
        if file.location not in self._books_by_location:
            self._index_book(file)
        chapters = self._books_by_location[file.location]
        starts = (
            index
            for index, (chapter_file, chapter) in enumerate(chapters)
            if chapter_file.location == file.location and chapter.span.overlaps(section.span)
        )
        texts = [chapter_file.to_document(chapter.span).text for chapter_file, chapter in chapters]
        return tuple(
            Document(format_chapter_name(index), texts[index], is_earlier=True)
            for index in select_earlier_chapters(texts, next(starts, 0), self._settings.book_tokens)
        )

    def _index_book(self, file: InputFile) -> None:
        book_files = self._find_book_files(file) if is_prose(file.path) else []
        chapters = [
            (member, section) for member in book_files for section in member.sections if not section.is_boilerplate
        ]
        is_book = len(chapters) >= MIN_CHAPTER_COUNT and is_narrative(file.text)
        for member in (file, *book_files):
            self._books_by_location[member.location] = chapters if is_book else []

    def _find_book_files(self, file: InputFile) -> list[InputFile]:
        if file.location is None or len(get_reading_order(file.location.stem)) == 1:  # its name has no number
            return [file]
        # A glob is screened like a directory, so an ignored file or one with a secret is never sent.
        pattern = f"{glob.escape(str(file.location.parent))}/*{file.location.suffix}"
        siblings = read_paths([pattern], self._root, self._settings.max_tokens, ProgressReporter(), split_chapters=True)
        files_by_location = {str(member.location): member for member in (*siblings.files, *self._files)}
        books = find_chapter_files(files_by_location, lambda location: files_by_location[location].text)
        return next(
            ([files_by_location[name] for name in book] for book in books if str(file.location) in book), [file]
        )
