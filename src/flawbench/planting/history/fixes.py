"""Conversion of a real fix to a flaw: the fixed text is the clean source, and the flaw's edits revert the fix."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path, PurePosixPath

from msgspec.structs import asdict, replace

from flawbench.core.code_outline import get_outline
from flawbench.core.diffs import count_common_prefix, count_common_suffix, diff_sequences
from flawbench.core.errors import BenchError, suggest_value
from flawbench.core.files import compute_digest, read_bytes, sanitize_filename
from flawbench.core.formatting import format_count, format_names
from flawbench.core.languages import is_prose
from flawbench.core.records import Edit, Flaw, KeyFile, Span
from flawbench.dataset.build import SOURCES_DIRECTORY
from flawbench.dataset.edits import Splice, apply_splices, resolve_edit
from flawbench.dataset.keys import update_flaw_table
from flawbench.dataset.provenance import DEFAULT_FIX_CLASS, KEY_FIELDS, is_derived, mark_derived
from flawbench.dataset.settings import Settings
from flawbench.documents import extract_text, get_text_path
from flawbench.documents.discovery import get_directory, resolve_path_pattern
from flawbench.documents.screening import contains_secret, get_content_skip_reason, get_name_skip_reason, is_test_file
from flawbench.planting.history.fix_key import Fix, derive_fix_key
from flawbench.planting.manifest import Manifest, get_key_path
from flawbench.planting.operators.base import build_edits
from flawbench.planting.options import FixDescription, PlantResult
from flawbench.repository import git
from flawbench.repository.history import read_commit

FIXES_DIRECTORY = f"{SOURCES_DIRECTORY}/fixes"
_DOCUMENTATION_PATH = re.compile(r"(?:^|/)(?:docs?/|readme|change|history|news|contributing)", re.IGNORECASE)
MAX_HUNKS = 40  # a larger diff is a rewrite, and a finding at any location would match it


def plant_pair(root: Path, flawed_path: Path, fixed_path: Path, description: FixDescription) -> PlantResult:
    """Write a key whose flaw turns the text at `fixed_path` into the text at `flawed_path`."""
    flawed_text, fixed_text = (
        _read_screened_text(read_bytes(path), str(path), is_explicit=True) for path in (flawed_path, fixed_path)
    )
    if flawed_text == fixed_text:
        raise BenchError(
            f"{flawed_path} and {fixed_path} have identical text. Pass the flawed file, then the fixed file."
        )
    # Both versions are shown under one name, and "good.py" would be a hint.
    neutral_name = ("document" if is_prose(fixed_path.name) else "main") + fixed_path.suffix
    name = fixed_path.name if flawed_path.name == fixed_path.name else neutral_name
    flaw = Flaw(id=f"pair-{compute_digest(flawed_text, fixed_text)[:7]}", kind=DEFAULT_FIX_CLASS, origin="pair")
    return _save_fix(root, flaw, Fix(name=name, flawed_text=flawed_text, fixed_text=fixed_text), {}, description)


def plant_commit(
    root: Path,
    settings: Settings,
    revision: str,
    description: FixDescription,
    repository: Path | None,
    file: str | None,
    include_context: bool,
) -> PlantResult:
    """Write a key whose flaw reverts the commit `revision` in one file.

    `file` selects that file; the default is the non-test code file with the most changed lines. With `include_context`,
    the commit's other non-test files become context.
    """
    directory = repository or find_commit_repository(root, settings, revision)
    commit = git.resolve_commit(directory, revision)
    try:
        parent = git.resolve_commit(directory, f"{commit}^")
    except BenchError as error:
        raise BenchError(f"{revision} has no parent commit. If this clone is shallow, fetch more history.") from error
    old_paths = {entry.path: entry.old_path for entry in read_commit(directory, commit).files if entry.new_blob}
    if file and (file := PurePosixPath(file.replace("\\", "/")).as_posix()) not in old_paths:
        raise BenchError(f"{revision} does not edit {file}. {suggest_value(file, old_paths)}")
    old_texts, new_texts, notes = {}, {}, []
    for path, old_path in old_paths.items():
        is_explicit = path == file
        try:
            text = _read_screened_text(git.read_file_at_commit(directory, commit, path), path, is_explicit)
            if old_path:
                old_text = _read_screened_text(git.read_file_at_commit(directory, parent, old_path), path, is_explicit)
                if old_text != text:
                    old_texts[path] = old_text
            new_texts[path] = text
        except BenchError as error:
            notes.append(f"Skipped {error}")
    if not old_texts or (file and file not in old_texts):
        reason = f"does not edit the text of {file}" if file else "does not edit any document or code file"
        hint = " `--file PATH` selects a file of any other type." * bool(notes and not file)
        raise BenchError(*notes, f"{revision} {reason}: no flaw to plant.{hint}")

    def rank_file(path: str) -> tuple[bool, bool, int]:
        changed_lines = set(old_texts[path].splitlines()) ^ set(new_texts[path].splitlines())
        return not is_test_file(path), not is_prose(path), len(changed_lines)

    flawed_path = file or max(old_texts, key=rank_file)
    if not file and _is_documentation_change(directory, commit, old_texts, new_texts):
        raise BenchError(
            f"{revision} changes only documentation or comments: no flaw to plant. "
            f"To plant it anyway, pass `--file {flawed_path}`."
        )
    if other_paths := [path for path in old_texts if path != flawed_path]:
        notes.append(
            f"The commit also edits {format_names(other_paths)}. `--file PATH` selects another as the flawed file."
        )
    # A test that was committed with the fix would reveal the flaw to the reviewer.
    context_texts = {path: text for path, text in new_texts.items() if include_context and not is_test_file(path)}
    if contains_secret((message := git.get_commit_message(directory, commit)).encode()):
        message = ""
        notes.append("The commit's message may hold a secret, so it was omitted from the key.")
    flaw = Flaw(id=f"fix-{commit[:7]}", kind=DEFAULT_FIX_CLASS, origin=f"commit:{commit[:12]}")
    other_changes = {
        path: (old_texts.get(path, ""), text)
        for path, text in new_texts.items()
        if path != flawed_path and (path in old_texts or not old_paths[path])
    }
    fix = Fix(
        name=flawed_path,
        flawed_text=old_texts[flawed_path],
        fixed_text=new_texts[flawed_path],
        message=message,
        other_changes=other_changes,
    )
    return _save_fix(root, flaw, fix, context_texts, description, notes)


def _is_documentation_change(
    directory: Path, commit: str, old_texts: Mapping[str, str], new_texts: Mapping[str, str]
) -> bool:
    """Return whether `commit` edits only comments, and the documentation of a project that has code."""

    def list_code_lines(path: str, text: str) -> list[str]:
        return list(filter(None, get_outline(path, text).lines))

    return all(
        _DOCUMENTATION_PATH.search(path)
        if is_prose(path)
        else list_code_lines(path, old_text) == list_code_lines(path, new_texts[path])
        for path, old_text in old_texts.items()
    ) and not all(is_prose(entry.path) for entry in git.list_tree(directory, commit))


def find_commit_repository(root: Path, settings: Settings, revision: str) -> Path:
    """Return the first source directory whose repository has `revision`, or else the bench's own repository."""
    for source_settings in settings.sources:
        with suppress(BenchError):
            start, _ = resolve_path_pattern(source_settings.path, root)
            git.resolve_commit(directory := get_directory(start), revision)
            return directory
    try:
        return git.get_repository_root(root)
    except BenchError as error:
        raise BenchError(
            f"Neither the bench nor its sources are in a git repository that has `{revision}`. "
            "Check the revision, or specify the repository with `--repo DIR`."
        ) from error


