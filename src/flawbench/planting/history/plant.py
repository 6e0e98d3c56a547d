"""The planting commands that read git history: `--history`, `--commit`, and `plant` in a bench of pull requests."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from flawbench.core.errors import BenchError
from flawbench.core.formatting import format_count, truncate_lines
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import KeyFile
from flawbench.dataset.keys import KEYS_DIRECTORY
from flawbench.dataset.provenance import is_real_fix
from flawbench.dataset.settings import Settings
from flawbench.planting.ci_checks import format_ci_outcomes
from flawbench.planting.history.changes import UnusableChangeError, find_repositories
from flawbench.planting.history.classification import FixIndex, read_fix
from flawbench.planting.history.clean_commits import CleanCommitSelector
from flawbench.planting.history.fixes import find_commit_repository, plant_commit, update_existing_fix
from flawbench.planting.history.mining import (
    CANDIDATES_PER_FLAW,
    MinedHistory,
    get_flaw_id,
    list_unplanted_fixes,
    mine_changes,
    stage_buggy_change,
)
from flawbench.planting.manifest import Manifest
from flawbench.planting.options import FixDescription, PlantResult, SamplingOptions
from flawbench.repository import git
from flawbench.repository.history import History, read_commit

_DESCRIBE_ADVICE = "The answer keys come from commit messages. `flawbench plant --describe MODEL` writes better ones."


def _is_real_bug(key: KeyFile) -> bool:
    return any(map(is_real_fix, key.flaws))


def _split_evenly(count: int, part_count: int, index: int) -> int:
    """Return the share of the remaining `count` for part `index`, so that later parts make up any shortfall."""
    return max(-(-count // (part_count - index)), 0)


def _mine_repositories(
    manifest: Manifest, histories: Sequence[MinedHistory], count: int, reporter: ProgressReporter
) -> list[KeyFile]:
    keys: list[KeyFile] = []
    for index, mined in enumerate(histories):
        if share := _split_evenly(count - len(keys), len(histories), index):
            with reporter.track_progress("Tracing fixes", CANDIDATES_PER_FLAW * share) as advance:
                keys += mine_changes(manifest, mined, share, advance)
    return keys


def _format_bugs(keys: Sequence[KeyFile], histories: Sequence[MinedHistory]) -> list[str]:
    fix_count = sum(len(mined.fix_index.fixes) for mined in histories)
    change_count = sum(len(mined.history.changes) for mined in histories)
    lines = [
        f"Mined {format_count(len(keys), 'real bug')} from {format_count(fix_count, 'fix', 'fixes')} "
        f"in {format_count(change_count, 'change')}.",
        *truncate_lines(
            f"  {flaw.id}: {flaw.expect.partition('. ')[0].rstrip('.'):.100}" for key in keys for flaw in key.flaws
        ),
    ]
    pull_requests = [key.pull_request for key in keys if key.pull_request]
    if isolated_count := sum(pull_request.commit == pull_request.base for pull_request in pull_requests):
        lines.append(
            f"For {isolated_count} of them, no reviewable commit was found that introduced the bug, so reviewers see"
            " a diff that adds the buggy code."
        )
    if unclean_count := sum(bool(pull_request.other_fixes) for pull_request in pull_requests):
        lines.append(f"For {unclean_count} of them, the code was fixed again later, so the first fix is not a control.")
    if any(git.is_shallow(mined.repository.directory) for mined in histories):
        lines.append("This clone is shallow. Run `git fetch --unshallow` to mine all of its history.")
    return [*lines, _DESCRIBE_ADVICE] if keys else lines


def plant_history(
    root: Path, settings: Settings, count: int, directory: Path | None, reporter: ProgressReporter
) -> PlantResult:
    """Mine fixes until the bench has `count` from commits, or the history has no more."""
    manifest = Manifest(root)
    histories = [MinedHistory(repository) for repository in find_repositories(root, settings, directory)]
    planted_count = _count_planted_commits(manifest)
    if planted_count >= count:
        return PlantResult((), (f"The bench already has {format_count(planted_count, 'real bug')}. Raise N for more.",))
    keys: list[KeyFile] = []
    if settings.plant.item_format == "diff":
        keys = _mine_repositories(manifest, histories, count - planted_count, reporter)
        manifest.save()
    else:
        fixes = [(fix, mined) for mined in histories for fix in list_unplanted_fixes(manifest, mined)]
        for fix, mined in sorted(fixes, key=lambda pair: -pair[0].score):
            if len(fix.files) == 1 and planted_count + len(keys) < count:
                path = next(file.path for file in fix.commit.files if file.old_path == fix.files[0].path)
                with suppress(BenchError):
                    arguments = fix.commit.hash, FixDescription(), mined.repository.directory, path, False
                    keys += plant_commit(root, settings, *arguments).keys
    if not keys and not planted_count:
        raise BenchError(*_format_bugs(keys, histories), "Name the fixes yourself, with `--commit SHA`.")
    return PlantResult(tuple(keys), tuple(_format_bugs(keys, histories)))


def _count_planted_commits(manifest: Manifest) -> int:
    return sum((flaw.origin or "").startswith("commit:") for key in manifest.keys.values() for flaw in key.flaws)


def plant_pull_requests(
    root: Path,
    settings: Settings,
    options: SamplingOptions,
    reporter: ProgressReporter,
    manifest: Manifest | None = None,
) -> PlantResult:
    """Fill a bench of diff items with real bugs, and with commits that are controls and hide operator flaws."""
    if options.add or options.only:
        raise BenchError('With `item_format = "diff"` the sources are commits. Select paths under [[sources]] instead.')
    manifest = manifest or Manifest(root)
    histories = [MinedHistory(repository) for repository in find_repositories(root, settings)]
    stored_recipe = [
        manifest.resolve_setting(name, None, value)
        for name, value in (("seed", settings.seed), ("flaws", settings.plant.flaws))
    ]
    seed = manifest.resolve_setting("seed", options.seed, settings.seed)
    flaws_per_commit = manifest.resolve_setting("flaws", options.flaws, settings.plant.flaws)
    commit_count = manifest.resolve_setting("sources", options.sources, settings.plant.sources)
    bug_keys = _mine_repositories(
        manifest, histories, settings.plant.history - _count_planted_commits(manifest), reporter
    )

    def remove_clean_commits() -> None:
        for key in list(manifest.keys.values()):
            if key.pull_request and not _is_real_bug(key):
                manifest.remove_change_key(key)

    if not options.resample and stored_recipe != [seed, flaws_per_commit]:
        remove_clean_commits()
    # A selector excludes the commits that the bench has when it is created, so a resample draws others.
    selectors = [CleanCommitSelector(manifest, settings, mined, seed, flaws_per_commit) for mined in histories]
    if options.resample:
        remove_clean_commits()
    diff_keys = [key for key in manifest.keys.values() if key.pull_request]
    all_bug_keys = list(filter(_is_real_bug, diff_keys))
    remaining_count = (
        min(commit_count, sum(len(mined.history.changes) for mined in histories)) - len(diff_keys) + len(all_bug_keys)
    )
    clean_keys: list[KeyFile] = []
    with reporter.track_progress("Planting", max(remaining_count, 0)) as advance:
        for index, selector in enumerate(selectors):
            share = _split_evenly(remaining_count - len(clean_keys), len(selectors), index)
            clean_keys += selector.stage_commits(all_bug_keys, share, advance)
    lines = _format_bugs(bug_keys, histories) if bug_keys or not all_bug_keys else []
    if not any(key.flaws for key in manifest.keys.values()):
        raise BenchError(*lines, "Nothing was planted. Name a fix with `flawbench plant --commit SHA`.")
    manifest.save()
    if clean_keys:
        hidden_flaws = [flaw for key in clean_keys for flaw in key.flaws]
        lines.append(
            f"Added {format_count(len(clean_keys), 'commit')} with no known fix as controls, and hid "
            f"{format_count(len(hidden_flaws), 'flaw')} in copies of them with seed {seed}. "
            f"The keys are in {KEYS_DIRECTORY}/changes/."
        )
        lines += format_ci_outcomes(hidden_flaws)
        unchecked_count = sum(not flaw.ci for flaw in hidden_flaws)
        if unchecked_count and any(source_settings.checks for source_settings in settings.sources):
            lines.append(
                f"Not checked: {format_count(unchecked_count, 'flaw')}, where `checks` fails on the unedited commit "
                "or does not cover the file."
            )
        if not hidden_flaws:
            lines.append("No operator applies, or ast-grep-py is not installed. `--draft MODEL` works in any language.")
    nothing_new = "Nothing new to plant. `--history N` mines more bugs, and `--sources N` adds more commits."
    return PlantResult((*bug_keys, *clean_keys), tuple(lines or [nothing_new]))


def plant_commits(
    root: Path,
    settings: Settings,
    revisions: Sequence[str],
    description: FixDescription,
    directory: Path | None,
    file: str | None,
    include_context: bool,
) -> PlantResult:
    """Plant each of `revisions`: a commit, whatever its message says, or the fixes in a range `A..B`.

    An unknown revision plants nothing. After that, a commit that is refused does not stop the others.
    """
    is_diff_format = settings.plant.item_format == "diff"
    if is_diff_format and (file or include_context):
        raise BenchError('`--file` and `--context` do not apply with `item_format = "diff"`: every file is shown.')
    commits: dict[str, tuple[str, Path]] = {}  # from the hash to its name in messages and its repository
    lines: list[str] = []
    for revision in revisions:
        start, is_range, end = revision.partition("..")
        repository_directory = directory or find_commit_repository(root, settings, end or start or "HEAD")
        if is_range:
            hashes, message = _list_fixes_in_range(root, settings, repository_directory, start, end)
            commits |= {commit_hash: (commit_hash[:7], repository_directory) for commit_hash in hashes}
            lines.append(f"{revision}: {message}")
        else:
            commits[git.resolve_commit(repository_directory, revision)] = revision, repository_directory
    keys: list[KeyFile] = []
    refusals: list[str] = []
    refusal_count, histories = 0, dict[Path, MinedHistory]()
    for name, repository_directory in commits.values():
        try:
            if is_diff_format:
                result = _plant_change(root, settings, name, description, repository_directory, histories)
            else:
                result = plant_commit(root, settings, name, description, repository_directory, file, include_context)
        except BenchError as error:
            refusals += error.problems
            refusal_count += 1
        else:
            keys += result.keys
            lines += result.lines
    if refusal_count == len(commits):
        raise BenchError(*lines, *refusals)
    return PlantResult(tuple(keys), (*lines, *refusals), refusal_count)


def _list_fixes_in_range(
    root: Path, settings: Settings, directory: Path, start: str, end: str
) -> tuple[list[str], str]:
    """Return the hashes of the fixes after `start` up to `end`, oldest first, and a sentence that counts them."""
    (repository,) = find_repositories(root, settings, directory)
    start_hash, end_hash = (git.resolve_commit(directory, revision or "HEAD") for revision in (start, end))
    history = History(repository.directory, end_hash, excluded_ancestor=start_hash)
    hashes = sorted(
        (fix.commit.hash for fix in FixIndex(repository, history.changes).fixes), key=history.indices.__getitem__
    )
    message = f"{format_count(len(hashes), 'bug fix', 'bug fixes')} in {format_count(len(history.changes), 'change')}."
    return hashes, message + " Name a commit on its own to plant it regardless." * (len(hashes) < len(history.changes))


def _plant_change(
    root: Path,
    settings: Settings,
    revision: str,
    description: FixDescription,
    directory: Path,
    histories: dict[Path, MinedHistory],
) -> PlantResult:
    """Plant the fix `revision` as a diff item. `histories` caches the history of each directory."""
    manifest, commit = Manifest(root), read_commit(directory, git.resolve_commit(directory, revision))
    if directory not in histories:
        histories[directory] = MinedHistory(find_repositories(root, settings, directory)[0])
    mined = histories[directory]
    if commit.hash not in mined.history.indices:
        mined = MinedHistory(mined.repository, commit.hash)
    fix = read_fix(mined.repository, commit)
    if not (commit.parents and fix.files):
        raise BenchError(f"{revision} changes no behaviour of the code under [[sources]]: no flaw to plant.")
    for key in manifest.keys.values():
        if existing_flaw := next((flaw for flaw in key.flaws if flaw.id == get_flaw_id(fix)), None):
            return update_existing_fix(manifest, key, existing_flaw, description)
    try:
        change = mined.find_buggy_change(fix)
        # A commit that was taken for clean now has a known fix.
        for key in list(manifest.keys.values()):
            is_same_commit = key.pull_request and change.commit and key.pull_request.commit == change.commit.hash
            if is_same_commit and not _is_real_bug(key):
                manifest.remove_change_key(key)
        key = stage_buggy_change(manifest, mined.repository, change, description)
    except UnusableChangeError as error:
        raise BenchError(f"{revision} cannot become a diff item: the change with its bug {error}.") from error
    manifest.save()
    shown = f"{change.commit.hash[:7]}, which introduced the bug" if change.commit else "the addition of the buggy code"
    return PlantResult(
        (key,), (f"Wrote {key.path}. Reviewers see {shown}.", *[_DESCRIBE_ADVICE] * (not description.expect))
    )
