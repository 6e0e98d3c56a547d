"""Update of the sampled sources from the current text of their originals."""

from pathlib import Path

from msgspec.structs import replace

from flawbench.core.files import compute_digest
from flawbench.core.formatting import format_count, format_titled_path, truncate_lines
from flawbench.core.progress import ProgressReporter
from flawbench.dataset.settings import Settings
from flawbench.documents import format_skipped_paths
from flawbench.planting.manifest import Manifest, ManifestEntry
from flawbench.planting.operators.selection import FlawSelector
from flawbench.planting.options import PlantResult
from flawbench.planting.sampling import Sample


def refresh_sources(
    root: Path, settings: Settings, reporter: ProgressReporter, force: bool, dry_run: bool
) -> PlantResult:
    """Update the sources whose originals changed, and regenerate their unmodified keys.

    A source for which a user's key would become stale needs `force` or confirmation. `dry_run` only lists the changes.
    """
    plan = _RefreshPlan(root, settings)
    if dry_run or not plan.preview:
        return PlantResult((), tuple(plan.preview) or ("Every sampled source is up to date.",))
    if plan.blocked_sources and not force:
        question = f"Update {format_count(len(plan.blocked_sources), 'source')} for which your own keys become stale?"
        force = reporter.confirm("\n".join([*plan.preview, question]))
    return plan.apply(force)


class _RefreshPlan:
    """The pending updates. Construction writes nothing; `preview` describes what `apply` will do."""

    def __init__(self, root: Path, settings: Settings) -> None:
        manifest = self._manifest = Manifest(root)
        self._sample = Sample(manifest, settings)
        self._selector = FlawSelector(manifest, settings)
        self._updates: list[tuple[ManifestEntry, str]] = []  # each updated entry with its new text
        self.preview: list[str] = []
        self.blocked_sources: set[str] = set()  # sources whose new text invalidates a key that the user wrote or edited
        for entry in manifest.entries.values():
            if manifest.has_file(entry.source):
                self._plan_update(entry)
        if self.preview:
            self.preview += format_skipped_paths(self._sample.originals.skipped)

    def _plan_update(self, entry: ManifestEntry) -> None:
        manifest, text = self._manifest, self._manifest.read_file(entry.source).text
        label = format_titled_path(entry.source, entry.title)
        if not entry.copied:
            if (
                entry.outside
                or not manifest.is_key_unmodified(entry)
                or self._selector.is_current(entry)
                or not entry.key
            ):
                return
        elif (current := self._sample.originals.find_current_version(entry, text)) is None:
            self.preview.append(f"{label} was not updated: it no longer occurs in {entry.original}.")
            return
        elif compute_digest(current.part.text) == entry.copied:
            return
        elif not manifest.is_source_unmodified(entry) and current.part.text != text:
            self.preview.append(f"{label} was not updated: both the bench copy and its original were edited.")
            return
        else:
            text = current.part.text
            entry = replace(
                entry, original=current.original.name, title=current.part.title, copied=compute_digest(text)
            )
        self._updates.append((entry, text))
        self.preview.append(f"{label} has changed.")
        for key in manifest.get_keys_using(entry.source):
            problems = manifest.validate_key(key, {entry.source: text})
            self.preview.extend(f"  Stale: {' '.join(problem.splitlines())}" for problem in problems)
            if key.path == entry.key and manifest.is_key_unmodified(entry):
                if key.flaws:
                    self.preview.append(f"  {key.path} will be regenerated.")
            elif problems and entry.copied:
                self.blocked_sources.add(entry.source)

    def apply(self, force: bool) -> PlantResult:
        """Write the updates, except those of `blocked_sources` unless `force`. The user's keys are never rewritten."""
        manifest = self._manifest
        retained_sources = set() if force else self.blocked_sources
        updates = [(entry, text) for entry, text in self._updates if entry.source not in retained_sources]
        for entry, text in updates:
            if entry.copied:
                manifest.stage_file(entry.source, text)
            manifest.entries[entry.source] = entry
            if entry.key and manifest.is_key_unmodified(entry):
                key, checks = self._sample.create_entry_key(entry), self._sample.create_entry_checks(entry, text)
                current = self._sample.originals.find_current_version(entry, text)
                # Another key for this source keeps its chapters, and both must share one twin.
                if current and len(manifest.get_keys_using(entry.source)) == 1:
                    key = self._sample.attach_earlier_chapters(key, current)
                self._selector.write_selection(entry, self._selector.select_flaws(key, text, checks))
        manifest.save()
        lines = [*self.preview, f"Updated {format_count(len(updates), 'source')}."]
        lines += truncate_lines(self._selector.format_written_keys())
        for source in sorted(self.blocked_sources):
            lines.append(
                f"{source} keeps its old text, because your key would become stale. Pass `--yes` to update it anyway."
                if source in retained_sources
                else f"Fix your stale key for {source} before the next build."
            )
        return PlantResult(tuple(key for _, key in self._selector.written_keys), tuple(lines))
