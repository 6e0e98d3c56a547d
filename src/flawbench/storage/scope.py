"""The files and flaw classes that a reviewer is evaluated on."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from flawbench.core.records import Item, Record


class Scope(Record, frozen=True, omit_defaults=True):
    """File globs of the model (`model_files`) and of the lens (`files`), and flaw classes. Empty means all."""

    model_files: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()

    @property
    def globs(self) -> tuple[str, ...]:
        return self.model_files + self.files

    def covers_file(self, path: str, document_name: str) -> bool:
        """Return whether `path` or `document_name` matches both the model's globs and the lens's globs."""
        return all(matches_globs(globs, path, document_name) for globs in (self.model_files, self.files))

    def covers_item(self, item: Item) -> bool:
        # The source of a diff item ends with the flawed file's repository path, and need not be its first document.
        return self.covers_file(item.source, item.source if item.pull_request else item.documents[0].name)

    def covers_class(self, flaw_class: str) -> bool:
        return not self.classes or slugify_name(flaw_class) in map(slugify_name, self.classes)


def matches_globs(globs: Sequence[str], *paths: str) -> bool:
    """Return whether `globs` is empty, or one glob matches the trailing segments of one of `paths`, ignoring case."""
    suffixes = [
        "/".join(segments[index:]) for path in paths for segments in [path.split("/")] for index in range(len(segments))
    ]
    # In fnmatch `*` also matches `/`, so `**/` expands to `*/` (one or more directories) and to "" (none).
    patterns = [glob.lower().replace("**/", expansion) for glob in globs for expansion in ("*/", "")]
    return not globs or any(fnmatchcase(suffix.lower(), pattern) for pattern in patterns for suffix in suffixes)


def slugify_name(name: str) -> str:
    """Return `name` in lowercase, with each run of non-alphanumeric characters replaced by a hyphen."""
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")
