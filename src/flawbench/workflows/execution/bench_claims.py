"""Execution of findings on bench items, in the projects that their sources came from."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from flawbench.core.errors import BenchError
from flawbench.core.files import read_text
from flawbench.core.records import Document, Finding, Item, KeyFile
from flawbench.dataset.settings import load_settings
from flawbench.inference.runner import Runner
from flawbench.planting.history.fixes import find_commit_repository
from flawbench.planting.manifest import Manifest
from flawbench.planting.originals import OriginalIndex
from flawbench.repository import git
from flawbench.repository.checkouts import resolve_repository
from flawbench.scoring.deduplication import LocatedFinding, make_located_finding
from flawbench.scoring.diff_location import find_document
from flawbench.scoring.quote_location import QuoteLocator
from flawbench.workflows.execution.result import ExecutionResult
from flawbench.workflows.execution.workflow import Claim, execute_claims
from flawbench.workflows.execution.workspace import Project, find_configured_test


def execute_bench_findings(
    root: Path, keys: Sequence[KeyFile], runner: Runner, model: str, findings: Sequence[tuple[Item, Finding]]
) -> list[ExecutionResult]:
    """Return the result of executing each of `findings`, in order. `model` writes the tests."""
    builder = _ClaimBuilder(root, keys)
    return execute_claims(runner, model, [builder.build_claim(item, finding) for item, finding in findings])


class _ClaimBuilder:
    def __init__(self, root: Path, keys: Sequence[KeyFile]) -> None:
        self._root, self._settings, self._manifest = root, load_settings(root), Manifest(root)
        # A key with a test command takes precedence over the other keys of its source.
        self._keys = {key.source: key for key in sorted(keys, key=lambda key: bool(key.test))}

    @cached_property
    def _originals(self) -> OriginalIndex:
        return OriginalIndex(self._manifest, self._settings)

    def build_claim(self, item: Item, finding: Finding) -> Claim:
        # The request shows no line number, so a finding that has only one gets that line as its quote.
        key, located = self._keys[item.source], make_located_finding(finding, QuoteLocator(item))
        if item.pull_request:
            return self._build_change_claim(key, item, located)
        document, project = self._find_commit_project(key, item) or self._find_directory_project(key, item)
        return Claim(document, located.finding, project)

    def _build_change_claim(self, key: KeyFile, item: Item, located: LocatedFinding) -> Claim:
        """Use the changed file that `located` quotes or names, in the repository as the change leaves it."""
        assert item.pull_request
        finding = located.finding
        named = [entry[0]] if finding.file and (entry := find_document(item, finding.file)) else []
        quoted = [item.resolve_location(span).document for span in located.spans]
        candidates = (*(document for document in named if document in quoted), *quoted, *named)
        document = next((document for document in candidates if document.change), item.primary_document)
        repository = resolve_repository(self._root, item.pull_request)
        test = key.test or (self._get_test(repository, document.name) if repository else ())
        texts = tuple((changed.name, changed.text) for changed in item.reviewed_documents)
        project = Project(repository and repository.resolve(), test, item.pull_request.commit, texts)
        return Claim(Document(Path(document.name).name, document.text, document.name), finding, project)

    def _find_commit_project(self, key: KeyFile, item: Item) -> tuple[Document, Project] | None:
        """Return the repository at the fix that `key` was planted from, if it is available."""
        prefix, _, commit = next((flaw.origin for flaw in key.flaws if flaw.origin), "").partition(":")
        if prefix == "commit" and not key.test:
            with suppress(BenchError):
                repository = git.get_repository_root(find_commit_repository(self._root, self._settings, commit))
                commit = git.resolve_commit(repository, commit)
                paths = [entry.path for entry in git.list_tree(repository, commit)]
                if path := max((path for path in paths if key.source.endswith(f"/{path}")), key=len, default=None):
                    document = Document(item.primary_document.name, item.primary_document.text, path)
                    return document, Project(repository.resolve(), self._get_test(repository, path), commit)
        return None

    def _get_test(self, repository: Path, path: str) -> tuple[str, ...]:
        source = find_configured_test(self._root, self._settings, repository.resolve() / path)
        return source.test if source else ()

    def _find_directory_project(self, key: KeyFile, item: Item) -> tuple[Document, Project]:
        """Return the project that the source was sampled from, or else the `test_root` of `key`, or else the bench."""
        test_root, path, test = key.test_root or ".", key.test_path or key.source, key.test
        text, entry = item.primary_document.text, self._manifest.entries.get(item.source)
        if entry and not key.test and (original := self._originals.files.get(entry.original)):
            original_text, source_text = read_text(original.path), read_text(self._root / item.source)
            # A source that is one part of a long file is put back into that file.
            if not entry.title or original_text.count(source_text) == 1:
                test_root, path = self._originals.get_test_location(original)
                test = original.source_settings.test
                text = original_text.replace(source_text, text) if entry.title else text
        return Document(item.primary_document.name, text, path), Project((self._root / test_root).resolve(), test)
