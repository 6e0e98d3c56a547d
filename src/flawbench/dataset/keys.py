"""Reads and renders the files in `answer_keys/`."""

import posixpath
import re
from pathlib import Path
from typing import Annotated

import msgspec

from flawbench.core.errors import BenchError
from flawbench.core.records import ChangedFile, CiOutcome, Edit, Flaw, KeyFile, Placebo, PullRequest, Record
from flawbench.dataset.toml_tables import Table, convert_table, load_toml

KEYS_DIRECTORY = "answer_keys"

_UNSAFE_PATH = re.compile(r"^(/|\w:|\.\.?(/|$))|(^|/)\.git(/|$)|\0", re.IGNORECASE)
_NonBlankString = Annotated[str, msgspec.Meta(pattern=r"\S")]


class _KeyTable(Record, frozen=True, kw_only=True, omit_defaults=True):
    source: _NonBlankString
    context: tuple[_NonBlankString, ...] = ()
    earlier: tuple[_NonBlankString, ...] = ()
    name: _NonBlankString | None = None
    outside: bool = False
    test: tuple[str, ...] = ()
    test_root: str | None = None
    test_path: str | None = None
    change: Table | None = None
    flaw: tuple[Table, ...] = ()
    placebo: tuple[Table, ...] = ()


class _ChangeTable(PullRequest, frozen=True):
    file: tuple[Table, ...] = ()


class _PlaceboTable(Record, frozen=True, kw_only=True):
    id: _NonBlankString
    file: _NonBlankString | None = None
    find: str | None = None
    replace: str | None = None
    edit: tuple[Table, ...] = ()


class _FlawTable(_PlaceboTable, frozen=True, kw_only=True):
    kind: _NonBlankString = msgspec.field(name="class")
    expect: str = ""
    anchors: tuple[_NonBlankString, ...] = ()
    keywords: tuple[_NonBlankString, ...] = ()
    variant: str | int | None = None
    rule: str | int | None = None
    origin: str | None = None
    heuristic: bool = False
    test: tuple[str, ...] = ()
    ci: CiOutcome | None = None
    commit_message: str = ""
    derived: tuple[str, ...] = ()
    described_by: str | None = None
    probe: str | None = None
    excluded: str | None = None


def find_key_paths(root: Path) -> list[Path]:
    """Return the sorted answer-key paths under `root`, skipping hidden files such as macOS's `._NAME`."""
    paths = (root / KEYS_DIRECTORY).rglob("*")
    return sorted(
        (path for path in paths if path.suffix.lower() == ".toml" and not path.name.startswith(".")), key=Path.as_posix
    )


def read_keys(root: Path, problems: list[str]) -> list[KeyFile]:
    """Return the answer keys under `root`. Invalid entries are skipped, and their errors appended to `problems`."""
    keys = []
    for path in find_key_paths(root):
        location = path.relative_to(root).as_posix()
        try:
            key = _parse_key(load_toml(path, location), location, problems)
        except BenchError as error:
            problems.extend(error.problems)
        else:
            keys.extend([key] if key else [])
    return keys


def _parse_key(table: Table, location: str, problems: list[str]) -> KeyFile | None:
    key_table = convert_table(table, _KeyTable, location, problems)
    if key_table is None:
        return None
    pull_request = None
    changed_files: tuple[ChangedFile, ...] = ()
    if key_table.change is not None:
        if not (change := _parse_change(key_table.change, f"{location}, [change]", problems)):
            return None
        pull_request, changed_files = change
    flaws, placebos = [], []
    for number, entry in enumerate(key_table.flaw, 1):
        flaws.append(_parse_flaw(entry, f'{location}, flaw "{entry.get("id", number)}"', problems))
    for number, entry in enumerate(key_table.placebo, 1):
        placebo_location = f'{location}, placebo "{entry.get("id", number)}"'
        placebo = convert_table(entry, _PlaceboTable, placebo_location, problems)
        if placebo and (edits := _parse_edits(placebo, placebo_location, problems)) is not None:
            placebos.append(Placebo(placebo.id, edits))
    return KeyFile(
        path=location,
        source=_normalize_path(key_table.source),
        context=tuple(map(_normalize_path, key_table.context)),
        earlier=tuple(map(_normalize_path, key_table.earlier)),
        name=key_table.name,
        outside=key_table.outside,
        test=key_table.test,
        test_root=key_table.test_root,
        test_path=key_table.test_path,
        flaws=tuple(filter(None, flaws)),
        placebos=tuple(placebos),
        pull_request=pull_request,
        changed_files=changed_files,
    )


