"""Where flaws and sources came from. The origin of a source decides how an unchecked flag on it is reported."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from flawbench.core.files import read_text
from flawbench.core.languages import PROSE, detect_language
from flawbench.core.records import Flaw, Item, KeyFile, Record
from flawbench.dataset.keys import KEYS_DIRECTORY
from flawbench.dataset.provenance import is_real_fix

Origin = Literal["operator", "draft", "real", "manual"]


class _SampledSource(Record, frozen=True):
    source: str
    copied: str | None = None


class _Manifest(Record, frozen=True):
    entries: tuple[_SampledSource, ...] = ()


def get_origin(flaw: Flaw) -> Origin:
    """Return the origin of `flaw`. `real` is a commit or a pair; `manual` is a key that the user wrote."""
    prefix = (flaw.origin or "").partition(":")[0]
    if is_real_fix(flaw):
        return "real"
    return "operator" if prefix == "operator" else "draft" if prefix == "draft" else "manual"


def get_language(item: Item) -> str:
    """Return the programming language of the source of `item`, or else `prose`."""
    return detect_language(item.source) or PROSE


def find_unvetted_sources(root: Path, keys: Sequence[KeyFile]) -> frozenset[str]:
    """Return the sources that `plant` sampled or took from git. Nobody has asserted that these are clean.

    An outside control is never one, nor is a file in the bench for which the user wrote a flaw.
    """
    try:
        manifest_path = root / KEYS_DIRECTORY / "planted.json"
        entries = (
            msgspec.json.decode(read_text(manifest_path), type=_Manifest).entries if manifest_path.exists() else ()
        )
    except msgspec.DecodeError:  # `plant` reports the damage; the origins of the flaws still identify most sources
        entries = ()
    origins = {(key.source, (flaw.origin or "").partition(":")[0]) for key in keys for flaw in key.flaws}
    sampled = {entry.source for entry in entries} | {source for source, origin in origins if origin == "operator"}
    keyed_by_user = {source for source, origin in origins if not origin}
    copied = {entry.source for entry in entries if entry.copied}
    committed = {source for source, origin in origins if origin == "commit"}
    committed |= {key.source for key in keys if key.pull_request and key.pull_request.commit}
    return frozenset(((sampled - keyed_by_user) | copied | committed) - {key.source for key in keys if key.outside})
