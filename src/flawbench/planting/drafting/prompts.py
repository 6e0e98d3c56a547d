"""The instructions for the drafter."""

from collections.abc import Mapping

_TASK = """\
Do not review the text. You are helping to test reviewers: propose up to {limit} flaws to plant in the document under \
review, which is the first document unless another is named above. Read everything first. Each flaw is one real defect \
of substance that the author would have to fix, in one of these classes. Use as many different classes as fit.

{classes}

- A reader of the edited text alone must be able to prove the defect, and it must be absent from the text as it \
stands. If a lie, a mistake by a character, a precedence clause or a part that is not shown could explain it, \
it is no defect.
- A flaw may need several edits. Change every passage that would otherwise undo it or leave a loose end. An edit may \
lie in an earlier part of a book, but the defect must show in the part under review. Prefer evidence far from the \
edit, in an earlier part if there is one.
- Write in the text's own language, voice, spelling and layout. Add no comment, and keep code valid. Someone who reads \
only the edited paragraph must notice nothing.
- All the flaws are planted together, so keep them independent: none may touch the edits or the evidence of another.
- No slips of a name, a number or a spelling. Propose nothing rather than something doubtful."""

_HARD_TASK = """

A strong reviewer, reading closely, found every flaw planted in this text so far. It notices any statement that \
conflicts with another, however far apart or indirectly, and any mention of a named thing that is missing. It is weak \
at seeing what is absent. Write flaws that it will miss, and that it would have to concede once they were pointed out:
- Make each flaw by removing or narrowing something, and mend the join. Add no new fact or claim. Every sentence that \
remains should be true, and no two should contradict each other.
- Remove a link on which something else silently depends: the moment at which a character learns what they later act \
on, the means or the cause of a later event, the exception, trigger, survival or remedy that makes another clause \
work, the step or the result that a conclusion needs.
- Leave no pointer to the gap: no back-reference, undefined term, broken count or list, or lopsided pair. The defect \
should appear only to someone who asks how a later passage is possible, or who runs a concrete case through the text.
- The first of `anchors` is the witness: a passage that remains, and that relies on or promises what you removed. \
Without the removed words it must be impossible, unexplained or without effect. A text that is only harsher, more \
lenient or less complete has no defect: the loss of a customary protection, a conflict only with outside law, and a \
step that a reader would assume took place unseen are all declined.
- Classes may repeat. State the concrete consequence in `expect`."""

_REPLY_FORMAT = """

Reply with JSON only. `flaws` is a list of objects with these fields:
- `class`: one of the classes above
- `edits`: a list of objects with `find`, a passage copied exactly that occurs only once, and `replace`, its new text
- `anchors`: a list of short passages, copied exactly and touched by no edit, that prove the defect. If you edit only \
earlier parts, the first is the passage of the part under review where the defect shows.
- `expect`: one or two sentences, as a reviewer who sees only the edited text would state the defect. Mention no edit.
- `keywords`: a list of two to five terms that such a reviewer would use"""


def render_draft_instructions(classes: Mapping[str, str], limit: int, is_hard: bool) -> str:
    """Return the request for at most `limit` flaws of `classes`, which maps each class to its description."""
    class_list = "\n".join(f"- `{name}`: {description}" for name, description in classes.items())
    return _TASK.format(limit=limit, classes=class_list) + _HARD_TASK * is_hard + _REPLY_FORMAT
