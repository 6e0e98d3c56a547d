"""Decides, without a model, which commits fix a bug, and ranks them by the strength of that evidence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import PurePosixPath

from flawbench.core.code_outline import IDENTIFIER, get_outline, tokenize_code
from flawbench.core.records import Record, Span
from flawbench.core.unified_diff import diff_lines, split_lines
from flawbench.documents.screening import is_test_file
from flawbench.planting.history.changes import Repository
from flawbench.repository.history import Commit, CommitFile

MAX_FIX_FILES = 3
MAX_FIX_HUNKS = 4
MAX_FIX_LINES = 24  # of code; a larger fix is a redesign, with no single defect to name
_MAX_SCANNED_LINES = 300
_BATCH_SIZE = 200  # commits whose files are in memory at once
_MIN_LINE_LENGTH = 12  # a shorter line, such as `return nil`, does not identify the code that it belongs to

_FIX_WORD = re.compile(
    r"\b(?:(?:bug|hot)?fix(?:e[sd]|ing)?|bug|correct(?:s|ed|ly)?|properly|prevent|avoid|restore|stop|preserve"
    r"|do(?:es)?(?:n'?t| not)|no longer|revert)\b",
    re.IGNORECASE,
)
_SYMPTOM = re.compile(
    r"(?i:\b(?:bug|crash|panic|regression|incorrect|wrong|broken?|leak|race\b|deadlock|infinite|hang(?:s|ing)?\b"
    r"|overflow|underflow|off.by.one|out.of.(?:range|bounds)|nil\b|null\b|undefined|corrupt|twice|double|lost\b|stale"
    r"|unhandled|uncaught|bypass|injection|segfault|mistake|accidental))|\b(?:Type|Key|Index|Attribute|Name|Unbound\w+)Error"
)
_NON_FIX_TITLE = re.compile(
    r"^\W*(?:feat|docs?|chore|style|refactor|perf|tests?|ci|build|revert|release|bump|add(?:s|ed)?|support|allow"
    r"|implement|improve|introduce|simplify|rename|move|clean|optimi[sz]e|update|upgrade|merge)\b"
    r"|\b(?:typos?|spelling|grammar|docs?|docstrings?|documentation|comments?|readme|examples?|changelog"
    r"|(?<![-\w] )(?<!-)types?|typings?|typescript|type (?:hint|annotation|check|error|def|infer)\w*|annotations?|mypy"
    r"|pyright|\w*lint\w*|flake8|\w*fmt|formatting|style|warnings?|deprecat\w+|tests?|coverage|ci|build|compil\w+"
    r"|refactor\w*|performance|alloc\w*|compat\w*|support|(?:error|log) messages?|python ?[23]\S*|py[23]\w*)\b",
    re.IGNORECASE,
)
# Such a fix more often tightens a policy than corrects a result.
_HARDENING = re.compile(
    r"(?i)\b(?:harden|defen[sc]|reject|disallow|strict|validate\b|ensure|safe|robust|graceful|enforce)"
)
_ASSERTION = re.compile(r"(?i)^\W*(?:self\.|t\.)*(?:assert|expect|require\.|equal|same|should)")
_REJECTION = re.compile(r"\b(?:throw|raise|panic)\b")
_RELEASE_NOTES = re.compile(r"(?:change|history|news|release).*", re.IGNORECASE)
_IMPORT = re.compile(r"""\s*(?:(?:import|from|use|using|require|#include)\b|(?:\w+ )?"[\w./-]+"$|.*= require\()""")
_INERT_STRING = re.compile(r"""["'`](?:.* .* .*|v?\d+\.\d+\.\d.*)""")  # a message or a version number
_TYPE_DECLARATION = re.compile(r"(?:export |declare |pub )*(?:interface|type)\b")


class FixHunk(Record, frozen=True):
    buggy: Span  # line indices before the fix
    fixed: Span
    is_essential: bool  # changes behaviour, unlike an import, a comment or a signature


class FixedFile(Record, frozen=True):
    path: str  # before the fix
    buggy_text: str
    fixed_text: str
    hunks: tuple[FixHunk, ...]


class Fix(Record, frozen=True):
    commit: Commit
    files: tuple[FixedFile, ...]
    release_notes: str
    score: int  # higher for stronger evidence of a defect


class FixIndex:
    """The fixes among `changes`, which are oldest first, and the lines that any corrective commit touched."""

    def __init__(self, repository: Repository, changes: Sequence[Commit]) -> None:
        self.fixes: list[Fix] = []
        self._commits_by_line: dict[tuple[str, str], list[Commit]] = {}
        candidates = [commit for commit in changes if _may_be_fix(repository, commit)]
        for batch in batched(candidates, _BATCH_SIZE, strict=False):
            texts = repository.read_texts(file for commit in batch for file in _list_inputs(repository, commit))
            for commit in batch:
                # Parsing is the expensive step, so the tests that need only the message and notes precede it.
                has_evidence = _SYMPTOM.search(commit.message) or is_corrective(_extract_release_notes(commit, texts))
                if is_corrective(commit.title) or has_evidence:
                    self._add_fix(repository, parse_fix(repository, commit, texts))
        self.fixes.reverse()
        self.fixes.sort(key=lambda fix: -fix.score)

    def _add_fix(self, repository: Repository, fix: Fix) -> None:
        for file in fix.files:
            lines = get_outline(file.path, file.buggy_text).lines
            line_counts = Counter(map(str.strip, lines))
            for index in list_suspect_lines(file):
                if line_counts[lines[index].strip()] == 1:  # a repeated line does not identify the code that was fixed
                    self._commits_by_line.setdefault(_get_line_key(file.path, lines[index]), []).append(fix.commit)
        if not _NON_FIX_TITLE.search(fix.commit.title) and not get_rejection_reason(repository, fix):
            self.fixes.append(fix)

    def find_fixes_of_lines(self, path: str, lines: Sequence[str]) -> list[Commit]:
        """Return the corrective commits that changed one of `lines`, or inserted next to it, in a file like `path`."""
        keys = (_get_line_key(path, line) for line in lines if len(line.strip()) >= _MIN_LINE_LENGTH)
        return [commit for key in keys for commit in self._commits_by_line.get(key, ())]


def is_corrective(statement: str) -> bool:
    """Return whether `statement`, a title or a release note, reports a fix or a symptom."""
    return bool(_FIX_WORD.search(statement) or _SYMPTOM.search(statement))


def _get_line_key(path: str, line: str) -> tuple[str, str]:
    """Return a key that survives reindentation and a move of the file to another directory."""
    return PurePosixPath(path).name, "".join(line.split()).replace("'", '"')


def _has_test(commit: Commit) -> bool:
    return any(is_test_file(file.path) for file in commit.files)


def _list_release_notes(commit: Commit) -> list[CommitFile]:
    return [
        file
        for file in commit.files
        if _RELEASE_NOTES.fullmatch(PurePosixPath(file.path).name) and 0 < file.changed_line_count <= 10
    ]


def _list_inputs(repository: Repository, commit: Commit) -> list[CommitFile]:
    test_files = (
        file for file in commit.files if is_test_file(file.path) and file.old_blob and file.changed_line_count
    )
    return [*repository.list_product_files(commit), *_list_release_notes(commit), *test_files]


def _may_be_fix(repository: Repository, commit: Commit) -> bool:
    """Return whether the files of `commit` are worth reading."""
    title = commit.title
    is_other_work = _NON_FIX_TITLE.search(title) and not re.search(r"^\W*revert", title, re.IGNORECASE)
    if (is_other_work or not is_corrective(title)) and not _has_test(commit):
        return False
    line_count = sum(file.changed_line_count for file in repository.list_product_files(commit))
    return 0 < line_count <= _MAX_SCANNED_LINES and bool(
        _FIX_WORD.search(commit.title) or _SYMPTOM.search(commit.message) or _list_release_notes(commit)
    )


def read_fix(repository: Repository, commit: Commit) -> Fix:
    """Return `commit` as a fix, whatever its message says."""
    return parse_fix(repository, commit, repository.read_texts(_list_inputs(repository, commit)))


def parse_fix(repository: Repository, commit: Commit, texts: dict[str | None, str]) -> Fix:
    """Like `read_fix`, with the `texts` of the blobs already read."""
    files = []
    for file in repository.list_product_files(commit):
        if file.old_path and (buggy_text := texts.get(file.old_blob)) and (fixed_text := texts.get(file.new_blob)):
            hunks = tuple(_iter_hunks(file.path, buggy_text, fixed_text))
            if any(hunk.is_essential for hunk in hunks):
                files.append(FixedFile(file.old_path, buggy_text, fixed_text, hunks))
    release_notes = _extract_release_notes(commit, texts)
    score = _score_message(commit, release_notes) + _score_tests(commit, texts) + _score_edit(files)
    return Fix(commit, tuple(files), release_notes, score)


def _extract_release_notes(commit: Commit, texts: dict[str | None, str]) -> str:
    notes = []
    for file in _list_release_notes(commit):
        old_lines = set(texts.get(file.old_blob, "").splitlines())
        notes += [line for line in texts.get(file.new_blob, "").splitlines() if line not in old_lines]
    return " ".join(" ".join(notes).split())


def _score_message(commit: Commit, release_notes: str) -> int:
    statement = f"{commit.title}\n{release_notes}"
    return (
        2 * bool(re.search(r"(?i)\bfix", statement))
        + 2 * bool(_SYMPTOM.search(statement))
        + bool(_SYMPTOM.search(commit.message))
        - 4 * bool(_HARDENING.search(statement))
    )


def _score_tests(commit: Commit, texts: dict[str | None, str]) -> int:
    """A new test is evidence of a bug. A rewritten assertion shows that the old behaviour was intended."""
    for file in commit.files:
        if is_test_file(file.path):
            old_lines, new_lines = (
                {"".join(line.split()) for line in texts.get(blob, "").split("\n")}
                for blob in (file.old_blob, file.new_blob)
            )
            if any(map(_ASSERTION.search, old_lines - new_lines)):
                return -1
    return 3 * _has_test(commit)


def _score_edit(files: Sequence[FixedFile]) -> int:
    """A small correction is more often a bug fix than an insertion, above all one that adds a rejection."""
    hunks = [(file, hunk) for file in files for hunk in file.hunks if hunk.is_essential]

    def count_rejections(text: str, lines: Span) -> int:
        return len(_REJECTION.findall("".join(split_lines(text)[lines.start : lines.end])))

    adds_rejection = any(
        count_rejections(file.fixed_text, hunk.fixed) > count_rejections(file.buggy_text, hunk.buggy)
        for file, hunk in hunks
    )
    is_small = _count_code_lines(files) <= MAX_FIX_LINES / 3
    return (len(hunks) == 1) + 2 * is_small + (not is_insertion(files)) - 3 * adds_rejection


def is_insertion(files: Sequence[FixedFile]) -> bool:
    """Return whether the fix of `files` only adds code."""
    return all(hunk.buggy.start == hunk.buggy.end for file in files for hunk in file.hunks if hunk.is_essential)


def _iter_hunks(path: str, buggy_text: str, fixed_text: str) -> Iterator[FixHunk]:
    for buggy, fixed in diff_lines(buggy_text, fixed_text):
        buggy_tokens, fixed_tokens = (
            _list_behaviour_tokens(path, text, lines) for text, lines in ((buggy_text, buggy), (fixed_text, fixed))
        )
        yield FixHunk(buggy, fixed, buggy_tokens != fixed_tokens)


def _list_behaviour_tokens(path: str, text: str, line_range: Span) -> list[str]:
    """Return the tokens of `line_range` without imports, types, whole new functions, message wording and layout."""
    outline, tokens = get_outline(path, text), []
    for index in range(*line_range):
        line = outline.lines[index]
        if not line or _IMPORT.match(line):
            continue
        if function := outline.find_function(index):
            is_whole = line_range.start <= function.lines.start and function.lines.end <= line_range.end
            is_signature = index < function.body_start < function.lines.end
            if is_signature or (is_whole and function.body_start < function.lines.end):
                continue
        elif _TYPE_DECLARATION.match(next((top for top in outline.lines[index::-1] if top[:1].isalpha()), "")):
            continue
        tokens += tokenize_code(re.sub(r" as (?:unknown as )?[\w.]+(?:<.*>|\[\])?|^\s*[\w.]+: [^=]+(?== )", "", line))
    return [
        "text" if _INERT_STRING.fullmatch(token) else token.replace("'", '"') for token in tokens if token not in ",;"
    ]


def _count_code_lines(files: Sequence[FixedFile]) -> int:
    return sum(
        bool(line)
        for file in files
        for hunk in file.hunks
        for text, lines in ((file.buggy_text, hunk.buggy), (file.fixed_text, hunk.fixed))
        for line in get_outline(file.path, text).lines[lines.start : lines.end]
    )


def get_rejection_reason(repository: Repository, fix: Fix) -> str | None:
    """Return why the code of `fix` is not that of a single bug fix, or None."""
    if not fix.files:
        return "changes no behaviour of the listed code"
    hunk_count = sum(hunk.is_essential for file in fix.files for hunk in file.hunks)
    if len(fix.files) > MAX_FIX_FILES or hunk_count > MAX_FIX_HUNKS or _count_code_lines(fix.files) > MAX_FIX_LINES:
        return "is too large to be one defect"
    if any(not (file.old_blob and file.new_blob) for file in repository.list_product_files(fix.commit)):
        return "adds or deletes a file"
    return None


def list_suspect_lines(file: FixedFile) -> list[int]:
    """Return the indices of the code lines that the fix changes or, if it only inserts, of those around the gaps."""
    lines = get_outline(file.path, file.buggy_text).lines[: len(split_lines(file.buggy_text))]
    hunks = [hunk for hunk in file.hunks if hunk.is_essential]
    if changed := [index for hunk in hunks for index in range(*hunk.buggy) if IDENTIFIER.search(lines[index])]:
        return changed
    directions = [
        indices
        for start, end in (hunk.buggy for hunk in hunks)
        for indices in (range(start - 1, -1, -1), range(end, len(lines)))
    ]
    neighbours = (next((index for index in indices if IDENTIFIER.search(lines[index])), None) for indices in directions)
    return sorted({index for index in neighbours if index is not None})
