"""Immutable record types shared by every layer."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec

Severity = Literal["minor", "major", "critical"]
SEVERITIES: tuple[Severity, ...] = ("minor", "major", "critical")

# `own` is the user's unedited text: a twin, or a source whose key file has no flaws.
ControlKind = Literal["own", "outside", "placebo"]

# Separates the documents of an item in `Item.text`.
DOCUMENT_BREAK = "\n\n\f\n\n"


CiOutcome = Literal["caught", "missed"]


class Record(msgspec.Struct, frozen=True):
    """Base class of the immutable value types."""


class Span(NamedTuple):
    """Character offsets, end exclusive. An empty span marks where text was deleted."""

    start: int
    end: int

    def overlaps(self, other: Span) -> bool:
        return self.start < other.end and other.start < self.end


class Edit(Record, frozen=True, omit_defaults=True):
    find: str
    replace: str
    # The edited file, by default the source: a repository path in a diff item, or else one of the key's `earlier`.
    file: str | None = None


class Flaw(Record, frozen=True, kw_only=True):
    """One answer-key entry. A flaw without `edits` describes a defect that is already in the source."""

    id: str
    kind: str = msgspec.field(name="class")
    expect: str = ""
    edits: tuple[Edit, ...] = ()
    anchors: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()
    variant: str | None = None
    rule: str | None = None
    origin: str | None = None  # operator:NAME, draft:MODEL, commit:SHA or pair; None if a user wrote it
    heuristic: bool = False
    test: tuple[str, ...] = ()  # a command that passes on the twin and fails on the variant
    ci: CiOutcome | None = None  # whether the team's own checks fail on the variant; None if they were not run
    commit_message: str = ""  # of a real fix, without trailers; input for a describing model or a judge
    derived: tuple[str, ...] = ()  # digests of the fields that `plant` generated; see `dataset.provenance`
    described_by: str | None = None  # the model that wrote the derived fields
    probe: str | None = None  # the model that missed this draft, which is why hard mode kept it
    excluded: str | None = None  # the reason why this entry is not part of the bench


class Placebo(Record, frozen=True):
    """A set of harmless edits. The edited text is still a control."""

    id: str
    edits: tuple[Edit, ...]


class PullRequest(Record, frozen=True, omit_defaults=True):
    """The metadata of a change. Reviewers see only `title`; the other fields locate its checkout."""

    title: str
    repository: str | None = None  # a directory, absolute or relative to the bench
    remote: str | None = None  # the URL to clone if `repository` is missing
    base: str | None = None  # the commit before the change
    commit: str | None = None  # the commit after it; equal to `base` if the change is not a real commit
    other_fixes: tuple[str, ...] = ()  # later commits that corrected other lines of it; with any, it is no control


class ChangedFile(Record, frozen=True, kw_only=True, omit_defaults=True):
    """One `[[change.file]]` of an answer key. `before` and `after` are relative to the bench."""

    path: str  # in the repository
    old_path: str | None = None  # if the change renames it
    before: str | None = None  # None for a new file
    after: str


class KeyFile(Record, frozen=True, kw_only=True):
    """One file of `answer_keys/`. Paths are relative to the bench, with forward slashes."""

    path: str
    source: str
    context: tuple[str, ...] = ()
    earlier: tuple[str, ...] = ()  # the chapters that reviewers read before the source, in reading order
    name: str | None = None  # the file name that reviewers see; by default the source's own
    outside: bool = False  # published work, shown clean only
    test: tuple[str, ...] = ()  # for flaws that have no test of their own
    test_root: str | None = None  # the directory that a proof copies and runs in; by default the bench
    test_path: str | None = None  # the source's path relative to `test_root`; by default `source`
    flaws: tuple[Flaw, ...] = ()
    placebos: tuple[Placebo, ...] = ()
    pull_request: PullRequest | None = None  # set if the key builds diff items
    changed_files: tuple[ChangedFile, ...] = ()

    @property
    def input_paths(self) -> tuple[str, ...]:
        """Every file that the key's items are built from."""
        changed_paths = (path for file in self.changed_files for path in (file.before, file.after) if path)
        return (self.source, *self.context, *self.earlier, *changed_paths)


class FileChange(Record, frozen=True):
    """The old side of a document in a diff item."""

    pull_request: PullRequest
    old_path: str | None  # None for a new file
    old_text: str


class Document(Record, frozen=True, omit_defaults=True):
    """One file's text, with `\\n` line endings."""

    name: str  # the file name used in the prompt and in the item id
    text: str
    path: str = ""  # the file's relative path, by default `name`; never part of a prompt or an id
    change: FileChange | None = None  # set on the changed files of a diff item, whose `name` is the repository path
    is_earlier: bool = False  # an earlier chapter, which the prompt shows before the document under review

    def __post_init__(self) -> None:
        if not self.path:
            msgspec.structs.force_setattr(self, "path", self.name)


