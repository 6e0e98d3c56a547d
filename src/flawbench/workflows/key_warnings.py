"""The warnings that `build` gives about answer keys."""

from collections.abc import Iterator
from pathlib import Path

from flawbench.core.formatting import format_count
from flawbench.dataset.build import Dataset, find_unkeyed_sources
from flawbench.dataset.provenance import is_operator_flaw
from flawbench.scoring.keyword_matching import find_weak_keywords


def iter_key_warnings(root: Path, dataset: Dataset) -> Iterator[str]:
    """Yield a warning for each flaw with keywords that are too generic, and one for the sources that have no key."""
    for key in dataset.keys:
        for flaw in key.flaws:
            if not is_operator_flaw(flaw) and (keywords := find_weak_keywords(flaw)):
                yield (
                    f'{key.path}, flaw "{flaw.id}": too weak to tell a catch from a mention: keywords '
                    f"{', '.join(keywords)}. Use words that name the problem."
                )
    if sources := find_unkeyed_sources(root, dataset):
        names = ", ".join(sources[:5]) + (", …" if len(sources) > 5 else "")
        yield f"Not in the bench, having no answer key: {format_count(len(sources), 'file')} ({names})."
