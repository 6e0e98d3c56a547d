"""Extracts JSON values from a reply that may also contain prose, code fences and thinking blocks."""

import json
import re
from typing import Any, NamedTuple

_THINKING_TAGS = "think|thinking|thought|reasoning|scratchpad"
_TAG_OR_JSON_START = re.compile(
    rf"""<(/?)({_THINKING_TAGS})>|\{{\s*(?:["'“}}]|\w+\s*:)|\[\s*(?:[\[{{"\]]|\Z)|\{{\s*\Z""", re.I
)
_DECODER = json.JSONDecoder(strict=False)
# Each failed decode costs a pass over the reply, so scanning stops after this many.
_MAX_MALFORMED_FRAGMENTS = 200


class Fragment(NamedTuple):
    """A JSON value, or malformed JSON whose decoding failed at `end`."""

    start: int
    end: int
    value: Any = None
    is_malformed: bool = False


class ScanResult(NamedTuple):
    fragments: list[Fragment]
    prose: str  # the text outside thinking blocks and JSON
    is_complete: bool  # False if the reply ends inside a thinking block or has too many malformed fragments


def scan_reply(text: str) -> ScanResult:
    """Split `text` into JSON fragments and prose. Thinking tags inside JSON are ignored: a finding may quote one."""
    fragments: list[Fragment] = []
    prose: list[str] = []
    unclosed_tags: set[str] = set()
    position = malformed_count = 0
    while match := _TAG_OR_JSON_START.search(text, position):
        start = match.start()
        prose.append(text[position:start])
        if match[1]:  # a closing tag whose block the chat template opened: all preceding text was thinking
            fragments, prose, position = [], [], match.end()
        elif match[2]:
            tag = match[2].lower()
            if tag not in unclosed_tags and (closing_tag := re.compile(f"</{tag}>", re.I).search(text, match.end())):
                position = closing_tag.end()
            elif text[start - 1 : start] in ("", "\n") or not (position or prose[-1].strip()):
                return ScanResult(fragments, "".join(prose), False)
            else:  # an unclosed tag in the middle of a line is only a mention
                unclosed_tags.add(tag)
                position = match.end()
        else:
            fragments.append(_decode_fragment(text, start))
            position = fragments[-1].end
            malformed_count += fragments[-1].is_malformed
            if malformed_count > _MAX_MALFORMED_FRAGMENTS:
                return ScanResult([], "", False)
    return ScanResult(fragments, "".join(prose) + text[position:], True)


def _decode_fragment(text: str, start: int) -> Fragment:
    try:
        value, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        is_unterminated = error.msg.startswith("Unterminated")
        return Fragment(start, len(text) if is_unterminated else max(error.pos, start + 1), is_malformed=True)
    except RecursionError, ValueError:  # excessive nesting, or an integer of thousands of digits
        return Fragment(start, len(text), is_malformed=True)
    return Fragment(start, end, value)