def _read_screened_text(data: bytes, location: str, is_explicit: bool) -> str:
    """Return the text of `data`. Raise BenchError if screening rejects the file at `location`."""
    name = PurePosixPath(location.replace("\\", "/")).name
    if reason := get_name_skip_reason(name, is_explicit) or get_content_skip_reason(name, data, is_explicit):
        raise BenchError(f"{location}: {reason}.")
    return extract_text(data, location)


def compute_splices(fixed_text: str, flawed_text: str) -> list[Splice]:
    """Return the splices that turn `fixed_text` into `flawed_text`.

    Each covers whole lines minus their common leading and trailing words, because a line of prose is a paragraph.
    """
    fixed_lines, flawed_lines = fixed_text.splitlines(keepends=True), flawed_text.splitlines(keepends=True)
    line_offsets = list(accumulate(map(len, fixed_lines), initial=0))
    changes = []
    for fixed_range, flawed_range in diff_sequences(fixed_lines, flawed_lines):
        start, end = line_offsets[fixed_range.start], line_offsets[fixed_range.end]
        old, new = fixed_text[start:end], "".join(flawed_lines[flawed_range.start : flawed_range.end])
        prefix_length = old.rfind(" ", 0, count_common_prefix(old, new)) + 1
        common_suffix = old[len(old) - count_common_suffix(old[prefix_length:], new[prefix_length:]) :]
        suffix_length = len(common_suffix) - len(common_suffix.split(" ")[0].split("\n")[0])
        replacement = new[prefix_length : len(new) - suffix_length]
        changes.append(Splice(Span(start + prefix_length, end - suffix_length), replacement))
    return changes


