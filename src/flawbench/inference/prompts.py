"""Prompt rendering. The documents come first, so that all lenses and repeats of an item share a cached prefix."""

from collections.abc import Sequence

from flawbench.core.languages import is_prose
from flawbench.core.records import Document, Item
from flawbench.core.tokens import estimate_tokens
from flawbench.core.unified_diff import DEFAULT_CONTEXT_LINES, render_file_diff
from flawbench.documents.books import select_earlier_chapters
from flawbench.documents.screening import is_test_file
from flawbench.inference.lenses import Lens

_CONTEXT_NOTE = (
    "The first document is the one under review. The others belong to the same work, before or after it; "
    "a fault that shows only between it and them counts.\n\n"
)


# Replies to diff items are stored by item id, so a change to this text or these limits must also change that id.
_PULL_REQUEST_NOTE = (
    "The document under review is this pull request. The files that follow its diff are shown as they are after it. "
    "Report the problems that the change introduces, including its consequences for unchanged lines, and none that "
    'was there before. Give each finding a "file" field with its path, and quote without the diff\'s + and - signs.\n\n'
)
# The same holds for the notes of book items.
_EARLIER_NOTE = (
    "The documents above are earlier parts of a book, in reading order. If their numbers do not start at 1, the parts "
    "before them are left out. The next part follows.\n\n"
)
_CHAPTER_NOTE = (
    "That part, {name}, is the one under review. Report only problems that show in it, including any conflict with "
    "the other documents, and anything that it relies on and they should have set up.\n\n"
)
MAX_SHOWN_CHARACTERS = 48_000  # a longer file appears only in the diff, with `_EXCERPT_CONTEXT_LINES` of context
_EXCERPT_CONTEXT_LINES = 60
_WINDOW_SHARE = 0.7  # the rest is for the lens, the reply and the error of the token estimate


def _render_document(document: Document) -> str:
    return f'<document name="{document.name}">\n{document.text}\n</document>\n\n'


def _render_pull_request(title: str, documents: Sequence[Document]) -> str:
    """Return the title, the diff and the changed code files. Tests and prose appear only in the diff."""
    file_diffs, blocks = [], []
    for document in documents:
        is_code = not is_prose(document.name) and not is_test_file(document.name)
        is_too_long = is_code and len(document.text) > MAX_SHOWN_CHARACTERS
        file_diffs.append(render_file_diff(document, _EXCERPT_CONTEXT_LINES if is_too_long else DEFAULT_CONTEXT_LINES))
        # The diff of a new file is already its whole text.
        if not document.change or (is_code and not is_too_long and document.change.old_path):
            blocks.append(_render_document(document))
    header = f"<pull_request>\n<title>{title}</title>\n<diff>\n{''.join(file_diffs)}</diff>\n</pull_request>\n\n"
    return header + "".join(blocks) + _PULL_REQUEST_NOTE


def _render_chapter(documents: Sequence[Document]) -> str:
    """Return the chapter last, so that all the items of a chapter, and of the next ones, share a cached prefix."""
    chapter, *others = documents
    earlier = "".join(_render_document(document) for document in others if document.is_earlier)
    context = "".join(_render_document(document) for document in others if not document.is_earlier)
    return context + earlier + _EARLIER_NOTE + _render_document(chapter) + _CHAPTER_NOTE.format(name=chapter.name)


def get_shared_prefix_length(documents_text: str) -> int:
    """Return the length of the earlier chapters at the start of `documents_text`, which other items repeat."""
    return max(0, documents_text.find(_EARLIER_NOTE))


def get_prefix_key(item: Item) -> object:
    """Return a value that is equal for the items whose prompts have a long prefix in common."""
    return item.earlier_documents or item.id


def render_item(item: Item, context_window: float | None) -> str:
    """Return the documents of `item`, with as many earlier chapters as fit in `context_window`."""
    return render_documents(fit_to_window(item.documents, context_window))


def fit_to_window(documents: Sequence[Document], context_window: float | None) -> Sequence[Document]:
    """Return `documents` without the oldest earlier chapters that leave too little of `context_window` for the rest."""
    earlier = [document for document in documents if document.is_earlier]
    if not earlier or not context_window:
        return documents
    required = [document for document in documents if not document.is_earlier]
    remaining_tokens = _WINDOW_SHARE * context_window - sum(estimate_tokens(document.text) for document in required)
    indices = select_earlier_chapters([document.text for document in earlier], len(earlier), int(remaining_tokens))
    return [*required, *earlier[indices.start :]]


def render_documents(documents: Sequence[Document]) -> str:
    """Return the first part of a prompt: `documents`, the first under review and the others as context."""
    if documents and (change := documents[0].change):
        return _render_pull_request(change.pull_request.title, documents)
    if any(document.is_earlier for document in documents):
        return _render_chapter(documents)
    return "".join(map(_render_document, documents)) + (_CONTEXT_NOTE if len(documents) > 1 else "")


def render_instructions(lens: Lens) -> str:
    """Return the second part of a prompt: the text and the reply format of `lens`."""
    return f"{lens.text}\n\n{lens.reply_format}".strip()


def render_prompt_file(documents: Sequence[Document], lens: Lens) -> str:
    """Return the whole prompt, as `export` writes it."""
    return render_documents(documents) + render_instructions(lens) + "\n"


def render_template(lens: Lens) -> str:
    """Return the prompt with placeholders for documents. It is hashed into the version id, so any edit changes that."""
    return render_documents(
        [Document("{name}", "{text}"), Document("{context name}", "{context}")]
    ) + render_instructions(lens)
