"""The offline answer key of a real fix: `expect` and `keywords` from its message, edit, tests and changelog."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from flawbench.core.diffs import diff_sequences
from flawbench.core.languages import is_prose
from flawbench.core.records import Flaw, Record
from flawbench.dataset.provenance import DEFAULT_FIX_CLASS, KeyField, mark_derived
from flawbench.documents.screening import is_test_file
from flawbench.planting.history.edit_shapes import find_edit_shape
from flawbench.planting.operators.base import remove_weak_keywords
from flawbench.planting.options import FixDescription

_MAX_MESSAGE_LENGTH = 1200
_MAX_QUOTE_LENGTH = 80  # a longer change is omitted from `expect`, not truncated
_MAX_QUOTED_CHANGES = 2
_MAX_PHRASES_PER_SOURCE = 4
_MAX_PHRASE_LENGTH = 240
_MIN_CUT_WORDS = 6
_CUT_KEYWORDS = ("superfluous", "over-explains", "repeats", "exposition", "already")

# A hash, or a token in an unknown format. Neither helps to describe the defect.
_RANDOM_TOKEN = re.compile(r"(?<![\w+/-])(?=[\w+/-]{20})(?:(?:[^\W\d]|[+/-])*+\d++){3}[\w+/=-]*")
_TRAILER = re.compile(r"(?:[a-z]+(?:-[a-z]+)+: |\[[^\]]+\]: |\(cherry picked|[-=*_]{3,}$|- \[[ x]\])", re.I)
_MARKUP_BLOCK = re.compile(r"<!--.*?(?:-->|\Z)|```.*?(?:```|\Z)", re.S)
_REFERENCE = re.compile(
    r"\(?\b(?:(?:fix(?:e[sd])?|close[sd]?|resolve[sd]?|refs?|see)(?: issue)?:? )(?:[\w/-]*#\d+|https?://\S+)\)?"
    r"|\(?(?:\bgh-|#)\d+\)?|\(?https?://\S+|:(?:issue|pr|ghsa):`[^`]*`|\[(?:ci skip|skip ci|no ci)\]|<\S+@\S+>",
    re.I,
)
# The type of a Conventional Commit, or a bullet of a squashed commit.
_LINE_PREFIX = re.compile(r"^(?:[*-]\s+)?(?:(?P<type>[a-z]+)(?:\([^)]*\))?!?: +)?", re.I)
_MAINTENANCE_TYPES = frozenset(["chore", "ci", "build", "style", "docs", "test", "tests", "lint"])
_COMMENT_LINE = re.compile(r"\s*(?://|#(?: |$)|/\*|\*(?: |/|$)|-- )")
_IMPORT_LINE = re.compile(r"""(?:import|using|use|#include|from \S+ import)\b|"[\w./-]+"$|const .* = require\(""")
_CHANGELOG_NAME = re.compile(r"change|history|news|release[-_]?notes", re.I)
_TEST_NAME = re.compile(
    r"""\b(?:def|func|fn|void|fun) +[Tt]est_?(\w+)|\b(?:it|test|Run)(?:\.\w+)?[( ]\s*(["'`])((?:(?!\2).)+)\2"""
)
_IDENTIFIER_BOUNDARY = re.compile(r"_+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class Fix(Record, frozen=True, kw_only=True):
    """The change that corrects one file."""

    name: str
    flawed_text: str
    fixed_text: str
    message: str = ""
    other_changes: Mapping[str, tuple[str, str]] = {}  # the commit's other files: path to (old text, new text)


def derive_fix_key(flaw: Flaw, fix: Fix, description: FixDescription) -> Flaw:
    """Return `flaw` with the fields of `description`. Those that it omits are derived from `fix`, and marked so."""
    message_lines = _clean_message(fix.message)
    hunks = _list_hunks(fix.name, fix.flawed_text, fix.fixed_text)
    flawed_lines, fixed_lines = ([line for hunk in hunks for line in hunk[side]] for side in (0, 1))
    shape = None if is_prose(fix.name) else find_edit_shape(flawed_lines, fixed_lines)
    changes = list(dict.fromkeys(filter(None, (_describe_hunk(*hunk, is_prose(fix.name)) for hunk in hunks))))[
        :_MAX_QUOTED_CHANGES
    ]
    sentences = [*message_lines[:1], *([shape.description] if shape else []), *changes]
    if not sentences:
        sentences = [_describe_long_change(flawed_lines, fixed_lines)]
    keywords = [*(shape.keywords if shape else ()), *_iter_related_phrases(fix.other_changes)]
    if is_prose(fix.name) and _is_cut(flawed_lines, fixed_lines):
        keywords += _CUT_KEYWORDS
    flaw = replace(
        flaw,
        kind=description.kind or DEFAULT_FIX_CLASS,
        expect=description.expect or " ".join(map(_format_sentence, sentences)),
        # Derived keywords would dilute an `expect` that the user wrote.
        keywords=() if description.expect else tuple(dict.fromkeys(keywords)),
        rule=description.rule,
        commit_message=_truncate_words(" ".join(map(_format_sentence, message_lines)), _MAX_MESSAGE_LENGTH),
    )
    flaw = replace(flaw, keywords=description.keywords) if description.keywords else remove_weak_keywords(flaw)
    user_values: dict[KeyField, object] = {
        "expect": description.expect,
        "keywords": description.keywords,
        "class": description.kind,
    }
    return mark_derived(flaw, (field for field, value in user_values.items() if not value))


def _clean_message(message: str) -> list[str]:
    """Return the subject and the paragraphs of `message`, without trailers, references and maintenance entries."""
    paragraphs = []
    for index, block in enumerate(re.split(r"\n\s*\n|\n(?=[*-] )", _MARKUP_BLOCK.sub("", message).strip())):
        lines = [line.strip() for line in block.splitlines()]
        text = " ".join(line for number, line in enumerate(lines) if not (index + number and _TRAILER.match(line)))
        prefix = _LINE_PREFIX.match(text)
        assert prefix  # every group is optional
        if not index or (prefix["type"] or "").lower() not in _MAINTENANCE_TYPES:
            paragraphs.append(_clean_phrase(text[prefix.end() :]))
    return list(dict.fromkeys(paragraph for paragraph in paragraphs if any(map(str.isalnum, paragraph))))


def _clean_phrase(text: str) -> str:
    return " ".join(_RANDOM_TOKEN.sub("…", _REFERENCE.sub("", text[: 4 * _MAX_MESSAGE_LENGTH])).split()).strip(" ,-*")


def _truncate_words(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[:max_length].rpartition(" ")[0]


def _format_sentence(text: str) -> str:
    text = _truncate_words(text, _MAX_MESSAGE_LENGTH // 2)
    first_word = text.partition(" ")[0]
    text = text[0].upper() + text[1:] if first_word.isalpha() and first_word.islower() else text
    return text if text.endswith((".", "!", "?")) else f"{text}."


def _list_hunks(name: str, old_text: str, new_text: str) -> list[tuple[list[str], list[str]]]:
    """Return the old and new lines of each hunk, without whitespace, comments and imports if code differs."""
    old_lines, new_lines = (
        [" ".join(line.split()) for line in text.splitlines() if line.strip()] for text in (old_text, new_text)
    )
    if not is_prose(name):
        old_code, new_code = (
            [line for line in lines if not (_COMMENT_LINE.match(line) or _IMPORT_LINE.match(line))]
            for lines in (old_lines, new_lines)
        )
        if old_code != new_code:
            old_lines, new_lines = old_code, new_code
    return [
        (old_lines[old.start : old.end], new_lines[new.start : new.end])
        for old, new in diff_sequences(old_lines, new_lines)
    ]


def _describe_hunk(flawed_lines: Sequence[str], fixed_lines: Sequence[str], is_prose_text: bool) -> str | None:
    """Return a sentence that quotes the hunk, or the changed words of a long one in prose. None if that is too long."""
    flawed, fixed = " ".join(flawed_lines), " ".join(fixed_lines)
    if is_prose_text and max(len(flawed), len(fixed)) > _MAX_QUOTE_LENGTH:
        flawed_words, fixed_words = flawed.split(), fixed.split()
        if not (ranges := diff_sequences(flawed_words, fixed_words)):
            return None
        flawed = " ".join(flawed_words[ranges[0].old.start : ranges[-1].old.end])
        fixed = " ".join(fixed_words[ranges[0].new.start : ranges[-1].new.end])
    if (
        max(len(flawed), len(fixed)) > _MAX_QUOTE_LENGTH
        or not any(map(str.isalnum, flawed + fixed))
        or (flawed + fixed).endswith(("{", "(", "["))
    ):
        return None
    if flawed and fixed:
        return f"`{flawed}` should be `{fixed}`"
    return f"`{flawed}` should not be there" if flawed else f"`{fixed}` is missing"


def _is_cut(flawed_lines: Sequence[str], fixed_lines: Sequence[str]) -> bool:
    """Return whether the fix deletes a passage and adds no word."""
    flawed_words, fixed_words = (
        Counter(re.findall(r"\w+", " ".join(lines).lower())) for lines in (flawed_lines, fixed_lines)
    )
    return fixed_words <= flawed_words and (flawed_words - fixed_words).total() >= _MIN_CUT_WORDS


def _describe_long_change(flawed_lines: Sequence[str], fixed_lines: Sequence[str]) -> str:
    if not flawed_lines and not fixed_lines:
        return "The whitespace is wrong"
    if flawed_lines and fixed_lines:
        return "The passage is wrong, and needs rewriting"
    return "The passage is unnecessary, and should be cut" if flawed_lines else "A passage is missing"


def _iter_related_phrases(other_changes: Mapping[str, tuple[str, str]]) -> Iterator[str]:
    """Yield the names of the tests and the changelog entries that the fix added."""
    test_names, changelog_entries = [], []
    for path, (old_text, new_text) in other_changes.items():
        old_lines = set(old_text.splitlines())
        added_text = "\n".join(line for line in new_text.splitlines() if line not in old_lines)
        if is_test_file(path):
            test_names += [
                _IDENTIFIER_BOUNDARY.sub(" ", match[1]).lower() if match[1] else match[3]
                for match in _TEST_NAME.finditer(added_text)
            ]
        elif is_prose(path) and _CHANGELOG_NAME.search(str(PurePosixPath(path).with_suffix(""))):
            changelog_entries += re.findall(r"^ *[*-] +(.+(?:\n +[^\s*-].*)*)", added_text, re.M)
    for phrases in (test_names, changelog_entries):
        cleaned_phrases = (_truncate_words(_clean_phrase(phrase), _MAX_PHRASE_LENGTH) for phrase in phrases)
        yield from list(filter(None, cleaned_phrases))[:_MAX_PHRASES_PER_SOURCE]
