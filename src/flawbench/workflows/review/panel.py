"""Build the panel's requests, and map the findings in each reply back to the user's files."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from flawbench.analysis.strata import get_reviewed_length
from flawbench.core.records import Document, Finding, Item, Record, Review, Span
from flawbench.dataset.items import make_item
from flawbench.inference.runner import ReviewRequest
from flawbench.scoring.changes import Changes
from flawbench.scoring.chapter_scope import locate_in_chapter
from flawbench.scoring.deduplication import LocatedFinding
from flawbench.scoring.quote_location import QuoteLocator
from flawbench.workflows.reply_validation import has_location, parse_scoped_review, parse_whole_text_review
from flawbench.workflows.review.calibration import ReviewConditions, ReviewerCalibration
from flawbench.workflows.review.inputs import InputFile, Section

# For each path, the diffs that a finding must overlap, all of them. With none, the whole file is in scope.
type ScopesByPath = Mapping[str, Sequence[Changes]]


class ReviewTask(Record, frozen=True):
    """One section for one reviewer. It takes one request, which the files of a diff item share."""

    calibration: ReviewerCalibration
    file: InputFile
    section: Section
    context: tuple[InputFile, ...]
    is_context_truncated: bool  # some changed files exceeded the context budget
    diff_documents: tuple[Document, ...] = ()  # set if the request is a diff item
    is_duplicate: bool = False  # an earlier task has the same request, and reports its findings
    earlier_chapters: tuple[Document, ...] = ()

    def get_conditions(self, file: InputFile, section: Section) -> ReviewConditions:
        """Return the conditions under which this request shows `section` of `file`."""
        if self.diff_documents:
            item = Item(id="", source=file.path, documents=self.diff_documents)
            return ReviewConditions(file.path, get_reviewed_length(item), has_context=not item.documents[-1].change)
        return ReviewConditions(file.path, section.span.end - section.span.start, has_context=bool(self.context))

    def build_request(self, allow_unlocated: bool) -> ReviewRequest:
        """Return the request. With `allow_unlocated`, a finding without a quote or line applies to the whole text."""
        documents = self.diff_documents or _qualify_names(
            [self.file.to_document(self.section.span), *(file.to_document() for file in self.context)]
        )
        documents = (*documents, *self.earlier_chapters)
        allow_unlocated = allow_unlocated and sum(bool(document.change) for document in documents) <= 1
        parser = parse_whole_text_review if allow_unlocated else parse_scoped_review
        item = make_item(self.file.path, documents)
        return ReviewRequest(
            self.calibration.reviewer, item, sample=self.calibration.sample, private=True, parser=parser
        )


def _qualify_names(documents: Sequence[Document]) -> list[Document]:
    """Name each document by its path if another has the same base name."""
    name_counts = Counter(document.name for document in documents)
    return [
        replace(document, name=document.path) if name_counts[document.name] > 1 else document for document in documents
    ]


class ReviewerFinding(Record, frozen=True):
    """One finding of one reviewer. The spans of `located` are offsets into `file.text`."""

    calibration: ReviewerCalibration
    file: InputFile
    section: Section
    located: LocatedFinding
    conditions: ReviewConditions
    is_invented: bool = False  # its quote or line does not exist in the item


def filter_spans_in_scope(spans: Sequence[Span], scopes: Sequence[Changes], explanation: str = "") -> list[Span]:
    """Return the `spans` that overlap a changed region of every one of `scopes`."""
    remaining_spans = list(spans)
    for scope in scopes:
        remaining_spans = scope.filter_spans(remaining_spans, explanation)
    return remaining_spans


def locate_findings(task: ReviewTask, item: Item, review: Review, scopes: ScopesByPath) -> Iterator[ReviewerFinding]:
    """Assign each finding to the first file in which it is in scope, or else to the first file that it quotes."""
    locator, calibration = QuoteLocator(item), task.calibration
    for finding in () if task.is_duplicate else review.findings:
        if not (located := locate_in_chapter(finding, item, locator)):
            continue
        candidates = list(_map_spans_to_files(task, item, located.spans))
        if not candidates:
            unlocated = LocatedFinding(_strip_line_numbers(finding), ())
            conditions = task.get_conditions(task.file, task.section)
            yield ReviewerFinding(calibration, task.file, task.section, unlocated, conditions, has_location(finding))
            continue
        reportable = (
            (file, spans)
            for file, spans in candidates
            if file.path in scopes
            and filter_spans_in_scope(spans, scopes[file.path], finding.explanation)
            and not calibration.get_block_reason(file)
        )
        file, spans = next(reportable, candidates[0])
        section = next((section for section in file.sections if spans[0].start < section.span.end), file.sections[-1])
        located = LocatedFinding(_strip_line_numbers(located.finding), spans)
        yield ReviewerFinding(calibration, file, section, located, task.get_conditions(file, section))


def _strip_line_numbers(finding: Finding) -> Finding:
    """Remove the reviewer's line numbers: they are relative to the section that it received, not to the file."""
    return replace(finding, line=None, end_line=None, file=None)


def _map_spans_to_files(
    task: ReviewTask, item: Item, spans: Sequence[Span]
) -> Iterator[tuple[InputFile, tuple[Span, ...]]]:
    """Convert `spans` from offsets into `item.text` to offsets into the files of `task`, grouped by file."""
    locations = [item.resolve_location(span) for span in spans]
    for file in (task.file, *task.context):
        offset = task.section.span.start if file is task.file else 0
        file_spans = tuple(
            Span(location.span.start + offset, location.span.end + offset)
            for location in locations
            if location.path == file.path
            and (location.document.change or location.span.start < len(location.document.text))
        )
        if file_spans:
            yield file, file_spans
