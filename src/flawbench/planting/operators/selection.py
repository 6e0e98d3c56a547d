"""Selects flaws and a placebo for each source from the operators' proposals, and writes them to its answer key."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import PurePosixPath
from random import Random

from msgspec.structs import replace

from flawbench.core.files import compute_digest
from flawbench.core.formatting import format_count, format_titled_path
from flawbench.core.languages import is_prose
from flawbench.core.records import Document, Edit, Flaw, KeyFile, Placebo
from flawbench.dataset.settings import Settings
from flawbench.documents.books import format_chapter_name
from flawbench.planting.ci_checks import CiChecks
from flawbench.planting.manifest import CONTEXT_DIRECTORY, Manifest, ManifestEntry
from flawbench.planting.operators.base import OperatorResult

_SEED_PREFIX_LENGTH = 200  # letters
_MAX_CROSS_FILE_SOURCES = 4
_MAX_DEPENDENCIES = 8  # tried for each source


# The operator packages are imported on first use, because every build imports this module and few of them plant.
def _propose_flaws(document: Document, rng: Random) -> OperatorResult:
    if is_prose(document.name):
        from flawbench.planting.operators import prose

        return prose.propose_flaws(document, rng)
    from flawbench.planting.operators import code

    return code.propose_flaws(document, rng)


def _propose_placebo(document: Document, rng: Random) -> tuple[Edit, ...]:
    if is_prose(document.name):
        from flawbench.planting.operators import prose

        return prose.propose_placebo(document, rng)
    from flawbench.planting.operators import code

    return code.propose_placebo(document, rng)


def _propose_cross_file_flaws(document: Document, dependency: Document, seed: int) -> tuple[Flaw, ...]:
    if is_prose(document.name):
        return ()
    from flawbench.planting.operators.code.cross_file import propose_cross_file_flaws

    return propose_cross_file_flaws(document, dependency, Random(compute_digest(dependency.name, seed)))


def _propose_cross_chapter_flaws(chapter: Document, earlier: Sequence[Document], seed: int) -> tuple[Flaw, ...]:
    from flawbench.planting.operators.prose.cross_chapter import propose_cross_chapter_flaws

    return propose_cross_chapter_flaws(chapter, earlier, earlier[0].name == format_chapter_name(0), seed)


def _is_introduced_earlier(flaw: Flaw, earlier: Sequence[Document]) -> bool:
    """Return whether `flaw` deletes the setup of an object that one of the `earlier` chapters also names."""
    noun = flaw.expect.partition(" is treated as")[0].rpartition(" ")[2]
    return flaw.id == "deleted-setup" and any(noun in chapter.text for chapter in earlier)


def is_parser_missing(key: KeyFile) -> bool:
    """Return whether the operators need ast-grep-py for the source of `key`, and it is not installed."""
    if key.outside or is_prose(key.source):
        return False
    from flawbench.planting.operators.code.grammars import get_grammar
    from flawbench.planting.operators.code.parsed import is_parser_installed

    return get_grammar(key.source) is not None and not is_parser_installed()


class FlawSelector:
    """Selects the flaws of one planting run, balancing their classes and limiting placebos across its sources."""

    def __init__(
        self, manifest: Manifest, settings: Settings, seed: int | None = None, flaws_per_source: int | None = None
    ) -> None:
        """`seed` and `flaws_per_source` override `settings`, and are stored in `manifest` for later runs."""
        self._manifest = manifest
        self.flaws_per_source = manifest.resolve_setting("flaws", flaws_per_source, settings.plant.flaws)
        self._max_placebos = settings.plant.placebos
        self.seed = manifest.resolve_setting("seed", seed, settings.seed)
        self._placebo_key_paths = {key.path for key in manifest.keys.values() if key.placebos}
        self._flaw_counts_by_kind: Counter[str] = Counter()
        # Both count sources by (operator id, requirement).
        self._decline_counts: Counter[tuple[str, str]] = Counter()
        self._inapplicable_counts: Counter[tuple[str, str]] = Counter()
        self._has_skipped_code = False
        self.written_keys: list[tuple[ManifestEntry, KeyFile]] = []

    def _compute_recipe_digest(self, entry: ManifestEntry) -> str:
        # Stored as `drawn` in the manifest. Changing these inputs would replant every existing bench.
        return compute_digest(self._manifest.read_file(entry.source).text, self.seed, self.flaws_per_source)

    def is_current(self, entry: ManifestEntry) -> bool:
        """Return whether the key of `entry` was generated from the current text, seed and flaw count."""
        return entry.key in self._manifest.keys and entry.drawn == self._compute_recipe_digest(entry)

    def _is_buildable(self, key: KeyFile, text: str) -> bool:
        return not self._manifest.validate_key(key, {key.source: text})

    def add_dependency(self, key: KeyFile, text: str, dependencies: Iterable[Document]) -> KeyFile:
        """Return `key` with the first of `dependencies` that proves a flaw in `text` as context, or else unchanged.

        Context makes every review of the source more expensive, so only `_MAX_CROSS_FILE_SOURCES` sources get one.
        """
        context_count = sum(bool(other_key.context) for other_key in self._manifest.keys.values())
        if key.outside or key.context or context_count >= _MAX_CROSS_FILE_SOURCES or is_parser_missing(key):
            return key
        document = Document(PurePosixPath(key.source).name, text)
        for dependency in islice(dependencies, _MAX_DEPENDENCIES):
            path = self._manifest.allocate_path(f"{CONTEXT_DIRECTORY}/{dependency.path}", dependency.text)
            context_key, texts = replace(key, context=(path,)), {key.source: text, path: dependency.text}
            flaws = _propose_cross_file_flaws(document, dependency, self.seed)
            if flaws and not self._manifest.validate_key(replace(context_key, flaws=flaws), texts):
                self._manifest.stage_file(path, dependency.text)
                return context_key
        return key

    def select_flaws(self, key: KeyFile, text: str, checks: CiChecks | None = None) -> KeyFile:
        """Return `key` with newly selected flaws and at most one placebo, each of which builds against `text`.

        With `checks`, flaws that pass them are preferred.
        If `is_parser_missing(key)`, nothing new is selected: the stored flaws and placebos that still build are kept.
        """
        key = replace(key, flaws=(), placebos=())
        if key.outside:
            return key
        if is_parser_missing(key):
            self._has_skipped_code = True
            return self._keep_buildable_entries(key, text)

        # Only a prefix of the text enters the seed, so that fixing a typo further down does not change every flaw.
        prefix = "".join(filter(str.isalpha, text[: 10 * _SEED_PREFIX_LENGTH]))[:_SEED_PREFIX_LENGTH]
        document = Document(PurePosixPath(key.source).name, text)
        result = _propose_flaws(document, Random(compute_digest(prefix, self.seed)))
        self._decline_counts.update(result.declined.items())
        self._inapplicable_counts.update(
            (operator_id, requirement)
            for operator_id, requirement in result.declined.items()
            if operator_id in result.inapplicable
        )
        used_ids = {
            flaw.id
            for other_key in self._manifest.get_keys_using(key.source)
            if other_key.path != key.path and other_key.source == key.source
            for flaw in other_key.flaws
        }
        # The rarest classes come first; otherwise the few that apply to almost any text would dominate the bench.
        candidates = sorted(result.flaws, key=lambda flaw: self._flaw_counts_by_kind[flaw.kind])
        for path in key.context[:1]:
            dependency = Document(PurePosixPath(path).name, self._manifest.read_file(path).text)
            candidates[:0] = _propose_cross_file_flaws(document, dependency, self.seed)
        if key.earlier:
            earlier = [
                Document(PurePosixPath(path).name, self._manifest.read_file(path).text, path) for path in key.earlier
            ]
            # An earlier chapter may introduce what the chapter's own setup did.
            candidates = [flaw for flaw in candidates if not _is_introduced_earlier(flaw, earlier)]
            candidates[:0] = _propose_cross_chapter_flaws(document, earlier, self.seed)
        flaws_by_kind: dict[str, Flaw] = {}
        for flaw in candidates:
            if flaw.id not in used_ids:
                flaws_by_kind.setdefault(flaw.kind, flaw)
        buildable_flaws = (
            flaw for flaw in flaws_by_kind.values() if self._is_buildable(replace(key, flaws=(flaw,)), text)
        )
        count = self.flaws_per_source
        flaws = checks.select_flaws(buildable_flaws, count) if checks else tuple(islice(buildable_flaws, count))
        self._flaw_counts_by_kind.update(flaw.kind for flaw in flaws)
        if flaws and len(self._placebo_key_paths - {key.path}) < self._max_placebos:
            edits = _propose_placebo(document, Random(compute_digest(prefix, self.seed, "placebo")))
            placebo_key = replace(key, placebos=(Placebo("placebo", edits),))
            if edits and self._is_buildable(placebo_key, text):
                key = placebo_key
        return replace(key, flaws=flaws)

    def _keep_buildable_entries(self, empty_key: KeyFile, text: str) -> KeyFile:
        """Return `empty_key` with those flaws and placebos of its stored version that build against `text`."""
        stored_key = self._manifest.keys.get(empty_key.path, empty_key)
        flaws = tuple(flaw for flaw in stored_key.flaws if self._is_buildable(replace(empty_key, flaws=(flaw,)), text))
        placebos = tuple(
            placebo
            for placebo in stored_key.placebos
            if self._is_buildable(replace(empty_key, placebos=(placebo,)), text)
        )
        return replace(empty_key, flaws=flaws, placebos=placebos)

    def write_selection(self, entry: ManifestEntry, key: KeyFile) -> None:
        """Write a `key` that `select_flaws` returned, and record in `entry` the inputs that it was generated from."""
        if is_parser_missing(key):
            # No recipe digest is recorded, so a later run with the parser regenerates the key.
            if key != self._manifest.keys.get(key.path, key):
                self.write_key(replace(entry, drawn=None), key)
            return
        if key.placebos:
            self._placebo_key_paths.add(key.path)
        else:
            self._placebo_key_paths.discard(key.path)
        self.write_key(replace(entry, drawn=self._compute_recipe_digest(entry)), key)
        self.written_keys.append((entry, key))

    def write_key(self, entry: ManifestEntry, key: KeyFile) -> None:
        """Write `key` and record its digest in `entry`, so that later edits by the user can be detected."""
        manifest = self._manifest
        manifest.stage_key(
            key, f"Planted in {format_titled_path(entry.original, entry.title)}. Edit it, and `plant` leaves it alone."
        )
        manifest.entries[entry.source] = replace(
            entry, key=key.path, written=compute_digest(manifest.read_file(key.path).text)
        )

    def format_skipped_code(self) -> list[str]:
        """Return one line with the fix if any source was skipped because ast-grep-py is missing, otherwise none."""
        if not self._has_skipped_code:
            return []
        return [
            "Skipped the code files: the code operators need ast-grep-py, which is not installed and has no build for "
            "Python 3.15. Install flawbench under Python 3.14, or use `flawbench plant --draft MODEL` or `--commit`."
        ]

    def format_written_keys(self) -> list[str]:
        """Return `format_skipped_code`, then a line with the flaw ids of each written key, outside controls last."""
        lines = self.format_skipped_code()
        for entry, key in sorted(self.written_keys, key=lambda pair: (pair[1].outside, pair[0].source)):
            flaw_ids = ", ".join(flaw.id for flaw in key.flaws) or "no operator applies; kept as a control"
            lines.append(
                f"  {format_titled_path(entry.source, entry.title)}: {'outside control' if key.outside else flaw_ids}"
            )
        return lines

    def format_declines(self, applicable_only: bool = False) -> list[str]:
        """Return a line for each operator that declined a source, fewest declines first.

        With `applicable_only`, omit declines due to the genre of a source, and omit `format_skipped_code`.
        """
        counts = self._decline_counts - self._inapplicable_counts if applicable_only else self._decline_counts
        lines = [
            f"  {operator_id} flaws do not fit {format_count(source_count, 'source')}: they need {requirement}."
            for (operator_id, requirement), source_count in sorted(counts.items(), key=lambda pair: (pair[1], pair[0]))
        ]
        return lines if applicable_only else [*self.format_skipped_code(), *lines]
