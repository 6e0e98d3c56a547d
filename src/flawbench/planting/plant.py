"""Planting with operators: sample the user's files, copy them to `sources/`, and write a key for each source."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.files import compute_digest
from flawbench.core.formatting import format_count, format_names, truncate_lines
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import KeyFile
from flawbench.dataset.build import SOURCES_DIRECTORY
from flawbench.dataset.keys import KEYS_DIRECTORY
from flawbench.dataset.settings import SETTINGS_FILE, Settings
from flawbench.documents import format_skipped_paths
from flawbench.planting.ci_checks import format_ci_outcomes
from flawbench.planting.manifest import MANIFEST_FILE, Manifest, ManifestEntry
from flawbench.planting.operators.selection import FlawSelector, is_parser_missing
from flawbench.planting.options import UNLIMITED, PlantResult, SamplingOptions
from flawbench.planting.originals import SourceCandidate
from flawbench.planting.sampling import Sample

_MIN_RECOMMENDED_FLAWS = 12


def plant_flaws(
    root: Path,
    settings: Settings,
    options: SamplingOptions,
    reporter: ProgressReporter,
    manifest: Manifest | None = None,
) -> PlantResult:
    """Fill the sample, and draw flaws for each source that is new or whose seed or text has changed."""
    manifest = manifest or Manifest(root)
    sample = Sample(manifest, settings)
    requested = sample.find_candidates([*options.add, *options.only])
    removed_ids = set()
    for entry in list(manifest.entries.values()):
        should_remove = options.resample or (options.only and not entry.outside) or not manifest.has_file(entry.source)
        if should_remove and manifest.remove_entry(entry):
            removed_ids.add(entry.copied or entry.source)

    selector = FlawSelector(manifest, settings, options.seed, options.flaws)
    sample_size = manifest.resolve_setting("sources", None if options.only else options.sources, settings.plant.sources)
    available_count = len(sample.list_candidates()) if sample_size > len(sample.originals.files) else sample_size
    step_count = max(min(sample_size, available_count), len(manifest.entries) + len(requested))
    with reporter.track_progress("Planting", step_count) as advance_progress:
        edited_keys = _regenerate_keys(sample, selector, advance_progress)
        without_key = (candidate for candidate in requested if _needs_generated_key(sample, candidate))
        declined_parts = _add_candidates(sample, selector, without_key, UNLIMITED, 0, advance_progress)
        if options.only:
            sample_size = manifest.resolve_setting("sources", sample.count_sources(False), settings.plant.sources)
        for outside, target_size in ((False, sample_size), (True, settings.plant.outside)):
            unsampled = _defer_removed(sample.iter_unsampled(outside, selector.seed), removed_ids)
            remaining_count = target_size - sample.count_sources(outside)
            declined_parts += _add_candidates(
                sample, selector, unsampled, remaining_count, target_size // 2, advance_progress
            )

    notes = format_skipped_paths(sample.originals.skipped)
    if declined_parts:
        notes.append(f"No operator found a provable flaw in {format_names(declined_parts)}.")
    if not any(key.flaws for key in manifest.keys.values()):
        if not declined_parts and (skipped_code := selector.format_skipped_code()):
            raise BenchError(*notes, *skipped_code)
        hint = (
            "Try `flawbench plant --draft MODEL`, `--commit` or `--pair`, or write a key by hand."
            if declined_parts
            else f"List your files in {SETTINGS_FILE} under [[sources]], or run `flawbench init PATH`."
        )
        raise BenchError(*notes, *selector.format_declines(), f"Nothing was planted. {hint}")
    manifest.save()
    if edited_keys:
        notes.append(f"Kept the keys that you edited: {format_names(edited_keys)}.")
    return PlantResult(tuple(key for _, key in selector.written_keys), (*_format_summary(sample, selector), *notes))


def list_decline_reasons(root: Path, settings: Settings) -> list[str]:
    """Return the reason of each operator that declines a source of the bench. Writes nothing."""
    manifest = Manifest(root)
    selector = FlawSelector(manifest, settings)
    for key in {key.source: key for key in manifest.keys.values()}.values():
        selector.select_flaws(key, manifest.read_file(key.source).text)
    return selector.format_declines() or ["Every kind of flaw fits every source of this bench."]


def format_candidate_list(root: Path, settings: Settings) -> list[str]:
    """Return a line for each part that can be sampled, then for the skipped paths. Writes nothing."""
    sample = Sample(Manifest(root), settings)
    return [
        *(sample.format_candidates() or ["There is nothing to sample."]),
        *format_skipped_paths(sample.originals.skipped),
    ]


def _regenerate_keys(sample: Sample, selector: FlawSelector, advance_progress: Callable[[str], None]) -> list[str]:
    """Regenerate the outdated keys. Return the paths of those that were kept because the user edited them."""
    manifest, edited_keys = sample.manifest, []
    for entry in list(manifest.entries.values()):
        if not manifest.is_key_unmodified(entry):
            edited_keys.append(str(entry.key))
        elif manifest.has_file(entry.source):
            if selector.is_current(entry):
                _sync_test_command(sample, selector, entry)
            else:
                text = manifest.read_file(entry.source).text
                key = selector.select_flaws(
                    sample.create_entry_key(entry), text, sample.create_entry_checks(entry, text)
                )
                if entry.key or key.flaws or key.outside:  # a source that only a draft uses needs no empty key
                    selector.write_selection(entry, key)
        advance_progress("")
    return edited_keys


def sync_keys_with_settings(
    root: Path, settings: Settings, keys: Sequence[KeyFile], reporter: ProgressReporter
) -> bool:
    """Apply `[[sources]]` to the existing `keys` before a build. Return whether any key may have changed."""
    if not (root / MANIFEST_FILE).exists():
        source_paths = [
            source.path for source in settings.sources if Path(source.path).parts[:1] != (SOURCES_DIRECTORY,)
        ]
        # Keys whose source is outside `sources/` were written by hand for the listed files.
        if source_paths and all(key.source.startswith(f"{SOURCES_DIRECTORY}/") for key in keys):
            reporter.log_message(
                f"Nothing has been planted in {format_names(source_paths)} yet. Run `flawbench plant` to sample it."
            )
        return False
    if has_tests := any(source.test for source in settings.sources) or any(key.test for key in keys):
        sync_test_commands(root, settings)
    return has_tests


def sync_test_commands(root: Path, settings: Settings) -> list[str]:
    """Set or clear the test command of each generated key according to bench.toml.

    Return the paths of the keys that lack their command because the user edited them.
    """
    manifest = Manifest(root)
    test_commands = {source.test for source in settings.sources}
    if not (manifest.entries and (any(test_commands) or any(key.test for key in manifest.keys.values()))):
        return []
    sample, selector = Sample(manifest, settings), FlawSelector(manifest, settings)
    keys_without_test = []
    for entry in list(manifest.entries.values()):
        if key := manifest.keys.get(entry.key or ""):
            if manifest.is_key_unmodified(entry):
                # A checkout without the originals must build the same bench.
                if entry.original in sample.originals.files or key.test not in test_commands:
                    _sync_test_command(sample, selector, entry)
            elif sample.create_entry_key(entry).test and not key.test:
                keys_without_test.append(key.path)
    manifest.save()
    return keys_without_test


def _sync_test_command(sample: Sample, selector: FlawSelector, entry: ManifestEntry) -> None:
    current_key, configured_key = sample.manifest.keys[str(entry.key)], sample.create_entry_key(entry)
    key = replace(
        current_key, test=configured_key.test, test_root=configured_key.test_root, test_path=configured_key.test_path
    )
    if key != current_key:
        selector.write_key(entry, key)


def _needs_generated_key(sample: Sample, candidate: SourceCandidate) -> bool:
    """Return whether `candidate` has no generated key. An in-place file with only a hand-written key has none."""
    if candidate.is_in_place:
        return candidate.source not in sample.manifest.entries
    return not sample.has_candidate(candidate)


def _defer_removed(candidates: Iterable[SourceCandidate], removed_ids: set[str]) -> Iterable[SourceCandidate]:
    """Yield `candidates`, deferring those whose path or text digest is in `removed_ids`."""
    deferred = []
    for candidate in candidates:
        if removed_ids.isdisjoint([candidate.source, compute_digest(candidate.part.text)]):
            yield candidate
        else:
            deferred.append(candidate)
    yield from {candidate.part.text: candidate for candidate in deferred}.values()


def _add_candidates(
    sample: Sample,
    selector: FlawSelector,
    candidates: Iterable[SourceCandidate],
    remaining_count: int,
    reservable_count: int,
    advance_progress: Callable[[str], None],
) -> list[str]:
    """Add up to `remaining_count` of `candidates` to the sample. Return the names of those that yielded no flaw.

    Up to `reservable_count` code candidates that are skipped because the parser is missing count towards
    `remaining_count`, so that a later run with the parser has room for them.
    """
    declined_parts = []
    for candidate in candidates if remaining_count > 0 else ():
        key, text = sample.create_candidate_key(candidate), candidate.part.text
        key = selector.add_dependency(key, text, sample.iter_dependencies(candidate))
        key = selector.select_flaws(key, text, sample.create_checks(key, candidate))
        if is_parser_missing(key):
            if not reservable_count:
                continue
            reservable_count -= 1
        elif key.flaws or key.outside:
            selector.write_selection(sample.add_candidate(candidate, key.source), key)
        else:
            declined_parts.append(f"{candidate.original.name} {candidate.part.title}".strip())
            continue
        if not key.outside:
            advance_progress("")
        if not (remaining_count := remaining_count - 1):
            break
    return declined_parts


def _format_summary(sample: Sample, selector: FlawSelector) -> list[str]:
    if not selector.written_keys:
        return [
            f"Nothing new to plant; the bench has {format_count(len(sample.manifest.keys), 'key')}. "
            "`--seed N` draws new flaws, `--refresh` updates the sources, and `--sources N` enlarges the sample.",
            *selector.format_skipped_code(),
        ]
    keys = [key for _, key in selector.written_keys]
    flaws = [flaw for key in keys for flaw in key.flaws]
    outside_count = sum(key.outside for key in keys)
    placebo_count = sum(len(key.placebos) for key in keys)
    controls = [
        *[f"{format_count(placebo_count, 'harmless edit')} (placebos)"] * bool(placebo_count),
        *[format_count(outside_count, "outside control")] * bool(outside_count),
    ]
    lines = [
        f"Planted {format_count(len(flaws), 'flaw')} in {format_count(len(keys) - outside_count, 'source')} "
        f"with seed {selector.seed}{', plus ' * bool(controls)}{' and '.join(controls)}. "
        f"The answer keys are in {KEYS_DIRECTORY}/.",
        *truncate_lines(selector.format_written_keys()),
    ]
    lines += format_ci_outcomes(flaws)
    if heuristic_count := sum(flaw.heuristic for flaw in flaws):
        lines.append(
            f"{heuristic_count} of the flaws may not be real defects, and are marked `heuristic`. "
            "Read them with `flawbench plant --show`."
        )
    if selector.format_declines(applicable_only=True):
        lines.append("Some kinds of flaw do not fit every source. `flawbench plant --why` says what each needs.")
    if (flaw_count := sum(len(key.flaws) for key in sample.manifest.keys.values())) < _MIN_RECOMMENDED_FLAWS:
        # A source with fewer flaws than the limit has no more to draw.
        can_draw_more = any(len(key.flaws) >= selector.flaws_per_source for key in keys)
        more_advice = "`flawbench plant --flaws N` draws more from each source, and " * can_draw_more
        lines.append(
            f"With {format_count(flaw_count, 'flaw')}, every rate will be imprecise. "
            f"{more_advice}`flawbench plant --draft MODEL` adds other kinds."
        )
    return lines
