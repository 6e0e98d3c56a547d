"""The sources in which a model drafts flaws, and what it is shown of each."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.languages import is_prose
from flawbench.core.records import Document, Flaw, Item, KeyFile, Record
from flawbench.core.tokens import estimate_tokens
from flawbench.core.unified_diff import render_file_diff
from flawbench.dataset.items import build_items, make_item, read_documents
from flawbench.dataset.provenance import is_real_fix
from flawbench.dataset.settings import Settings
from flawbench.planting.drafting.classes import select_classes
from flawbench.planting.history.fixes import FIXES_DIRECTORY
from flawbench.planting.manifest import Manifest
from flawbench.planting.options import UNLIMITED
from flawbench.planting.originals import SourceCandidate
from flawbench.planting.sampling import Sample

_DIFF_NAME = "change.diff"
_DIFF_INSTRUCTIONS = (
    "The latest change to the first document. Edit only lines that it adds, and take no anchor from here.\n\n"
)
_BACKGROUND_NAME = "rest-of-the-work.txt"
_BACKGROUND_INSTRUCTIONS = (
    "Other parts of the same work. Reviewers will not see them, so edit nothing and take no anchor from here. "
    "Use them to learn what matters to the whole, and what is left open on purpose.\n\n"
)
_MIN_TEXT_LENGTH = 600  # characters; a shorter text cannot contain both a flaw and its witness
_WINDOW_SHARE = 0.6  # the rest is for the instructions, a long reply and the error of the token estimate


class DraftTarget(Record, frozen=True, kw_only=True):
    key: KeyFile  # without flaws
    text: str
    candidate: SourceCandidate | None = None  # set if the source is not yet in the bench
    existing_flaws: tuple[Flaw, ...] = ()

    @property
    def classes(self) -> dict[str, str]:
        return select_classes(self.key.source, self.text)


def iter_draft_targets(sample: Sample, settings: Settings) -> Iterator[DraftTarget]:
    """Yield each of the user's sources in the bench, then new candidates up to the sample size."""
    manifest = sample.manifest
    keys_by_source = {
        key.source: key
        for key in manifest.keys.values()
        if not (key.outside or key.source.startswith(FIXES_DIRECTORY) or any(map(is_real_fix, key.flaws)))
    }
    for source, key in keys_by_source.items():
        flaws = (flaw for other in manifest.get_keys_using(source) if other.source == source for flaw in other.flaws)
        yield DraftTarget(
            key=replace(key, flaws=(), placebos=()), text=manifest.read_file(source).text, existing_flaws=tuple(flaws)
        )
    if settings.plant.item_format == "diff":  # its sources are commits, which `plant` selects
        return
    remaining_count = manifest.resolve_setting("sources", None, settings.plant.sources) - len(keys_by_source)
    unsampled = sample.iter_unsampled(False, manifest.resolve_setting("seed", None, settings.seed))
    eligible = (candidate for candidate in unsampled if len(candidate.part.text) >= _MIN_TEXT_LENGTH)
    for candidate in islice(eligible, min(max(remaining_count, 0), UNLIMITED)):
        yield DraftTarget(key=sample.create_candidate_key(candidate), text=candidate.part.text, candidate=candidate)


def build_target_items(manifest: Manifest, target: DraftTarget, flaws: Sequence[Flaw]) -> list[Item]:
    """Return the variants that `flaws` make of `target`, then the twin. Raise BenchError if `build` would."""
    problems: list[str] = []
    key = replace(target.key, flaws=tuple(flaws))
    built_items = build_items([key], manifest.create_reader({key.source: target.text}), True, problems)
    if problems:
        raise BenchError(problems[0].partition('": ')[2])
    return [built.item for built in built_items]


def build_drafter_item(sample: Sample, target: DraftTarget, book_tokens: int, context_window: float | None) -> Item:
    """Return what reviewers see of `target`, with up to `book_tokens` of the rest of the work."""
    key = target.key
    documents = list(read_documents(key, sample.manifest.create_reader({key.source: target.text})))
    if key.pull_request:
        changed = next(document for document in documents if document.path == key.source)
        documents = [
            replace(changed, change=None),
            *(document for document in documents if not document.change),
            Document(_DIFF_NAME, _DIFF_INSTRUCTIONS + render_file_diff(changed)),
        ]
    elif is_prose(key.source):
        if context_window:
            shown_tokens = sum(estimate_tokens(document.text) for document in documents)
            book_tokens = min(book_tokens, int(_WINDOW_SHARE * context_window) - shown_tokens)
        if background := _render_background(sample, target, {document.text for document in documents}, book_tokens):
            documents.insert(1, Document(_BACKGROUND_NAME, _BACKGROUND_INSTRUCTIONS + background))
    return make_item(key.source, documents)


def _render_background(sample: Sample, target: DraftTarget, shown_texts: set[str], max_tokens: int) -> str:
    """Return the parts of the work that are not in `shown_texts`, preferring those nearest to `target`."""
    entry = sample.manifest.entries.get(target.key.source)
    candidate = target.candidate or (entry and sample.originals.find_current_version(entry, target.text))
    if not candidate:
        return ""
    originals = sample.originals
    parts = originals.list_book_chapters(candidate.original) or originals.list_candidates(candidate.original)
    if candidate not in parts:
        return ""
    own_index, indices = parts.index(candidate), []
    for index in sorted(range(len(parts)), key=lambda index: abs(index - own_index))[1:]:
        if parts[index].part.text not in shown_texts:
            if (max_tokens := max_tokens - estimate_tokens(parts[index].part.text)) < 0:
                break
            indices.append(index)
    return "\n\n".join(
        f"[Part {index + 1}, {'before' if index < own_index else 'after'} the one under review]\n\n"
        + parts[index].part.text
        for index in sorted(indices)
    )
