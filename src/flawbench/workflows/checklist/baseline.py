"""`baselines/LENS.json`: the rule statuses that a team has accepted, per model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.files import encode_indented_json, is_same_file, read_text, write_file
from flawbench.core.records import Record
from flawbench.inference.lenses import DEFAULT_LENS, LENSES_DIRECTORY
from flawbench.workflows.checklist.lint import find_renumbered_rules
from flawbench.workflows.checklist.results import BROKEN_STATUSES, BaselineDiff, RemovedRule, RuleResult, RuleStatus
from flawbench.workflows.checklist.rules import normalize_rule_id

BASELINES_DIRECTORY = "baselines"


class BaselineRule(Record, frozen=True):
    status: RuleStatus
    text: str  # identifies the rule after renumbering


class Baseline(Record, frozen=True, kw_only=True):
    model: str
    lens_path: str = msgspec.field(name="lens", default="")  # relative to the bench root
    answered_by: list[str] = []
    settings_digest: str = msgspec.field(name="settings")
    checklist_digest: str = msgspec.field(name="checklist")
    corpus_digest: str = msgspec.field(name="corpus")
    rules: dict[str, BaselineRule]


class BaselineFile(Record, frozen=True):
    baselines: list[Baseline]


def get_baseline_path(lens_name: str) -> str:
    return f"{BASELINES_DIRECTORY}/{lens_name}.json"


def _read_baselines(root: Path, lens_name: str) -> list[Baseline]:
    path = get_baseline_path(lens_name)
    if not (root / path).exists():
        return []
    try:
        return msgspec.json.decode(read_text(root / path, path), type=BaselineFile).baselines
    except (ValueError, RecursionError) as error:
        raise BenchError(f"{path} is corrupt ({error}). Restore it, or delete it and use --save-baseline.") from error


def load_baseline(root: Path, lens_name: str, model: str) -> Baseline | None:
    """Return the baseline of `model`, or else the first one, so that a change of model is checked for regressions."""
    baselines = _read_baselines(root, lens_name)
    return next((baseline for baseline in baselines if baseline.model == model), baselines[0] if baselines else None)


def resolve_lens_path(lens_name: str, lens_path: str | None) -> str:
    return lens_path or f"{LENSES_DIRECTORY}/{lens_name}.md"


def find_conflicting_lens(root: Path, lens_name: str, lens_path: str | None) -> str | None:
    """Return the path of another lens file named `lens_name` that owns the baseline, if there is one.

    If the owner's file no longer exists, the lens is assumed to have moved to `lens_path`, and keeps its baseline.
    """
    for baseline in _read_baselines(root, lens_name):
        owner = root / baseline.lens_path
        is_namesake = owner.is_file() and owner.stem == lens_name
        if is_namesake and not is_same_file(owner, root / resolve_lens_path(lens_name, lens_path)):
            return baseline.lens_path
    return None


def warn_about_orphaned_baselines(root: Path, lens_name: str, lens_paths: Mapping[str, str | None]) -> Iterator[str]:
    """Yield a warning for each baseline, other than that of `lens_name`, whose lens file no longer exists.

    `lens_paths` maps each lens name to the path under which it was last checked.
    """
    for name in sorted(path.stem for path in (root / BASELINES_DIRECTORY).glob("[!.]*.json")):
        if name in (lens_name, DEFAULT_LENS):
            continue
        try:
            baselines = _read_baselines(root, name)
        except BenchError:  # a repository may keep other tools' baselines in this directory
            continue
        candidate_paths = [
            *(baseline.lens_path for baseline in baselines),
            resolve_lens_path(name, lens_paths.get(name)),
            resolve_lens_path(name, None),
            f"{name}.md",
        ]
        if baselines and not any((root / path).is_file() for path in candidate_paths):
            yield (
                f"{get_baseline_path(name)} is unused: its checklist, {baselines[0].lens_path or name}, does not "
                "exist. If you renamed the checklist, give the baseline the same name; otherwise delete the baseline."
            )


def save_baseline(root: Path, lens_name: str, baseline: Baseline) -> str:
    """Add or replace the entry for `baseline.model`, and return the file's path relative to `root`."""
    baselines_by_model = {entry.model: entry for entry in (*_read_baselines(root, lens_name), baseline)}
    write_file(
        root / get_baseline_path(lens_name), encode_indented_json(BaselineFile(list(baselines_by_model.values())))
    )
    return get_baseline_path(lens_name)


def compare_with_baseline(
    old: Baseline | None, new: Baseline, lens_name: str, rules: Sequence[RuleResult], quarantined_ids: Collection[str]
) -> tuple[list[RuleResult], BaselineDiff | None]:
    """Return `rules` with `was`, `quarantined` and `fails` set, and the other differences between `old` and `new`."""
    old_rules = old.rules if old else {}
    renumbered = find_renumbered_rules(
        {rule_id: rule.text for rule_id, rule in old_rules.items()}, {rule.id: rule.text for rule in rules}
    )
    # A renumbered rule keeps its baseline status.
    unmoved_rules = {rule_id: rule for rule_id, rule in old_rules.items() if rule_id not in renumbered}
    old_statuses = {normalize_rule_id(rule_id): rule.status for rule_id, rule in unmoved_rules.items()}
    old_statuses |= {normalize_rule_id(new_id): old_rules[old_id].status for old_id, new_id in renumbered.items()}
    compared_rules = []
    for rule in rules:
        rule_id = normalize_rule_id(rule.id)
        old_status, is_quarantined = old_statuses.get(rule_id), rule_id in quarantined_ids
        fails = not is_quarantined and _is_regression(old_status, rule.status)
        compared_rules.append(replace(rule, was=old_status, quarantined=is_quarantined, fails=fails))
    if old is None:
        return compared_rules, None
    retained_ids = {normalize_rule_id(rule.id) for rule in rules} - set(map(normalize_rule_id, renumbered.values()))
    return compared_rules, BaselineDiff(
        path=get_baseline_path(lens_name),
        checklist_changed=old.checklist_digest != new.checklist_digest,
        model_changed=(old.model, old.settings_digest) != (new.model, new.settings_digest)
        or bool(old.answered_by and set(new.answered_by) - set(old.answered_by)),
        corpus_changed=old.corpus_digest != new.corpus_digest,
        removed=[
            RemovedRule(
                rule_id, rule.status, rule.status == "works" and normalize_rule_id(rule_id) not in quarantined_ids
            )
            for rule_id, rule in unmoved_rules.items()
            if normalize_rule_id(rule_id) not in retained_ids
        ],
    )


def _is_regression(old_status: RuleStatus | None, new_status: RuleStatus) -> bool:
    """A broken rule regressed unless it was already broken; an untested rule regressed only if it used to work."""
    if new_status in BROKEN_STATUSES:
        return old_status not in BROKEN_STATUSES
    return (old_status, new_status) == ("works", "untested")
