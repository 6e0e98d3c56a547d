"""Lenses: review prompts, with a scope defined in their front matter."""

import re
from difflib import get_close_matches
from pathlib import Path

from flawbench.core.errors import BenchError, suggest_value
from flawbench.core.files import format_relative_path, read_text
from flawbench.core.records import Record
from flawbench.dataset.starter import get_starter_directory
from flawbench.scoring.reply_parser import REPLY_FORMAT

LENSES_DIRECTORY = "lenses"
DEFAULT_LENS = "default"
MAX_LENS_CHARACTERS = 200_000

_FRONT_MATTER_PATTERN = re.compile(r"\A\s*---[ \t]*\n(?P<fields>(?:[\w#-].*\n(?:.*\n)*?)??)---[ \t]*(?:\n|\Z)")
_FIELD_PATTERN = re.compile(r"^(?P<name>\w[\w-]*)[ \t]*[:=].*(?:\n[ \t\]-].*|\n(?=\n))*", re.MULTILINE)
_SCOPE_FIELDS = ("files", "classes")


class Lens(Record, frozen=True):
    name: str
    text: str
    files: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    path: str | None = None  # relative to the bench root; set only for a lens outside `lenses/`
    reply_format: str = REPLY_FORMAT

    @property
    def cli_argument(self) -> str:
        """The value of `--lens` that selects this lens."""
        return self.path or self.name


def list_lens_names(root: Path) -> list[str]:
    return sorted({DEFAULT_LENS, *(path.stem for path in (root / LENSES_DIRECTORY).glob("[!.]*.md"))})


def find_lens_file(root: Path, name: str) -> Path:
    """Return the file of `name`: a lens name in `lenses/`, or a path relative to `root` or the working directory."""
    candidates = [root / LENSES_DIRECTORY / f"{name}.md", root / LENSES_DIRECTORY / name]
    if name == DEFAULT_LENS:
        candidates.append(get_starter_directory() / LENSES_DIRECTORY / f"{name}.md")
    for candidate in [*candidates, root / name, Path(name)]:
        if candidate.is_file():
            return candidate
    raise BenchError(
        f"There is no lens `{name}`, in {LENSES_DIRECTORY}/ or as a file. {suggest_value(name, list_lens_names(root))}"
    )


def load_lens(root: Path, name: str) -> Lens:
    """Read and validate the lens `name`. Its front matter sets the scope and is not part of `Lens.text`."""
    path = find_lens_file(root, name)
    text = read_text(path)
    scope: dict[str, tuple[str, ...]] = {}
    front_matter = _FRONT_MATTER_PATTERN.match(text)
    if front_matter and (_FIELD_PATTERN.search(front_matter["fields"]) or not front_matter["fields"]):
        scope, text = _parse_scope(front_matter["fields"], path), text[front_matter.end() :]
    if not text.strip():
        raise BenchError(f"{path}: the lens is empty. Write what the reviewer should look for.")
    if len(text) > MAX_LENS_CHARACTERS:
        raise BenchError(f"{path}: {len(text):,} characters, over the limit of {MAX_LENS_CHARACTERS:,}. Shorten it.")
    is_selected_by_name = name == DEFAULT_LENS or path.parent.resolve() == (root / LENSES_DIRECTORY).resolve()
    relative_path = None if is_selected_by_name else format_relative_path(path, root)
    return Lens(path.stem, text.strip(), scope.get("files", ()), scope.get("classes", ()), relative_path)


def _parse_scope(front_matter: str, path: Path) -> dict[str, tuple[str, ...]]:
    """Parse only the scope fields, because the other fields in other tools' agent files are often invalid YAML."""
    scope = {}
    for field in _FIELD_PATTERN.finditer(front_matter):
        name = field["name"]
        if name in _SCOPE_FIELDS:
            scope[name] = _parse_list_field(field[0], f"{path}: `{name}`")
        elif get_close_matches(name.lower(), _SCOPE_FIELDS, cutoff=0.8):
            raise BenchError(f"{path}: unknown field `{name}`. {suggest_value(name.lower(), _SCOPE_FIELDS)}")
    return scope


def _parse_list_field(field: str, location: str) -> tuple[str, ...]:
    """Return the values of the YAML `field`, which holds a list or a comma-separated string."""
    import msgspec.yaml

    hint = 'Write a list in straight quotes, such as files: ["*.md", "*.txt"].'
    try:
        (value,) = msgspec.yaml.decode(field, type=dict[str, list[str] | str | None]).values()
    except (msgspec.DecodeError, RecursionError) as error:
        raise BenchError(f"{location} cannot be parsed. {hint}") from error
    if re.search("[“”‘’]", field):
        raise BenchError(f"{location} has curly quotes. {hint}")
    return tuple(filter(None, map(str.strip, value.split(",") if isinstance(value, str) else value or ())))
