"""Items with flaws at given passages, for tests of the catch rule."""

from flawbench.core.records import Document, Item, Span, Target
from flawbench.dataset.items import make_item


def make_flawed_item(text, *flaws, name="a.py"):
    def find_spans(passages):
        return tuple(Span(text.index(passage), text.index(passage) + len(passage)) for passage in passages)

    targets = tuple(
        Target(flaw, find_spans(edit.replace for edit in flaw.edits), find_spans(flaw.anchors)) for flaw in flaws
    )
    base_item = make_item(name, [Document(name, text)])
    return Item(id=base_item.id, source=name, documents=base_item.documents, targets=targets)
