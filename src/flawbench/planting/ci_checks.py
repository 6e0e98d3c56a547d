"""Runs a team's own checks (types, lint, tests) on proposed flaws, to prefer those that CI would let through."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.records import Edit, Flaw, KeyFile
from flawbench.dataset.edits import apply_splices, resolve_edit
from flawbench.dataset.settings import SETTINGS_FILE, Settings
from flawbench.documents.discovery import resolve_path_pattern
from flawbench.planting.scratch_runs import resolve_test_root, run_in_copy

CHECK_TIMEOUT = 600.0  # seconds for one command
_MAX_CANDIDATES_PER_FLAW = 3  # bounds the number of check runs for a source


def format_ci_outcomes(flaws: Iterable[Flaw]) -> list[str]:
    """Return a line that counts the `flaws` that the checks miss and catch, or no line if none was checked."""
    counts = Counter(flaw.ci for flaw in flaws if flaw.ci)
    return [f"Your checks miss {counts['missed']} of these flaws and catch {counts['caught']}."] if counts else []


def create_commit_checks(root: Path, settings: Settings, path: Path, text: str, commit: str) -> CiChecks | None:
    """Return the checks of the first source that contains `path`, a file whose content in `commit` is `text`."""
    for source_settings in settings.sources:
        if not source_settings.checks:
            continue
        start, _ = resolve_path_pattern(source_settings.path, root.resolve())
        test_root = resolve_test_root(root.resolve(), source_settings)
        if path.is_relative_to(start) and path.is_relative_to(test_root):
            test_path = path.relative_to(test_root).as_posix()
            key = KeyFile(path=SETTINGS_FILE, source=test_path, test_root=str(test_root), test_path=test_path)
            return CiChecks(root, key, source_settings.checks, text, commit)
    return None


class CiChecks:
    """The `checks` of one source. `key` gives the tree to copy and the source's path in it, as for a proof.

    With `commit`, they run on that commit instead of the working tree.
    """

    def __init__(
        self, root: Path, key: KeyFile, commands: tuple[tuple[str, ...], ...], text: str, commit: str | None = None
    ) -> None:
        self._root, self._key, self._commands, self._text = root, key, commands, text
        self._commit = commit

    def select_flaws(self, candidates: Iterable[Flaw], count: int) -> tuple[Flaw, ...]:
        """Return up to `count` of `candidates` with `ci` set, those that pass every check first.

        If the checks fail on an unedited commit, as today's tools may on old code, `ci` stays unset.
        """
        missed: list[Flaw] = []
        caught: list[Flaw] = []
        candidates = iter(candidates)
        for flaw in islice(candidates, count * _MAX_CANDIDATES_PER_FLAW):
            if self._baseline_failure and self._commit:
                return (flaw, *islice(candidates, count - 1))
            if self._baseline_failure:
                raise BenchError(
                    f"{SETTINGS_FILE}: `checks` fails on the unedited {self._key.test_path}, so it cannot tell which "
                    f"flaws CI catches. Fix the command or `test_root`.\n{self._baseline_failure}"
                )
            if self._find_failure(flaw.edits):
                caught.append(replace(flaw, ci="caught"))
            else:
                missed.append(replace(flaw, ci="missed"))
            if len(missed) == count:
                break
        return tuple([*missed, *caught][:count])

    @cached_property
    def _baseline_failure(self) -> str | None:
        return self._find_failure(())

    def _find_failure(self, edits: tuple[Edit, ...]) -> str | None:
        """Return the output of the first check that fails with `edits` applied, or None."""
        splices = [resolve_edit(self._text, edit, self._key.source, False) for edit in edits]
        content = apply_splices(self._text, splices).encode()
        for command in self._commands:
            if failure := run_in_copy(self._root, self._key, command, content, CHECK_TIMEOUT, self._commit):
                return f"`{' '.join(command)}`: {failure}"
        return None
