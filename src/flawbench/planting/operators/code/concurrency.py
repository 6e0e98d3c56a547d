"""Operators that let a shared field be written without the lock that protects it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.nodes import DOTTED_NAME, Node, get_group_span, get_span
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

_KIND = "race-condition"
_RACE_KEYWORDS = "race condition, data race, thread-safe, concurrent, without the lock, unsynchronized"
_BLOCK_LOCK = re.compile(
    rf"(?:async )?with (?P<named>{DOTTED_NAME}(?<=[lL]ock|utex)):|(?:synchronized|lock) ?\((?P<any>{DOTTED_NAME})\)"
)
# These hold the lock until the end of the enclosing block.
_SCOPE_LOCK = re.compile(
    rf"(?P<go>{DOTTED_NAME})\.(?P<method>R?Lock)\(\)\s+defer (?P=go)\.(?P<release>R?Unlock)\(\)"
    rf"|[\w:]*(?:lock_guard|scoped_lock|MutexLock)(?:<[\w:]+>)? \w+\(&?(?P<cpp>{DOTTED_NAME})\);"
)
# A plain store may be atomic, so only an update, or a write to an element, is certain to race.
_UPDATE = re.compile(
    rf"(?<![\w.>])({DOTTED_NAME})(?: ?(?:\+\+|--|[-+|]=)|\[[^\]\n]*\] = |\.(?:add|Add|put|push_back)\()"
)


class _CriticalSection(NamedTuple):
    lock: str
    body: Span
    match: re.Match[str]


def _match_critical_section(code: ParsedCode, node: Node) -> _CriticalSection | None:
    start, end = get_span(node)
    if code.has_role(node, "locked") and (match := _BLOCK_LOCK.match(code.masked_text, start, end)):
        return _CriticalSection(match["named"] or match["any"], Span(match.end(), end), match)
    if (match := _SCOPE_LOCK.match(code.masked_text, start)) and (block := code.find_ancestor(node, "block")):
        return _CriticalSection(match["go"] or match["cpp"], Span(match.end(), get_span(block).end), match)
    return None


def _find_shared_update(code: ParsedCode, node: Node, section: _CriticalSection) -> tuple[str, list[Span]] | None:
    """Return a field that `section` updates and another function uses under the same lock, and both lines."""
    function = code.find_ancestor(node, "function")
    if function is None:
        return None
    for update in _UPDATE.finditer(code.masked_text, *section.body):
        name = update[1]
        if "." not in name and code.search_name(name, r"[\w>\]*&] §+ *[=;,):]|§+ :?= ", function):
            continue  # a local variable or a parameter
        for other_node in (*code.get_nodes("locked"), *code.get_nodes("call")):
            other = _match_critical_section(code, other_node)
            if not other or other.lock != section.lock or other.body.overlaps(get_span(function)):
                continue
            if use := code.search_name(name, "§+", other.body):
                return name, [code.get_line_span(update.start()), code.get_line_span(use.start)]
    return None


def _remove_acquisition(code: ParsedCode, node: Node, section: _CriticalSection) -> Splice | None:
    if section.match.re is _BLOCK_LOCK:
        text = code.reindent_block(code.get_children(node)[-1], code.get_indentation(get_span(node).start))
        return make_splice(node, text.lstrip()) if text and text.count("\n") < 12 else None
    following_text = code.text[section.match.end() : section.body.end]
    return make_splice(Span(section.match.start(), section.body.end - len(following_text.lstrip())), "")


@operator(
    id="removed-lock",
    kind=_KIND,
    roles="locked call",
    requirement="a field that one function updates under a lock, and another uses under the same lock",
    examples=(
        "py: class A:\n    def add(self):\n        «with self._lock:\n            →»self.total += 1\n"
        "    def reset(self):\n        with self._lock:\n            self.total = 0",
        "py: class A:\n    def add(self):\n        with self._lock:\n            self.total += 1",
        "go: func (c *C) Add() {\n\t«c.mu.Lock()\n\tdefer c.mu.Unlock()\n\t→»c.n++\n}\n"
        "func (c *C) Get() int {\n\tc.mu.Lock()\n\tdefer c.mu.Unlock()\n\treturn c.n\n}",
        "cs: class A {\n  void Add() {\n    «lock (_sync) {\n      _n++;\n    }→_n++;»\n  }\n"
        "  int Get() { lock (_sync) { return _n; } }\n}",
        "cpp: void A::Add() {\n  «std::lock_guard<std::mutex> l(mu_);\n  →»n_++;\n}\n"
        "int A::Get() {\n  std::lock_guard<std::mutex> l(mu_);\n  return n_;\n}",
    ),
)
def remove_lock(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Run a critical section without its lock."""
    section = _match_critical_section(code, node)
    shared = section and _find_shared_update(code, node, section)
    if section and shared and (change := _remove_acquisition(code, node, section)):
        name, witnesses = shared
        yield make_proposal(
            [change],
            witnesses,
            f"`{name}` is updated without holding `{section.lock}`, which guards it elsewhere, so threads race.",
            _RACE_KEYWORDS,
        )


@operator(
    id="write-under-read-lock",
    kind=_KIND,
    roles="call",
    requirement="a Go function that updates a shared field under the write lock of an `RWMutex`",
    examples=(
        "go: func (c *C) Put(k string) {\n\tc.mu.«→R»Lock()\n\tdefer c.mu.«→R»Unlock()\n\tc.all[k] = 1\n}\n"
        "func (c *C) Get(k string) int {\n\tc.mu.RLock()\n\tdefer c.mu.RUnlock()\n\treturn c.all[k]\n}",
        "go: func (c *C) Add() {\n\tc.mu.Lock()\n\tdefer c.mu.Unlock()\n\tc.n++\n}\n"
        "func (c *C) Get() int {\n\tc.mu.Lock()\n\tdefer c.mu.Unlock()\n\treturn c.n\n}",
    ),
)
def downgrade_lock(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Take the read lock where the write lock is needed."""
    section = _match_critical_section(code, node)
    if not section or section.match.groupdict().get("method") != "Lock" or f"{section.lock}.RLock(" not in code.text:
        return
    if shared := _find_shared_update(code, node, section):
        name, witnesses = shared
        yield make_proposal(
            [
                make_splice(get_group_span(section.match, "method"), "RLock"),
                make_splice(get_group_span(section.match, "release"), "RUnlock"),
            ],
            witnesses,
            f"`{name}` is written under the read lock of `{section.lock}`, which several goroutines hold at once.",
            f"{_RACE_KEYWORDS}, write lock, exclusive",
        )
