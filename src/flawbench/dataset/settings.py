"""The schema and loader of `bench.toml`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from flawbench.core.errors import BenchError
from flawbench.core.records import Record, Severity
from flawbench.dataset.toml_tables import Table, convert_table, load_toml

SETTINGS_FILE = "bench.toml"

Proportion = Annotated[float, msgspec.Meta(ge=0, le=1)]
NonNegativeInt = Annotated[int, msgspec.Meta(ge=0)]
PositiveInt = Annotated[int, msgspec.Meta(ge=1)]
NonNegativeFloat = Annotated[float, msgspec.Meta(ge=0)]


class SourceSettings(Record, frozen=True):
    path: str
    control: bool = False
    names: dict[str, str] = {}  # name swaps for an outside control
    test: tuple[str, ...] = ()  # the command that `build --prove` runs for its flaws
    test_root: str | None = None  # the working directory of `test` and `checks`
    checks: tuple[tuple[str, ...], ...] = ()  # the team's CI commands; `plant` prefers flaws that pass them all


class PlantSettings(Record, frozen=True):
    sources: PositiveInt = 12
    flaws: PositiveInt = 4  # per source
    outside: NonNegativeInt = 6
    placebos: NonNegativeInt = 6
    max_tokens: PositiveInt = 12_000  # a larger file is split
    book_tokens: NonNegativeInt = 60_000  # of earlier chapters shown with each chapter of a book
    item_format: Literal["file", "diff"] = "file"
    history: NonNegativeInt = 24  # the real fixes that `plant` mines if `item_format` is "diff"


class ModelSettings(Record, frozen=True, kw_only=True, omit_defaults=True):
    """One of `model`, `agent`, `command` and `url` selects the backend."""

    model: str | None = None
    api_base: str | None = None
    api_key_env: str | None = None
    temperature: float | None = None
    max_tokens: PositiveInt | None = None
    reasoning_effort: str | None = None
    structured_output: bool = False  # has the provider enforce the reply format
    params: dict[str, Any] = {}

    agent: str | None = None
    checkout: bool = False  # the agent runs in a checkout of the item, and may read it
    command: tuple[str, ...] = ()

    url: str | None = None
    request: dict[str, Any] = {}
    headers: dict[str, str] = {}
    reply_path: str | None = None

    version: str | None = None
    watch: tuple[str, ...] = ()

    # These affect how requests are sent, not the replies, so they are not part of a reviewer's version.
    files: tuple[str, ...] = ()
    harmless_fields: tuple[str, ...] = ()  # reply fields that may accompany an empty list in a clean review
    sandbox: bool = True  # for `agent` and `command`
    concurrency: PositiveInt | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None
    context_window: PositiveInt | None = None
    input_price: NonNegativeFloat | None = None  # dollars per million tokens
    output_price: NonNegativeFloat | None = None


class GateSettings(Record, frozen=True):
    post: Proportion = 0.8
    post_low_confidence: Proportion = 0.5
    block_false_flag: Proportion = 0.5
    post_false_flag: Proportion = 0.25
    post_false_findings: NonNegativeFloat = 1.0  # per review
    block_false_findings: NonNegativeFloat = 3.0
    may_block_false_flag: Proportion = 0.1
    may_block_catch: Proportion = 0.5
    post_bad_replies: Proportion = 0.1
    post_controls: NonNegativeInt = 6
    post_lower_bound: Proportion = 0.5
    expires_days: NonNegativeFloat | None = None


class JudgeSettings(Record, frozen=True):
    model: Annotated[str, msgspec.Meta(pattern=r"\S")] | None = None


class ReviewSettings(Record, frozen=True):
    context: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()  # globs of the changed files that `review --diff` skips
    embedding_model: str | None = None  # also folds a finding whose meaning is close to a dismissed one's
    agree: PositiveInt = 1
    max_rounds: PositiveInt = 2


class ChecklistSettings(Record, frozen=True):
    quarantine: tuple[str | int, ...] = ()  # "ID", or "LENS:ID"
    rules: dict[str, str | int] = {}  # from a flaw class to the rule that should catch its flaws


class Settings(Record, frozen=True):
    seed: int = 1
    min_severity: Severity = "minor"
    sources: tuple[SourceSettings, ...] = (SourceSettings("sources"),)
    models: dict[str, ModelSettings] = {}
    plant: PlantSettings = PlantSettings()
    judge: JudgeSettings = JudgeSettings()
    gate: GateSettings = GateSettings()
    checklist: ChecklistSettings = ChecklistSettings()
    review: ReviewSettings = ReviewSettings()


class _RepeatedTables(Record, frozen=True):
    """The settings whose entries are validated one by one, so that each error names its entry."""

    sources: tuple[Table, ...] = ()
    models: dict[str, Table] = {}


def load_settings(root: Path) -> Settings:
    """Return the settings under `root`, or the defaults if there is no file. One `BenchError` lists all errors."""
    if not (root / SETTINGS_FILE).exists():
        return Settings()
    table = load_toml(root / SETTINGS_FILE, SETTINGS_FILE)
    problems: list[str] = []
    repeated_entries = {name: table.pop(name) for name in _RepeatedTables.__struct_fields__ if name in table}
    settings = convert_table(table, Settings, SETTINGS_FILE, problems)
    repeated_tables = convert_table(repeated_entries, _RepeatedTables, SETTINGS_FILE, problems) or _RepeatedTables()
    sources = tuple(
        source
        for number, entry in enumerate(repeated_tables.sources, 1)
        if (source := convert_table(entry, SourceSettings, f"{SETTINGS_FILE}, [[sources]] {number}", problems))
    )
    models = {
        name: model
        for name, entry in repeated_tables.models.items()
        if (model := convert_table(entry, ModelSettings, f"{SETTINGS_FILE}, [models.{name}]", problems))
    }
    if settings is None or problems:
        raise BenchError(*problems)
    return msgspec.structs.replace(settings, sources=sources or settings.sources, models=models)
