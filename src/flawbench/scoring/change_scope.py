"""The scope filter: which findings concern a change. `review --diff` and the bench apply the same one."""

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import lru_cache
from itertools import accumulate, filterfalse
from pathlib import PurePosixPath

from msgspec.structs import replace

from flawbench.core.code_outline import IDENTIFIER, MAX_FUNCTION_LINES, CodeOutline, get_outline
from flawbench.core.languages import is_prose
from flawbench.core.records import Finding, Item, Review, Span
from flawbench.core.unified_diff import diff_lines
from flawbench.scoring.changes import Changes, compute_changes, merge_spans
from flawbench.scoring.diff_location import find_document
from flawbench.scoring.quote_location import QuoteLocator

# Outside a function, the lines this far below a change are affected by it if they use a name that it used.
_MAX_CONSEQUENCE_DISTANCE = 30
_COMPOUND_NAME = re.compile(r"[a-z][A-Z]|[^\W_]_[^\W_]")  # in a word that cannot be an ordinary one of an explanation
_WORD = re.compile(r"\w+")
_DEFINITION = re.compile(
    r"\b(?:class|struct|enum|interface|type|trait|define) +(\w+)"
    r"|^\s*(?:[\w<>\[\]*]+ +){0,4}([^\W\d]\w*) *(?::[^=]+)?=(?!=)"
)

_compute_cached_changes = lru_cache(maxsize=512)(compute_changes)


def compute_patch_scope(texts_by_path: Mapping[str, tuple[str, str]]) -> dict[str, Changes]:
    """Map the path of each (old text, new text) to its changes, with regions that include their consequences.

    In code these are the rest of each changed function, and the lines of any changed file that use a changed function
    or a changed top-level name.
    """
    affected_lines: dict[str, set[int]] = {}
    changed_names: set[str] = set()
    for path, (old_text, new_text) in texts_by_path.items():
        if not is_prose(path):
            affected_lines[path], names = _find_affected_code(path, old_text, new_text)
            changed_names |= names
    scopes = {path: _compute_cached_changes(*texts) for path, texts in texts_by_path.items()}
    old_words, new_words = (
        frozenset[str]().union(*(_collect_words(texts_by_path[path][side]) for path in affected_lines))
        for side in (0, 1)
    )
    cited_names = frozenset(filter(_COMPOUND_NAME.search, old_words ^ new_words))
    for path, indices in affected_lines.items():
        text = texts_by_path[path][1]
        indices |= set(_iter_lines_using(get_outline(path, text), changed_names))
        line_starts = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=0))
        spans = (Span(line_starts[index], line_starts[index + 1]) for index in indices)
        scopes[path] = replace(scopes[path], regions=merge_spans([*scopes[path].regions, *spans]), names=cited_names)
    return scopes


@lru_cache(maxsize=64)  # the variants of a change share most of their files
def _collect_words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(" ".join(set(text.split()))))


def _find_affected_code(path: str, old_text: str, new_text: str) -> tuple[set[int], set[str]]:
    """Return the indices of the lines that the change affects locally, and the names whose definition it changes."""
    old_outline, outline = get_outline(path, old_text), get_outline(path, new_text)
    indices: set[int] = set()
    names: set[str] = set()
    for old, new in diff_lines(old_text, new_text):
        old_indices, new_indices = (
            [index for index in range(*lines) if side.lines[index]]
            for side, lines in ((old_outline, old), (outline, new))
        )
        if [old_outline.lines[index] for index in old_indices] == [outline.lines[index] for index in new_indices]:
            continue  # only comments or blank lines differ
        functions = {outline.find_function(index) for index in new_indices}
        for index in old_indices:
            if old_function := old_outline.find_function(index):
                names.add(old_function.name)
                if old_function.lines.start < old.start:  # it survives, even if the hunk only deletes
                    previous_index = next(
                        index for index in range(new.start - 1, -1, -1) if outline.lines[index] or not index
                    )
                    functions.add(outline.find_function(previous_index))
        for function in filter(None, functions):
            names.add(function.name)
            start, end = function.lines
            while start and not outline.lines[start - 1]:  # its comment, which the change may have made false
                start -= 1
            indices.update(range(max(start, new.start - MAX_FUNCTION_LINES), min(end, new.end + MAX_FUNCTION_LINES)))
        top_level_code = [
            side.lines[index]
            for side, side_indices in ((old_outline, old_indices), (outline, new_indices))
            for index in side_indices
            if not side.find_function(index)
        ]
        names.update(match[1] or match[2] for line in top_level_code if (match := _DEFINITION.search(line)))
        variables = {name for line in top_level_code for name in _list_variables(line)}
        following = range(new.end, min(new.end + _MAX_CONSEQUENCE_DISTANCE, len(outline.lines)))
        indices.update(index for index in following if not variables.isdisjoint(_list_variables(outline.lines[index])))
    return indices, names - {""}


def _list_variables(line: str) -> list[str]:
    """Return the identifiers of `line` that are not called, and do not start it as a keyword does."""
    return re.findall(r"(?<![\w.])[^\W\d]\w*+(?!\()", re.sub(r"^\W*\w+ +(?=[\w(!])", "", line))


def _iter_lines_using(outline: CodeOutline, names: Set[str]) -> Iterator[int]:
    substring_pattern = re.compile("|".join(map(re.escape, sorted(names))))  # much faster than tokenizing each line
    for index, line in enumerate(outline.lines if names else ()):
        if substring_pattern.search(line) and not names.isdisjoint(IDENTIFIER.findall(line)):
            yield index


@lru_cache(maxsize=512)
def _compute_item_scope(item: Item) -> dict[str, Changes]:
    return compute_patch_scope(
        {document.name: (document.change.old_text, document.text) for document in item.documents if document.change}
    )


def drop_other_files(review: Review, item: Item) -> Review:
    """Remove the findings at a line of a file that is not in the diff item, as a tool with a checkout reports them."""

    def is_in_other_file(finding: Finding) -> bool:
        path = PurePosixPath((finding.file or "").replace("\\", "/"))
        is_same_name = any(PurePosixPath(document.name).name == str(path) for document in item.documents)
        return bool(finding.line and path.suffix and not is_same_name and not find_document(item, str(path)))

    return keep_findings(review, filterfalse(is_in_other_file, review.findings)) if item.pull_request else review


def keep_findings(review: Review, findings: Iterable[Finding]) -> Review:
    """Return `review` with only `findings`, and without its verdict if that removes them all."""
    kept = tuple(findings)
    return replace(review, findings=kept, verdict=review.verdict if kept or not review.findings else None)


def filter_by_change(review: Review, item: Item, locator: QuoteLocator) -> Review:
    """Remove the findings on a diff item that lie outside the scope of its change, as `review --diff` would.

    A finding with no location in the item stays: it cannot catch a flaw, and still counts as a flag.
    """
    if not item.pull_request or not review.findings:
        return review

    def is_in_scope(span: Span, explanation: str) -> bool:
        location = item.resolve_location(span)
        if not (change := location.document.change):
            return False
        # Most findings are on a changed line, and need no analysis of the change's consequences.
        return bool(
            _compute_cached_changes(change.old_text, location.document.text).filter_spans([location.span])
            or _compute_item_scope(item)[location.document.name].filter_spans([location.span], explanation)
        )

    located = ((finding, locator.locate_finding(finding)) for finding in drop_other_files(review, item).findings)
    findings = (
        finding
        for finding, spans in located
        if not spans or any(is_in_scope(span, finding.explanation) for span in spans)
    )
    return keep_findings(review, findings)
