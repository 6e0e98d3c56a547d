"""Resolution of model and lens names to reviewers, and to their stored results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from flawbench.core.errors import BenchError, suggest_value
from flawbench.dataset.settings import Settings
from flawbench.inference.lenses import DEFAULT_LENS, load_lens
from flawbench.inference.models import LINTER_MODEL, Model, is_reserved, resolve_model
from flawbench.inference.reviewers import Reviewer
from flawbench.storage.run_log import RunLog, RunStore
from flawbench.storage.run_selection import RunSelection
from flawbench.storage.samples import get_answered_samples

DEFAULT_MANUAL_MODEL = "by-hand"
NO_RESULTS_MESSAGE = "There are no results yet. Run `flawbench run` first."
OUTDATED_NOTE = "Its lens or settings have changed since this run. Run it again for a current result."


def is_selected(model: str, lens: str, models: Sequence[str], lenses: Sequence[str]) -> bool:
    """Return whether `model` and `lens` match the filters `models` and `lenses`. An empty filter matches all."""
    is_model_selected = not models or model in models
    return is_model_selected and (not lenses or any(lens in (name, Path(name).stem) for name in lenses))


def _has_lens_path(run_log: RunLog, lens_path: str | None) -> bool:
    return any(plan.lens_path == lens_path for plan in run_log.read_plans())


class ReviewerRegistry:
    def __init__(self, root: Path, settings: Settings, run_store: RunStore) -> None:
        self.run_store = run_store
        self._root, self._settings = root, settings
        self._registered_models: dict[str, Model] = {}

    def register_model(self, model: Model) -> None:
        self._registered_models[model.name] = model

    def get_model(self, name: str) -> Model:
        """Return the model called `name`. Not cached, because a `watch` file may change between calls."""
        if name in self._registered_models:
            return self._registered_models[name]
        run_logs = [] if is_reserved(name, self._settings) else self.run_store.list_run_logs(name)
        # Manual and function reviewers have no settings, so they are reconstructed from their last stored run.
        if run_logs and (version := run_logs[-1].version).backend in ("hand", "function"):
            return Model(name, version.backend, identity=version.settings)
        if name == DEFAULT_MANUAL_MODEL and not is_reserved(name, self._settings):
            return Model(name, "hand")
        return resolve_model(self._root, self._settings, name)

    def get_reviewer(self, model: str, lens: str = DEFAULT_LENS) -> Reviewer:
        return Reviewer(self.get_model(model), load_lens(self._root, lens))

    def get_reviewers(self, models: Sequence[str], lenses: Sequence[str]) -> list[Reviewer]:
        """Return each of `models` with each of `lenses`. `models` defaults to the configured models, or the linter."""
        loaded_lenses = list(dict.fromkeys(load_lens(self._root, name) for name in lenses or [DEFAULT_LENS]))
        if len({lens.name for lens in loaded_lenses}) < len(loaded_lenses):
            raise BenchError("Two of these lenses have the same file name. Rename one, to distinguish their results.")
        model_names = dict.fromkeys(models or self._settings.models or [LINTER_MODEL])
        return [Reviewer(self.get_model(name), lens) for name in model_names for lens in loaded_lenses]

    def get_histories(self) -> dict[tuple[str, str], list[RunLog]]:
        """Return the run logs of all planned versions by (model name, lens name), oldest first."""
        run_logs_by_reviewer = defaultdict(list)
        for run_log in self.run_store.list_run_logs():
            run_logs_by_reviewer[run_log.version.model, run_log.version.lens].append(run_log)
        return run_logs_by_reviewer

    def has_run(self, models: Sequence[str], lenses: Sequence[str]) -> bool:
        return any(is_selected(model, lens, models, lenses) for model, lens in self.get_histories())

    def select_latest_runs(self, models: Sequence[str] = (), lenses: Sequence[str] = ()) -> list[RunSelection]:
        """Return the last sample of each matching reviewer: of its current version, or else of the last that ran."""
        run_logs_by_reviewer = self.get_histories()
        lens_paths = dict(self._resolve_lens_paths(lenses))
        known_models = {model for model, _ in run_logs_by_reviewer}
        known_lenses = {lens for _, lens in run_logs_by_reviewer}
        lenses = [name if name in known_lenses else Path(name).stem for name in lenses]
        for option, names, known_names in (("model", models, known_models), ("lens", lenses, known_lenses)):
            if unknown_name := next((name for name in names if name not in known_names), None):
                hint = suggest_value(unknown_name, known_names)
                raise BenchError(f"There is no run with the {option} `{unknown_name}`. {hint}")
        run_selections = []
        for (model, lens), run_logs in sorted(run_logs_by_reviewer.items()):
            if not is_selected(model, lens, models, lenses):
                continue
            if lens in lens_paths:
                run_logs = [run_log for run_log in run_logs if _has_lens_path(run_log, lens_paths[lens])]
            if run_logs and (run_selection := self._select_latest_sample(run_logs)):
                run_selections.append(run_selection)
        return run_selections

    def _resolve_lens_paths(self, lenses: Sequence[str]) -> Iterator[tuple[str, str | None]]:
        """Yield (name, path) for each of `lenses` that is given as a path, because two files can have the same name."""
        for name in (name for name in lenses if Path(name).stem != name):
            with suppress(BenchError):
                lens = load_lens(self._root, name)
                yield lens.name, lens.path

    def _select_latest_sample(self, run_logs: Sequence[RunLog]) -> RunSelection | None:
        last_log = run_logs[-1]
        try:
            reviewer = self.get_reviewer(
                last_log.version.model, last_log.read_plans()[-1].lens_path or last_log.version.lens
            )
        except BenchError:  # the lens or the settings were removed, but the stored result can still be reported
            pass
        else:
            current_log = self.run_store.get_run_log(reviewer.version)
            if samples := get_answered_samples(current_log):
                return RunSelection(current_log, reviewer.scope, (samples[-1],))
        for run_log in reversed(run_logs):
            if samples := get_answered_samples(run_log):
                return RunSelection(run_log, run_log.read_plans()[-1].scope, (samples[-1],), (OUTDATED_NOTE,))
        return None