def _parse_change(
    table: Table, location: str, problems: list[str]
) -> tuple[PullRequest, tuple[ChangedFile, ...]] | None:
    initial_problem_count = len(problems)
    if not (change_table := convert_table(table, _ChangeTable, location, problems)):
        return None
    files = []
    for number, entry in enumerate(change_table.file, 1):
        if file := convert_table(entry, ChangedFile, f"{location}, file {number}", problems):
            paths = {name: _normalize_path(path) for name, path in msgspec.to_builtins(file).items()}
            files.append(ChangedFile(**paths))
            # Backends write the file at this path, inside a temporary directory.
            problems.extend(
                f"{location}, file {number}: `{name}` must be a relative path inside the repository; got {path}."
                for name, path in paths.items()
                if name in ("path", "old_path") and _UNSAFE_PATH.search(path)
            )
    problems.extend(
        f"{location}: `{name}` must be a full commit hash; got {commit!r:.60}."
        for name, commit in (("base", change_table.base), ("commit", change_table.commit))
        if commit and not re.fullmatch("[0-9a-f]{40,64}", commit)
    )
    pull_request = PullRequest(*(getattr(change_table, name) for name in PullRequest.__struct_fields__))
    return (pull_request, tuple(files)) if len(problems) == initial_problem_count else None


def _normalize_path(path: str) -> str:
    return posixpath.normpath(path.strip().replace("\\", "/"))


def _parse_flaw(entry: Table, location: str, problems: list[str]) -> Flaw | None:
    table = convert_table(entry, _FlawTable, location, problems)
    if table is None or (edits := _parse_edits(table, location, problems)) is None:
        return None
    if not edits and not table.anchors:
        problems.append(f"{location}: it has no location. Add `find` and `replace`, or `anchors` for a real defect.")
        return None
    if not table.expect.strip() and not table.keywords:
        problems.append(f"{location}: `expect` and `keywords` are both empty. Describe the problem in `expect`.")
        return None
    return Flaw(
        id=table.id,
        kind=table.kind.strip().lower(),
        expect=table.expect,
        edits=edits,
        anchors=table.anchors,
        keywords=table.keywords,
        variant=None if table.variant is None else str(table.variant),
        rule=None if table.rule is None else str(table.rule),
        origin=table.origin,
        heuristic=table.heuristic,
        test=table.test,
        ci=table.ci,
        commit_message=table.commit_message,
        derived=table.derived,
        described_by=table.described_by,
        probe=table.probe,
        excluded=table.excluded,
    )


def _parse_edits(table: _PlaceboTable, location: str, problems: list[str]) -> tuple[Edit, ...] | None:
    inline_edit = {name: value for name in Edit.__struct_fields__ if (value := getattr(table, name)) is not None}
    edits = [
        convert_table(entry, Edit, location, problems)
        for entry in [*([inline_edit] if inline_edit else []), *table.edit]
    ]
    return tuple(filter(None, edits)) if all(edits) else None


def render_key(key: KeyFile) -> str:
    """Return human-readable TOML that parses back to `key`."""
    import tomli_w

    def render_table(table: Table) -> str:
        non_empty_fields = {name: value for name, value in table.items() if value or name in ("replace", "title")}
        # A multi-line TOML string cannot contain a carriage return.
        return tomli_w.dumps(non_empty_fields, multiline_strings="\\r" not in repr(non_empty_fields))

    key_fields = {name: getattr(key, name, None) for name in _KeyTable.__struct_fields__}
    blocks = [render_table(key_fields)]
    if key.pull_request:
        blocks.append("[change]\n" + render_table(msgspec.to_builtins(key.pull_request)))
        blocks.extend("[[change.file]]\n" + render_table(msgspec.to_builtins(file)) for file in key.changed_files)
    for header, entries in (("flaw", key.flaws), ("placebo", key.placebos)):
        for entry in entries:
            table = msgspec.to_builtins(entry)
            edits = list(table.pop("edits"))
            leading_fields = {name: table.pop(name, None) for name in ("id", "class")}
            blocks.append(
                f"[[{header}]]\n" + render_table(leading_fields | (edits.pop() if len(edits) == 1 else {}) | table)
            )
            blocks.extend(f"[[{header}.edit]]\n" + render_table(edit) for edit in edits)
    return "\n".join(blocks)


def update_flaw_table(key_text: str, old_flaw: Flaw, new_flaw: Flaw) -> str:
    """Return `key_text` with the fields in which `new_flaw` differs from `old_flaw`. Comments and layout are kept."""
    import tomlkit

    document = tomlkit.parse(key_text)
    table = next(table for table in document["flaw"] if table["id"] == old_flaw.id)
    old_fields = msgspec.to_builtins(old_flaw)
    for name, value in msgspec.to_builtins(new_flaw).items():
        if value != old_fields[name]:
            table[name] = value
    return tomlkit.dumps(document)
