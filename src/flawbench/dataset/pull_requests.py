"""The documents of a diff item, which the bench and `review --diff` build in the same way."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.files import DecodedFile
from flawbench.core.languages import is_prose
from flawbench.core.records import Document, FileChange, Item, KeyFile, Span, Target

CHANGES_DIRECTORY = "sources/changes"
MAX_CHANGED_FILES, MAX_CHANGED_LINES = 12, 400  # in one item that `plant` or `review` builds


def sort_changed_documents(documents: Iterable[Document]) -> list[Document]:
    """Sort code before other files, then by path, so that the order cannot reveal the flawed file."""
    return sorted(documents, key=lambda document: (is_prose(document.name), document.name))


def read_changed_documents(key: KeyFile, read_source: Callable[[str], DecodedFile]) -> list[Document]:
    """Return one document for each of `key.changed_files`. Its `name` is its path in the repository."""
    assert key.pull_request
    if key.source not in (file.after for file in key.changed_files):
        raise BenchError(f"`source` must be the `after` of one [[change.file]]; got {key.source}.")
    paths = [file.path for file in key.changed_files]
    if duplicate_path := next((path for path in paths if paths.count(path) > 1), None):
        raise BenchError(f"two [[change.file]] tables have the `path` {duplicate_path}. Remove one.")
    documents = []
    for file in key.changed_files:
        old_path, old_text = (file.old_path or file.path, read_source(file.before).text) if file.before else (None, "")
        change = FileChange(key.pull_request, old_path, old_text)
        documents.append(Document(file.path, read_source(file.after).text, file.after, change))
    return sort_changed_documents(documents)


def list_file_items(items: Iterable[Item]) -> list[Item]:
    """Return `items` with each diff item reduced to its source file, for workflows that edit one document.

    A flaw with an edit in another file is dropped.
    """
    return [_extract_source(item) if item.pull_request else item for item in items]


def _extract_source(item: Item) -> Item:
    document = next(document for document in item.documents if document.path == item.source)

    def shift_spans(spans: Iterable[Span]) -> tuple[Span, ...]:
        locations = map(item.resolve_location, spans)
        return tuple(location.span for location in locations if location.document is document)

    targets = tuple(
        Target(target.flaw, edits, shift_spans(target.anchors))
        for target in item.targets
        if len(edits := shift_spans(target.edits)) == len(target.edits)
    )
    return replace(item, documents=(replace(document, change=None),), targets=targets)