def _apply_edits(text: str, edits: Sequence[Edit]) -> str | None:
    """Return `text` with `edits` applied, or None if a `find` does not occur exactly once."""
    with suppress(BenchError):
        return apply_splices(text, [resolve_edit(text, edit, "", False) for edit in edits])
    return None


def update_existing_fix(manifest: Manifest, key: KeyFile, flaw: Flaw, description: FixDescription) -> PlantResult:
    """Apply `description` to the planted `flaw` of `key`. Raise BenchError if that would replace a user's value."""
    changes = {name: value for name, value in asdict(description).items() if value and value != getattr(flaw, name)}
    if not changes:
        return PlantResult((), (f"{key.path} already contains this fix.",))
    derived_fields = {field for field in KEY_FIELDS if is_derived(flaw, field)}
    changed_fields = {"class" if name == "kind" else name for name in changes}
    if flaw.excluded or changed_fields - derived_fields - (set() if flaw.rule else {"rule"}):
        raise BenchError(f"{key.path} already contains this fix. Edit it there, or delete it and plant again.")
    if "expect" in changes and "keywords" in derived_fields:
        changes.setdefault("keywords", ())  # derived keywords would dilute an `expect` that the user wrote
    updated = mark_derived(
        replace(flaw, **changes), (field for field in KEY_FIELDS if field in derived_fields - changed_fields)
    )
    manifest.stage_file(key.path, update_flaw_table(manifest.read_file(key.path).text, flaw, updated))
    manifest.save()
    message = f"{key.path} already contains this fix. Updated its {', '.join(sorted(changed_fields))}."
    return PlantResult(
        (replace(key, flaws=tuple(updated if entry is flaw else entry for entry in key.flaws)),), (message,)
    )


def _save_fix(
    root: Path,
    flaw: Flaw,
    fix: Fix,
    context_texts: Mapping[str, str],
    description: FixDescription,
    notes: Sequence[str] = (),
) -> PlantResult:
    """Save `flaw` with edits that revert `fix`. `context_texts` maps the paths of context files to their texts."""
    manifest = Manifest(root)
    name, flawed_text, fixed_text = fix.name, fix.flawed_text, fix.fixed_text
    files = {name: fixed_text, **context_texts}
    changes = compute_splices(fixed_text, flawed_text)
    if len(changes) > MAX_HUNKS:
        raise BenchError(f"{name}: {len(changes)} hunks differ, over the limit of {MAX_HUNKS}. Use a smaller fix.")
    flaw = derive_fix_key(replace(flaw, edits=build_edits(fixed_text, changes)), fix, description)
    for key in manifest.keys.values():
        # Compare the results: a key from an earlier release may express the same fix with other hunk boundaries.
        duplicates = (
            other
            for other in key.flaws
            if other.id == flaw.id
            and (other.edits == flaw.edits or _apply_edits(fixed_text, other.edits) == flawed_text)
        )
        if existing_flaw := next(duplicates, None):
            return update_existing_fix(manifest, key, existing_flaw, description)
    paths = []
    for path, text in files.items():
        path_parts = (part for part in PurePosixPath(path).parts if part not in ("..", "/"))
        preferred_path = PurePosixPath(FIXES_DIRECTORY, flaw.id, *path_parts)
        paths.append(manifest.allocate_path(sanitize_filename(str(get_text_path(preferred_path))), text))
        manifest.stage_file(paths[-1], text)
    key = KeyFile(
        path=manifest.allocate_path(get_key_path(flaw.id)), source=paths[0], context=tuple(paths[1:]), flaws=(flaw,)
    )
    if problems := manifest.validate_key(key, {}):
        raise BenchError(*problems)
    manifest.stage_key(key)
    manifest.save()
    lines = [f"Wrote {key.path}: {format_count(len(flaw.edits), 'hunk')} in {key.source}.", *notes]
    if not description.expect:
        lines.append(f"Derived `expect`: {flaw.expect}")
        lines.append("Edit it to state the defect, or have a model do so: `flawbench plant --describe MODEL`.")
    return PlantResult((key,), tuple(lines))
