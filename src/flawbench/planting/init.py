"""Creation of a bench from the user's paths or from the starter."""

from collections.abc import Sequence
from math import ceil
from pathlib import Path

from flawbench.core.errors import BenchError
from flawbench.core.files import read_bytes, write_file
from flawbench.core.formatting import format_command, format_count, format_names
from flawbench.core.languages import is_prose
from flawbench.dataset.build import SOURCES_DIRECTORY
from flawbench.dataset.keys import KEYS_DIRECTORY
from flawbench.dataset.settings import SETTINGS_FILE, PlantSettings, Settings, SourceSettings
from flawbench.dataset.starter import get_starter_directory
from flawbench.documents import format_skipped_paths
from flawbench.documents.discovery import get_directory, is_ignored, resolve_path_pattern
from flawbench.documents.genre import detect_genre
from flawbench.inference.lenses import DEFAULT_LENS, LENSES_DIRECTORY
from flawbench.planting.manifest import Manifest
from flawbench.planting.originals import OriginalFile, OriginalIndex, is_code_repository, to_portable_path
from flawbench.repository import git

_FILE_FORMAT_SETTINGS = ("sources", "flaws", "outside", "placebos", "max_tokens")
# With one flaw in each commit, every size, path and title occurs once as a variant and once as a control.
_PULL_REQUEST_DEFAULTS = PlantSettings(item_format="diff", sources=16, flaws=1)
# The starter's checklist is omitted: only the starter's own flaws test its rules.
_FICTION_LENSES = ("continuity", "setup-payoff", "plot", "pacing", "line-edit")
_LENSES_BY_GENRE = {"fiction": _FICTION_LENSES, "contract": ("contract",)}
# Prose of any other genre may still be fiction: in another language, or in the second person.
_PROSE_LENSES = (*_FICTION_LENSES, "contract", "paper")
_GENRE_SAMPLE_SIZE = 4  # files read from each path


def init_bench(
    root: Path, paths: Sequence[str] = (), controls: Sequence[str] = (), pull_requests: bool = False
) -> list[str]:
    """Create a bench in `root` from `paths` and outside `controls`, or from the starter if there are no `paths`.

    With `pull_requests`, the items are diffs from the git history of `paths`, by default the working directory.
    Existing files are never overwritten. Return the messages for the user.
    """
    if (root / SETTINGS_FILE).exists():
        raise BenchError(
            f"{root / SETTINGS_FILE} exists, so this is already a bench. To add files, list them there under "
            "[[sources]] and run `flawbench plant`; for a new bench, use `flawbench -C DIR init`."
        )
    if pull_requests:
        paths = paths or ["."]
        _check_repositories(root, paths, controls)
    if not paths and any((root / SOURCES_DIRECTORY).glob("[!.]*")):
        paths = [str((root / SOURCES_DIRECTORY).resolve())]
    if controls and not paths:
        raise BenchError("`--control` requires at least one path of your own: `flawbench init PATH`.")
    messages = _create_from_paths(root, paths, controls, pull_requests) if paths else _create_from_starter(root)
    if not is_ignored(root / ".env"):
        gitignore = read_bytes(root / ".gitignore") if (root / ".gitignore").exists() else b""
        newline = b"\r\n" if b"\r\n" in gitignore else b"\n"
        separator = newline if gitignore and not gitignore.endswith(b"\n") else b""
        write_file(root / ".gitignore", gitignore + separator + b".env" + newline)
        if gitignore:
            messages.insert(-1, "Added .env to your .gitignore.")
    return messages


def _check_repositories(root: Path, paths: Sequence[str], controls: Sequence[str]) -> None:
    if controls:
        raise BenchError("`--control` cannot be combined with `--pull-requests`, whose controls are your own commits.")
    for path in paths:
        start, _ = resolve_path_pattern(_to_settings_path(path, root), root)
        if not git.find_repository_root(get_directory(start)):
            raise BenchError(f"{path} is not in a git repository. `--pull-requests` needs a clone with its history.")


def _create_from_starter(root: Path) -> list[str]:
    patterns = (f"{name}/*" for name in (SOURCES_DIRECTORY, LENSES_DIRECTORY, KEYS_DIRECTORY, "proofs"))
    # The settings are copied last, so that `init` can be rerun after an interruption.
    messages = _copy_starter_files(root, [*patterns, SETTINGS_FILE])
    return [
        f"Created the starter bench in {root.resolve()}.",
        *messages,
        f"Next: `{format_command(root, 'run')}` benches ruff, which needs no API key.",
    ]


