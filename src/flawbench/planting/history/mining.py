"""`plant --history`: turns the best-evidenced fixes of a repository into flaws in the changes that introduced them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

from msgspec.structs import replace

from flawbench.core.code_outline import get_outline
from flawbench.core.records import Document, Edit, Flaw, KeyFile
from flawbench.core.unified_diff import diff_lines
from flawbench.dataset.provenance import DEFAULT_FIX_CLASS
from flawbench.documents.screening import contains_secret
from flawbench.planting.history import fix_key
from flawbench.planting.history.changes import Repository, UnusableChangeError, create_change_key, stage_change
from flawbench.planting.history.classification import Fix, FixIndex, is_corrective
from flawbench.planting.history.fixes import compute_splices
from flawbench.planting.history.tracing import BuggyChange, isolate_fix, trace_fix
from flawbench.planting.manifest import Manifest
from flawbench.planting.operators.base import build_edits
from flawbench.planting.options import FixDescription
from flawbench.repository import git
from flawbench.repository.history import Commit, History

CANDIDATES_PER_FLAW = 4  # the number of fixes that are traced for each one that is planted


class MinedHistory:
    """The history of one repository up to `head`, by default HEAD, with its fixes."""

    def __init__(self, repository: Repository, head: str | None = None) -> None:
        self.repository = repository
        self.history = History(repository.directory, head or git.resolve_commit(repository.directory, "HEAD"))
        self.decline_counts: Counter[str] = Counter()

    @cached_property
    def fix_index(self) -> FixIndex:
        return FixIndex(self.repository, self.history.changes)

    def find_later_fixes(self, documents: Sequence[Document], commit: Commit) -> list[str]:
        """Return the hashes of the corrective commits after `commit` that touch a line that `documents` add."""
        indices, hashes = self.history.indices, set()
        for document in documents:
            if document.change and self.repository.is_product_code(document.name):
                lines = get_outline(document.name, document.text).lines
                differences = diff_lines(document.change.old_text, document.text)
                added_lines = [line for _, new in differences for line in lines[new.start : new.end]]
                hashes |= {fix.hash for fix in self.fix_index.find_fixes_of_lines(document.name, added_lines)}
        return sorted(later for later in hashes if indices[later] > indices.get(commit.hash, len(indices)))

    def find_buggy_change(self, fix: Fix) -> BuggyChange:
        """Return the real change that introduced the bug of `fix`, or else one that adds the buggy functions."""
        try:
            change = trace_fix(self.repository, self.history, fix)
        except UnusableChangeError as error:
            self.decline_counts[str(error)] += 1
            change = isolate_fix(self.repository, fix)
        later_fixes = self.find_later_fixes(change.documents, change.commit or fix.commit)
        return replace(change, other_fixes=tuple(later for later in later_fixes if later != fix.commit.hash))

    def iter_buggy_changes(self, fixes: Sequence[Fix], advance: Callable[[str], None]) -> Iterator[BuggyChange]:
        for fix in fixes:
            try:
                yield self.find_buggy_change(fix)
            except UnusableChangeError:
                continue
            advance("")


def get_flaw_id(fix: Fix) -> str:
    return f"fix-{fix.commit.hash[:7]}"


def list_unplanted_fixes(manifest: Manifest, mined: MinedHistory) -> list[Fix]:
    """Return the fixes that no key of the bench has, best first."""
    planted_ids = {flaw.id for key in manifest.keys.values() for flaw in key.flaws}
    return [fix for fix in mined.fix_index.fixes if get_flaw_id(fix) not in planted_ids]


def _rank_change(change: BuggyChange) -> int:
    """Return a higher number for a change that more probably shows one real defect, and has a clean twin."""
    provenance_bonus = 0
    if change.commit:
        # A fix of a fix is often a second attempt at a defect that is older than both.
        provenance_bonus = 3 if change.is_new_code else -1 if is_corrective(change.commit.title) else 1
    return change.fix.score + provenance_bonus - bool(change.other_fixes)


def mine_changes(manifest: Manifest, mined: MinedHistory, count: int, advance: Callable[[str], None]) -> list[KeyFile]:
    """Stage up to `count` new real bugs as diff items, and return their keys."""
    changes = mined.iter_buggy_changes(list_unplanted_fixes(manifest, mined), advance)
    keys: list[KeyFile] = []
    while len(keys) < count and (candidates := list(islice(changes, CANDIDATES_PER_FLAW * count))):
        for change in sorted(candidates, key=_rank_change, reverse=True):
            try:
                if len(keys) < count:
                    keys.append(stage_buggy_change(manifest, mined.repository, change, FixDescription()))
            except UnusableChangeError:
                continue
    return keys


def stage_buggy_change(
    manifest: Manifest, repository: Repository, change: BuggyChange, description: FixDescription
) -> KeyFile:
    """Stage the twin of `change` as sources, with a key whose flaw removes the fix. Raises UnusableChangeError."""
    fix, buggy_texts = change.fix, {document.name: document.text for document in change.documents}
    source_name = next(iter(change.fixed_texts))
    edits = tuple(
        Edit(edit.find, edit.replace, None if name == source_name else name)
        for name, fixed_text in change.fixed_texts.items()
        for edit in build_edits(fixed_text, compute_splices(fixed_text, buggy_texts[name]))
    )
    other_files = [file for file in fix.commit.files if not repository.is_product_code(file.path)]
    texts = repository.read_texts(other_files)
    key_input = fix_key.Fix(
        name=source_name,
        flawed_text="\n".join(buggy_texts[name] for name in change.fixed_texts),
        fixed_text="\n".join(change.fixed_texts.values()),
        message="" if contains_secret(fix.commit.message.encode()) else fix.commit.message,
        other_changes={
            file.path: (texts.get(file.old_blob, ""), text)
            for file in other_files
            if (text := texts.get(file.new_blob)) and not contains_secret(text.encode())
        },
    )
    flaw = Flaw(id=get_flaw_id(fix), kind=DEFAULT_FIX_CLASS, origin=f"commit:{fix.commit.hash[:12]}", edits=edits)
    twin = [
        replace(document, text=change.fixed_texts.get(document.name, document.text)) for document in change.documents
    ]
    key, files = create_change_key(flaw.id, twin, source_name)
    assert key.pull_request
    key = replace(
        key,
        flaws=(fix_key.derive_fix_key(flaw, key_input, description),),
        pull_request=replace(key.pull_request, other_fixes=tuple(other[:12] for other in change.other_fixes)),
    )
    # Two bugs in one change would share a variant, and count one review as two.
    if duplicate := next((other for other in manifest.keys.values() if _is_same_change(key, other)), None):
        raise UnusableChangeError(f"is already in {duplicate.path}")
    origin = (
        f"{change.commit.hash[:12]}, which introduced the bug" if change.commit else "the buggy code, as an addition"
    )
    stage_change(
        manifest, key, files, f"The variant is {origin}. The sources also have the fix {fix.commit.hash[:12]}."
    )
    return key


def _is_same_change(key: KeyFile, other: KeyFile) -> bool:
    """Return whether both keys show one commit, or both add the same functions to the same file."""
    if not (key.pull_request and other.pull_request and key.pull_request.title == other.pull_request.title):
        return False
    if key.pull_request.commit == key.pull_request.base:
        return key.changed_files[0].path == other.changed_files[0].path
    return key.pull_request.commit == other.pull_request.commit
