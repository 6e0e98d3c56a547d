"""Lint a checklist: assign ids to plain bullets, and warn about renumbering and conflicting output instructions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from flawbench.core.files import read_decoded_file, read_text, write_file
from flawbench.core.formatting import format_count
from flawbench.inference.lenses import Lens
from flawbench.workflows.checklist.rules import LensLine, Rule, normalize_rule_id, parse_lines

_MIN_RULE_SIMILARITY = 85  # out of 100; two texts this similar are the same rule

_VERB = r"\b(?:respond|reply|answer|output|return|format|write|give|present|print)"
_OBJECT = r"(?:\s+(?:only|back|(?:your|the|all|each)\s+(?:answer|repl|respons|review|finding|result|output|issue)\w*))*"
_FORMAT = (
    r"(?:markdown|table|yaml|xml|csv|json|plain\s+text|prose|bullet\w*|one\s+word|single\s+word|following\s+format)"
)
_OUTPUT_INSTRUCTION_PATTERN = re.compile(
    rf"(?:^\W*|[.,;:]\s+|\b(?:always|must|should|please|then|just)\s+){_VERB}{_OBJECT}"
    rf"\s+(?:(?:in|as|with|using)\s+)?(?:(?:only|an?|the|valid|strict)\s+)*{_FORMAT}\b"
    r"|\b(?:respond|reply|answer|output|say|write)\b[^.]{0,40}\b(?-i:LGTM|PASS|FAIL|APPROVED?|OK|YES)\b"
    r"|^\W*(?:(?:output|response|reply|report|answer)\s+(?:format|template)\b|output\W*$)"
    r"|\b(?:do\s+not|don['’]t|never)\s+(?:quote|use\s+json|(?:cite|mention|name)\s+(?:the\s+)?rule)",
    re.I,
)


def find_renumbered_rules(old_texts: Mapping[str, str], new_texts: Mapping[str, str]) -> dict[str, str]:
    """Map old id to new id for each rule whose text has moved. Both arguments map rule id to text."""
    from rapidfuzz import fuzz, process

    texts_by_id = {normalize_rule_id(rule_id): text for rule_id, text in new_texts.items()}
    unchanged_ids = {
        normalize_rule_id(rule_id)
        for rule_id, text in old_texts.items()
        if texts_by_id.get(normalize_rule_id(rule_id)) == text
    }
    unmatched = {
        rule_id: text for rule_id, text in new_texts.items() if normalize_rule_id(rule_id) not in unchanged_ids
    }
    renumbered = {}
    for old_id, text in old_texts.items():
        if normalize_rule_id(old_id) in unchanged_ids:
            continue
        match = process.extractOne(text, unmatched, scorer=fuzz.ratio, score_cutoff=_MIN_RULE_SIMILARITY)
        if match and normalize_rule_id(new_id := match[2]) != normalize_rule_id(old_id):
            renumbered[old_id] = new_id
            del unmatched[new_id]
    return renumbered


def lint_checklist(path: Path, lens: Lens, rules: Sequence[Rule], old_texts: Mapping[str, str]) -> Iterator[str]:
    """Yield warnings about the lens file at `path`. `old_texts` maps rule id to text in its previous version."""
    line_offset, lines = _count_header_lines(read_text(path), lens), parse_lines(lens.text)
    if renumbered := find_renumbered_rules(old_texts, {rule.id: rule.text for rule in rules}):
        moves = ", ".join(f"{old_id} is now {new_id}" for old_id, new_id in renumbered.items())
        yield (
            f"Rules were renumbered: {moves}. Pairs refer to rules by id: restore the ids, or change `rule` in the "
            "answer keys."
        )
    if bullets := find_plain_bullets(lens, rules):
        yield (
            f"{path.name}, line {line_offset + bullets[0].number + 1}: "
            f"{format_count(len(bullets), 'bullet')} without an id "
            "cannot be tested. If they are rules, assign ids with --add-ids."
        )
    for line in [line for line in lines if _OUTPUT_INSTRUCTION_PATTERN.search(line.text)][:3]:
        yield (
            f'{path.name}, line {line_offset + line.number + 1}: "{line.text.strip():.70}" may conflict with the reply '
            "format that flawbench adds, which is JSON with a quote and a rule for each finding. If replies are "
            "unreadable or cite no rule, remove the line."
        )


def find_plain_bullets(lens: Lens, rules: Sequence[Rule]) -> list[LensLine]:
    """Return the top-level list items of `lens` that have no id and are not part of one of `rules`."""
    rule_line_numbers = {number for rule in rules for number in range(rule.start, rule.end)}
    bullets: list[LensLine] = []
    parent: LensLine | None = None
    for line in parse_lines(lens.text):
        if line.text.strip() and not (parent and line.is_nested_in(parent)):
            parent = line if line.is_list_item else None
            is_outside_rules = not line.id and line.number not in rule_line_numbers
            if line.is_list_item and is_outside_rules and re.search(r"\w", line.content):
                bullets.append(line)
    return bullets


def insert_rule_ids(path: Path, lens: Lens, rules: Sequence[Rule], used_ids: set[str], write: bool) -> list[str]:
    """Prefix the plain bullets with `[r1]`, `[r2]`, … and return those lines. No other byte of `path` changes.

    Numbering starts above every id in `used_ids`, so that a new rule never inherits the pairs of a deleted one.
    """
    decoded_file = read_decoded_file(path)
    line_offset = _count_header_lines(decoded_file.text, lens)
    lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", decoded_file.raw)
    all_ids = used_ids | {normalize_rule_id(rule.id) for rule in rules}
    used_numbers = [int(rule_id[1:]) for rule_id in all_ids if re.fullmatch(r"r\d{1,9}", rule_id)]
    changed_lines = []
    for number, bullet in zip(count(max(used_numbers, default=0) + 1), find_plain_bullets(lens, rules)):
        line_index = line_offset + bullet.number
        line = lines[line_index]
        # `lens.text` is stripped, so its first line may have lost its indentation.
        column = bullet.body_start + len(line) - len(line.lstrip()) - (len(bullet.text) - len(bullet.text.lstrip()))
        lines[line_index] = f"{line[:column]}[r{number}] {line[column:]}"
        changed_lines.append(lines[line_index].strip())
    if write and changed_lines:
        write_file(path, "".join(lines).encode(decoded_file.encoding))
    return changed_lines


def _count_header_lines(file_text: str, lens: Lens) -> int:
    """Return the number of lines of `file_text`, such as front matter, that precede `lens.text`."""
    return file_text.count("\n", 0, max(0, file_text.rfind(lens.text)))
