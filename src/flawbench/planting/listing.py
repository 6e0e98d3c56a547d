"""Lists the flaws of a bench as a writer would read them."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from textwrap import fill

from rapidfuzz.distance import Postfix, Prefix

from flawbench.core.formatting import format_count
from flawbench.core.languages import is_prose
from flawbench.core.records import Item, Span, Target

_CONTEXT_LENGTH = 60  # characters on each side of a change in prose
_MAX_PASSAGE_LENGTH = 1_500
_LINE_WIDTH = 100


def format_flaw_list(items: Sequence[Item]) -> list[str]:
    """Return the lines that show each flaw of `items`: the defect, the text before and after, and the evidence."""
    twins = {(item.source, item.id): item for item in items if not item.twin}
    lines: list[str] = []
    flawed = [(item, target) for item in items for target in item.targets if item.twin or not target.flaw.edits]
    for index, (item, target) in enumerate(sorted(flawed, key=lambda entry: entry[0].source), 1):
        flaw, twin = target.flaw, twins.get((item.source, item.twin or ""))
        lines.append(f"{index}. {item.source}: {flaw.kind} [{flaw.id}]")
        lines += [_wrap_text("", flaw.expect)] * bool(flaw.expect)
        if twin:
            twin_target = next(other for other in twin.targets if other.flaw.id == flaw.id)
            lines += _format_edits(twin, twin_target, item, target)
        for start, end in target.anchors:
            lines.append(_format_passage(item, f"Evidence, {_format_location(item, start)}:", item.text[start:end]))
        lines.append("")
    source_count = len({item.source for item, _ in flawed})
    summary = f"{format_count(len(flawed), 'flaw')} in {format_count(source_count, 'source')}."
    return [*lines, summary + " Delete from answer_keys/ any that is no real defect." * bool(flawed)]


def _format_edits(twin: Item, twin_target: Target, variant: Item, target: Target) -> Iterator[str]:
    for old_span, new_span in zip(twin_target.edits, target.edits, strict=True):
        old, new = twin.text[slice(*old_span)], variant.text[slice(*new_span)]
        prefix_length = Prefix.similarity(old, new)
        suffix_length = Postfix.similarity(old[prefix_length:], new[prefix_length:])
        yield f"   At {_format_location(twin, old_span.start + prefix_length)}:"
        for label, item, span in (("Was:", twin, old_span), ("Now:", variant, new_span)):
            changed_span = Span(span.start + prefix_length, span.end - suffix_length)
            yield _format_passage(item, f"  {label}", _extract_with_context(item, changed_span))


def _extract_with_context(item: Item, span: Span) -> str:
    """Return the text at `span` with the nearby words in prose, or its whole lines in code."""
    location = item.resolve_location(span)
    text, (start, end) = location.document.text, location.span
    if not is_prose(item.source):
        return text[text.rfind("\n", 0, start) + 1 : end] + text[end:].partition("\n")[0]
    before, after = text[max(0, start - _CONTEXT_LENGTH) : start], text[end : end + _CONTEXT_LENGTH]
    if start > _CONTEXT_LENGTH:
        before = "… " + before.split(" ", 1)[-1]
    if end + _CONTEXT_LENGTH < len(text):
        after = after.rsplit(" ", 1)[0] + " …"
    return before + text[start:end] + after


def _format_location(item: Item, offset: int) -> str:
    location = item.resolve_location(offset)
    return ("" if location.path == item.source else f"{PurePosixPath(location.path).name}, ") + f"line {location.line}"


def _format_passage(item: Item, label: str, text: str) -> str:
    if len(text) > _MAX_PASSAGE_LENGTH:
        text = f"{text[: _MAX_PASSAGE_LENGTH // 2]} […] {text[-_MAX_PASSAGE_LENGTH // 2 :]}"
    if is_prose(item.source):
        return _wrap_text(f"{label} ", text)
    return f"   {label} " + text.replace("\n", "\n" + " " * (len(label) + 4))


def _wrap_text(label: str, text: str) -> str:
    return fill(
        " ".join(text.split()), _LINE_WIDTH, initial_indent=f"   {label}", subsequent_indent=" " * (10 if label else 3)
    )
