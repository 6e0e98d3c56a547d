"""Selects real commits with no known fix as controls, and hides operator flaws in the lines that they add."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice
from random import Random

from msgspec.structs import replace

from flawbench.core.files import compute_digest
from flawbench.core.records import Document, Flaw, KeyFile, Record
from flawbench.core.unified_diff import count_changed_lines, diff_line_spans, diff_lines
from flawbench.dataset.edits import Splice, apply_splices, resolve_edit
from flawbench.dataset.items import read_documents
from flawbench.dataset.settings import Settings
from flawbench.inference.prompts import MAX_SHOWN_CHARACTERS
from flawbench.planting.ci_checks import create_commit_checks
from flawbench.planting.history.changes import UnusableChangeError, create_change_key, stage_change
from flawbench.planting.history.classification import is_corrective
from flawbench.planting.history.mining import MinedHistory
from flawbench.planting.manifest import Manifest
from flawbench.planting.operators.base import is_within_regions
from flawbench.repository.history import Commit

_MIN_CODE_LINES = 4
_MAX_ATTEMPTS = 6  # commits tried for each control, before one without a flaw is accepted
_DISTANCE_NOISE = 0.3  # lets the seed choose among similar commits


class _Profile(Record, frozen=True):
    """What a reviewer can tell about a change without reading its code."""

    line_count: int
    paths: frozenset[str]
    is_corrective: bool

    def compute_distance(self, other: _Profile) -> float:
        return (
            abs(math.log((self.line_count + 1) / (other.line_count + 1)))
            + abs(math.log(len(self.paths) / len(other.paths))) / 2
            + self.paths.isdisjoint(other.paths) / 2
            + (self.is_corrective != other.is_corrective) / 2
        )


def is_hidden_in_change(document: Document, flaw: Flaw) -> bool:
    """Return whether `flaw` edits only lines that the change to `document` adds, and leaves its hunks in place."""
    assert document.change
    old_text = document.change.old_text
    splices = [resolve_edit(document.text, edit, document.name, False) for edit in flaw.edits]
    variant_text = apply_splices(document.text, splices)
    added_spans = [new for _, new in diff_line_spans(old_text, document.text)]
    line_changes = [Splice(old, "") for old, _ in diff_line_spans(document.text, variant_text)]
    return is_within_regions(line_changes, added_spans) and [old for old, _ in diff_lines(old_text, variant_text)] == [
        old for old, _ in diff_lines(old_text, document.text)
    ]


class CleanCommitSelector:
    """Draws commits that resemble the real bugs of the bench in size, paths and title."""

    def __init__(
        self, manifest: Manifest, settings: Settings, mined: MinedHistory, seed: int, flaws_per_commit: int
    ) -> None:
        self._settings = settings
        self._manifest, self._mined, self._seed, self._flaws_per_commit = manifest, mined, seed, flaws_per_commit
        self._rng = Random(seed)
        self._flaw_counts_by_kind = Counter(flaw.kind for key in manifest.keys.values() for flaw in key.flaws)
        used_hashes = {
            key.pull_request.commit[:12]
            for key in manifest.keys.values()
            if key.pull_request and key.pull_request.commit
        }
        # The commit that fixed a planted bug shows its answer.
        used_hashes |= {
            (flaw.origin or "").removeprefix("commit:") for key in manifest.keys.values() for flaw in key.flaws
        }
        self._candidates = {
            commit.hash: (commit, self._profile_commit(commit))
            for commit in mined.history.changes
            if commit.hash[:12] not in used_hashes and self._is_candidate(commit)
        }

    def _is_candidate(self, commit: Commit) -> bool:
        repository = self._mined.repository
        try:
            repository.check_reviewable(commit)
        except UnusableChangeError:
            return False
        return sum(file.changed_line_count for file in repository.list_product_files(commit)) >= _MIN_CODE_LINES

    def _profile_commit(self, commit: Commit) -> _Profile:
        repository = self._mined.repository
        paths = frozenset(file.path for file in commit.files if repository.is_shown(file.path))
        return _Profile(repository.count_shown_lines(commit), paths, is_corrective(commit.title))

    def _profile_key(self, key: KeyFile) -> _Profile:
        documents = [document for document in read_documents(key, self._manifest.read_file) if document.change]
        line_count = sum(
            count_changed_lines(document.change.old_text, document.text) for document in documents if document.change
        )
        title = key.pull_request.title if key.pull_request else ""
        return _Profile(line_count, frozenset(document.name for document in documents), is_corrective(title))

    def stage_commits(self, bug_keys: Sequence[KeyFile], count: int, advance: Callable[[str], None]) -> list[KeyFile]:
        """Stage up to `count` commits, each matched to one of `bug_keys`, and return their keys.

        Without `bug_keys` the draw is uniform over commits, so each file is as frequent as its changes are.
        """
        profiles = [self._profile_key(key) for key in bug_keys] or [profile for _, profile in self._candidates.values()]
        keys = []
        for profile in islice(cycle(self._rng.sample(profiles, len(profiles))), count):
            chosen = None
            for commit, documents in islice(self._iter_clean_commits(profile), _MAX_ATTEMPTS):
                source_name, flaws = self._select_flaws(commit, documents)
                if flaws or not chosen:
                    chosen = commit, documents, source_name, flaws
                if flaws:
                    break
            if not chosen:
                break
            commit, documents, source_name, flaws = chosen
            del self._candidates[commit.hash]
            key, texts = create_change_key(f"commit-{commit.hash[:7]}", documents, source_name)
            try:
                comment = f"The sources are the commit {commit.hash[:12]}, which has no known fix."
                stage_change(self._manifest, key := replace(key, flaws=flaws), texts, comment)
            except UnusableChangeError:
                continue
            self._flaw_counts_by_kind.update(flaw.kind for flaw in flaws)
            keys.append(key)
            advance("")
        return keys

    def _iter_clean_commits(self, target: _Profile) -> Iterator[tuple[Commit, list[Document]]]:
        """Yield the commits that no later fix touched, nearest to `target` first."""
        repository = self._mined.repository
        for commit, _ in sorted(
            self._candidates.values(),
            key=lambda pair: target.compute_distance(pair[1]) + _DISTANCE_NOISE * self._rng.random(),
        ):
            try:
                documents = repository.read_documents(commit)
            except UnusableChangeError:
                documents = []
            has_code = any(repository.is_product_code(document.name) for document in documents)
            if has_code and not self._mined.find_later_fixes(documents, commit):
                yield commit, documents
            else:
                del self._candidates[commit.hash]

    def _select_flaws(self, commit: Commit, documents: Sequence[Document]) -> tuple[str, tuple[Flaw, ...]]:
        """Return the name of one code file and the flaws to hide in it, of the classes that the bench has fewest of."""
        rng = Random(compute_digest(commit.hash, self._seed))
        code_documents = [document for document in documents if self._mined.repository.is_product_code(document.name)]
        for document in rng.sample(code_documents, len(code_documents)):
            proposed = {flaw.id: flaw for flaw in _iter_operator_flaws(document, code_documents, rng)}
            flaws = [flaw for flaw in proposed.values() if is_hidden_in_change(document, flaw)]
            if flaws := sorted(flaws, key=lambda flaw: self._flaw_counts_by_kind[flaw.kind]):
                path, count = self._mined.repository.directory / document.name, self._flaws_per_commit
                checks = create_commit_checks(self._manifest.root, self._settings, path, document.text, commit.hash)
                return document.name, checks.select_flaws(flaws, count) if checks else tuple(flaws[:count])
        return code_documents[0].name, ()


def _iter_operator_flaws(document: Document, changed_documents: Sequence[Document], rng: Random) -> Iterator[Flaw]:
    from flawbench.planting.operators import code
    from flawbench.planting.operators.code.cross_file import is_dependency, propose_cross_file_flaws
    from flawbench.planting.operators.code.parsed import is_parser_installed

    if document.change and is_parser_installed():
        added_spans = [new for _, new in diff_line_spans(document.change.old_text, document.text)]
        yield from code.propose_flaws(document, rng, regions=added_spans).flaws
        for other in changed_documents:
            # The prompt shows only excerpts of a long file, which may omit the witness.
            if is_dependency(document, other.name) and len(other.text) <= MAX_SHOWN_CHARACTERS:
                yield from propose_cross_file_flaws(document, other, rng)
