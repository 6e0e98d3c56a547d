"""Finds the change in which a reviewer could have caught a fixed bug, and applies the fix to it."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from flawbench.core.code_outline import IDENTIFIER, MAX_FUNCTION_LINES, Function, get_outline, tokenize_code
from flawbench.core.diffs import Alignment, diff_sequences
from flawbench.core.errors import BenchError
from flawbench.core.formatting import format_names
from flawbench.core.records import Document, FileChange, Record, Span
from flawbench.core.unified_diff import diff_lines, split_lines
from flawbench.dataset.pull_requests import sort_changed_documents
from flawbench.planting.history.changes import Repository, UnusableChangeError
from flawbench.planting.history.classification import Fix, FixedFile, is_insertion, list_suspect_lines
from flawbench.repository.history import Commit, History

_RESTORATION = re.compile(r"(?i)\W*(?:revert|restor|re-?add|re-?apply)")
_MIN_PREDECESSOR_SIMILARITY = 60  # of a removed line to the added line that rewrites it, in percent


class BuggyChange(Record, frozen=True):
    """A change that introduces the bug of `fix`."""

    fix: Fix
    commit: Commit | None  # the real commit, or None for a change that adds the buggy functions
    documents: tuple[Document, ...]
    fixed_texts: dict[str, str]  # by document name, for the files that the fix applies to
    is_new_code: bool = True  # the change adds the buggy functions, so the bug cannot be older
    other_fixes: tuple[str, ...] = ()  # the later commits that corrected other lines of the change


def trace_fix(repository: Repository, history: History, fix: Fix) -> BuggyChange:
    """Return the real change that introduced the bug. Raise UnusableChangeError unless that is certain."""
    try:
        blamed = [
            commit
            for file in fix.files
            if (indices := list_suspect_lines(file))
            for commit in history.blame_lines(fix.commit.parents[0], file.path, indices)
        ]
    except BenchError as error:
        raise UnusableChangeError("cannot be blamed in this clone") from error
    if len({commit and commit.hash for commit in blamed}) != 1 or not (commit := blamed[0]):
        raise UnusableChangeError("is not one identifiable commit")
    if _RESTORATION.match(commit.title):
        raise UnusableChangeError("restores older code")
    repository.check_reviewable(commit)
    documents = repository.read_documents(commit)
    removed_lines = [line for document in documents for line in _list_removed_lines(document)]
    fixed_texts, is_new_code = {}, True
    for file in fix.files:
        if not _is_introduced(file, removed_lines):
            raise UnusableChangeError("only reformats, moves or rewrites the buggy lines")
        document = _find_document(file, documents)
        fixed_texts[document.name] = _apply_fix(file, document)
        is_new_code = is_new_code and _is_in_new_code(document, fixed_texts[document.name])
    # If the change edited older code and the fix only adds to it, the omission may be older than the change.
    if not is_new_code and is_insertion(fix.files):
        raise UnusableChangeError("edits code that already lacked what the fix adds")
    return BuggyChange(fix, commit, tuple(documents), fixed_texts, is_new_code)


def _is_in_new_code(document: Document, fixed_text: str) -> bool:
    """Return whether every function that `fixed_text` edits is one that the change to `document` adds."""
    if not (document.change and document.change.old_path):
        return True
    outline, old_text = get_outline(document.name, document.text), document.change.old_text
    functions = (
        outline.find_function(min(buggy.start, len(outline.lines) - 1))
        for buggy, _ in diff_lines(document.text, fixed_text)
    )
    old_names = set(IDENTIFIER.findall(old_text))
    names = [function.name for function in functions if function]
    return bool(names) and all(name and name not in old_names for name in names)


def _list_removed_lines(document: Document) -> list[str]:
    old_text = document.change.old_text if document.change else ""
    lines = get_outline(document.name, old_text).lines
    return [
        line.strip() for old, _ in diff_lines(old_text, document.text) for line in lines[old.start : old.end] if line
    ]


def _find_document(file: FixedFile, documents: Sequence[Document]) -> Document:
    """Return the earlier version of `file` among `documents`. It may have been renamed since."""
    lines = file.buggy_text.split("\n")
    suspect_lines = [lines[index].strip() for index in list_suspect_lines(file)]
    matches = [document for document in documents if all(line in document.text for line in suspect_lines)]
    if len(matches := [document for document in matches if document.name == file.path] or matches) != 1:
        raise UnusableChangeError("does not contain the buggy lines")
    return matches[0]


def _is_introduced(file: FixedFile, removed_lines: Sequence[str]) -> bool:
    """Return whether the change that removed `removed_lines` wrote most of the tokens that the fix replaces.

    Blame names the last commit that touched a line, even if it only renamed a variable next to an older bug.
    """
    from rapidfuzz import fuzz, process

    buggy_lines, fixed_lines = (get_outline(file.path, text).lines for text in (file.buggy_text, file.fixed_text))
    suspect_indices = list_suspect_lines(file)
    removed_code = "".join(token for line in removed_lines for token in tokenize_code(line))

    def flag_new_tokens(line: str) -> list[bool]:
        tokens = tokenize_code(line)
        if "".join(tokens).rstrip(",;") in removed_code:  # the same code, wrapped differently
            return [False] * len(tokens)
        match = process.extractOne(
            line.strip(), removed_lines, scorer=fuzz.ratio, score_cutoff=_MIN_PREDECESSOR_SIMILARITY
        )
        return _flag_changed_tokens(tokens, tokenize_code(match[0]) if match else [])

    flags = []
    for hunk in file.hunks:
        if indices := [index for index in range(*hunk.buggy) if index in suspect_indices]:
            tokens = [token for index in indices for token in tokenize_code(buggy_lines[index])]
            fixed_tokens = tokenize_code("\n".join(fixed_lines[hunk.fixed.start : hunk.fixed.end]))
            is_new = [flag for index in indices for flag in flag_new_tokens(buggy_lines[index])]
            is_fixed = _flag_changed_tokens(tokens, fixed_tokens)
            flags += [new for new, fixed in zip(is_new, is_fixed, strict=True) if fixed]
    flags = flags or [flag for index in suspect_indices for flag in flag_new_tokens(buggy_lines[index])]
    return sum(flags) > len(flags) / 2


def _flag_changed_tokens(tokens: Sequence[str], other_tokens: Sequence[str]) -> list[bool]:
    """Flag each of `tokens` that `other_tokens` lacks, or that is next to one that only `other_tokens` has."""
    flags = [False] * len(tokens)
    normalized_tokens, normalized_others = (
        [token.replace("'", '"') for token in side] for side in (tokens, other_tokens)
    )
    for (start, end), _ in diff_sequences(normalized_tokens, normalized_others):
        for index in range(start, end) if start < end else range(max(start - 1, 0), min(end + 1, len(tokens))):
            flags[index] = True
    return flags


def _apply_fix(file: FixedFile, document: Document) -> str:
    """Return the text of `document`, an earlier version of `file`, with the fix applied."""
    buggy_lines, fixed_lines, lines = map(split_lines, (file.buggy_text, file.fixed_text, document.text))
    alignment, outline = Alignment(buggy_lines, lines), get_outline(file.path, file.fixed_text)
    for hunk in reversed(file.hunks):
        start, end = alignment.map_span(hunk.buggy)
        if lines[start:end] == buggy_lines[hunk.buggy.start : hunk.buggy.end]:
            lines[start:end] = fixed_lines[hunk.fixed.start : hunk.fixed.end]
        elif any(outline.lines[hunk.fixed.start : hunk.fixed.end]) or hunk.is_essential:
            raise UnusableChangeError("has been edited since, so the fix does not apply to it")
    text = "".join(lines)
    # A name that the file gained between the two commits is undefined in the twin.
    buggy_names, earlier_names, fixed_names = (
        set(IDENTIFIER.findall("\n".join(get_outline(file.path, version).lines)))
        for version in (file.buggy_text, document.text, text)
    )
    if (fixed_names - earlier_names) & buggy_names:
        raise UnusableChangeError("lacks a name that the fix uses")
    change = document.change
    if not change or text in (document.text, change.old_text):
        raise UnusableChangeError("is undone entirely by the fix")
    return text


def isolate_fix(repository: Repository, fix: Fix) -> BuggyChange:
    """Return a change that adds the buggy functions, whole, to the files as they were just before `fix`.

    The reverse of the fix would not do: its diff would consist of the defect alone.
    """
    paths = {file.path for file in fix.files}
    commit = replace(fix.commit, files=tuple(file for file in fix.commit.files if file.old_path in paths))
    if len(repository.read_documents(commit)) < len(paths):
        raise UnusableChangeError("changes a generated file")
    functions_by_file = {
        file: sorted(set(_iter_functions(file)), key=lambda function: function.lines) for file in fix.files
    }
    names = list(dict.fromkeys(function.name for functions in functions_by_file.values() for function in functions))
    pull_request = replace(
        repository.describe_commit(fix.commit), title=f"Add {format_names(names)}", commit=fix.commit.parents[0]
    )
    documents = []
    for file, functions in functions_by_file.items():
        lines, code_lines = split_lines(file.buggy_text), get_outline(file.path, file.buggy_text).lines
        removed_indices = {
            index for function in functions for index in range(*_extend_function(function, lines, code_lines))
        }
        old_text = "".join(line for index, line in enumerate(lines) if index not in removed_indices)
        change = FileChange(pull_request, *((file.path, old_text) if old_text.strip() else (None, "")))
        documents.append(Document(file.path, file.buggy_text, change=change))
    fixed_texts = {file.path: file.fixed_text for file in fix.files}
    return BuggyChange(fix, None, tuple(sort_changed_documents(documents)), fixed_texts)


def _iter_functions(file: FixedFile) -> Iterator[Function]:
    """Yield the function around each essential hunk of `file`."""
    outline = get_outline(file.path, file.buggy_text)
    for hunk in file.hunks:
        if hunk.is_essential:
            indices = [index for index in range(*hunk.buggy) if outline.lines[index]] or [
                next((index for index in range(hunk.buggy.start - 1, 0, -1) if outline.lines[index]), 0)
            ]
            for function in {outline.find_function(index) for index in indices}:
                if not function or not function.name or function.lines.end - function.lines.start > MAX_FUNCTION_LINES:
                    raise UnusableChangeError("is not inside a function of reviewable size")
                yield function


def _extend_function(function: Function, lines: Sequence[str], code_lines: Sequence[str]) -> Span:
    """Return the lines of `function` with the comments, decorators and blank lines above it."""
    start = function.lines.start
    while start and lines[start - 1].strip() and code_lines[start - 1].lstrip()[:1] in ("", "@", "#", "["):
        start -= 1
    while start and not lines[start - 1].strip():
        start -= 1
    return Span(start, function.lines.end)
