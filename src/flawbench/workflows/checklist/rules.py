"""Parse the rules in a lens, and the rule ids that a finding cites."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from flawbench.core.errors import BenchError
from flawbench.core.records import Finding, Record

_ID = r"[^\W_]{1,30}(?:[._/-][^\W_]{1,30}){0,7}"
_NUMERIC_ID = rf"(?=[^\s:)]{{0,30}}\d){_ID}"
_MARKER_PATTERN = re.compile(
    r"(?P<indent>[ \t]*)(?:(?P<heading>#{1,6})\s+|(?:[-*+•]|(?P<number>\d{1,4})[.)])\s+(?:\[[ xX]\]\s+)?)?"
)
_RULE_PREFIX = r"(?:(?i:rule)\s+)?"
_BRACKETED_ID_PATTERN = re.compile(rf"[*_`]{{0,3}}\\?\[(?P<id>{_ID})\\?\](?![(\[])[*_`]{{0,3}}[.:]?")
_PUNCTUATED_ID_PATTERN = re.compile(
    rf"[*_`]{{0,3}}{_RULE_PREFIX}\(?(?P<id>{_NUMERIC_ID})[*_`]{{0,3}}(?:[.):]|\s[-–—])[*_`]{{0,3}}(?=\s|$)"
)
_BOLD_ID_PATTERN = re.compile(rf"\*\*{_RULE_PREFIX}(?P<id>{_NUMERIC_ID})\*\*")
# Without punctuation after the id, only the capital letter distinguishes "2b Close files" from "2x faster".
_BARE_ID_PATTERN = re.compile(rf"{_RULE_PREFIX}(?P<id>\d+[a-z]|\d+(?:\.\d+)+|[A-Z]+-?\d+)(?=\s+[*_`]*[A-Z])")
_CODE_OR_COMMENT_PATTERN = re.compile(
    r"^[ \t]*(?:(`{3,}|~{3,})[^`\n]*\n.*?(?:^[ \t]*\1|\Z)|<!--.*?(?:-->|\Z))", re.M | re.S
)

# In mid-sentence, a bare number in brackets is more often code than a rule.
_RULE_MENTION_PATTERN = re.compile(rf"(?:^|(?<=[\s(])(?!\[\d+\]))\[({_ID})\]|\brule\s+[#\[]?({_ID})", re.I)


class Rule(Record, frozen=True):
    id: str
    text: str
    start: int  # its line range in the lens text: zero-based, `end` exclusive
    end: int


class LensLine(NamedTuple):
    number: int  # zero-based
    text: str
    indent: int
    heading_level: int  # 0 if it is not a heading
    body_start: int  # the column after the list or heading marker
    id: str | None
    content: str  # the text after the id

    @property
    def has_marker(self) -> bool:
        return bool(self.text[: self.body_start].strip())

    @property
    def is_list_item(self) -> bool:
        return not self.heading_level and bool(self.id or self.has_marker)

    @property
    def has_ordinal_id(self) -> bool:
        """Whether the id is a plain number, which may equally number a step or a section."""
        return bool(self.id and self.id.isdigit() and f"[{self.id}]" not in self.text)

    def is_nested_in(self, parent: LensLine) -> bool:
        """Return whether this line is indented enough to be part of the list item `parent`."""
        return self.indent >= parent.indent + 2


def normalize_rule_id(rule_id: str) -> str:
    """Return the canonical form of `rule_id`, however an answer key, a setting or a reviewer spells it."""
    return rule_id.strip("[]. \t").casefold()


def parse_lines(text: str) -> list[LensLine]:
    """Parse each line of `text`. Code blocks and comments are masked, so they contain no markers or ids."""
    masked_text = _CODE_OR_COMMENT_PATTERN.sub(lambda match: re.sub(r"\S", "=", match[0]), text)
    return [_parse_line(number, line) for number, line in enumerate(masked_text.split("\n"))]


def _parse_line(number: int, text: str) -> LensLine:
    marker = _MARKER_PATTERN.match(text)
    assert marker, "every part of _MARKER_PATTERN is optional"
    body, has_marker = text[marker.end() :], bool(marker[0].strip())
    id_match = (
        _BRACKETED_ID_PATTERN.match(body)
        or _PUNCTUATED_ID_PATTERN.match(body)
        or _BOLD_ID_PATTERN.match(body)
        or _BARE_ID_PATTERN.match(body)
    )
    if id_match and not (has_marker or id_match.re is _BRACKETED_ID_PATTERN or _is_conventional_id(id_match["id"])):
        id_match = None
    rule_id, content = (id_match["id"], body[id_match.end() :]) if id_match else (marker["number"], body)
    indent, heading_level = len(marker["indent"].expandtabs(4)), len(marker["heading"] or "")
    return LensLine(number, text, indent, heading_level, marker.end(), rule_id, content.lstrip(" \t:–—"))


def _is_conventional_id(token: str) -> bool:
    """Distinguish ids such as "2b" and "SEC-4" from "utf8" or "404" at the start of a wrapped line."""
    return bool(re.fullmatch(r"\d{1,3}(?:[a-zA-Z]|(?:\.\w{1,3})*)|[A-Z]+[-.]?\d+[a-z]?", token))


def parse_rules(text: str, location: str, referenced_ids: Collection[str] = ()) -> list[Rule]:
    """Return the rules in `text`. `referenced_ids` are the normalized ids that pairs use; errors name `location`."""
    lines = parse_lines(text)
    start_lines = list(_find_start_lines(lines))
    # Next to rules with explicit ids, plain numbers are steps or sections, unless a pair refers to one of them.
    ordinals = {line.id for line in start_lines if line.has_ordinal_id}
    has_explicit_ids = any(not line.has_ordinal_id and not _is_list_insertion(line, ordinals) for line in start_lines)
    if has_explicit_ids and ordinals.isdisjoint(referenced_ids):
        start_lines = [line for line in start_lines if not line.has_ordinal_id]
    rules: dict[str, Rule] = {}
    limits = [*(line.number for line in start_lines[1:]), len(lines)]
    for line, limit in zip(start_lines, limits, strict=False):
        assert line.id
        end = _find_rule_end(line, lines[line.number + 1 : limit])
        continuation = (next_line.text for next_line in lines[line.number + 1 : end])
        rule_text = " ".join(" ".join([line.content, *continuation]).split())
        if (existing_rule := rules.get(normalize_rule_id(line.id))) is None:
            rules[normalize_rule_id(line.id)] = Rule(line.id, rule_text, line.number, end)
        elif not line.has_ordinal_id or line.id in referenced_ids:
            raise BenchError(
                f'{location}: two rules have the id {line.id}: "{existing_rule.text:.40}" and "{rule_text:.40}". '
                "Give one of them a unique id in brackets."
            )
    return list(rules.values())


def _find_start_lines(lines: Sequence[LensLine]) -> Iterator[LensLine]:
    """Yield the lines with an id, except numbered sub-items and continuation lines of a rule."""
    parent: LensLine | None = None
    for line in lines:
        if line.id and not (parent and line.is_nested_in(parent) and _is_continuation(line, parent)):
            yield line
            parent = line
        elif parent and line.text.strip() and not line.is_nested_in(parent):
            parent = None


def _is_continuation(line: LensLine, parent: LensLine) -> bool:
    # The lens text is stripped, so the first item of an indented list has lost its indentation.
    if (parent.number, parent.id, line.id) == (0, "1", "2"):
        return False
    return line.has_ordinal_id or not (line.has_marker or line.content[:1].isupper())


def _is_list_insertion(line: LensLine, ordinals: Collection[str | None]) -> bool:
    """Return whether `line` is an item such as `2b.` inserted into a list numbered with `ordinals`."""
    match = re.match(r"\s*(\d+)[a-z][.)]", line.text)
    return bool(match and match[1] in ordinals)


def _find_rule_end(start: LensLine, following_lines: Sequence[LensLine]) -> int:
    """Return the exclusive end line of the rule that begins at `start`."""
    end = start.number + 1
    for line in following_lines:
        if not line.text.strip():
            continue
        if start.heading_level:
            is_outside = 0 < line.heading_level <= start.heading_level
        else:
            starts_block = bool(line.heading_level or line.is_list_item or line.number > end)
            is_outside = starts_block and not line.is_nested_in(start)
        if is_outside:
            break
        end = line.number + 1
    return end


def find_cited_rules(finding: Finding, known_ids: Collection[str]) -> frozenset[str]:
    """Return the `known_ids` in `finding.rule`, or in the explanation if `finding.rule` is empty.

    Accepted forms include "2b", "Rule 2(b)", "[2b] Close files" and "2b, 3a".
    """
    if not finding.rule:
        return _find_mentioned_ids(finding.explanation, known_ids)
    citation = re.sub(r"(?<=\d)\((\w)\)", r"\1", finding.rule)
    cited_ids: list[str] = []
    # The list ends at the first word that is not an id: the rest is the rule's text, which may contain numbers.
    for word in re.split(r"[\s,;&+…]+", citation):
        token = normalize_rule_id(word.strip("[]()*_`#:.\"'"))
        if token_ids := _filter_known_ids([token], known_ids) or _filter_known_ids(token.split("/"), known_ids):
            cited_ids.extend(token_ids)
        elif token not in ("", "rule", "rules", "and"):
            break
    return frozenset(cited_ids) or _find_mentioned_ids(citation, known_ids)


def _find_mentioned_ids(text: str, known_ids: Collection[str]) -> frozenset[str]:
    may_match = "[" in text or "rule" in text.lower()  # much faster than the regular expression
    return _filter_known_ids(map("".join, _RULE_MENTION_PATTERN.findall(text) if may_match else ()), known_ids)


def _filter_known_ids(tokens: Iterable[str], known_ids: Collection[str]) -> frozenset[str]:
    return frozenset(rule_id for rule_id in map(normalize_rule_id, tokens) if rule_id in known_ids)