class FileLocation(Record, frozen=True):
    """A span within one document of an item."""

    document: Document
    span: Span  # offsets into `document.text`

    @property
    def path(self) -> str:
        return self.document.path

    @property
    def line(self) -> int:
        """The 1-based number of the span's first line."""
        return self.document.text.count("\n", 0, self.span.start) + 1

    @property
    def end_line(self) -> int:
        """The 1-based number of the line that contains the span's last character; `line` if the span is empty."""
        return self.document.text.count("\n", 0, max(self.span.start, self.span.end - 1)) + 1


class Target(Record, frozen=True):
    """The location of a flaw in one item, as offsets into `Item.text`.

    On a variant `edits` cover the `replace` texts; on the twin they cover the `find` texts.
    """

    flaw: Flaw
    edits: tuple[Span, ...]
    anchors: tuple[Span, ...]


class Item(Record, frozen=True, kw_only=True):
    """The input of one review: the primary document, followed by its context documents.

    A diff item starts with the new side of every changed file, and a flaw may be in any of them.
    """

    id: str  # a digest of the documents' names and texts, so stored replies survive changes to the answer key
    source: str
    documents: tuple[Document, ...]
    control: ControlKind | None = None
    targets: tuple[Target, ...] = ()  # a variant's own flaws; on a twin, those of all its variants
    twin: str | None = None  # on a variant, the id of its twin if it has one

    @property
    def text(self) -> str:
        return _join_texts(tuple(document.text for document in self.documents))

    @property
    def primary_document(self) -> Document:
        """The document under review."""
        return self.documents[0]

    @property
    def pull_request(self) -> PullRequest | None:
        """The change under review, or None unless this is a diff item."""
        return self.documents[0].change.pull_request if self.documents and self.documents[0].change else None

    @property
    def reviewed_documents(self) -> tuple[Document, ...]:
        """The changed files of a diff item, or else the primary document."""
        return tuple(document for document in self.documents if document.change) or self.documents[:1]

    @property
    def context_documents(self) -> tuple[Document, ...]:
        return self.documents[1:]

    @property
    def earlier_documents(self) -> tuple[Document, ...]:
        """The earlier chapters, in reading order. They are the last of `context_documents`."""
        return tuple(document for document in self.documents if document.is_earlier)

    def iter_document_spans(self) -> Iterator[tuple[Document, Span]]:
        """Yield each document with the span that it occupies in `text`."""
        start = 0
        for document in self.documents:
            end = start + len(document.text)
            yield document, Span(start, end)
            start = end + len(DOCUMENT_BREAK)

    def resolve_location(self, position: int | Span) -> FileLocation:
        """Convert `position`, an offset or a span in `text`, to a location in one document.

        The result is clamped to the document in which `position` starts. A separator counts as the end of the
        document before it.
        """
        start, end = (position, position) if isinstance(position, int) else position
        for document, bounds in self.iter_document_spans():
            if bounds.start <= start < bounds.end + len(DOCUMENT_BREAK):
                span = Span(min(start, bounds.end) - bounds.start, min(end, bounds.end) - bounds.start)
                return FileLocation(document, span)
        raise IndexError(f"position must be within the item's {len(self.text)} characters; got {position}")


@lru_cache(maxsize=8)  # `Item.text` is read for each finding, and can be a whole book
def _join_texts(texts: tuple[str, ...]) -> str:
    return DOCUMENT_BREAK.join(texts)


def collect_flaws(items: Iterable[Item]) -> dict[tuple[str, str], Flaw]:
    """Return the flaws of `items` by (source, flaw id). A flaw on both a variant and its twin appears once."""
    return {(item.source, target.flaw.id): target.flaw for item in items for target in item.targets}


class Finding(Record, frozen=True, kw_only=True):
    explanation: str
    quote: str = ""
    line: int | None = None  # 1-based, in `file` or else the item's primary document
    end_line: int | None = None
    file: str | None = None
    severity: Severity | None = None
    kind: str | None = msgspec.field(name="class", default=None)
    rule: str | None = None


class Review(Record, frozen=True):
    """A successfully parsed reply."""

    findings: tuple[Finding, ...] = ()
    verdict: Literal["clean", "flawed"] | None = None
    score: float | None = None

    @property
    def is_flagged(self) -> bool:
        return bool(self.findings) or self.verdict == "flawed"


# The first six causes are attributed to the reviewer; the rest are external to it.
Cause = Literal[
    "refusal", "empty", "cut_off", "unreadable", "spoiled", "crashed",
    "timeout", "transport", "rejected", "too_long", "budget", "missing",
]  # fmt: skip
REVIEWER_CAUSES: frozenset[Cause] = frozenset({"refusal", "empty", "cut_off", "unreadable", "spoiled", "crashed"})


class NoVerdict(Record, frozen=True):
    """A failed review: neither clean nor a miss."""

    cause: Cause
    detail: str = ""