def _copy_starter_files(root: Path, patterns: Sequence[str]) -> list[str]:
    """Copy the starter files that match `patterns` to `root`. Return a message for each that already exists."""
    starter, messages = get_starter_directory(), []
    for path in (path for pattern in patterns for path in sorted(starter.glob(pattern)) if path.is_file()):
        relative_path = path.relative_to(starter)
        if (root / relative_path).exists():
            messages.append(f"Kept your {relative_path.as_posix()}.")
        else:
            write_file(root / relative_path, path.read_bytes())
    return messages


def _create_from_paths(root: Path, paths: Sequence[str], controls: Sequence[str], pull_requests: bool) -> list[str]:
    import tomli_w

    is_control_by_path = dict.fromkeys(paths, False) | dict.fromkeys(controls, True)
    sources = tuple(
        SourceSettings(_to_settings_path(path, root), is_control) for path, is_control in is_control_by_path.items()
    )
    originals = OriginalIndex(Manifest(root), Settings(sources=sources))
    messages, has_own_content = [], False
    lens_names: set[str] = set()
    for given_path, source_settings in zip(is_control_by_path, sources, strict=True):
        files = [original for original in originals.files.values() if original.source_settings == source_settings]
        # One readable file validates the path; `plant` reads the others on demand.
        parts = next(filter(None, map(originals.read_parts, files)), [])
        if parts:
            size_text = format_count(len(files), "file") if len(files) > 1 else format_count(len(parts), "section")
            messages.append(f"  {given_path}: {size_text}" + ", as outside controls" * source_settings.control)
            if not source_settings.control:
                has_own_content = True
                lens_names |= {"code"} if pull_requests else _select_lenses(originals, files)
        elif len(is_control_by_path) > 1:
            messages.append(f"  {given_path}: no readable files")
    if not has_own_content:
        skipped = format_skipped_paths(originals.skipped)
        raise BenchError(*skipped, f"Found no readable text or code of your own in {format_names(paths)}.")
    tables = ({"path": source.path} | ({"control": True} if source.control else {}) for source in sources)
    names = ("item_format", "history", "sources", "flaws") if pull_requests else _FILE_FORMAT_SETTINGS
    defaults = _PULL_REQUEST_DEFAULTS if pull_requests else PlantSettings()
    messages.append(f"  Lenses (review prompts): {', '.join([DEFAULT_LENS, *sorted(lens_names)])}")
    messages += _copy_starter_files(root, [f"{LENSES_DIRECTORY}/{name}.md" for name in sorted(lens_names)])
    write_file(
        root / SETTINGS_FILE,
        f"seed = {Settings().seed}\n\n"
        + "".join(f"[[sources]]\n{tomli_w.dumps(table)}\n" for table in tables)
        + "[plant]\n"
        + tomli_w.dumps({name: getattr(defaults, name) for name in names}),
    )
    return [
        f"Created a bench in {root.resolve()}.",
        *messages,
        *format_skipped_paths(originals.skipped),
        f"Next: `{format_command(root, 'build')}` plants flaws in copies of your files. It calls no model.",
    ]


def _select_lenses(originals: OriginalIndex, files: list[OriginalFile]) -> set[str]:
    """Return the names of the starter lenses that suit `files`."""
    if is_code_repository(files):
        return {"code"}
    prose_files = [original for original in files if is_prose(original.name)]
    has_code = len(prose_files) < len(files)
    lens_names = {"code"} if has_code else set()
    for original in prose_files[:: ceil(len(prose_files) / _GENRE_SAMPLE_SIZE) or 1]:
        if text := "\n".join(part.text for part in originals.read_parts(original)):
            lens_names.update(_LENSES_BY_GENRE.get(detect_genre(text), () if has_code else _PROSE_LENSES))
    return lens_names


def _to_settings_path(given_path: str, root: Path) -> str:
    """Resolve `given_path` against the working directory, or else `root`, and return its form for bench.toml."""
    try:
        start, pattern = resolve_path_pattern(given_path, Path.cwd())
    except BenchError:
        start, pattern = resolve_path_pattern(given_path, root)
    return to_portable_path(start / pattern, root.resolve())
