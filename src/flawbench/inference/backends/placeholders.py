"""The placeholders of commands and endpoints, and the files and checkout that they refer to."""

import asyncio
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from flawbench.core.errors import BenchError, suggest_value
from flawbench.core.languages import is_prose
from flawbench.core.records import Document, FileChange, Item, PullRequest
from flawbench.core.unified_diff import render_patch
from flawbench.dataset.keys import KEYS_DIRECTORY
from flawbench.dataset.settings import SETTINGS_FILE
from flawbench.documents.screening import SECRET, get_name_skip_reason, is_test_file
from flawbench.inference.backends import FatalError
from flawbench.inference.backends.isolation import BENCH_DATA
from flawbench.repository.checkouts import Tree, create_checkout, overlay_texts, read_tree, resolve_repository
from flawbench.storage.labels import LABELS_FILE
from flawbench.storage.scope import matches_globs

CHECKOUT_PLACEHOLDERS = frozenset({"repo", "base"})
CHANGE_PLACEHOLDERS = ("diff", "path", *sorted(CHECKOUT_PLACEHOLDERS))

# `${name}` belongs to a shell or to JavaScript.
_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")


def find_placeholders(templates: Iterable[str], valid_names: Collection[str], location: str) -> set[str]:
    """Return the `valid_names` that `templates` use. Raise BenchError for an unknown placeholder.

    Within a script or a sentence, other words in braces are text unless they resemble a valid name.
    """
    names = set()
    for template in templates:
        for name in _PLACEHOLDER.findall(template):
            if name in valid_names:
                names.add(name)
            elif not re.search(r"[\s(]", template) or (
                get_close_matches(name.lower(), valid_names, cutoff=0.85) and not re.search(r"""\bf["']""", template)
            ):
                raise BenchError(f"{location}: unknown placeholder {{{name}}}. {suggest_value(name, valid_names)}")
    return names


def substitute_placeholders(template: str, values: Mapping[str, str]) -> str:
    """Substitute `values` into `template` in one pass, so that placeholders inside the values are preserved."""
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), template)


def list_changed_documents(item: Item) -> Sequence[Document]:
    """Return the changed files of `item`. A file item counts as the addition of its primary document."""
    if item.pull_request:
        return item.reviewed_documents
    return [replace(item.primary_document, change=FileChange(PullRequest(""), None, ""))]


def list_target_documents(item: Item, globs: Sequence[str]) -> list[Document]:
    """Return the documents that `{file}` and `{path}` name: the changed code that matches `globs`, with tests last."""
    documents = [
        document
        for document in item.reviewed_documents
        if matches_globs(globs, document.name) and (globs or not is_prose(document.name))
    ]
    return sorted(documents or item.reviewed_documents, key=lambda document: is_test_file(document.name))


def render_item_patch(item: Item) -> str:
    return render_patch(list_changed_documents(item))


def get_document_path(document: Document, directory: Path) -> Path:
    return directory.joinpath(*(part for part in PurePosixPath(document.name).parts if part not in ("/", "..")))


def write_documents(item: Item, directory: Path) -> None:
    """Write each document of `item` under `directory`, at its name."""
    # The first document is written last, so that it overwrites a context document of the same name.
    for document in reversed(item.documents):
        path = get_document_path(document, directory)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(document.text.encode(errors="replace"))


async def check_out_item(root: Path, item: Item, directory: Path) -> str:
    """Create a checkout of `item` in `directory`, and return its base commit. Raises FatalError if that fails.

    Without a repository in its key, the checkout has only the item's own files.
    """
    try:
        return await asyncio.to_thread(_create_item_checkout, root, item, directory)
    except BenchError as error:
        raise FatalError(str(error)) from error


def _create_item_checkout(root: Path, item: Item, directory: Path) -> str:
    documents, pull_request = list_changed_documents(item), item.pull_request or PullRequest("")
    context = {document.name: document.text for document in item.documents[len(documents) :]}
    old_texts: dict[str, str | None] = {document.name: None for document in documents}
    old_texts |= {
        change.old_path: change.old_text
        for change in (document.change for document in documents)
        if change and change.old_path
    }
    new_texts = dict.fromkeys(old_texts) | {document.name: document.text for document in documents}
    base_tree = head_tree = overlay_texts({}, context)
    if repository := resolve_repository(root, pull_request):
        base_tree = _read_tree_without_bench(repository, str(pull_request.base))
        head_tree = _read_tree_without_bench(repository, str(pull_request.commit))
    trees = overlay_texts(base_tree, old_texts), overlay_texts(head_tree, new_texts)
    return create_checkout(directory, *trees, pull_request.title)


def _read_tree_without_bench(repository: Path, commit: str) -> Tree:
    """Return the files of `commit` without secrets files, and without the data of any bench that it contains."""
    tree = read_tree(repository, commit, lambda path: get_name_skip_reason(PurePosixPath(path).name, True) == SECRET)
    bench_prefixes = {
        prefix
        for prefix, separator, name in (path.rpartition(f"{KEYS_DIRECTORY}/") for path in tree)
        if separator and name.endswith(".toml") and prefix[-1:] in ("", "/")
    }
    excluded = tuple(
        f"{prefix}{name}/" for prefix in bench_prefixes for name in (*BENCH_DATA, SETTINGS_FILE, LABELS_FILE)
    )
    return {path: entry for path, entry in tree.items() if not f"{path}/".startswith(excluded)}
